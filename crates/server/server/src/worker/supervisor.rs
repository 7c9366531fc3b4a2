//! The supervisor, as a worker's meters, bus and trees ask things of it.

use std::any::Any;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use gpufs_engine::{Addresses, Broker, Change, Loan, User};
use gpufs_limits::{Account, Amounts, Exceeded, Lessor, Limit, Meter, Semaphore};
use gpufs_tree::runs::Runs;
use gpufs_tree::stats::Samples;
use gpufs_wire::{Cancel, Result};
use serde::de::DeserializeOwned;

use crate::link::{Link, MAX_WAITING, Others, Own, ToSupervisor};

pub struct Supervisor {
    pub link: Link,
    waiting: Semaphore,
    info: String,
    first_error: Option<String>,
    memory: OnceLock<Weak<Meter>>,
    last_key: AtomicU64,
    me: Weak<Self>,
}

/// Memory that another process may have mapped.
struct Shared(Arc<Supervisor>, u64);

impl Supervisor {
    pub fn new(link: Link, info: String, first_error: Option<String>) -> Arc<Self> {
        let (waiting, (memory, last_key)) = (Semaphore::new(MAX_WAITING), Default::default());
        Arc::new_cyclic(|me| Self { link, waiting, info, first_error, memory, last_key, me: me.clone() })
    }

    /// Says whose worker this is.
    pub fn serve(&self, account: &Account) {
        _ = self.memory.set(Arc::downgrade(account.meter(Limit::Memory)));
    }

    /// If this fails, the worker is about to end.
    pub fn notify(&self, notice: Own) {
        _ = self.link.notify(&ToSupervisor::Own(notice), &[]);
    }

    pub fn call<T: DeserializeOwned>(&self, request: Others) -> Result<T> {
        Ok(self.call_for_descriptors(request)?.0)
    }

    /// The supervisor answers in a bounded time.
    fn call_for_descriptors<T: DeserializeOwned>(&self, request: Others) -> Result<(T, Vec<OwnedFd>)> {
        let _permit = self.waiting.acquire(&Cancel::new());
        self.link.start(&ToSupervisor::Others(request), &[])?.wait(None)
    }
}

impl Lessor for Supervisor {
    fn raise(&self, gpu: Option<&str>, amounts: Amounts) -> std::result::Result<(), Exceeded> {
        let request = ToSupervisor::Own(Own::Lease { gpu: gpu.map(String::from), amounts, only_lower: false });
        self.link.call(&request, None).unwrap_or_else(|_| Err(Exceeded::server_is_short(Limit::Memory, amounts[0])))
    }

    fn lower(&self, gpu: Option<&str>, amounts: Amounts) {
        self.notify(Own::Lease { gpu: gpu.map(String::from), amounts, only_lower: true });
    }
}

impl Broker for Supervisor {
    fn borrow(&self, address: u64) -> Result<Option<Loan>> {
        let (terms, descriptors): (Option<_>, _) = self.call_for_descriptors(Others::Borrow { address })?;
        Ok(terms.map(|terms| (terms, descriptors)))
    }

    fn look_up(&self, owner: &User, name: &str, device: &str) -> Result<Option<(u64, Addresses)>> {
        self.call(Others::LookUp { owner: owner.to_string(), name: name.into(), device: device.into() })
    }

    fn tell(&self, guest: &User, surface: u64, change: Change) {
        // A guest who is slow to answer still gets it.
        _ = self.call::<()>(Others::Tell { guest: guest.to_string(), surface, change });
    }

    fn watch(&self, memory: BorrowedFd, bytes: u64, is_overhead: bool) -> io::Result<Box<dyn Any + Send>> {
        let key = self.last_key.fetch_add(1, Relaxed);
        let call = self
            .link
            .start(&ToSupervisor::Own(Own::Shared { key, bytes, is_overhead }), &[memory.try_clone_to_owned()?]);
        call.and_then(|call| call.wait::<()>(None)).map_err(|error| io::Error::other(error.message))?;
        Ok(Box::new(Shared(self.me.upgrade().expect("the caller holds one"), key)))
    }

    fn give_up(&self, cause: &str) {
        self.notify(Own::GiveUp(cause.into()));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.0.notify(Own::Freed { key: self.1 });
        self.0.memory.get().and_then(Weak::upgrade).inspect(|meter| meter.expire_lease());
    }
}

impl gpufs_tree::Supervisor for Supervisor {
    fn info(&self) -> String {
        self.info.clone()
    }

    fn first_error(&self) -> String {
        self.first_error.clone().unwrap_or_default()
    }

    fn samples(&self) -> Result<Vec<(String, Samples)>> {
        self.call(Others::Samples)
    }

    fn runs(&self) -> Result<Vec<(String, Option<Runs>)>> {
        self.call(Others::Runs)
    }

    fn kill(&self, user: &str, device: Option<&str>, id: u32) -> Result<()> {
        self.call(Others::Kill { user: user.into(), device: device.map(String::from), id })
    }

    fn list_users(&self) -> Result<String> {
        self.call(Others::ListUsers)
    }

    fn change_users(&self, words: &[&str], reply_is_read: bool) -> Result<String> {
        self.call(Others::ChangeUsers { words: words.iter().map(|&word| word.into()).collect(), reply_is_read })
    }
}
