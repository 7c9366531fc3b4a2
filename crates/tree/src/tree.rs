//! One user's tree for one device: their objects, and what the files remember between opens.

use std::collections::HashMap;
use std::sync::Arc;

use gpufs_engine::{Object, Space};
use parking_lot::Mutex;

use crate::Result;
use crate::image::Arrivals;

pub struct Tree {
    pub space: Arc<Space>,
    /// The names of all the server's devices.
    pub devices: Vec<String>,
    pub images: Arrivals,
    last_error: Mutex<String>,
    /// The reply to the last command on each ctl file, unless it was empty, by `serial`.
    last_replies: Mutex<HashMap<u64, String>>,
}

/// Tells the root, which is `None`, and all objects apart for good.
pub fn serial(owner: Option<&Object>) -> u64 {
    owner.map_or(0, Object::serial)
}

impl Tree {
    pub fn new(space: Arc<Space>, devices: Vec<String>) -> Self {
        Self {
            space,
            devices,
            images: Arrivals::default(),
            last_error: Mutex::default(),
            last_replies: Mutex::default(),
        }
    }

    /// Passes a result on, and keeps its sentence for the `error` file if it is a failure.
    pub fn noted<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| *self.last_error.lock() = format!("{error}\n"))
    }

    pub fn last_error(&self) -> String {
        self.last_error.lock().clone()
    }

    pub fn last_reply(&self, owner: Option<&Object>) -> String {
        self.last_replies.lock().get(&serial(owner)).cloned().unwrap_or_default()
    }

    pub fn set_last_reply(&self, owner: Option<&Object>, reply: String) {
        let mut replies = self.last_replies.lock();
        if reply.is_empty() || owner.is_some_and(Object::is_deleted) {
            replies.remove(&serial(owner));
        } else {
            replies.insert(serial(owner), reply);
        }
    }

    pub fn delete(&self, object: &Object) {
        self.space.delete(object);
        self.last_replies.lock().remove(&object.serial());
    }
}
