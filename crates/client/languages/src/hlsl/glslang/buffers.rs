//! Makes the module's use of buffers valid for Vulkan, and corrects their methods.

use std::collections::{HashMap, HashSet, VecDeque};

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Decoration, Op, StorageClass};

use super::PREFIX;
use crate::hlsl::slots::{COUNTER, buffers, is_buffer};
use crate::hlsl::{blocks, layout};

pub fn legalize(module: &mut Editor) {
    specialize_functions(module);
    drop_unused_variables(module);
    use_storage_class(module);
}

/// Undoes what `spelling` did to each `ConstantBuffer`.
pub fn unwrap_blocks(module: &mut Editor) {
    for (variable, block) in buffers(module) {
        let (Some(name), Some(inner)) = (module.name(block).strip_prefix(PREFIX), module.part(block, 0)) else {
            continue;
        };
        module.annotations.names.insert((variable, None), name.into());
        if module.global(inner).0 == Op::TypeStruct {
            if module.annotations.find((block, Some(0)), Decoration::NonWritable).is_some() {
                module.decorate(variable, Decoration::NonWritable, None);
            }
            blocks::unwrap(module, variable, inner);
            let mut unused = module.all(Op::TypePointer);
            unused.retain(|&pointer| module.part(pointer, 0) == Some(block));
            module.remove_globals(|id| id == block || unused.contains(&id));
        }
    }
    // An array of them is not wrapped, and may have its type from one that was.
    buffers(module).into_iter().for_each(|(_, block)| module.decorate(block, Decoration::Block, None));
}

/// A function, and the buffer that is passed for each of its parameters, if one is.
type Instance = (Id, Vec<Option<Id>>);

/// A buffer cannot be an argument, so a function is copied for each choice of buffers. What is never called goes.
fn specialize_functions(module: &mut Editor) {
    let originals: HashMap<Id, Vec<Inst>> =
        module.take_functions().into_iter().map(|code| (code[0].words[1], code)).collect();
    let mut pending: VecDeque<(Instance, Id)> =
        module.entries.iter().map(|inst| ((inst.words[1], Vec::new()), inst.words[1])).collect();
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
        module.functions.extend(code);
    }
}

fn copy(module: &mut Editor, original: &[Inst], id: Id, buffers: &[Option<Id>]) -> Vec<Inst> {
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
        renamed.extend(inst.result().map(|old| (old, module.new_id_like(old, 0))));
        code.push(inst.clone());
    }
    code.iter_mut().flat_map(Inst::ids_mut).for_each(|id| *id = renamed.get(id).copied().unwrap_or(*id));
    code[0].words[3] = module.ty(Op::TypeFunction, &signature);
    code
}

/// Finds the variable of a buffer's counter, or makes one of this type.
fn counter(module: &mut Editor, buffer: Id, pointer: Id) -> Id {
    let name = format!("{}{COUNTER}", module.name(buffer));
    module.all(Op::Variable).into_iter().find(|&id| module.name(id) == name).unwrap_or_else(|| {
        let id = module.fresh();
        module.define(Inst::new(Op::Variable, &[pointer, id, module.global(pointer).1[1]]));
        module.annotations.names.insert((id, None), name);
        id
    })
}

fn drop_unused_variables(module: &mut Editor) {
    let used: HashSet<Id> = module.functions.iter().flat_map(Inst::ids).collect();
    let unused: HashSet<Id> = module.all(Op::Variable).into_iter().filter(|id| !used.contains(id)).collect();
    module.remove_globals(|id| unused.contains(&id));
}

/// Older releases of glslang mark a storage buffer as `BufferBlock`, which SPIR-V 1.4 removed.
fn use_storage_class(module: &mut Editor) {
    let (old, mut variables) = (Decoration::BufferBlock, module.all(Op::Variable));
    variables.retain(|&id| {
        let is_old = module.block_of(id).is_some_and(|block| module.annotations.has(block, old));
        is_old || module.global(id).1[2] == StorageClass::StorageBuffer as u32
    });
    module.set_class(&variables, StorageClass::StorageBuffer);
    for block in module.all(Op::TypeStruct) {
        if module.annotations.has(block, old) {
            module.annotations.remove((block, None), old);
            module.decorate(block, Decoration::Block, None);
        }
    }
}

/// The source was rewritten to store the length of a buffer in `gpufs_count`, and then its stride in `gpufs_stride`.
pub fn correct_dimensions(module: &mut Editor) {
    let types = module.types();
    let (mut length, mut stride) = (None, None);
    module.edit(|module, mut inst| {
        match (inst.op, &inst.words[..]) {
            (Op::ArrayLength, &[_, id, buffer, _]) => {
                (length, stride) = (Some(id), types.get(&buffer).and_then(|&ty| layout::stride(module, ty)));
            }
            (Op::Store, &[variable, old]) if module.name(variable) == "gpufs_count" => {
                inst.words[1] = length.take().unwrap_or(old);
            }
            (Op::Store, &[variable, old]) if module.name(variable) == "gpufs_stride" => {
                inst.words[1] = stride.take().map_or(old, |stride| module.constant(stride));
            }
            _ => {}
        }
        module.push(inst);
    });
}

/// A `ByteAddressBuffer` compares signed numbers if the value is one. The source passes it through `gpufs_bound`.
pub fn correct_bounds(module: &mut Editor) {
    let types = module.types();
    let mut signed = HashSet::new();
    module.edit(|module, mut inst| {
        let is_signed = |id| types.get(&id).is_some_and(|&ty| matches!(module.global(ty), (Op::TypeInt, [_, _, 1])));
        match (inst.op, &inst.words[..]) {
            (_, &[_, id, _, value]) if module.callee(&inst) == Some("gpufs_bound") && is_signed(value) => {
                signed.insert(id);
            }
            (Op::AtomicUMin, [.., value]) if signed.contains(value) => inst.op = Op::AtomicSMin,
            (Op::AtomicUMax, [.., value]) if signed.contains(value) => inst.op = Op::AtomicSMax,
            _ => {}
        }
        module.push(inst);
    });
}
