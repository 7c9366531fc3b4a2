//! A slot's contents or a member of them, and how a value gets there.

use std::sync::Arc;

use gpufs_library::binder::{self, Dtype, Misfit, Role, Signature, Slot, tuple};
use gpufs_spirv::Layout;
use pyo3::exceptions::PyValueError;
use pyo3::ffi::{PyBUF_SIMPLE, PyBUF_WRITABLE};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PyTuple};

use crate::bytes::borrow;
use crate::error::ArgumentError;
use crate::{dtype, numbers};

#[pyclass(frozen, module = "gpufs._native")]
pub struct Parameter {
    signature: Arc<Signature>,
    pub inner: binder::Parameter,
}

/// `x (set 0 binding 1)`
pub fn label(signature: &Signature, parameter: &binder::Parameter) -> String {
    format!("{} ({})", parameter.name, signature.slots[parameter.slot].location())
}

impl Parameter {
    pub fn new(signature: &Arc<Signature>, inner: binder::Parameter) -> Self {
        Self { signature: signature.clone(), inner }
    }

    fn own_slot(&self) -> &Slot {
        &self.signature.slots[self.inner.slot]
    }

    /// Where it must end, in a block of constants.
    fn room(&self) -> u64 {
        if self.inner.is_whole { self.slot_size() } else { self.inner.range().end }
    }

    fn refuse(&self, takes: &str, value: &Bound<PyAny>) -> PyErr {
        let shown = value.py().import("reprlib").and_then(|reprlib| reprlib.call_method1("repr", (value,)));
        shown.map_or_else(|error| error, |shown| ArgumentError::new_err(self.refusal(takes, &shown.to_string())))
    }
}

#[pymethods]
impl Parameter {
    #[getter]
    fn name(&self) -> &str {
        &self.inner.name
    }

    /// The position of its slot: among the bindings, or after them for the push constants.
    #[getter]
    fn slot(&self) -> usize {
        self.inner.slot
    }

    /// A name that reaches its slot and no other.
    #[getter]
    fn slot_name(&self) -> &str {
        &self.own_slot().name
    }

    /// The least that its slot takes.
    #[getter]
    fn slot_size(&self) -> u64 {
        self.own_slot().padded_size()
    }

    #[getter]
    fn offset(&self) -> u64 {
        self.inner.offset
    }

    #[getter]
    fn is_whole(&self) -> bool {
        self.inner.is_whole
    }

    #[getter]
    fn is_push(&self) -> bool {
        self.own_slot().role == Role::Push
    }

    #[getter]
    fn is_storage(&self) -> bool {
        !self.own_slot().role.is_parameters()
    }

    #[getter]
    fn is_writable(&self) -> bool {
        self.own_slot().role.is_writable()
    }

    #[getter]
    fn is_number(&self) -> bool {
        matches!(self.inner.layout, Layout::Scalar(_))
    }

    #[getter]
    fn is_array(&self) -> bool {
        matches!(self.inner.layout, Layout::Array { .. })
    }

    /// Whether it is an array that goes on to the end of its buffer.
    #[getter]
    fn is_open(&self) -> bool {
        self.is_array() && self.inner.elements.is_open()
    }

    #[getter]
    fn type_name(&self) -> String {
        self.inner.layout.to_string()
    }

    /// That of an element if it is an array. A struct is always padded, and a vector or a matrix if that is asked for.
    fn dtype<'py>(&self, py: Python<'py>, padded: bool) -> PyResult<Bound<'py, PyAny>> {
        let (layout, room) = match &self.inner.layout {
            Layout::Array { element, stride, .. } => (&**element, *stride),
            layout => (layout, 0),
        };
        let is_padded = padded || layout.holds_struct();
        dtype::to_numpy(py, &if is_padded { Dtype::padded(layout, room) } else { Dtype::packed(layout) })
    }

    fn fit(&self, dtype: &Bound<PyAny>, shape: Vec<u64>) -> PyResult<Fit> {
        let takes = match binder::Fit::new(&self.inner, &dtype::from_numpy(dtype)?, &shape) {
            Ok(fit) if self.is_storage() || fit.size <= self.room() => return Ok(Fit(fit)),
            Ok(_) => Misfit::Shape(format!("{} bytes", self.inner.layout.size())),
            Err(misfit) => misfit,
        };
        let hint = if let Misfit::Fields(_) = takes { "; Kernel.dtype gives their dtype" } else { "" };
        Err(ArgumentError::new_err(
            self.refusal(&takes.to_string(), &format!("{dtype} of shape {}{hint}", tuple(&shape))),
        ))
    }

    /// Numbers in nested lists as the shader's: their bytes, their shape and their dtype.
    fn convert<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyBytes>, Vec<u64>, String)> {
        let Some(scalar) = self.inner.layout.only_scalar() else {
            return Err(self.refuse("a dict of its members, or records of the dtype that Kernel.dtype gives", value));
        };
        let (bytes, shape) = numbers::convert(value, scalar).map_err(|takes| self.refuse(&takes, value))?;
        Ok((PyBytes::new(value.py(), &bytes), shape, Dtype::number(scalar).type_string()))
    }

    fn refusal(&self, takes: &str, given: &str) -> String {
        format!("{} is {}, which takes {takes}; it was given {given}", self.__str__(), self.inner.layout)
    }

    fn __str__(&self) -> String {
        label(&self.signature, &self.inner)
    }
}

/// A block of constants of that size, with one number for each of these parameters. Each has the position of its value.
#[pyfunction]
pub fn pack<'py>(size: usize, parts: &Bound<PyList>, values: &Bound<'py, PyList>) -> PyResult<Bound<'py, PyByteArray>> {
    let mut block = vec![0; size];
    for part in parts {
        let (parameter, position): (Bound<Parameter>, usize) = part.extract()?;
        let (parameter, value) = (parameter.get(), values.get_item(position)?);
        let (Layout::Scalar(scalar), true) = (&parameter.inner.layout, parameter.inner.range().end <= size as u64)
        else {
            return Err(PyValueError::new_err("it is no number in that block"));
        };
        let bits = numbers::encode(&value, *scalar).map_err(|takes| parameter.refuse(&takes, &value))?;
        scalar.store(&mut block, parameter.inner.offset as usize, bits);
    }
    Ok(PyByteArray::new(values.py(), &block))
}

/// How an array in C order goes into its slot.
#[pyclass(frozen, module = "gpufs._native")]
pub struct Fit(binder::Fit);

impl Fit {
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
        self.0.shape.as_ref().map(|shape| PyTuple::new(py, shape)).transpose()
    }

    /// Where it ends in the slot.
    #[getter]
    fn size(&self) -> u64 {
        self.0.size
    }

    /// Whether the array's bytes are the slot's.
    #[getter]
    fn is_identity(&self) -> bool {
        self.0.is_identity()
    }

    /// The strides with which the array would lie as the shader wants it, as a view of a padded one does.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.strides.as_ref().map(|strides| PyTuple::new(py, strides)).transpose()
    }

    fn pack(&self, array: &Bound<PyAny>, slot: &Bound<PyAny>) -> PyResult<()> {
        Self::copy(array, slot, [self.0.array_size, self.0.size], |array, slot| self.0.pack(array, slot))
    }

    fn unpack(&self, slot: &Bound<PyAny>, array: &Bound<PyAny>) -> PyResult<()> {
        Self::copy(slot, array, [self.0.size, self.0.array_size], |slot, array| self.0.unpack(slot, array))
    }
}
