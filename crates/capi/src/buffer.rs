//! `gpufs_buffer`, and the bus.

use std::ffi::c_int;
use std::os::fd::IntoRawFd;

use gpufs_api::{BusAddress, Device, Marker, Slice};

use crate::abi::{
    Array, Exclusive, Failure, In, New, Out, Owned, Result, Status, Text, call, free, get, given, make, point,
};

pub type Buffer = gpufs_api::Buffer<u8>;

const HOST: u32 = 1;
const WHOLE_SIZE: u64 = u64::MAX;

/// `gpufs_bus_address`.
#[repr(C)]
pub struct Address {
    pub size: u64,
    pub surface: u64,
    pub marker: u64,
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

/// Saturates, so that what a `usize` cannot hold is refused as too large.
fn to_usize(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}

pub fn slice<'a>(buffer: In<'a, Buffer>, name: &str, offset: u64, size: u64) -> Result<Slice<'a>> {
    let (buffer, start) = (given(buffer, name)?, to_usize(offset));
    Ok(match size {
        WHOLE_SIZE => buffer.slice(start..)?,
        _ => buffer.slice(start..start.saturating_add(to_usize(size)))?,
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_create(device: In<Device>, size: u64, flags: u32, out: New<Buffer>) -> c_int {
    make(out, || match flags {
        0 => Ok(given(device, "device")?.buffer(to_usize(size))?),
        HOST => Ok(given(device, "device")?.host_buffer(to_usize(size))?),
        _ => Err(Failure::invalid(format!("unknown flags {:#x}", flags & !HOST))),
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_window(device: In<Device>, address: In<Address>, out: New<Buffer>) -> c_int {
    make(out, || {
        let &Address { size, surface, marker } = given(address, "address")?;
        Ok(given(device, "device")?.window(BusAddress::new(size, surface, marker))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_device_lookup(device: In<Device>, name: Text, out: Out<Address>) -> c_int {
    get(out, || Ok(given(device, "device")?.lookup(name.required("name")?)?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_address(buffer: In<Buffer>, out: Out<Address>) -> c_int {
    get(out, || Ok(given(buffer, "buffer")?.bus_address().into()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_map(buffer: In<Buffer>, out: New<u8>) -> c_int {
    point(out, || {
        let problem = "only a host buffer can be mapped, and not across a network";
        let cells = given(buffer, "buffer")?.mapped().ok_or_else(|| Failure::Own(Status::Unsupported, problem.into()));
        Ok(cells?.as_ptr().cast_mut().cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_export(buffer: In<Buffer>, out: Out<Export>) -> c_int {
    get(out, || {
        let problem = "only a GPU's own memory can be exported, and not across a network";
        let export =
            given(buffer, "buffer")?.export()?.ok_or_else(|| Failure::Own(Status::Unsupported, problem.into()))?;
        Ok(Export {
            allocation_size: export.allocation_size,
            offset: export.offset,
            fd: export.descriptor.into_raw_fd(),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_write(buffer: In<Buffer>, offset: u64, data: Array<u8>, size: usize) -> c_int {
    // SAFETY: `size` goes with `data`.
    call(|| Ok(given(buffer, "buffer")?.write(to_usize(offset), unsafe { data.items(size, "data") }?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_read(buffer: In<Buffer>, offset: u64, mut data: Array<u8>, size: usize) -> c_int {
    // SAFETY: `size` goes with `data`, which is not `const`.
    call(|| Ok(given(buffer, "buffer")?.read(to_usize(offset), unsafe { data.items_mut(size, "data") }?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_marker(buffer: In<Buffer>, out: New<Marker>) -> c_int {
    make(out, || Ok(given(buffer, "buffer")?.marker()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_set_name(buffer: In<Buffer>, name: Text) -> c_int {
    call(|| Ok(given(buffer, "buffer")?.set_name(name.required("name")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_share(buffer: In<Buffer>, users: Array<Text>, count: usize) -> c_int {
    call(|| {
        // SAFETY: `count` goes with `users`.
        let users = unsafe { users.items(count, "users") }?.iter().map(|user| user.required("a user"));
        Ok(given(buffer, "buffer")?.share(&users.collect::<Result<Vec<_>>>()?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_evict(buffer: Exclusive<Buffer>) -> c_int {
    call(|| Ok(given(buffer, "buffer")?.evict()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_buffer_free(buffer: Owned<Buffer>) {
    free(buffer);
}
