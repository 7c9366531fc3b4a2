//! What a worker gives up. Its compilers inherit all of it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use gpufs_limits::Machine;
use landlock::{
    ABI, Access, AccessFs, AccessNet, LandlockStatus, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::system_calls;

/// The first that confines signals, which is Linux 6.12's.
const LANDLOCK: ABI = ABI::V6;
/// How the names in `/dev` start that a worker may open: a few plain ones, and those of GPUs.
const DEVICE_FILES: [&str; 11] =
    ["null", "zero", "urandom", "dri", "nvidia", "kfd", "dxg", "udmabuf", "dma_heap", "mali", "kgsl"];

pub struct Confinement {
    has_landlock: bool,
    has_seccomp: bool,
    confines_signals: bool,
}

impl Confinement {
    /// Each protection, whether it holds, and what it means if not.
    fn table(&self) -> [(&'static str, bool, &'static str); 6] {
        let Self { has_landlock, has_seccomp, confines_signals } = *self;
        [
            ("no_new_privs", true, ""),
            ("seccomp", has_seccomp, "this kernel has no seccomp filters, so a worker may make any system call"),
            (
                "landlock",
                has_landlock,
                "this kernel has no Landlock, so a worker may open any file that the server may",
            ),
            ("network", has_seccomp, "with no seccomp, a worker may make sockets"),
            ("signals", confines_signals, "with no seccomp, a worker may signal the server and other workers"),
            ("tracing", has_landlock, "with no Landlock, a worker may read other processes' memory through /proc"),
        ]
    }

    pub fn in_force(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.table().into_iter().filter(|row| row.1).map(|row| row.0)
    }

    pub fn missing(&self) -> Vec<String> {
        self.table().into_iter().filter(|row| !row.1).map(|row| row.2.into()).collect()
    }
}

/// For a server that runs as root.
pub fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    Ok(rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}

/// `machine` is the supervisor's. Gives this process's.
pub fn set_limits(machine: Machine) -> io::Result<Machine> {
    // If the machine runs short, the kernel should take a worker and not the supervisor.
    _ = fs::write("/proc/self/oom_score_adj", "500");
    // These also bound the descriptors on their way, for all of the uid: the soft limit those to clients, the hard one loans.
    // The supervisor has the rest, to hand over connections.
    let (inherited, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let descriptors = inherited - inherited / 16;
    setrlimit(Resource::RLIMIT_NOFILE, descriptors, inherited - inherited / 32)?;
    Ok(Machine { descriptors, ..machine })
}

/// It holds for the calling thread, and for all that this starts.
pub fn confine(readable: &[PathBuf], cache: Option<&Path>) -> io::Result<Confinement> {
    nix::sys::prctl::set_no_new_privs()?;
    let dump = env::var_os("GPUFS_DUMP").filter(|folder| fs::create_dir_all(folder).is_ok()).map(PathBuf::from);
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let abi = landlock(readable, [cache, dump.as_deref(), runtime.as_deref()].into_iter().flatten())
        .map_err(io::Error::other)?;
    let has_seccomp = system_calls::filter(abi >= LANDLOCK)?;
    Ok(Confinement { has_landlock: abi >= ABI::V1, has_seccomp, confines_signals: has_seccomp || abi >= LANDLOCK })
}

/// Gives the version that the kernel has.
fn landlock<'a>(readable: &[PathBuf], writable: impl Iterator<Item = &'a Path>) -> Result<ABI, RulesetError> {
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
    let is_wanted = |name: &str| DEVICE_FILES.iter().any(|start| name.starts_with(start));
    let devices = devices.filter(|entry| entry.file_name().to_str().is_some_and(is_wanted)).map(|entry| entry.path());
    let files = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::ReadDir | AccessFs::Truncate;
    let changes = AccessFs::MakeReg | AccessFs::MakeDir | AccessFs::RemoveFile | AccessFs::RemoveDir | AccessFs::Refer;
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .handle_access(AccessNet::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules(devices, files | AccessFs::IoctlDev))?
        .add_rules(path_beneath_rules(writable, files | changes))?
        .restrict_self()?;
    Ok(if let LandlockStatus::Available { effective_abi, .. } = status.landlock {
        effective_abi
    } else {
        ABI::Unsupported
    })
}
