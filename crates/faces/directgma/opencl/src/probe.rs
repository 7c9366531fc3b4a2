//! What the layer must know of a device, and no query tells.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use gpufs_directgma::PAGE;
use parking_lot::Mutex;

use crate::abi::*;
use crate::driver::{self, Owned};

#[repr(C, align(4096))]
struct Page([AtomicU32; PAGE / 4]);

/// PoCL's minimal device and Oclgrind run commands on the caller's thread. They hang on a user event, or ignore it.
pub fn is_threadless(device: Handle) -> bool {
    static KNOWN: Mutex<BTreeMap<Handle, bool>> = Mutex::new(BTreeMap::new());
    *KNOWN.lock().entry(device).or_insert_with(|| {
        let name = ask_all(|room, value, size| driver::clGetDeviceInfo(device, CL_DEVICE_NAME, room, value, size));
        name.is_ok_and(|name: Vec<u8>| {
            ["basic-", "cpu-minimal-", "Oclgrind"].iter().any(|it| name.starts_with(it.as_bytes()))
        })
    })
}

/// Whether it works on the memory of `CL_MEM_USE_HOST_PTR` itself. OpenCL lets it keep a copy.
pub fn uses_host_memory(context: Handle, device: Handle) -> bool {
    static KNOWN: Mutex<BTreeMap<Handle, bool>> = Mutex::new(BTreeMap::new());
    *KNOWN.lock().entry(device).or_insert_with(|| try_it(context, device).unwrap_or(false))
}

/// Has the device copy one word of the page to the next, twice, with no map, read or write.
fn try_it(context: Handle, device: Handle) -> Result<bool> {
    // Leaked, since a driver may let go of it later than of the buffer's last reference.
    let Page(words) = Box::leak(Box::new(Page([const { AtomicU32::new(0) }; _])));
    // SAFETY: it is a page, and lasts for ever.
    let host = unsafe { Pointer::to(words.as_mut_ptr()) };
    let shared = Owned::buffer(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, PAGE, host)?;
    let copy = WordCopy::new(context, device, shared)?;
    for value in [0x1234_5678, 0x9abc_def0] {
        words[0].store(value, SeqCst);
        copy.run()?;
        if words[1].load(SeqCst) != value {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Copies a buffer's first word to its second, by way of the device's own memory.
pub struct WordCopy {
    shared: Owned,
    own: Owned,
    queue: Owned,
}

impl WordCopy {
    pub fn new(context: Handle, device: Handle, shared: Owned) -> Result<Self> {
        let own = Owned::buffer(context, CL_MEM_READ_WRITE, 4, Pointer::NULL)?;
        Ok(Self { shared, own, queue: Owned::queue(context, device)? })
    }

    pub fn run(&self) -> Result {
        let (shared, own, queue) = (self.shared.handle, self.own.handle, self.queue.handle);
        check(driver::clEnqueueCopyBuffer(queue, shared, own, 0, 0, 4, 0, Pointer::NULL, None))?;
        check(driver::clEnqueueCopyBuffer(queue, own, shared, 0, 4, 4, 0, Pointer::NULL, None))?;
        check(driver::clFinish(queue))
    }
}
