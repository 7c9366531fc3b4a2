//! Queues. Each call submits one command.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use gpufs_library::{Batch, Device, Ticket};
use gpufs_texture::Descriptor;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::{ArgumentError, TimedOutError, detached, exception};
use crate::marker::{Marker, condition};
use crate::memory::{Span, identity, slice};
use crate::owned::Owned;
use crate::shader::Code;
use crate::wait::{deadline, interruptibly};

const RING_PACKETS: u32 = 4096;
/// Ctrl-C cannot end the library's wait for room, so the waiting is done here, well before the ring is full.
const MAX_UNFINISHED: usize = 1024;
/// The least that so many commands take. Python sleeps for as long, which leaves its core to the device's threads.
const BACKLOG_TIME: Duration = Duration::from_millis(1);

#[derive(FromPyObject)]
enum Binding<'py> {
    Buffer(Span<'py>),
    /// An image or a sampler, with its descriptor.
    Described(Option<Span<'py>>, [u8; Descriptor::BYTES]),
}

#[derive(FromPyObject)]
pub enum Grid<'py> {
    /// The counts, and whether they are of workgroups and not of invocations.
    Direct(u32, u32, u32, bool),
    Indirect(Span<'py>),
}

#[pyclass(frozen, module = "gpufs._native")]
pub struct Queue {
    queue: Owned<gpufs_library::Queue>,
    /// The latest commands, each with the buffers that it uses. Whoever locks this holds the GIL throughout.
    recent: Mutex<VecDeque<(Ticket, Vec<u64>)>>,
    /// Whether it has stopped, and Python has been told so or has asked for it.
    has_stopped: AtomicBool,
}

impl Queue {
    pub fn new(device: &Device) -> gpufs_library::Result<Self> {
        let queue = device.queue_with_capacity(RING_PACKETS)?.into();
        Ok(Self { queue, recent: Mutex::default(), has_stopped: AtomicBool::new(false) })
    }

    fn submit(&self, py: Python, batch: &Batch, buffers: &[Span]) -> PyResult<()> {
        let oldest = Some(self.recent.lock()).filter(|recent| recent.len() >= MAX_UNFINISHED).map(|recent| recent[0].0);
        if let Some(ticket) = oldest {
            py.detach(|| {
                _ = self.queue.wait(ticket, Some(Duration::ZERO)).inspect_err(|_| thread::sleep(BACKLOG_TIME))
            });
            self.wait(py, ticket, None)?;
            let mut recent = self.recent.lock();
            if recent.front().is_some_and(|(first, _)| *first == ticket) {
                recent.pop_front();
            }
        }
        let ticket = detached(py, || self.queue.submit(batch)).inspect_err(|error| self.note(py, error))?;
        self.recent.lock().push_back((ticket, buffers.iter().map(identity).collect()));
        Ok(())
    }

    fn wait(&self, py: Python, ticket: Ticket, deadline: Option<Instant>) -> PyResult<()> {
        let waited = interruptibly(py, deadline, |timeout| self.queue.wait(ticket, timeout), || _ = self.queue.stop());
        waited.inspect_err(|error| self.note(py, error))
    }

    fn note(&self, py: Python, error: &PyErr) {
        let goes_on = error.is_instance_of::<TimedOutError>(py) || error.is_instance_of::<ArgumentError>(py);
        self.has_stopped.fetch_or(!goes_on, Ordering::Relaxed);
    }

    /// Waits for the last of the commands whose buffers `matter`.
    fn finish_where(&self, py: Python, deadline: Option<Instant>, matter: impl Fn(&[u64]) -> bool) -> PyResult<()> {
        // Threads note their tickets in any order.
        let tickets = Vec::from_iter(self.recent.lock().iter().filter(|(_, used)| matter(used)).map(|it| it.0));
        let Some(last) = tickets.into_iter().max_by_key(|ticket| ticket.to_raw()) else { return Ok(()) };
        self.wait(py, last, deadline)?;
        self.recent.lock().retain(|(ticket, _)| ticket.to_raw() > last.to_raw());
        Ok(())
    }
}

pub fn descriptor(bytes: &[u8; Descriptor::BYTES]) -> PyResult<Descriptor> {
    Descriptor::from_bytes(bytes).map_err(|cause| ArgumentError::new_err(cause.to_string()))
}

fn launch(code: &Code, bindings: &[Binding], push: &[u8], grid: &Grid) -> PyResult<Batch> {
    let (mut kernel, mut batch) = (code.0.clone(), Batch::new());
    for (index, binding) in bindings.iter().enumerate() {
        if let Binding::Described(_, bytes) = binding {
            let descriptor = descriptor(bytes)?;
            kernel.describe_nth(index, |own| *own = descriptor);
        }
        if let Binding::Buffer(span) | Binding::Described(Some(span), _) = binding {
            kernel.bind_nth(index, slice(span)?);
        }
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
    fn dispatch<'py>(
        &self,
        py: Python,
        code: &Code,
        bindings: Vec<Binding<'py>>,
        push: PyBackedBytes,
        grid: Grid<'py>,
    ) -> PyResult<()> {
        let (batch, mut buffers) = (launch(code, &bindings, &push, &grid)?, Vec::with_capacity(bindings.len()));
        buffers.extend(bindings.into_iter().filter_map(|binding| match binding {
            Binding::Buffer(span) => Some(span),
            Binding::Described(span, _) => span,
        }));
        if let Grid::Indirect(counts) = grid {
            buffers.push(counts);
        }
        self.submit(py, &batch, &buffers)
    }

    /// Dispatches and waits, on a queue that has no other work.
    fn run(
        &self,
        py: Python,
        code: &Code,
        bindings: Vec<Binding>,
        push: PyBackedBytes,
        grid: Grid,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let (batch, deadline) = (launch(code, &bindings, &push, &grid)?, deadline(timeout)?);
        let ticket = detached(py, || self.queue.submit(&batch))?;
        let wait = |timeout| self.queue.wait(ticket, timeout).map_err(|error| self.queue.cause_of(error));
        interruptibly(py, deadline, wait, || _ = self.queue.stop())
    }

    fn copy<'py>(&self, py: Python, source: Span<'py>, destination: Span<'py>) -> PyResult<()> {
        let both = [source, destination];
        self.submit(py, Batch::new().copy(slice(&both[0])?, slice(&both[1])?).map_err(exception)?, &both)
    }

    fn fill(&self, py: Python, destination: Span, pattern: u32) -> PyResult<()> {
        let only = [destination];
        self.submit(py, Batch::new().fill(slice(&only[0])?, pattern).map_err(exception)?, &only)
    }

    fn wait_for(&self, py: Python, marker: &Marker, comparison: &str, value: i64) -> PyResult<()> {
        self.submit(py, Batch::new().wait(&marker.0, condition(comparison, value)?), &[])
    }

    fn set(&self, py: Python, marker: &Marker, value: i64) -> PyResult<()> {
        self.submit(py, Batch::new().set(&marker.0, value), &[])
    }

    fn finish(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        self.finish_where(py, deadline(timeout)?, |_| true)
    }

    /// The same, but it does not tell again of a failure.
    fn finish_unless_failed(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        self.finish_where(py, deadline(timeout)?, |_| !self.has_stopped.load(Ordering::Relaxed))
    }

    /// The same, for the commands that use the buffer whose marker is there.
    fn finish_with(&self, py: Python, marker_address: u64) -> PyResult<()> {
        self.finish_where(py, None, |used| used.contains(&marker_address) && !self.has_stopped.load(Ordering::Relaxed))
    }

    /// Whether it is known to have nothing left to do.
    fn is_over(&self) -> bool {
        self.has_stopped.load(Ordering::Relaxed) || self.recent.lock().is_empty()
    }

    /// Whether a wait for a marker holds it up now.
    fn is_held(&self, py: Python) -> PyResult<bool> {
        detached(py, || self.queue.is_held())
    }

    fn stop(&self, py: Python) -> PyResult<()> {
        self.has_stopped.store(true, Ordering::Relaxed);
        detached(py, || self.queue.stop())
    }
}
