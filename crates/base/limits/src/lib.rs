//! Each user's limits, and their use of them.
//!
//! A server has a [`Policy`], under which each user has an [`Account`] with a [`Meter`] for each [`Limit`]. Whatever holds a
//! resource also holds a [`Charge`] for it, so nothing has to remember to give it back.

mod account;
pub mod address_space;
mod lease;
mod limit;
mod machine;
mod meter;
mod policy;
mod semaphore;

pub use account::Account;
pub use lease::{Amounts, Lessor};
use limit::UNLIMITED;
pub use limit::{Limit, Settings};
pub use machine::Machine;
pub use meter::{Charge, Exceeded, Meter};
pub use policy::{Event, Policy, Sharing};
pub use semaphore::{Permit, Semaphore};
