//! The way back from a pointer to the buffer that it lies in.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

/// Ranges of addresses, each with a weak reference to its owner. No call runs Python code, so the GIL orders them.
#[pyclass(module = "gpufs._native")]
#[derive(Default)]
pub struct Mappings {
    /// By their starts, with their ends.
    ranges: BTreeMap<usize, (usize, Py<PyWeakrefReference>)>,
    /// How many were alive at the last sweep.
    swept: usize,
}

#[pymethods]
impl Mappings {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, start: usize, size: usize, owner: Bound<PyWeakrefReference>) {
        // Whatever started in this range has been unmapped.
        while let Some((&stale, _)) = self.ranges.range(start..start + size).next() {
            self.ranges.remove(&stale);
        }
        if self.ranges.len() > 2 * self.swept + 64 {
            self.ranges.retain(|_, (_, other)| other.bind(owner.py()).upgrade().is_some());
            self.swept = self.ranges.len();
        }
        self.ranges.insert(start, (start + size, owner.unbind()));
    }

    /// The owner of the range that holds `pointer`, and the offset in it.
    pub fn find<'py>(&self, py: Python<'py>, pointer: usize) -> Option<(Bound<'py, PyAny>, usize)> {
        let (start, (_, owner)) = self.ranges.range(..=pointer).next_back().filter(|(_, (end, _))| pointer < *end)?;
        Some((owner.bind(py).upgrade()?, pointer - start))
    }
}
