//! The file tree and its ctl grammar.

mod files;

pub use files::{Error, File, Kind, Node, OpenMode, Result, Stat};
pub use gpufs_engine::Cancel;
