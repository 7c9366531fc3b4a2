//! One user's tree for one device: their objects, and what the files remember between opens.

use std::collections::HashMap;
use std::sync::Arc;

use gpufs_engine::{Engine, Object, Space};
use gpufs_limits::{Account, Charge, Permit};
use parking_lot::Mutex;

use crate::image_file::Arrivals;
use crate::{Result, Supervisor};

/// What an open file may hold for nothing. So a user who has no memory left can still look and delete.
const FREE_BYTES: usize = 4096;

pub struct Tree {
    pub space: Arc<Space>,
    pub engine: Arc<Engine>,
    pub supervisor: Option<Arc<dyn Supervisor>>,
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
    pub fn new(space: Arc<Space>, engine: Arc<Engine>, supervisor: Option<Arc<dyn Supervisor>>) -> Self {
        let (images, last_replies) = Default::default();
        let last_error = Mutex::new(supervisor.as_ref().map(|supervisor| supervisor.first_error()).unwrap_or_default());
        Self { space, engine, supervisor, images, last_error, last_replies }
    }

    /// What is behind the `users` file, which only the server's owner has.
    pub fn users(&self) -> Option<&Arc<dyn Supervisor>> {
        self.supervisor.as_ref().filter(|_| self.space.account().is_owner())
    }

    /// A report on each user whom this one may see.
    pub fn reports<T>(
        &self,
        all: impl FnOnce(&dyn Supervisor) -> Result<Vec<(String, T)>>,
        own: impl FnOnce(&[Arc<Space>]) -> T,
    ) -> Result<Vec<(String, T)>> {
        let account = self.space.account();
        let _permit = render_permit(account)?;
        match &self.supervisor {
            Some(supervisor) => all(&**supervisor),
            None => Ok(vec![(account.name().into(), own(&self.engine.spaces(self.space.user())))]),
        }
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
