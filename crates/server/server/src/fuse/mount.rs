//! Making and ending a mount.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;

use fuser::{Config, MountOption, Session, SessionUnmounter};
use gpufs_wire::Node;
use nix::sys::statfs::{FUSE_SUPER_MAGIC, statfs};

use crate::fuse::filesystem::TreeFilesystem;
use crate::fuse::transfers::{SESSION_THREADS, Transfers};

const NAME: &str = "gpufs";
const DEVICE: &str = "/dev/fuse";

#[derive(Debug, thiserror::Error)]
pub enum MountError {
    #[error("the directory does not exist; make it first")]
    Missing,
    #[error("it is not a directory")]
    NotDirectory,
    #[error("a process that has died left a mount there; remove it with `fusermount3 -uz {0}` or `umount -l {0}`")]
    Stale(PathBuf),
    #[error("a FUSE file system is already mounted there")]
    Busy,
    #[error("there is no {DEVICE}: load the fuse module, or start the container with `--device {DEVICE}`")]
    NoDevice,
    #[error("cannot open {DEVICE}: {0}")]
    Device(io::Error),
    #[error("this user may not mount, and fusermount3 is not installed; it is in the fuse3 package")]
    NoHelper,
    #[error("{}", .0.to_string().trim_end())]
    System(io::Error),
}

/// A live mount, served by threads of its own.
pub struct Mount {
    /// `None` once unmounted.
    unmounter: Option<SessionUnmounter>,
    transfers: Arc<Transfers>,
}

impl Mount {
    /// `on_end` is called when the kernel lets go of the mount, as after `umount`.
    pub fn new(
        root: Arc<dyn Node>,
        directory: &Path,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Result<Self, MountError> {
        if matches!(check_directory(directory), Err(MountError::Stale(_))) {
            remove_stale(directory);
        }
        check_directory(directory)?;
        check_device()?;
        let mut config = Config::default();
        config.mount_options = vec![MountOption::FSName(NAME.into()), MountOption::NoAtime];
        config.n_threads = Some(SESSION_THREADS);

        let transfers = Arc::new(Transfers::default());
        let filesystem = TreeFilesystem::new(root, transfers.clone());
        let mut session = Session::new(filesystem, directory, &config).map_err(|error| match error.kind() {
            ErrorKind::NotFound => MountError::NoHelper,
            _ => MountError::System(error),
        })?;
        transfers.notifier.get_or_init(|| session.notifier());
        let unmounter = Some(session.unmount_callable());
        let serve = move || {
            // However the session ends, the mount is gone.
            let _ = session.run();
            on_end();
        };
        thread::Builder::new().name("fuse".into()).spawn(serve).map_err(MountError::System)?;
        Ok(Self { unmounter, transfers })
    }

    /// Cancels the runs under way and detaches the mount. Files that are still open work until this process ends.
    pub fn unmount(&mut self) -> io::Result<()> {
        self.transfers.stop();
        self.unmounter.take().map_or(Ok(()), |mut unmounter| unmounter.unmount())
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // Whoever can report a failure calls `unmount`.
        let _ = self.unmount();
    }
}

fn check_directory(directory: &Path) -> Result<(), MountError> {
    let found = fs::metadata(directory).map_err(|error| match error.raw_os_error() {
        Some(libc::ENOENT) => MountError::Missing,
        Some(libc::ENOTCONN | libc::ECONNABORTED) => MountError::Stale(directory.into()),
        _ => MountError::System(error),
    })?;
    if !found.is_dir() {
        return Err(MountError::NotDirectory);
    }
    // Unmounting is by path, so the lower of two mounts would take away the upper one when it ended.
    let is_mount_point = fs::metadata(directory.join("..")).is_ok_and(|parent| parent.dev() != found.dev());
    if is_mount_point && statfs(directory).is_ok_and(|system| system.filesystem_type() == FUSE_SUPER_MAGIC) {
        return Err(MountError::Busy);
    }
    Ok(())
}

/// Unmounts what a dead gpufs left there, and nothing else. If this fails, the mount is still there to be reported.
fn remove_stale(directory: &Path) -> Option<()> {
    // The dead mount cannot be looked into, so only its parent is resolved.
    let path = std::path::absolute(directory).ok()?;
    let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
    let escaped =
        |byte: &u8| if b" \t\n\\".contains(byte) { format!("\\{byte:03o}").into_bytes() } else { vec![*byte] };
    let place: Vec<u8> = path.as_os_str().as_encoded_bytes().iter().flat_map(escaped).collect();
    let table = fs::read("/proc/self/mounts").ok()?;
    let mut mounts =
        table.rsplit(|&byte| byte == b'\n').map(|line| line.split(|&byte| byte == b' ').collect::<Vec<_>>());
    let top = mounts.find(|fields| fields.get(1) == Some(&&*place))?;
    if top[0] == NAME.as_bytes() && nix::mount::umount2(&path, nix::mount::MntFlags::MNT_DETACH).is_err() {
        Command::new("fusermount3").args(["-uz", "--"]).arg(&path).stderr(Stdio::null()).status().ok()?;
    }
    Some(())
}

fn check_device() -> Result<(), MountError> {
    match fs::File::options().read(true).write(true).open(DEVICE) {
        Ok(_) => Ok(()),
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => Err(MountError::NoDevice),
        Err(error) => Err(MountError::Device(error)),
    }
}
