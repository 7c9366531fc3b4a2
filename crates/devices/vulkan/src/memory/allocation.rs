//! One `VkDeviceMemory`, and the choice of its type.

use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk::{self, ExternalMemoryHandleTypeFlags as Handle, MemoryPropertyFlags as Is};
use gpufs_device::{Error, Result};

use crate::driver::{Logical, exit};

/// Who uses memory most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Device,
    /// The device and the processor alike, on a GPU that shares the processor's memory.
    Unified,
    /// The processor, which then reads and writes it with no flush.
    Host,
}

impl Purpose {
    /// The best of the types whose bits are set in `allowed`.
    pub fn choose(self, memory: &vk::PhysicalDeviceMemoryProperties, allowed: u32) -> Option<u32> {
        let mappable = Is::HOST_VISIBLE | Is::HOST_COHERENT;
        let (needed, liked, disliked) = match self {
            Purpose::Device => (Is::empty(), Is::DEVICE_LOCAL, Is::HOST_VISIBLE),
            Purpose::Unified => (mappable | Is::HOST_CACHED, Is::DEVICE_LOCAL, Is::empty()),
            Purpose::Host => (mappable, Is::HOST_CACHED, Is::DEVICE_LOCAL),
        };
        // Any other flag marks a type that is slow, or needs a feature.
        let known = mappable | Is::HOST_CACHED | Is::DEVICE_LOCAL;
        let types = (0..).zip(memory.memory_types_as_slice()).map(|(index, ty)| (index, ty.property_flags));
        let types = types
            .filter(|&(index, flags)| allowed >> index & 1 != 0 && flags.contains(needed) && known.contains(flags));
        types.min_by_key(|(_, flags)| (!flags.contains(liked), flags.intersects(disliked))).map(|(index, _)| index)
    }
}

/// Where the bytes come from.
pub enum Source {
    Fresh,
    Exportable,
    Descriptor(OwnedFd),
    /// Pages that the caller keeps mapped for longer than the allocation lives.
    Pages(*mut u8),
}

impl Source {
    pub fn handle_type(&self) -> Handle {
        match self {
            Source::Fresh => Handle::empty(),
            Source::Exportable | Source::Descriptor(_) => Handle::OPAQUE_FD,
            Source::Pages(_) => Handle::HOST_ALLOCATION_EXT,
        }
    }
}

pub struct Allocation {
    pub device: Arc<Logical>,
    pub handle: vk::DeviceMemory,
    pub len: u64,
    pub memory_type: u32,
    pub exportable: bool,
    /// How it is shared, which whatever is bound to it must say too.
    pub external: Handle,
    /// Null unless it is mapped.
    pub pointer: *mut u8,
    /// What counts against the heap. Imported bytes are counted where they came from.
    charged: u64,
}

// SAFETY: the pointer is to a mapping that any thread may use.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub fn new(device: &Arc<Logical>, len: u64, memory_type: u32, source: Source) -> Result<Allocation> {
        let _held = exit::hold()?;
        let mut allocation = Allocation {
            device: device.clone(),
            handle: vk::DeviceMemory::null(),
            len,
            memory_type,
            exportable: matches!(source, Source::Exportable),
            external: source.handle_type(),
            pointer: std::ptr::null_mut(),
            charged: if matches!(source, Source::Fresh | Source::Exportable) { len } else { 0 },
        };
        allocation.charge()?;
        allocation.handle = match allocate(device, len, memory_type, source) {
            Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY) => {
                return Err(Error::OutOfMemory(len));
            }
            result => device.check("allocate memory", result)?,
        };
        Ok(allocation)
    }

    /// Its type must be one that the host can see.
    pub fn mapped(mut self) -> Result<Allocation> {
        // SAFETY: nothing has mapped it yet.
        let pointer = unsafe { self.device.map_memory(self.handle, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()) };
        self.pointer = self.device.check("map memory", pointer)?.cast();
        Ok(self)
    }

    /// It must be exportable.
    pub fn export(&self) -> Result<OwnedFd> {
        let info = vk::MemoryGetFdInfoKHR::default().memory(self.handle).handle_type(Handle::OPAQUE_FD);
        // SAFETY: the memory was allocated for this, and the descriptor is new, so nothing else owns it.
        let exported = unsafe { self.device.memory_fd.get_memory_fd(&info).map(|fd| OwnedFd::from_raw_fd(fd)) };
        // Not every driver's descriptor closes on exec, and a copy does.
        let copy = self.device.check("export memory", exported)?.try_clone();
        copy.map_err(|error| Error::Failed(format!("cannot export memory: {error}")))
    }

    fn heap(&self) -> usize {
        self.device.adapter.memory.memory_types[self.memory_type as usize].heap_index as usize
    }

    /// Some drivers promise more than they have, and fail only when it is used. Dropping undoes this, even on failure.
    fn charge(&self) -> Result<()> {
        let adapter = &self.device.adapter;
        let count = self.device.allocations.fetch_add(1, Relaxed);
        let used = adapter.used[self.heap()].fetch_add(self.charged, Relaxed);
        if used + self.charged > adapter.memory.memory_heaps[self.heap()].size {
            return Err(Error::OutOfMemory(self.len));
        }
        if count >= adapter.limits.max_memory_allocation_count {
            return Err(Error::Refused(format!("the device allows only {count} allocations of memory")));
        }
        Ok(())
    }
}

fn allocate(device: &Logical, len: u64, memory_type: u32, source: Source) -> ash::prelude::VkResult<vk::DeviceMemory> {
    let handle_type = source.handle_type();
    let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(handle_type);
    let mut descriptor = vk::ImportMemoryFdInfoKHR::default().handle_type(handle_type);
    let mut pages = vk::ImportMemoryHostPointerInfoEXT::default().handle_type(handle_type);
    let mut addressed = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
    let mut info = vk::MemoryAllocateInfo::default().allocation_size(len).memory_type_index(memory_type);
    if device.adapter.features.v12.buffer_device_address == vk::TRUE {
        info = info.push_next(&mut addressed);
    }
    let info = match &source {
        Source::Fresh => info,
        Source::Exportable => info.push_next(&mut export),
        Source::Descriptor(fd) => {
            descriptor.fd = fd.as_raw_fd();
            info.push_next(&mut descriptor)
        }
        Source::Pages(start) => {
            pages.p_host_pointer = start.cast();
            info.push_next(&mut pages)
        }
    };
    // SAFETY: the size fits the heap, and the callers keep the rules of each source.
    let memory = unsafe { device.allocate_memory(&info, None) }?;
    if let Source::Descriptor(fd) = source {
        let _now_the_drivers = fd.into_raw_fd();
    }
    Ok(memory)
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: each buffer in it held this value. A null handle is ignored.
        unsafe { self.device.free_memory(self.handle, None) };
        self.device.allocations.fetch_sub(1, Relaxed);
        self.device.adapter.used[self.heap()].fetch_sub(self.charged, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(types: &[Is]) -> [Option<u32>; 3] {
        let types: Vec<_> = types.iter().map(|&flags| vk::MemoryType::default().property_flags(flags)).collect();
        let memory = vk::PhysicalDeviceMemoryProperties::default().memory_types(&types);
        [Purpose::Device, Purpose::Unified, Purpose::Host].map(|purpose| purpose.choose(&memory, u32::MAX))
    }

    #[test]
    fn types_are_chosen_by_their_flags() {
        let (local, mappable) = (Is::DEVICE_LOCAL, Is::HOST_VISIBLE | Is::HOST_COHERENT);
        let cached = mappable | Is::HOST_CACHED;
        let nvidia = [Is::empty(), local, mappable, cached, local | mappable];
        assert_eq!(chosen(&nvidia), [Some(1), Some(3), Some(3)]);
        let amd = [local | Is::DEVICE_COHERENT_AMD, local | mappable, local, mappable, cached];
        assert_eq!(chosen(&amd), [Some(2), Some(4), Some(4)]);
        let intel = [local, local | mappable, local | cached];
        assert_eq!(chosen(&intel), [Some(0), Some(2), Some(2)]);
        let mali = [local | mappable, local | Is::HOST_VISIBLE | Is::HOST_CACHED, local | Is::LAZILY_ALLOCATED];
        assert_eq!(chosen(&mali), [Some(0), None, Some(0)]);
    }
}
