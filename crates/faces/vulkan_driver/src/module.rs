//! Shader modules. One is judged only when a pipeline has specialized it.

use std::collections::BTreeMap;

use ash::vk;
use gpufs_spirv::edit::{Editor, Inst, builtins};
use gpufs_spirv::{Error, Module, Scalar, Specialization};
use parking_lot::Mutex;
use spirv::{BuiltIn, Decoration, ExecutionModel, Op, StorageClass};

use crate::abi::{Handle, Out, Unused, create, items};
use crate::descriptor::MAX_SETS;
use crate::error::Result;

/// The set, past a program's own, of a uniform buffer that holds the first workgroup of `vkCmdDispatchBase`.
pub const BASE_SET: u32 = MAX_SETS as u32;

pub struct ShaderModule {
    pub spirv: Vec<u8>,
    pub name: Mutex<String>,
}

impl ShaderModule {
    pub fn new(info: &vk::ShaderModuleCreateInfo) -> Self {
        // SAFETY: the program gives that many bytes.
        let spirv = unsafe { items(info.p_code.cast::<u8>(), info.code_size as u32) };
        Self { spirv: spirv.into(), name: Mutex::default() }
    }
}

pub fn create_shader_module(
    _: Unused,
    info: &vk::ShaderModuleCreateInfo,
    _: Unused,
    out: Out<Handle<ShaderModule>>,
) -> Result {
    create(out, ShaderModule::new(info))
}

/// The values that are for constants of this module.
pub fn specialization(module: &Module, info: &vk::SpecializationInfo) -> std::result::Result<Specialization, Error> {
    // SAFETY: these are the program's counted arrays.
    let (entries, data) = unsafe {
        (items(info.p_map_entries, info.map_entry_count), items(info.p_data.cast::<u8>(), info.data_size as u32))
    };
    let value = |constant: gpufs_spirv::SpecConstant| {
        let entry = entries.iter().rfind(|entry| entry.constant_id == constant.id)?;
        let is_bool = constant.scalar == Scalar::Bool;
        let size = if is_bool { entry.size } else { entry.size.min(constant.scalar.size() as usize) };
        let bytes = data.get(entry.offset as usize..)?.get(..size)?;
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some((constant.id, if is_bool { (bits != 0).into() } else { bits }))
    };
    Ok(module.constants()?.into_iter().filter_map(value).collect())
}

/// Leaves the module only that entry point, called `main`, as the server compiles all that it has. False if it has none
/// of that name.
pub fn keep_entry(module: &mut Editor, name: &str) -> bool {
    let is_wanted = |entry: &&Inst| entry.word(0) == ExecutionModel::GLCompute as u32 && entry.string(2) == name;
    let Some(entry) = module.entries.iter().find(is_wanted).cloned() else { return false };
    let function = entry.word(1);
    module.set_entry(function, entry.rest(2 + name.len() / size_of::<u32>() + 1));
    module.modes.retain(|mode| mode.word(0) == function);
    true
}

/// Gives each array of images or samplers that has no length the most that `count` has for a set and a binding of its type.
pub fn size_arrays(module: &mut Editor, count: impl Fn(u32, u32) -> Option<u32>) {
    let mut lengths = BTreeMap::new();
    for variable in module.declarations.iter().filter(|inst| inst.op == Op::Variable) {
        let decoration = |wanted| module.annotations.get(variable.word(1), wanted);
        if variable.word(2) == StorageClass::UniformConstant as u32
            && let (Op::TypePointer, &[_, _, array]) = module.global(variable.word(0))
            && module.global(array).0 == Op::TypeRuntimeArray
            && let Some((set, binding)) = decoration(Decoration::DescriptorSet).zip(decoration(Decoration::Binding))
        {
            let length = lengths.entry(array).or_insert(1);
            *length = count(set, binding).unwrap_or(0).max(*length);
        }
    }
    for (array, length) in lengths {
        let length = module.constant(length);
        module.move_to_front(length);
        if let Some(ty) = module.globals_mut().find(|inst| inst.result() == Some(array)) {
            *ty = Inst::new(Op::TypeArray, &[array, ty.word(1), length]);
        }
    }
}

/// Makes its workgroups count from the three numbers at `BASE_SET`.
pub fn add_base(module: &mut Editor, size: [u32; 3]) {
    builtins::redefine(module, |code, builtins| {
        let uvec3 = code.uvec(3);
        let block = code.block(&[uvec3]);
        let variable = code.variable(StorageClass::Uniform, block);
        code.bind(variable, BASE_SET, 0);
        let base = code.member(StorageClass::Uniform, variable, 0, uvec3, &[]);
        let (base, own) = (code.value(Op::Load, uvec3, &[base]), builtins.workgroup_id(code));
        let (workgroup, local) = (code.value(Op::IAdd, uvec3, &[base, own]), builtins.local_id(code, size));
        let item = builtins::global_id(code, workgroup, size, local);
        builtins.set(code, BuiltIn::WorkgroupId, workgroup);
        builtins.set(code, BuiltIn::GlobalInvocationId, item);
        None
    });
}
