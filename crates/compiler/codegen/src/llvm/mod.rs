//! From the vector IR, by way of LLVM's as text, to code that runs.
//!
//! [`Llvm`] is a libLLVM opened at run time, which turns text into a relocatable object. [`Code`] loads such an object,
//! and needs no libLLVM.

mod api;
mod find;
mod load;
mod print;
mod session;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, fs};

use api::Api;
pub use load::{Code, LoadError};
pub use print::{PIPELINE, SYMBOL, print};
use session::Output;

use crate::target::Target;

/// The first major version whose IR has opaque pointers by default.
pub const OLDEST_VERSION: u32 = 15;
const FAULTY_VERSION: u32 = 17;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("GPUFS_LLVM is `none`")]
    Declined,
    #[error("no libLLVM {OLDEST_VERSION} or later was found")]
    NotFound,
    #[error("GPUFS_LLVM: {0}")]
    Chosen(Box<OpenError>),
    #[error("cannot load {path}: {cause}")]
    Unloadable { path: PathBuf, cause: String },
    #[error("{path} is not a usable libLLVM: it has no {symbol}")]
    Incomplete { path: PathBuf, symbol: &'static str },
    #[error("{path} is older than LLVM {OLDEST_VERSION}")]
    TooOld { path: PathBuf },
}

/// Each text is LLVM's own.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this libLLVM cannot make code for the target: {0}")]
    Target(String),
    #[error("LLVM cannot parse the generated code: {0}")]
    Parse(String),
    #[error("LLVM finds the generated code invalid: {0}")]
    Verify(String),
    #[error("LLVM cannot run the passes: {0}")]
    Passes(String),
    #[error("LLVM cannot make machine code: {0}")]
    Emit(String),
    #[error("LLVM gave up: {0}")]
    Fatal(String),
    #[error("cannot start a thread for LLVM: {0}")]
    Thread(#[source] std::io::Error),
}

/// A libLLVM. It stays loaded until the process ends, and any number of threads may compile with it at once.
///
/// Several versions can be open together: each is loaded privately, and binds to its own versioned symbols.
#[derive(Clone)]
pub struct Llvm {
    /// `None` in a process that leaves its compiles to others.
    api: Option<&'static Api>,
    path: PathBuf,
    file: PathBuf,
    version: u32,
}

impl Llvm {
    /// A path with no slash is looked for as the dynamic linker does.
    pub fn open(path: impl AsRef<Path>) -> Result<Llvm, OpenError> {
        let path = find::behind_linker_script(path.as_ref());
        let api = Api::open(&path)?;
        // SAFETY: the struct is all pointers, which may be null. The name lasts as long as the library, so for good.
        let name = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(api.LLVMContextCreate as *const _, &mut found);
            (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))
        };
        let file = name.map_or_else(|| path.clone(), |name| OsStr::from_bytes(name.to_bytes()).into());
        Ok(Llvm { api: Some(api), path, file, version: api.version })
    }

    /// One that another process has opened. It is not loaded here, and cannot compile.
    pub fn elsewhere(path: PathBuf, file: PathBuf, version: u32) -> Llvm {
        Llvm { api: None, path, file, version }
    }

    fn api(&self) -> Result<&'static Api, Error> {
        self.api.ok_or_else(|| Error::Fatal("it is not loaded in this process".into()))
    }

    /// The major version.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The length and the time of the library's file, which tell one build of a version from another.
    pub fn stamp(&self) -> Option<(u64, SystemTime)> {
        let file = fs::metadata(self.file()).ok()?;
        Some((file.len(), file.modified().ok()?))
    }

    /// Where the dynamic linker found it. Another process may not find it by its `path`: a bare name also gives a library
    /// that something else has loaded, such as a Vulkan driver that brings its own.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Version 17 compiles some chains of shuffles wrongly, such as the one that takes every tenth word on AVX2.
    pub fn is_faulty(&self) -> bool {
        self.version() == FAULTY_VERSION
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives a relocatable ELF object. `text` names no target; `pipeline` is in the form of `opt -passes=`.
    pub fn compile(&self, text: &str, pipeline: &str, target: &Target) -> Result<Vec<u8>, Error> {
        session::run(self.api()?, text, pipeline, target, Output::Object)
    }

    /// What [`Llvm::compile`] makes, for people to read.
    pub fn assembly(&self, text: &str, pipeline: &str, target: &Target) -> Result<String, Error> {
        let bytes = session::run(self.api()?, text, pipeline, target, Output::Assembly)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl fmt::Debug for Llvm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LLVM {} ({})", self.version(), self.path.display())
    }
}
