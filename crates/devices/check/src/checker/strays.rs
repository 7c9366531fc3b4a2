//! The latest reads out of bounds, kept to describe one whose value turns out to be used.

use rustc_hash::FxHashMap;

use crate::finding::{Event, Invocation, Source, Stray};

/// For each source, the latest read in each lane.
#[derive(Default)]
pub struct Strays(FxHashMap<Source, Vec<Option<(Event, Stray)>>>);

impl Strays {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Gives the source of the value that was read.
    pub fn add(&mut self, event: Event, stray: Stray, is_defined: bool, lane: usize) -> Source {
        let source = Source::Stray { site: event.site, access: event.access, is_defined };
        let reads = self.0.entry(source).or_default();
        reads.resize(reads.len().max(lane + 1), None);
        reads[lane] = Some((event, stray));
        source
    }

    /// A read at this source: the user's own, unless the value came from another invocation.
    pub fn find(&self, source: Source, user: Invocation) -> Option<(Event, Stray)> {
        self.0.get(&source)?.iter().flatten().min_by_key(|(event, _)| event.by != user).copied()
    }
}
