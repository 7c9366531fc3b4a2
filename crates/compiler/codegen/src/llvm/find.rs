//! Where a libLLVM may be.

use std::cmp::Reverse;
use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gpufs_wire::installation::{entries, python_packages};

use super::{FAULTY_VERSION, Llvm, OLDEST_VERSION, OpenError};

/// Libraries are asked for by name, so the search needs a top. There are two major versions a year.
const NEWEST_VERSION: u32 = 40;
const LINKER_SCRIPT_MAX_BYTES: u64 = 1024;

impl Llvm {
    /// The one that `GPUFS_LLVM` names, else the Python package's, else the system's newest, else the Rust toolchain's.
    /// A faulty one comes last.
    pub fn find() -> Result<Llvm, OpenError> {
        match env::var_os("GPUFS_LLVM").filter(|choice| !choice.is_empty()) {
            Some(choice) if choice == "none" => Err(OpenError::Declined),
            Some(path) => Llvm::open(path).map_err(|error| OpenError::Chosen(Box::new(error))),
            None => Llvm::from_wheel()
                .or_else(|| {
                    let versions = (OLDEST_VERSION..=NEWEST_VERSION).rev();
                    versions.filter(|version| *version != FAULTY_VERSION).find_map(Llvm::from_system)
                })
                .or_else(Llvm::from_toolchain)
                .or_else(|| Llvm::from_system(FAULTY_VERSION))
                .ok_or(OpenError::NotFound),
        }
    }

    /// The one that was installed together with this code, and so has the same owner.
    fn from_wheel() -> Option<Llvm> {
        let (file, packages) = match this_library() {
            Some(module) => (module.clone(), vec![module.parent()?.to_owned()]),
            None => env::current_exe().ok().map(|command| (command.clone(), python_packages(&command)))?,
        };
        let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|file| file.uid());
        let libraries = packages.into_iter().flat_map(|package| entries(package.join("llvm")));
        let mut ours = libraries.filter(|path| version_in_name(path).is_some() && owner(path) == owner(&file));
        ours.find_map(|path| Llvm::open(path).ok())
    }

    /// That major version, from the active conda environment or wherever the dynamic linker looks.
    pub fn from_system(version: u32) -> Option<Llvm> {
        let names = [
            format!("libLLVM.so.{version}.1"), // everywhere, from 18
            format!("libLLVM-{version}.so.1"), // Debian and Ubuntu
            format!("libLLVM-{version}.so"),   // Fedora, Arch and conda
            format!("libLLVM.so.{version}"),   // openSUSE
        ];
        let conda = env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib"));
        let conda = conda.iter().filter(|folder| folder.is_absolute());
        let in_conda = conda.flat_map(|folder| names.iter().map(|name| folder.join(name)));
        names.iter().map(PathBuf::from).chain(in_conda).find_map(|path| Llvm::open(path).ok())
    }

    /// That of the toolchain that built this program, else the newest that rustup has installed.
    pub fn from_toolchain() -> Option<Llvm> {
        let builder = option_env!("CARGO").and_then(|cargo| Path::new(cargo).ancestors().nth(2));
        let own = builder.into_iter().flat_map(toolchain_libraries);
        own.chain(std::iter::once_with(rustup_libraries).flatten()).find_map(|path| Llvm::open(path).ok())
    }
}

/// The shared library that this code is in, if it is in one.
fn this_library() -> Option<PathBuf> {
    let here = this_library as *const () as usize;
    let maps = fs::read("/proc/self/maps").ok()?;
    let path = maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (start, end) = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&here).then_some(&line[line.iter().position(|&byte| byte == b'/')?..])
    })?;
    path.ends_with(b".so").then(|| OsStr::from_bytes(path).into())
}

fn toolchain_libraries(sysroot: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    entries(sysroot.as_ref().join("lib")).filter(|path| version_in_name(path).is_some())
}

fn rustup_libraries() -> Vec<PathBuf> {
    let home = env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".rustup")));
    let toolchains = home.into_iter().flat_map(|home| entries(home.join("toolchains")));
    let mut libraries: Vec<_> = toolchains.flat_map(toolchain_libraries).collect();
    libraries.sort_by_key(|path| Reverse(version_in_name(path)));
    libraries
}

/// 22, for `libLLVM.so.22.1-rust-1.95.0-stable` or `libLLVM-22-rust-1.95.0-stable.so`.
fn version_in_name(path: &Path) -> Option<u32> {
    let rest = path.file_name()?.to_str()?.strip_prefix("libLLVM")?;
    rest.split(['.', '-']).find_map(|part| part.parse().ok())
}

/// Rust's `libLLVM-*.so` is a line of text, `INPUT(name)`, that names the real library beside it.
pub(super) fn behind_linker_script(path: &Path) -> PathBuf {
    let follow = || {
        fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LINKER_SCRIPT_MAX_BYTES)?;
        let script = fs::read_to_string(path).ok()?;
        Some(path.with_file_name(script.trim().strip_prefix("INPUT(")?.strip_suffix(')')?.trim()))
    };
    follow().unwrap_or_else(|| path.to_owned())
}
