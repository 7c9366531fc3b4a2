//! Makes the module's use of buffers valid for Vulkan, and corrects their methods.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;

use gpufs_spirv::Id;
use spirv::{Decoration, Op, StorageClass};

use super::PREFIX;
use crate::hlsl::module::{Instruction, Module};
use crate::hlsl::slots::{COUNTER, is_buffer};
use crate::hlsl::{blocks, layout};

pub fn legalize(module: &mut Module) {
    specialize_functions(module);
    drop_unused_variables(module);
    use_storage_class(module);
}

/// Undoes what `spelling` did to each `ConstantBuffer`.
pub fn unwrap_blocks(module: &mut Module) {
    for variable in module.all(Op::Variable) {
        let Some(block) = module.block(variable).filter(|_| is_buffer(module, variable)) else { continue };
        let (Some(name), Some(inner)) = (module.name(block).strip_prefix(PREFIX), module.part(block, 0)) else {
            continue;
        };
        module.names.insert((variable, None), name.into());
        if module.global(inner).0 == Op::TypeStruct {
            if module.decoration((block, Some(0)), Decoration::NonWritable).is_some() {
                module.decorate((variable, None), Decoration::NonWritable, &[]);
            }
            blocks::unwrap(module, variable, inner);
            let pointers =
                module.all(Op::TypePointer).into_iter().filter(|&pointer| module.part(pointer, 0) == Some(block));
            Vec::from_iter(pointers.chain([block])).into_iter().for_each(|unused| module.remove(unused));
        }
    }
    // An array of them is not wrapped, and may have its type from one that was.
    for variable in module.all(Op::Variable) {
        if let Some(block) = module.block(variable).filter(|_| is_buffer(module, variable)) {
            module.decorate((block, None), Decoration::Block, &[]);
        }
    }
}

/// A function, and the buffer that is passed for each of its parameters, if one is.
type Instance = (Id, Vec<Option<Id>>);

/// A buffer cannot be an argument, so a function is copied for each choice of buffers. What is never called goes.
fn specialize_functions(module: &mut Module) {
    let originals: HashMap<Id, Vec<Instruction>> =
        mem::take(&mut module.functions).into_iter().map(|code| (code[0].words[1], code)).collect();
    let entries = module.preamble.iter().filter(|inst| inst.op == Op::EntryPoint);
    let mut pending: VecDeque<(Instance, Id)> =
        entries.map(|inst| ((inst.words[1], Vec::new()), inst.words[1])).collect();
    let mut instances: HashMap<Instance, Id> = HashMap::new();
    while let Some(((original, buffers), id)) = pending.pop_front() {
        let Some(code) = originals.get(&original) else { continue };
        let mut code = if id == original { code.clone() } else { copy(module, code, id, &buffers) };
        for call in code.iter_mut().filter(|inst| inst.op == Op::FunctionCall) {
            let (callee, mut arguments) = (call.words[2], call.words.split_off(3));
            // glslang passes a buffer's counter only to some functions, and then not the true one.
            arguments.retain(|&id| !module.name(id).ends_with(COUNTER));
            let buffer = |&id: &Id| is_buffer(module, id).then_some(id);
            call.words.extend(arguments.iter().filter(|id| buffer(id).is_none()));
            let instance = (callee, Vec::from_iter(arguments.iter().map(buffer)));
            call.words[2] = *instances.entry(instance.clone()).or_insert_with(|| {
                let id = if instance.1.iter().any(Option::is_some) { module.new_id_like(callee, 0) } else { callee };
                pending.push_back((instance, id));
                id
            });
        }
        module.functions.push(code);
    }
}

fn copy(module: &mut Module, original: &[Instruction], id: Id, buffers: &[Option<Id>]) -> Vec<Instruction> {
    let mut renamed = HashMap::from([(original[0].words[1], id)]);
    let (mut code, mut signature) = (vec![original[0].clone()], vec![original[0].words[0]]);
    let (mut buffers, mut last) = (buffers.iter(), None);
    for inst in &original[1..] {
        if inst.op == Op::FunctionParameter {
            last = match last {
                Some(buffer) if module.name(inst.words[1]).ends_with(COUNTER) => {
                    Some(counter(module, buffer, inst.words[0]))
                }
                _ => buffers.next().copied().flatten(),
            };
            if let Some(buffer) = last {
                renamed.insert(inst.words[1], buffer);
                continue;
            }
            signature.push(inst.words[0]);
        }
        renamed.extend(module.result(inst).map(|old| (old, module.new_id_like(old, 0))));
        code.push(inst.clone());
    }
    code.iter_mut().flat_map(Instruction::ids).for_each(|id| *id = renamed.get(id).copied().unwrap_or(*id));
    code[0].words[3] = module.ty(Op::TypeFunction, &signature);
    code
}

/// Finds the variable of a buffer's counter, or makes one of this type.
fn counter(module: &mut Module, buffer: Id, pointer: Id) -> Id {
    let name = format!("{}{COUNTER}", module.name(buffer));
    module.all(Op::Variable).into_iter().find(|&id| module.name(id) == name).unwrap_or_else(|| {
        let id = module.new_id();
        module.define(id, Instruction::new(Op::Variable, &[pointer, id, module.global(pointer).1[1]]));
        module.names.insert((id, None), name);
        id
    })
}

fn drop_unused_variables(module: &mut Module) {
    let used: HashSet<Id> = module.functions.iter_mut().flatten().flat_map(Instruction::ids).map(|id| *id).collect();
    module.all(Op::Variable).into_iter().filter(|id| !used.contains(id)).for_each(|id| module.remove(id));
}

/// Older releases of glslang mark a storage buffer as `BufferBlock`, which SPIR-V 1.4 removed.
fn use_storage_class(module: &mut Module) {
    const CLASS: u32 = StorageClass::StorageBuffer as u32;
    let is_old = |module: &Module, block: Id| module.decoration((block, None), Decoration::BufferBlock).is_some();
    let mut pointers = HashMap::new();
    let mut moved_pointer = |module: &mut Module, pointer: Id| {
        *pointers.entry(pointer).or_insert_with(|| module.ty(Op::TypePointer, &[CLASS, module.global(pointer).1[2]]))
    };
    for variable in module.all(Op::Variable) {
        if module.block(variable).is_some_and(|block| is_old(module, block)) {
            let pointer = moved_pointer(module, module.global(variable).1[0]);
            module.define(variable, Instruction::new(Op::Variable, &[pointer, variable, CLASS]));
        }
    }
    for block in module.all(Op::TypeStruct) {
        if is_old(module, block) {
            module.undecorate((block, None), Decoration::BufferBlock);
            module.decorate((block, None), Decoration::Block, &[]);
        }
    }
    let mut moved: HashSet<Id> =
        module.all(Op::Variable).into_iter().filter(|&id| module.global(id).1[2] == CLASS).collect();
    module.edit(|module, mut inst, code| {
        if inst.op == Op::AccessChain && moved.contains(&inst.words[2]) {
            moved.insert(inst.words[1]);
            inst.words[0] = moved_pointer(module, inst.words[0]);
        }
        code.push(inst);
    });
}

/// The source was rewritten to store the length of a buffer in `gpufs_count`, and then its stride in `gpufs_stride`.
pub fn correct_dimensions(module: &mut Module) {
    let types = module.types();
    let (mut length, mut stride) = (None, None);
    module.edit(|module, mut inst, code| {
        match (inst.op, &inst.words[..]) {
            (Op::ArrayLength, &[_, id, buffer, _]) => {
                (length, stride) = (Some(id), types.get(&buffer).and_then(|&ty| layout::stride(module, ty)));
            }
            (Op::Store, &[variable, old]) if module.name(variable) == "gpufs_count" => {
                inst.words[1] = length.take().unwrap_or(old);
            }
            (Op::Store, &[variable, old]) if module.name(variable) == "gpufs_stride" => {
                inst.words[1] = stride.take().map_or(old, |stride| module.unsigned(stride));
            }
            _ => {}
        }
        code.push(inst);
    });
}

/// A `ByteAddressBuffer` compares signed numbers if the value is one. The source passes it through `gpufs_bound`.
pub fn correct_bounds(module: &mut Module) {
    let types = module.types();
    let mut signed = HashSet::new();
    module.edit(|module, mut inst, code| {
        let is_signed = |id| types.get(&id).is_some_and(|&ty| matches!(module.global(ty), (Op::TypeInt, [_, _, 1])));
        match (inst.op, &inst.words[..]) {
            (_, &[_, id, _, value]) if module.callee(&inst) == Some("gpufs_bound") && is_signed(value) => {
                signed.insert(id);
            }
            (Op::AtomicUMin, [.., value]) if signed.contains(value) => inst.op = Op::AtomicSMin,
            (Op::AtomicUMax, [.., value]) if signed.contains(value) => inst.op = Op::AtomicSMax,
            _ => {}
        }
        code.push(inst);
    });
}
