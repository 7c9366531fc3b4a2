//! Memory that processes share, and ways to wait for it to change.
//!
//! Any process that maps a [`Region`] can write anything to it at any time. So all that lives in one is atomics, for
//! which every bit pattern is a value, and every wait can be ended by a [`Cancel`], which lives in private memory.

pub mod aql;
mod cancel;
mod copy;
mod event;
mod mapping;
mod marker;
mod notice;
mod pages;
mod region;
mod remap;
mod signals;
mod spin;
mod staging;
mod sys;

pub use cancel::{Cancel, Watch};
pub use copy::{UNCACHED_BYTES, copy_around_caches};
pub use event::{Event, Unmet, sleep_until, spin_until, wait_until, wait_watching};
pub use mapping::{HUGE_PAGE, Mapping, page_bytes};
pub use marker::{Condition, Marker, WaitError};
pub use notice::Notice;
pub use pages::Pages;
pub use region::{Layout, Region};
pub use signals::without_signals;
pub use staging::CopyPipeline;
pub use sys::monotonic_time;
