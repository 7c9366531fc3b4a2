//! The devices that this process can open.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Result, bail};
use gpufs_client::Node;

pub fn own_tree(_names: &[String], _threads: Option<NonZeroUsize>) -> Result<Arc<dyn Node>> {
    bail!("no device is built in yet")
}
