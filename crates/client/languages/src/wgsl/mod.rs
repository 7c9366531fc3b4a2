//! WGSL, by naga. The modules here supply the parts of the language that naga lacks or leaves to the driver.

mod arithmetic;
mod extensions;
mod lines;
mod long_functions;
mod overrides;
mod pointers;
mod report;
mod rewrite;
mod tokens;
mod uniforms;
mod zeroing;

use std::thread;

use gpufs_spirv::edit::Editor;
use naga::back::spv;
use naga::front::wgsl;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{Module, ShaderStage};

pub use self::extensions::take_directives;
use self::report::{invalid, refused, unparsed};
use crate::error::{Error, Result};
use crate::language::{Compiled, Source, choose_entry};
use crate::{Declared, Options, SourceNames};

pub fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    gpufs_limits::address_space::compile_in_turn(|| on_deep_stack(source, options))
}

fn on_deep_stack(source: &Source, options: &Options) -> Result<Compiled> {
    // naga recurses over expressions, and generated shaders have very long ones. Only the pages that it touches cost.
    let stack_bytes = 2 * gpufs_limits::address_space::compiler_stack_bytes() as usize;
    let run = || gpufs_spirv::with_default_float_mode(|| translate(source, options));
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("naga".into()).stack_size(stack_bytes);
        match builder.spawn_scoped(scope, run) {
            Ok(thread) => thread.join().unwrap_or_else(|_| Err(refused(source, "naga failed on it"))),
            // Address space is limited, as by `ulimit -v`.
            Err(_) => run(),
        }
    })
}

fn translate(source: &Source, options: &Options) -> Result<Compiled> {
    let text = extensions::for_naga(&source.text);
    if let Some(cut) = long_functions::cut(&text)
        && let Ok(mut module) = parse(&cut)
        && long_functions::join(&mut module)
    {
        match translate_module(module, &cut, source, options) {
            // An error has to be about the text that the user wrote.
            Err(Error::Refused(_)) => {}
            result => return result,
        }
    }
    translate_module(parse(&text).map_err(|error| unparsed(source, &error))?, &text, source, options)
}

fn parse(text: &str) -> std::result::Result<Module, wgsl::ParseError> {
    let options = wgsl::Options { parse_doc_comments: false, capabilities: capabilities() };
    wgsl::Frontend::new_with_options(options).parse(text)
}

/// The module's spans are in `text`, which has the lines of `source`.
fn translate_module(mut module: Module, text: &str, source: &Source, options: &Options) -> Result<Compiled> {
    pointers::specialize(&mut module).map_err(|(span, cause)| report::at(source, span, cause))?;
    arithmetic::keep_lets_unknown(&mut module);
    let uniform_slots = uniforms::to_storage(&mut module);
    let mut validator = Validator::new(ValidationFlags::all(), capabilities());
    let info = validator.validate(&module).map_err(|error| invalid(source, &error))?;

    let entries = module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute);
    let entries: Vec<&str> = entries.map(|entry| entry.name.as_str()).collect();
    let entry = entries[choose_entry(&entries, options.entry)?];
    let (mut resolved, info) = overrides::resolve(&module, &info, entry, source, options)?;
    arithmetic::define(&mut resolved, &info);
    zeroing::zero_workgroup_memory(&mut resolved, &info);
    let info = validator.validate_resolved_overrides(&resolved).map_err(|error| invalid(source, &error))?;

    let blank = lines::encode(&mut resolved, text);
    let debug_info =
        spv::DebugInfo { source_code: &blank, file_name: source.name, language: spv::SourceLanguage::WGSL };
    let pipeline = spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: entry.into() };
    let written = spv::write_vec(&resolved, &info, &writer_options(debug_info), Some(&pipeline));
    let mut written = Editor::from_words(&written.map_err(|error| refused(source, error))?);
    lines::decode(&mut written, source);
    uniforms::restore(&mut written, &uniform_slots);
    let overrides = module.overrides.iter().flat_map(|(_, constant)| overrides::names(constant)).collect();
    Ok((written.to_bytes(), SourceNames { declared: declared(&module), overrides, ..SourceNames::default() }))
}

/// No device traces rays or has cooperative matrices, and `rewrite` does not know their expressions.
fn capabilities() -> Capabilities {
    spv::supported_capabilities()
        - Capabilities::RAY_QUERY
        - Capabilities::RAY_HIT_VERTEX_POSITION
        - Capabilities::RAY_TRACING_PIPELINE
        - Capabilities::RAY_TRACING_INVOCATION_REORDER
        - Capabilities::COOPERATIVE_MATRIX
}

/// Every field is named, so that an option that naga gains has to be chosen too.
fn writer_options(debug_info: spv::DebugInfo) -> spv::Options {
    let unchecked = BoundsCheckPolicy::Unchecked;
    spv::Options {
        // The first with subgroups.
        lang_version: (1, 3),
        // Slots go by their names, and findings by their lines. The other flags are for other stages.
        flags: spv::WriterFlags::DEBUG,
        debug_info: Some(debug_info),
        // With an empty map, each buffer keeps its own group and binding.
        fake_missing_bindings: true,
        binding_map: spv::BindingMap::new(),
        // Whichever the shader needs. A device names one that it lacks.
        capabilities: None,
        // Every device bounds its accesses itself, and `check` has to see the index as it was.
        bounds_check_policies: BoundsCheckPolicies {
            index: unchecked,
            buffer: unchecked,
            image_load: unchecked,
            binding_array: unchecked,
        },
        // `zeroing` has done it.
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        // It would end a long loop early, and slow down every other.
        force_loop_bounding: false,
        // WGSL defines a division by zero, and that of the least integer by -1.
        emit_int_div_checks: true,
        // A compute shader has no 16-bit inputs or outputs, and many drivers lack the capability.
        use_storage_input_output_16: false,
        // These are for rays and meshes.
        ray_query_initialization_tracking: false,
        trace_ray_argument_validation: false,
        task_dispatch_limits: None,
        mesh_shader_primitive_indices_clamp: false,
    }
}

fn declared(module: &Module) -> Vec<Declared> {
    let variables = module.global_variables.iter().filter_map(|(_, variable)| {
        let slot = variable.binding.as_ref()?;
        Some(Declared { set: slot.group, binding: slot.binding, names: variable.name.iter().cloned().collect() })
    });
    variables.collect()
}
