//! All about a call's values that decides how they are passed, as a key for the calls that came before.

use std::ops::Range;

use pyo3::ffi::PyBUF_STRIDES;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple, PyType};

use crate::bytes::Loan;
use crate::mappings::Mappings;

/// A multiple of every device's alignment for bindings.
const ALIGNMENT: usize = 256;

/// The `Storage` that a value lies in, and its offset there.
type Place<'py> = Option<(Bound<'py, PyAny>, usize)>;

#[pyclass(frozen, module = "gpufs._native")]
pub struct Outliner {
    mappings: Py<Mappings>,
    buffer: Py<PyType>,
    ndarray: Py<PyType>,
}

#[pymethods]
impl Outliner {
    #[new]
    fn new(mappings: Py<Mappings>, buffer: Py<PyType>, ndarray: Py<PyType>) -> Self {
        Self { mappings, buffer, ndarray }
    }

    /// The key, and the place of each value.
    fn outline<'py>(&self, values: &Bound<'py, PyList>) -> PyResult<(Bound<'py, PyTuple>, Vec<Place<'py>>)> {
        let py = values.py();
        let (mut objects, mut numbers) = (Vec::with_capacity(16), Vec::<usize>::with_capacity(32));
        let (mut places, mut extents) = (Vec::with_capacity(values.len()), Vec::<(usize, Range<usize>)>::new());
        for (position, value) in values.iter().enumerate() {
            let (kind, mut place) = (value.get_type(), None);
            if kind.is(&self.buffer) {
                let offset = value.getattr(intern!(py, "_offset"))?.extract()?;
                place = Some((value.getattr(intern!(py, "_storage"))?, offset));
                objects.extend([value.getattr(intern!(py, "dtype"))?, value.getattr(intern!(py, "shape"))?]);
            } else if kind.is(&self.ndarray) {
                let loan = Loan::new(&value, PyBUF_STRIDES)?;
                let own = loan.bytes().addr()..loan.bytes().addr() + loan.bytes().len();
                place = self.mappings.borrow(py).find(py, own.start);
                objects.push(value.getattr(intern!(py, "dtype"))?);
                numbers.extend([loan.is_contiguous().into(), loan.is_read_only().into(), loan.shape().len()]);
                numbers.extend(loan.shape().iter().map(|&side| side as usize));
                if place.is_none() {
                    // The earlier arrays that it overlaps. Of one that is not contiguous this says nothing true, but
                    // no call with such an array is repeated.
                    let met = extents.iter().filter(|(_, other)| own.start < other.end && other.start < own.end);
                    numbers.extend(met.map(|(other, _)| other).chain([&usize::MAX]));
                    extents.push((position, own));
                }
            }
            if let Some((storage, offset)) = &place {
                objects.push(storage.getattr(intern!(py, "device"))?);
                numbers.push(offset % ALIGNMENT);
            }
            objects.push(if value.is_exact_instance_of::<PyString>() { value } else { kind.into_any() });
            places.push(place);
        }
        objects.push(PyBytes::new(py, bytemuck::cast_slice(&numbers)).into_any());
        Ok((PyTuple::new(py, objects)?, places))
    }
}
