//! Markers, mapped or through their files.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::client::{Cancel, File, Step};

use crate::error::Outcome;
use crate::session::{Object, region, unexpected};
use crate::{Result, Watch};

/// A signed 64-bit word that says "this is ready". Clones are the same marker, and keep its buffer alive.
///
/// All that was written before a marker was set is visible after a wait that sees the value. Unless the server is
/// across a network, a marker is shared memory, and only falling asleep or waking a sleeper enters the kernel.
#[derive(Clone)]
pub struct Marker(Arc<Inner>);

struct Inner {
    access: Access,
    address: u64,
    object: Arc<Object>,
}

enum Access {
    Mapped(gpufs_shm::Marker),
    File(Box<dyn File>),
}

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Condition {
    /// The marker is this or more: the usual wait, for values that only rise.
    AtLeast(i64),
    /// The marker is less than this.
    Below(i64),
    /// The marker is this. A value that it holds only briefly may be missed.
    Equal(i64),
    /// The marker is anything else.
    NotEqual(i64),
}

impl Condition {
    #[inline]
    pub(crate) fn parts(self) -> (gpufs_shm::Condition, i64) {
        match self {
            Self::AtLeast(value) => (gpufs_shm::Condition::Ge, value),
            Self::Below(value) => (gpufs_shm::Condition::Lt, value),
            Self::Equal(value) => (gpufs_shm::Condition::Eq, value),
            Self::NotEqual(value) => (gpufs_shm::Condition::Ne, value),
        }
    }

    fn command(self, timeout: Option<Duration>) -> String {
        let (name, value) = match self {
            Self::AtLeast(value) => ("ge", value),
            Self::Below(value) => ("lt", value),
            Self::Equal(value) => ("eq", value),
            Self::NotEqual(value) => ("ne", value),
        };
        match timeout.and_then(|timeout| u32::try_from(timeout.as_nanos().div_ceil(1_000_000)).ok()) {
            Some(milliseconds) => format!("wait {name} {value} {milliseconds}"),
            None => format!("wait {name} {value}"),
        }
    }
}

#[inline]
pub(crate) fn deadline(timeout: Option<Duration>) -> Option<Instant> {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}

impl Marker {
    pub(crate) fn open(object: &Arc<Object>, address: u64) -> Result<Self> {
        let file = object.directory.open("marker")?;
        let mapped = region(&*file)?.map(|(region, _)| gpufs_shm::Marker::in_region(region)).transpose().lift()?;
        Ok(Self(Arc::new(Inner {
            access: mapped.map_or(Access::File(file), Access::Mapped),
            address,
            object: object.clone(),
        })))
    }

    /// One that the server knows nothing of.
    pub(crate) fn private(marker: gpufs_shm::Marker, address: u64, object: &Arc<Object>) -> Self {
        Self(Arc::new(Inner { access: Access::Mapped(marker), address, object: object.clone() }))
    }

    /// Its bus address, which is also its handle as a signal in a packet.
    #[inline]
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// What it holds now.
    #[inline]
    pub fn get(&self) -> Result<i64> {
        match &self.0.access {
            Access::Mapped(marker) => Ok(marker.load()),
            Access::File(file) => {
                let mut text = [0; 32];
                let len = file.read(0, &mut text, &Cancel::new()).lift()?;
                let text = String::from_utf8_lossy(&text[..len]);
                text.trim().parse().map_err(|_| unexpected(&text))
            }
        }
    }

    /// Stores a value, and wakes those who wait for it.
    #[inline]
    pub fn set(&self, value: i64) -> Result<()> {
        match &self.0.access {
            Access::Mapped(marker) => marker.store(value),
            Access::File(file) => file.write(0, format!("{value}\n").as_bytes(), &Cancel::new()).lift()?,
        }
        Ok(())
    }

    /// Waits until the condition holds: with no timeout for as long as that takes, and with zero not at all.
    ///
    /// It fails if the time passes, the buffer is deleted or evicted, a queue that was to change the marker stops, or
    /// the server goes away.
    #[inline]
    pub fn wait(&self, condition: Condition, timeout: Option<Duration>) -> Result<()> {
        self.wait_until(condition, timeout, &self.0.object.session.gone)
    }

    /// Starts a wait whose end makes a descriptor readable, for `poll` and event loops.
    pub fn watch(&self, condition: Condition) -> Result<Watch> {
        Watch::start(self.clone(), condition)
    }

    #[inline]
    pub(crate) fn wait_until(&self, condition: Condition, timeout: Option<Duration>, cancel: &Cancel) -> Result<()> {
        let (comparison, value) = condition.parts();
        match &self.0.access {
            Access::Mapped(marker) => marker
                .wait(comparison, value, deadline(timeout), cancel)
                .map(drop)
                .lift()
                .map_err(|error| self.0.object.session.explain(error)),
            Access::File(_) => self.wait_by_file(&[], condition, timeout, cancel),
        }
    }

    /// The wait begins only if the steps succeed.
    pub(crate) fn wait_by_file(
        &self,
        steps: &[Step],
        condition: Condition,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<()> {
        let reply = self.0.object.directory.command_after(steps, &condition.command(timeout), cancel);
        reply.map(drop).or_else(|error| self.0.object.session.check_alive().and(Err(error.of_queue())))
    }

    /// For our Vulkan driver, which waits for several at once.
    #[doc(hidden)]
    #[inline]
    pub fn mapped(&self) -> Option<&gpufs_shm::Marker> {
        if let Access::Mapped(marker) = &self.0.access { Some(marker) } else { None }
    }

    #[inline]
    pub(crate) fn object(&self) -> &Arc<Object> {
        &self.0.object
    }
}

impl fmt::Debug for Marker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Marker").field("buffer", &self.0.object).finish_non_exhaustive()
    }
}
