//! What the code generator needs to know about a kernel's values.

mod gang;
mod range;
mod shape;

pub use gang::Gang;
pub use range::Ranges;
pub use shape::{Shape, Shapes};
