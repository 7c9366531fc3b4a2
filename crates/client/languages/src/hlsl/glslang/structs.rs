//! A struct has one type in a buffer and another in a variable. Adds the conversions that glslang leaves out.

use std::collections::{HashMap, HashSet};
use std::mem;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Op, StorageClass};

/// `?:` gives a variable's type. glslang hands it an operand from a buffer as it is, or else converts that only once
/// both operands have been evaluated, and then not its booleans.
pub fn convert_choices(module: &mut Editor) {
    let (mut wanted, mut copies) = (HashMap::new(), HashMap::new());
    let mut code = mem::take(&mut module.functions);
    for at in 0..code.len() {
        match (code[at].op, &code[at].words[..]) {
            (Op::CopyLogical, &[_, id, original]) => _ = copies.insert(id, (at, original)),
            (Op::Select, &[ty, ..]) if matches!(module.global(ty).0, Op::TypeStruct | Op::TypeArray) => {
                for side in [3, 4] {
                    if let Some(&(copy, original)) = copies.get(&code[at].words[side]) {
                        code[copy] = Inst::new(Op::Nop, &[]);
                        code[at].words[side] = original;
                    }
                    wanted.insert(code[at].words[side], ty);
                }
            }
            _ => {}
        }
    }
    code.retain(|inst| inst.op != Op::Nop);
    module.functions = code;
    let mut converted = HashMap::new();
    module.edit(|module, mut inst| {
        if inst.op == Op::Select {
            inst.ids_mut().skip(3).for_each(|id| *id = converted.get(id).copied().unwrap_or(*id));
        }
        let result = inst.typed_result();
        module.push(inst);
        if let Some((from, id)) = result
            && let Some(&to) = wanted.get(&id)
        {
            converted.insert(id, convert(module, id, from, to));
        }
    });
}

/// glslang declares a method's object to be a local variable, but passes whatever it is. So an object in a buffer, or
/// in a global variable, is copied to a local one for the call, and copied back if the method can change it.
pub fn copy_objects(module: &mut Editor) {
    let (types, changed) = (module.types(), changed_pointers(module));
    let parameters = first_parameters(module);
    module.edit(|module, mut inst| {
        let (Op::FunctionCall, &[_, _, callee, object, ..]) = (inst.op, &inst.words[..]) else {
            return module.push(inst);
        };
        let Some(&(_, wanted, parameter)) = parameters.iter().find(|found| found.0 == callee) else {
            return module.push(inst);
        };
        let given =
            types.get(&object).copied().filter(|&given| given != wanted && module.global(given).0 == Op::TypePointer);
        let (Some(outer), Some(inner)) = (given.and_then(|given| module.part(given, 0)), module.part(wanted, 0)) else {
            return module.push(inst);
        };
        let class = given.and_then(|given| StorageClass::from_u32(module.global(given).1[1]));
        let is_constant = matches!(class, Some(StorageClass::Uniform | StorageClass::PushConstant));
        let local = module.fresh();
        let code = &mut module.functions;
        let function = code.iter().rposition(|inst| inst.op == Op::Function).unwrap_or(0);
        let start = (function..code.len()).find(|&at| code[at].op == Op::Label).map_or(0, |label| label + 1);
        code.insert(start, Inst::new(Op::Variable, &[wanted, local, StorageClass::Function as u32]));
        copy(module, (object, outer), (local, inner));
        inst.words[3] = local;
        module.push(inst);
        if changed.contains(&parameter) && !is_constant {
            copy(module, (local, inner), (object, outer));
        }
    });
}

/// Each function's id, and the type and the id of its first parameter.
fn first_parameters(module: &Editor) -> Vec<(Id, Id, Id)> {
    let first = |code: &[Inst]| {
        let parameter = code.iter().find(|inst| inst.op == Op::FunctionParameter)?;
        Some((code[0].words[1], parameter.words[0], parameter.words[1]))
    };
    module.bodies().filter_map(first).collect()
}

/// The pointers through which something may be stored.
fn changed_pointers(module: &Editor) -> HashSet<Id> {
    let parameters = first_parameters(module);
    let mut changed = HashSet::new();
    loop {
        let before = changed.len();
        for inst in module.functions.iter().rev() {
            changed.extend(match (inst.op, &inst.words[..]) {
                (Op::Store, &[pointer, ..]) => Some(pointer),
                (Op::AccessChain, &[_, id, base, ..]) => changed.contains(&id).then_some(base),
                (Op::FunctionCall, &[_, _, callee, object, ..]) => {
                    parameters.iter().any(|found| found.0 == callee && changed.contains(&found.2)).then_some(object)
                }
                _ => None,
            });
        }
        if changed.len() == before {
            return changed;
        }
    }
}

/// Each is a pointer and the type that it points at.
fn copy(module: &mut Editor, (from, from_type): (Id, Id), (to, to_type): (Id, Id)) {
    let value = module.value(Op::Load, from_type, &[from]);
    let value = convert(module, value, from_type, to_type);
    module.statement(Op::Store, &[to, value]);
}

/// The types differ only in layout, and in that a buffer holds a boolean as an integer.
fn convert(module: &mut Editor, value: Id, from: Id, to: Id) -> Id {
    let parts = match module.global(to) {
        _ if from == to => return value,
        (Op::TypeStruct, [_, members @ ..]) => members.len() as u32,
        (Op::TypeArray, &[_, _, length]) => module.literal(length).unwrap_or(0),
        _ if module.scalar(to).0 == Op::TypeBool => {
            let zero = module.integer(from, 0);
            return module.value(Op::INotEqual, to, &[value, zero]);
        }
        _ => {
            let [one, zero] = [1, 0].map(|bit| module.integer(to, bit));
            return module.value(Op::Select, to, &[value, one, zero]);
        }
    };
    let mut converted = Vec::new();
    for index in 0..parts {
        let Some((from, to)) = module.part(from, index).zip(module.part(to, index)) else { break };
        let part = module.value(Op::CompositeExtract, from, &[value, index]);
        converted.push(convert(module, part, from, to));
    }
    module.value(Op::CompositeConstruct, to, &converted)
}
