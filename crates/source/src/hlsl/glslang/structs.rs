//! A struct has one type in a buffer and another in a variable. Adds the conversions that glslang leaves out.

use std::collections::{HashMap, HashSet};
use std::mem;

use gpufs_spirv::Id;
use spirv::{Op, StorageClass};

use crate::hlsl::module::{Instruction, Module};

/// `?:` gives a variable's type. glslang hands it an operand from a buffer as it is, or else converts that only once
/// both operands have been evaluated, and then not its booleans.
pub fn convert_choices(module: &mut Module) {
    let (mut wanted, mut copies) = (HashMap::new(), HashMap::new());
    for mut code in mem::take(&mut module.functions) {
        for at in 0..code.len() {
            match (code[at].op, &code[at].words[..]) {
                (Op::CopyLogical, &[_, id, original]) => _ = copies.insert(id, (at, original)),
                (Op::Select, &[ty, ..]) if matches!(module.global(ty).0, Op::TypeStruct | Op::TypeArray) => {
                    for side in [3, 4] {
                        if let Some(&(copy, original)) = copies.get(&code[at].words[side]) {
                            code[copy] = Instruction::new(Op::Nop, &[]);
                            code[at].words[side] = original;
                        }
                        wanted.insert(code[at].words[side], ty);
                    }
                }
                _ => {}
            }
        }
        code.retain(|inst| inst.op != Op::Nop);
        module.functions.push(code);
    }
    let mut converted = HashMap::new();
    module.edit(|module, mut inst, code| {
        if inst.op == Op::Select {
            inst.ids().skip(3).for_each(|id| *id = converted.get(id).copied().unwrap_or(*id));
        }
        let result = module.typed_result(&inst);
        code.push(inst);
        if let Some((from, id)) = result
            && let Some(&to) = wanted.get(&id)
        {
            converted.insert(id, Copier { module, code }.convert(id, from, to));
        }
    });
}

/// glslang declares a method's object to be a local variable, but passes whatever it is. So an object in a buffer, or
/// in a global variable, is copied to a local one for the call, and copied back if the method can change it.
pub fn copy_objects(module: &mut Module) {
    let (types, changed) = (module.types(), changed_pointers(module));
    let parameters = first_parameters(module);
    module.edit(|module, mut inst, code| {
        let (Op::FunctionCall, &[_, _, callee, object, ..]) = (inst.op, &inst.words[..]) else {
            return code.push(inst);
        };
        let Some(&(_, wanted, parameter)) = parameters.iter().find(|found| found.0 == callee) else {
            return code.push(inst);
        };
        let given =
            types.get(&object).copied().filter(|&given| given != wanted && module.global(given).0 == Op::TypePointer);
        let (Some(outer), Some(inner)) = (given.and_then(|given| module.part(given, 0)), module.part(wanted, 0)) else {
            return code.push(inst);
        };
        let is_constant = given.is_some_and(|given| {
            [StorageClass::Uniform, StorageClass::PushConstant]
                .iter()
                .any(|&class| module.global(given).1[1] == class as u32)
        });
        let local = module.new_id();
        let start = code.iter().position(|inst| inst.op == Op::Label).map_or(0, |label| label + 1);
        code.insert(start, Instruction::new(Op::Variable, &[wanted, local, StorageClass::Function as u32]));
        let mut copier = Copier { module, code };
        copier.copy((object, outer), (local, inner));
        inst.words[3] = local;
        copier.code.push(inst);
        if changed.contains(&parameter) && !is_constant {
            copier.copy((local, inner), (object, outer));
        }
    });
}

/// Each function's id, and the type and the id of its first parameter.
fn first_parameters(module: &Module) -> Vec<(Id, Id, Id)> {
    let first = |code: &Vec<Instruction>| {
        let parameter = code.iter().find(|inst| inst.op == Op::FunctionParameter)?;
        Some((code[0].words[1], parameter.words[0], parameter.words[1]))
    };
    module.functions.iter().filter_map(first).collect()
}

/// The pointers through which something may be stored.
fn changed_pointers(module: &Module) -> HashSet<Id> {
    let parameters = first_parameters(module);
    let mut changed = HashSet::new();
    loop {
        let before = changed.len();
        for inst in module.functions.iter().flatten().rev() {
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

struct Copier<'a> {
    module: &'a mut Module,
    code: &'a mut Vec<Instruction>,
}

impl Copier<'_> {
    /// Each is a pointer and the type that it points at.
    fn copy(&mut self, (from, from_type): (Id, Id), (to, to_type): (Id, Id)) {
        let value = self.emit(Op::Load, from_type, &[from]);
        let value = self.convert(value, from_type, to_type);
        self.code.push(Instruction::new(Op::Store, &[to, value]));
    }

    /// The types differ only in layout, and in that a buffer holds a boolean as an integer.
    fn convert(&mut self, value: Id, from: Id, to: Id) -> Id {
        let parts = match self.module.global(to) {
            _ if from == to => return value,
            (Op::TypeStruct, [_, members @ ..]) => members.len() as u32,
            (Op::TypeArray, &[_, _, length]) => self.module.value(length).unwrap_or(0),
            _ if self.module.scalar(to).0 == Op::TypeBool => {
                let zero = self.module.integer(from, 0);
                return self.emit(Op::INotEqual, to, &[value, zero]);
            }
            _ => {
                let [one, zero] = [1, 0].map(|bit| self.module.integer(to, bit));
                return self.emit(Op::Select, to, &[value, one, zero]);
            }
        };
        let mut converted = Vec::new();
        for index in 0..parts {
            let Some((from, to)) = self.module.part(from, index).zip(self.module.part(to, index)) else { break };
            let part = self.emit(Op::CompositeExtract, from, &[value, index]);
            converted.push(self.convert(part, from, to));
        }
        self.emit(Op::CompositeConstruct, to, &converted)
    }

    fn emit(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.module.new_id();
        self.code.push(Instruction::new(op, &[&[ty, id], operands].concat()));
        id
    }
}
