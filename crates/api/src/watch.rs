//! A wait as a descriptor.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};

use gpufs_client::Pending;

use crate::error::Outcome;
use crate::session::without_signals;
use crate::{Condition, Marker, Result};

/// A wait that goes on in the background. Its descriptor becomes readable when the wait ends, and stays so.
///
/// Only poll the descriptor; do not read it. Dropping this gives the wait up.
pub struct Watch {
    result: Arc<OnceLock<Result<()>>>,
    pending: Pending<()>,
}

impl Watch {
    pub(crate) fn start(marker: Marker, condition: Condition) -> Result<Self> {
        let result = Arc::new(OnceLock::new());
        let shared = result.clone();
        let wait = move |cancel: &gpufs_client::Cancel| {
            let forward = cancel.clone();
            let _watch = marker.object().session.gone.watch(move || forward.cancel());
            shared.get_or_init(|| marker.wait_until(condition, None, cancel));
        };
        Ok(Self { result, pending: without_signals(|| Pending::start(wait)).lift()? })
    }

    /// What [`Marker::wait`] would have returned, or `None` while the wait goes on.
    pub fn result(&self) -> Option<Result<()>> {
        self.result.get().cloned()
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pending.as_fd()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Watch").field("result", &self.result()).finish_non_exhaustive()
    }
}
