//! Memory that processes share, and ways to wait for it to change.
//!
//! Any process that maps a [`Region`] can write anything to it at any time. So all that lives in one is atomics, for
//! which every bit pattern is a value, and every wait can be ended by a [`Cancel`], which lives in private memory.

mod cancel;
mod copy;
mod event;
mod marker;
mod notice;
mod region;
mod spin;
mod sys;

pub use cancel::{Cancel, Watch};
pub use copy::{UNCACHED_BYTES, copy_around_caches};
pub use event::{Event, Unmet, sleep_until, spin_until, wait_until, wait_watching};
pub use marker::{Condition, Marker, WaitError};
pub use notice::Notice;
pub use region::{Layout, Region};
