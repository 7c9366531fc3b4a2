//! The file by which Vulkan's loader finds our driver.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gpufs_wire::VULKAN_DRIVER_LIBRARY as LIBRARY;

use crate::launch;

/// There is one for each library.
pub fn write() -> Result<PathBuf> {
    let reason = "`cargo install` brings no library; install the wheel or the Debian package";
    let library = launch::find_library(LIBRARY, reason)?;
    let path = launch::private_path("gpufs_icd", &library, ".json")?;
    if path.to_string_lossy().contains(':') {
        bail!("Vulkan's loader cannot read {}, which has a colon; set TMPDIR", path.display());
    }
    let quoted = escape8259::escape(library.to_str().with_context(|| format!("the path {library:?} is not UTF-8"))?);
    let text = format!(
        r#"{{"file_format_version": "1.0.0", "ICD": {{"library_path": "{quoted}", "api_version": "1.3.281"}}}}"#
    );
    launch::write_whole(&path, &(text + "\n"))?;
    Ok(path)
}
