//! Whether a step must wait for the ones before it.

use std::ops::Range;

use gpufs_device::Order;
use rustc_hash::FxHashMap;

use super::Step;
use crate::memory::Span;

/// What has been touched since the last barrier.
#[derive(Default)]
pub struct Hazards<'a> {
    /// By the identity of its storage.
    touched: FxHashMap<u64, Touched>,
    /// Whether a kernel has followed addresses, which can lead anywhere.
    is_all_touched: bool,
    /// The latest dispatches, which are not in `touched` for as long as more may overlap them.
    overlapping: Vec<&'a Step>,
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

impl<'a> Hazards<'a> {
    /// Notes a step. If it says true, the caller must put a barrier before the step.
    pub fn needs_barrier(&mut self, step: &'a Step) -> bool {
        let order = match step {
            Step::Tick => return false,
            Step::Dispatch(launch) => launch.order,
            _ => Order::Serial,
        };
        if order != Order::Overlap {
            while let Some(earlier) = self.overlapping.pop() {
                self.note(earlier);
            }
        }
        let conflicts = self.conflicts(step);
        if conflicts {
            self.touched.clear();
            self.is_all_touched = false;
            self.overlapping.clear();
        }
        match order {
            Order::Serial => self.note(step),
            Order::Barrier | Order::Overlap => self.overlapping.push(step),
        }
        conflicts
    }

    fn conflicts(&self, step: &Step) -> bool {
        let mut conflicts = self.is_all_touched || step.follows_addresses() && !self.touched.is_empty();
        step.each_access(|span, writes| {
            let touched = self.touched.get(&span.storage.identity);
            conflicts |=
                touched.is_some_and(|so_far| meets(&so_far.written, span) || writes && meets(&so_far.read, span));
        });
        conflicts
    }

    fn note(&mut self, step: &Step) {
        self.is_all_touched |= step.follows_addresses();
        step.each_access(|span, writes| {
            let touched = self.touched.entry(span.storage.identity).or_default();
            let range = if writes { &mut touched.written } else { &mut touched.read };
            let start = if range.is_empty() { span.offset } else { range.start.min(span.offset) };
            *range = start..range.end.max(span.end());
        });
    }
}
