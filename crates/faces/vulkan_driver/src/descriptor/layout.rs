//! Layouts of sets and of pipelines.

use std::sync::Arc;

use ash::vk::{self, DescriptorBindingFlags as Flags, DescriptorType as Type};

use gpufs_spirv::BindingKind;
use gpufs_texture::{Dimension, Sampler};

use crate::abi::{Handle, Out, Unused, create, extension, items, output};
use crate::error::Result;

/// It suits every device's bindings.
const INLINE_ALIGNMENT: usize = 256;

pub struct SetLayout {
    /// By their numbers. None is empty.
    pub bindings: Vec<Binding>,
    pub dynamic_count: usize,
    pub inline_bytes: usize,
}

pub struct Binding {
    pub number: u32,
    pub ty: Type,
    /// Of its elements, or for an inline uniform block of its bytes.
    pub count: u32,
    flags: Flags,
    /// The index in the set of its first descriptor.
    pub first: usize,
    /// The index of its first dynamic offset, if it takes those.
    pub first_dynamic: Option<usize>,
    pub inline_offset: usize,
    /// Its immutable ones, if it has any.
    pub samplers: Vec<Sampler>,
}

pub struct PipelineLayout {
    pub sets: Vec<Option<Arc<SetLayout>>>,
}

impl Binding {
    pub fn is_inline(&self) -> bool {
        self.ty == Type::INLINE_UNIFORM_BLOCK
    }

    pub fn is_buffer(&self) -> bool {
        self.first_dynamic.is_some() || matches!(self.ty, Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER)
    }

    pub fn is_texel_buffer(&self) -> bool {
        matches!(self.ty, Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER)
    }

    pub fn has_image(&self) -> bool {
        matches!(self.ty, Type::SAMPLED_IMAGE | Type::STORAGE_IMAGE | Type::COMBINED_IMAGE_SAMPLER)
    }

    pub fn has_sampler(&self) -> bool {
        matches!(self.ty, Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER)
    }

    /// What a shader's slot needs of it that it does not have, if anything.
    pub fn lacks(&self, kind: BindingKind) -> Option<&'static str> {
        match kind.image() {
            _ if !kind.is_opaque() => (!self.is_buffer() && !self.is_inline()).then_some("buffer"),
            _ if kind.has_sampler() && !self.has_sampler() => Some("sampler"),
            Some(image) if image.dimension == Dimension::Buffer => (!self.is_texel_buffer()).then_some("texel buffer"),
            image => (image.is_some() && !self.has_image()).then_some("image"),
        }
    }

    /// Whether its descriptors must be read at the submit: they may change after a dispatch is recorded, or be stale.
    pub fn is_late(&self) -> bool {
        self.flags.intersects(Flags::UPDATE_AFTER_BIND | Flags::UPDATE_UNUSED_WHILE_PENDING | Flags::PARTIALLY_BOUND)
    }

    fn descriptors(&self, variable_count: u32) -> usize {
        match self.flags.contains(Flags::VARIABLE_DESCRIPTOR_COUNT) {
            _ if self.is_inline() => 1,
            true => variable_count as usize,
            false => self.count as usize,
        }
    }
}

impl SetLayout {
    pub fn descriptors(&self, variable_count: u32) -> usize {
        self.bindings.last().map_or(0, |last| last.first + last.descriptors(variable_count))
    }

    pub fn binding(&self, number: u32) -> Option<&Binding> {
        self.bindings.binary_search_by_key(&number, |binding| binding.number).ok().map(|index| &self.bindings[index])
    }

    /// Each binding and element from these on. An update that passes the end of a binding goes on in the next.
    pub fn elements_from(&self, number: u32, element: u32) -> impl Iterator<Item = (&Binding, usize)> {
        let later = &self.bindings[self.bindings.partition_point(|binding| binding.number < number)..];
        let all = later.iter().flat_map(|binding| (0..binding.count as usize).map(move |element| (binding, element)));
        all.skip(element as usize)
    }
}

pub fn create_descriptor_set_layout(
    _: Unused,
    info: &vk::DescriptorSetLayoutCreateInfo,
    _: Unused,
    out: Out<Handle<SetLayout>>,
) -> Result {
    let flags = extension::<vk::DescriptorSetLayoutBindingFlagsCreateInfo>(info);
    // SAFETY: these are the program's counted arrays.
    let (given, flags) = unsafe {
        (
            items(info.p_bindings, info.binding_count),
            flags.map_or(&[][..], |it| items(it.p_binding_flags, it.binding_count)),
        )
    };
    let mut given = Vec::from_iter(given.iter().enumerate().filter(|(_, binding)| binding.descriptor_count > 0));
    given.sort_by_key(|(_, binding)| binding.binding);
    let mut layout = SetLayout { bindings: Vec::new(), dynamic_count: 0, inline_bytes: 0 };
    for (index, given) in given {
        let is_dynamic = matches!(given.descriptor_type, Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC);
        let binding = Binding {
            number: given.binding,
            ty: given.descriptor_type,
            count: given.descriptor_count,
            flags: flags.get(index).copied().unwrap_or_default(),
            first: layout.descriptors(0),
            first_dynamic: is_dynamic.then_some(layout.dynamic_count),
            inline_offset: layout.inline_bytes,
            samplers: match given.descriptor_type {
                Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER => {
                    // SAFETY: for these types it is null, or the program's counted array of its handles.
                    unsafe { items(given.p_immutable_samplers.cast::<Handle<Sampler>>(), given.descriptor_count) }
                        .iter()
                        .map(|sampler| **sampler)
                        .collect()
                }
                _ => Vec::new(),
            },
        };
        if is_dynamic {
            layout.dynamic_count += binding.count as usize;
        } else if binding.is_inline() {
            layout.inline_bytes += (binding.count as usize).next_multiple_of(INLINE_ALIGNMENT);
        }
        layout.bindings.push(binding);
    }
    create(out, layout)
}

pub fn get_descriptor_set_layout_support(_: Unused, _: Unused, out: &mut vk::DescriptorSetLayoutSupport) {
    out.supported = vk::TRUE;
    if let Some(variable) = output::<vk::DescriptorSetVariableDescriptorCountLayoutSupport>(out) {
        variable.max_variable_descriptor_count = gpufs_spirv::MAX_ARRAY_BUFFERS;
    }
}

pub fn create_pipeline_layout(
    _: Unused,
    info: &vk::PipelineLayoutCreateInfo,
    _: Unused,
    out: Out<Handle<PipelineLayout>>,
) -> Result {
    // SAFETY: it is the program's counted array, of its handles.
    let sets = unsafe { items(info.p_set_layouts.cast::<Option<Handle<SetLayout>>>(), info.set_layout_count) };
    create(out, PipelineLayout { sets: sets.iter().map(|set| set.map(Handle::share)).collect() })
}
