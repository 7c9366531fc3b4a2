//! A server's devices. One process looks at them all, once. A worker then loads only the driver that its user attaches to,
//! and no libLLVM.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use gpufs_cpu::{Backend, Cpu, Llvm};
use gpufs_device::{Account, Context, Device};
use gpufs_wire::{Capabilities, Error, Result};
use parking_lot::Mutex;

use super::confinement;
use crate::devices::Devices;
use crate::link::{Setup, Survey};

/// It ends by trying the confinement, so the process is good for nothing else.
pub fn survey(names: &[String], threads: Option<NonZeroUsize>) -> Result<Survey> {
    let failed = |cause: &dyn ToString| Error::new(libc::ENODEV, cause.to_string());
    let devices = Devices::new(threads).open_all(names).map_err(|cause| failed(&cause))?;
    let libllvm = devices.iter().find_map(|device| Llvm::open(device.info().libllvm.as_ref()?).ok());
    let maps = std::fs::read("/proc/self/maps").map_err(|cause| failed(&cause))?;
    let path = |line: &[u8]| Some(PathBuf::from(OsStr::from_bytes(&line[line.iter().position(|&c| c == b'/')?..])));
    let libraries = BTreeSet::from_iter(maps.split(|&c| c == b'\n').filter_map(path).filter(|path| path.is_file()));
    let confinement = confinement::confine(&[], None);
    Ok(Survey {
        devices: devices.iter().map(|device| device.info().to_string()).collect(),
        libllvm: libllvm.map(|llvm| (llvm.path().into(), llvm.file().into(), llvm.version())),
        libraries: libraries.into_iter().collect(),
        unconfined: confinement.map_err(|cause| failed(&format!("cannot confine a worker: {cause}")))?.missing(),
    })
}

pub fn open(setup: &Setup, cache: Option<PathBuf>) -> gpufs_device::Result<Vec<Arc<dyn Device>>> {
    let all = Arc::new(Mutex::new(Devices::new(setup.threads)));
    let open = |text: &String| -> gpufs_device::Result<Arc<dyn Device>> {
        let info = Capabilities::parse(text);
        if info.name != "cpu" {
            return Ok(Arc::new(Unopened { info, all: all.clone() }));
        }
        let llvm = setup.survey.libllvm.clone().map(|(path, file, version)| Llvm::elsewhere(path, file, version));
        let (backend, threads, cache) = (llvm.map(Backend::with_llvm).transpose()?, setup.threads, cache.clone());
        Ok(Arc::new(Cpu::new(gpufs_cpu::Options { backend, threads, cache, ..Default::default() })?))
    };
    setup.survey.devices.iter().map(open).collect()
}

struct Unopened {
    info: Capabilities,
    all: Arc<Mutex<Devices>>,
}

impl Device for Unopened {
    fn info(&self) -> &Capabilities {
        &self.info
    }

    fn open(&self, account: &Arc<Account>) -> gpufs_device::Result<Arc<dyn Context>> {
        let (all, Capabilities { name, gpu_uuid, .. }) = (self.all.lock(), &self.info);
        // If a driver does not load here, its device's name goes to the next.
        let found = all.gpus().into_iter().find(|gpu| {
            gpu_uuid.is_some() && gpu.info().gpu_uuid == *gpu_uuid && gpu.info().driver == self.info.driver
        });
        let missing = || {
            format!("the driver of {name} does not load in a confined worker, or has changed since the server started")
        };
        let device =
            if gpu_uuid.is_some() { found.ok_or_else(missing) } else { all.open(name).map_err(|it| it.to_string()) };
        device.map_err(gpufs_device::Error::Failed)?.open(account)
    }
}
