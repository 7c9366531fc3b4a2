//! What can be wrong with a run.

use gpufs_compiler::ir::{Location, MemoryId, Value};
use rustc_hash::FxHashSet;

pub const MAX_FINDINGS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Invocation {
    /// Workgroups count from 1, in the order in which they run; x counts fastest.
    pub group: u32,
    pub local: u32,
}

/// A line's accesses to one memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub memory: MemoryId,
    pub line: Option<Location>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

#[derive(Clone, Copy)]
pub struct Event {
    pub by: Invocation,
    pub access: Access,
    pub site: Site,
}

/// Where an undefined value came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// One of the kernel's uninitialised values, for a variable that was never written or for `OpUndef`.
    Unwritten(Value),
    /// One of those values, for an operation that has no result.
    Operation(Value),
    /// A load of what was never written.
    Load(Site),
    /// A read out of bounds, in a language where that matters only if its value does.
    Stray(Site, Access),
}

impl Source {
    /// Only such a value may be copied about as a composite's padding.
    pub fn is_unwritten(self) -> bool {
        matches!(self, Source::Unwritten(_) | Source::Load(_))
    }
}

/// What makes an undefined value matter.
#[derive(Clone, Copy)]
pub enum Use {
    Branch,
    Index(MemoryId),
    Output(MemoryId),
}

#[derive(Clone, Copy)]
pub enum Stray {
    Index {
        index: i64,
        count: u32,
    },
    /// Negative if a 32-bit index seems to be.
    Offset(i64),
}

pub enum Finding {
    OutOfBounds(Event, Stray),
    /// `offset` is in the later one's memory. `waited` says that a barrier lay between the two.
    Race {
        earlier: Event,
        later: Event,
        offset: u64,
        waited: bool,
    },
    Barrier {
        line: Option<Location>,
        present: Invocation,
        absent: Invocation,
        arrived: u32,
    },
    Undefined {
        by: Invocation,
        line: Option<Location>,
        source: Source,
        usage: Use,
        /// The read, for a `Source::Stray`.
        read: Option<(Event, Stray)>,
    },
}

/// Findings with one key are repeats of each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    OutOfBounds(Site, Access),
    Race(Site, Site),
    Barrier(Option<Location>),
    Undefined(Source),
}

impl Finding {
    pub fn key(&self) -> Key {
        match *self {
            Finding::OutOfBounds(event, _) => Key::OutOfBounds(event.site, event.access),
            Finding::Race { earlier, later, .. } => {
                Key::Race(earlier.site.min(later.site), earlier.site.max(later.site))
            }
            Finding::Barrier { line, .. } => Key::Barrier(line),
            Finding::Undefined { source, .. } => Key::Undefined(source),
        }
    }
}

#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    keys: FxHashSet<Key>,
}

impl Findings {
    #[cold]
    pub fn add(&mut self, finding: Finding) {
        if self.list.len() < MAX_FINDINGS && self.keys.insert(finding.key()) {
            self.list.push(finding);
        }
    }

    /// In the order in which they were found. A read that came too early for its write counts only as a race.
    pub fn into_list(mut self) -> Vec<Finding> {
        let racing = self.list.iter().filter_map(|finding| match finding {
            Finding::Race { earlier, .. } if matches!(earlier.access, Access::Read | Access::AtomicRead) => {
                Some(Key::Undefined(Source::Load(earlier.site)))
            }
            _ => None,
        });
        let racing: FxHashSet<Key> = racing.collect();
        self.list.retain(|finding| !racing.contains(&finding.key()));
        self.list
    }
}
