//! This machine's devices, by name. A driver is loaded only if a device of its kind may be wanted.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use gpufs_check::Check;
use gpufs_cpu::Cpu;
use gpufs_device::{Account, Device};
use gpufs_vulkan::Vulkan;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no device {name:?}; there is: {}", .known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("cannot open the device {name}: {cause}")]
    Unusable { name: String, cause: String },
}

type Result<T> = std::result::Result<T, Error>;
type Gpus = gpufs_device::Result<Vec<Arc<Vulkan>>>;

pub struct Devices {
    threads: Option<NonZeroUsize>,
    vulkan: LazyCell<Gpus>,
}

impl Devices {
    /// `threads` are those of each run on `cpu` and `check`.
    pub fn new(threads: Option<NonZeroUsize>) -> Devices {
        gpufs_device::address_space::share_heaps();
        let vulkan = || Ok(Vulkan::all(&gpufs_vulkan::Options::from_env()?)?.into_iter().map(Arc::new).collect());
        Devices { threads, vulkan: LazyCell::new(vulkan) }
    }

    /// The empty name is the default: a real GPU if there is one, else `cpu`.
    pub fn open(&self, name: &str) -> Result<Arc<dyn Device>> {
        let unusable = |cause: &gpufs_device::Error| Error::Unusable { name: name.into(), cause: cause.to_string() };
        let unknown = || Error::Unknown { name: name.into(), known: self.names() };
        match name {
            "" if gpufs_vulkan::may_have_hardware() => self.open(&self.names()[0]),
            "" => self.open("cpu"),
            "cpu" => {
                let options = gpufs_cpu::Options {
                    threads: self.threads,
                    cache: gpufs_cpu::default_cache(),
                    ..Default::default()
                };
                Ok(Arc::new(Cpu::new(options).map_err(|cause| unusable(&cause))?))
            }
            "check" => Ok(Arc::new(Check::new(self.threads))),
            _ if name.starts_with("vulkan") => {
                let found = self.vulkan.as_ref().map_err(unusable)?.iter().find(|gpu| gpu.info().is_called(name));
                Ok(found.ok_or_else(unknown)?.clone())
            }
            _ => Err(unknown()),
        }
    }

    /// The named devices, each once, or all of them with the default first.
    pub fn open_all(&self, names: &[String]) -> Result<Vec<Arc<dyn Device>>> {
        let mut devices: Vec<Arc<dyn Device>> = Vec::new();
        for name in if names.is_empty() { self.names() } else { names.to_vec() } {
            if !devices.iter().any(|device| device.info().is_called(&name)) {
                devices.push(self.open(&name)?);
            }
        }
        Ok(devices)
    }

    pub fn gpus(&self) -> Vec<Arc<dyn Device>> {
        self.vulkan.iter().flatten().map(|gpu| gpu.clone() as _).collect()
    }

    /// The default comes first, and drivers that only imitate a GPU come last.
    fn names(&self) -> Vec<String> {
        let gpus = self.vulkan.as_deref().unwrap_or_default();
        let mut names: Vec<_> = gpus.iter().map(|gpu| gpu.info().name.clone()).collect();
        let hardware = gpus.partition_point(|gpu| gpu.info().is_gpu());
        names.splice(hardware..hardware, ["cpu".into(), "check".into()]);
        names
    }
}

/// Does what `gpufs_device::child` asks of a server's child. `task` is for making machine code, or a device to try a compile on.
pub fn compile_for_server(task: &[OsString], max_bytes: u64) -> io::Result<()> {
    gpufs_device::child::end_with_parent()?;
    match task {
        [name, libllvm] if name == gpufs_cpu::child::TASK => gpufs_cpu::child::serve(libllvm.as_ref(), max_bytes),
        [name] => {
            let device = Devices::new(None).open(&name.to_string_lossy()).map_err(io::Error::other)?;
            let context = device.open(&Account::private()).map_err(io::Error::other)?;
            // A GPU is opened at its first use, and what that takes must not count against the shader.
            context.allocate(1).map_err(io::Error::other)?;

            gpufs_device::child::serve(max_bytes, |spirv, specialization, subgroup_size| {
                move |()| context.compile_for(&spirv, &specialization, subgroup_size).map(drop)
            })
        }
        _ => Err(io::Error::other("there is no such task")),
    }
}
