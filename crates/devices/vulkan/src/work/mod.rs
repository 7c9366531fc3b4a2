//! From commands to submits, and waiting for them.

mod batch;
mod grid;
mod hazards;
mod objects;
mod plan;
mod planner;
mod queues;
mod record;
mod submit;

use std::sync::Arc;

pub use batch::{Backlog, submit};
#[cfg(test)]
pub use plan::{Cursor, Plan};
pub use queues::Queues;
pub use submit::Submit;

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
