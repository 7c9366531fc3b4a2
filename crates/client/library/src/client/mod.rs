//! One client for every transport.

mod environment;
mod files;
pub mod on_demand;
mod remote;
pub(crate) mod stats;

pub use environment::{timeout_from_env, token_from_env};
pub use files::{Client, Ctl};
pub use gpufs_wire::{
    Address, AddressError, Cancel, Error, File, Kind, Node, OpenMode, Result, Shared, Sharing, Stat, Step,
};
