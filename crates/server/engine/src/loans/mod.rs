//! The bus between engines, where each user's is in a process of their own.
//!
//! Each engine has a slice of the bus's addresses. One that meets an address outside its slice asks its [`Broker`], and the
//! owner's engine *lends* it the buffer: descriptors of the memory and of the marker. From then on it is a surface like any
//! other, and no run or wait involves the broker. The lender tells its borrowers of each [`Change`].

mod borrow;
mod lend;

use std::any::Any;
use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};

pub(crate) use borrow::Lender;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Addresses, Engine, User};

pub trait Broker: Send + Sync {
    /// What another user's engine gives for [`Engine::lend`].
    fn borrow(&self, address: u64) -> gpufs_wire::Result<Option<Loan>>;

    /// What the owner's gives for [`Engine::look_up`].
    fn look_up(&self, owner: &User, name: &str, device: &str) -> gpufs_wire::Result<Option<(u64, Addresses)>>;

    /// Returns when the guest's engine has had it in [`Engine::apply`], or has been given long enough.
    fn tell(&self, guest: &User, surface: u64, change: Change);

    /// That memory is about to go to another process. Once the result is dropped, only others can be keeping it.
    fn watch(&self, memory: BorrowedFd, bytes: u64, is_overhead: bool) -> io::Result<Box<dyn Any + Send>>;

    /// A device is stuck, and only the end of this process will free it.
    fn give_up(&self, cause: &str);
}

/// With the descriptors of the marker and of the memory.
pub type Loan = (Terms, Vec<OwnedFd>);

#[derive(Serialize, Deserialize)]
pub struct Terms {
    pub owner: String,
    pub device: String,
    pub addresses: Addresses,
    pub len: u64,
    texture: Option<String>,
    form: Form,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Form {
    /// Only a `host` buffer's may go on to the guest's clients.
    Region {
        is_host: bool,
    },
    Export {
        allocation_bytes: u64,
        offset: u64,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    /// From this guest alone.
    Withdrawn,
    Ended(Ending),
    Texture(Option<String>),
}

/// What became of a resident buffer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Ending {
    Evicted,
    Deleted,
    Lost,
}

impl Ending {
    pub(crate) fn participle(self) -> &'static str {
        match self {
            Self::Evicted => "evicted",
            Self::Deleted => "deleted",
            Self::Lost => "lost when its owner's worker ended",
        }
    }
}

pub(crate) struct Loans {
    pub broker: Arc<dyn Broker>,
    pub slice: Range<u64>,
    engine: Weak<Engine>,
    /// What is noted under locks, and told outside them: two lenders may be each other's guests.
    untold: Mutex<Vec<(User, u64, Change)>>,
    telling: Mutex<()>,
    borrowing: Mutex<borrow::UnderWay>,
}

impl Loans {
    pub fn new(broker: Arc<dyn Broker>, slice: Range<u64>, engine: Weak<Engine>) -> Self {
        let (untold, telling, borrowing) = Default::default();
        Self { broker, slice, engine, untold, telling, borrowing }
    }

    pub fn note(&self, guest: User, surface: u64, change: Change) {
        self.untold.lock().push((guest, surface, change));
    }

    /// Returns when all that was noted before has been told. The caller holds no lock.
    pub fn tell(&self) {
        let _alone = self.telling.lock();
        let untold = std::mem::take(&mut *self.untold.lock());
        untold.into_iter().for_each(|(guest, surface, change)| self.broker.tell(&guest, surface, change));
    }
}
