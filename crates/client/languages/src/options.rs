//! What a caller says about the shader that it wants.

use std::io;
use std::path::{Path, PathBuf};

use gpufs_spirv::{Language, Literal, Scalar};
use tempfile::TempDir;

use crate::error::{Error, Result};

pub struct Options<'a> {
    /// The shader's file, which need not exist. Includes are looked for beside it.
    pub path: &'a Path,
    /// What messages call it.
    pub name: &'a str,
    /// By default what the file's ending or its contents say. A SPIR-V binary is always taken as one.
    pub language: Option<Language>,
    /// By default the only one, or `main`.
    pub entry: Option<&'a str>,
    /// `NAME=VALUE` each.
    pub defines: &'a [String],
    pub includes: &'a [PathBuf],
    /// The last of a name counts. Those that name no constant are ignored.
    pub settings: &'a [Setting],
    /// Takes each line of a compiler's warnings.
    pub warn: &'a (dyn Fn(&str) + Sync),
    /// Calls its argument to make a temporary folder. A program that signals may end can note the folder here.
    pub scratch: fn(MakeFolder) -> io::Result<TempDir>,
}

pub type MakeFolder = fn() -> io::Result<TempDir>;

/// Numbers for whatever has that name or id.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub values: Vec<Literal>,
}

impl Setting {
    pub(crate) fn last_of<'a>(settings: &'a [Self], names: &[String]) -> Option<&'a Self> {
        settings.iter().rfind(|setting| names.contains(&setting.name))
    }

    /// The bits of a constant.
    pub(crate) fn one_value(&self, scalar: Scalar) -> Result<u64> {
        match self.values.as_slice() {
            [value] => scalar.encode(value).map_err(|error| self.refuse(error)),
            values => Err(self.refuse(format!("it takes one {scalar}, not {} values", values.len()))),
        }
    }

    pub(crate) fn refuse(&self, cause: impl ToString) -> Error {
        Error::Setting { name: self.name.clone(), cause: cause.to_string() }
    }
}
