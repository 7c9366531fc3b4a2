//! Buffers: device memory that is either a plain, growing file or of a fixed size.

use std::sync::Arc;

use gpufs_device::{Memory, Range};
use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::contents::{Contents, available};
use crate::error::{Error, Result, check_size};
use crate::object::Header;

pub struct Buffer {
    pub(crate) header: Header,
    max_bytes: u64,
    /// `None` once deleted. Reads and writes share the lock; only a change of size takes it alone.
    state: RwLock<Option<State>>,
}

struct State {
    /// Only runs clone it, so it is in use exactly when it is shared.
    memory: Arc<dyn Memory>,
    fixed: bool,
    placement: Placement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Wherever is fastest for the device.
    Device,
    Host,
}

/// A part of a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: u64,
    pub len: u64,
}

pub struct BufferStatus {
    pub size: u64,
    pub fixed: bool,
    pub placement: Placement,
}

impl Buffer {
    pub(crate) fn new(
        header: Header,
        memory: Arc<dyn Memory>,
        fixed: bool,
        placement: Placement,
        max_bytes: u64,
    ) -> Self {
        Self { header, max_bytes, state: RwLock::new(Some(State { memory, fixed, placement })) }
    }

    pub fn status(&self) -> Result<BufferStatus> {
        let state = self.state()?;
        Ok(BufferStatus { size: state.memory.len(), fixed: state.fixed, placement: state.placement })
    }

    /// Sets the size, keeping what fits of the contents. Writes and truncation no longer change it.
    pub fn fix_size(&self, size: u64) -> Result<()> {
        let mut state = self.state_mut()?;
        self.resize(&mut state, size)?;
        state.fixed = true;
        Ok(())
    }

    /// The memory of a span, or of the whole buffer. While it is held the buffer cannot be resized.
    pub(crate) fn range(&self, span: Option<Span>) -> Result<Range> {
        let state = self.state()?;
        let Span { offset, len } = self.locate(&state, span)?;
        Ok(Range { memory: state.memory.clone(), offset, len })
    }

    pub(crate) fn check_span(&self, span: Option<Span>) -> Result<()> {
        self.locate(&*self.state()?, span).map(drop)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.state.read().is_none()
    }

    pub(crate) fn destroy(&self) {
        let _freed_after_unlocking = self.state.write().take();
    }

    fn state(&self) -> Result<MappedRwLockReadGuard<'_, State>> {
        RwLockReadGuard::try_map(self.state.read(), Option::as_ref).map_err(|_| self.header.deleted())
    }

    fn state_mut(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        RwLockWriteGuard::try_map(self.state.write(), Option::as_mut).map_err(|_| self.header.deleted())
    }

    fn locate(&self, state: &State, span: Option<Span>) -> Result<Span> {
        let size = state.memory.len();
        let Span { offset, len } = span.unwrap_or(Span { offset: 0, len: size });
        if offset.checked_add(len).is_none_or(|end| end > size) {
            return Err(Error::OutOfRange { id: self.header.id, offset, len, size });
        }
        Ok(Span { offset, len })
    }

    fn resize(&self, state: &mut State, size: u64) -> Result<()> {
        if size == state.memory.len() {
            return Ok(());
        }
        check_size("a buffer", size, self.max_bytes)?;
        Ok(Arc::get_mut(&mut state.memory).ok_or(Error::InUse(self.header.id))?.resize(size)?)
    }

    fn grow_to(&self, state: &mut State, wanted: u64) -> Result<()> {
        let size = state.memory.len();
        if state.fixed && wanted > size {
            return Err(Error::PastFixedSize { id: self.header.id, size, wanted });
        }
        self.resize(state, size.max(wanted))
    }
}

impl Contents for Buffer {
    fn size(&self) -> Result<u64> {
        Ok(self.state()?.memory.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let state = self.state()?;
        let count = available(state.memory.len(), offset, into.len());
        if count > 0 {
            state.memory.read(offset, &mut into[..count])?;
        }
        Ok(count)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let state = self.state()?;
        if data.is_empty() {
            return Ok(());
        }
        let end = offset.saturating_add(data.len() as u64);
        if end <= state.memory.len() {
            return Ok(state.memory.write(offset, data)?);
        }
        drop(state);
        let mut state = self.state_mut()?;
        self.grow_to(&mut state, end)?;
        Ok(state.memory.write(offset, data)?)
    }

    /// A buffer with a fixed size keeps it, and is zeroed from `len` on.
    fn truncate(&self, len: u64) -> Result<()> {
        let mut state = self.state_mut()?;
        let size = state.memory.len();
        if len >= size {
            self.grow_to(&mut state, len)
        } else if state.fixed {
            Ok(state.memory.zero(len, size - len)?)
        } else {
            self.resize(&mut state, len)
        }
    }
}
