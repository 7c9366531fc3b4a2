//! What the code generator needs to know about a kernel's values.

mod accumulators;
mod cost;
mod counted;
mod float_range;
mod gang;
mod pressure;
mod range;
mod shape;
mod waits;

pub use accumulators::{accumulators, uses_in};
pub use counted::Counted;
pub use float_range::float_range;
pub use gang::Gang;
pub use range::Ranges;
pub use shape::{Guess, Pattern, Period, Shape, Shapes};
pub use waits::{has_waits, may_wait};
