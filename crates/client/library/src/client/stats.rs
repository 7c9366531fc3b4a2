//! What this process has exchanged with servers, which `GPUFS_STATS=1` prints at its exit.

use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct Counter(AtomicU64);

pub static SENT_BYTES: Counter = Counter(AtomicU64::new(0));
pub static RECEIVED_BYTES: Counter = Counter(AtomicU64::new(0));
/// Of a Vulkan program across a network.
pub static SUBMITS: Counter = Counter(AtomicU64::new(0));
/// Of mapped memory, to find what such a program has changed.
pub static COMPARED_BYTES: Counter = Counter(AtomicU64::new(0));
static ROUND_TRIPS: Counter = Counter(AtomicU64::new(0));

/// When a request was sent, in round trips. Waiting for any number of one round's requests is one round trip.
#[derive(Clone, Copy)]
pub struct Round(u64);

impl Counter {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Round {
    pub fn now() -> Self {
        Self(ROUND_TRIPS.get())
    }

    /// Says that somebody waits for the reply.
    pub fn note_wait(self) {
        let _ = ROUND_TRIPS.0.compare_exchange(self.0, self.0 + 1, Relaxed, Relaxed);
    }
}

/// Has them printed at the exit, if the user wants that.
pub fn arrange_report() {
    static ARRANGED: Once = Once::new();
    if std::env::var_os("GPUFS_STATS").is_some_and(|value| !matches!(value.to_string_lossy().trim(), "" | "0")) {
        // SAFETY: the C library calls it before it unloads this code.
        ARRANGED.call_once(|| _ = unsafe { libc::atexit(report) });
    }
}

extern "C" fn report() {
    let [trips, sent, received, submits, compared] =
        [&ROUND_TRIPS, &SENT_BYTES, &RECEIVED_BYTES, &SUBMITS, &COMPARED_BYTES].map(Counter::get);
    let mut text = format!("gpufs: {trips} round trips, {sent} bytes sent, {received} bytes received\n");
    if submits > 0 {
        text += &format!("gpufs: {submits} submits, for which {compared} bytes of mapped memory were compared\n");
    }
    let _ = io::stderr().write_all(text.as_bytes());
}
