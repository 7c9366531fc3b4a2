//! From SPIR-V to vector machine code.

pub mod analysis;
pub mod codegen;
pub mod front;
pub mod interp;
pub mod ir;
pub mod launch;
pub mod llvm;
pub mod passes;
mod scoped;
pub mod target;
