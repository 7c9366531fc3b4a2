//! What `exec` and `directgma` share, which both run another program with our libraries in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use gpufs_wire::installation;

use crate::say;

/// As `env` and `timeout` have them.
const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn failed(error: anyhow::Error) -> ExitCode {
    say(format_args!("{error:#}"));
    FAILED.into()
}

pub fn cannot_run(command: &Command, cause: &io::Error) -> ExitCode {
    say(format_args!("cannot run {:?}: {cause}", command.get_program()));
    if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }.into()
}

/// The one that was built or installed together with this command. `reason` says why it may not be, and what to install.
pub fn find_library(name: &str, reason: &str) -> Result<PathBuf> {
    let command = std::env::current_exe()?;
    let beside = command.parent().into_iter().flat_map(|folder| [folder.into(), folder.join("../lib")]);
    let mut places = beside.chain(installation::python_packages(&command)).map(|folder: PathBuf| folder.join(name));
    places.find_map(|path| path.canonicalize().ok()).with_context(|| {
        format!(
            "{name} is not beside {}, as {reason}, or in a checkout run `cargo build --release --workspace` and \
             scripts/install.sh",
            command.display()
        )
    })
}

/// A path for what the program must find, with a name of its own for each `key`.
///
/// It is in the user's own temporary folder, and is left there, since the program's children may outlive it.
/// `XDG_RUNTIME_DIR` would not do: in containers it often names a folder that is not there.
pub fn private_path(stem: &str, key: impl Hash, ending: &str) -> Result<PathBuf> {
    let folder =
        installation::private_folder(&std::env::temp_dir()).map_err(|problem| anyhow!("{problem}; set TMPDIR"))?;
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    Ok(std::path::absolute(folder.join(format!("{stem}.{:016x}{ending}", hasher.finish())))?)
}

/// Nobody sees it half written.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        anyhow::Ok(file.persist(path)?)
    };
    replace().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
