//! Device memory, which is a buffer of the server, and buffers, which are ranges of its addresses.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use ash::vk;

use crate::abi::{Handle, Out, Unused, create, destroy_root, items, output};
use crate::device::Device;
use crate::error::{Result, fail};
use crate::physical::{ALL_MEMORY_TYPES, HOST_MEMORY_TYPE, PhysicalDevice};

/// It suits every device's bindings, and keeps buffers in cache lines of their own.
const ALIGNMENT: u64 = 256;

/// Across a network, an allocation waits to hear whether the server has room only if it is this large, or if half the heap is
/// in use. Filling so much takes far longer than the round trip.
const DOUBTFUL_BYTES: u64 = 32 << 20;

pub struct Memory {
    pub bytes: gpufs_library::raw::Memory,
    is_host: bool,
    _usage: Usage,
}

/// Bytes of a heap. Pages cost nothing until they are touched, so only this count can refuse them in time.
struct Usage {
    physical: Arc<PhysicalDevice>,
    heap: usize,
    bytes: u64,
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.physical.heaps[self.heap].used.fetch_sub(self.bytes, Relaxed);
    }
}

pub struct Buffer {
    size: u64,
    bound: OnceLock<(u64, Weak<Memory>)>,
}

impl Buffer {
    pub fn new(size: u64) -> Self {
        Self { size, bound: OnceLock::new() }
    }

    /// The bus address of a byte.
    pub fn address(&self, offset: u64) -> u64 {
        self.bound.get().map_or(0, |(address, _)| address.wrapping_add(offset))
    }

    /// As much of `size` as there is from `offset` on, which for `VK_WHOLE_SIZE` is the rest.
    pub fn extent(&self, offset: u64, size: u64) -> u64 {
        size.min(self.size.saturating_sub(offset))
    }

    /// `None` if it has no memory.
    pub fn is_host_visible(&self) -> Option<bool> {
        Some(self.bound.get()?.1.upgrade()?.is_host)
    }

    pub fn memory(&self) -> Weak<Memory> {
        self.bound.get().map(|(_, memory)| memory.clone()).unwrap_or_default()
    }
}

pub fn allocate_memory(device: &Device, info: &vk::MemoryAllocateInfo, _: Unused, out: Out<Handle<Memory>>) -> Result {
    device.queues.iter().for_each(|queue| queue.retire());
    let (physical, size) = (&device.physical, info.allocation_size);
    let index = physical.heap_of(info.memory_type_index);
    let heap = &physical.heaps[index];
    let is_host = info.memory_type_index == HOST_MEMORY_TYPE;
    // Across a network, the server has room for a second copy.
    let cost = if is_host && physical.is_remote { size.saturating_mul(2) } else { size };
    let take = |used: u64| used.checked_add(cost).filter(|&total| total <= heap.bytes);
    if let Err(used) = heap.used.fetch_update(Relaxed, Relaxed, take) {
        let twice = if cost > size { ", which count twice across a network" } else { "" };
        let problem =
            format_args!("cannot allocate {size} bytes{twice}: {used} of the heap's {} are in use", heap.bytes);
        return Err(fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, problem));
    }
    let _usage = Usage { physical: physical.clone(), heap: index, bytes: cost };
    let is_doubtful = size >= DOUBTFUL_BYTES || heap.used.load(Relaxed) > heap.bytes / 2;
    let bytes = device.context.allocate(size as usize, is_host, is_doubtful);
    let bytes = bytes.map_err(|cause| device.cannot(format_args!("allocate {size} bytes"), &cause))?;
    create(out, Memory { bytes, is_host, _usage })
}

pub fn free_memory(device: &Device, memory: Option<Handle<Memory>>, allocator: Unused) {
    destroy_root(memory, allocator);
    device.queues.iter().for_each(|queue| queue.retire());
}

pub fn map_memory(_: Unused, memory: &Memory, offset: u64, _size: u64, _flags: u32, out: Out<*mut c_void>) -> Result {
    let unmappable = || fail(vk::Result::ERROR_MEMORY_MAP_FAILED, "the program maps memory that is not host-visible");
    out.write(memory.bytes.map().ok_or_else(unmappable)?.as_ptr().wrapping_add(offset as usize).cast_mut().cast());
    Ok(())
}

pub fn unmap_memory(_: Unused, memory: &Memory) {
    memory.bytes.unmap();
}

pub fn get_device_memory_commitment(_: Unused, memory: &Memory, out: Out<u64>) {
    out.write(memory.bytes.size());
}

pub fn create_buffer(device: &Device, info: &vk::BufferCreateInfo, _: Unused, out: Out<Handle<Buffer>>) -> Result {
    let (size, most) = (info.size, device.physical.max_allocation_bytes());
    if size > most {
        let problem = format_args!("cannot make a buffer of {size} bytes: the limit is {most}");
        return Err(fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, problem));
    }
    create(out, Buffer::new(size))
}

fn requirements(size: u64) -> vk::MemoryRequirements {
    let size = size.checked_next_multiple_of(size_of::<u32>() as u64).unwrap_or(size);
    vk::MemoryRequirements { size, alignment: ALIGNMENT, memory_type_bits: ALL_MEMORY_TYPES }
}

pub fn fill_requirements(size: u64, out: &mut vk::MemoryRequirements2) {
    out.memory_requirements = requirements(size);
    if let Some(dedicated) = output::<vk::MemoryDedicatedRequirements>(out) {
        (dedicated.prefers_dedicated_allocation, dedicated.requires_dedicated_allocation) = (vk::FALSE, vk::FALSE);
    }
}

pub fn get_buffer_memory_requirements(_: Unused, buffer: &Buffer, out: Out<vk::MemoryRequirements>) {
    out.write(requirements(buffer.size));
}

pub fn get_buffer_memory_requirements2(
    _: Unused,
    info: &vk::BufferMemoryRequirementsInfo2,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: it is the program's handle.
    fill_requirements(unsafe { Handle::<Buffer>::of(info.buffer) }.size, out);
}

pub fn get_device_buffer_memory_requirements(
    _: Unused,
    info: &vk::DeviceBufferMemoryRequirements,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: it is the program's structure.
    fill_requirements(unsafe { (*info.p_create_info).size }, out);
}

pub fn bind_buffer_memory(_: Unused, buffer: &Buffer, memory: Handle<Memory>, offset: u64) -> Result {
    let (size, room) = (buffer.size, memory.bytes.size());
    if offset.checked_add(size).is_none_or(|end| end > room) {
        let problem =
            format_args!("a buffer or an image of {size} bytes does not fit at offset {offset} in memory of {room}");
        return Err(fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, problem));
    }
    let _ = buffer.bound.set((memory.bytes.address() + offset, Arc::downgrade(&memory.share())));
    Ok(())
}

pub fn bind_buffer_memory2(device: Unused, count: u32, infos: *const vk::BindBufferMemoryInfo) -> Result {
    // SAFETY: it is the program's counted array, of its handles.
    unsafe { items(infos, count) }.iter().try_for_each(|info| unsafe {
        bind_buffer_memory(device, &Handle::of(info.buffer), Handle::of(info.memory), info.memory_offset)
    })
}

pub fn get_buffer_device_address(_: Unused, info: &vk::BufferDeviceAddressInfo) -> u64 {
    // SAFETY: it is the program's handle.
    let buffer = unsafe { Handle::<Buffer>::of(info.buffer) };
    buffer.memory().upgrade().inspect(|memory| memory.bytes.expose());
    buffer.address(0)
}
