//! Writing descriptors: by structures, by copies and by templates.

use std::ffi::c_void;

use ash::vk;
use gpufs_library::raw;

use super::layout::{Binding, SetLayout};
use super::{Descriptor, Set};
use crate::abi::{Handle, Out, Unused, create, extension, items};
use crate::error::Result;
use crate::image::view::View;
use crate::memory::Buffer;

pub struct Template {
    entries: Vec<vk::DescriptorUpdateTemplateEntry>,
}

/// A set, or the descriptors that are pushed in its place.
pub struct Target<'a> {
    pub layout: &'a SetLayout,
    pub descriptors: &'a mut [Descriptor],
    pub inline: Option<&'a raw::Memory>,
}

impl Set {
    fn update(&self, update: impl FnOnce(&mut Target)) {
        update(&mut Target {
            layout: &self.layout,
            descriptors: &mut self.descriptors.lock(),
            inline: self.inline.as_ref(),
        });
    }
}

impl Target<'_> {
    pub fn write(&mut self, write: &vk::WriteDescriptorSet) {
        let binding = self.layout.elements_from(write.dst_binding, write.dst_array_element).next().map(|first| first.0);
        let (data, stride) = match extension::<vk::WriteDescriptorSetInlineUniformBlock>(write) {
            Some(block) => (block.p_data, 1),
            None if binding.is_some_and(Binding::is_texel_buffer) => {
                (write.p_texel_buffer_view.cast(), size_of::<vk::BufferView>())
            }
            None if !binding.is_some_and(Binding::is_buffer) => {
                (write.p_image_info.cast(), size_of::<vk::DescriptorImageInfo>())
            }
            None => (write.p_buffer_info.cast(), size_of::<vk::DescriptorBufferInfo>()),
        };
        self.store(write.dst_binding, write.dst_array_element, write.descriptor_count, data, stride);
    }

    pub fn apply(&mut self, template: &Template, data: *const c_void) {
        for entry in &template.entries {
            let is_inline = entry.descriptor_type == vk::DescriptorType::INLINE_UNIFORM_BLOCK;
            let (data, stride) = (data.wrapping_byte_add(entry.offset), if is_inline { 1 } else { entry.stride });
            self.store(entry.dst_binding, entry.dst_array_element, entry.descriptor_count, data, stride);
        }
    }

    fn store(&mut self, number: u32, element: u32, count: u32, data: *const c_void, stride: usize) {
        for (index, (binding, element)) in self.layout.elements_from(number, element).take(count as usize).enumerate() {
            let item = data.wrapping_byte_add(index * stride);
            if let Some(bytes) = self.inline.filter(|_| binding.is_inline()) {
                // SAFETY: the program gives that many bytes.
                bytes.write(binding.inline_offset + element, &[unsafe { item.cast::<u8>().read() }]);
            } else if binding.is_buffer() {
                // SAFETY: the program gives that many structures, each with its handle or none.
                let (info, buffer) = unsafe {
                    let info = item.cast::<vk::DescriptorBufferInfo>().read_unaligned();
                    (info, Handle::<Buffer>::optional(info.buffer))
                };
                self.descriptors[binding.first + element] =
                    buffer.map_or_else(Descriptor::default, |buffer| Descriptor::of(&buffer, info.offset, info.range));
            } else if !binding.is_inline() {
                // SAFETY: the program gives that many items, of the binding's type.
                self.descriptors[binding.first + element] = unsafe { opaque(binding, item) };
            }
        }
    }
}

/// # Safety
/// `item` is what describes an element of that binding. Only the handles that the binding has a use for need be valid.
unsafe fn opaque(binding: &Binding, item: *const c_void) -> Descriptor {
    let (takes_sampler, mut sampler) = (binding.has_sampler() && binding.samplers.is_empty(), None);
    // SAFETY: the caller's promise.
    let view = unsafe {
        if binding.is_texel_buffer() {
            Handle::<View>::optional(item.cast::<vk::BufferView>().read_unaligned())
        } else {
            let info = item.cast::<vk::DescriptorImageInfo>();
            if takes_sampler {
                sampler = Handle::optional((&raw const (*info).sampler).read_unaligned()).map(Handle::share);
            }
            binding.has_image().then(|| Handle::optional((&raw const (*info).image_view).read_unaligned())).flatten()
        }
    };
    Descriptor { sampler, ..view.map(|view| view.descriptor.clone()).unwrap_or_default() }
}

fn copy(from: &Set, to: &Set, copy: &vk::CopyDescriptorSet) {
    let sources = from.layout.elements_from(copy.src_binding, copy.src_array_element);
    let pairs = sources.zip(to.layout.elements_from(copy.dst_binding, copy.dst_array_element));
    for ((source, read), (destination, written)) in pairs.take(copy.descriptor_count as usize) {
        if let (true, Some(from), Some(to)) = (source.is_inline(), &from.inline, &to.inline) {
            let mut byte = [0];
            from.read(source.inline_offset + read, &mut byte);
            to.write(destination.inline_offset + written, &byte);
        } else {
            let descriptor = from.descriptors.lock()[source.first + read].clone();
            to.descriptors.lock()[destination.first + written] = descriptor;
        }
    }
}

pub fn update_descriptor_sets(
    _: Unused,
    write_count: u32,
    writes: *const vk::WriteDescriptorSet,
    copy_count: u32,
    copies: *const vk::CopyDescriptorSet,
) {
    // SAFETY: these are the program's counted arrays, with its handles.
    unsafe {
        for write in items(writes, write_count) {
            Handle::<Set>::of(write.dst_set).update(|target| target.write(write));
        }
        for each in items(copies, copy_count) {
            copy(&Handle::of(each.src_set), &Handle::of(each.dst_set), each);
        }
    }
}

pub fn create_descriptor_update_template(
    _: Unused,
    info: &vk::DescriptorUpdateTemplateCreateInfo,
    _: Unused,
    out: Out<Handle<Template>>,
) -> Result {
    // SAFETY: it is the program's counted array.
    let entries = unsafe { items(info.p_descriptor_update_entries, info.descriptor_update_entry_count) };
    create(out, Template { entries: entries.into() })
}

pub fn update_descriptor_set_with_template(_: Unused, set: &Set, template: &Template, data: *const c_void) {
    set.update(|target| target.apply(template, data));
}
