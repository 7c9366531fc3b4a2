//! Variables, pointers, and what is done through them.

mod access;
mod atomic;
mod builtin;
mod bus;
mod cooperative;
mod copy;
mod place;
mod pointer;
mod variable;
mod variable_pointer;

pub use pointer::Pointer;
pub use variable::Variables;
