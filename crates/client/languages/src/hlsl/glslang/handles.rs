//! Takes images and samplers out of variables, where Vulkan lets no shader put them.

use std::collections::{HashMap, HashSet};

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Op, StorageClass};

/// A variable that is assigned more than once stays. Only `cpu` and `check` run that.
pub fn legalize(module: &mut Editor) {
    pass_by_value(module);
    for mut function in module.take_functions() {
        forward_stores(module, &mut function);
        module.functions.extend(function);
    }
}

/// What a local pointer of this type points to, if that is an image or a sampler.
fn handle_behind(module: &Editor, pointer: Id) -> Option<Id> {
    let (Op::TypePointer, &[_, class, pointee]) = module.global(pointer) else { return None };
    let is_handle = matches!(module.global(pointee).0, Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage);
    (is_handle && class == StorageClass::Function as u32).then_some(pointee)
}

/// Where `pointer` is mentioned, other than where it is defined or loaded from.
fn other_uses(function: &[Inst], pointer: Id) -> impl Iterator<Item = usize> {
    let uses =
        move |inst: &Inst| inst.op != Op::Load && inst.result() != Some(pointer) && inst.ids().any(|id| id == pointer);
    (0..function.len()).filter(move |&at| uses(&function[at]))
}

/// Drops the loads of `pointer`, in favour of `value`.
fn replace_loads(function: &mut Vec<Inst>, pointer: Id, value: Id) {
    let is_load = |inst: &Inst| inst.op == Op::Load && inst.word(2) == pointer;
    let loaded: HashSet<Id> = function.extract_if(.., |inst| is_load(inst)).map(|inst| inst.word(1)).collect();
    function.iter_mut().flat_map(Inst::ids_mut).filter(|id| loaded.contains(id)).for_each(|id| *id = value);
}

fn pass_by_value(module: &mut Editor) {
    // For each function and the position of such a parameter, its new type.
    let mut changed = HashMap::new();
    for mut function in module.take_functions() {
        let parameters = function.iter().filter(|inst| inst.op == Op::FunctionParameter);
        let mut signature = vec![function[0].word(0)];
        for (position, (pointer, id)) in
            Vec::from_iter(parameters.filter_map(Inst::typed_result)).into_iter().enumerate()
        {
            let handle = handle_behind(module, pointer).filter(|_| other_uses(&function, id).next().is_none());
            signature.push(handle.unwrap_or(pointer));
            if let Some(handle) = handle {
                changed.insert((function[0].word(1), position), handle);
                function.iter_mut().filter(|inst| inst.result() == Some(id)).for_each(|inst| inst.words[0] = handle);
                replace_loads(&mut function, id, id);
            }
        }
        if module.global(function[0].word(3)).1.get(1..) != Some(&signature) {
            function[0].words[3] = module.ty(Op::TypeFunction, &signature);
        }
        module.functions.extend(function);
    }
    module.edit(|module, mut inst| {
        if let (Op::FunctionCall, [_, _, callee, arguments @ ..]) = (inst.op, &mut inst.words[..]) {
            for (position, argument) in arguments.iter_mut().enumerate() {
                if let Some(&handle) = changed.get(&(*callee, position)) {
                    *argument = module.value(Op::Load, handle, &[*argument]);
                }
            }
        }
        module.push(inst);
    });
}

fn forward_stores(module: &Editor, function: &mut Vec<Inst>) {
    let is_local = |inst: &&Inst| inst.op == Op::Variable && handle_behind(module, inst.word(0)).is_some();
    for variable in Vec::from_iter(function.iter().filter(is_local).map(|inst| inst.word(1))) {
        let [store] = Vec::from_iter(other_uses(function, variable))[..] else { continue };
        if function[store].op == Op::Store && comes_before_loads(function, store, variable) {
            let value = function.remove(store).word(1);
            replace_loads(function, variable, value);
            function.retain(|inst| inst.result() != Some(variable));
        }
    }
}

/// Whether every way from the function's start to a load of the variable passes the instruction at `store`.
fn comes_before_loads(function: &[Inst], store: usize, variable: Id) -> bool {
    let labels = function.iter().enumerate().filter(|(_, inst)| inst.op == Op::Label);
    let (mut starts, mut pending): (HashMap<Id, usize>, _) =
        (labels.map(|(at, inst)| (inst.word(0), at)).collect(), vec![0]);
    while let Some(start) = pending.pop() {
        for (_, inst) in function.iter().enumerate().skip(start).take_while(|&(at, _)| at != store) {
            match inst.op {
                Op::Load if inst.word(2) == variable => return false,
                Op::Branch | Op::BranchConditional | Op::Switch => {
                    pending.extend(inst.ids().filter_map(|id| starts.remove(&id)));
                    break;
                }
                Op::Return | Op::ReturnValue | Op::Unreachable => break,
                _ => {}
            }
        }
    }
    true
}
