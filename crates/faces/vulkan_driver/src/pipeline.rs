//! Compute pipelines and their caches.

use std::error::Error;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use ash::vk;
use gpufs_library::raw::{self, Code, Footprint, MAX_DATA_BYTES};
use gpufs_library::{CompileOptions, ErrorKind};
use gpufs_spirv::edit::Editor;
use gpufs_spirv::{Binding, Module, Specialization};
use gpufs_texture::{Descriptor, Sampler};
use gpufs_wire::Capabilities;
use parking_lot::Mutex;
use spirv::Capability;

use crate::abi::{Handle, Out, Unused, create, extension, items, text};
use crate::command::dispatch::BINDING_BYTES;
use crate::descriptor::layout::{self, PipelineLayout};
use crate::device::Device;
use crate::error::{Result, fail};
use crate::module::{self, BASE_SET, ShaderModule};

/// That one shader uses. Their kernargs then fit in a command, with room to spare for the push constants.
pub const MAX_BUFFERS: usize = MAX_DATA_BYTES / (2 * BINDING_BYTES);
pub const MAX_OPAQUE: usize = MAX_DATA_BYTES / (4 * Descriptor::BYTES);
/// Of a device's modules, those that are compiled as soon as they are made pipelines. A program with more tends to make
/// them one by one, and to use few. So the rest are only checked at first, and compiled side by side at the end of the first
/// command buffer that dispatches them.
const EAGER_BYTES: usize = 32 << 10;

pub struct Pipeline {
    pub code: Code,
    pub workgroup: [u16; 3],
    /// One for each binding in its kernargs.
    pub sources: Vec<Source>,
    /// One for each descriptor that follows those.
    pub opaque: Vec<Opaque>,
    pub push_bytes: usize,
    module_bytes: usize,
    pub name: Mutex<String>,
    /// What it is called if it has no name.
    pub description: String,
    /// Of its log.
    pub lines_reported: Mutex<usize>,
}

/// An argument that is an image or a sampler.
#[derive(Clone, Copy)]
pub struct Opaque {
    pub argument: usize,
    /// The layout's own, if it has one.
    pub sampler: Option<Sampler>,
}

/// Where a kernel's argument comes from.
#[derive(Clone, Copy)]
pub enum Source {
    Descriptor {
        set: usize,
        index: usize,
        dynamic: Option<usize>,
        is_late: bool,
    },
    /// The first workgroup of the dispatch.
    Base,
    /// An element that the shader's array has and the layout's lacks.
    Null,
}

/// A `VkComputePipelineCreateInfo`, as another thread can have it.
struct Request<'a> {
    module: Arc<ShaderModule>,
    entry: String,
    constants: Option<&'a vk::SpecializationInfo<'a>>,
    layout: Arc<PipelineLayout>,
    flags: vk::PipelineCreateFlags,
    subgroup_size: Option<u32>,
}

impl<'a> Request<'a> {
    fn new(info: &'a vk::ComputePipelineCreateInfo) -> Self {
        let (stage, inline) = (&info.stage, extension::<vk::ShaderModuleCreateInfo>(&info.stage));
        let size = extension::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(stage);
        // SAFETY: these are the program's handles, text and structure.
        unsafe {
            Self {
                module: inline.map_or_else(
                    || Handle::<ShaderModule>::of(stage.module).share(),
                    |info| ShaderModule::new(info).into(),
                ),
                entry: text(stage.p_name),
                constants: stage.p_specialization_info.as_ref(),
                layout: Handle::<PipelineLayout>::of(info.layout).share(),
                flags: info.flags,
                subgroup_size: size.map(|size| size.required_subgroup_size),
            }
        }
    }

    fn description(&self) -> String {
        match &**self.module.name.lock() {
            "" => self.entry.clone(),
            module => format!("{} in {module}", self.entry),
        }
    }

    fn build(&self, device: &Device) -> Result<Pipeline> {
        if self.flags.contains(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) {
            return Err(vk::Result::PIPELINE_COMPILE_REQUIRED);
        }
        self.compile(device).map_err(|cause| {
            let do_what = format!("make a pipeline of {}", self.description());
            match cause.downcast_ref::<gpufs_library::Error>() {
                Some(cause) if matches!(cause.kind(), ErrorKind::Exhausted | ErrorKind::Disconnected) => {
                    device.cannot(do_what, cause)
                }
                _ => fail(vk::Result::ERROR_UNKNOWN, format_args!("cannot {do_what}: {cause}")),
            }
        })
    }

    fn compile(&self, device: &Device) -> std::result::Result<Pipeline, Box<dyn Error>> {
        let mut editor = Editor::parse(&self.module.spirv)?;
        if !module::keep_entry(&mut editor, &self.entry) {
            return Err("the module has no compute shader of that name".into());
        }
        module::size_arrays(&mut editor, |set, binding| {
            Some(self.layout.sets.get(set as usize)?.as_ref()?.binding(binding)?.count)
        });
        let mut spirv = editor.to_bytes();
        let parsed = Module::parse(&spirv)?;
        let constants =
            self.constants.map_or(Ok(Specialization::new()), |info| module::specialization(&parsed, info))?;
        let mut program = parsed.specialize(&constants)?;
        if self.flags.contains(vk::PipelineCreateFlags::DISPATCH_BASE) {
            module::add_base(&mut editor, program.interface().entries[0].workgroup_size);
            spirv = editor.to_bytes();
            program = Module::parse(&spirv)?.specialize(&constants)?;
        }
        let entry = &program.interface().entries[0];
        if entry.bindings.len() > MAX_BUFFERS {
            return Err(format!("it uses {} buffers, and the limit is {MAX_BUFFERS}", entry.bindings.len()).into());
        }
        let sources = entry.bindings.iter().map(|used| self.source(used)).collect::<std::result::Result<_, _>>()?;
        let opaque =
            entry.bindings.iter().enumerate().filter(|(_, used)| used.kind.is_opaque()).map(|(argument, used)| {
                let sampler =
                    self.binding(used).and_then(|binding| binding.samplers.get(used.place().2 as usize).copied());
                Opaque { argument, sampler }
            });
        let opaque = Vec::from_iter(opaque);
        if opaque.len() > MAX_OPAQUE {
            return Err(format!("it uses {} images and samplers, and the limit is {MAX_OPAQUE}", opaque.len()).into());
        }
        let usual_size = device.physical.capabilities().subgroup_size;
        let options = CompileOptions {
            subgroup_size: self.subgroup_size.filter(|&size| size != usual_size),
            checks: device.checks.clone(),
        };
        let declared = Vec::from_iter(editor.capabilities.iter().map(|inst| Capability::from_u32(inst.word(0))));
        let code = device.context.code(raw::Source {
            name: &self.description(),
            spirv: &spirv,
            specialization: &constants,
            entry: &entry.name,
            options: &options,
            footprint: Footprint {
                writable: entry.bindings.iter().map(|used| used.writable).collect(),
                follows_addresses: declared.contains(&Some(Capability::PhysicalStorageBufferAddresses)),
            },
            is_doubtful: !seems_to_fit(&declared, entry.workgroup_size, &options, device.physical.capabilities()),
        })?;
        let so_far = device.pipeline_bytes.fetch_add(spirv.len(), Relaxed) + spirv.len();
        match !device.physical.has_quick_dry_runs || so_far <= EAGER_BYTES {
            true => _ = code.compile()?,
            false => code.dry_run()?,
        }
        Ok(Pipeline {
            code,
            // The compile has refused any that is larger.
            workgroup: entry.workgroup_size.map(|size| size as u16),
            sources,
            opaque,
            push_bytes: entry.push.as_ref().map_or(0, |block| block.size() as usize),
            module_bytes: spirv.len(),
            name: Mutex::default(),
            description: self.description(),
            lines_reported: Default::default(),
        })
    }

    fn binding(&self, used: &Binding) -> Option<&layout::Binding> {
        self.layout.sets.get(used.set as usize)?.as_ref()?.binding(used.binding)
    }

    fn source(&self, used: &Binding) -> std::result::Result<Source, String> {
        if used.set == BASE_SET && self.flags.contains(vk::PipelineCreateFlags::DISPATCH_BASE) {
            return Ok(Source::Base);
        }
        let (set, element) = (used.set as usize, used.element.unwrap_or(0));
        let lacks =
            |what| format!("the shader uses set {set} binding {}, where the layout has no {what}", used.binding);
        let binding = self
            .binding(used)
            .ok_or_else(|| lacks(if used.kind.is_opaque() { "image or sampler" } else { "buffer" }))?;
        if let Some(what) = binding.lacks(used.kind) {
            return Err(lacks(what));
        }
        let offset = |first: usize| first + element as usize;
        let (index, dynamic, is_late) = (offset(binding.first), binding.first_dynamic.map(offset), binding.is_late());
        Ok(if element < binding.count { Source::Descriptor { set, index, dynamic, is_late } } else { Source::Null })
    }
}

/// Whether a shader keeps within what the device says of itself. Across a network, only one that does not waits for the
/// server's verdict.
fn seems_to_fit(
    declared: &[Option<Capability>],
    size: [u32; 3],
    options: &CompileOptions,
    device: &Capabilities,
) -> bool {
    declared.iter().all(|it| it.is_some_and(|it| it == Capability::Shader || device.spirv.contains(&it)))
        && (0..3).all(|axis| size[axis] <= device.max_workgroup_size[axis])
        && size.iter().map(|&size| u64::from(size)).product::<u64>() <= device.max_workgroup_invocations.into()
        && options.subgroup_size.is_none_or(|lanes| device.subgroup_sizes.contains(&lanes))
        && options.checks.limits.is_none()
}

/// Compiles those that are not compiled yet.
pub fn compile_all(mut pipelines: Vec<&Arc<Pipeline>>) -> Result {
    pipelines.sort_by_key(|pipeline| Arc::as_ptr(pipeline));
    pipelines.dedup_by_key(|pipeline| Arc::as_ptr(pipeline));
    // The longest start first, so that the threads end together.
    pipelines.sort_by_key(|pipeline| std::cmp::Reverse(pipeline.module_bytes));
    let compile = |index: usize| {
        gpufs_spirv::with_default_float_mode(|| pipelines[index].code.compile()).map(drop).map_err(|cause| {
            let problem = format_args!("cannot compile the pipeline of {}: {cause}", pipelines[index].description);
            fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, problem)
        })
    };
    side_by_side(pipelines.len(), compile).into_iter().collect()
}

/// `work` of each of `0..count`, on as many threads as there are cores.
fn side_by_side<T: Send + Sync>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (results, next) = (Vec::from_iter((0..count).map(|_| OnceLock::new())), AtomicUsize::new(0));
    let take_turns = || loop {
        let index = next.fetch_add(1, Relaxed);
        let Some(result) = results.get(index) else { break };
        result.get_or_init(|| work(index));
    };
    thread::scope(|scope| {
        let threads = if count > 1 { thread::available_parallelism().map_or(1, usize::from).min(count) } else { 1 };
        gpufs_shm::without_signals(|| {
            (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, take_turns))
        });
        take_turns();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn give_feedback(info: &vk::ComputePipelineCreateInfo, duration: u64) {
    let Some(wanted) = extension::<vk::PipelineCreationFeedbackCreateInfo>(info) else { return };
    let feedback = vk::PipelineCreationFeedback { flags: vk::PipelineCreationFeedbackFlags::VALID, duration };
    // SAFETY: the program gives room for the pipeline's, and for that many stages'.
    unsafe {
        wanted.p_pipeline_creation_feedback.write(feedback);
        let stages = 0..wanted.pipeline_stage_creation_feedback_count as usize;
        stages.for_each(|stage| wanted.p_pipeline_stage_creation_feedbacks.add(stage).write(feedback));
    }
}

pub fn create_compute_pipelines(
    device: &Device,
    _cache: Unused,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    _: Unused,
    out: *mut Option<Handle<Pipeline>>,
) -> vk::Result {
    // SAFETY: it is the program's counted array.
    let infos = unsafe { items(infos, count) };
    let built = side_by_side(infos.len(), |index| {
        let start = Instant::now();
        gpufs_spirv::with_default_float_mode(|| Request::new(&infos[index]).build(device))
            .inspect(|_| give_feedback(&infos[index], start.elapsed().as_nanos() as u64))
    });
    let (mut outcome, mut has_ended) = (vk::Result::SUCCESS, false);
    for (index, (pipeline, info)) in built.into_iter().zip(infos).enumerate() {
        let pipeline = if has_ended { None } else { Some(pipeline) };
        if let Some(&Err(code)) = pipeline.as_ref() {
            has_ended = info.flags.contains(vk::PipelineCreateFlags::EARLY_RETURN_ON_FAILURE);
            outcome = if outcome.as_raw() < 0 { outcome } else { code };
        }
        // SAFETY: the program's array has room for one of each.
        unsafe { out.add(index).write(pipeline.and_then(Result::ok).map(Handle::new)) };
    }
    outcome
}

/// For a pipeline cache or a slot for private data, neither of which holds anything.
pub fn create_empty(_: Unused, _: Unused, _: Unused, out: Out<Handle<()>>) -> Result {
    create(out, ())
}

pub fn get_pipeline_cache_data(device: &Device, _: Unused, size: &mut usize, data: *mut u8) -> vk::Result {
    let header = device.physical.pipeline_cache_header();
    if !data.is_null() {
        if *size < header.len() {
            *size = 0;
            return vk::Result::INCOMPLETE;
        }
        // SAFETY: the program gives room for that many bytes.
        unsafe { data.copy_from_nonoverlapping(header.as_ptr(), header.len()) };
    }
    *size = header.len();
    vk::Result::SUCCESS
}
