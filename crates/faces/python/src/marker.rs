//! Markers.

use gpufs_library::Condition;
use pyo3::prelude::*;

use crate::error::{ArgumentError, detached};
use crate::owned::Owned;
use crate::wait::{deadline, interruptibly};

pub fn condition(comparison: &str, value: i64) -> PyResult<Condition> {
    match comparison {
        ">=" => Ok(Condition::AtLeast(value)),
        "<" => Ok(Condition::Below(value)),
        "==" => Ok(Condition::Equal(value)),
        "!=" => Ok(Condition::NotEqual(value)),
        _ => Err(ArgumentError::new_err(format!("a marker compares by >=, <, == or !=, not by {comparison:?}"))),
    }
}

#[pyclass(frozen, module = "gpufs._native")]
pub struct Marker(pub Owned<gpufs_library::Marker>);

#[pymethods]
impl Marker {
    fn get(&self, py: Python) -> PyResult<i64> {
        detached(py, || self.0.get())
    }

    fn set(&self, py: Python, value: i64) -> PyResult<()> {
        detached(py, || self.0.set(value))
    }

    fn wait(&self, py: Python, comparison: &str, value: i64, timeout: Option<f64>) -> PyResult<()> {
        let condition = condition(comparison, value)?;
        interruptibly(py, deadline(timeout)?, |timeout| self.0.wait(condition, timeout), || ())
    }
}
