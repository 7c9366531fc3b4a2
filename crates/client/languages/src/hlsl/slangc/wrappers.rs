//! Removes the structs that slangc wraps around parts of a buffer, whose members would show in their names.

use std::collections::HashMap;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Decoration, Op};

use crate::hlsl::blocks;
use crate::hlsl::slots::{COUNTER, buffers};

pub fn remove(module: &mut Editor) {
    unwrap_arrays(module);
    for (variable, block) in buffers(module) {
        let (&[_, inner], true) = (module.global(block).1, module.part(module.global(variable).1[0], 0) == Some(block))
        else {
            continue;
        };
        if module.name(variable).ends_with(COUNTER) {
            unwrap_counter(module, variable, block);
        } else if module.global(inner).0 == Op::TypeStruct && module.name(block).is_empty() {
            // A block cannot be a member of a struct, so where the type of a `ConstantBuffer` is one, it is wrapped.
            blocks::unwrap(module, variable, inner);
        }
    }
}

/// Every array in a buffer is the one member of a struct.
fn unwrap_arrays(module: &mut Editor) {
    let is_wrapper = |id: &Id| module.name(*id).starts_with("_Array_std");
    let wrappers: HashMap<Id, Id> = module
        .all(Op::TypeStruct)
        .into_iter()
        .filter(is_wrapper)
        .filter_map(|id| Some((id, module.part(id, 0)?)))
        .collect();
    for owner in module.all(Op::TypeStruct) {
        for (index, member) in (0..).zip(module.global(owner).1[1..].to_vec()) {
            let mut inner = module.element(member);
            while let Some(&array) = wrappers.get(&inner) {
                move_matrix_layout(module, inner, owner, index);
                inner = module.element(array);
            }
        }
    }
    let types = module.types();
    module.edit(|module, mut inst| {
        match (inst.op, &inst.words[..]) {
            (Op::AccessChain | Op::InBoundsAccessChain, [_, _, base, ..]) => {
                let ty = types.get(base).and_then(|&pointer| module.part(pointer, 0));
                drop_indices(module, &wrappers, ty, &mut inst, 3, |index| module.literal(index).unwrap_or(0));
            }
            (Op::CompositeExtract, [_, _, base, ..]) => {
                drop_indices(module, &wrappers, types.get(base).copied(), &mut inst, 3, |index| index);
            }
            (Op::CompositeInsert, &[ty, ..]) => drop_indices(module, &wrappers, Some(ty), &mut inst, 4, |index| index),
            (Op::CompositeConstruct, [ty, ..]) if wrappers.contains_key(ty) => inst.op = Op::CopyObject,
            _ => {}
        }
        module.push(inst);
    });
    let arrays: HashMap<Id, Inst> = (module.all(Op::ConstantComposite).into_iter())
        .filter(|&id| wrappers.contains_key(&module.global(id).1[0]))
        .map(|id| (id, module.global(module.global(id).1[2])))
        .map(|(id, (op, words))| (id, Inst::new(op, &[&[words[0], id], &words[2..]].concat())))
        .collect();
    module.remove_globals(|id| wrappers.contains_key(&id));
    let unwrap = |id: &mut Id| *id = wrappers.get(id).copied().unwrap_or(*id);
    for inst in module.globals_mut() {
        match inst.op {
            Op::TypeStruct | Op::TypeFunction | Op::TypeArray | Op::TypeRuntimeArray => {
                inst.words.iter_mut().for_each(unwrap)
            }
            Op::TypePointer => unwrap(&mut inst.words[2]),
            Op::ConstantComposite if arrays.contains_key(&inst.words[1]) => *inst = arrays[&inst.words[1]].clone(),
            _ => unwrap(&mut inst.words[0]),
        }
    }
    module.functions.iter_mut().filter_map(|inst| inst.words.first_mut()).for_each(unwrap);
}

fn move_matrix_layout(module: &mut Editor, wrapper: Id, owner: Id, member: u32) {
    for decoration in [Decoration::RowMajor, Decoration::ColMajor, Decoration::MatrixStride] {
        if let Some(stride) = module.annotations.find((wrapper, Some(0)), decoration) {
            module.annotations.set((owner, Some(member)), decoration, Some(stride).filter(|&stride| stride != 0));
        }
    }
}

/// The indices start at the word `first`, and lead into `ty`. `value` reads one.
fn drop_indices(
    module: &Editor,
    wrappers: &HashMap<Id, Id>,
    mut ty: Option<Id>,
    inst: &mut Inst,
    first: usize,
    value: impl Fn(u32) -> u32,
) {
    for index in inst.words.split_off(first) {
        inst.words.extend(Some(index).filter(|_| ty.is_none_or(|ty| !wrappers.contains_key(&ty))));
        ty = ty.and_then(|ty| module.part(ty, value(index)));
    }
    if inst.words.len() == first && matches!(inst.op, Op::CompositeExtract | Op::CompositeInsert) {
        inst.words.truncate(3);
        inst.op = Op::CopyObject;
    }
}

/// A counter is an array of any length, of which only the first element is used.
fn unwrap_counter(module: &mut Editor, variable: Id, block: Id) {
    let is_chain = |inst: &Inst| inst.op == Op::AccessChain && inst.words[2] == variable;
    let Some(array) = module.part(block, 0) else { return };
    if module.functions.iter().all(|inst| !is_chain(inst) || inst.words.len() == 5) {
        blocks::retype(module, variable, block, &[module.element(array)]);
        module.functions.iter_mut().filter(|inst| is_chain(inst)).for_each(|inst| inst.words.truncate(4));
    }
}
