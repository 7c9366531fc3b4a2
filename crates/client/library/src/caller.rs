//! Calls on a device in this process that need no queue, and that may work on the program's own memory.
//!
//! A brief one runs on the thread that makes it. Any other gets a thread of ours, so that its maker is free to cancel it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use gpufs_server::{CallSize, Operand, Space};
use gpufs_shm::{Cancel, Event, WaitError, wait_until, without_signals};
use gpufs_texture::Descriptor;
use parking_lot::Mutex;

use crate::binder::Grid;
use crate::client;
use crate::error::Outcome;
use crate::marker::deadline;
use crate::session::{Object, Session};
use crate::{Device, Error, Kernel, Result, Slice};

pub struct Caller {
    session: Arc<Session>,
    space: Arc<Space>,
    /// Those of the threads that have no call. The last is the one most lately used.
    idle: Mutex<Vec<Arc<Mailbox>>>,
    /// Ends those threads.
    closed: Cancel,
}

/// A kernel's arguments, which are added in the order of its slots.
pub struct Call<'a> {
    caller: &'a Caller,
    kernel: &'a Kernel,
    inner: gpufs_server::Call,
}

/// A call on another thread. Dropping it cancels the run, and waits until that has let go of all memory.
pub struct Running<'a> {
    caller: &'a Caller,
    mailbox: Arc<Mailbox>,
    cancel: Cancel,
}

#[derive(Default)]
struct Mailbox {
    call: Mutex<Option<(gpufs_server::Call, Cancel)>>,
    failure: Mutex<Option<Error>>,
    /// From when a call is posted until it has ended.
    is_busy: AtomicBool,
    posted: Event,
    ended: Event,
}

impl Device {
    /// For our own bindings. There is none unless the device works on this process's processors.
    #[doc(hidden)]
    pub fn caller(&self) -> Result<Option<Caller>> {
        let Some(server) = self.session.own_server.as_ref().filter(|_| self.capabilities().gpu_type.is_none()) else {
            return Ok(None);
        };
        let (session, space) = (self.session.clone(), server.space()?);
        Ok(Some(Caller { session, space, idle: Mutex::default(), closed: Cancel::new() }))
    }
}

impl Caller {
    pub fn call<'a>(&'a self, kernel: &'a Kernel, push: Vec<u8>, grid: Grid) -> Result<Call<'a>> {
        let items = match grid {
            Grid::Workgroups(groups) => kernel.invocations_in(groups)?,
            Grid::Invocations(items) => items,
        };
        self.call_of(kernel, push, CallSize::Invocations(items))
    }

    pub fn call_indirect<'a>(&'a self, kernel: &'a Kernel, push: Vec<u8>, counts: Slice<'a>) -> Result<Call<'a>> {
        self.check(counts.object)?;
        self.call_of(kernel, push, CallSize::Indirect(counts.address))
    }

    fn call_of<'a>(&'a self, kernel: &'a Kernel, push: Vec<u8>, size: CallSize) -> Result<Call<'a>> {
        kernel.objects().try_for_each(|object| self.check(object))?;
        let inner = gpufs_server::Call { kernel: kernel.handle(), bindings: Vec::new(), push, size };
        Ok(Call { caller: self, kernel, inner })
    }

    fn check(&self, object: &Object) -> Result<()> {
        let is_ours = Arc::ptr_eq(&object.session, &self.session);
        if is_ours { Ok(()) } else { Err(Error::invalid("the call names something of another connection")) }
    }

    fn start_thread(&self) -> Result<Arc<Mailbox>> {
        let mailbox = Arc::<Mailbox>::default();
        let (theirs, space, closed) = (mailbox.clone(), self.space.clone(), self.closed.clone());
        let serve = move || theirs.serve(&space, &closed);
        without_signals(|| thread::Builder::new().name("gpufs-call".into()).spawn(serve))
            .map_err(|cause| Error::new(libc::EAGAIN, format!("cannot start a thread for the run: {cause}")))?;
        Ok(mailbox)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

impl<'a> Call<'a> {
    /// Whether the kernel may write the slot that comes next.
    pub fn writes_next(&self) -> bool {
        self.kernel.writes_nth(self.inner.bindings.len())
    }

    /// A slot that is only a sampler takes no slice.
    pub fn bind(&mut self, slice: Option<Slice>, descriptor: Descriptor) -> Result<()> {
        slice.map_or(Ok(()), |slice| self.caller.check(slice.object))?;
        let operand = slice.map_or(Operand::Nothing, |slice| Operand::Bus { address: slice.address, len: slice.size });
        self.inner.bindings.push((operand, descriptor));
        Ok(())
    }

    /// # Safety
    /// The bytes can be read, and written if `is_writable`, until `run` has returned or what `start` gave has been dropped.
    pub unsafe fn lend(&mut self, bytes: *mut [u8], is_writable: bool, descriptor: Descriptor) {
        self.inner.bindings.push((Operand::Lent { bytes, is_writable }, descriptor));
    }

    /// Whether it is sure to end soon, and so suits `run`.
    pub fn is_brief(&self) -> bool {
        self.caller.space.is_brief(&self.inner)
    }

    /// Runs it on this thread.
    pub fn run(self) -> Result<()> {
        // SAFETY: the promise that `lend` was given.
        unsafe { run(&self.caller.space, self.inner, &Cancel::new()) }
    }

    pub fn start(self) -> Result<Running<'a>> {
        let idle = self.caller.idle.lock().pop();
        let (mailbox, cancel) = (idle.map_or_else(|| self.caller.start_thread(), Ok)?, Cancel::new());
        *mailbox.call.lock() = Some((self.inner, cancel.clone()));
        mailbox.is_busy.store(true, SeqCst);
        mailbox.posted.notify();
        Ok(Running { caller: self.caller, mailbox, cancel })
    }
}

impl Running<'_> {
    /// After a timeout the run goes on.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        let Mailbox { failure, is_busy, ended, .. } = &*self.mailbox;
        let has_ended = || (!is_busy.load(SeqCst)).then_some(());
        wait_until(&[ended], deadline(timeout), &self.caller.closed, has_ended).map_err(WaitError::from).lift()?;
        failure.lock().clone().map_or(Ok(()), Err)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        while self.mailbox.is_busy.load(SeqCst) {
            self.cancel.cancel();
            _ = self.wait(None);
        }
        self.caller.idle.lock().push(self.mailbox.clone());
    }
}

impl Mailbox {
    fn serve(&self, space: &Space, closed: &Cancel) {
        let take = || self.is_busy.load(SeqCst).then(|| self.call.lock().take()).flatten();
        while let Ok((call, cancel)) = wait_until(&[&self.posted], None, closed, take) {
            // SAFETY: the promise that `lend` was given. The call's `Running` is not gone until `is_busy` is cleared.
            let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { run(space, call, &cancel) }));
            *self.failure.lock() = outcome.unwrap_or_else(|_| Err(Error::new(libc::EIO, "a bug in gpufs"))).err();
            self.is_busy.store(false, SeqCst);
            self.ended.notify();
        }
    }
}

/// # Safety
/// As for `Space::call`.
unsafe fn run(space: &Space, call: gpufs_server::Call, cancel: &Cancel) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { space.call(call, cancel) }.map_err(client::Error::from).lift()
}
