//! A queue's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gpufs_shm::aql::{Fault, Operation, Packet, RawPacket, Ring};
use gpufs_shm::{WaitError, spin_until};

use super::dependency::{Dependencies, Test};
use super::pipeline::{Failure, Pipeline, Signal};
use super::resolver::Resolver;
use super::translate::{self, Translator, field};
use super::{Control, StopReason};
use crate::Port;
use crate::clock::Subject;
use crate::error::{Error, Result};
use crate::kernel::Kernels;
use crate::run::Work;

/// Why a queue stops.
enum Stop {
    /// The packet at hand cannot run. Those before it still can.
    Refused(Error),
    Device(Failure),
    Ring(Fault),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Device(failure)
    }
}

struct Processor<'a> {
    control: &'a Control,
    ring: gpufs_shm::aql::Processor,
    translator: Translator,
    pipeline: Pipeline<'a>,
    /// The packet at hand and its index.
    current: Option<(u64, RawPacket)>,
    /// Its signals, until the pipeline has them.
    signals: Vec<Signal>,
}

/// Returns when the queue has stopped and its waiters have been told.
pub fn run(subject: Subject, ring: Arc<Ring>, port: Arc<Port>, kernels: Arc<Kernels>, control: &Control) {
    let mut processor = Processor {
        control,
        ring: gpufs_shm::aql::Processor::new(ring),
        pipeline: Pipeline::new(subject, &port, control),
        translator: Translator::new(Resolver::new(port, kernels)),
        current: None,
        signals: Vec::new(),
    };
    let reason =
        catch_unwind(AssertUnwindSafe(|| processor.run())).unwrap_or_else(|_| StopReason::new("a bug in gpufs"));
    processor.stop(subject.id, reason);
}

impl Processor<'_> {
    fn run(&mut self) -> StopReason {
        let mut stop = loop {
            if let Err(stop) = self.step() {
                break stop;
            }
        };
        if matches!(stop, Stop::Refused(_)) {
            stop = self.pipeline.drain().map_or_else(Stop::Device, |()| stop);
        }
        match (stop, self.control.cancelled_as.get()) {
            (_, Some(how)) => StopReason::new(how),
            (Stop::Refused(cause), _) => {
                let index = self.current.map_or(0, |(index, _)| index);
                StopReason::at(index..index + 1, &cause)
            }
            (Stop::Device(Failure { packets, cause }), _) => StopReason::at(packets, &cause),
            (Stop::Ring(Fault::Cancelled), _) => match self.pipeline.timer.stopped() {
                Error::Stopped => StopReason::new("a shader that it ran was stopped"),
                overdue => StopReason::new(overdue),
            },
            (Stop::Ring(fault), _) => StopReason::new(fault),
        }
    }

    fn step(&mut self) -> Result<(), Stop> {
        if self.control.cancel.is_cancelled() {
            return Err(Stop::Ring(Fault::Cancelled));
        }
        self.current = self.ring.take();
        if let Some((_, raw)) = &self.current {
            self.launch(&Packet::decode(raw).map_err(Error::BadPacket)?)?;
            self.current = None;
            return Ok(());
        }
        if !self.pipeline.idle(&|| self.ring.has_packet())? && !self.ring.spin() {
            self.translator.resolver.forget();
            self.ring.sleep(&self.control.cancel).map_err(Stop::Ring)?;
        }
        Ok(())
    }

    /// Every packet has system-wide fences, and but for a dispatch that may overlap it runs after those before it.
    fn launch(&mut self, packet: &Packet) -> Result<(), Stop> {
        let mut work = self.prepare(packet)?;
        work.iter_mut().filter(|_| self.control.overlaps).for_each(|work| work.set_barrier(packet.barrier));
        if packet.completion != 0 {
            self.signal("completion_signal", packet.completion, None)?;
        }
        if let Some(dependencies) = self.dependencies(&packet.operation)? {
            self.hold(dependencies, packet.barrier)?;
        }
        Ok(self.pipeline.add(work, &mut self.translator.written, &mut self.signals)?)
    }

    /// The packet's command for the device, if it has one.
    fn prepare(&mut self, packet: &Packet) -> Result<Option<Work>, Stop> {
        let translator = &mut self.translator;
        let (handle, kernarg, groups, kernel) = match packet.operation {
            Operation::Dispatch { workgroup, grid, kernel: handle, kernarg, .. } => {
                let kernel = translator.resolver.kernel(handle)?;
                (handle, kernarg, translate::groups(&kernel, workgroup, grid)?, kernel)
            }
            Operation::DispatchIndirect { counts, kernel: handle, kernarg } => {
                let kernel = translator.resolver.kernel(handle)?;
                (handle, kernarg, translator.indirect_groups(counts)?, kernel)
            }
            Operation::Copy { destination: to, source, size } => return Ok(Some(translator.copy(to, source, size)?)),
            Operation::Fill { destination: to, pattern, size } => return Ok(Some(translator.fill(to, pattern, size)?)),
            Operation::Timestamp { destination } => {
                self.pipeline.drain()?;
                return Ok(translator.timestamp(destination).map(|()| None)?);
            }
            Operation::WriteMarker { marker, value } => {
                return Ok(self.signal("marker", marker, Some(value)).map(|()| None)?);
            }
            Operation::BarrierAnd(_) | Operation::BarrierOr(_) | Operation::WaitMarker { .. } => return Ok(None),
        };
        // Kernargs that no earlier packet can touch may be read early, which is what lets a batch hold many packets.
        if self.pipeline.may_write(kernarg..kernarg.saturating_add(kernel.entry.kernargs.size)) {
            self.pipeline.drain()?;
        }
        match translator.dispatch(kernel, kernarg, groups, &self.control.cancel) {
            Err(Error::Stopped) => Err(Error::NoKernel(handle).into()),
            work => Ok(Some(work?)),
        }
    }

    fn signal(&mut self, name: &'static str, address: u64, value: Option<i64>) -> Result<()> {
        let marker = field(name, self.translator.resolver.marker(address))?.marker().clone();
        self.signals.push(Signal { marker, value });
        Ok(())
    }

    fn dependencies(&mut self, operation: &Operation) -> Result<Option<Dependencies>> {
        let mut granted = |name, address| field(name, self.translator.resolver.marker(address)).cloned();
        Ok(match *operation {
            Operation::BarrierAnd(signals) | Operation::BarrierOr(signals) if signals != [0; 5] => {
                let pending =
                    signals.into_iter().filter(|&address| address != 0).map(|address| granted("dep_signal", address));
                let any = matches!(operation, Operation::BarrierOr(_));
                Some(Dependencies { pending: pending.collect::<Result<_>>()?, any, test: Test::ZERO })
            }
            Operation::WaitMarker { marker, condition, value, mask } => {
                let (pending, test) = (vec![granted("marker", marker)?], Test { condition, value, mask });
                Some(Dependencies { pending, any: false, test })
            }
            _ => None,
        })
    }

    /// Returns when the dependencies are met. If they are already, earlier packets need not complete first.
    fn hold(&mut self, mut dependencies: Dependencies, barrier: bool) -> Result<(), Stop> {
        let is_ours = dependencies.pending.iter().any(|granted| self.pipeline.will_change(granted.marker()));
        if !barrier
            && !is_ours
            && let Some(outcome) = dependencies.poll()
        {
            return Ok(outcome?);
        }
        self.ring.release();
        self.pipeline.drain()?;
        let outcome = spin_until(None, || dependencies.poll()).unwrap_or_else(|| {
            self.translator.resolver.forget();
            dependencies.sleep(self.control)
        });
        Ok(outcome?)
    }

    /// Fails every marker that a packet of this queue was still to change.
    fn stop(self, id: u32, reason: StopReason) {
        let Processor { control, ring, translator, pipeline, current, .. } = self;
        let port = translator.resolver.port.clone();
        drop(translator);
        control.cancel.cancel();
        let mut markers = pipeline.abandon();
        let sentence = Error::QueueStopped { id, reason: reason.clone() }.to_string();
        let failure = if reason.is_finding { WaitError::Finding(sentence) } else { WaitError::Failed(sentence) };
        let mut published_reason = control.reason.lock();
        ring.stop(&failure, |left| {
            let addresses = current.iter().map(|(_, raw)| raw).chain(left).flat_map(Packet::signals);
            markers.extend(addresses.filter_map(|address| port.marker(address).ok()));
            // Once each: a waiter that has been woken may already be using its marker for something else.
            markers.sort_unstable_by_key(Arc::as_ptr);
            markers.dedup_by_key(|marker| Arc::as_ptr(marker));
            markers.drain(..).for_each(|marker| marker.fail(&failure));
        });
        *published_reason = Some(reason);
        control.stopped.notify_all();
    }
}
