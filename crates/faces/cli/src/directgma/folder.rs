//! One folder with the libraries and the headers, under the names by which programs ask for them.
//!
//! Two of those names are AMD's and Khronos's, so an installation cannot have them: every program would find them there.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::launch;

pub const LAYER: &str = "libgpufs_opencl.so";
pub const PRELOAD: &str = "libgpufs_gl.so";

/// Each link's name, and its library's.
const LINKS: [(&str, &str); 3] = [(LAYER, LAYER), (PRELOAD, PRELOAD), ("libatiadlxx.so", "libgpufs_adl.so")];
const HEADERS: [(&str, &str); 3] = [
    ("CL/cl_ext.h", include_str!("cl_ext.h")),
    ("gpufs_opencl.h", include_str!("gpufs_opencl.h")),
    ("gpufs_gl.h", include_str!("gpufs_gl.h")),
];

/// Its name depends on all that it holds. So what is there already is right, and keeps its date for `make`.
pub fn write() -> Result<PathBuf> {
    let reason = "pip and `cargo install` bring no DirectGMA library; install the Debian package";
    let libraries = LINKS.iter().map(|(_, name)| launch::find_library(name, reason)).collect::<Result<Vec<_>>>()?;
    let folder = launch::private_path("directgma", (&libraries, HEADERS), "")?;
    check_searchable(&folder, "set TMPDIR")?;
    let failure = || format!("cannot write in {}", folder.display());
    fs::create_dir_all(folder.join("CL")).with_context(failure)?;
    for ((name, _), library) in LINKS.iter().zip(libraries) {
        match symlink(library, folder.join(name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.with_context(failure)?,
        }
    }
    for (name, text) in HEADERS.iter().filter(|(name, _)| !folder.join(name).exists()) {
        launch::write_whole(&folder.join(name), text)?;
    }
    Ok(folder)
}

/// A list of folders would take it for two, of which the second is in the current folder.
pub fn check_searchable(folder: &Path, remedy: &str) -> Result<()> {
    if folder.to_string_lossy().contains([':', ';']) {
        bail!("a search path cannot hold {}, which has a colon or a semicolon; {remedy}", folder.display());
    }
    Ok(())
}
