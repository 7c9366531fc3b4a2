//! A loaded shader: its module, and the interface of the entry point that is to run.

use std::collections::{BTreeMap, BTreeSet};

use gpufs_spirv::{EntryPoint, Module, Program, SpecConstant, Specialization, Type};
use spirv::{Op, Scope};

use crate::error::{Error, Result};
use crate::language::{self, Compiled, choose_entry};
use crate::{Options, Register};

pub struct Shader {
    pub spirv: Vec<u8>,
    /// What the settings chose, of the module's own constants.
    pub specialization: Specialization,
    pub entry: EntryPoint,
    /// The names and numbers of its specialization constants and overrides.
    pub constants: Vec<String>,
    /// HLSL's name for each set and binding.
    pub registers: BTreeMap<(u32, u32), Register>,
    /// All its buffers, whether the entry point uses them or not.
    pub declared: Vec<Declared>,
}

pub struct Declared {
    pub set: u32,
    pub binding: u32,
    pub names: Vec<String>,
}

impl Shader {
    /// `bytes` are SPIR-V, or text in any of the languages.
    pub fn load(bytes: Vec<u8>, options: &Options) -> Result<Self> {
        let Compiled { spirv, registers, mut declared, overrides } = language::compile(bytes, options)?;
        let (program, specialization) = specialize(&spirv, options)?;
        let interface = program.interface();
        let names: Vec<&str> = interface.entries.iter().map(|entry| entry.name.as_str()).collect();
        let entry = interface.entries[choose_entry(&names, options.entry)?].clone();
        let constants = overrides.into_iter().chain(interface.constants.iter().flat_map(constant_names)).collect();
        declared.extend(declared_in(&program));
        Ok(Self { spirv, specialization, entry, constants, registers, declared })
    }

    /// Whether the entry point mentions a barrier for its workgroup, and so may run only in whole ones.
    pub fn has_barriers(&self) -> bool {
        let program = Module::parse(&self.spirv).and_then(|module| module.specialize(&self.specialization));
        program.is_ok_and(|program| has_barriers(&program, &self.entry.name))
    }
}

fn specialize(spirv: &[u8], options: &Options) -> Result<(Program, Specialization)> {
    let refused = |error| Error::refused(format_args!("{}: {error}", options.name));
    let module = Module::parse(spirv).map_err(refused)?;
    let mut specialization = Specialization::new();
    for constant in &module.constants().map_err(refused)? {
        if let Some(setting) = options.setting(&constant_names(constant)) {
            specialization.insert(constant.id, setting.one_value(constant.scalar)?);
        }
    }
    Ok((module.specialize(&specialization).map_err(refused)?, specialization))
}

fn has_barriers(program: &Program, entry: &str) -> bool {
    let index = program.interface().entries.iter().position(|known| known.name == entry);
    let (mut pending, mut seen) = (Vec::from_iter(index.and_then(|at| program.entry_function(at))), BTreeSet::new());
    let is_subgroup = |id| program.constant(id).is_ok_and(|(_, scope)| scope.bits() == Scope::Subgroup as u64);
    while let Some(function) = pending.pop() {
        for instruction in program.function(function).into_iter().flat_map(|function| function.instructions()) {
            match instruction.op {
                Op::ControlBarrier if !instruction.word(0).is_ok_and(is_subgroup) => return true,
                Op::FunctionCall => pending.extend(instruction.word(2).ok().filter(|&callee| seen.insert(callee))),
                _ => {}
            }
        }
    }
    false
}

fn constant_names(constant: &SpecConstant) -> Vec<String> {
    [constant.name.clone(), constant.id.to_string()].into_iter().filter(|name| !name.is_empty()).collect()
}

fn declared_in(program: &Program) -> impl Iterator<Item = Declared> {
    program.global_ids().filter_map(|id| {
        let (global, (set, binding)) = (program.global(id)?.ok()?, program.slot(id).ok()?);
        program.binding_kind(&global).filter(|_| matches!(program.ty(global.pointee), Ok(Type::Struct(_))))?;
        let names = [program.annotations().name(id), program.annotations().name(global.pointee)];
        let names = names.into_iter().chain([program.annotations().member_name(global.pointee, 0)]);
        Some(Declared { set, binding, names: names.map(String::from).collect() })
    })
}
