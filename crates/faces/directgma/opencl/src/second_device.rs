//! A second handle for a platform's only device, since DirectGMA's programs want a GPU at each end.
//!
//! The driver never sees it: each function that takes a device gets the real one.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::abi::*;
use crate::driver::{Table, hooks};

/// The real devices, by their second handles.
static REAL: RwLock<BTreeMap<Handle, Handle>> = RwLock::new(BTreeMap::new());

fn second_handle(device: Handle) -> Handle {
    let mut known = REAL.write();
    known.iter().find(|(_, real)| **real == device).map(|(&second, _)| second).unwrap_or_else(|| {
        // SAFETY: every object starts with the address of its driver's table, which a loader may read.
        let table = unsafe { std::ptr::with_exposed_provenance::<usize>(device.0).read() };
        let second = Handle(Box::into_raw(Box::new(table)).expose_provenance());
        known.insert(second, device);
        second
    })
}

fn real(device: Handle) -> Handle {
    REAL.read().get(&device).copied().unwrap_or(device)
}

/// Makes a call with the real devices of a list, each once. A list with no second handle goes on as it is.
///
/// # Safety
/// `count` goes with `list`.
unsafe fn with_real<T>(count: u32, list: Pointer, call: impl FnOnce(u32, Pointer) -> T) -> T {
    // SAFETY: as promised.
    let given: Vec<Handle> = unsafe { list.items(count as usize) };
    let mut devices = Vec::from_iter(given.iter().map(|&device| real(device)));
    if devices == given {
        return call(count, list);
    }
    devices.dedup();
    call(devices.len() as u32, list_of(&devices))
}

pub fn install(table: &mut Table) {
    install_own(table);
    install_for_one(table);
    install_for_lists(table);
}

hooks! { install_own, below;
    fn clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: Pointer, count: Out<u32>) -> Code {
        let all = list_all(|room, devices, count| below(platform, CL_DEVICE_TYPE_ALL, room, devices, count));
        let (Ok(&[only]), false) = (all.as_deref(), kind == CL_DEVICE_TYPE_DEFAULT) else {
            return below(platform, kind, room, devices, count);
        };
        code(|| {
            check(if count.is_some() {
                stored(|count| below(platform, kind, room, devices, count)).1
            } else {
                below(platform, kind, room, devices, None)
            })?;
            if room > 1 && !devices.is_null() {
                // SAFETY: `room` goes with `devices`.
                unsafe { devices.raw::<Handle>().add(1).write_unaligned(second_handle(only)) };
            }
            store(count, 2);
            Ok(())
        })
    }

    // The driver gets the first binary, and its status goes for both handles.
    fn clCreateProgramWithBinary(context: Handle, count: u32, list: Pointer, sizes: Pointer, binaries: Pointer,
        statuses: Pointer, code: Out<Code>) -> Handle
    {
        let call = |real_count, list| {
            let program = below(context, real_count, list, sizes, binaries, statuses, code);
            let statuses = statuses.raw::<Code>();
            for index in (real_count..count).filter(|_| !statuses.is_null()) {
                // SAFETY: `count` goes with `statuses`. This copies bytes, which the driver need not have written.
                unsafe { statuses.add(index as usize).copy_from(statuses, 1) };
            }
            program
        };
        // SAFETY: `count` goes with `list`.
        unsafe { with_real(count, list, call) }
    }
}

/// Functions that have a device where the semicolon is.
macro_rules! for_one {
    ($($name:ident($($before:ident: $first:ty),*; $($after:ident: $last:ty),*) -> $result:ty;)*) => {
        hooks! { install_for_one, below; $(
            fn $name($($before: $first,)* device: Handle $(, $after: $last)*) -> $result {
                below($($before,)* real(device) $(, $after)*)
            }
        )* }
    };
}

for_one! {
    clGetDeviceInfo(; name: u32, room: usize, value: Pointer, size: Pointer) -> Code;
    clRetainDevice(;) -> Code;
    clReleaseDevice(;) -> Code;
    clCreateSubDevices(; properties: Pointer, room: u32, devices: Pointer, count: Pointer) -> Code;
    clGetDeviceAndHostTimer(; on_device: Pointer, on_host: Pointer) -> Code;
    clGetHostTimer(; on_host: Pointer) -> Code;
    clCreateCommandQueue(context: Handle; properties: u64, code: Pointer) -> Handle;
    clCreateCommandQueueWithProperties(context: Handle; properties: Pointer, code: Pointer) -> Handle;
    clSetDefaultDeviceCommandQueue(context: Handle; queue: Handle) -> Code;
    clGetProgramBuildInfo(program: Handle; name: u32, room: usize, value: Pointer, size: Pointer) -> Code;
    clGetKernelWorkGroupInfo(kernel: Handle; name: u32, room: usize, value: Pointer, size: Pointer) -> Code;
    clGetKernelSubGroupInfo(kernel: Handle; name: u32, input_size: usize, input: Pointer, room: usize, value: Pointer,
        size: Pointer) -> Code;
}

/// Functions that have a count and a list of devices after their first argument.
macro_rules! for_lists {
    ($($name:ident($($after:ident: $last:ty),*) -> $result:ty;)*) => {
        hooks! { install_for_lists, below; $(
            fn $name(first: Pointer, count: u32, list: Pointer $(, $after: $last)*) -> $result {
                let call = |count, list| below(first, count, list $(, $after)*);
                // SAFETY: `count` goes with `list`.
                unsafe { with_real(count, list, call) }
            }
        )* }
    };
}

for_lists! {
    clCreateContext(notify: Pointer, data: Pointer, code: Pointer) -> Handle;
    clCreateProgramWithBuiltInKernels(names: Pointer, code: Pointer) -> Handle;
    clBuildProgram(options: Pointer, notify: Pointer, data: Pointer) -> Code;
    clCompileProgram(options: Pointer, header_count: u32, headers: Pointer, names: Pointer, notify: Pointer,
        data: Pointer) -> Code;
    clLinkProgram(options: Pointer, program_count: u32, programs: Pointer, notify: Pointer, data: Pointer,
        code: Pointer) -> Handle;
}
