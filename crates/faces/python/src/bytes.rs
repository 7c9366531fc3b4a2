//! Python's buffer protocol, in both directions. Formats are NumPy's business.

use std::ffi::c_int;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use pyo3::prelude::*;
use pyo3::{ffi, intern};

/// Lends an object's memory to `visit`, as an address and a length that are valid during that call.
pub fn borrow<T>(object: &Bound<PyAny>, flags: c_int, visit: impl FnOnce(*mut [u8]) -> T) -> PyResult<T> {
    let mut view = ffi::Py_buffer::new();
    // SAFETY: the object is alive, we hold the GIL, and the view stays where it is until it is released.
    if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut view, flags) } != 0 {
        return Err(PyErr::fetch(object.py()));
    }
    let start = if view.buf.is_null() { std::ptr::dangling_mut() } else { view.buf.cast() };
    let result = visit(slice_from_raw_parts_mut(start, view.len as usize));
    // SAFETY: it was filled above.
    unsafe { ffi::PyBuffer_Release(&mut view) };
    Ok(result)
}

/// Where an array's first element lies. NumPy's own ways to tell take ten times as long.
#[pyfunction]
pub fn address_of(array: &Bound<PyAny>) -> PyResult<usize> {
    borrow(array, ffi::PyBUF_STRIDES, |bytes| bytes.addr())
}

/// Gives a subclass the buffer of what its `_exported` method returns. Before 3.12, Python code cannot do that itself.
#[pyclass(subclass, frozen, module = "gpufs._native")]
pub struct Exporter;

#[pymethods]
impl Exporter {
    #[new]
    fn new() -> Self {
        Self
    }

    unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        // SAFETY: Python passes a view to fill, or null. One that has no object tells of a failure.
        unsafe { view.as_mut() }.into_iter().for_each(|view| view.obj = null_mut());
        let array = this.call_method0(intern!(this.py(), "_exported"))?;
        // SAFETY: as above. The view then holds the array, and is released through it.
        match unsafe { ffi::PyObject_GetBuffer(array.as_ptr(), view, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
