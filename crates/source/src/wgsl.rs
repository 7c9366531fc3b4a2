//! WGSL, by naga.

use std::thread;

use gpufs_spirv::Scalar;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::back::{PipelineConstants, spv};
use naga::valid::{ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, Module, Override, ScalarKind, ShaderStage, WithSpan};

use crate::error::{Error, Result};
use crate::language::{Compiled, Source, choose_entry};
use crate::wgsl_pointers::pass_parts_by_copy;
use crate::{Declared, Options};

/// Words that shaders use and naga refuses, each with a stand-in of the same length. naga has subgroups without an
/// `enable`, so that one gives way to an extension that changes nothing else; push constants are now called immediates.
const STAND_INS: [(&str, &str); 2] = [("subgroups", "f16      "), ("push_constant", "immediate    ")];

/// A built-in function that naga lacks. WGSL's declarations may come in any order, so it goes after the shader's lines.
const ELECT: &str = "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }\n";

/// naga recurses over expressions, and generated shaders have very long ones. Only the pages that it touches cost.
const STACK_BYTES: usize = 512 << 20;

pub fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("naga".into()).stack_size(STACK_BYTES);
        match builder.spawn_scoped(scope, || translate(source, options)) {
            Ok(thread) => thread.join().unwrap_or_else(|_| Err(refused(source, "naga failed on it"))),
            // Address space is limited, as by `ulimit -v`.
            Err(_) => translate(source, options),
        }
    })
}

fn translate(source: &Source, options: &Options) -> Result<Compiled> {
    let source = &mut Source { text: source.text.clone(), ..*source };
    let module = parse(source)?;
    let mut validator = Validator::new(ValidationFlags::all(), spv::supported_capabilities());
    let info = validator.validate(&module).map_err(|error| invalid(source, &error))?;
    let entries = module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute);
    let entries: Vec<&str> = entries.map(|entry| entry.name.as_str()).collect();
    let entry = entries[choose_entry(&entries, options.entry)?];

    let constants = constants(&module, options)?;
    let fixed = process_overrides(&module, &info, Some((ShaderStage::Compute, entry)), &constants);
    let mut fixed = fixed.map_err(|error| override_error(error, &module, source))?.0.into_owned();
    pass_parts_by_copy(&mut fixed);
    let info = validator.validate_resolved_overrides(&fixed).map_err(|error| invalid(source, &error))?;
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::DEBUG,
        // It would end a long loop early, and slow down every other.
        force_loop_bounding: false,
        debug_info: Some(spv::DebugInfo {
            source_code: &source.text,
            file_name: source.name,
            language: spv::SourceLanguage::WGSL,
        }),
        ..spv::Options::default()
    };
    let pipeline = spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: entry.into() };
    let words = spv::write_vec(&fixed, &info, &options, Some(&pipeline)).map_err(|error| refused(source, error))?;
    Ok(Compiled {
        spirv: words.iter().flat_map(|word| word.to_le_bytes()).collect(),
        declared: declared(&module),
        overrides: module.overrides.iter().flat_map(|(_, constant)| names(constant)).collect(),
        ..Compiled::default()
    })
}

fn refused(source: &Source, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("{} does not compile:\n{cause}", source.name))
}

fn invalid(source: &Source, error: &WithSpan<ValidationError>) -> Error {
    refused(source, error.emit_to_string_with_path(&source.text, source.name))
}

fn parse(source: &mut Source) -> Result<Module> {
    let mut text = source.text.clone();
    loop {
        let error = match naga::front::wgsl::parse_str(&text) {
            Ok(module) => return Ok(module),
            Err(error) => error,
        };
        let range = error.labels().next().and_then(|(span, _)| span.to_range()).unwrap_or_default();
        let is_keyword = error.message().contains("enable-extension") || error.message().contains("address space");
        match STAND_INS.iter().find(|(word, _)| is_keyword && text.get(range.clone()) == Some(word)) {
            Some((_, stand_in)) => text.replace_range(range, stand_in),
            None if error.message().ends_with("identifier: `subgroupElect`") && !text.ends_with(ELECT) => {
                text.push_str(ELECT);
                source.text.push_str(ELECT);
            }
            None => return Err(refused(source, error.emit_to_string_with_path(&source.text, source.name))),
        }
    }
}

/// An override's name, and then its `@id` if it has one. naga knows it by the last.
fn names(constant: &Override) -> Vec<String> {
    constant.name.iter().cloned().chain(constant.id.map(|id| id.to_string())).collect()
}

fn constants(module: &Module, options: &Options) -> Result<PipelineConstants> {
    let mut constants = PipelineConstants::default();
    for (_, constant) in module.overrides.iter() {
        let mut names = names(constant);
        let setting = options.setting(&names);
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

fn declared(module: &Module) -> Vec<Declared> {
    let variables = module.global_variables.iter().filter_map(|(_, variable)| {
        let slot = variable.binding.as_ref().filter(|_| variable.space != AddressSpace::Handle)?;
        Some(Declared { set: slot.group, binding: slot.binding, names: variable.name.iter().cloned().collect() })
    });
    variables.collect()
}
