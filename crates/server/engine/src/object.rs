//! What all objects have in common.

use std::sync::Arc;

use gpufs_limits::Charge;

use crate::activity::Activity;
use crate::queue::Control;
use crate::{Buffer, Channel, Error, Queue, Shader};

#[derive(Clone)]
pub enum Object {
    Buffer(Arc<Buffer>),
    Shader(Arc<Shader>),
    Queue(Arc<Queue>),
    Channel(Arc<Channel>),
}

pub(crate) struct Header {
    pub kind: &'static str,
    pub id: u32,
    pub serial: u64,
    pub activity: Activity,
    pub _charge: Charge,
}

impl Header {
    pub fn deleted(&self) -> Error {
        Error::Deleted { kind: self.kind, id: self.id }
    }
}

impl Object {
    /// `buffer`, `shader`, `queue` or `channel`.
    pub fn kind(&self) -> &'static str {
        self.header().kind
    }

    pub fn id(&self) -> u32 {
        self.header().id
    }

    /// Unlike the id, never given to another object of the space. Not 0.
    pub fn serial(&self) -> u64 {
        self.header().serial
    }

    pub fn is_deleted(&self) -> bool {
        match self {
            Self::Buffer(buffer) => buffer.is_deleted(),
            Self::Shader(shader) => shader.is_deleted(),
            Self::Queue(queue) => queue.is_deleted(),
            Self::Channel(channel) => channel.is_deleted(),
        }
    }

    pub fn check_alive(&self) -> Result<(), Error> {
        if self.is_deleted() { Err(self.header().deleted()) } else { Ok(()) }
    }

    /// Cancels the object's runs, or stops a queue for good. They end soon after; `settle` waits for that.
    pub fn stop(&self) {
        if let Self::Shader(shader) = self {
            shader.compiling.stop();
        }
        self.control().inspect(|control| control.stop("by a 'stop' command"));
        self.header().activity.stop();
    }

    /// Waits, for a bounded time, until the runs that were cancelled have let go of their buffers.
    pub fn settle(&self) {
        self.control().and_then(Control::settle);
        self.header().activity.settle();
    }

    pub(crate) fn header(&self) -> &Header {
        match self {
            Self::Buffer(buffer) => &buffer.header,
            Self::Shader(shader) => &shader.header,
            Self::Queue(queue) => &queue.header,
            Self::Channel(channel) => &channel.header,
        }
    }

    /// That of a queue, which a channel counts as.
    pub(crate) fn control(&self) -> Option<&Control> {
        match self {
            Self::Buffer(_) | Self::Shader(_) => None,
            Self::Queue(queue) => Some(queue.control()),
            Self::Channel(channel) => Some(channel.control()),
        }
    }

    /// Frees its contents, and then cancels its runs: in that order, no run can start unseen in between.
    pub(crate) fn destroy(&self) {
        match self {
            Self::Buffer(buffer) => buffer.destroy(),
            Self::Shader(shader) => shader.destroy(),
            Self::Queue(queue) => queue.destroy(),
            Self::Channel(channel) => channel.destroy(),
        }
        self.stop();
    }
}
