//! Calls that work on Python's own arrays, on a device in this process.

use gpufs_library::binder;
use gpufs_library::caller::Call;
use gpufs_texture::Descriptor;
use pyo3::ffi::{PyBUF_SIMPLE, PyBUF_WRITABLE};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::bytes::{Loan, borrow};
use crate::error::{detached, exception};
use crate::memory::slice;
use crate::owned::Owned;
use crate::queue::{Grid, descriptor};
use crate::shader::Code;
use crate::wait::{deadline, interruptibly, may_handle_signals};

#[pyclass(frozen, module = "gpufs._native")]
pub struct Caller(pub Owned<gpufs_library::caller::Caller>);

#[pymethods]
impl Caller {
    /// As a queue's `run`, but an object that has the buffer protocol may stand for a span. Whether this returns or
    /// raises, the run is over.
    fn run(
        &self,
        py: Python,
        code: &Code,
        bindings: &Bound<PyList>,
        push: &Bound<PyAny>,
        grid: Grid,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        // SAFETY: they are lent for the copy.
        let (push, deadline) = (borrow(push, PyBUF_SIMPLE, |bytes| unsafe { &*bytes }.to_vec())?, deadline(timeout)?);
        // These are dropped last. They keep their objects alive, and most kinds from being resized or closed.
        let mut loans = Vec::with_capacity(bindings.len());
        let call = match grid {
            Grid::Direct(x, y, z, true) => self.0.call(&code.0, push, binder::Grid::Workgroups([x, y, z])),
            Grid::Direct(x, y, z, false) => self.0.call(&code.0, push, binder::Grid::Invocations([x, y, z])),
            Grid::Indirect(ref counts) => self.0.call_indirect(&code.0, push, slice(counts)?),
        };
        let mut call = call.map_err(exception)?;
        for binding in bindings {
            // SAFETY: the loans outlive `run`, and `running`.
            loans.extend(unsafe { bind(&mut call, binding) }?);
        }
        // Only a timeout or a signal's handler could stop it.
        if call.is_brief() || deadline.is_none() && !may_handle_signals(py)? {
            return detached(py, || call.run());
        }
        let running = call.start().map_err(exception)?;
        let outcome = interruptibly(py, deadline, |timeout| running.wait(timeout), || ());
        if outcome.is_err() {
            py.detach(|| drop(running));
        }
        outcome
    }
}

/// # Safety
/// The loan is kept until the run is over.
unsafe fn bind<'py>(call: &mut Call, binding: Bound<'py, PyAny>) -> PyResult<Option<Loan<'py>>> {
    let (memory, descriptor) = match binding.cast::<PyTuple>() {
        Ok(pair) if pair.len() == 2 => (pair.get_item(0)?, descriptor(&pair.get_item(1)?.extract()?)?),
        _ => (binding, Descriptor::default()),
    };
    if memory.is_none() || memory.is_instance_of::<PyTuple>() {
        let span = memory.extract::<Option<_>>()?;
        return call.bind(span.as_ref().map(slice).transpose()?, descriptor).map(|()| None).map_err(exception);
    }
    let is_writable = call.writes_next();
    let loan = Loan::new(&memory, if is_writable { PyBUF_WRITABLE } else { PyBUF_SIMPLE })?;
    // SAFETY: with either flag the bytes are contiguous, and the caller keeps the loan.
    unsafe { call.lend(loan.bytes(), is_writable, descriptor) };
    Ok(Some(loan))
}
