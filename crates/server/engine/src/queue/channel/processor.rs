//! A channel's thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use gpufs_device::Command;
use gpufs_shm::aql::{Operation, Packet};
use gpufs_wire::BackendType;
use gpufs_wire::channel::{Event, PIECE_BYTES, Request, decode, encode};

use super::Shared;
use super::buffers::Buffers;
use super::kernels::Kernels;
use crate::clock::Subject;
use crate::error::{Error, Result, check_count};
use crate::queue::StopReason;
use crate::queue::pipeline::{Failure, Pipeline};
use crate::queue::resolver::Resolver;
use crate::queue::translate::{self, Translator, field};
use crate::run::Work;
use crate::{DeviceError, Placement, Port, Space};

/// Fetches and reports that may wait for their packets. With more, the channel completes those first.
const MAX_OWED: usize = 1 << 14;

/// So many commands go to the device at the end of a write, even if more have come. The client's submits are its writes, so the
/// same work then makes the same batches.
const WORTH_A_BATCH: usize = 12;

struct Processor<'a> {
    shared: &'a Shared,
    translator: Translator,
    pipeline: Pipeline<'a>,
    buffers: Buffers,
    kernels: Kernels,
    is_checker: bool,
    is_gpu: bool,
    packets: u64,
    /// Each with the number of packets that must complete first.
    owed: VecDeque<(u64, Owed)>,
    events: Events<'a>,
}

enum Owed {
    Bytes { addresses: Range<u64>, only_changes: bool },
    Report,
}

/// Those that are still to go to the outbox.
struct Events<'a> {
    shared: &'a Shared,
    bytes: Vec<u8>,
}

impl Events<'_> {
    fn push(&mut self, event: Event) {
        encode(&event, &mut self.bytes);
        if self.bytes.len() >= 2 * PIECE_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if !self.bytes.is_empty() {
            self.shared.outbox.push(&mut self.bytes, &self.shared.control.cancel);
        }
    }

    fn answer(&mut self, failure: Option<&gpufs_wire::Error>) {
        self.push(Event::Answer(failure.map(|error| (error.errno, &*error.message))));
        self.flush();
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.cause
    }
}

/// Returns when the channel has stopped, and all that it made has been deleted.
pub fn run(subject: Subject, space: Weak<Space>, port: Arc<Port>, shared: &Arc<Shared>) -> StopReason {
    let (control, theirs) = (&shared.control, shared.clone());
    let _watch = control.cancel.watch(move || theirs.outbox.wake());
    let mut processor = Processor {
        shared,
        pipeline: Pipeline::new(subject, &port, control),
        buffers: Buffers::new(space.clone(), shared.addresses.clone()),
        kernels: Kernels::new(space, &control.cancel),
        is_checker: port.device.backend_type == BackendType::Checker,
        is_gpu: port.device.is_gpu(),
        translator: Translator::new(Resolver::new(port, Arc::default())),
        packets: 0,
        owed: VecDeque::new(),
        events: Events { shared, bytes: Vec::new() },
    };
    let run = || std::iter::repeat_with(|| processor.step()).find_map(Result::err).map(StopReason::new);
    let reason =
        catch_unwind(AssertUnwindSafe(run)).ok().flatten().unwrap_or_else(|| StopReason::new("a bug in gpufs"));
    let reason = control.cancelled_as.get().map_or(reason, StopReason::new);
    processor.events.flush();
    control.cancel.cancel();
    processor.pipeline.abandon();
    reason
}

impl Processor<'_> {
    fn step(&mut self) -> Result<()> {
        let Shared { control, inbox, .. } = self.shared;
        if control.cancel.is_cancelled() {
            return Err(self.pipeline.timer.stopped());
        }
        if let Some(requests) = inbox.pop() {
            let mut rest = &requests[..];
            while !rest.is_empty() && !control.cancel.is_cancelled() {
                self.handle(decode(&mut rest).map_err(Error::Protocol)?)?;
                self.deliver()?;
            }
            inbox.recycle(requests);
            if self.pipeline.gathered() >= WORTH_A_BATCH {
                self.pipeline.submit()?;
            }
        } else if self.pipeline.idle(&|| inbox.has_any())? {
            self.deliver()?;
        } else {
            self.translator.resolver.forget();
            inbox.wait(&control.cancel);
        }
        Ok(())
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Allocate { address, len, is_host, answer } => {
                self.pipeline.submit()?;
                match self.buffers.allocate(address, len, if is_host { Placement::Host } else { Placement::Device }) {
                    outcome if answer => self.events.answer(outcome.err().map(Into::into).as_ref()),
                    outcome => outcome.map_err(|cause| Error::NoAllocation { len, cause: cause.into() })?,
                }
            }
            Request::Free { address } => self.complete(self.packets).and_then(|()| self.buffers.free(address))?,
            Request::Module { kernel, bytes } => self.kernels.append(kernel, bytes)?,
            Request::Compile { kernel, recipe, answer } => {
                self.kernels.compile(kernel, recipe)?;
                if answer {
                    self.complete(self.packets)?;
                    self.events.answer(self.kernels.outcome(kernel)?.as_ref().err());
                }
            }
            Request::Release { kernel } => self.complete(self.packets).and_then(|()| self.kernels.release(kernel))?,
            Request::Packet { packet, data } => {
                let raw = packet.try_into().map_err(|_| Error::NotForChannel)?;
                self.launch(Packet::decode(raw).map_err(Error::BadPacket)?, data)?;
            }
            Request::Write { after, changes } => self.complete(after).and_then(|()| self.buffers.write(changes))?,
            Request::Track { address } => self.complete(self.packets).and_then(|()| self.buffers.track(address))?,
            Request::Fetch { address, len, only_changes } => {
                self.owe(Owed::Bytes { addresses: address..address.saturating_add(len), only_changes })?;
            }
            Request::Report => {
                self.pipeline.submit()?;
                if self.is_gpu && matches!(self.owed.back(), Some((_, Owed::Bytes { .. }))) {
                    self.shared.outbox.expect();
                }
                self.owe(Owed::Report)?;
            }
        }
        Ok(())
    }

    fn launch(&mut self, packet: Packet, data: &[u8]) -> Result<()> {
        let mut work = self.prepare(packet, data)?;
        work.iter_mut().for_each(|work| work.set_barrier(packet.barrier));
        self.packets += 1;
        let outcome = self.pipeline.add(work, &mut self.translator.written, &mut Vec::new());
        match packet.operation {
            Operation::Dispatch { kernel, .. } | Operation::DispatchIndirect { kernel, .. } if self.is_checker => {
                let outcome = outcome.and_then(|()| self.pipeline.drain());
                self.kernels.take_log(kernel)?.iter().for_each(|line| self.events.push(Event::Log(line)));
                match outcome {
                    // The dispatch has run to its end, and the log tells of the finding.
                    Err(Failure { cause: Error::Device(DeviceError::Finding(_)), .. }) => self.pipeline.forgive(),
                    outcome => outcome?,
                }
            }
            _ => outcome?,
        }
        Ok(())
    }

    /// The packet's command for the device, if it has one.
    fn prepare(&mut self, packet: Packet, data: &[u8]) -> Result<Option<Work>> {
        let (groups, kernel) = match packet.operation {
            _ if packet.completion != 0 => return Err(Error::NotForChannel),
            Operation::Dispatch { workgroup, grid, kernel, .. } => {
                let kernel = self.kernel(kernel)?;
                (translate::groups(&kernel, workgroup, grid)?, kernel)
            }
            Operation::DispatchIndirect { counts, kernel, .. } => {
                (self.translator.indirect_groups(counts)?, self.kernel(kernel)?)
            }
            Operation::Copy { destination, source, size } if data.is_empty() => {
                return self.translator.copy(destination, source, size).map(Some);
            }
            Operation::Copy { destination, size, .. } => {
                check_count("bytes in a copy", size, data.len() as u64)?;
                if self.buffers.would_wrap(size as usize) {
                    self.complete(self.packets)?;
                }
                let to = field("destination", self.translator.resolver.range(destination, size))?;
                return Ok(Some(Work(Command::Copy { from: self.buffers.stage(&data[..size as usize])?, to }, None)));
            }
            Operation::Fill { destination, pattern, size } => {
                return self.translator.fill(destination, pattern, size).map(Some);
            }
            Operation::Timestamp { destination } => {
                self.complete(self.packets)?;
                return self.translator.timestamp(destination).map(|()| None);
            }
            _ => return Err(Error::NotForChannel),
        };
        self.translator.dispatch_with(kernel, data, groups, &self.shared.control.cancel).map(Some)
    }

    fn kernel(&mut self, handle: u64) -> Result<Arc<crate::kernel::Kernel>> {
        if !self.kernels.is_ready(handle) {
            self.complete(self.packets)?;
        }
        self.kernels.get(handle)
    }

    fn owe(&mut self, owed: Owed) -> Result<()> {
        self.owed.push_back((self.packets, owed));
        if self.owed.len() >= MAX_OWED { self.complete(self.packets) } else { Ok(()) }
    }

    /// Returns when that many packets have completed, and the client is being sent what they wrote.
    fn complete(&mut self, packets: u64) -> Result<()> {
        while self.pipeline.complete_towards(packets)? {
            self.deliver()?;
        }
        self.deliver()
    }

    fn deliver(&mut self) -> Result<()> {
        let completed = self.shared.control.completed.load(Relaxed);
        while self.owed.front().is_some_and(|(packets, _)| *packets <= completed) {
            match self.owed.pop_front().map(|(_, owed)| owed) {
                Some(Owed::Bytes { addresses, only_changes }) => {
                    self.buffers.fetch(addresses, only_changes, |changes| self.events.push(Event::Changes(changes)))?;
                }
                _ => {
                    self.events.push(Event::Reached);
                    self.events.flush();
                }
            }
        }
        Ok(())
    }
}
