//! Runs of accesses that share one bounds check.
//!
//! A *segment* is straight-line code whose addresses are known before any of it runs. It is written twice: with no
//! checks at all, for when every lane of every access is inside its memory, and with a check for each lane. A branch
//! at each access instead would keep LLVM from scheduling across them, and make it spill what they load.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::Generator;
use super::super::text::{Odds, Reg};
use super::windows::Access;
use crate::analysis::Shape;
use crate::ir::{Stmt, Value};

/// The most statements between two accesses that are worth writing twice.
const MAX_GAP: usize = 16;
/// Bounds the work of finding which accesses can share a comparison.
const MAX_WINDOWS: usize = 64;

/// A statement, and the window to make there if it is an access.
type Step<'a> = (&'a Stmt, Option<Vec<Access<'a>>>);

impl<'a> Generator<'a> {
    /// A list of statements, for the running gang.
    pub(in crate::codegen) fn gang_list(&mut self, body: &'a [Stmt]) {
        let steps: Vec<Step> = body.iter().zip(self.windows(body)).collect();
        let mut rest = steps.as_slice();
        while let Some(first) = rest.first() {
            self.cut_long_block();
            let len = self.checked_window(first).map(|_| self.segment_len(rest));
            match len {
                Some(len) => self.segment(&rest[..len]),
                None => self.step(first, None),
            }
            rest = &rest[len.unwrap_or(1)..];
        }
    }

    fn cut_long_block(&mut self) {
        if self.w.is_in_long_block() {
            self.end_if_cancelled();
        }
    }

    fn step(&mut self, (stmt, window): &Step<'a>, pointers: Option<&[Reg]>) {
        match window {
            Some(window) => self.access(window, pointers),
            None => self.statement(stmt),
        }
    }

    /// The step's window, if it is one that a scalar check can clear.
    fn checked_window<'s>(&self, step: &'s Step<'a>) -> Option<&'s [Access<'a>]> {
        step.1.as_deref().filter(|window| !window.is_empty() && self.goes_by_rows(window))
    }

    fn segment_len(&self, steps: &[Step<'a>]) -> usize {
        let (mut len, mut windows, mut loaded) = (0, 0, FxHashSet::default());
        for (i, step) in steps.iter().enumerate() {
            let is_plain = step.1.is_some() || matches!(step.0, Stmt::Let(_, op) if op.is_pure());
            if !is_plain || i > len + MAX_GAP || windows == MAX_WINDOWS {
                break;
            }
            if let Some(window) = self.checked_window(step) {
                let mut indices = window.iter().flat_map(|access| &access.address.terms);
                // A later access of a window has the first one's indices plus constants.
                if indices.any(|term| loaded.contains(&term.index) || self.is_from(term.index, &loaded)) {
                    break;
                }
                (len, windows) = (i + 1, windows + 1);
            }
            loaded.extend(self.loaded_by(step, &loaded));
        }
        len
    }

    /// Whether the value is computed directly from one of these.
    fn is_from(&self, value: Value, sources: &FxHashSet<Value>) -> bool {
        self.definitions[value.index()].is_some_and(|op| op.operand_list().iter().any(|of| sources.contains(of)))
    }

    /// The values that the step loads, or computes from what was `loaded`.
    fn loaded_by(&self, (stmt, window): &Step<'a>, loaded: &FxHashSet<Value>) -> Vec<Value> {
        match window {
            Some(window) => window.iter().filter(|access| !access.is_store).map(|access| access.value).collect(),
            None => stmt.results().iter().copied().filter(|value| self.is_from(*value, loaded)).collect(),
        }
    }

    fn segment(&mut self, steps: &[Step<'a>]) {
        let windows: Vec<_> = steps.iter().filter_map(|step| self.checked_window(step)).collect();
        let (mut is_easy, pointers) = self.row_pointers(&windows);
        if windows.iter().any(|window| self.needs_all_lanes(window)) {
            let is_full = self.all(&self.mask.clone());
            is_easy = self.w.and(is_easy, is_full);
        }
        let (results, independent) = self.results_of(steps);
        let carriers = self.fork(is_easy, Odds::Likely, |this, is_easy| {
            let mut pointers = pointers.iter().filter(|_| is_easy);
            for step in steps {
                if !is_easy {
                    this.cut_long_block();
                }
                let pointers = this.checked_window(step).and_then(|_| pointers.next());
                this.step(step, pointers.map(Vec::as_slice));
            }
            results.iter().flat_map(|value| this.carriers(*value, *value)).collect()
        });
        if is_easy.splat().is_none() {
            self.receive(&results, &carriers);
            independent.into_iter().for_each(|value| self.compute(value));
        }
    }

    /// What later statements use: first the values that come of the segment's loads, then the others.
    fn results_of(&self, steps: &[Step<'a>]) -> (Vec<Value>, Vec<Value>) {
        let (mut defined, mut loaded) = (Vec::new(), FxHashSet::default());
        let mut uses_inside: FxHashMap<Value, u32> = FxHashMap::default();
        for step in steps {
            let values = self.loaded_by(step, &loaded);
            loaded.extend(&values);
            defined.extend(if step.1.is_some() { &values } else { step.0.results() });
            // A store that waits for the rest of its window may be made after the segment.
            if !step.1.as_ref().is_some_and(Vec::is_empty) {
                step.0.operands(&mut |value| *uses_inside.entry(*value).or_default() += 1);
            }
        }
        // After a barrier, values are computed again from what the workgroup shares.
        let is_shared = |value: &Value| self.has_barriers && self.shapes.get(*value) == Shape::Workgroup;
        defined.retain(|value| {
            is_shared(value) || uses_inside.get(value).copied().unwrap_or(0) < self.uses[value.index()]
        });
        defined.into_iter().partition(|value| loaded.contains(value))
    }
}
