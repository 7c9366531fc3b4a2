//! A `VkBuffer` with the memory behind it.

use std::any::Any;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ash::vk::{self, ExternalMemoryHandleTypeFlags as Handle};
use gpufs_device::{Error, Export, Region, Result};

use super::addresses::Listings;
use super::allocation::{Allocation, Purpose, Source};
use crate::driver::{Logical, exit};
use crate::image::Aliases;

/// Odd, so as to differ from the address of any region.
static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);

/// A buffer with no memory yet.
pub struct Unbound {
    pub device: Arc<Logical>,
    pub handle: vk::Buffer,
    pub len: u64,
    pub needs: vk::MemoryRequirements,
}

impl Unbound {
    pub fn new(device: &Arc<Logical>, len: u64, external: Handle) -> Result<Unbound> {
        let mut handle_types = vk::ExternalMemoryBufferCreateInfo::default().handle_types(external);
        let mut info = vk::BufferCreateInfo::default().size(len).usage(device.adapter.features.buffer_usage());
        if device.families.len() > 1 {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&device.families);
        }
        if !external.is_empty() {
            info = info.push_next(&mut handle_types);
        }
        // SAFETY: callers pass a length that is neither 0 nor over the device's limit.
        let handle = device.check("make a buffer", unsafe { device.create_buffer(&info, None) })?;
        // SAFETY: it only reads.
        let needs = unsafe { device.get_buffer_memory_requirements(handle) };
        Ok(Unbound { device: device.clone(), handle, len, needs })
    }

    pub fn memory_type(&self, purpose: Purpose, allowed: u32) -> Result<u32> {
        let chosen = purpose.choose(&self.device.adapter.memory, self.needs.memory_type_bits & allowed);
        chosen.ok_or_else(|| Error::Failed("the driver offers no suitable type of memory".into()))
    }

    /// `keep` is dropped after the buffer and the allocation.
    pub fn bind(self, allocation: Arc<Allocation>, offset: u64, keep: Option<Keep>) -> Result<Storage> {
        // SAFETY: callers choose the type, the offset and the length by `needs`.
        let bound = unsafe { self.device.bind_buffer_memory(self.handle, allocation.handle, offset) };
        self.device.check("give a buffer its memory", bound)?;
        let flags = self.device.adapter.memory.memory_types[allocation.memory_type as usize].property_flags;
        Ok(Storage {
            aliases: Aliases::default(),
            listings: Listings::default(),
            identity: NEXT_IDENTITY.fetch_add(2, Ordering::Relaxed),
            on_host: !flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL),
            shared: AtomicBool::new(false),
            adopted: None,
            buffer: self,
            allocation,
            offset,
            _keep: keep,
        })
    }
}

impl Drop for Unbound {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: work in flight holds the storage that this is part of.
        unsafe { self.device.destroy_buffer(self.handle, None) };
    }
}

fn duplicate(descriptor: &OwnedFd) -> Result<OwnedFd> {
    descriptor.try_clone().map_err(|cause| Error::Failed(format!("cannot copy a descriptor: {cause}")))
}

pub type Keep = Arc<dyn Any + Send + Sync>;

pub struct Storage {
    pub aliases: Aliases,
    pub(super) listings: Listings,
    pub buffer: Unbound,
    pub(super) allocation: Arc<Allocation>,
    offset: u64,
    _keep: Option<Keep>,
    /// The same for storages that are the same bytes.
    pub identity: u64,
    /// Whether the device reaches it over the bus.
    pub on_host: bool,
    shared: AtomicBool,
    /// Of memory that another process exported, to pass it on by.
    adopted: Option<OwnedFd>,
}

impl Storage {
    /// With an allocation of its own. The bytes are unspecified.
    pub fn new(device: &Arc<Logical>, len: u64, purpose: Purpose, source: Source) -> Result<Storage> {
        let buffer = Unbound::new(device, len, source.handle_type())?;
        let allocation = Allocation::new(device, buffer.needs.size, buffer.memory_type(purpose, u32::MAX)?, source)?;
        let allocation = if purpose == Purpose::Device { allocation } else { allocation.mapped()? };
        buffer.bind(Arc::new(allocation), 0, None)
    }

    /// The first `len` bytes of a region, in place.
    pub fn of_region(device: &Arc<Logical>, region: &Arc<Region>, len: u64) -> Result<Storage> {
        let cannot = || Error::Failed("the driver cannot import this shared memory".into());
        let alignment = device.adapter.import_alignment.ok_or_else(cannot)?;
        let (start, whole) = (region.as_ptr(), len.next_multiple_of(alignment));
        let fits = whole <= region.len() as u64 && whole <= device.adapter.max_buffer_bytes;
        if !fits || !(start as u64).is_multiple_of(alignment) {
            return Err(cannot());
        }
        let mut properties = vk::MemoryHostPointerPropertiesEXT::default();
        let query = device.memory_host.fp().get_memory_host_pointer_properties_ext;
        // SAFETY: the device has the extension, and the pointer is aligned and mapped.
        let asked = unsafe { query(device.handle(), Handle::HOST_ALLOCATION_EXT, start.cast(), &mut properties) };
        device.check("import shared memory", asked.result())?;
        let buffer = Unbound::new(device, whole, Handle::HOST_ALLOCATION_EXT)?;
        if buffer.needs.size > whole {
            return Err(cannot());
        }
        let memory_type = buffer.memory_type(Purpose::Host, properties.memory_type_bits)?;
        let allocation = Allocation::new(device, whole, memory_type, Source::Pages(start))?;
        let storage = buffer.bind(Arc::new(allocation), 0, Some(region.clone()))?;
        Ok(Storage { identity: start as u64, ..storage })
    }

    /// The same bytes on another device of the same GPU and driver. They must be exportable.
    pub fn import_into(self: &Arc<Self>, device: &Arc<Logical>) -> Result<Storage> {
        let buffer = Unbound::new(device, self.buffer.len, Handle::OPAQUE_FD)?;
        let (descriptor, len) = self.export()?;
        let allocation = Allocation::new(device, len, self.allocation.memory_type, Source::Descriptor(descriptor))?;
        let allocation = if self.pointer().is_some() { allocation.mapped()? } else { allocation };
        let storage = buffer.bind(Arc::new(allocation), 0, Some(self.clone()))?;
        Ok(Storage { identity: self.identity, shared: AtomicBool::new(true), ..storage })
    }

    /// What a heap with that purpose has exported, on the same GPU and driver.
    pub fn adopt(device: &Arc<Logical>, export: Export, len: u64, purpose: Purpose) -> Result<Storage> {
        let buffer = Unbound::new(device, len, Handle::OPAQUE_FD)?;
        if buffer.needs.size > export.allocation_bytes {
            return Err(Error::Failed("the exported memory is too short".into()));
        }
        let (source, memory_type) =
            (Source::Descriptor(duplicate(&export.descriptor)?), buffer.memory_type(purpose, u32::MAX)?);
        let allocation = Allocation::new(device, export.allocation_bytes, memory_type, source)?;
        let allocation = if purpose == Purpose::Device { allocation } else { allocation.mapped()? };
        let storage = buffer.bind(Arc::new(allocation), 0, None)?;
        Ok(Storage { shared: AtomicBool::new(true), adopted: Some(export.descriptor), ..storage })
    }

    pub fn is_exportable(&self) -> bool {
        self.allocation.exportable || self.adopted.is_some()
    }

    /// A descriptor, and the length of the allocation. It must be exportable.
    pub fn export(&self) -> Result<(OwnedFd, u64)> {
        if !self.shared.swap(true, Ordering::Relaxed) {
            self.listings.forget();
        }
        Ok((self.adopted.as_ref().map_or_else(|| self.allocation.export(), duplicate)?, self.allocation.len))
    }

    /// Whether another device or program may be using it.
    pub fn is_shared(&self) -> bool {
        self.shared.load(Ordering::Relaxed)
    }

    /// The GPU's own, for shaders. The GPU must have buffer device addresses.
    pub fn address(&self) -> u64 {
        let info = vk::BufferDeviceAddressInfo::default().buffer(self.buffer.handle);
        // SAFETY: on such a GPU every buffer and every allocation is made for this, and the buffer has its memory.
        unsafe { self.buffer.device.get_buffer_device_address(&info) }
    }

    /// Its allocation, and where in that it starts.
    pub fn place(&self) -> (&Arc<Allocation>, u64) {
        (&self.allocation, self.offset)
    }

    /// Its first byte, if it is mapped.
    pub fn pointer(&self) -> Option<*mut u8> {
        let start = self.allocation.pointer;
        (!start.is_null()).then(|| start.wrapping_add(self.offset as usize))
    }

    /// Panics unless the bytes are mapped.
    pub fn load(&self, offset: u64, into: &mut [u8]) {
        // SAFETY: `mapped` checks the range.
        unsafe { self.mapped(offset, into.len() as u64).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
    }

    /// Panics unless the bytes are mapped.
    pub fn store(&self, offset: u64, data: &[u8]) {
        // SAFETY: `mapped` checks the range.
        unsafe { self.mapped(offset, data.len() as u64).copy_from_nonoverlapping(data.as_ptr(), data.len()) };
    }

    /// Panics unless the bytes are mapped.
    pub fn clear(&self, offset: u64, len: u64) {
        // SAFETY: `mapped` checks the range.
        unsafe { self.mapped(offset, len).write_bytes(0, len as usize) };
    }

    fn mapped(&self, offset: u64, len: u64) -> *mut u8 {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.buffer.len));
        self.pointer().expect("the storage is mapped").wrapping_add(offset as usize)
    }
}
