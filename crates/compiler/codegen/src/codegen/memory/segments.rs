//! Runs of accesses that share one bounds check.
//!
//! A *segment* is straight-line code whose addresses are known before any of it runs. It is written twice: with no
//! checks at all, for when every lane of every access is inside its memory, and with a check for each lane. A branch
//! at each access instead would keep LLVM from scheduling across them, and make it spill what they load.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::Generator;
use super::Way;
use super::windows::Access;
use crate::analysis::Shape;
use crate::ir::{Space, Stmt, Value};
use crate::vector::Odds;

/// The most statements between two accesses that are worth writing twice.
const MAX_GAP: usize = 16;
/// The same in a kernel of few statements with no loop, such as a filter that decodes each texel as it comes.
const SMALL_KERNELS_GAP: usize = 64;
/// The registers that a segment in a loop may leave filled, and the most statements that it takes in to leave fewer.
const MAX_RESULTS: usize = 12;
const MAX_TAIL: usize = 400;
/// In statements.
const SMALL_KERNEL: usize = 200;
const LARGE_KERNEL: usize = 2000;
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
                None => self.step(first, Way::Checked),
            }
            rest = &rest[len.unwrap_or(1)..];
        }
    }

    fn cut_long_block(&mut self) {
        if self.w.is_in_long_block() {
            self.end_if_cancelled();
        }
    }

    fn step(&mut self, (stmt, window): &Step<'a>, way: Way) {
        match window {
            Some(window) => self.access(window, way),
            None => self.statement(stmt),
        }
    }

    /// The step's window, if it is one that a scalar check can clear.
    fn checked_window<'s>(&self, step: &'s Step<'a>) -> Option<&'s [Access<'a>]> {
        step.1
            .as_deref()
            .filter(|window| !window.is_empty() && self.goes_by_pattern(window) && !self.is_written_once(window))
    }

    /// Outside the loops of a large kernel, what one masked instruction can do is not worth compiling twice.
    fn is_written_once(&self, window: &[Access]) -> bool {
        let [Access { address, ty, .. }] = *window else { return false };
        self.size > LARGE_KERNEL
            && self.loops.is_empty()
            && self.gang.lanes >= 8
            && ty.bits() == 32
            && matches!(self.kernel.memory(address.memory).space, Space::Buffer { .. })
            && self.lane_stride(address) == Some(4)
    }

    fn segment_len(&self, steps: &[Step<'a>]) -> usize {
        let (mut len, mut gap, mut windows, mut loaded) = (0, 0, 0, FxHashSet::default());
        let max_gap = if self.size <= LARGE_KERNEL / 2 && self.loops.is_empty() { SMALL_KERNELS_GAP } else { MAX_GAP };
        for (i, step) in steps.iter().enumerate() {
            let is_plain = step.1.is_some() || matches!(step.0, Stmt::Let(_, op) if op.is_pure());
            gap += usize::from(!step.1.as_ref().is_some_and(Vec::is_empty));
            if !is_plain || gap > max_gap + 1 || windows == MAX_WINDOWS {
                break;
            }
            if let Some(window) = self.checked_window(step) {
                let mut indices = window.iter().flat_map(|access| &access.address.terms);
                // A later access of a window has the first one's indices plus constants.
                if indices.any(|term| loaded.contains(&term.index) || self.is_from(term.index, &loaded)) {
                    break;
                }
                (len, gap, windows) = (i + 1, 0, windows + 1);
            }
            loaded.extend(self.loaded_by(step, &loaded));
        }
        len + self.tail_len(&steps[..len], &steps[len..])
    }

    /// In a loop, a segment takes in the arithmetic after it if it would else leave more values than fit in registers.
    fn tail_len(&self, segment: &[Step<'a>], rest: &[Step<'a>]) -> usize {
        if self.loops.is_empty() || self.results_of(segment).0.len() * self.gang.parts as usize <= MAX_RESULTS {
            return 0;
        }
        let is_arithmetic = |step: &&Step| match step {
            (_, Some(window)) => window.is_empty(),
            (stmt, None) => matches!(stmt, Stmt::Let(_, op) if op.is_pure()),
        };
        rest.iter().take(MAX_TAIL).take_while(is_arithmetic).count()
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
        let (mut is_easy, placed) = self.place_windows(&windows);
        let needs_all_lanes = !is_easy.is_zero()
            && windows.iter().zip(&placed).any(|(window, placed)| self.needs_all_lanes(window, placed));
        if needs_all_lanes {
            let is_full = self.all(&self.mask.clone());
            is_easy = self.w.and(is_easy, is_full);
        }
        let is_usual =
            !is_easy.is_zero() && !needs_all_lanes && windows.iter().all(|window| self.seldom_strays(window));
        let (results, independent) = self.results_of(steps);
        let carriers = self.fork(is_easy, Odds::Likely, |this, is_easy| {
            let mut placed = placed.iter();
            for step in steps {
                if !is_easy {
                    this.cut_long_block();
                }
                let way = match this.checked_window(step).and_then(|_| placed.next()) {
                    Some(placed) if is_easy => Way::Cleared(placed),
                    Some(_) if is_usual => Way::Seldom,
                    _ => Way::Checked,
                };
                this.step(step, way);
            }
            results.iter().flat_map(|value| this.carriers(*value, *value)).collect()
        });
        if is_easy.splat().is_none() {
            self.receive(&results, &carriers);
            independent.into_iter().for_each(|value| self.compute(value));
        }
    }

    /// Whether its check fails only at the very end of a buffer, or for a fault of the shader's. Lanes that a mask leaves out
    /// often point outside a tile of workgroup memory, and at times outside a short buffer, which a small kernel can afford to
    /// be ready for.
    fn seldom_strays(&self, window: &[Access]) -> bool {
        let is_masked = !self.mask.iter().all(|mask| mask.is_constant());
        window.iter().all(|access| self.shape_of(access.address).is_exact())
            && (!is_masked || self.size > SMALL_KERNEL && self.kernel.is_global(window[0].address.memory))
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
