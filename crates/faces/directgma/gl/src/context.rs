//! What the extension adds to a context's state.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Mutex, RwLock};

use crate::buffer::Buffer;
use crate::driver::{self, Enum, NO_ERROR, Pointer};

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
    /// It comes before the driver's.
    pub error: AtomicU32,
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

pub fn add(system: System, display: Pointer, handle: Pointer, share: Pointer) {
    SYSTEMS[system as usize].store(true, Relaxed);
    let mut contexts = CONTEXTS.write();
    let buffers = contexts.get(&share).map(|shared| shared.buffers.clone()).unwrap_or_default();
    let (bindings, error, is_stale) = Default::default();
    contexts.insert(handle, Arc::new(Context { display, buffers, bindings, error, is_stale }));
}

pub fn remove(which: impl Fn(Pointer, &Context) -> bool) {
    let mut contexts = CONTEXTS.write();
    // Their surfaces are deleted once the lock is free.
    let _removed: Vec<_> =
        contexts.iter().filter(|(handle, known)| which(**handle, known)).map(|(_, known)| known.clone()).collect();
    contexts.retain(|handle, known| !which(*handle, known));
    drop(contexts);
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
    body(&context).unwrap_or_else(|Failure(error, cause)| {
        gpufs_directgma::complain(function, cause);
        context.keep(driver::glGetError());
        context.keep(error);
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
        let _buffer = self.buffers.lock().remove(&name);
    }

    /// Makes calls of our own. Their error is returned, and one that the program has not fetched yet is kept for it.
    pub fn checked<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        self.keep(driver::glGetError());
        let returned = calls();
        match driver::glGetError() {
            NO_ERROR => Ok(returned),
            error => Err(failure(error, format_args!("the driver gave error {error:#06x}"))),
        }
    }

    fn keep(&self, error: Enum) {
        let _ = self.error.compare_exchange(NO_ERROR, error, Relaxed, Relaxed);
    }
}
