//! What can be chosen about the device.

use std::env;

use gpufs_device::{Error, Result};

/// Something that is used where the driver has it. All works without, as it must on the drivers that lack it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortcut {
    /// Reading and writing device memory in place, where it is the processor's memory too.
    Mapping,
    Import,
    Export,
    PushDescriptors,
    Robustness2,
    /// The driver's own bounds checks on cooperative matrices in buffers.
    RobustMatrices,
    /// Linear images on a buffer's own memory.
    Aliasing,
    /// Queue families that only compute or only copy.
    SpecialQueues,
}

impl Shortcut {
    const NAMES: [(&str, Shortcut); 8] = [
        ("mapping", Self::Mapping),
        ("import", Self::Import),
        ("export", Self::Export),
        ("push_descriptors", Self::PushDescriptors),
        ("robustness2", Self::Robustness2),
        ("robust_matrices", Self::RobustMatrices),
        ("aliasing", Self::Aliasing),
        ("special_queues", Self::SpecialQueues),
    ];

    pub fn all() -> Vec<Shortcut> {
        Self::NAMES.map(|(_, shortcut)| shortcut).into()
    }

    fn parse(name: &str) -> Result<Shortcut> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|found| found.1).ok_or_else(|| {
            let known = Self::NAMES.map(|(name, _)| name).join(", ");
            Error::Failed(format!("GPUFS_VULKAN_WITHOUT names {name:?}, which is not one of: {known}"))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub without: Vec<Shortcut>,
    /// Runs under Khronos's validation layer, and aborts the process at its first message. The first device to be
    /// opened decides this for the process.
    pub validate: bool,
}

impl Options {
    /// From `GPUFS_VULKAN_WITHOUT` and `GPUFS_VULKAN_VALIDATE`.
    pub fn from_env() -> Result<Options> {
        let without = env::var("GPUFS_VULKAN_WITHOUT").unwrap_or_default();
        let without = without.split([',', ' ']).filter(|name| !name.is_empty()).map(Shortcut::parse);
        let validate = env::var_os("GPUFS_VULKAN_VALIDATE").is_some_and(|value| !value.is_empty() && value != "0");
        Ok(Options { without: without.collect::<Result<_>>()?, validate })
    }

    pub(crate) fn allows(&self, shortcut: Shortcut) -> bool {
        !self.without.contains(&shortcut)
    }
}
