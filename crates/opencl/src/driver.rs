//! The functions below this layer, and references to their objects.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use crate::abi::{Code, Handle, Out, Pointer, Result, ask, check, stored};

/// The length of OpenCL 3.0's `cl_icd_dispatch`.
pub const ENTRIES: usize = 149;

pub static TABLE: OnceLock<[usize; ENTRIES]> = OnceLock::new();

/// An origin or a region.
pub type Triple<'a> = Option<&'a [usize; 3]>;
pub type EventCallback = extern "C" fn(Handle, Code, *mut c_void);

/// Each line is a place in `cl_icd_dispatch`. It gives a function that calls it, and the place under that name in `at`.
macro_rules! entries {
    ($($place:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_upper_case_globals, dead_code)]
        pub mod at {
            $(pub const $name: usize = $place;)*
        }
        $(#[allow(clippy::too_many_arguments)]
        pub fn $name($($argument: $type),*) -> $result {
            let entry = TABLE.get().expect("the loader initialises a layer before it calls it")[$place];
            // SAFETY: that entry has this type, and a `Pointer` is valid for the call that it goes to.
            unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*) -> $result>(entry)($($argument),*) }
        })*
    };
}

type Name = u32;

entries! {
    1 get_platform_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    2 get_device_ids(platform: Handle, kind: u64, room: u32, devices: Pointer, count: Pointer) -> Code;
    3 get_device_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    5 create_context_from_type(properties: Pointer, kind: u64, notify: Pointer, data: Pointer,
        code: Out<Code>) -> Handle;
    8 get_context_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    9 create_command_queue(context: Handle, device: Handle, properties: u64, code: Out<Code>) -> Handle;
    11 release_command_queue(queue: Handle) -> Code;
    12 get_command_queue_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    14 create_buffer(context: Handle, flags: u64, size: usize, host: Pointer, code: Out<Code>) -> Handle;
    17 retain_mem_object(mem: Handle) -> Code;
    18 release_mem_object(mem: Handle) -> Code;
    20 get_mem_object_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    21 get_image_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    38 set_kernel_arg(kernel: Handle, index: u32, size: usize, value: Pointer) -> Code;
    41 wait_for_events(count: u32, events: Pointer) -> Code;
    42 get_event_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    43 retain_event(event: Handle) -> Code;
    44 release_event(event: Handle) -> Code;
    45 get_event_profiling_info(of: Handle, name: Name, room: usize, value: Pointer, size: Out<usize>) -> Code;
    46 flush(queue: Handle) -> Code;
    47 finish(queue: Handle) -> Code;
    48 read_buffer(queue: Handle, mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    49 write_buffer(queue: Handle, mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    50 copy_buffer(queue: Handle, from: Handle, to: Handle, from_offset: usize, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    51 read_image(queue: Handle, image: Handle, blocking: u32, origin: Triple, region: Triple, row: usize, slice: usize,
        host: Pointer, count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    54 copy_image_to_buffer(queue: Handle, from: Handle, to: Handle, origin: Triple, region: Triple, offset: usize,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    55 copy_buffer_to_image(queue: Handle, from: Handle, to: Handle, offset: usize, origin: Triple, region: Triple,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    56 map_buffer(queue: Handle, mem: Handle, blocking: u32, flags: u64, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>, code: Out<Code>) -> Pointer;
    58 unmap_mem_object(queue: Handle, mem: Handle, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    61 native_kernel(queue: Handle, function: Pointer, arguments: Pointer, size: usize, mem_count: u32, mems: Pointer,
        places: Pointer, count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    65 get_extension_function_address(name: *const c_char) -> usize;
    81 set_event_callback(event: Handle, status: Code, callback: Option<EventCallback>, data: Pointer) -> Code;
    82 create_sub_buffer(mem: Handle, flags: u64, kind: u32, region: Pointer, code: Out<Code>) -> Handle;
    83 set_mem_object_destructor_callback(mem: Handle, callback: extern "C" fn(Handle, Pointer), data: Pointer) -> Code;
    84 create_user_event(context: Handle, code: Out<Code>) -> Handle;
    85 set_user_event_status(event: Handle, status: Code) -> Code;
    86 read_buffer_rect(queue: Handle, mem: Handle, blocking: u32, origin: Triple, host_origin: Triple, region: Triple,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    87 write_buffer_rect(queue: Handle, mem: Handle, blocking: u32, origin: Triple, host_origin: Triple, region: Triple,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    88 copy_buffer_rect(queue: Handle, from: Handle, to: Handle, from_origin: Triple, origin: Triple, region: Triple,
        from_row: usize, from_slice: usize, row: usize, slice: usize,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    96 create_image(context: Handle, flags: u64, format: Pointer, description: Option<&ImageDescription>, host: Pointer,
        code: Out<Code>) -> Handle;
    102 fill_buffer(queue: Handle, mem: Handle, pattern: Pointer, pattern_size: usize, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    106 barrier_with_wait_list(queue: Handle, count: u32, waits: Pointer, event: Out<Handle>) -> Code;
    107 get_extension_function_address_for_platform(platform: Handle, name: *const c_char) -> usize;
    123 create_command_queue_with_properties(context: Handle, device: Handle, properties: Pointer,
        code: Out<Code>) -> Handle;
    146 create_buffer_with_properties(context: Handle, properties: Pointer, flags: u64, size: usize, host: Pointer,
        code: Out<Code>) -> Handle;
    147 create_image_with_properties(context: Handle, properties: Pointer, flags: u64, format: Pointer,
        description: Option<&ImageDescription>, host: Pointer, code: Out<Code>) -> Handle;
}

/// `cl_image_desc`.
#[repr(C)]
pub struct ImageDescription {
    kind: u32,
    sizes: [usize; 6],
    counts: [u32; 2],
    pub buffer: Handle,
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
        Self::created(release_command_queue, |code| create_command_queue(context, device, 0, code))
    }

    pub fn buffer(context: Handle, flags: u64, size: usize, host: Pointer) -> Result<Self> {
        Self::created(release_mem_object, |code| create_buffer(context, flags, size, host, code))
    }

    pub fn retained_buffer(handle: Handle) -> Result<Self> {
        check(retain_mem_object(handle)).map(|()| Self { handle, release: release_mem_object })
    }

    pub fn user_event(context: Handle) -> Result<Self> {
        Self::created(release_event, |code| create_user_event(context, code))
    }

    /// The event of a command.
    pub fn event(enqueue: impl FnOnce(Out<Handle>) -> Code) -> Result<Self> {
        let (handle, code) = stored(enqueue);
        check(code).map(|()| Self { handle, release: release_event })
    }

    pub fn wait(&self) -> Result {
        // SAFETY: the driver reads one during the call.
        check(wait_for_events(1, unsafe { Pointer::to(&self.handle) }))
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
        const CONTEXT: u32 = 0x1090;
        const DEVICE: u32 = 0x1091;
        const PROPERTIES: u32 = 0x1093;
        const OUT_OF_ORDER: u64 = 1;
        if handle == Handle::NULL {
            return Err(crate::abi::INVALID_COMMAND_QUEUE);
        }
        Ok(Self {
            handle,
            context: ask(get_command_queue_info, handle, CONTEXT)?,
            device: ask(get_command_queue_info, handle, DEVICE)?,
            in_order: ask::<u64>(get_command_queue_info, handle, PROPERTIES)? & OUT_OF_ORDER == 0,
        })
    }
}
