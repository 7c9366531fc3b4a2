//! Surfaces in a GPU's own memory, which a driver on that GPU imports.

use std::collections::BTreeMap;
use std::fmt::Display;

use gpufs_library::{Device, Export};
use gpufs_wire::ExportType;
use parking_lot::Mutex;

use crate::{PAGE, Result, Surface, explain, link, settings};

/// A GPU's, which is the same in Vulkan, OpenCL and GL.
pub type Uuid = [u8; 16];

/// A context of OpenCL or GL.
pub trait Driver {
    type Memory;
    type Error: Display;

    /// Imports that many bytes.
    fn import(&self, export: Export, size: usize) -> std::result::Result<Self::Memory, Self::Error>;

    /// The same for a trial. Returns a function by which the GPU copies their first word to their second.
    fn word_copy(&self, export: Export, size: usize) -> std::result::Result<impl Fn(), Self::Error>;
}

/// The server's device on the GPU that a driver uses.
pub struct Gpu {
    device: Device,
    uuid: Uuid,
}

/// Passes a value on, and explains if there is none.
fn or_explain<T>(result: std::result::Result<T, impl Display>) -> Option<T> {
    result.inspect_err(|cause| explain(format_args!("the GPU's memory is not used: {cause}"))).ok()
}

impl Gpu {
    /// `uuid` asks the driver, which answers only if it can import memory. A server whose default device is the CPU
    /// keeps surfaces on the host.
    pub fn find(uuid: impl FnOnce() -> Option<Uuid>) -> Option<Self> {
        let default = link::device().ok()?;
        if settings::copies_are_forced() || default.capabilities().gpu_uuid.is_none() {
            return None;
        }
        let uuid = or_explain(uuid().ok_or("the driver cannot import it, or has several GPUs"))?;
        let name = format!("vulkan-{:032x}", u128::from_be_bytes(uuid));
        let device = match default.capabilities().is_called(&name) {
            true => default,
            false => or_explain(link::named_device(&name)).filter(|device| device.capabilities().is_gpu())?,
        };
        let exports = device.capabilities().export == ExportType::OpaqueFd;
        or_explain(exports.then_some(Self { device, uuid }).ok_or("the server cannot export it"))
    }

    /// A new surface in its memory, and the driver's import of it: unless the driver cannot work there or there is no room.
    pub fn create<D: Driver>(&self, driver: &D, size: usize) -> Option<(Surface, D::Memory)> {
        let surface = or_explain(self.is_shared(driver, 0).then(|| Surface::create_in(&self.device, size))?)?;
        let memory = self.import(driver, &surface, size)?;
        Some((surface, memory))
    }

    /// The driver's import of a surface, if that lies in this GPU and the driver can work there.
    pub fn import<D: Driver>(&self, driver: &D, surface: &Surface, size: usize) -> Option<D::Memory> {
        let export = or_explain(surface.export(&self.device, size).ok_or("the buffer cannot be had from there"))?;
        or_explain(self.is_shared(driver, PAGE.min(export.offset as usize)).then(|| driver.import(export, size))?)
    }

    /// Whether the driver and the server see each other's writes. Extensions do not promise that: a driver may keep a
    /// copy, need to be told of each hand-over, or ignore an offset.
    fn is_shared(&self, driver: &impl Driver, offset: usize) -> bool {
        static KNOWN: Mutex<BTreeMap<(Uuid, usize), bool>> = Mutex::new(BTreeMap::new());
        let (mut known, key) = (KNOWN.lock(), (self.uuid, offset));
        // A failure of the server's says nothing about the driver, so it is not remembered.
        let tried = || or_explain(self.try_out(driver, offset)).flatten();
        known.get(&key).copied().or_else(tried).inspect(|&is_shared| _ = known.insert(key, is_shared)) == Some(true)
    }

    fn try_out(&self, driver: &impl Driver, offset: usize) -> Result<Option<bool>> {
        // As with most surfaces, the driver gets fewer bytes than the allocation has.
        let (buffer, first) = (self.device.buffer::<u32>(2 * PAGE / 4)?, offset / 4);
        let Some(mut export) = or_explain(buffer.export()?.ok_or("the server is too far away")) else {
            return Ok(None);
        };
        export.offset += offset as u64;
        let Some(copy_word) = or_explain(driver.word_copy(export, 8)) else { return Ok(Some(false)) };
        for value in [0x1234_5678, 0x9abc_def0] {
            let mut copied = [0];
            buffer.write(first, &[value])?;
            copy_word();
            buffer.read(first + 1, &mut copied)?;
            if copied != [value] {
                explain("the GPU's memory is not used: the driver and the server do not see each other's writes");
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }
}
