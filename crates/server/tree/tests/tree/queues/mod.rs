//! Queues, through `N/queue` and through the mapped ring.

mod batching;
mod channels;
mod faults;
mod files;
mod leaks;
mod packets;
pub mod rig;
