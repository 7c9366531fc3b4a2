//! Changes the type of a buffer's variable.

use std::collections::HashSet;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Decoration, Op};

/// Makes the members of `inner`, the only member of a variable's block, those of the block itself.
pub fn unwrap(module: &mut Editor, variable: Id, inner: Id) {
    let members = module.global(inner).1[1..].to_vec();
    let pointer = retype(module, variable, inner, &members);
    let (class, mut wholes) = (module.global(pointer).1[1], HashSet::new());
    module.edit(|module, mut inst| {
        match (inst.op, &inst.words[..]) {
            (Op::AccessChain, &[_, id, base, _]) if base == variable => {
                wholes.insert(id);
                inst = Inst::new(Op::CopyObject, &[pointer, id, variable]);
            }
            (Op::AccessChain, &[_, _, base, ..]) if base == variable => _ = inst.words.remove(3),
            (Op::Load, &[ty, id, from, ..]) if wholes.contains(&from) => {
                // Some drivers cannot load a whole block.
                let mut words = vec![ty, id];
                for (index, &member) in (0..).zip(&members) {
                    let (to_member, index) = (module.ty(Op::TypePointer, &[class, member]), module.constant(index));
                    let place = module.value(Op::AccessChain, to_member, &[variable, index]);
                    words.push(module.value(Op::Load, member, &[place]));
                }
                inst = Inst { op: Op::CompositeConstruct, words };
            }
            _ => {}
        }
        module.push(inst);
    });
}

/// Gives a variable a block of its own with these members, named and decorated like `model`. Returns its new type.
pub fn retype(module: &mut Editor, variable: Id, model: Id, members: &[Id]) -> Id {
    let block = module.new_id_like(model, members.len() as u32);
    module.define(Inst::new(Op::TypeStruct, &[&[block], members].concat()));
    module.decorate(block, Decoration::Block, None);
    let class = module.global(variable).1[2];
    let pointer = module.ty(Op::TypePointer, &[class, block]);
    module.define(Inst::new(Op::Variable, &[pointer, variable, class]));
    pointer
}
