//! SPIR-V modules: parsing, specialization and reflection.

mod interface;

pub use interface::*;
