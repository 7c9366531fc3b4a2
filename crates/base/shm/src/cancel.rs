//! A request to stop, which running code polls and sleeping code is woken by.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

type Action = Box<dyn FnOnce() + Send>;

/// Clones share one state. Once cancelled, it stays so.
#[derive(Clone, Default)]
pub struct Cancel(Arc<State>);

#[derive(Default)]
struct State {
    flag: AtomicU32,
    watchers: Mutex<Watchers>,
    reason: OnceLock<String>,
}

#[derive(Default)]
struct Watchers {
    next_id: u64,
    actions: Vec<(u64, Action)>,
}

/// Withdraws its action when dropped.
#[must_use]
pub struct Watch {
    state: Arc<State>,
    id: u64,
}

impl Cancel {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn cancel(&self) {
        self.0.flag.store(1, Ordering::SeqCst);
        let actions = std::mem::take(&mut self.0.watchers.lock().actions);
        for (_, action) in actions {
            action();
        }
    }

    /// The first reason stays.
    pub fn cancel_because(&self, reason: String) {
        _ = self.0.reason.set(reason);
        self.cancel();
    }

    pub fn reason(&self) -> Option<&str> {
        self.0.reason.get().map(String::as_str)
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.flag.load(Ordering::SeqCst) != 0
    }

    /// Whether it has any [`Watch`], as it does while anybody sleeps on it.
    pub fn is_watched(&self) -> bool {
        !self.0.watchers.lock().actions.is_empty()
    }

    /// The word that compiled code polls: non-zero once cancelled.
    pub fn flag(&self) -> &AtomicU32 {
        &self.0.flag
    }

    /// Calls `action` on cancellation, or at once if that has happened.
    pub fn watch(&self, action: impl FnOnce() + Send + 'static) -> Watch {
        let mut watchers = self.0.watchers.lock();
        let id = watchers.next_id;
        watchers.next_id += 1;
        if self.is_cancelled() {
            drop(watchers);
            action();
        } else {
            watchers.actions.push((id, Box::new(action)));
        }
        Watch { state: self.0.clone(), id }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.state.watchers.lock().actions.retain(|(id, _)| *id != self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_live_watches_are_told() {
        let [source, early, dropped, late] = std::array::from_fn(|_| Cancel::new());
        let forward = |to: &Cancel| {
            let to = to.clone();
            source.watch(move || to.cancel())
        };
        let _early = forward(&early);
        drop(forward(&dropped));
        assert!(!early.is_cancelled());
        source.cancel();
        let _late = forward(&late);
        assert_eq!([early, dropped, late].map(|cancel| cancel.is_cancelled()), [true, false, true]);
    }
}
