//! What the loader calls: `cl_loader_layers`.

use std::sync::OnceLock;

use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};

use crate::abi::*;
use crate::driver::{self, ENTRIES, Table, place};
use crate::{buffer, event, gl_sharing, operands, platform, second_device, topology, transfer, worker};

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
    // SAFETY: they are this query's.
    let answer = unsafe { Answer::new(room, value, size) };
    match name {
        CL_LAYER_API_VERSION => answer.give(&[CL_LAYER_API_VERSION_100]),
        CL_LAYER_NAME => answer.give(b"gpufs\0"),
        _ => CL_INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
extern "C" fn clInitLayer(count: u32, below: Pointer, own_count: Out<u32>, own: Out<*const usize>) -> Code {
    static OWN: OnceLock<Table> = OnceLock::new();
    // SAFETY: `count` goes with `below`.
    let below = Table::try_from(unsafe { below.items(ENTRIES.min(count as usize)) });
    let (Ok(below), Some(own_count), Some(own)) = (below, own_count, own) else { return CL_INVALID_VALUE };
    // A process may have two loaders, as with a Python wheel's own. Both reach a driver through the object's table, so
    // the first serves for both.
    let table = OWN.get_or_init(|| {
        gpufs_directgma::keep_loaded(below[place!(clFinish)]);
        let mut table = *driver::TABLE.get_or_init(|| below);
        platform::install(&mut table);
        buffer::install(&mut table);
        worker::install(&mut table);
        event::install(&mut table);
        operands::install(&mut table);
        transfer::install(&mut table);
        transfer::install_commands(&mut table);
        // These go through the hooks above.
        gl_sharing::install(&mut table);
        if gpufs_directgma::switch("GPUFS_OPENCL_SECOND_DEVICE") {
            second_device::install(&mut table);
        }
        topology::install(&mut table);
        table
    });
    own_count.write(ENTRIES as u32);
    own.write(table.as_ptr());
    CL_SUCCESS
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
    CL_SUCCESS
}
