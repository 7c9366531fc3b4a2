//! Descriptor sets. A set is a flat list of bus addresses and sizes, in the order of its layout's bindings.

pub mod layout;
pub mod update;

use std::sync::{Arc, Weak};

use ash::vk;
use gpufs_library::raw;
use gpufs_texture::{Image, Sampler};
use parking_lot::Mutex;

use self::layout::SetLayout;
use crate::abi::{Handle, Out, Unused, create, extension, items};
use crate::device::Device;
use crate::error::Result;
use crate::memory::{self, Memory};
use crate::pool::Pool;

pub const MAX_SETS: usize = 8;
pub const MAX_PUSHED: u32 = 256;
pub const MAX_INLINE_BYTES: u32 = 4096;

/// By default it is the null descriptor.
#[derive(Clone, Default)]
pub struct Descriptor {
    pub address: u64,
    pub size: u64,
    /// How many bytes its buffer has from that address on, which bounds a dynamic offset.
    pub room: u64,
    /// `None` for an inline uniform block, which lives as long as its set.
    pub memory: Option<Weak<Memory>>,
    pub image: Option<Arc<Image>>,
    pub sampler: Option<Arc<Sampler>>,
}

impl Descriptor {
    pub fn of(buffer: &memory::Buffer, offset: u64, size: u64) -> Self {
        Self {
            address: buffer.address(offset),
            size: buffer.extent(offset, size),
            room: buffer.extent(offset, vk::WHOLE_SIZE),
            memory: Some(buffer.memory()),
            ..Self::default()
        }
    }
}

pub struct Set {
    pub layout: Arc<SetLayout>,
    pub descriptors: Mutex<Vec<Descriptor>>,
    /// The bytes of its inline uniform blocks.
    inline: Option<raw::Memory>,
}

impl Set {
    /// `variable_count` is that of the last binding, if the layout leaves it open.
    fn new(device: &Device, layout: Arc<SetLayout>, variable_count: u32) -> Result<Self> {
        let mut descriptors = vec![Descriptor::default(); layout.descriptors(variable_count)];
        let inline =
            (layout.inline_bytes > 0).then(|| device.context.allocate(layout.inline_bytes, true, false)).transpose();
        let inline = inline.map_err(|cause| device.cannot("make an inline uniform block", &cause))?;
        for (binding, bytes) in layout.bindings.iter().filter(|binding| binding.is_inline()).zip(inline.iter().cycle())
        {
            let (address, size) = (bytes.address() + binding.inline_offset as u64, binding.count.into());
            descriptors[binding.first] = Descriptor { address, size, room: size, ..Descriptor::default() };
        }
        Ok(Self { layout, descriptors: Mutex::new(descriptors), inline })
    }
}

/// It never runs out.
pub fn create_descriptor_pool(_: Unused, _: Unused, _: Unused, out: Out<Handle<Pool<Set>>>) -> Result {
    create(out, Pool::default())
}

pub fn allocate_descriptor_sets(
    device: &Device,
    info: &vk::DescriptorSetAllocateInfo,
    out: *mut Option<Handle<Set>>,
) -> Result {
    let variable = extension::<vk::DescriptorSetVariableDescriptorCountAllocateInfo>(info);
    // SAFETY: these are the program's handle and counted arrays.
    let (pool, layouts, counts) = unsafe {
        let counts = variable.map_or(&[][..], |it| items(it.p_descriptor_counts, it.descriptor_set_count));
        let layouts = items(info.p_set_layouts.cast::<Handle<SetLayout>>(), info.descriptor_set_count);
        (Handle::<Pool<Set>>::of(info.descriptor_pool), layouts, counts)
    };
    let make = |index: usize| Set::new(device, layouts[index].share(), counts.get(index).copied().unwrap_or(0));
    pool.allocate(info.descriptor_set_count, out, make)
}
