//! The library, for python/gpufs, which gives it arrays and names. `_native.pyi` there has the types.
//!
//! Here a buffer is bytes and a slot is a number. Whatever may block lets go of the GIL.

mod bytes;
mod connection;
mod error;
mod marker;
mod memory;
mod owned;
mod queue;
mod server;
mod shader;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        bytes::{Exporter, address_of},
        connection::Connection,
        marker::Marker,
        memory::Memory,
        queue::Queue,
        server::serve,
        shader::{Code, load},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
