//! Buffers in a GPU's memory, by `cl_khr_external_memory_opaque_fd`.

use std::os::fd::{AsRawFd, IntoRawFd};

use gpufs_directgma::{Driver, Export, Gpu, Uuid};

use crate::abi::*;
use crate::driver::{self, Owned};
use crate::platform::has_word;
use crate::probe::WordCopy;

const EXTENSION: &[u8] = b"cl_khr_external_memory_opaque_fd";
const HANDLE_OPAQUE_FD: u64 = 0x2060;
const DEVICE_LIST: u64 = 0x2051;
const DEVICE_UUID: u32 = 0x106a;

/// A context whose devices are all one GPU.
pub struct Importer {
    context: Handle,
    device: Handle,
    /// Those of the buffers that it makes.
    flags: u64,
}

/// There is none unless the device can import.
fn uuid(device: Handle) -> Option<Uuid> {
    let list = ask_all(|room, value, size| driver::clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, room, value, size));
    let imports = list.is_ok_and(|list: Vec<u8>| has_word(&list, EXTENSION));
    imports.then(|| ask(driver::clGetDeviceInfo, device, DEVICE_UUID))?.ok()
}

fn failed(step: &str) -> impl Fn(Code) -> String {
    move |code| format!("{step} gave error {code}")
}

impl Importer {
    /// It comes with the server's device on that GPU.
    pub fn of(context: Handle, devices: &[Handle], flags: u64) -> Option<(Self, Gpu)> {
        let (&device, others) = devices.split_first()?;
        let gpu = Gpu::find(|| uuid(device).filter(|&first| others.iter().all(|&other| uuid(other) == Some(first))))?;
        Some((Self { context, device, flags }, gpu))
    }

    /// The first `len` bytes of an allocation.
    fn buffer(&self, export: &Export, len: usize) -> Result<Owned> {
        let descriptor = export.descriptor.try_clone().map_err(|_| CL_OUT_OF_HOST_MEMORY)?;
        let properties = [HANDLE_OPAQUE_FD, descriptor.as_raw_fd() as u64, DEVICE_LIST, self.device.0 as u64, 0, 0];
        // SAFETY: the driver reads the list, up to its last 0, during the call.
        let properties = unsafe { Pointer::to(properties.as_ptr()) };
        // The driver takes the descriptor over if it succeeds.
        Owned::buffer_with(self.context, properties, self.flags, len).inspect(|_| _ = descriptor.into_raw_fd())
    }
}

impl Driver for Importer {
    type Memory = Owned;
    type Error = String;

    /// The buffer is never acquired: the trial shows that the device need not be told of hand-overs, and NVIDIA's driver
    /// frees neither an acquired buffer nor its context.
    fn import(&self, export: Export, size: usize) -> std::result::Result<Owned, String> {
        let (offset, buffer) = (export.offset as usize, |len| self.buffer(&export, len).map(|buffer| (buffer, len)));
        // A driver may insist on the whole allocation.
        let imported = buffer(offset + size).or_else(|_| buffer(export.allocation_size as usize));
        let (whole, len) = imported.map_err(failed("importing it"))?;
        if len == size { Ok(whole) } else { whole.sub_buffer(offset, size).map_err(failed("taking a part of it")) }
    }

    fn word_copy(&self, export: Export, size: usize) -> std::result::Result<impl Fn(), String> {
        let shared = Self { flags: CL_MEM_READ_WRITE, ..*self }.import(export, size)?;
        let probe = WordCopy::new(self.context, self.device, shared).map_err(failed("a trial"))?;
        Ok(move || _ = probe.run())
    }
}
