//! A file tree as a FUSE mount.
//!
//! The kernel is told to cache nothing: names, sizes and contents all change behind its back.

mod filesystem;
mod handles;
mod held;
mod inodes;
mod mount;
mod open;
mod passthrough;
mod process;
mod replies;
mod retries;
mod signal;
mod transfers;
mod writer;

pub use mount::{Mount, MountError};
