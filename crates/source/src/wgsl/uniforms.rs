//! Uniform buffers, with the members and the layout that the shader gave them.
//!
//! naga writes for drivers that need std140, so it splits a matrix of two rows into one member for each column, and
//! refuses an array of scalars. Every device takes a storage buffer's layout for a uniform one. So naga sees read-only
//! storage buffers, which become uniform again in its SPIR-V.

use naga::{AddressSpace, FastHashMap, FastHashSet, Module, ResourceBinding, StorageAccess};
use spirv::{Decoration, Op, StorageClass};

use super::words::{self, BOUND, HEADER_WORDS};

/// Gives the slots that it changed. A type that no uniform buffer may have is left for naga to refuse.
pub fn to_storage(module: &mut Module) -> Vec<ResourceBinding> {
    let is_storage = |space| matches!(space, AddressSpace::Storage { .. });
    // Entry points may use one slot in different ways, and then it would not say which variable is meant.
    let storage = module.global_variables.iter().filter(|(_, variable)| is_storage(variable.space));
    let taken = FastHashSet::from_iter(storage.filter_map(|(_, variable)| variable.binding));
    let mut slots = Vec::new();
    for (_, variable) in module.global_variables.iter_mut() {
        if variable.space == AddressSpace::Uniform
            && module.types[variable.ty].inner.is_constructible(&module.types)
            && let Some(slot) = variable.binding.filter(|slot| !taken.contains(slot))
        {
            variable.space = AddressSpace::Storage { access: StorageAccess::LOAD };
            slots.push(slot);
        }
    }
    slots
}

pub fn restore(module: &[u32], slots: &[ResourceBinding]) -> Vec<u32> {
    let (mut pointers, mut restored) = (variables(module, slots), module[..HEADER_WORDS].to_vec());
    // For each type of a pointer into these variables, the id of its like in the class `Uniform`.
    let mut types = FastHashMap::default();
    for (op, operands) in words::instructions(module) {
        if let (Op::Variable, &[ty, id, ..]) | (Op::AccessChain, &[ty, _, id, ..]) = (op, operands)
            && pointers.contains(&id)
        {
            pointers.insert(operands[1]);
            let fresh = module[BOUND] + types.len() as u32;
            types.entry(ty).or_insert(fresh);
        }
    }
    restored[BOUND] += types.len() as u32;
    let uniform = StorageClass::Uniform as u32;
    for (op, operands) in words::instructions(module) {
        match (op, operands) {
            (Op::TypePointer, &[ty, _, pointee]) if types.contains_key(&ty) => {
                words::push(&mut restored, op, operands);
                words::push(&mut restored, op, &[types[&ty], uniform, pointee]);
            }
            (Op::Variable, &[ty, id, _]) if pointers.contains(&id) => {
                words::push(&mut restored, op, &[types[&ty], id, uniform]);
            }
            (Op::AccessChain, [ty, rest @ ..]) if pointers.contains(&rest[0]) => {
                words::push(&mut restored, op, &[&[types[ty]], rest].concat());
            }
            _ => words::push(&mut restored, op, operands),
        }
    }
    restored
}

/// The ids of the variables in these slots.
fn variables(module: &[u32], slots: &[ResourceBinding]) -> FastHashSet<u32> {
    let decorated = |wanted: Decoration| {
        words::instructions(module).filter_map(move |instruction| match instruction {
            (Op::Decorate, &[id, decoration, value]) if decoration == wanted as u32 => Some((id, value)),
            _ => None,
        })
    };
    let (groups, slots) = (FastHashMap::from_iter(decorated(Decoration::DescriptorSet)), FastHashSet::from_iter(slots));
    let is_uniform = |&(id, binding): &(u32, u32)| slots.contains(&ResourceBinding { group: groups[&id], binding });
    decorated(Decoration::Binding).filter(is_uniform).map(|(id, _)| id).collect()
}
