//! A buffer's bytes.

use std::os::fd::IntoRawFd;

use gpufs_library::{Buffer, Slice};
use pyo3::ffi::{PyBUF_SIMPLE, PyBUF_WRITABLE};
use pyo3::prelude::*;

use crate::bytes::borrow;
use crate::error::{detached, exception};
use crate::marker::Marker;
use crate::owned::Owned;

/// A shorter copy is over before another thread could take the GIL.
const BRIEF_BYTES: usize = 64 << 10;

/// The size, the surface and the marker.
pub type Address = (u64, u64, u64);

/// A buffer, an offset and a size.
pub type Span<'py> = (Bound<'py, Memory>, usize, usize);

pub fn slice<'a>((memory, offset, size): &'a Span) -> PyResult<Slice<'a>> {
    memory.get().0.slice(*offset..offset.saturating_add(*size)).map_err(exception)
}

/// The address of its buffer's marker, which all parts and windows of that buffer share.
pub fn identity((memory, ..): &Span) -> u64 {
    memory.get().0.bus_address().marker
}

#[pyclass(frozen, module = "gpufs._native")]
pub struct Memory(pub Owned<Buffer<u8>>);

impl Memory {
    fn transfer(
        &self,
        py: Python,
        size: usize,
        copy: impl FnOnce() -> gpufs_library::Result<()> + Send,
    ) -> PyResult<()> {
        if size <= BRIEF_BYTES && self.0.mapped().is_some() { copy().map_err(exception) } else { detached(py, copy) }
    }
}

#[pymethods]
impl Memory {
    fn address(&self) -> Address {
        let address = self.0.bus_address();
        (address.size, address.surface, address.marker)
    }

    /// Where it is mapped, for as long as this object lives.
    fn pointer(&self) -> Option<usize> {
        self.0.mapped().map(|cells| cells.as_ptr().expose_provenance())
    }

    fn write(&self, offset: usize, source: &Bound<PyAny>) -> PyResult<()> {
        borrow(source, PyBUF_SIMPLE, |bytes| {
            // SAFETY: they are lent for this call. They are only copied, so a writer on another thread can but mix them.
            let bytes = unsafe { &*bytes };
            self.transfer(source.py(), bytes.len(), || self.0.write(offset, bytes))
        })?
    }

    fn read(&self, offset: usize, destination: &Bound<PyAny>) -> PyResult<()> {
        borrow(destination, PyBUF_WRITABLE, |bytes| {
            // SAFETY: as in `write`, and they were lent for writing.
            let bytes = unsafe { &mut *bytes };
            self.transfer(destination.py(), bytes.len(), || self.0.read(offset, bytes))
        })?
    }

    fn prepare_for_fork(&self, py: Python) -> PyResult<()> {
        detached(py, || self.0.prepare_for_fork())
    }

    fn marker(&self, py: Python) -> PyResult<Marker> {
        detached(py, || self.0.marker()).map(|marker| Marker(marker.into()))
    }

    fn set_name(&self, py: Python, name: &str) -> PyResult<()> {
        detached(py, || self.0.set_name(name))
    }

    fn share(&self, py: Python, users: Vec<String>) -> PyResult<()> {
        detached(py, || self.0.share(&Vec::from_iter(users.iter().map(String::as_str))))
    }

    /// A descriptor that the caller must close, the allocation's size, and the buffer's offset in it.
    fn export(&self, py: Python) -> PyResult<Option<(i32, u64, u64)>> {
        let export = detached(py, || self.0.export())?;
        Ok(export.map(|export| (export.descriptor.into_raw_fd(), export.allocation_size, export.offset)))
    }
}
