//! A queue's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gpufs_aql::{Fault, Operation, Packet, RawPacket, Ring};
use gpufs_device::{Command, Groups};
use gpufs_shm::spin_until;

use super::Control;
use super::dependency::{Dependencies, Test};
use super::pipeline::{Failure, Pipeline, Run, Signal};
use super::reach::Reach;
use super::translate::{self, Translator, field};
use crate::Port;
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Kernels};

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
    ring: gpufs_aql::Processor,
    translator: Translator,
    pipeline: Pipeline<'a>,
    /// The packet at hand and its index.
    current: Option<(u64, RawPacket)>,
    /// Its signals, until the pipeline has them.
    signals: Vec<Signal>,
}

/// Returns when the queue has stopped and its waiters have been told.
pub fn run(id: u32, ring: Arc<Ring>, port: Arc<Port>, kernels: Arc<Kernels>, control: &Control) {
    let mut processor = Processor {
        control,
        ring: gpufs_aql::Processor::new(ring),
        pipeline: Pipeline::new(&port, control),
        translator: Translator::new(Reach::new(port, kernels)),
        current: None,
        signals: Vec::new(),
    };
    let reason = catch_unwind(AssertUnwindSafe(|| processor.run())).unwrap_or_else(|_| "a bug in gpufs".into());
    processor.stop(id, reason);
}

impl Processor<'_> {
    /// Returns the reason for the stop.
    fn run(&mut self) -> String {
        let mut stop = loop {
            if let Err(stop) = self.step() {
                break stop;
            }
        };
        if matches!(stop, Stop::Refused(_)) {
            stop = self.pipeline.drain().map_or_else(Stop::Device, |()| stop);
        }
        match (stop, self.control.cancelled_as.get()) {
            (_, Some(how)) => (*how).into(),
            (Stop::Refused(cause), _) => format!("packet {}: {cause}", self.current.map_or(0, |(index, _)| index)),
            (Stop::Device(Failure { packets, cause }), _) => match (packets.start, packets.end - 1) {
                (first, last) if first == last => format!("packet {first}: {cause}"),
                (first, last) => format!("packets {first} to {last}: {cause}"),
            },
            (Stop::Ring(Fault::Cancelled), _) => match self.pipeline.timer.stopped() {
                Error::Stopped => "a shader that it ran was stopped".into(),
                overdue => overdue.to_string(),
            },
            (Stop::Ring(fault), _) => fault.to_string(),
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
        self.pipeline.submit()?;
        if !self.pipeline.complete_oldest()? && !self.ring.spin() {
            self.translator.reach.forget();
            self.ring.sleep(&self.control.cancel).map_err(Stop::Ring)?;
        }
        Ok(())
    }

    /// Every packet runs after those before it, with system-wide fences, so the header's choices can only be exceeded.
    fn launch(&mut self, packet: &Packet) -> Result<(), Stop> {
        self.translator.begin_packet();
        let work = self.prepare(packet)?;
        if packet.completion != 0 {
            self.signal("completion_signal", packet.completion, None)?;
        }
        if let Some(dependencies) = self.dependencies(&packet.operation)? {
            self.hold(dependencies, packet.barrier)?;
        }
        Ok(self.pipeline.add(work, &self.translator.footprint, &mut self.signals)?)
    }

    /// The packet's command for the device, if it has one.
    fn prepare(&mut self, packet: &Packet) -> Result<Option<(Command, Option<Run>)>, Stop> {
        let translator = &mut self.translator;
        Ok(match packet.operation {
            Operation::Dispatch { workgroup, grid, kernel, kernarg, .. } => {
                let kernel = translator.reach.kernel(kernel)?;
                let groups = translate::groups(&kernel, workgroup, grid)?;
                Some(self.dispatch(kernel, kernarg, groups)?)
            }
            Operation::DispatchIndirect { counts, kernel, kernarg } => {
                let (kernel, groups) = (translator.reach.kernel(kernel)?, translator.indirect_groups(counts)?);
                Some(self.dispatch(kernel, kernarg, groups)?)
            }
            Operation::Copy { destination, source, size } => Some((translator.copy(destination, source, size)?, None)),
            Operation::Fill { destination, pattern, size } => {
                Some((translator.fill(destination, pattern, size)?, None))
            }
            Operation::WriteMarker { marker, value } => self.signal("marker", marker, Some(value)).map(|()| None)?,
            Operation::BarrierAnd(_) | Operation::BarrierOr(_) | Operation::WaitMarker { .. } => None,
        })
    }

    fn dispatch(&mut self, kernel: Arc<Kernel>, kernarg: u64, groups: Groups) -> Result<(Command, Option<Run>), Stop> {
        // Kernargs that no earlier packet can touch may be read early, which is what lets a batch hold many packets.
        if self.pipeline.may_write(kernarg..kernarg.saturating_add(kernel.kernargs.size)) {
            self.pipeline.drain()?;
        }
        let command = self.translator.dispatch(&kernel, kernarg, groups)?;
        Ok((command, Some(Run::begin(kernel, self.control)?)))
    }

    fn signal(&mut self, name: &'static str, address: u64, value: Option<i64>) -> Result<()> {
        let marker = field(name, self.translator.reach.marker(address))?.surface.marker.clone();
        self.signals.push(Signal { marker, value });
        Ok(())
    }

    fn dependencies(&mut self, operation: &Operation) -> Result<Option<Dependencies>> {
        let mut granted = |name, address| field(name, self.translator.reach.marker(address)).cloned();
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
        let is_ours = dependencies.pending.iter().any(|granted| self.pipeline.will_change(&granted.surface.marker));
        if !barrier
            && !is_ours
            && let Some(outcome) = dependencies.poll()
        {
            return Ok(outcome?);
        }
        self.ring.release();
        self.pipeline.drain()?;
        let outcome = spin_until(None, || dependencies.poll()).unwrap_or_else(|| {
            self.translator.reach.forget();
            dependencies.sleep(self.control)
        });
        Ok(outcome?)
    }

    /// Fails every marker that a packet of this queue was still to change.
    fn stop(self, id: u32, reason: String) {
        let Processor { control, ring, translator, pipeline, current, .. } = self;
        let port = translator.reach.port.clone();
        drop(translator);
        control.cancel.cancel();
        let mut markers = pipeline.abandon();
        let sentence = Error::QueueStopped { id, reason: reason.clone() }.to_string();
        let mut published_reason = control.reason.lock();
        ring.stop(&sentence, |left| {
            let addresses = current.iter().map(|(_, raw)| raw).chain(left).flat_map(Packet::signals);
            markers.extend(addresses.filter_map(|address| port.marker(address).ok()));
            // Once each: a waiter that has been woken may already be using its marker for something else.
            markers.sort_unstable_by_key(Arc::as_ptr);
            markers.dedup_by_key(|marker| Arc::as_ptr(marker));
            markers.drain(..).for_each(|marker| marker.fail(&sentence));
        });
        *published_reason = Some(reason);
        control.stopped.notify_all();
    }
}
