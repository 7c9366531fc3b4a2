//! Uniform buffers, with the members and the layout that the shader gave them.
//!
//! naga writes for drivers that need std140, so it splits a matrix of two rows into one member for each column, and
//! refuses an array of scalars. Every device takes a storage buffer's layout for a uniform one. So naga sees read-only
//! storage buffers, which become uniform again in its SPIR-V.

use gpufs_spirv::edit::Editor;
use naga::{AddressSpace, FastHashSet, Module, ResourceBinding, StorageAccess};
use spirv::{Decoration, Op, StorageClass};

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

pub fn restore(module: &mut Editor, slots: &[ResourceBinding]) {
    let slot = |id| {
        let get = |decoration| module.annotations.get(id, decoration);
        Some(ResourceBinding { group: get(Decoration::DescriptorSet)?, binding: get(Decoration::Binding)? })
    };
    let (slots, mut variables) = (FastHashSet::from_iter(slots), module.all(Op::Variable));
    let is_buffer = |id| module.global(id).1[2] == StorageClass::StorageBuffer as u32;
    variables.retain(|&id| is_buffer(id) && slot(id).is_some_and(|slot| slots.contains(&slot)));
    module.set_class(&variables, StorageClass::Uniform);
}
