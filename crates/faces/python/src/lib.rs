//! The library and the binder, for python/gpufs, which knows where arrays lie. `_native.pyi` there has the types.
//!
//! Whatever may block lets go of the GIL.

mod bytes;
mod connection;
mod dtype;
mod error;
mod mappings;
mod marker;
mod memory;
mod numbers;
mod owned;
mod parameter;
mod plan;
mod queue;
mod shader;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        bytes::{Exporter, address_of},
        connection::Connection,
        mappings::Mappings,
        marker::Marker,
        memory::Memory,
        parameter::{Fit, Parameter, pack},
        queue::Queue,
        shader::{Code, Shader, check_rule, load},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
