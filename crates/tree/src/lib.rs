//! The file tree and its ctl grammar. `docs/files.md` is its manual.

mod command;
mod ctl;
mod errno;
mod files;
mod image;
mod info;
mod marker;
mod node;
mod open;
mod queue;
mod text;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;

pub use files::{Error, File, Kind, Node, OpenMode, Result, Stat};
use gpufs_engine::Engine;
pub use gpufs_engine::{Cancel, Shared, Sharing, User};
use parking_lot::Mutex;
use tree::Tree;

/// The trees of all users and devices.
pub struct Server {
    engine: Engine,
    /// By user and device name.
    trees: Mutex<HashMap<(User, String), Arc<Tree>>>,
}

impl Server {
    pub fn new(engine: Engine) -> Self {
        Self { engine, trees: Mutex::default() }
    }

    /// The root of the user's tree for a device. An empty name, or `/`, means the default device.
    pub fn attach(&self, user: &User, device: &str) -> Result<Arc<dyn Node>> {
        let space = self.engine.space(user, Some(device).filter(|name| !matches!(*name, "" | "/")))?;
        let key = (user.clone(), space.device().name.clone());
        let new_tree = || Arc::new(Tree::new(space, self.engine.devices().map(|info| info.name.clone()).collect()));
        Ok(node::root(self.trees.lock().entry(key).or_insert_with(new_tree).clone()))
    }
}
