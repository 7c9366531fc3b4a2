//! Queues. Each call submits one command.

use std::collections::VecDeque;
use std::time::Instant;

use gpufs_api::{Batch, Device, Ticket};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::{detached, exception};
use crate::marker::{Marker, condition};
use crate::memory::{Span, slice};
use crate::owned::Owned;
use crate::shader::Code;
use crate::wait::{deadline, interruptibly};

const RING_PACKETS: u32 = 4096;
/// Ctrl-C cannot end the library's wait for room, so the waiting is done here, well before the ring is full.
const MAX_UNFINISHED: usize = 1024;

#[derive(FromPyObject)]
enum Grid<'py> {
    /// The counts, and whether they are of workgroups and not of invocations.
    Direct(u32, u32, u32, bool),
    Indirect(Span<'py>),
}

#[pyclass(frozen, module = "gpufs._native")]
pub struct Queue {
    queue: Owned<gpufs_api::Queue>,
    /// The latest commands. Whoever locks this holds the GIL throughout.
    recent: Mutex<VecDeque<Ticket>>,
}

impl Queue {
    pub fn new(device: &Device) -> gpufs_api::Result<Self> {
        Ok(Self { queue: device.queue_with_capacity(RING_PACKETS)?.into(), recent: Mutex::default() })
    }

    fn submit(&self, py: Python, batch: &Batch) -> PyResult<()> {
        let oldest = {
            let mut recent = self.recent.lock();
            if recent.len() < MAX_UNFINISHED { None } else { recent.pop_front() }
        };
        oldest.map_or(Ok(()), |ticket| self.wait(py, ticket, None))?;
        let ticket = detached(py, || self.queue.submit(batch))?;
        self.recent.lock().push_back(ticket);
        Ok(())
    }

    fn wait(&self, py: Python, ticket: Ticket, deadline: Option<Instant>) -> PyResult<()> {
        interruptibly(py, deadline, |timeout| self.queue.wait(ticket, timeout), || _ = self.queue.stop())
    }
}

fn launch(code: &Code, bindings: &[Span], push: &[u8], grid: &Grid) -> PyResult<Batch> {
    let (mut kernel, mut batch) = (code.kernel().clone(), Batch::new());
    for (index, span) in bindings.iter().enumerate() {
        kernel.bind_nth(index, slice(span)?);
    }
    kernel.set_bytes(0, push).map_err(exception)?;
    match *grid {
        Grid::Direct(x, y, z, true) => batch.dispatch(&kernel, [x, y, z]),
        Grid::Direct(x, y, z, false) => batch.dispatch_items(&kernel, [x, y, z]),
        Grid::Indirect(ref counts) => batch.dispatch_indirect(&kernel, slice(counts)?),
    }
    .map_err(exception)?;
    Ok(batch)
}

#[pymethods]
impl Queue {
    fn dispatch(&self, py: Python, code: &Code, bindings: Vec<Span>, push: PyBackedBytes, grid: Grid) -> PyResult<()> {
        self.submit(py, &launch(code, &bindings, &push, &grid)?)
    }

    /// Dispatches and waits, on a queue that has no other work.
    fn run(
        &self,
        py: Python,
        code: &Code,
        bindings: Vec<Span>,
        push: PyBackedBytes,
        grid: Grid,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let (batch, deadline) = (launch(code, &bindings, &push, &grid)?, deadline(timeout)?);
        self.wait(py, detached(py, || self.queue.submit(&batch))?, deadline)
    }

    fn copy(&self, py: Python, source: Span, destination: Span) -> PyResult<()> {
        self.submit(py, Batch::new().copy(slice(&source)?, slice(&destination)?).map_err(exception)?)
    }

    fn fill(&self, py: Python, destination: Span, pattern: u32) -> PyResult<()> {
        self.submit(py, Batch::new().fill(slice(&destination)?, pattern).map_err(exception)?)
    }

    fn wait_for(&self, py: Python, marker: &Marker, comparison: &str, value: i64) -> PyResult<()> {
        self.submit(py, Batch::new().wait(&marker.0, condition(comparison, value)?))
    }

    fn set(&self, py: Python, marker: &Marker, value: i64) -> PyResult<()> {
        self.submit(py, Batch::new().set(&marker.0, value))
    }

    fn finish(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        let deadline = deadline(timeout)?;
        // Threads note their tickets in any order.
        let last = self.recent.lock().iter().copied().max_by_key(|ticket| ticket.to_raw());
        let Some(last) = last else { return Ok(()) };
        self.wait(py, last, deadline)?;
        self.recent.lock().retain(|ticket| ticket.to_raw() > last.to_raw());
        Ok(())
    }

    fn stop(&self, py: Python) -> PyResult<()> {
        detached(py, || self.queue.stop())
    }
}
