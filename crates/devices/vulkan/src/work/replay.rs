//! Telling that a command buffer already holds some steps. Programs submit the same work again and again, such as a model's
//! layers for each token, and recording it takes as long as all else that the server does for it.

use std::any::Any;
use std::sync::{Arc, Weak};

use gpufs_device::Order;

use super::{Counts, Launch, Step};
use crate::memory::Span;

/// All that decides how steps are recorded.
#[derive(PartialEq)]
pub struct Signature(Vec<usize>);

/// What a command buffer holds.
pub struct Recorded {
    pub signature: Signature,
    /// The signature names pipelines and storages by their addresses, which these keep from being used again.
    _named: Vec<Weak<dyn Any + Send + Sync>>,
}

impl Signature {
    /// `None` unless they come from a queue that lets dispatches overlap, and use nothing but the buffers that they bind.
    pub fn of(steps: &[Step]) -> Option<Signature> {
        if !steps.iter().any(|step| matches!(step, Step::Dispatch(launch) if launch.order != Order::Serial)) {
            return None;
        }
        let mut signature = Signature(Vec::with_capacity(48 * steps.len()));
        for step in steps {
            match step {
                Step::Tick => signature.0.push(0),
                Step::Copy { from, to } => {
                    signature.0.push(1);
                    [from, to].into_iter().for_each(|span| signature.add_span(span));
                }
                Step::Fill { to, word } => {
                    signature.0.extend([2, *word as usize]);
                    signature.add_span(to);
                }
                Step::Dispatch(launch) if launch.opaque.is_empty() && !step.follows_addresses() => {
                    signature.add_launch(launch)?;
                }
                _ => return None,
            }
        }
        Some(signature)
    }

    /// The pipeline says how many bindings and push constants follow.
    fn add_launch(&mut self, launch: &Launch) -> Option<()> {
        let Counts::Direct(counts) = launch.counts else { return None };
        self.0.extend([Arc::as_ptr(&launch.pipeline).addr(), launch.order as usize]);
        self.0.extend(counts.map(|count| count as usize));
        self.0.extend(launch.push.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word) as usize));
        for binding in &launch.bindings {
            match binding {
                Some(span) => self.add_span(span),
                None => self.0.push(0),
            }
        }
        Some(())
    }

    fn add_span(&mut self, Span { storage, offset, len }: &Span) {
        self.0.extend([Arc::as_ptr(storage).addr(), storage.is_shared().into(), *offset as usize, *len as usize]);
    }
}

impl Recorded {
    pub fn new(signature: Signature, steps: &[Step]) -> Recorded {
        let mut named = Vec::<Weak<dyn Any + Send + Sync>>::new();
        for step in steps {
            step.each_access(|span, _| named.push(Arc::downgrade(&span.storage) as _));
            if let Step::Dispatch(launch) = step {
                named.push(Arc::downgrade(&launch.pipeline) as _);
            }
        }
        Recorded { signature, _named: named }
    }
}
