//! Whether a step must wait for the ones before it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Step;
use crate::memory::Span;

/// What has been touched since the last barrier, by the identity of its storage.
#[derive(Default)]
pub struct Hazards {
    touched: FxHashMap<u64, Touched>,
    is_all_touched: bool,
}

/// Each range covers all the accesses of its kind, and what lies between them.
#[derive(Default)]
struct Touched {
    read: Range<u64>,
    written: Range<u64>,
}

fn meets(range: &Range<u64>, span: &Span) -> bool {
    range.start < span.end() && span.offset < range.end
}

impl Hazards {
    /// Notes a step. If it says true, the caller must put a barrier before the step.
    pub fn needs_barrier(&mut self, step: &Step) -> bool {
        if matches!(step, Step::Tick) {
            return false;
        }
        let reaches_all = step.follows_addresses();
        let mut conflicts =
            std::mem::replace(&mut self.is_all_touched, reaches_all) || reaches_all && !self.touched.is_empty();
        step.each_access(|span, writes| {
            let touched = self.touched.get(&span.storage.identity);
            conflicts |=
                touched.is_some_and(|so_far| meets(&so_far.written, span) || writes && meets(&so_far.read, span));
        });
        if conflicts {
            self.touched.clear();
        }
        step.each_access(|span, writes| {
            let touched = self.touched.entry(span.storage.identity).or_default();
            let range = if writes { &mut touched.written } else { &mut touched.read };
            let start = if range.is_empty() { span.offset } else { range.start.min(span.offset) };
            *range = start..range.end.max(span.end());
        });
        conflicts
    }
}
