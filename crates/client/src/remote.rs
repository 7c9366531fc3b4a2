use std::sync::Arc;

use gpufs_tree::{Error, Node, Result};

pub fn attach(address: &crate::Address, _device: &str) -> Result<Arc<dyn Node>> {
    Err(Error::new(libc::ENOSYS, format!("cannot connect to {address}: no 9P client yet")))
}
