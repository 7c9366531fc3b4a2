//! The file by which Vulkan's loader finds our driver.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use gpufs_wire::{VULKAN_DRIVER_LIBRARY as LIBRARY, installation};

/// The one that was built or installed together with this command.
fn find_library() -> Result<PathBuf> {
    let command = std::env::current_exe()?;
    let beside = command.parent().into_iter().flat_map(|folder| [folder.into(), folder.join("../lib")]);
    let mut places = beside.chain(installation::python_packages(&command)).map(|folder: PathBuf| folder.join(LIBRARY));
    places.find_map(|path| path.canonicalize().ok()).with_context(|| {
        format!(
            "{LIBRARY} is not beside {}, as `cargo install` brings no library; install the wheel or the Debian \
             package, or in a checkout run `cargo build --release --workspace` and scripts/install.sh",
            command.display()
        )
    })
}

/// It is left in the user's own temporary folder, since the program's children may outlive it. There is one for each
/// library. `XDG_RUNTIME_DIR` would not do: in containers it often names a folder that is not there.
pub fn write() -> Result<PathBuf> {
    let library = find_library()?;
    let folder =
        installation::private_folder(&std::env::temp_dir()).map_err(|problem| anyhow!("{problem}; set TMPDIR"))?;
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let path = std::path::absolute(folder.join(format!("gpufs_icd.{:016x}.json", hasher.finish())))?;
    if path.to_string_lossy().contains(':') {
        bail!("Vulkan's loader cannot read {}, which has a colon; set TMPDIR", path.display());
    }
    let quoted = escape8259::escape(library.to_str().with_context(|| format!("the path {library:?} is not UTF-8"))?);
    let text = format!(
        r#"{{"file_format_version": "1.0.0", "ICD": {{"library_path": "{quoted}", "api_version": "1.3.281"}}}}"#
    );
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{text}")?;
        anyhow::Ok(file.persist(&path)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
