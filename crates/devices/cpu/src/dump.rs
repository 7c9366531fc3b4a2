//! Writes what the compiler makes, for whoever wants to know why a kernel is slow or wrong.

use std::fmt::Display;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use gpufs_device::{Error, Result};

/// The files of one kernel: `NAME-HASH.NN-PASS.ir` after each pass, then `.ll`, `.s` and `.o`.
pub struct Dump {
    folder: PathBuf,
    pub stem: String,
}

impl Dump {
    /// `source` tells kernels of the same name apart.
    pub fn new(folder: &Path, name: &str, source: impl Hash) -> Dump {
        let mut hasher = DefaultHasher::new();
        source.hash(&mut hasher);
        // The name is the shader's text, which must not steer the path.
        let name: String = name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        Dump { folder: folder.to_owned(), stem: format!("{name}-{:08x}", hasher.finish() as u32) }
    }

    pub fn write(&self, extension: &str, text: impl Display) -> Result<()> {
        self.write_bytes(extension, text.to_string().as_bytes())
    }

    pub fn write_bytes(&self, extension: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(format!("{}.{extension}", self.stem));
        fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(&path, bytes))
            .map_err(|error| Error::Failed(format!("GPUFS_DUMP: cannot write {}: {error}", path.display())))
    }
}
