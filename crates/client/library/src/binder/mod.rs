//! The binder: matches a caller's names, values and arrays to an entry point, and chooses the grid.
//!
//! `run`, `stream`, Python and the Rust and C libraries all go through it, so they agree. It knows no device and no
//! file. Its refusals are types, which each caller words with its own options.

mod dataflow;
mod dtype;
mod elements;
mod fit;
mod given;
mod grid;
mod reads;
mod records;
mod signature;
mod slot;
mod texels;
mod usage;

pub use dtype::{Dtype, Field, tuple};
pub use elements::{Elements, product};
pub use fit::{Fit, Misfit};
pub use given::{Given, Values};
pub use grid::{Array, Grid, Picture, UnknownGrid};
pub use records::is_padding;
pub use signature::{Declared, NameError, Signature, SourceNames};
pub use slot::{Parameter, Register, Role, Slot};
pub use texels::{TexelFit, channel_scalar};
