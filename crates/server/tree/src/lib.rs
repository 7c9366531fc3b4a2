//! The file tree and its ctl grammar. `docs/files.md` is its manual.

mod channel;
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
pub mod runs;
pub mod stats;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;

pub use command::{is_run, is_unsafe_to_repeat};
use gpufs_engine::Engine;
pub use gpufs_engine::User;
use gpufs_limits::Account;
use gpufs_wire::{Error, File, Kind, Node, OpenMode, Result, Stat, text};
use parking_lot::Mutex;
use tree::Tree;

/// The process that has all the users, where this one has one of them. It decides what that user may see and do.
pub trait Supervisor: Send + Sync {
    /// Further lines for the root's `info`.
    fn info(&self) -> String;

    /// What `error` holds at first.
    fn first_error(&self) -> String;

    fn samples(&self) -> Result<Vec<(String, stats::Samples)>>;

    /// `None` for a user whose worker does not answer.
    fn runs(&self) -> Result<Vec<(String, Option<runs::Runs>)>>;

    fn kill(&self, user: &str, device: Option<&str>, id: u32) -> Result<()>;

    fn list_users(&self) -> Result<String>;

    /// Gives the reply: a line, or nothing. Neither `words` nor the reply may reach a log or an error.
    fn change_users(&self, words: &[&str], reply_is_read: bool) -> Result<String>;
}

/// The trees of all users and devices.
pub struct Server {
    pub engine: Arc<Engine>,
    supervisor: Option<Arc<dyn Supervisor>>,
    /// By user and device name.
    trees: Mutex<HashMap<(User, String), Arc<Tree>>>,
}

impl Server {
    pub fn new(engine: Engine) -> Self {
        Self { engine: Arc::new(engine), supervisor: None, trees: Mutex::default() }
    }

    pub fn under(self, supervisor: Arc<dyn Supervisor>) -> Self {
        Self { supervisor: Some(supervisor), ..self }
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
        let tree = trees
            .get(&key)
            .filter(|tree| Arc::ptr_eq(&tree.space, &space))
            .cloned()
            .unwrap_or_else(|| Arc::new(Tree::new(space, self.engine.clone(), self.supervisor.clone())));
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
