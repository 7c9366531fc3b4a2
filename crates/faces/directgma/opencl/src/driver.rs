//! The functions below this layer, and references to their objects.

use std::sync::OnceLock;

use crate::abi::*;

/// Of a function in `cl_icd_dispatch`.
macro_rules! place {
    ($name:ident) => {
        std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name) / size_of::<usize>()
    };
}

/// Those of OpenCL 3.0.
pub const ENTRIES: usize = place!(clSetContextDestructorCallback) + 1;

pub type Table = [usize; ENTRIES];

pub static TABLE: OnceLock<Table> = OnceLock::new();

/// The driver's function of that name, or another table's, which is declared to have this type.
macro_rules! entry {
    ($name:ident($($type:ty),*) -> $result:ty) => {
        $crate::driver::entry!($name($($type),*) -> $result, in $crate::driver::TABLE)
    };
    ($name:ident($($type:ty),*) -> $result:ty, in $table:expr) => {{
        let table = $table.get().expect("the loader initialises a layer before it calls it");
        let entry = table[$crate::driver::place!($name)];
        // SAFETY: that entry has this type, and a `Pointer` is valid for the call that it goes to.
        unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*) -> $result>(entry) }
    }};
}

/// Functions that the layer stands in for. `$install` puts them in a table, and in each `$below` is the one whose
/// place it took: the driver's own, or an earlier hook.
macro_rules! hooks {
    ($install:ident, $below:ident; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        $(extern "C" fn $name($($argument: $type),*) -> $result {
            let $below = $crate::driver::entry!($name($($type),*) -> $result, in $install::BELOW);
            $body
        })*

        mod $install {
            pub static BELOW: std::sync::OnceLock<$crate::driver::Table> = std::sync::OnceLock::new();
        }

        pub fn $install(table: &mut $crate::driver::Table) {
            $install::BELOW.get_or_init(|| *table);
            $(table[$crate::driver::place!($name)] = $name as *const () as usize;)*
        }
    };
}

/// Functions that the layer calls for its own ends.
macro_rules! entries {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub fn $name($($argument: $type),*) -> $result {
            $crate::driver::entry!($name($($type),*) -> $result)($($argument),*)
        }
    )*};
}

pub(crate) use {entries, entry, hooks, place};

type Name = u32;

entries! {
    clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: Pointer, count: Out<u32>) -> Code;
    clGetDeviceInfo(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    clGetContextInfo(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    clCreateCommandQueue(context: Handle, device: Handle, properties: u64, code: Out<Code>) -> Handle;
    clReleaseCommandQueue(queue: Handle) -> Code;
    clGetCommandQueueInfo(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    clCreateBuffer(context: Handle, flags: u64, size: usize, host: Pointer, code: Out<Code>) -> Handle;
    clCreateBufferWithProperties(context: Handle, properties: Pointer, flags: u64, size: usize, host: Pointer,
        code: Out<Code>) -> Handle;
    clCreateSubBuffer(mem: Handle, flags: u64, kind: u32, region: &[usize; 2], code: Out<Code>) -> Handle;
    clRetainMemObject(mem: Handle) -> Code;
    clReleaseMemObject(mem: Handle) -> Code;
    clGetImageInfo(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    clWaitForEvents(count: u32, events: Pointer) -> Code;
    clGetEventInfo(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    clRetainEvent(event: Handle) -> Code;
    clReleaseEvent(event: Handle) -> Code;
    clFlush(queue: Handle) -> Code;
    clFinish(queue: Handle) -> Code;
    clEnqueueReadBuffer(queue: Handle, mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    clEnqueueWriteBuffer(queue: Handle, mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    clEnqueueCopyBuffer(queue: Handle, from: Handle, to: Handle, from_offset: usize, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    clSetMemObjectDestructorCallback(mem: Handle, callback: extern "C" fn(Handle, Pointer), data: Pointer) -> Code;
    clCreateUserEvent(context: Handle, code: Out<Code>) -> Handle;
    clSetUserEventStatus(event: Handle, status: Code) -> Code;
    clEnqueueFillBuffer(queue: Handle, mem: Handle, pattern: Pointer, pattern_size: usize, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    clEnqueueBarrierWithWaitList(queue: Handle, count: u32, waits: Pointer, event: Out<Handle>) -> Code;
}

/// A reference of the layer's own to one of the driver's objects.
pub struct Owned {
    pub handle: Handle,
    release: fn(Handle) -> Code,
}

/// What the driver says of a command queue.
#[derive(Clone, Copy)]
pub struct Queue {
    pub handle: Handle,
    pub context: Handle,
    pub device: Handle,
    pub in_order: bool,
}

impl Owned {
    fn created(release: fn(Handle) -> Code, create: impl FnOnce(Out<Code>) -> Handle) -> Result<Self> {
        let (code, handle) = stored(create);
        check(code).map(|()| Self { handle, release })
    }

    pub fn queue(context: Handle, device: Handle) -> Result<Self> {
        Self::created(clReleaseCommandQueue, |code| clCreateCommandQueue(context, device, 0, code))
    }

    pub fn buffer(context: Handle, flags: u64, size: usize, host: Pointer) -> Result<Self> {
        Self::created(clReleaseMemObject, |code| clCreateBuffer(context, flags, size, host, code))
    }

    pub fn buffer_with(context: Handle, properties: Pointer, flags: u64, size: usize) -> Result<Self> {
        Self::created(clReleaseMemObject, |code| {
            clCreateBufferWithProperties(context, properties, flags, size, Pointer::NULL, code)
        })
    }

    /// It keeps its parent alive.
    pub fn sub_buffer(self, offset: usize, size: usize) -> Result<Self> {
        Self::created(clReleaseMemObject, |code| {
            clCreateSubBuffer(self.handle, 0, CL_BUFFER_CREATE_TYPE_REGION, &[offset, size], code)
        })
    }

    pub fn retained_buffer(handle: Handle) -> Result<Self> {
        check(clRetainMemObject(handle)).map(|()| Self { handle, release: clReleaseMemObject })
    }

    pub fn retained_event(handle: Handle) -> Result<Self> {
        check(clRetainEvent(handle)).map(|()| Self { handle, release: clReleaseEvent })
    }

    pub fn user_event(context: Handle) -> Result<Self> {
        Self::created(clReleaseEvent, |code| clCreateUserEvent(context, code))
    }

    /// The event of a command.
    pub fn event(enqueue: impl FnOnce(Out<Handle>) -> Code) -> Result<Self> {
        let (handle, code) = stored(enqueue);
        check(code).map(|()| Self { handle, release: clReleaseEvent })
    }

    pub fn wait(&self) -> Result {
        // SAFETY: the driver reads one during the call.
        check(clWaitForEvents(1, unsafe { Pointer::to(&self.handle) }))
    }

    /// Gives the reference to the program.
    pub fn hand_over(self) -> Handle {
        std::mem::ManuallyDrop::new(self).handle
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        (self.release)(self.handle);
    }
}

impl Queue {
    pub fn of(handle: Handle) -> Result<Self> {
        if handle == Handle::NULL {
            return Err(CL_INVALID_COMMAND_QUEUE);
        }
        let properties: u64 = ask(clGetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES)?;
        Ok(Self {
            handle,
            context: ask(clGetCommandQueueInfo, handle, CL_QUEUE_CONTEXT)?,
            device: ask(clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE)?,
            in_order: properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
        })
    }
}
