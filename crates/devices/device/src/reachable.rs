//! The memory that a kernel's buffer device addresses lead to.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use crate::{Range, Result};

/// Memory with a bus address.
#[derive(Clone)]
pub struct Resident {
    /// Of the range's first byte. A multiple of 8.
    pub address: u64,
    pub range: Range,
}

/// All that one dispatch reaches by address. Its parts may overlap.
#[derive(Default)]
pub struct Reachable {
    pub common: Option<Arc<Residents>>,
    /// What this dispatch alone reaches, in any order. Most have none.
    pub extra: Vec<Resident>,
}

/// A set that many dispatches of one context share. It may be large, so a device looks through it only once.
pub struct Residents {
    /// In the order of their addresses.
    pub all: Vec<Resident>,
    prepared: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Residents {
    pub fn new(mut all: Vec<Resident>) -> Self {
        all.sort_unstable_by_key(|resident| (resident.address, resident.range.len));
        Self { all, prepared: OnceLock::new() }
    }

    /// The device's own form of the set, which `prepare` makes at the first call.
    pub fn prepared<T: Any + Send + Sync>(&self, prepare: impl FnOnce(&[Resident]) -> Result<T>) -> Result<Arc<T>> {
        if let Some(known) = self.prepared.get().and_then(|known| known.clone().downcast().ok()) {
            return Ok(known);
        }
        prepare(&self.all).map(Arc::new).inspect(|made| _ = self.prepared.set(made.clone()))
    }
}
