//! Python's buffer protocol, in both directions. Formats are NumPy's business.

use std::ffi::{c_char, c_int};
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use pyo3::prelude::*;
use pyo3::{ffi, intern};

/// An object's memory, which it keeps where it is until this is dropped.
pub struct Loan<'py> {
    /// Boxed, since it may point into itself.
    view: Box<ffi::Py_buffer>,
    /// It keeps the loan on a thread that holds the GIL.
    _py: Python<'py>,
}

impl<'py> Loan<'py> {
    pub fn new(object: &Bound<'py, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, we hold the GIL, and the view stays where it is until it is released.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, flags) } {
            0 => Ok(Self { view, _py: object.py() }),
            _ => Err(PyErr::fetch(object.py())),
        }
    }

    /// Only if it is contiguous are these its bytes. Otherwise they start at its first element.
    pub fn bytes(&self) -> *mut [u8] {
        let start = if self.view.buf.is_null() { std::ptr::dangling_mut() } else { self.view.buf.cast() };
        slice_from_raw_parts_mut(start, self.view.len as usize)
    }

    pub fn is_read_only(&self) -> bool {
        self.view.readonly != 0
    }

    /// In C order.
    pub fn is_contiguous(&self) -> bool {
        // SAFETY: the view is filled.
        unsafe { ffi::PyBuffer_IsContiguous(&*self.view, b'C' as c_char) != 0 }
    }

    /// Empty unless the flags asked for it.
    pub fn shape(&self) -> &[isize] {
        if self.view.shape.is_null() {
            return &[];
        }
        // SAFETY: a view's shape has so many sides, and lasts as long as the view.
        unsafe { std::slice::from_raw_parts(self.view.shape, self.view.ndim as usize) }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` filled it, and we hold the GIL.
        unsafe { ffi::PyBuffer_Release(&mut *self.view) };
    }
}

/// Lends an object's memory to `visit`, as an address and a length that are valid during that call.
pub fn borrow<T>(object: &Bound<PyAny>, flags: c_int, visit: impl FnOnce(*mut [u8]) -> T) -> PyResult<T> {
    let loan = Loan::new(object, flags)?;
    Ok(visit(loan.bytes()))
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
