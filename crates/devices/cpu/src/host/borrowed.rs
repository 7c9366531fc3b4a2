//! A caller's own memory, which kernels work on in place.

use gpufs_device::{Error, MIN_BINDING_ALIGNMENT, Memory, Result};
use gpufs_ir::launch::{READABLE_BYTES, Span};

/// It has no padding, so it is itself at least as long as a kernel may read of any span, and is bound from its start.
pub struct Borrowed(Span);

// SAFETY: only kernels follow the pointer, on whichever thread, and the caller of `Context::borrow` vouched for that.
unsafe impl Send for Borrowed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Borrowed {}

impl Borrowed {
    /// `None` if it is too short or is misaligned.
    pub fn new(bytes: *mut [u8]) -> Option<Self> {
        let span = Span { base: bytes.cast(), len: bytes.len() as u64 };
        (span.len >= READABLE_BYTES && (span.base.addr() as u64).is_multiple_of(MIN_BINDING_ALIGNMENT))
            .then_some(Self(span))
    }

    pub fn span(&self, offset: u64, len: u64) -> Result<Span> {
        if offset == 0 && len <= self.0.len { Ok(Span { len, ..self.0 }) } else { Err(refusal()) }
    }
}

fn refusal() -> Error {
    Error::Failed("borrowed memory can only be bound, and only from its start".into())
}

impl Memory for Borrowed {
    fn len(&self) -> u64 {
        self.0.len
    }

    fn read(&self, _offset: u64, _into: &mut [u8]) -> Result<()> {
        Err(refusal())
    }

    fn write(&self, _offset: u64, _data: &[u8]) -> Result<()> {
        Err(refusal())
    }

    fn zero(&self, _offset: u64, _len: u64) -> Result<()> {
        Err(refusal())
    }

    fn resize(&mut self, _len: u64) -> Result<()> {
        Err(refusal())
    }
}
