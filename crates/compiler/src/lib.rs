//! From SPIR-V to vector machine code.

pub mod front;
pub mod interp;
pub mod ir;
pub mod launch;
pub mod llvm;
pub mod passes;
pub mod target;
