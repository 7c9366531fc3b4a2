//! Tells whoever sits at a terminal that a long wait is for the compiler.

use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A shorter wait goes unremarked. Compiles that follow each other within `TICK` count as one wait.
const QUIET_FOR: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(200);

struct Wait {
    began: Instant,
    /// When a compile last ended.
    last: Instant,
    running: usize,
    done: usize,
    /// The length of the line on the terminal.
    shown: usize,
}

static WAIT: Mutex<Option<Wait>> = Mutex::new(None);

impl Wait {
    fn show(&mut self) {
        if self.began.elapsed() > QUIET_FOR {
            let line =
                format!("gpufs: compiling shader {}, {} s so far", self.done + 1, self.began.elapsed().as_secs());
            self.shown = line.len();
            _ = write!(stderr(), "\r{line}");
        }
    }

    fn end_one(&mut self) {
        (self.running, self.done, self.last) = (self.running - 1, self.done + 1, Instant::now());
        if self.running == 0 && self.shown > 0 {
            _ = write!(stderr(), "\r{:1$}\r", "", std::mem::take(&mut self.shown));
        }
    }
}

/// One of `Wait::running`.
struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        WAIT.lock().iter_mut().for_each(Wait::end_one);
    }
}

/// Calls `compile`. The line that it may show is gone when the last compile returns.
pub fn with_progress<T>(compile: impl FnOnce() -> T) -> T {
    if !stderr().is_terminal() {
        return compile();
    }
    let (now, mut wait) = (Instant::now(), WAIT.lock());
    let going_on = wait.take().filter(|wait| wait.running > 0 || wait.last.elapsed() < TICK);
    wait.insert(going_on.unwrap_or(Wait { began: now, last: now, running: 0, done: 0, shown: 0 })).running += 1;
    drop(wait);
    let (running, ended) = mpsc::channel::<()>();
    let show = || WAIT.lock().iter_mut().for_each(Wait::show);
    let _counted = Counted;
    thread::scope(|scope| {
        let tick = move || {
            show();
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                show();
            }
        };
        _ = gpufs_shm::without_signals(|| thread::Builder::new().spawn_scoped(scope, tick));
        let _running = running;
        compile()
    })
}
