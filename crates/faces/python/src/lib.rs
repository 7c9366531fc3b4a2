//! The library and the binder, for python/gpufs, which knows where arrays lie. `_native.pyi` there has the types.
//!
//! Whatever may block lets go of the GIL.

mod bytes;
mod caller;
mod connection;
mod dtype;
mod error;
mod fit;
mod mappings;
mod marker;
mod memory;
mod numbers;
mod outline;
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
        caller::Caller,
        connection::Connection,
        fit::Fit,
        mappings::Mappings,
        marker::Marker,
        memory::Memory,
        outline::Outliner,
        parameter::{Parameter, pack},
        queue::Queue,
        shader::{Code, Shader, check_rule, load},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
