//! Where gpufs's own files lie.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// `XDG_RUNTIME_DIR`, or else a temporary folder that only this user can enter.
pub fn runtime_folder() -> io::Result<PathBuf> {
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let advise = |problem| io::Error::other(format!("{problem}; set XDG_RUNTIME_DIR or give an address"));
    runtime.map_or_else(|| private_folder(&env::temp_dir()).map_err(advise), Ok)
}

/// Anyone may create names in `parent`, so a folder that is already there proves nothing until it is checked.
pub fn private_folder(parent: &Path) -> io::Result<PathBuf> {
    let uid = nix::unistd::geteuid().as_raw();
    let folder = parent.join(format!("gpufs-{uid}"));
    let problem = match DirBuilder::new().mode(0o700).create(&folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => format!("cannot be made: {error}"),
        _ => match fs::symlink_metadata(&folder)? {
            found if found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0 => return Ok(folder),
            _ => "is not a private folder of yours".into(),
        },
    };
    Err(io::Error::other(format!("{} {problem}", folder.display())))
}

/// Where pip may have put the package, if it put the command in `PREFIX/bin`.
pub fn python_packages(command: &Path) -> Vec<PathBuf> {
    let Some(prefix) = command.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) else {
        return Vec::new();
    };
    let is_python = |folder: &PathBuf| folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"python3"));
    let pythons = ["lib", "lib64"].into_iter().flat_map(|lib| entries(prefix.join(lib))).filter(is_python);
    let sites = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    // `pip install --target` makes the prefix itself the site.
    sites.chain([prefix.to_owned()]).map(|site| site.join("gpufs")).collect()
}

/// None, if it cannot be read.
pub fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_folder_that_others_can_enter_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let folder = private_folder(parent.path()).unwrap();
        assert_eq!(private_folder(parent.path()).unwrap(), folder);
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(private_folder(parent.path()).unwrap_err().to_string().contains("not a private folder"));
    }
}
