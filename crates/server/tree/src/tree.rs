//! One user's tree for one device: their objects, and what the files remember between opens.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use gpufs_engine::{Engine, Object, Space};
use gpufs_limits::{Account, Charge, Permit};
use parking_lot::Mutex;

use crate::image_file::Arrivals;
use crate::{Result, Users};

/// What an open file may hold for nothing. So a user who has no memory left can still look and delete.
const FREE_BYTES: usize = 4096;

pub struct Tree {
    pub space: Arc<Space>,
    pub engine: Arc<Engine>,
    /// Only for the server's owner.
    pub users: Option<Weak<dyn Users>>,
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
    pub fn new(space: Arc<Space>, engine: Arc<Engine>, users: Option<Weak<dyn Users>>) -> Self {
        let (images, last_error, last_replies) = Default::default();
        Self { space, engine, users, images, last_error, last_replies }
    }

    /// Passes a result on, and keeps its sentence for the `error` file if it is a failure.
    pub fn noted<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            *self.last_error.lock() = format!("{error}\n");
            match error.errno {
                libc::EDQUOT | libc::EFBIG | libc::EMFILE | libc::ENOBUFS => {
                    self.space.account().report("limit", &error.message)
                }
                libc::EIO | libc::ENOMEM => self.space.account().report("failure", &error.message),
                _ => {}
            }
        })
    }

    /// Sets the charge for what an open file holds.
    pub fn hold(charge: &mut Charge, bytes: usize) -> Result<()> {
        Ok(charge.set(bytes.saturating_sub(FREE_BYTES) as u64)?)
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

/// For making a text or a listing that may be long.
pub fn render_permit(account: &Account) -> Result<Permit<'_>> {
    Ok(account.rendering.acquire(&account.closed).ok_or(gpufs_engine::Error::UserDeleted)?)
}
