//! Gives overrides their values.

use gpufs_spirv::Scalar;
use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::valid::ModuleInfo;
use naga::{Module, Override, ScalarKind, ShaderStage};

use super::report::{invalid, refused};
use crate::error::{Error, Result};
use crate::language::Source;
use crate::{Options, Setting};

/// The module with only this entry point, and with constants for its overrides.
pub fn resolve(
    module: &Module,
    info: &ModuleInfo,
    entry: &str,
    source: &Source,
    options: &Options,
) -> Result<(Module, ModuleInfo)> {
    let resolved = process_overrides(module, info, Some((ShaderStage::Compute, entry)), &constants(module, options)?);
    let (resolved, info) = resolved.map_err(|error| override_error(error, module, source))?;
    Ok((resolved.into_owned(), info.into_owned()))
}

/// An override's name, and then its `@id` if it has one. naga knows it by the last.
pub fn names(constant: &Override) -> Vec<String> {
    constant.name.iter().cloned().chain(constant.id.map(|id| id.to_string())).collect()
}

fn constants(module: &Module, options: &Options) -> Result<PipelineConstants> {
    let mut constants = PipelineConstants::default();
    for (_, constant) in module.overrides.iter() {
        let mut names = names(constant);
        let setting = Setting::last_of(options.settings, &names);
        let (Some(setting), Some(key), Some(scalar)) = (setting, names.pop(), module.types[constant.ty].inner.scalar())
        else {
            continue;
        };
        let bits = scalar.width * 8;
        let scalar = match scalar.kind {
            ScalarKind::Bool => Scalar::Bool,
            ScalarKind::Uint => Scalar::Unsigned { bits },
            ScalarKind::Sint | ScalarKind::AbstractInt => Scalar::Signed { bits },
            ScalarKind::Float | ScalarKind::AbstractFloat => Scalar::Float { bits },
        };
        let value = scalar.to_f64(setting.one_value(scalar)?);
        if !value.is_finite() {
            return Err(setting.refuse("an override must be finite"));
        }
        constants.insert(key, value);
    }
    Ok(constants)
}

fn override_error(error: PipelineConstantError, module: &Module, source: &Source) -> Error {
    match error {
        PipelineConstantError::MissingValue(key) => {
            let found = module.overrides.iter().map(|(_, constant)| names(constant)).find(|names| names.contains(&key));
            let name = found.map_or(key, |mut names| names.swap_remove(0));
            Error::NoDefault(name)
        }
        PipelineConstantError::ValidationError(error) => invalid(source, &error),
        error => refused(source, error),
    }
}
