//! Events that a channel's client has not read yet.

use std::collections::VecDeque;

use std::thread;
use std::time::{Duration, Instant};

use gpufs_device::Cancel;
use gpufs_wire::channel::{READ_BYTES, READS};
use gpufs_wire::{Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// Beyond these, the channel waits for its client.
const MAX_UNREAD: usize = 1;

/// How long a read polls for results that a GPU is working on. After that, the time to wake it hardly counts.
const POLL: Duration = Duration::from_millis(4);

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    /// By turn, so that events wake only the read that is to have them.
    filled: [Condvar; READS],
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    /// What each of the next reads will get.
    unread: VecDeque<Vec<u8>>,
    turn: u64,
    failure: Option<Error>,
    /// Empty, and kept for its pages.
    spare: Vec<u8>,
    /// Until then the next read polls for events.
    expected_by: Option<Instant>,
}

impl Outbox {
    /// Takes whole events, which fit in a read, and leaves room for more. Once cancelled, which `wake` must follow, it may drop them.
    pub fn push(&self, events: &mut Vec<u8>, cancel: &Cancel) {
        let mut state = self.state.lock();
        match state.unread.back_mut().filter(|last| last.len() + events.len() <= READ_BYTES) {
            Some(last) => last.append(events),
            None => {
                self.emptied.wait_while(&mut state, |state| state.unread.len() >= MAX_UNREAD && !cancel.is_cancelled());
                if cancel.is_cancelled() {
                    return events.clear();
                }
                let spare = std::mem::take(&mut state.spare);
                state.unread.push_back(std::mem::replace(events, spare));
            }
        }
        self.reader(state.turn).notify_all();
    }

    /// Says that the client is likely to be waiting for the next events.
    pub fn expect(&self) {
        let mut state = self.state.lock();
        state.expected_by = Some(Instant::now() + POLL);
        self.reader(state.turn).notify_all();
    }

    pub fn take(&self, turn: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let mut state = self.state.lock();
        let mut events = loop {
            if into.len() < READ_BYTES || turn < state.turn {
                let rule =
                    format!("a read of a channel has room for {READ_BYTES} bytes, and its offset counts the reads");
                return Err(Error::new(libc::EINVAL, rule));
            } else if let Some(events) = (turn == state.turn).then(|| state.unread.pop_front()).flatten() {
                break events;
            } else if let Some(failure) =
                state.failure.as_ref().filter(|_| turn - state.turn >= state.unread.len() as u64)
            {
                // The server's log needs to hear of it only once.
                let is_first = turn - state.turn == state.unread.len() as u64;
                return Err(Error { errno: if is_first { failure.errno } else { libc::ESTALE }, ..failure.clone() });
            } else if cancel.is_cancelled() {
                return Err(Error::new(libc::EINTR, "interrupted"));
            }
            if turn == state.turn && state.expected_by.is_some_and(|end| Instant::now() < end) {
                MutexGuard::unlocked(&mut state, thread::yield_now);
            } else {
                self.reader(turn).wait(&mut state);
            }
        };
        (state.turn, state.expected_by) = (turn + 1, None);
        if !state.unread.is_empty() {
            self.reader(state.turn).notify_all();
        }
        drop(state);
        self.emptied.notify_all();
        let len = events.len();
        into[..len].copy_from_slice(&events);
        events.clear();
        self.state.lock().spare = events;
        Ok(len)
    }

    /// Reads fail so once they have had all events.
    pub fn close(&self, failure: Error) {
        self.state.lock().failure = Some(failure);
        self.wake();
    }

    /// Has all who wait look whether they are cancelled.
    pub fn wake(&self) {
        let _state = self.state.lock();
        self.filled.iter().chain([&self.emptied]).for_each(|waiters| _ = waiters.notify_all());
    }

    fn reader(&self, turn: u64) -> &Condvar {
        &self.filled[(turn % READS as u64) as usize]
    }
}
