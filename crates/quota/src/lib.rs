//! Each user's limits, and their use of them.
//!
//! A server is a [`House`], in which each user has an [`Account`] with a [`Meter`] for each [`Limit`]. Whatever holds a
//! resource also holds a [`Charge`] for it, so nothing has to remember to give it back.

mod account;
pub mod address_space;
mod gate;
mod house;
mod limit;
mod machine;
mod meter;

pub use account::Account;
pub use gate::{Gate, Pass};
pub use house::{Event, House, Sharing};
use limit::UNLIMITED;
pub use limit::{Limit, Settings};
pub use machine::Machine;
pub use meter::{Charge, Exceeded, Meter};
