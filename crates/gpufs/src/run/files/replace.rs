//! Puts a new file in an old one's place, where the two differ in nothing but their contents.

use std::ffi::CStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, XattrFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::overwrite;
use crate::run::temporary;

/// Linux's limit on a list of extended attributes, and on a value.
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;
/// These vouch for the old contents.
const NOT_KEPT: [&CStr; 3] = [c"security.capability", c"security.evm", c"security.ima"];

/// Finds out whether the folder of `path` takes new files.
pub fn probe(path: &Path) -> io::Result<()> {
    sibling(path, 0o600).map(drop)
}

/// An empty file that can be renamed to `path`. `None` if there is a file there that must be overwritten instead.
pub fn successor(path: &Path) -> io::Result<Option<NamedTempFile>> {
    if !path.try_exists()? {
        return sibling(path, 0o666).map(Some);
    }
    Ok(sibling(path, 0o600).ok().filter(|copy| can_stand_in(copy.as_file(), path)))
}

/// The same, made of a finished file that has no name.
pub fn successor_from(nameless: &File, path: &Path) -> Option<NamedTempFile> {
    let link = |name: &Path| {
        let own = format!("/proc/self/fd/{}", nameless.as_raw_fd());
        rustix::fs::linkat(CWD, own, CWD, name, AtFlags::SYMLINK_FOLLOW)?;
        nameless.try_clone()
    };
    beside(path, link).ok().filter(|copy| !path.exists() || can_stand_in(copy.as_file(), path))
}

/// The copy has been synced.
pub fn rename(copy: NamedTempFile, path: &Path) -> io::Result<()> {
    match copy.persist(path) {
        // The new name lasts once its folder is synced, which a folder that cannot be read does not allow.
        Ok(_) => _ = File::open(folder(path)).and_then(|folder| folder.sync_all()),
        // A mount point, which a kernel before 5.8 does not report.
        Err(refused) if refused.error.kind() == io::ErrorKind::ResourceBusy => {
            overwrite::from_file(path, refused.file.as_file())?;
        }
        Err(refused) => return Err(refused.error),
    }
    Ok(())
}

pub fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sibling(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    beside(path, |name| OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(name))
}

fn beside(path: &Path, create: impl FnMut(&Path) -> io::Result<File>) -> io::Result<NamedTempFile> {
    temporary::make(|| tempfile::Builder::new().prefix(".gpufs-").make_in(folder(path), create))
}

/// Gives the copy the old file's owner, group, mode, ACL and extended attributes, and says whether that is enough.
///
/// It is not if one of them is refused, if other names would keep the old contents, or if the file is a mount point,
/// as one that a container is given is.
fn can_stand_in(copy: &File, path: &Path) -> bool {
    let is_mount_point = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|file| file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT));
    let adopt = || -> io::Result<bool> {
        let (old, new) = (path.metadata()?, copy.metadata()?);
        if old.nlink() > 1 {
            return Ok(false);
        }
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            fchown(copy, Some(old.uid()), Some(old.gid()))?;
        }
        copy_attributes(path, copy)?;
        if copy.metadata()?.mode() != old.mode() {
            copy.set_permissions(old.permissions())?;
        }
        // Some file systems accept a change that they cannot store.
        copy.metadata().map(|new| (new.uid(), new.gid(), new.mode()) == (old.uid(), old.gid(), old.mode()))
    };
    !is_mount_point && adopt().unwrap_or(false)
}

/// An ACL is one of them. The copy may have been given one by its folder, which it loses.
fn copy_attributes(path: &Path, copy: &File) -> rustix::io::Result<()> {
    let wanted = read(|list| rustix::fs::listxattr(path, list))?.unwrap_or_default();
    let own = read(|list| rustix::fs::flistxattr(copy, list))?.unwrap_or_default();
    for name in names(&own).filter(|&name| !names(&wanted).any(|other| other == name)) {
        rustix::fs::fremovexattr(copy, name)?;
    }
    for name in names(&wanted) {
        let value = read(|value| rustix::fs::getxattr(path, name, value))?;
        // To set a security label takes a privilege, even if it stays the same.
        if value != read(|value| rustix::fs::fgetxattr(copy, name, value))? {
            rustix::fs::fsetxattr(copy, name, &value.unwrap_or_default(), XattrFlags::empty())?;
        }
    }
    Ok(())
}

/// `None` if there is no such attribute, or the file system has none at all.
fn read(call: impl FnOnce(&mut [u8]) -> rustix::io::Result<usize>) -> rustix::io::Result<Option<Vec<u8>>> {
    let mut bytes = vec![0; MAX_ATTRIBUTE_BYTES];
    match call(&mut bytes) {
        Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(None),
        len => Ok(Some(bytes[..len?].into())),
    }
}

fn names(list: &[u8]) -> impl Iterator<Item = &CStr> {
    let names = list.split_inclusive(|&byte| byte == 0).filter_map(|name| CStr::from_bytes_with_nul(name).ok());
    names.filter(|name| !NOT_KEPT.contains(name))
}
