//! A slot's contents or a member of them, and how a value gets there.

use std::fmt::Display;
use std::sync::Arc;

use gpufs_library::binder::{self, Dtype, Misfit, Role, Signature, Slot, TexelFit, tuple};
use gpufs_spirv::Layout;
use gpufs_texture::{Descriptor, Format, Image};
use pyo3::exceptions::PyValueError;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PyString};

use crate::error::ArgumentError;
use crate::fit::{Fit, Form};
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

pub fn type_name(signature: &Signature, parameter: &binder::Parameter) -> String {
    signature.slots[parameter.slot].image.map_or_else(|| parameter.layout.to_string(), |image| image.to_string())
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

    #[getter]
    fn is_image(&self) -> bool {
        self.own_slot().image.is_some()
    }

    #[getter]
    fn is_written(&self) -> bool {
        self.own_slot().is_written()
    }

    /// Those of an image whose format the shader or the caller says.
    fn channels(&self, texture: Option<&str>) -> Option<usize> {
        self.own_slot().image?.format.or_else(|| Image::format_in(texture?).ok()).map(Format::channels)
    }

    #[getter]
    fn is_sampler(&self) -> bool {
        self.own_slot().role == Role::Sampler
    }

    /// The bytes of its descriptor, if it is a sampler, or an image with that fit.
    fn descriptor(&self, fit: Option<&Fit>, sampler: Option<&str>) -> PyResult<[u8; Descriptor::BYTES]> {
        let refuse = |cause: &dyn Display| ArgumentError::new_err(format!("{}: {cause}", self.__str__()));
        if sampler.is_some() && !self.own_slot().has_sampler {
            return Err(refuse(&"it has no sampler of its own"));
        }
        let image = if let Some(Fit(Form::Texels(fit))) = fit { Some(fit.image) } else { None };
        Ok(Descriptor { image, sampler: sampler.unwrap_or_default().parse().map_err(|cause| refuse(&cause))? }
            .to_bytes())
    }

    /// Whether it is an array that goes on to the end of its buffer.
    #[getter]
    fn is_open(&self) -> bool {
        self.is_array() && self.inner.elements.is_open() && !self.is_image()
    }

    #[getter]
    fn type_name(&self) -> String {
        type_name(&self.signature, &self.inner)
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

    /// `texture` is what the caller says of an image.
    fn fit(&self, dtype: &Bound<PyAny>, shape: Vec<u64>, texture: Option<&str>) -> PyResult<Fit> {
        let own = dtype::from_numpy(dtype)?;
        let fit = match self.own_slot().image {
            Some(ty) => TexelFit::new(&ty, &own, &shape, texture).map(Form::Texels),
            None => binder::Fit::new(&self.inner, &own, &shape).map(Form::Buffer),
        };
        let takes = match fit.map(Fit) {
            Ok(fit) if self.is_storage() || fit.size() <= self.room() => return Ok(fit),
            Ok(_) => Misfit::Shape(format!("{} bytes", self.inner.layout.size())),
            Err(Misfit::Texture(cause)) => return Err(ArgumentError::new_err(format!("{}: {cause}", self.__str__()))),
            Err(misfit) => misfit,
        };
        let hint = if let Misfit::Fields(_) = takes { "; Kernel.dtype gives their dtype" } else { "" };
        Err(ArgumentError::new_err(
            self.refusal(&takes.to_string(), &format!("{dtype} of shape {}{hint}", tuple(&shape))),
        ))
    }

    /// Numbers in nested lists as the shader's: their bytes, their shape and their dtype.
    fn convert<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyBytes>, Vec<u64>, String)> {
        if self.own_slot().has_sampler && value.is_instance_of::<PyString>() {
            return Err(self.refuse("an image, or with a sampler's words gpufs.Texture(image, sampler=...)", value));
        }
        let Some(scalar) = self.inner.layout.only_scalar() else {
            return Err(self.refuse("a dict of its members, or records of the dtype that Kernel.dtype gives", value));
        };
        let (bytes, shape) = numbers::convert(value, scalar).map_err(|takes| self.refuse(&takes, value))?;
        Ok((PyBytes::new(value.py(), &bytes), shape, Dtype::number(scalar).type_string()))
    }

    fn refusal(&self, takes: &str, given: &str) -> String {
        format!("{} is {}, which takes {takes}; it was given {given}", self.__str__(), self.type_name())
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
