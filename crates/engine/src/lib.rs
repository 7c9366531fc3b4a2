//! Buffers, shaders, pools, runs and queues, for each user and device.
//!
//! [`Engine::space`] gives a user's [`Space`] on a device. All else is reached from it, so every call is some user's.
//!
//! Callers hold objects, not ids. Deleting an object frees its id and its memory at once, and leaves a husk that
//! answers [`Error::Deleted`]; a pool or shader that still points at a husk counts as unbound.
//!
//! No lock is held while a module is parsed, compiled or run. Locks nest in one order: space, kernels, shader, pool,
//! buffer, and then the bus or a surface on it.

mod activity;
mod buffer;
mod bus;
mod contents;
mod error;
mod ids;
mod job;
mod kernel;
pub mod limits;
mod log;
mod object;
mod pool;
mod port;
mod queue;
mod shader;
mod source;
mod space;
mod staging;
mod storage;
mod surface;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

pub use buffer::{Buffer, BufferStatus, BusStatus, Placement, Span, WindowStatus};
pub use bus::Addresses;
use bus::Bus;
pub use contents::Contents;
pub use error::{Error, Result, Slot};
pub use gpufs_aql::{MAX_PACKETS, PACKET_BYTES};
use gpufs_device::Device;
pub use gpufs_device::{Cancel, Error as DeviceError, Info as DeviceInfo};
pub use gpufs_shm::Condition;
pub use job::{Grid, Job};
pub use kernel::KernargLayout;
pub use object::Object;
use parking_lot::Mutex;
pub use pool::{Pool, SetStatus};
pub use port::{Port, Route};
pub use queue::{DEFAULT_QUEUE_PACKETS, Queue, QueueStatus};
pub use shader::{Shader, ShaderStatus, Timings};
pub use source::Constant;
pub use space::{Space, Usage};
pub use storage::{Shared, Sharing};

/// Whoever makes a call. Users share nothing but what they put on the bus for each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct User(Arc<str>);

impl User {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct Engine {
    devices: Vec<Arc<dyn Device>>,
    bus: Arc<Bus>,
    /// By user and index into `devices`.
    spaces: Mutex<HashMap<(User, usize), Arc<Space>>>,
}

impl Engine {
    /// The first device is the default.
    pub fn new(devices: Vec<Arc<dyn Device>>) -> Self {
        Self { devices, bus: Arc::default(), spaces: Mutex::default() }
    }

    pub fn devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices.iter().map(|device| device.info())
    }

    /// The user's objects on the named device, or on the default one. The first call opens the device for them.
    pub fn space(&self, user: &User, device: Option<&str>) -> Result<Arc<Space>> {
        let index =
            self.devices().position(|info| device.is_none_or(|name| info.is_called(name))).ok_or_else(|| {
                let known = self.devices().map(|info| info.name.clone()).collect();
                Error::NoDevice { name: device.unwrap_or_default().into(), known }
            })?;
        let key = (user.clone(), index);
        if let Some(space) = self.spaces.lock().get(&key) {
            return Ok(space.clone());
        }
        // Opening a GPU is slow, so it happens outside the lock. If two calls race, the first to finish wins.
        let space = Arc::new(Space::open(user.clone(), &*self.devices[index], self.bus.clone())?);
        let join = || {
            self.bus.join(&space);
            space
        };
        Ok(self.spaces.lock().entry(key).or_insert_with(join).clone())
    }
}
