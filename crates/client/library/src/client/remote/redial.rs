//! A root that connects again after its link has failed, so that a mount outlives that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpufs_wire::{Error, File, Node, OpenMode, Result, Stat};
use parking_lot::Mutex;

use super::Target;

/// After a vain attempt, calls fail at once for this long.
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// What was walked to or opened on the old link stays broken.
pub struct Redial {
    target: Target,
    state: Mutex<State>,
}

struct State {
    root: Arc<dyn Node>,
    /// The server may be a new one, whose files must not pass for the old one's.
    epoch: u16,
    failure: Option<(Instant, Error)>,
}

impl Redial {
    pub fn new(target: Target) -> Result<Self> {
        Ok(Self { state: Mutex::new(State { root: target.attach(0)?, epoch: 0, failure: None }), target })
    }

    fn retry<T>(&self, call: impl Fn(&dyn Node) -> Result<T>) -> Result<T> {
        let root = self.state.lock().root.clone();
        match call(&*root) {
            Err(error) if error.errno == libc::ECONNRESET => call(&*self.replace(&root)?),
            outcome => outcome,
        }
    }

    fn replace(&self, broken: &Arc<dyn Node>) -> Result<Arc<dyn Node>> {
        let mut state = self.state.lock();
        if let Some((_, error)) = state.failure.as_ref().filter(|(time, _)| time.elapsed() < RETRY_DELAY) {
            return Err(error.clone());
        }
        if Arc::ptr_eq(broken, &state.root) {
            let epoch = state.epoch.wrapping_add(1);
            let root = self.target.attach(epoch).map_err(|error| match error.errno {
                libc::EACCES => error,
                _ => Error { errno: libc::ECONNRESET, ..error },
            });
            let root = root.inspect_err(|error| state.failure = Some((Instant::now(), error.clone())))?;
            *state = State { root, epoch, failure: None };
        }
        Ok(state.root.clone())
    }
}

impl Node for Redial {
    fn stat(&self) -> Result<Stat> {
        self.retry(|root| root.stat())
    }

    fn walk(&self, name: &str) -> Result<Arc<dyn Node>> {
        self.retry(|root| root.walk(name))
    }

    fn list(&self) -> Result<Vec<Stat>> {
        self.retry(|root| root.list())
    }

    fn truncate(&self, len: u64) -> Result<()> {
        self.retry(|root| root.truncate(len))
    }

    fn open(&self, mode: OpenMode) -> Result<Box<dyn File>> {
        self.retry(|root| root.open(mode))
    }
}
