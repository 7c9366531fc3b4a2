//! `gpufs_buffer`, and the bus.

use std::ffi::c_int;
use std::os::fd::IntoRawFd;

use gpufs_library::{BusAddress, Device, Marker, Slice};

use crate::abi::*;

pub type Buffer = gpufs_library::Buffer<u8>;

const HOST: u32 = 1;
const WHOLE_SIZE: u64 = u64::MAX;

/// `gpufs_bus_address`.
#[repr(C)]
pub struct Address {
    size: u64,
    surface: u64,
    marker: u64,
}

/// `gpufs_export`.
#[repr(C)]
struct Export {
    allocation_size: u64,
    offset: u64,
    fd: c_int,
}

impl From<BusAddress> for Address {
    fn from(BusAddress { size, surface, marker, .. }: BusAddress) -> Self {
        Self { size, surface, marker }
    }
}

impl From<&Address> for BusAddress {
    fn from(address: &Address) -> Self {
        Self::new(address.size, address.surface, address.marker)
    }
}

/// Saturates, so that what a `usize` cannot hold is refused as too large.
fn to_usize(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}

pub fn slice(buffer: &Buffer, offset: u64, size: u64) -> Result<Slice<'_>> {
    let start = to_usize(offset);
    match size {
        WHOLE_SIZE => buffer.slice(start..),
        _ => buffer.slice(start..start.saturating_add(to_usize(size))),
    }
}

/// # Safety
/// `count` goes with `users`.
pub unsafe fn names<'a>(users: Array<Text<'a>>, count: usize) -> Result<Vec<&'a str>> {
    // SAFETY: the caller vouches for it.
    unsafe { users.items(count, "users") }?.iter().map(|user| user.required("a user")).collect()
}

functions! {
    gpufs_buffer_create(device: &Device, size: u64, flags: u32; out: New<Buffer>) = make(match flags {
        0 => device.buffer(to_usize(size)),
        HOST => device.host_buffer(to_usize(size)),
        _ => invalid(format!("unknown flags {:#x}", flags & !HOST)),
    });
    gpufs_buffer_map(buffer: &Buffer; out: New<u8>) = point({
        let problem = "only a host buffer can be mapped, and not across a network";
        Ok(buffer.mapped().ok_or_else(|| unsupported(problem))?.as_ptr().cast_mut().cast())
    });
    gpufs_buffer_export(buffer: &Buffer; out: Out<Export>) = get({
        let problem = "only a GPU's own memory can be exported, and not across a network";
        let export = buffer.export()?.ok_or_else(|| unsupported(problem))?;
        let fd = export.descriptor.into_raw_fd();
        Ok(Export { allocation_size: export.allocation_size, offset: export.offset, fd })
    });
    gpufs_buffer_write(buffer: &Buffer, offset: u64, data: Array<u8>, size: usize) =
        // SAFETY: `size` goes with `data`.
        call(buffer.write(to_usize(offset), unsafe { data.items(size, "data") }?));
    gpufs_buffer_read(buffer: &Buffer, offset: u64, data: Array<u8>, size: usize) =
        // SAFETY: `size` goes with `data`, which is not `const`.
        call(buffer.read(to_usize(offset), unsafe { data.items_mut(size, "data") }?));

    gpufs_device_lookup(device: &Device, name: &str; out: Out<Address>) = get(Ok(device.lookup(name)?.into()));
    gpufs_buffer_window(device: &Device, address: &Address; out: New<Buffer>) = make(device.window(address.into()));
    gpufs_buffer_address(buffer: &Buffer; out: Out<Address>) = get(Ok(buffer.bus_address().into()));
    gpufs_buffer_marker(buffer: &Buffer; out: New<Marker>) = make(buffer.marker());
    gpufs_buffer_set_name(buffer: &Buffer, name: &str) = call(buffer.set_name(name));
    gpufs_buffer_evict(buffer: &mut Buffer) = call(buffer.evict());
    gpufs_buffer_share(buffer: &Buffer, users: Array<Text>, count: usize) =
        // SAFETY: `count` goes with `users`.
        call(buffer.share(&unsafe { names(users, count) }?));
}

destructor!(gpufs_buffer_free(Buffer));
