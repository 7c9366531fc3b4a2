//! A specialized module: every constant has a value, and so every type has a size.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, Op, StorageClass};

use crate::annotations::Annotations;
use crate::binary::{Id, Instruction};
use crate::constant::{self, Constant, Evaluator};
use crate::error::{Error, Result};
use crate::function::Function;
use crate::interface::{Interface, Scalar, SpecConstant, Specialization};
use crate::language::Language;
use crate::module::Module;
use crate::reflect::{self, CallTree};
use crate::types::{Type, Types};

/// Instructions of NonSemantic.Shader.DebugInfo.
const DEBUG_SOURCE: u32 = 35;
const DEBUG_LINE: u32 = 103;

/// Instructions in functions are not checked, and declarations that are not supported fail only when looked up.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) module: Module,
    pub(crate) types: Types,
    constants: FxHashMap<Id, Result<(Id, Constant)>>,
    globals: FxHashMap<Id, Result<Global>>,
    /// For each `DebugSource`, the `OpString` of its file.
    debug_sources: FxHashMap<Id, Id>,
    /// The constant that is decorated `WorkgroupSize`.
    pub(crate) workgroup_size: Option<Id>,
    interface: Interface,
    /// For each of the interface's entry points.
    pub call_trees: Vec<CallTree>,
}

/// A variable outside any function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    pub class: StorageClass,
    pub pointee: Id,
    pub initializer: Option<Id>,
}

/// Bounds the work that a small module can ask for by referring to its own parts again and again.
pub(crate) struct Budget(u64);

impl Budget {
    pub fn spend(&mut self, amount: u64) -> Result<()> {
        let left = self.0.checked_sub(amount);
        self.0 = left.ok_or_else(|| Error::TooLarge("its constants and its interface have too many parts".into()))?;
        Ok(())
    }
}

impl Program {
    pub(crate) fn new(module: Module, specialization: &Specialization) -> Result<Self> {
        let (mut program, mut budget) = Self::declare(module, specialization)?;
        (program.interface.entries, program.call_trees) = reflect::entry_points(&program, &mut budget)?;
        Ok(program)
    }

    /// All but the entry points.
    pub(crate) fn declare(module: Module, specialization: &Specialization) -> Result<(Self, Budget)> {
        let mut program = Program {
            module: module.clone(),
            types: Types::default(),
            constants: FxHashMap::default(),
            globals: FxHashMap::default(),
            debug_sources: FxHashMap::default(),
            workgroup_size: None,
            interface: Interface::default(),
            call_trees: Vec::new(),
        };
        let mut budget = Budget(1 << 23);
        let mut specialized = BTreeMap::new();
        for inst in &module.0.declarations {
            match inst.op {
                Op::Variable => _ = program.globals.insert(inst.word(1)?, program.read_global(inst)),
                Op::UntypedVariableKHR => _ = program.globals.insert(inst.word(1)?, Err(Error::unsupported(inst.op))),
                Op::ExtInst => {
                    if let [_, id, _, DEBUG_SOURCE, file, ..] = *inst.words {
                        program.debug_sources.insert(id, file);
                    }
                }
                Op::ExtInstWithForwardRefsKHR | Op::DecorationGroup => {}
                op if op.is_type() || op == Op::TypeForwardPointer => {
                    let ty = program.types.read(inst, |id| program.length(id));
                    program.types.declare(inst, ty)?;
                }
                op if op.is_constant() || op == Op::Undef => {
                    let value = Evaluator { program: &program, inst, budget: &mut budget }.value();
                    program.declare_constant(inst, value, specialization, &mut specialized)?;
                }
                _ => return Err(inst.invalid("is outside any function")),
            }
        }
        program.interface.constants = specialized.into_values().collect();
        Ok((program, budget))
    }

    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// What it was compiled from, if `OpSource` or the header tells.
    pub fn language(&self) -> Option<Language> {
        self.module.0.language
    }

    /// For an instruction of NonSemantic.Shader.DebugInfo: if it is a `DebugLine`, its file's `OpString` and its line.
    pub fn debug_line(&self, inst: &Instruction) -> Option<(Id, u32)> {
        let [_, _, _, DEBUG_LINE, source, line, ..] = *inst.words else { return None };
        Some((*self.debug_sources.get(&source)?, self.as_constant(line)?.1.bits() as u32))
    }

    pub fn annotations(&self) -> &Annotations {
        &self.module.0.annotations
    }

    pub fn ty(&self, id: Id) -> Result<&Type> {
        self.types.get(id)
    }

    /// Its type and its value.
    pub fn constant(&self, id: Id) -> Result<(Id, &Constant)> {
        match self.constants.get(&id) {
            Some(Ok((ty, value))) => Ok((*ty, value)),
            Some(Err(error)) => Err(error.clone()),
            None => Err(Error::Invalid(format!("%{id} is not a constant"))),
        }
    }

    /// `constant`, for an id that may be anything.
    pub fn as_constant(&self, id: Id) -> Option<(Id, &Constant)> {
        self.constants.get(&id)?.as_ref().ok().map(|(ty, value)| (*ty, value))
    }

    pub fn is_constant(&self, id: Id) -> bool {
        self.constants.contains_key(&id)
    }

    /// The types to and from which each `OpFConvert` in an `OpSpecConstantOp` goes.
    pub fn constant_float_conversions(&self) -> impl Iterator<Item = [Id; 2]> {
        self.module.0.declarations.iter().filter_map(|inst| match (inst.op, &*inst.words) {
            (Op::SpecConstantOp, &[to, _, op, from]) if op == Op::FConvert as u32 => {
                Some([to, self.constant(from).ok()?.0])
            }
            _ => None,
        })
    }

    /// `None` if `id` is no global variable.
    pub fn global(&self, id: Id) -> Option<Result<Global>> {
        self.globals.get(&id).cloned()
    }

    /// The global variables that are supported, in no order.
    pub fn globals(&self) -> impl Iterator<Item = (Id, Global)> {
        self.globals.iter().filter_map(|(&id, global)| Some((id, *global.as_ref().ok()?)))
    }

    /// An entry function's `OpExecutionMode` and `OpExecutionModeId` instructions.
    pub fn modes(&self, function: Id) -> &[Instruction] {
        self.module.0.modes.get(&function).map_or(&[], Vec::as_slice)
    }

    pub fn function(&self, id: Id) -> Result<&Function> {
        self.module.0.functions.get(&id).ok_or_else(|| Error::Invalid(format!("%{id} is not a function")))
    }

    /// The function of `interface().entries[entry]`.
    pub fn entry_function(&self, entry: usize) -> Option<Id> {
        self.module.0.entries.get(entry).map(|entry| entry.function)
    }

    /// The name of an `OpExtInstImport`.
    pub fn import(&self, id: Id) -> Option<&str> {
        self.module.0.imports.get(&id).map(String::as_str)
    }

    /// The text of an `OpString`.
    pub fn string(&self, id: Id) -> Option<&str> {
        self.module.0.strings.get(&id).map(String::as_str)
    }

    fn length(&self, id: Id) -> Result<u64> {
        let (ty, value) = self.constant(id)?;
        match self.types.scalar(ty)? {
            scalar @ Scalar::Signed { .. } if constant::sign_extend(scalar, value.bits()) < 0 => {
                Err(Error::Invalid(format!("an array has the length {}", constant::sign_extend(scalar, value.bits()))))
            }
            _ => Ok(value.bits()),
        }
    }

    fn read_global(&self, inst: &Instruction) -> Result<Global> {
        match *self.ty(inst.word(0)?)? {
            Type::Pointer { class, pointee } => Ok(Global { class, pointee, initializer: inst.words.get(3).copied() }),
            _ => Err(inst.invalid("has a type that is not a pointer")),
        }
    }

    fn declare_constant(
        &mut self,
        inst: &Instruction,
        mut value: Result<Constant>,
        specialization: &Specialization,
        specialized: &mut BTreeMap<u32, SpecConstant>,
    ) -> Result<()> {
        let (ty, id) = (inst.word(0)?, inst.word(1)?);
        let annotations = self.annotations();
        if let (Some(spec_id), Ok(Constant::Scalar(bits))) = (annotations.get(id, Decoration::SpecId), &mut value) {
            let scalar = self.types.scalar(ty)?;
            *bits = match specialization.get(&spec_id) {
                Some(&chosen) if scalar == Scalar::Bool => (chosen != 0).into(),
                Some(&chosen) => constant::truncate(scalar, chosen),
                None => *bits,
            };
            // Several constants may share an id. One with a name speaks for them.
            if specialized.get(&spec_id).is_none_or(|other| other.name.is_empty()) {
                let name = annotations.name(id).into();
                specialized.insert(spec_id, SpecConstant { id: spec_id, name, scalar, value: *bits });
            }
        }
        if annotations.get(id, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32) {
            self.workgroup_size = Some(id);
        }
        match self.constants.insert(id, value.map(|value| (ty, value))) {
            Some(_) => Err(inst.invalid("repeats an id")),
            None => Ok(()),
        }
    }
}
