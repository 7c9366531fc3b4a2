//! From commands to one submit, and waiting for it.

mod flight;
mod hazards;
mod lane;
mod plan;
mod record;
mod slate;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use flight::Flight;
use gpufs_device::{Cancel, Command, Error, Result, Submission};
pub use lane::Lane;
use plan::Plan;

use crate::gpu::Gpu;
use crate::memory::Span;
use crate::shader::Pipeline;

/// Below this, a copy costs less in line with the shaders than on the copy engine.
pub const WORTH_THE_COPY_ENGINE: u64 = 1 << 20;

/// One Vulkan command, checked.
pub enum Step {
    Dispatch(Launch),
    Copy {
        from: Span,
        to: Span,
    },
    Fill {
        to: Span,
        word: u32,
    },
    /// Reads the device's clock once all before it has ended.
    Tick,
}

pub struct Launch {
    pub pipeline: Arc<Pipeline>,
    /// `None` binds nothing.
    pub bindings: Vec<Option<Span>>,
    /// As long as the pipeline's layout says.
    pub push: Vec<u8>,
    pub counts: Counts,
}

pub enum Counts {
    Direct([u32; 3]),
    Indirect(Span),
}

impl Step {
    /// Calls `visit` with each span, and whether it is written.
    fn each_access(&self, mut visit: impl FnMut(&Span, bool)) {
        match self {
            Step::Dispatch(launch) => {
                for (span, slot) in launch.bindings.iter().zip(&launch.pipeline.recipe.slots) {
                    span.iter().for_each(|span| visit(span, slot.writes));
                }
                if let Counts::Indirect(span) = &launch.counts {
                    visit(span, false);
                }
            }
            Step::Copy { from, to } => {
                visit(from, false);
                visit(to, true);
            }
            Step::Fill { to, .. } => visit(to, true),
            Step::Tick => {}
        }
    }
}

struct Batch {
    plan: Plan,
    progress: Progress,
    cancel: Cancel,
    /// Held so that the engine sees their buffers as in use.
    _commands: Vec<Command>,
}

enum Progress {
    UnderWay(Flight, Instant),
    Ended(Duration),
}

pub fn submit(gpu: &Gpu, commands: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
    if cancel.is_cancelled() {
        return Err(Error::Cancelled);
    }
    let (plan, mut steps, refusal) = Plan::new(gpu, &commands);
    let start = Instant::now();
    let progress = if steps.is_empty() {
        Progress::Ended(Duration::ZERO)
    } else if suits_copy_engine(gpu, &steps) {
        // Nothing orders the two engines, so this ends before the thread can submit more.
        steps.retain(|step| !matches!(step, Step::Tick));
        gpu.transfer.start(steps)?.wait(cancel)?;
        Progress::Ended(start.elapsed())
    } else {
        Progress::UnderWay(gpu.compute.start(steps)?, start)
    };
    let batch = Box::new(Batch { plan, progress, cancel: cancel.clone(), _commands: commands });
    if let Some(refusal) = refusal {
        // Were it told only at the wait, the next batch would be running by then.
        return batch.wait().and(Err(refusal));
    }
    Ok(batch)
}

/// Whether the steps only move many bytes over the bus, and follow nothing that is still under way.
fn suits_copy_engine(gpu: &Gpu, steps: &[Step]) -> bool {
    let bytes = steps.iter().map(|step| match step {
        Step::Copy { from, to } if from.storage.on_host != to.storage.on_host => Some(to.len),
        Step::Tick => Some(0),
        _ => None,
    });
    !Arc::ptr_eq(&gpu.transfer, &gpu.compute)
        && bytes.sum::<Option<u64>>().is_some_and(|bytes| bytes >= WORTH_THE_COPY_ENGINE)
        && !gpu.compute.serves_this_thread()
}

impl Submission for Batch {
    fn wait(self: Box<Self>) -> Result<Vec<Duration>> {
        match self.progress {
            Progress::Ended(elapsed) => self.plan.outcome(None, elapsed),
            Progress::UnderWay(mut flight, start) => {
                flight.wait(&self.cancel)?;
                self.plan.outcome(flight.laps()?, start.elapsed())
            }
        }
    }
}
