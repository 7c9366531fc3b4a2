//! SPIR-V modules: parsing, editing, specialization, reflection and assembly text.

mod annotations;
mod binary;
mod constant;
pub mod edit;
mod error;
mod float_mode;
mod function;
mod image;
mod interface;
mod language;
mod module;
mod program;
mod reflect;
mod scalar;
pub mod text;
mod types;
mod value;

pub use annotations::{Annotations, Target};
pub use binary::{Id, Instruction, MAX_MODULE_BYTES, instructions, is_atomic, is_binary, string_words};
pub use constant::Constant;
pub use error::Error;
pub use float_mode::with_default_float_mode;
pub use function::{BasicBlock, Function, Merge};
pub use interface::*;
pub use language::{Language, UnknownLanguage};
pub use module::Module;
pub use program::{Global, Program};
pub use reflect::CallTree;
pub use scalar::{Literal, nearest_half};
pub use types::{CooperativeMatrix, MAX_TYPE_DEPTH, Type};
pub use value::{Parts, ValueError};
