//! One client for every transport.

mod address;
mod client;
pub mod on_demand;
mod pending;
mod remote;

pub use address::{Address, AddressError};
pub use client::{Client, Ctl, is_ctl};
pub use gpufs_tree::{Cancel, Error, File, Kind, Node, OpenMode, Result, Shared, Sharing, Stat, Step};
pub use pending::Pending;
