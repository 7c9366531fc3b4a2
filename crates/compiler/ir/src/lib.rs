//! From SPIR-V to a verified IR, and an interpreter for that.

pub mod front;
pub mod geometry;
pub mod interp;
pub mod ir;
pub mod launch;
pub mod scoped;
