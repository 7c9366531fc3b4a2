//! How an array in C order goes into its slot.

use gpufs_library::binder::{self, TexelFit};
use pyo3::exceptions::PyValueError;
use pyo3::ffi::{PyBUF_SIMPLE, PyBUF_WRITABLE};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::bytes::borrow;

pub enum Form {
    Buffer(binder::Fit),
    Texels(TexelFit),
}

#[pyclass(frozen, module = "gpufs._native")]
pub struct Fit(pub Form);

impl Fit {
    fn array_size(&self) -> u64 {
        match &self.0 {
            Form::Buffer(fit) => fit.array_size,
            Form::Texels(fit) => fit.array_size,
        }
    }

    /// Copies between two objects' bytes, of which the second can be written and is at least so long.
    fn copy(
        source: &Bound<PyAny>,
        target: &Bound<PyAny>,
        least: [u64; 2],
        copy: impl FnOnce(&[u8], &mut [u8]),
    ) -> PyResult<()> {
        borrow(source, PyBUF_SIMPLE, |source| {
            borrow(target, PyBUF_WRITABLE, |target| {
                let is_apart =
                    source.addr() + source.len() <= target.addr() || target.addr() + target.len() <= source.addr();
                if (source.len() as u64) < least[0] || (target.len() as u64) < least[1] || !is_apart {
                    return Err(PyValueError::new_err("the memory is too short, or overlaps"));
                }
                // SAFETY: both are lent for this call, the second for writing, and they do not overlap. They are only
                // copied, so a writer on another thread can but mix them.
                let (source, target) = unsafe { (&*source, &mut *target) };
                copy(source, target);
                Ok(())
            })?
        })?
    }
}

#[pymethods]
impl Fit {
    /// How the shader's elements are arranged, or `None` if the type is no array.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let shape = match &self.0 {
            Form::Buffer(fit) => fit.shape.as_ref(),
            Form::Texels(fit) => Some(&fit.shape),
        };
        shape.map(|shape| PyTuple::new(py, shape)).transpose()
    }

    /// Where it ends in the slot.
    #[getter]
    pub fn size(&self) -> u64 {
        match &self.0 {
            Form::Buffer(fit) => fit.size,
            Form::Texels(fit) => fit.size(),
        }
    }

    /// Whether the array's bytes are the slot's.
    #[getter]
    fn is_identity(&self) -> bool {
        match &self.0 {
            Form::Buffer(fit) => fit.is_identity(),
            Form::Texels(fit) => fit.is_identity(),
        }
    }

    /// The strides with which the array would lie as the shader wants it, as a view of a padded one does.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Form::Buffer(fit) = &self.0 else { return Ok(None) };
        fit.strides.as_ref().map(|strides| PyTuple::new(py, strides)).transpose()
    }

    fn pack(&self, array: &Bound<PyAny>, slot: &Bound<PyAny>) -> PyResult<()> {
        Self::copy(array, slot, [self.array_size(), self.size()], |array, slot| match &self.0 {
            Form::Buffer(fit) => fit.pack(array, slot),
            Form::Texels(fit) => fit.pack(array, slot),
        })
    }

    fn unpack(&self, slot: &Bound<PyAny>, array: &Bound<PyAny>) -> PyResult<()> {
        Self::copy(slot, array, [self.size(), self.array_size()], |slot, array| match &self.0 {
            Form::Buffer(fit) => fit.unpack(slot, array),
            Form::Texels(fit) => fit.unpack(slot, array),
        })
    }
}
