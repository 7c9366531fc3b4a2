//! Takes a dispatch's workgroups through the checker.
//!
//! What a run finds and writes is that of one workgroup after another. With several threads it first tries them side by
//! side, under [`claims`]. If a claim is refused, or memory runs short, it undoes that and goes through them in order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{self, Scope};

use gpufs_cpu::host::Arguments;
use gpufs_cpu::host::turns::Turns;
use gpufs_device::{Account, Cancel, Charge, Descriptor, Error, Result, address_space, unwind};
use gpufs_ir::interp::Interpreter;
use gpufs_ir::ir;
use gpufs_spirv::Language;
use gpufs_wire::Checks;
use parking_lot::Mutex;

use crate::checker::{Checker, Outcome};
use crate::claims::{self, Claims, MAX_GROUP};
use crate::finding::Findings;

/// A run may use this fraction of the machine's memory to remember accesses.
const SHARE_OF_MEMORY: u64 = 4;
/// A variable or a register, with what the checker knows of it, takes about this many times its own size.
const SHADOWED: usize = 4;
/// Enough for the deepest nesting that a shader may have.
const STACK_BYTES: usize = 8 << 20;
/// Under `ulimit -v`, a run has a thread for each so much address space that is left.
const ADDRESS_SPACE_FOR_A_THREAD: u64 = 256 << 20;
/// A thread takes this fraction of its share of the workgroups that are left, so that all end at about the same time.
const CHUNKS_IN_A_SHARE: u32 = 4;

/// What one user's runs may have.
pub struct Resources {
    pub account: Arc<Account>,
    pub turns: Turns,
    pub threads: usize,
}

pub struct Run<'a> {
    pub kernel: &'a ir::Verified,
    pub language: Option<Language>,
    pub checks: &'a Checks,
    /// They were checked against the kernel's signature, and their dispatch is held.
    pub arguments: &'a Arguments,
    pub descriptors: &'a [Descriptor],
    pub resources: &'a Resources,
}

impl<'a> Run<'a> {
    /// What was found, and whether the run came to its end. The calling thread has taken its turn.
    pub fn check(&self, cancel: &Cancel) -> (Findings<'a>, Result<()>) {
        self.side_by_side(cancel).unwrap_or_else(|| self.in_order(cancel))
    }

    fn in_order(&self, cancel: &Cancel) -> (Findings<'a>, Result<()>) {
        let _charge = match self.charge_for_a_thread() {
            Ok(charge) => charge,
            Err(error) => return (self.no_findings(), Err(error)),
        };
        let (outcome, ended) = self.work(0..self.groups(), whole_room(), None, cancel);
        (outcome.findings, ended)
    }

    /// With `None`, the buffers are as they were.
    fn side_by_side(&self, cancel: &Cancel) -> Option<(Findings<'a>, Result<()>)> {
        let groups = u32::try_from(self.groups()).ok().filter(|&groups| groups <= MAX_GROUP)?;
        let affordable = address_space::room() / ADDRESS_SPACE_FOR_A_THREAD;
        let threads = Some((self.resources.threads as u64).min(affordable).min(groups.into())).filter(|&n| n > 1)?;
        let (claims, stop, next, outcomes) = Default::default();
        let team = Team { run: self, threads: threads as u32, groups, claims, stop, next, outcomes };
        let stop = team.stop.clone();
        let _watch = cancel.watch(move || stop.cancel());
        thread::scope(|scope| team.join(scope, team.threads - 1));

        let outcomes = team.outcomes.into_inner();
        let is_cancelled = cancel.is_cancelled();
        if !is_cancelled && (team.stop.is_cancelled() || outcomes.is_empty()) {
            // SAFETY: the dispatch is held.
            unsafe { team.claims.undo() };
            return None;
        }
        // SAFETY: the dispatch is held.
        unsafe { claims::apply(outcomes.iter().map(|outcome| &*outcome.updates)) };
        let findings = self.no_findings().merged(outcomes.into_iter().map(|outcome| outcome.findings));
        Some((findings, if is_cancelled { Err(Error::Cancelled) } else { Ok(()) }))
    }

    /// Runs the workgroups with these numbers, which count from 0. A refused claim cancels `cancel`.
    fn work(
        &self,
        mut numbers: impl Iterator<Item = u64>,
        room: u64,
        claims: Option<&Claims>,
        cancel: &Cancel,
    ) -> (Outcome<'a>, Result<()>) {
        let (mut interpreter, launch) = (Interpreter::new(self.kernel), self.arguments.launch(cancel));
        let mut checker = Checker::new(self, interpreter.code(), room, claims, cancel);
        let [width, height, _] = self.arguments.groups().map(u64::from);
        let ended = numbers.try_for_each(|number| {
            let group = [number % width, number / width % height, number / width / height].map(|id| id as u32);
            checker.start_workgroup(u32::try_from(number + 1).unwrap_or(u32::MAX));
            // SAFETY: the kernel is verified, and the arguments were checked against its signature.
            unsafe { interpreter.run_observed(&launch, group, &mut checker) };
            if cancel.is_cancelled() { Err(Error::Cancelled) } else { checker.has_room() }
        });
        (checker.finish(), ended)
    }

    fn groups(&self) -> u64 {
        self.arguments.groups().into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    fn charge_for_a_thread(&self) -> Result<Charge> {
        let bytes = SHADOWED * Interpreter::footprint(self.kernel) as usize + self.kernel.bytes();
        Ok(self.resources.account.overhead(bytes)?)
    }

    pub fn no_findings(&self) -> Findings<'a> {
        Findings::new(self.kernel, self.checks)
    }
}

fn whole_room() -> u64 {
    gpufs_cpu::host::max_bytes() / SHARE_OF_MEMORY
}

/// The threads of one attempt to run workgroups side by side.
struct Team<'run, 'a> {
    run: &'run Run<'a>,
    threads: u32,
    groups: u32,
    claims: Claims,
    /// Ends the attempt.
    stop: Cancel,
    /// The first workgroup that no thread has taken.
    next: AtomicU32,
    outcomes: Mutex<Vec<Outcome<'a>>>,
}

impl Team<'_, '_> {
    /// Works until no workgroup is left. Each thread starts the next, so a short run gets few. One that cannot start, or
    /// gets no memory, leaves its part to the others.
    fn join<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, more_threads: u32) {
        if self.next.load(Relaxed) == self.groups || self.stop.is_cancelled() {
            return;
        }
        let Ok(_charge) = self.run.charge_for_a_thread() else { return };
        if more_threads > 0 {
            let help = move || self.run.resources.turns.take(&self.stop, || self.join(scope, more_threads - 1));
            _ = thread::Builder::new().name("gpufs-check".into()).stack_size(STACK_BYTES).spawn_scoped(scope, help);
        }
        let ended = unwind::catch(|| {
            let numbers = std::iter::from_fn(|| self.take()).flatten().map(u64::from);
            let room = whole_room() / u64::from(self.threads);
            let (outcome, ended) = self.run.work(numbers, room, Some(&self.claims), &self.stop);
            self.outcomes.lock().push(outcome);
            ended
        });
        if ended.is_err() {
            self.stop.cancel();
        }
    }

    fn take(&self) -> Option<Range<u32>> {
        let end = |first: u32| first + (self.groups - first).div_ceil(self.threads.saturating_mul(CHUNKS_IN_A_SHARE));
        let first = self.next.fetch_update(Relaxed, Relaxed, |first| (first < self.groups).then(|| end(first))).ok()?;
        Some(first..end(first))
    }
}
