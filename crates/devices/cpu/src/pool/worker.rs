//! A thread that waits for tasks at a mailbox of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Task;
use crate::grid::Apart;
use crate::workspace::Workspace;

/// About the time between one client's dispatches, and a few times what it takes to wake a thread.
const SPIN_FOR: Duration = Duration::from_micros(100);

/// Returns once `ready` holds. Whoever makes it hold must then unpark this thread.
pub fn spin_then_park(ready: impl Fn() -> bool) {
    if ready() {
        return;
    }
    let start = Instant::now();
    while start.elapsed() < SPIN_FOR {
        for _ in 0..64 {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        // The thread that we wait for may need this very processor.
        thread::yield_now();
    }
    while !ready() {
        thread::park();
    }
}

/// The thread ends when this is dropped.
pub struct Worker {
    mailbox: Arc<Apart<Mailbox>>,
    thread: Thread,
}

#[derive(Default)]
struct Mailbox {
    rung: AtomicBool,
    mail: Mutex<Option<Mail>>,
}

enum Mail {
    Work(Arc<dyn Task>, usize),
    Leave,
}

impl Worker {
    pub fn start() -> Option<Worker> {
        let mailbox = Arc::new(Apart(Mailbox::default()));
        let theirs = mailbox.clone();
        let builder = thread::Builder::new().name("gpufs-worker".into());
        let thread = gpufs_shm::without_signals(|| builder.spawn(move || theirs.0.serve())).ok()?;
        Some(Worker { mailbox, thread: thread.thread().clone() })
    }

    /// Replaces an earlier offer that the worker has not woken up to.
    pub fn offer(&self, task: Arc<dyn Task>, rank: usize) {
        self.send(Mail::Work(task, rank));
    }

    fn send(&self, mail: Mail) {
        *self.mailbox.0.mail.lock() = Some(mail);
        self.mailbox.0.rung.store(true, Ordering::SeqCst);
        self.thread.unpark();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.send(Mail::Leave);
    }
}

impl Mailbox {
    fn serve(&self) {
        let mut workspace = Workspace::default();
        loop {
            spin_then_park(|| self.rung.load(Ordering::SeqCst));
            self.rung.store(false, Ordering::SeqCst);
            let mail = self.mail.lock().take();
            match mail {
                Some(Mail::Work(task, rank)) => task.work(&mut workspace, rank),
                Some(Mail::Leave) => return,
                None => {}
            }
        }
    }
}
