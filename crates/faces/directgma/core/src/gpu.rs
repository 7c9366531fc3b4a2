//! Surfaces in a GPU's own memory, which a driver on that GPU imports.

use std::collections::BTreeMap;

use gpufs_library::{Device, Export};
use gpufs_wire::ExportType;
use parking_lot::Mutex;

use crate::{PAGE, Result, Surface, link, settings};

/// A GPU's, which is the same in Vulkan, OpenCL and GL.
pub type Uuid = [u8; 16];

/// Has a driver import that many bytes. Returns a function by which its GPU copies their first word to their second.
pub type Trial<'a> = &'a dyn Fn(Export, usize) -> Option<Box<dyn Fn() + 'a>>;

/// The server's device on the GPU that a driver uses.
pub struct Gpu {
    device: Device,
    uuid: Uuid,
}

impl Gpu {
    /// `uuid` asks the driver, which answers only if it can import memory. A server whose default device is the CPU
    /// keeps surfaces on the host.
    pub fn find(uuid: impl FnOnce() -> Option<Uuid>) -> Option<Self> {
        let default = link::device().ok()?;
        if settings::copies_are_forced() || default.capabilities().gpu_uuid.is_none() {
            return None;
        }
        let uuid = uuid()?;
        let name = format!("vulkan-{:032x}", u128::from_be_bytes(uuid));
        let device = match default.capabilities().is_called(&name) {
            true => default,
            false => link::named_device(&name).ok().filter(|device| device.capabilities().is_gpu())?,
        };
        (device.capabilities().export == ExportType::OpaqueFd).then_some(Self { device, uuid })
    }

    /// A new surface in its memory, unless the driver cannot work there or there is no room.
    pub fn create(&self, size: usize, trial: Trial) -> Option<(Surface, Export)> {
        let surface = self.is_shared(0, trial).then(|| Surface::create_in(&self.device, size))?.ok()?;
        let export = surface.export(&self.device, size)?;
        Some((surface, export))
    }

    /// The memory of an imported surface, if that lies in this GPU and the driver can work there.
    pub fn export(&self, surface: &Surface, size: usize, trial: Trial) -> Option<Export> {
        surface.export(&self.device, size).filter(|export| self.is_shared(PAGE.min(export.offset as usize), trial))
    }

    /// Whether the driver and the server see each other's writes. Extensions do not promise that: a driver may keep a
    /// copy, need to be told of each hand-over, or ignore an offset.
    fn is_shared(&self, offset: usize, trial: Trial) -> bool {
        static KNOWN: Mutex<BTreeMap<(Uuid, usize), bool>> = Mutex::new(BTreeMap::new());
        let (mut known, key) = (KNOWN.lock(), (self.uuid, offset));
        // A failure of the server's says nothing about the driver, so it is not remembered.
        let tried = || self.try_out(offset, trial).ok().flatten();
        known.get(&key).copied().or_else(tried).inspect(|&is_shared| _ = known.insert(key, is_shared)) == Some(true)
    }

    fn try_out(&self, offset: usize, trial: Trial) -> Result<Option<bool>> {
        // As with most surfaces, the driver gets fewer bytes than the allocation has.
        let (buffer, first) = (self.device.buffer::<u32>(2 * PAGE / 4)?, offset / 4);
        let Some(mut export) = buffer.export()? else { return Ok(None) };
        export.offset += offset as u64;
        let Some(copy_word) = trial(export, 8) else { return Ok(Some(false)) };
        for value in [0x1234_5678, 0x9abc_def0] {
            let mut copied = [0];
            buffer.write(first, &[value])?;
            copy_word();
            buffer.read(first + 1, &mut copied)?;
            if copied != [value] {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }
}
