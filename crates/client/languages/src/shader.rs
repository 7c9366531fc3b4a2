//! A loaded shader: its module, and the signature of the entry point that is to run.

use std::path::Path;
use std::sync::Arc;

use gpufs_library::binder::{Signature, SourceNames};
use gpufs_spirv::{Module, Specialization, with_default_float_mode};

use crate::error::{Error, Result};
use crate::language::{self, choose_entry};
use crate::{Options, Setting};

pub struct Shader {
    pub binary: Arc<Binary>,
    /// What the settings chose, of the module's own constants.
    pub specialization: Specialization,
    pub signature: Arc<Signature>,
}

/// All that no specialization constant changes.
pub struct Binary {
    /// What messages call it.
    pub name: String,
    pub spirv: Vec<u8>,
    pub names: SourceNames,
    pub module: Module,
}

impl Shader {
    /// `bytes` are SPIR-V, or text in any of the languages.
    pub fn load(bytes: Vec<u8>, options: &Options) -> Result<Self> {
        Self::of(with_default_float_mode(|| language::compile(bytes, options))?, options)
    }

    /// The same for texts in one language, which are read in this order as if they were one.
    pub fn load_files(files: &[(&Path, &[u8])], options: &Options) -> Result<Self> {
        match *files {
            [(_, only)] => Self::load(only.into(), options),
            _ => Self::of(with_default_float_mode(|| language::compile_files(files, options))?, options),
        }
    }

    fn of((spirv, names): language::Compiled, options: &Options) -> Result<Self> {
        Self::specialize(Binary::parse(options.name, spirv, names)?, options.entry, options.settings)
    }

    /// `entry` and `settings` are as in [`Options`].
    pub fn specialize(binary: Arc<Binary>, entry: Option<&str>, settings: &[Setting]) -> Result<Self> {
        let refused = |error| refusal(&binary.name, error);
        let mut specialization = Specialization::new();
        let constants = if settings.is_empty() { Vec::new() } else { binary.module.constants().map_err(refused)? };
        for constant in &constants {
            if let Some(setting) = Setting::last_of(settings, &constant.names()) {
                specialization.insert(constant.id, setting.one_value(constant.scalar)?);
            }
        }
        let program = binary.module.specialize(&specialization).map_err(refused)?;
        let entries: Vec<&str> = program.interface().entries.iter().map(|entry| entry.name.as_str()).collect();
        let signature = Arc::new(Signature::new(&program, choose_entry(&entries, entry)?, &binary.names));
        Ok(Self { binary, specialization, signature })
    }
}

impl Binary {
    pub fn parse(name: &str, spirv: Vec<u8>, names: SourceNames) -> Result<Arc<Self>> {
        let module = Module::parse(&spirv).map_err(|error| refusal(name, error))?;
        Ok(Arc::new(Self { name: name.into(), spirv, names, module }))
    }
}

fn refusal(name: &str, error: gpufs_spirv::Error) -> Error {
    Error::refused(format_args!("{name}: {error}"))
}
