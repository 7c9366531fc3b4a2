//! From the IR to vector machine code.

pub mod analysis;
pub mod codegen;
pub mod llvm;
pub mod passes;
mod runtime;
pub mod target;
pub mod vector;

use gpufs_ir::{ir, launch, scoped};
