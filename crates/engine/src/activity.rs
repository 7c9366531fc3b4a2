//! The blocking calls under way on one object, so that they can be stopped.

use std::time::Duration;

use gpufs_device::{Cancel, Watch};
use parking_lot::{Condvar, Mutex};

/// How long `settle` waits. Only a hung GPU takes this long, and it must not hang whoever stops it.
pub(crate) const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Activity {
    calls: Mutex<Calls>,
    ended: Condvar,
}

#[derive(Default)]
struct Calls {
    next_id: u64,
    live: Vec<(u64, Cancel)>,
}

/// One call, listed until it is dropped.
pub(crate) struct Call<'a> {
    /// Cancelled by the caller or by `stop`. It is not the caller's own token, which `stop` must leave alone.
    pub cancel: Cancel,
    activity: &'a Activity,
    id: u64,
    _watch: Watch,
}

impl Activity {
    pub fn begin(&self, caller: &Cancel) -> Call<'_> {
        let cancel = Cancel::new();
        let forwarded = cancel.clone();
        let watch = caller.watch(move || forwarded.cancel());
        Call { id: self.enter(cancel.clone()), cancel, activity: self, _watch: watch }
    }

    /// Lists a call until `leave`. Unlike with `begin`, `stop` cancels this very token.
    pub fn enter(&self, cancel: Cancel) -> u64 {
        let mut calls = self.calls.lock();
        let id = calls.next_id;
        calls.next_id += 1;
        calls.live.push((id, cancel));
        id
    }

    pub fn leave(&self, id: u64) {
        let mut calls = self.calls.lock();
        if let Some(index) = calls.live.iter().position(|(known, _)| *known == id) {
            calls.live.swap_remove(index);
        }
        drop(calls);
        self.ended.notify_all();
    }

    pub fn count(&self) -> usize {
        self.calls.lock().live.len()
    }

    pub fn stop(&self) {
        let live = self.calls.lock().live.clone();
        live.iter().for_each(|(_, cancel)| cancel.cancel());
    }

    /// Waits until the cancelled calls have ended.
    pub fn settle(&self) {
        let pending = |calls: &mut Calls| calls.live.iter().any(|(_, cancel)| cancel.is_cancelled());
        self.ended.wait_while_for(&mut self.calls.lock(), pending, SETTLE_TIMEOUT);
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.activity.leave(self.id);
    }
}
