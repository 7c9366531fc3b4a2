//! Runs a kernel whose workgroups may wait for each other.
//!
//! A GPU keeps many workgroups *resident* at once, and shaders count on that. Here a resident is a coroutine, which
//! takes one workgroup after another and pauses in the loops that may wait. A thread starts with one, and doubles their
//! number whenever none has got to a new workgroup for a while. So there are only as many as the kernel needs.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::host::Buffer;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use gpufs_device::{Account, Charge, Limit, address_space};
use gpufs_ir::launch::{Launch, Pause};

use crate::grid::Chunk;
use crate::program::Program;

/// So many workgroups of a run can be under way at once, memory allowing.
pub const MAX_RESIDENTS: u64 = 1024;
/// After so long with no new workgroup, the one that is waited for may not have started.
const GROW_AFTER: Duration = Duration::from_millis(1);
/// After so long, it may be on a thread that needs this very processor.
const YIELD_AFTER: Duration = Duration::from_micros(50);

/// What the threads of one run share.
pub struct Residents<'a> {
    pub program: &'a Program,
    pub account: &'a Account,
    /// How many more may start, besides each thread's first.
    pub may_start: &'a AtomicU64,
}

/// The stack and the scratch of a resident.
struct Memory {
    stack: DefaultStack,
    scratch: Buffer,
    _charges: [Charge; 2],
}

impl Residents<'_> {
    /// Runs the chunks that `take` gives, until it gives none. The first resident uses `scratch`, and the caller's stack.
    ///
    /// # Safety
    /// As for `Program::run`, with each launch that `launch` makes.
    pub unsafe fn run(&self, launch: &dyn Fn() -> Launch, scratch: *mut u8, take: &dyn Fn() -> Option<Chunk>) {
        let (taken, is_drained) = (Cell::new(0u64), Cell::new(false));
        let work = |scratch: *mut u8, pause: Pause| {
            let chunks = std::iter::from_fn(|| {
                let chunk = take();
                taken.set(taken.get() + 1);
                is_drained.set(chunk.is_none());
                chunk
            });
            // SAFETY: the caller's promise. Each resident has scratch of its own.
            unsafe { self.program.run(launch(), scratch, chunks, pause) }
        };
        let start = || {
            let Memory { stack, scratch, _charges } = self.admit()?;
            let base = scratch.span(0, self.program.scratch_bytes).ok()?.base;
            let body = move |yielder: &Yielder<(), ()>, ()| {
                let _kept = (scratch, _charges);
                work(base, &|| yielder.suspend(()));
            };
            // SAFETY: the coroutine is dropped before this function returns, and so before all that it borrows.
            Some(unsafe { Coroutine::with_stack_unchecked(stack, body) })
        };

        let (others, stall) = (Cell::new(Vec::new()), Cell::new(Stall::new(0)));
        // Gives each of the others a turn, and says whether any is left.
        let round = || {
            let (mut list, mut since) = (others.take(), stall.get());
            list.retain_mut(|other: &mut Coroutine<(), (), ()>| other.resume(()).as_yield().is_some());
            if since.taken != taken.get() {
                since = Stall::new(taken.get());
            } else if since.began.elapsed() > GROW_AFTER && !is_drained.get() {
                let more = list.len() + 1;
                list.extend(std::iter::from_fn(start).take(more));
                since = Stall::new(taken.get());
            } else if since.yielded.elapsed() > YIELD_AFTER {
                thread::yield_now();
                since.yielded = Instant::now();
            }
            let any_left = !list.is_empty();
            others.set(list);
            stall.set(since);
            any_left
        };
        work(scratch, &|| _ = round());
        // A run that is cancelled ends every workgroup, so none is ever left in the middle.
        while round() {}
    }

    /// `None` if there is no room for one more, in which case those that there are go on alone.
    fn admit(&self) -> Option<Memory> {
        let stack_bytes = self.program.stack_bytes;
        let bytes = stack_bytes + self.program.footprint;
        if address_space::room() < bytes + address_space::compiler_stack_bytes() {
            return None;
        }
        // A stack, its guard page and the scratch are a mapping each.
        let _charges = [self.account.overhead(bytes as usize).ok()?, self.account.charge(Limit::Mappings, 3).ok()?];
        self.may_start.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).ok()?;
        let (stack, scratch) = (DefaultStack::new(stack_bytes as usize), Buffer::new(self.program.scratch_bytes));
        Some(Memory { stack: stack.ok()?, scratch: scratch.ok()?, _charges })
    }
}

/// A time in which a thread has got to no new workgroup.
#[derive(Clone, Copy)]
struct Stall {
    /// How many it had taken before.
    taken: u64,
    began: Instant,
    yielded: Instant,
}

impl Stall {
    fn new(taken: u64) -> Stall {
        let now = Instant::now();
        Stall { taken, began: now, yielded: now }
    }
}
