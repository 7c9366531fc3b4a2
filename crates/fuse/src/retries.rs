//! Refuses a write that a runtime makes again by itself, when the first try has already had an effect.
//!
//! Most runtimes do that after `EINTR`. Python's buffered files do it after any failure, as they close, and so does
//! every writer whose long write the kernel has cut, if a later piece fails.

use std::time::{Duration, Instant};

use fuser::FileHandle;
use gpufs_tree::{Kind, is_run, lines};
use parking_lot::Mutex;

/// Long enough for a program to unwind and close the file.
const WINDOW: Duration = Duration::from_secs(2);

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
    fn is_repeated_by(&self, attempt: Attempt) -> bool {
        // A buffer that could not be emptied may have grown since.
        let is_the_same = attempt.data == self.data
            || attempt.data.starts_with(&self.data) && (self.data.ends_with(b"\n") || lines::is_cut(&self.data, false));
        is_the_same && self.expiry.is_none_or(|expiry| attempt.thread == self.thread && Instant::now() < expiry)
    }

    /// Whether the writer has gone on to other work. But a handler may well write `stop` before the retry.
    fn is_superseded_by(&self, attempt: Attempt) -> bool {
        attempt.thread == self.thread && (self.expiry.is_some() || attempt.kind == Kind::Data)
    }
}

impl Retries {
    /// The errno with which to refuse this write, if it is a retry.
    pub fn refusal(&self, attempt: Attempt) -> Option<i32> {
        let mut failures = self.0.lock();
        let on_this_file = failures.iter_mut().find(|failure| failure.file == attempt.file);
        if let Some(failure) = on_this_file.filter(|failure| failure.is_repeated_by(attempt)) {
            failure.expiry.get_or_insert(Instant::now() + WINDOW);
            failure.thread = attempt.thread;
            return Some(failure.errno);
        }
        failures.retain(|failure| failure.file != attempt.file && !failure.is_superseded_by(attempt));
        None
    }

    /// Gives the errno for a write that has failed. Where a signal ended it, that is `EINTR`: only then do Python and
    /// others run the signal's handler before they look at the failure.
    pub fn note(&self, attempt: Attempt, errno: i32, was_signalled: bool) -> i32 {
        let Attempt { file, kind, thread, data } = attempt;
        let had_effect = match errno {
            libc::EINTR => false,
            libc::ECANCELED | libc::EUCLEAN => true,
            libc::ETIMEDOUT | libc::EIO if is_run(data) => true,
            _ => lines::has_several(data),
        };
        if kind != Kind::Stream || !had_effect {
            return errno;
        }
        let is_interrupted = was_signalled && errno == libc::ECANCELED;
        let expiry = (!is_interrupted).then(|| Instant::now() + WINDOW);
        self.0.lock().push(Failure { file, thread, data: data.into(), errno, expiry });
        if is_interrupted { libc::EINTR } else { errno }
    }

    /// A writer that has looked at its reply knows of the failure. Another thread's read tells it nothing.
    pub fn note_read(&self, file: FileHandle, thread: u32) {
        self.0.lock().retain(|failure| failure.file != file || failure.expiry.is_none() && failure.thread != thread);
    }

    /// The writer has closed the file, so its next write is deliberate.
    pub fn forget(&self, file: FileHandle) {
        self.0.lock().retain(|failure| failure.file != file);
    }
}
