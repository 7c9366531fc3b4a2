//! The one way to a device. `r` and a packet each gather their arguments, [`Kernel::dispatch`] makes a command of them,
//! and a [`Batch`] stages, submits, times and counts it.

use std::cell::Cell;
use std::sync::Arc;

use gpufs_device::{Cancel, Command, Descriptor, Dispatch, Groups, Order, Range, Reachable, Resident, Submission};
use gpufs_spirv::Binding;

use crate::Port;
use crate::addresses::AddressTable;
use crate::argument::{self, Argument};
use crate::clock::{Subject, Timer};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::staging::{StagedBatch, WriteSet};

/// A command, and its run if it is a dispatch.
pub(crate) struct Work(pub Command, pub Option<Run>);

/// A dispatch, listed among its shader's runs so that stopping or deleting the shader ends it.
pub(crate) struct Run {
    pub kernel: Arc<Kernel>,
    /// Only if the kernel follows addresses.
    pub table: Option<Arc<AddressTable>>,
    id: usize,
}

impl Drop for Run {
    fn drop(&mut self) {
        // Whoever sees the run end must find its buffers free.
        self.table = None;
        self.kernel.shader.header.activity.leave(self.id);
    }
}

impl Work {
    /// For a packet of a queue that heeds the barrier bit.
    pub fn set_barrier(&mut self, barrier: bool) {
        if let Command::Dispatch(dispatch) = &mut self.0 {
            dispatch.order = if barrier { Order::Barrier } else { Order::Overlap };
        }
    }
}

impl Kernel {
    /// `bind` gives each binding's argument, by its index, and fills in the descriptor of an image or a sampler.
    /// Stopping the shader cancels `cancel`. If the shader has been deleted, the error is `Stopped`.
    pub fn dispatch(
        self: Arc<Self>,
        mut bind: impl FnMut(usize, &Binding, &mut Descriptor) -> Result<Argument>,
        push: Vec<u8>,
        groups: Groups,
        cancel: &Cancel,
    ) -> Result<Work> {
        let (point, kernel) = (self.entry.point(), self.entry.code.clone());
        let (size, uses_bus) = (point.workgroup_size, kernel.uses_bus());
        if let Groups::Items(grid) = groups
            && kernel.has_barriers()
            && (0..3).any(|axis| !grid[axis].is_multiple_of(size[axis]))
        {
            return Err(Error::PartialWorkgroup { grid, size });
        }
        let (mut bindings, mut bus) = (Vec::with_capacity(point.bindings.len()), Reachable::default());
        let (mut descriptors, has_descriptors) = (Vec::new(), point.has_descriptors());
        for (index, used) in point.bindings.iter().enumerate() {
            let mut descriptor = Descriptor::default();
            let argument = bind(index, used, &mut descriptor).and_then(|mut argument| {
                if has_descriptors {
                    descriptors.push(argument::fit(used.kind, &mut argument.range, descriptor)?);
                }
                Ok(argument)
            });
            let Argument { range, address } = argument.map_err(|cause| match cause {
                Error::Unbound(_) | Error::NoPoolChosen(_) => cause,
                cause => Error::BadBinding { slot: used.into(), cause: Box::new(cause) },
            })?;
            let range = match range {
                Some(range) => range,
                None => Range { memory: self.shader.port.context.allocate(0)?, offset: 0, len: 0 },
            };
            bus.extra.extend(
                address
                    .filter(|_| uses_bus && !used.kind.is_opaque())
                    .map(|address| Resident { address, range: range.clone() }),
            );
            bindings.push(range);
        }
        // It may hold a pool's lock, which must not be taken before the space's.
        drop(bind);
        let table = uses_bus.then(|| self.shader.port.addresses.table(&self.shader.port)).transpose()?;
        table.as_ref().inspect(|table| table.add_to(&mut bus));
        let run = Run { id: self.shader.header.activity.enter(cancel.clone()), kernel: self, table };
        let command =
            Command::Dispatch(Dispatch { kernel, bindings, descriptors, bus, push, groups, order: Order::Serial });
        if run.kernel.shader.is_deleted() { Err(Error::Stopped) } else { Ok(Work(command, Some(run))) }
    }
}

/// Commands that go to the device together. After a `wait` that succeeds it is empty, and can be used again.
#[derive(Default)]
pub(crate) struct Batch {
    commands: Vec<Command>,
    staged: Option<StagedBatch>,
    submission: Option<Box<dyn Submission>>,
    writes: WriteSet,
    /// One for each command. They come last, and so end after all else has been dropped.
    runs: Vec<Option<Run>>,
}

impl Batch {
    /// Runs one command to its end.
    pub fn run(work: Work, subject: Subject, port: &Port, cancel: &Cancel) -> Result<()> {
        // A new batch takes a global lock to list its write set.
        thread_local!(static SPARE: Cell<Option<Batch>> = const { Cell::new(None) });
        let (mut batch, timer) = (SPARE.take().unwrap_or_default(), port.clock.timer(subject, cancel));
        batch.push(work);
        if cancel.is_cancelled() {
            return Err(Error::Stopped);
        }
        batch.close();
        batch.submit(port, &timer)?;
        batch.wait(&timer).map(|()| SPARE.set(Some(batch)))
    }

    pub fn push(&mut self, Work(command, run): Work) {
        self.commands.push(command);
        self.runs.push(run);
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// Comes between the last `push` and `submit`. Says whether it is staged, and so must be its thread's only batch
    /// under way.
    pub fn close(&mut self) -> bool {
        self.staged = StagedBatch::of(&mut self.commands, &self.runs, &self.writes);
        self.staged.is_some()
    }

    pub fn submit(&mut self, port: &Port, timer: &Timer) -> Result<()> {
        if !self.commands.is_empty() {
            let commands = std::mem::take(&mut self.commands);
            self.name(timer);
            self.submission = Some(timer.time(commands.len(), |cancel| match self.staged.take() {
                Some(staged) => staged.submit(port, commands, cancel),
                None => port.context.submit(commands, cancel),
            })?);
        }
        Ok(())
    }

    fn name(&self, timer: &Timer) {
        timer.name(self.runs.iter().flatten().next().map(|run| &run.kernel));
    }

    /// As `Submission::poll_unless`.
    pub fn poll_unless(&mut self, has_more: &dyn Fn() -> bool) -> bool {
        self.submission.as_mut().is_none_or(|submission| submission.poll_unless(has_more))
    }

    /// Returns when the device has let go of it. What its kernels logged is kept however it ends.
    pub fn wait(&mut self, timer: &Timer) -> Result<()> {
        let Some(submission) = self.submission.take() else { return Ok(()) };
        self.name(timer);
        let times = timer.time(self.runs.len(), |_| submission.wait());
        self.writes.clear();
        self.runs.iter().flatten().for_each(|run| run.kernel.shader.collect_log(&*run.kernel.entry.code));
        let times = times?;
        timer.count(&times);
        for (run, time) in self.runs.drain(..).zip(times) {
            run.inspect(|run| run.kernel.shader.record_run(time));
        }
        Ok(())
    }
}
