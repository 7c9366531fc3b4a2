//! Refuses a write that a runtime makes again by itself, when the first try has already had an effect.
//!
//! Most runtimes do that after `EINTR`. Python's buffered files do it after any failure, as they close, and so does
//! every writer whose long write the kernel has cut, if a later piece fails.

use std::time::{Duration, Instant};

use fuser::FileHandle;
use gpufs_tree::{is_unsafe_to_repeat, lines};
use gpufs_wire::{Error, Kind};
use parking_lot::Mutex;

use crate::fuse::process::are_one_process;

/// Long enough for a program to unwind and close the file.
const WINDOW: Duration = Duration::from_secs(2);
/// Those of writers that were killed stay as long as their file is open, so the oldest must make room.
const MAX_FAILURES: usize = 256;
const REFUSED: &str =
    "the same write was interrupted, so this is taken for a retry; to repeat it, read its reply first";

#[derive(Default)]
pub struct Retries(Mutex<Vec<Failure>>);

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub file: FileHandle,
    pub kind: Kind,
    pub thread: u32,
    pub data: &'a [u8],
}

struct Failure {
    file: FileHandle,
    thread: u32,
    data: Vec<u8>,
    errno: i32,
    /// `None` after `EINTR` and until the first retry, as a handler may take any time.
    expiry: Option<Instant>,
}

impl Failure {
    fn is_in_process_of(&self, thread: u32) -> bool {
        thread == self.thread || are_one_process(thread, self.thread)
    }

    fn is_repeated_by(&self, attempt: Attempt) -> bool {
        // A buffer that could not be emptied may have grown since.
        let is_the_same = attempt.data == self.data
            || attempt.data.starts_with(&self.data) && (self.data.ends_with(b"\n") || lines::is_cut(&self.data, false));
        is_the_same
            && attempt.file == self.file
            && match self.expiry {
                // Go may retry from any of its threads.
                None => self.is_in_process_of(attempt.thread),
                Some(expiry) => attempt.thread == self.thread && Instant::now() < expiry,
            }
    }

    /// Whether the writer has gone on to other work. But a handler may well write `stop` before the retry.
    fn is_superseded_by(&self, attempt: Attempt) -> bool {
        attempt.file == self.file && self.is_in_process_of(attempt.thread)
            || attempt.thread == self.thread && (self.expiry.is_some() || attempt.kind.is_data())
    }
}

impl Retries {
    /// The errno with which to refuse this write, if it is a retry. After a signal, `explain` is told why. After any other
    /// failure, that one's sentence is what the writer needs.
    pub fn refusal(&self, attempt: Attempt, explain: impl FnOnce(Error)) -> Option<i32> {
        let mut failures = self.0.lock();
        if let Some(failure) = failures.iter_mut().find(|failure| failure.is_repeated_by(attempt)) {
            if failure.expiry.is_none() {
                failure.expiry = Some(Instant::now() + WINDOW);
                explain(Error::new(failure.errno, REFUSED));
            }
            failure.thread = attempt.thread;
            return Some(failure.errno);
        }
        failures.retain(|failure| !failure.is_superseded_by(attempt));
        None
    }

    /// Gives the errno for a write that has failed. Where a signal ended it, that is `EINTR`: only then do Python and
    /// others run the signal's handler before they look at the failure.
    pub fn note(&self, attempt: Attempt, errno: i32, was_signalled: bool) -> i32 {
        let Attempt { file, kind, thread, data } = attempt;
        let had_effect = match errno {
            _ if !kind.is_stream() => false,
            libc::EINTR => false,
            libc::ECANCELED | libc::EUCLEAN => true,
            _ => is_unsafe_to_repeat(data, matches!(errno, libc::ETIMEDOUT | libc::EIO)),
        };
        if !had_effect {
            return errno;
        }
        let is_interrupted = was_signalled && errno == libc::ECANCELED;
        let expiry = (!is_interrupted).then(|| Instant::now() + WINDOW);
        let mut failures = self.0.lock();
        let surplus = failures.len().saturating_sub(MAX_FAILURES);
        failures.drain(..surplus);
        failures.push(Failure { file, thread, data: data.into(), errno, expiry });
        if is_interrupted { libc::EINTR } else { errno }
    }

    /// A writer that has looked at its reply knows of the failure. Another thread's read tells it nothing.
    pub fn note_read(&self, file: FileHandle, thread: u32) {
        self.0.lock().retain(|failure| failure.file != file || failure.thread != thread && failure.expiry.is_none());
    }

    /// The writer has closed the file, so its next write is deliberate. `None` stands for every writer.
    pub fn forget(&self, file: FileHandle, closer: Option<u32>) {
        let is_anothers = |failure: &Failure| closer.is_some_and(|closer| !failure.is_in_process_of(closer));
        self.0.lock().retain(|failure| failure.file != file || is_anothers(failure));
    }
}
