//! The file tree and its ctl grammar. `docs/files.md` is its manual.

mod command;
mod ctl;
pub mod image;
mod image_file;
mod info;
pub mod lines;
mod marker;
mod node;
mod open;
mod queue;
mod stats;
mod tree;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

pub use command::{is_run, is_unsafe_to_repeat};
use gpufs_engine::Engine;
pub use gpufs_engine::User;
use gpufs_limits::Account;
use gpufs_wire::{Error, File, Kind, Node, OpenMode, Result, Stat, text};
use parking_lot::Mutex;
use tree::Tree;

/// What is behind the `users` file. It is above the tree, since it opens sockets.
pub trait Users: Send + Sync {
    fn listing(&self) -> String;

    /// Gives the reply: a line, or nothing. Neither `words` nor the reply may reach a log or an error.
    fn execute(&self, words: &[&str], reply_is_read: bool) -> Result<String>;
}

/// The trees of all users and devices.
pub struct Server {
    pub engine: Arc<Engine>,
    users: Option<Weak<dyn Users>>,
    /// By user and device name.
    trees: Mutex<HashMap<(User, String), Arc<Tree>>>,
}

impl Server {
    pub fn new(engine: Engine) -> Self {
        Self { engine: Arc::new(engine), users: None, trees: Mutex::default() }
    }

    /// Gives its owner a `users` file.
    pub fn with_users(self, users: Weak<dyn Users>) -> Self {
        Self { users: Some(users), ..self }
    }

    /// The root of the user's tree for a device. An empty name, or `/`, means the default device.
    pub fn attach(&self, user: &User, device: &str) -> Result<Arc<dyn Node>> {
        self.attach_as(&self.engine.account(user), device)
    }

    /// As `attach`. It fails if the user has been deleted, even if their name is in use again.
    pub fn attach_as(&self, account: &Arc<Account>, device: &str) -> Result<Arc<dyn Node>> {
        let mut trees = self.trees.lock();
        let space = self.engine.space(account, Some(device).filter(|name| !matches!(*name, "" | "/")))?;
        let key = (space.user().clone(), space.device().name.clone());
        let tree = trees.get(&key).filter(|tree| Arc::ptr_eq(&tree.space, &space)).cloned().unwrap_or_else(|| {
            Arc::new(Tree::new(space, self.engine.clone(), self.users.clone().filter(|_| account.is_owner())))
        });
        trees.insert(key, tree.clone());
        Ok(node::root(tree))
    }

    /// Frees all that the user has. False if there is no such user.
    pub fn delete_user(&self, user: &User) -> bool {
        let existed = self.engine.delete_user(user);
        let gone: Vec<_> = self.trees.lock().extract_if(|_, tree| tree.space.account().closed.is_cancelled()).collect();
        drop(gone);
        existed
    }
}
