//! NumPy's dtypes as the binder's, and back.

use gpufs_library::binder::{Dtype, Field};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub fn from_numpy(dtype: &Bound<PyAny>) -> PyResult<Dtype> {
    let py = dtype.py();
    let kind: char = dtype.getattr(intern!(py, "kind"))?.extract()?;
    let size: u64 = dtype.getattr(intern!(py, "itemsize"))?.extract()?;
    let is_big_endian = dtype.getattr(intern!(py, "byteorder"))?.extract::<char>()? == '>';
    if let Some(number) = Dtype::of_kind(kind, size, is_big_endian) {
        return Ok(number);
    }
    // A complex number is two floats, as a vector is.
    if kind == 'c'
        && let Some(part) = Dtype::of_kind('f', size / 2, is_big_endian)
    {
        return Ok(Dtype::array(&[2], part));
    }
    let other = || Dtype::Other { name: dtype.to_string(), size };
    // Python's objects are pointers, which must never be copied as bytes.
    if kind != 'V' || dtype.getattr("hasobject")?.is_truthy()? {
        return Ok(other());
    }
    if let Some((item, shape)) = dtype.getattr("subdtype")?.extract::<Option<(Bound<PyAny>, Vec<u64>)>>()? {
        return Ok(Dtype::array(&shape, from_numpy(&item)?));
    }
    let Some(names) = dtype.getattr("names")?.extract::<Option<Vec<String>>>()? else {
        return Ok(if size == 1 { Dtype::Raw } else { other() });
    };
    let field = |name: String| {
        let field = dtype.getattr("fields")?.get_item(&name)?;
        Ok(Field { name, offset: field.get_item(1)?.extract()?, dtype: from_numpy(&field.get_item(0)?)? })
    };
    Ok(Dtype::Record { fields: names.into_iter().map(field).collect::<PyResult<_>>()?, size })
}

pub fn to_numpy<'py>(py: Python<'py>, dtype: &Dtype) -> PyResult<Bound<'py, PyAny>> {
    let make = py.import("numpy")?.getattr("dtype")?;
    match dtype {
        Dtype::Array { shape, item } => make.call1(((to_numpy(py, item)?, PyTuple::new(py, shape)?),)),
        Dtype::Record { fields, size } => {
            let formats = fields.iter().map(|field| to_numpy(py, &field.dtype)).collect::<PyResult<Vec<_>>>()?;
            let record = PyDict::new(py);
            record.set_item("names", Vec::from_iter(fields.iter().map(|field| &field.name)))?;
            record.set_item("offsets", Vec::from_iter(fields.iter().map(|field| field.offset)))?;
            record.set_item("formats", formats)?;
            record.set_item("itemsize", size)?;
            make.call1((record,))
        }
        _ => make.call1((dtype.type_string(),)),
    }
}
