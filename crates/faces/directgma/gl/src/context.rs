//! What the extension adds to a context's state.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use crate::buffer::Buffer;
use crate::driver::{self, Enum, INVALID_OPERATION, NO_ERROR, Pointer};
use crate::marker_queue::MarkerQueue;
use crate::names;

pub const BUS_ADDRESSABLE_MEMORY: Enum = 0x9168;
pub const EXTERNAL_PHYSICAL_MEMORY: Enum = 0x9169;

#[derive(Clone, Copy)]
pub enum System {
    Egl,
    Glx,
}

pub struct Context {
    pub display: Pointer,
    /// By name. Contexts that share objects share this.
    pub buffers: Arc<Mutex<BTreeMap<u32, Arc<Buffer>>>>,
    bindings: [AtomicU32; 2],
    pub errors: Arc<Errors>,
    /// There is none if the driver cannot have its GPU wait.
    markers: OnceLock<Option<MarkerQueue>>,
}

#[derive(Default)]
pub struct Errors {
    /// It comes before the driver's.
    error: AtomicU32,
    /// The last wait failed, so what has been drawn since must not be passed on as new.
    pub is_stale: AtomicBool,
}

/// An error for `glGetError`, and its cause.
pub struct Failure(Enum, String);

pub type Result<T = ()> = std::result::Result<T, Failure>;

static CONTEXTS: RwLock<BTreeMap<Pointer, Arc<Context>>> = RwLock::new(BTreeMap::new());
/// Whether each system has made a context. Only then is its library known to be there.
static SYSTEMS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static USED: AtomicBool = AtomicBool::new(false);

impl Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.1.fmt(out)
    }
}

pub fn add(system: System, display: Pointer, handle: Pointer, share: Pointer) {
    SYSTEMS[system as usize].store(true, Relaxed);
    let mut contexts = CONTEXTS.write();
    let buffers = contexts.get(&share).map(|shared| shared.buffers.clone()).unwrap_or_default();
    let (bindings, errors, markers) = Default::default();
    // One that ended unseen, as with its X display, is dropped once the lock is free.
    let _replaced = contexts.insert(handle, Arc::new(Context { display, buffers, bindings, errors, markers }));
    drop(contexts);
}

pub fn remove(which: impl Fn(Pointer, &Context) -> bool) {
    let mut contexts = CONTEXTS.write();
    // Their surfaces are deleted once the lock is free.
    let _removed: Vec<_> =
        contexts.iter().filter(|(handle, known)| which(**handle, known)).map(|(_, known)| known.clone()).collect();
    contexts.retain(|handle, known| !which(*handle, known));
    drop(contexts);
}

/// It gives none rather than wait for the lock, whose holder may not exist after a `fork`.
pub fn all() -> Vec<Arc<Context>> {
    CONTEXTS.try_read().map(|contexts| contexts.values().cloned().collect()).unwrap_or_default()
}

pub fn current() -> Option<Arc<Context>> {
    let getters = SYSTEMS.iter().zip([driver::eglGetCurrentContext, driver::glXGetCurrentContext]);
    let handle =
        getters.filter(|(seen, _)| seen.load(Relaxed)).map(|(_, get)| get()).find(|&it| it != Pointer::NULL)?;
    CONTEXTS.read().get(&handle).cloned()
}

/// Until the program uses the extension, there is no state to look at.
#[inline]
pub fn current_if_used() -> Option<Arc<Context>> {
    if USED.load(Relaxed) { current() } else { None }
}

/// The body of a function that uses the extension. With no context it does nothing, like any function of GL.
pub fn call<T: Default>(function: &str, body: impl FnOnce(&Context) -> Result<T>) -> T {
    let Some(context) = current() else {
        gpufs_directgma::complain(function, "no context of EGL or GLX is current, or it has been destroyed");
        return T::default();
    };
    USED.store(true, Relaxed);
    body(&context).unwrap_or_else(|failure| {
        context.errors.keep(driver::glGetError());
        context.errors.raise(function, failure);
        T::default()
    })
}

pub fn failure(error: Enum, cause: impl Display) -> Failure {
    Failure(error, cause.to_string())
}

#[inline]
pub fn is_ours(target: Enum) -> bool {
    matches!(target, BUS_ADDRESSABLE_MEMORY | EXTERNAL_PHYSICAL_MEMORY)
}

impl Context {
    /// `target` is one of ours.
    pub fn binding(&self, target: Enum) -> &AtomicU32 {
        &self.bindings[usize::from(target == EXTERNAL_PHYSICAL_MEMORY)]
    }

    pub fn buffer(&self, name: u32) -> Option<Arc<Buffer>> {
        self.buffers.lock().get(&name).cloned()
    }

    /// Takes the name's surface, if it has one, off the bus.
    pub fn detach(&self, name: u32) {
        let buffer = self.buffers.lock().remove(&name);
        buffer.iter().flat_map(|buffer| &buffer.imported).for_each(|imported| imported.delete());
    }

    /// Goes before a name gets a new store. One in the GPU's memory is immutable, and goes with its object.
    pub fn make_mutable(&self, name: u32) -> Result {
        if self.buffer(name).is_some_and(|buffer| buffer.imported.is_some()) {
            names::renew(self, name)?;
            self.detach(name);
        }
        Ok(())
    }

    pub fn marker_queue(&self) -> Option<&MarkerQueue> {
        self.markers.get()?.as_ref()
    }

    /// The first call takes as long as starting a Vulkan driver.
    pub fn open_marker_queue(&self) -> Option<&MarkerQueue> {
        self.markers.get_or_init(|| MarkerQueue::open(self)).as_ref()
    }

    /// Makes calls of our own. Their error is returned, and one that the program has not fetched yet is kept for it.
    pub fn checked<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        self.errors.keep(driver::glGetError());
        let returned = calls();
        match driver::glGetError() {
            NO_ERROR => Ok(returned),
            error => Err(failure(error, format_args!("the driver gave error {error:#06x}"))),
        }
    }
}

impl Errors {
    pub fn raise(&self, function: &str, Failure(error, cause): Failure) {
        gpufs_directgma::complain(function, cause);
        self.keep(error);
    }

    pub fn take(&self) -> Enum {
        self.error.swap(NO_ERROR, Relaxed)
    }

    /// Refuses a marker write while the program does not know that a wait has failed.
    pub fn check_fresh(&self) -> Result {
        if self.is_stale.load(Relaxed) && self.error.load(Relaxed) != NO_ERROR {
            return Err(failure(INVALID_OPERATION, "a wait has failed, and glGetError has not been called since"));
        }
        self.is_stale.store(false, Relaxed);
        Ok(())
    }

    fn keep(&self, error: Enum) {
        let _ = self.error.compare_exchange(NO_ERROR, error, Relaxed, Relaxed);
    }
}
