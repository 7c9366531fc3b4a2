//! The blocking calls under way on one object, so that they can be stopped.

use std::time::Duration;

use gpufs_device::{Cancel, Watch};
use parking_lot::{Condvar, Mutex};
use slab::Slab;

/// How long `settle` waits. Only a hung GPU takes this long, and it must not hang whoever stops it.
pub(crate) const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Activity {
    calls: Mutex<Slab<Cancel>>,
    ended: Condvar,
}

/// One call, listed until it is dropped.
pub(crate) struct Call<'a> {
    /// Cancelled by the caller or by `stop`. It is not the caller's own token, which `stop` must leave alone.
    pub cancel: Cancel,
    activity: &'a Activity,
    id: usize,
    _watch: Watch,
}

/// A token that is cancelled when the caller's is, for as long as the watch lives.
pub(crate) fn child_of(caller: &Cancel) -> (Cancel, Watch) {
    let cancel = Cancel::new();
    (cancel.clone(), caller.watch(move || cancel.cancel()))
}

impl Activity {
    pub fn begin(&self, caller: &Cancel) -> Call<'_> {
        let (cancel, _watch) = child_of(caller);
        Call { id: self.enter(cancel.clone()), cancel, activity: self, _watch }
    }

    /// Lists a call until `leave`. Unlike with `begin`, `stop` cancels this very token.
    pub fn enter(&self, cancel: Cancel) -> usize {
        self.calls.lock().insert(cancel)
    }

    /// Once for each `enter`, since an id is used again.
    pub fn leave(&self, id: usize) {
        self.calls.lock().remove(id);
        self.ended.notify_all();
    }

    pub fn count(&self) -> usize {
        self.calls.lock().len()
    }

    pub fn stop(&self) {
        let live = self.calls.lock().clone();
        live.iter().for_each(|(_, cancel)| cancel.cancel());
    }

    /// Waits until the cancelled calls have ended.
    pub fn settle(&self) {
        let pending = |calls: &mut Slab<Cancel>| calls.iter().any(|(_, cancel)| cancel.is_cancelled());
        self.ended.wait_while_for(&mut self.calls.lock(), pending, SETTLE_TIMEOUT);
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.activity.leave(self.id);
    }
}
