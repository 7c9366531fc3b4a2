//! SPIR-V modules: parsing, specialization and reflection.

mod interface;
mod value;

pub use interface::*;
pub use value::ValueError;
