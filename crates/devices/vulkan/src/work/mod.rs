//! From commands to submits, and waiting for them.

mod batch;
mod grid;
mod hazards;
mod images;
mod objects;
mod plan;
mod planner;
mod queues;
mod record;
mod replay;
mod submit;

use std::sync::Arc;

pub use batch::{Backlog, submit};
use gpufs_device::{Charge, Order};
#[cfg(test)]
pub use hazards::Hazards;
#[cfg(test)]
pub use plan::{Cursor, Plan};
pub use queues::Queues;
#[cfg(test)]
pub use replay::Signature;
pub use submit::Submit;

use crate::image::{GpuImage, GpuSampler, View};
use crate::memory::{AddressTable, Span};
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
    /// Puts a new image in the general layout, in which all are used.
    Prepare(Arc<GpuImage>),
    Upload(Transfer),
    Download(Transfer),
    /// Reads the device's clock once all before it has ended.
    Tick,
}

/// An image, and the bytes that it is a copy of.
#[derive(Clone)]
pub struct Transfer {
    pub span: Span,
    pub image: Arc<GpuImage>,
    /// Where each level starts in the span.
    pub offsets: Vec<u64>,
    pub charge: Arc<Charge>,
}

/// What a slot of an image or a sampler has.
#[derive(Default)]
pub struct Opaque {
    pub view: Option<View>,
    pub sampler: Option<Arc<GpuSampler>>,
}

pub struct Launch {
    pub pipeline: Arc<Pipeline>,
    /// `None` binds nothing.
    pub bindings: Vec<Option<Span>>,
    /// One for each of the shader's own bindings, or none if all are buffers.
    pub opaque: Vec<Opaque>,
    /// All that it may read and write by address, if it follows any.
    pub addresses: Option<Arc<AddressTable>>,
    /// As long as the pipeline's layout says.
    pub push: Vec<u8>,
    pub counts: Counts,
    pub order: Order,
}

pub enum Counts {
    Direct([u32; 3]),
    Indirect(Span),
}

impl Step {
    /// Whether it may read and write anything.
    fn follows_addresses(&self) -> bool {
        matches!(self, Step::Dispatch(Launch { addresses: Some(_), .. }))
    }

    /// Calls `visit` with each span, and whether it is written. Of those that addresses lead to, only with the shared.
    fn each_access(&self, mut visit: impl FnMut(&Span, bool)) {
        match self {
            Step::Dispatch(launch) => {
                for (span, slot) in launch.bindings.iter().zip(&launch.pipeline.recipe.slots) {
                    span.iter().for_each(|span| visit(span, slot.writes));
                }
                launch.addresses.iter().flat_map(|table| &table.shared).for_each(|span| visit(span, true));
                if let Counts::Indirect(span) = &launch.counts {
                    visit(span, false);
                }
            }
            Step::Copy { from, to } => {
                visit(from, false);
                visit(to, true);
            }
            Step::Fill { to, .. } => visit(to, true),
            // A copy and its bytes count as one, so that its accesses are ordered too.
            Step::Upload(copy) | Step::Download(copy) => visit(&copy.span, true),
            Step::Prepare(_) | Step::Tick => {}
        }
    }
}
