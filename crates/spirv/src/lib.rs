//! SPIR-V modules: parsing, specialization, reflection and assembly text.

mod annotations;
mod binary;
mod constant;
mod error;
mod float_mode;
mod function;
mod interface;
mod language;
mod module;
mod program;
mod reflect;
mod scalar;
pub mod text;
mod types;
mod value;

pub use annotations::Annotations;
pub use binary::{Id, Instruction, MAX_MODULE_BYTES, instructions, is_binary};
pub use constant::Constant;
pub use error::Error;
pub use float_mode::with_default_float_mode;
pub use function::{BasicBlock, Function, Merge};
pub use interface::*;
pub use language::{Language, UnknownLanguage};
pub use module::Module;
pub use program::{Global, Program};
pub use scalar::Literal;
pub use types::{MAX_TYPE_DEPTH, Type};
pub use value::{Parts, ValueError};
