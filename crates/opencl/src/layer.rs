//! What the loader calls: `cl_loader_layers`.

use std::sync::OnceLock;

use crate::abi::{Answer, Code, INVALID_VALUE, Out, Pointer, SUCCESS};
use crate::driver::{self, ENTRIES, at};
use crate::{buffer, event, lane, platform, transfer};

const API_VERSION: u32 = 0x4240;
const NAME: u32 = 0x4241;

/// Puts each function in the place of the driver's function of the same name.
macro_rules! replace {
    ($table:ident; $($module:ident: $($name:ident)*;)*) => {$($(
        $table[at::$name] = $module::$name as *const () as usize;
    )*)*};
}

fn own_table(mut table: [usize; ENTRIES]) -> [usize; ENTRIES] {
    replace! { table;
        platform: get_platform_info get_device_info get_device_ids create_context_from_type
            get_extension_function_address get_extension_function_address_for_platform;
        buffer: create_buffer create_buffer_with_properties create_sub_buffer get_mem_object_info retain_mem_object
            release_mem_object;
        lane: create_command_queue create_command_queue_with_properties finish;
        event: get_event_info get_event_profiling_info set_event_callback wait_for_events retain_event release_event;
        transfer: read_buffer read_buffer_rect read_image write_buffer write_buffer_rect fill_buffer copy_buffer
            copy_buffer_rect copy_image_to_buffer copy_buffer_to_image map_buffer unmap_mem_object set_kernel_arg
            native_kernel create_image create_image_with_properties;
    }
    table
}

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
    // SAFETY: they are this query's.
    let answer = unsafe { Answer::new(room, value, size) };
    match name {
        API_VERSION => answer.give(&[100u32]),
        NAME => answer.give(b"gpufs\0"),
        _ => INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
extern "C" fn clInitLayer(count: u32, below: Pointer, own_count: Out<u32>, own: Out<*const usize>) -> Code {
    static OWN: OnceLock<[usize; ENTRIES]> = OnceLock::new();
    // SAFETY: `count` goes with `below`.
    let below = <[usize; ENTRIES]>::try_from(unsafe { below.items(ENTRIES.min(count as usize)) });
    let (Ok(below), Some(own_count), Some(own)) = (below, own_count, own) else { return INVALID_VALUE };
    // A process may have two loaders, as with a Python wheel's own. Both reach a driver through the object's table, so
    // the first serves for both.
    let table = OWN.get_or_init(|| {
        gpufs_directgma::keep_loaded(below[at::finish]);
        own_table(*driver::TABLE.get_or_init(|| below))
    });
    own_count.write(ENTRIES as u32);
    own.write(table.as_ptr());
    SUCCESS
}

/// Some loaders silently reject a layer that lacks this or `clDeinitLayer`.
#[unsafe(no_mangle)]
extern "C" fn clInitLayerWithProperties(
    count: u32,
    below: Pointer,
    own_count: Out<u32>,
    own: Out<*const usize>,
    _properties: Pointer,
) -> Code {
    clInitLayer(count, below, own_count, own)
}

#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> Code {
    SUCCESS
}
