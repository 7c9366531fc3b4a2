//! Memory is all users' together, and each user is in a process of their own. So a meter there takes it from the process
//! that counts for all, a little more than it needs at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::Exceeded;

const SLACK: u64 = 1 << 20;

/// Bytes of buffers, and bytes of overheads.
pub type Amounts = [u64; 2];

/// `gpu` names the device whose own memory it is, unless it is the host's. The amounts replace the earlier ones.
pub trait Lessor: Send + Sync {
    fn raise(&self, gpu: Option<&str>, amounts: Amounts) -> Result<(), Exceeded>;

    fn lower(&self, gpu: Option<&str>, amounts: Amounts);
}

pub(crate) struct Lease {
    lessor: Arc<dyn Lessor>,
    gpu: Option<String>,
    held: [AtomicU64; 2],
    changing: Mutex<()>,
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.held.fmt(f)
    }
}

impl Lease {
    pub fn new(lessor: Arc<dyn Lessor>, gpu: Option<&str>) -> Self {
        Self { lessor, gpu: gpu.map(String::from), held: Default::default(), changing: Mutex::default() }
    }

    fn held(&self) -> Amounts {
        self.held.each_ref().map(|held| held.load(Relaxed))
    }

    fn hold(&self, amounts: Amounts) {
        self.held.iter().zip(amounts).for_each(|(held, amount)| held.store(amount, Relaxed));
    }

    pub fn cover(&self, needed: impl Fn() -> Amounts) -> Result<(), Exceeded> {
        let is_covered = || needed().into_iter().zip(self.held()).all(|(needed, held)| needed <= held);
        if is_covered() {
            return Ok(());
        }
        let _alone = self.changing.lock();
        if is_covered() {
            return Ok(());
        }
        let (exact, raise) = (needed(), |amounts| self.lessor.raise(self.gpu.as_deref(), amounts).map(|()| amounts));
        let granted = raise(exact.map(|amount| amount.saturating_add(SLACK))).or_else(|_| raise(exact));
        self.hold(granted.as_ref().copied().unwrap_or_default());
        granted.map(drop)
    }

    pub fn trim(&self, needed: impl Fn() -> Amounts) {
        if needed().into_iter().zip(self.held()).any(|(needed, held)| held.saturating_sub(needed) > 2 * SLACK) {
            let (_alone, needed, held) = (self.changing.lock(), needed(), self.held());
            self.hold([0, 1].map(|kind| held[kind].min(needed[kind].saturating_add(SLACK))));
            self.lessor.lower(self.gpu.as_deref(), needed.map(|amount| amount.saturating_add(SLACK)));
        }
    }

    /// Makes the next charge ask.
    pub fn expire(&self) {
        let _alone = self.changing.lock();
        self.hold([0; 2]);
    }
}
