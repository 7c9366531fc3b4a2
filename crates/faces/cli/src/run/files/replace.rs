//! Puts a new file in an old one's place, where the two differ in nothing but their contents.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags};
use tempfile::NamedTempFile;
use xattr::{FileExt, XAttrs};

use super::overwrite;
use crate::run::temporary;

/// These vouch for the old contents.
const NOT_KEPT: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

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
fn copy_attributes(path: &Path, copy: &File) -> io::Result<()> {
    let wanted = names(xattr::list(path))?;
    for name in names(copy.list_xattr())?.iter().filter(|name| !wanted.contains(name)) {
        copy.remove_xattr(name)?;
    }
    for name in &wanted {
        let value = xattr::get(path, name)?;
        // To set a security label takes a privilege, even if it stays the same.
        if value != copy.get_xattr(name)? {
            copy.set_xattr(name, &value.unwrap_or_default())?;
        }
    }
    Ok(())
}

/// A file system may have no attributes at all.
fn names(list: io::Result<XAttrs>) -> io::Result<Vec<OsString>> {
    match list {
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(Vec::new()),
        list => Ok(list?.filter(|name| !NOT_KEPT.iter().any(|other| name == other)).collect()),
    }
}
