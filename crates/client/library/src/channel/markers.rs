//! The markers that a channel's packets name. They are this process's own, and their addresses are only numbers.

use std::sync::{Arc, Weak};

use gpufs_shm::{Marker, Pages, Region};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::Outcome;
use crate::{Error, Result};

#[derive(Default)]
pub struct Markers {
    pages: Arc<Pages>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    by_address: FxHashMap<u64, Weak<Region>>,
    last_address: u64,
}

impl Markers {
    pub fn create(&self) -> Result<(u64, Marker)> {
        let marker = Marker::create(Some(&self.pages)).lift()?;
        let Table { by_address, last_address } = &mut *self.table.lock();
        if by_address.len() == by_address.capacity() {
            // Leaving room for as many as remain makes this amortised constant time.
            by_address.retain(|_, region| region.strong_count() > 0);
            by_address.reserve(by_address.len());
        }
        *last_address += 1;
        by_address.insert(*last_address, Arc::downgrade(marker.region()));
        Ok((*last_address, marker))
    }

    pub fn get(&self, address: u64) -> Result<Marker> {
        let region = self.table.lock().by_address.get(&address).and_then(Weak::upgrade);
        Marker::in_region(region.ok_or_else(|| Error::invalid("a command names an event that was destroyed"))?).lift()
    }
}
