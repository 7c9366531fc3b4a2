//! From a shader in any language to SPIR-V, with its entry point chosen and its constants set.
//!
//! High-level languages stay out of the server, so this is for clients. It prints nothing and handles no signal.

mod error;
mod external;
mod glsl;
mod hlsl;
mod join;
mod language;
mod options;
mod shader;
mod text;
mod watchdog;
mod wgsl;

pub use error::Error;
pub use external::find_program;
use gpufs_library::binder::{Declared, Register, SourceNames};
pub use gpufs_spirv::Language;
pub use options::{MakeFolder, Options, Setting};
pub use shader::{Binary, Shader};
