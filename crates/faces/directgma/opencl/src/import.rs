//! Buffers in a GPU's memory, by `cl_khr_external_memory_opaque_fd`.

use std::os::fd::{AsRawFd, IntoRawFd};

use gpufs_directgma::{Export, Gpu, Surface, Uuid};

use crate::abi::*;
use crate::driver::{self, Owned};
use crate::probe::WordCopy;

const EXTENSION: &[u8] = b"cl_khr_external_memory_opaque_fd";
const HANDLE_OPAQUE_FD: u64 = 0x2060;
const DEVICE_UUID: u32 = 0x106a;

/// `clEnqueueAcquireExternalMemObjectsKHR`.
type Acquire = extern "C" fn(Handle, u32, &Handle, u32, Pointer, Out<Handle>) -> Code;

/// A context whose devices are all one GPU of the server's.
pub struct Importer {
    context: Handle,
    device: Handle,
    gpu: Gpu,
}

/// There is none unless the device can import.
fn uuid(device: Handle) -> Option<Uuid> {
    let list = ask_all(|room, value, size| driver::clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, room, value, size));
    let imports = list.is_ok_and(|list: Vec<u8>| list.split(|byte| b" \0".contains(byte)).any(|it| it == EXTENSION));
    imports.then(|| ask(driver::clGetDeviceInfo, device, DEVICE_UUID))?.ok()
}

impl Importer {
    pub fn of(context: Handle, devices: &[Handle]) -> Option<Self> {
        let (&device, others) = devices.split_first()?;
        let gpu = Gpu::find(|| uuid(device).filter(|&first| others.iter().all(|&other| uuid(other) == Some(first))))?;
        Some(Self { context, device, gpu })
    }

    /// A new surface in the GPU's memory.
    pub fn create(&self, size: usize) -> Option<(Surface, Export)> {
        self.gpu.create(size, &|export, size| self.trial(export, size))
    }

    /// The memory of another's surface, if it is in this GPU.
    pub fn export(&self, surface: &Surface, size: usize) -> Option<Export> {
        self.gpu.export(surface, size, &|export, size| self.trial(export, size))
    }

    /// The buffer is acquired once, for good. The trial has shown that the device needs to be told no more.
    pub fn import(&self, export: Export, flags: u64, size: usize) -> Result<Owned> {
        let Export { descriptor, offset, .. } = export;
        let (properties, offset) = ([HANDLE_OPAQUE_FD, descriptor.as_raw_fd() as u64, 0], offset as usize);
        // SAFETY: the driver reads the list, up to its 0, during the call.
        let properties = unsafe { Pointer::to(properties.as_ptr()) };
        let whole = Owned::buffer_with(self.context, properties, flags, offset + size)?;
        // The driver has taken it over.
        let _ = descriptor.into_raw_fd();

        let platform = ask(driver::clGetDeviceInfo, self.device, CL_DEVICE_PLATFORM)?;
        let name = Pointer::text(c"clEnqueueAcquireExternalMemObjectsKHR");
        let address = driver::clGetExtensionFunctionAddressForPlatform(platform, name);
        // SAFETY: it is null, or the function of that name, which has this type.
        let acquire = unsafe { std::mem::transmute::<usize, Option<Acquire>>(address) }.ok_or(CL_INVALID_OPERATION)?;
        let queue = Owned::queue(self.context, self.device)?;
        check(acquire(queue.handle, 1, &whole.handle, 0, Pointer::NULL, None))?;
        check(driver::clFinish(queue.handle))?;
        if offset == 0 { Ok(whole) } else { whole.sub_buffer(offset, size) }
    }

    fn trial(&self, export: Export, size: usize) -> Option<Box<dyn Fn()>> {
        let shared = self.import(export, CL_MEM_READ_WRITE, size).ok()?;
        let probe = WordCopy::new(self.context, self.device, shared).ok()?;
        Some(Box::new(move || _ = probe.run()))
    }
}
