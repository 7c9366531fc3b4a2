//! What the OpenCL layer, the OpenGL shim and the SDI functions share: DirectGMA's model, on the bus.
//!
//! A receiver owns a [`Surface`] and waits for its marker. A writer imports it by its two addresses.

mod baseline;
mod error;
mod gpu;
mod library;
mod link;
mod pointer;
mod settings;
mod surface;
mod writer;

pub use baseline::Baseline;
pub use error::{complain, explain};
pub use gpu::{Driver, Gpu, Uuid};
pub use gpufs_library::{Error, ErrorKind, Export};
pub use library::keep_loaded;
pub use link::device;
pub use pointer::Pointer;
pub use settings::{copies_are_forced, switch, waits_block};
pub use surface::{PAGE, Store, Surface};

pub type Result<T = ()> = gpufs_library::Result<T>;
