//! What one walk learns for the next. Notes only grow, so the walks end.

use std::collections::BTreeSet;

use gpufs_spirv::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Error, Result};

/// Over all walks. It bounds time and memory where `MAX_OPERATIONS` does not, as when values are only moved about.
const MAX_WORK: u64 = 1 << 25;

/// One scalar of a variable that is kept as values.
pub type Slot = (Id, usize);

#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// It only ever gets this constant, whole.
    Constant(Id),
    Various,
}

#[derive(Default)]
pub struct Notes {
    /// The variables that met an index that is not constant.
    pub indexed: FxHashSet<Id>,
    pub writes: FxHashMap<Id, Writes>,
    /// What each loop writes, in the order in which the walk meets loops.
    pub loops: Vec<BTreeSet<Slot>>,
    /// The variables that a variable pointer may point into.
    pub addressed: BTreeSet<Id>,
    work: u64,
}

impl Notes {
    pub fn spend(&mut self, work: u64) -> Result<()> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK { Err(Error::TooLarge) } else { Ok(()) }
    }

    pub fn write(&mut self, variable: Id, writes: Writes) {
        let known = self.writes.entry(variable).or_insert(writes);
        if *known != writes {
            *known = Writes::Various;
        }
    }
}
