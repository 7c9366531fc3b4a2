//! Changes the type of a buffer's variable.

use std::collections::HashSet;

use gpufs_spirv::Id;
use spirv::{Decoration, Op};

use super::module::{Instruction, Module};

/// Makes the members of `inner`, the only member of a variable's block, those of the block itself.
pub fn unwrap(module: &mut Module, variable: Id, inner: Id) {
    let members = module.global(inner).1[1..].to_vec();
    let pointer = retype(module, variable, inner, &members);
    let mut wholes = HashSet::new();
    module.edit(|module, mut inst, code| {
        match (inst.op, &inst.words[..]) {
            (Op::AccessChain, &[_, id, base, _]) if base == variable => {
                wholes.insert(id);
                inst = Instruction::new(Op::CopyObject, &[pointer, id, variable]);
            }
            (Op::AccessChain, &[_, _, base, ..]) if base == variable => _ = inst.words.remove(3),
            (Op::Load, &[ty, id, from, ..]) if wholes.contains(&from) => {
                // Some drivers cannot load a whole block.
                let mut words = vec![ty, id];
                for (index, &member) in (0..).zip(&members) {
                    let to_member = module.ty(Op::TypePointer, &[module.global(pointer).1[1], member]);
                    let (index, place, value) = (module.unsigned(index), module.new_id(), module.new_id());
                    code.push(Instruction::new(Op::AccessChain, &[to_member, place, variable, index]));
                    code.push(Instruction::new(Op::Load, &[member, value, place]));
                    words.push(value);
                }
                inst = Instruction { op: Op::CompositeConstruct, words };
            }
            _ => {}
        }
        code.push(inst);
    });
}

/// Gives a variable a block of its own with these members, named and decorated like `model`. Returns its new type.
pub fn retype(module: &mut Module, variable: Id, model: Id, members: &[Id]) -> Id {
    let block = module.new_id_like(model, members.len() as u32);
    module.define(block, Instruction::new(Op::TypeStruct, &[&[block], members].concat()));
    module.decorate((block, None), Decoration::Block, &[]);
    let class = module.global(variable).1[2];
    let pointer = module.ty(Op::TypePointer, &[class, block]);
    module.define(variable, Instruction::new(Op::Variable, &[pointer, variable, class]));
    pointer
}
