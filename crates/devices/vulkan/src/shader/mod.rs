//! From a user's module to the one that the driver gets, and its pipeline.

mod addresses;
mod bounds;
pub mod counts;
mod extract;
pub mod grid;
pub mod loop_limit;
mod matrices;
mod needs;
mod pipeline;
mod subgroups;
mod timing;
mod zeroing;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use ash::vk;
use gpufs_device::{Account, BuildRequest, Charge, Compiled, Error, Kernel, Result, unwind};
use gpufs_ir::{front, ir};
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{BindingKind, EntryPoint, Module, Program, Specialization};
use gpufs_texture::Dimension;
pub use needs::capabilities;
use parking_lot::Mutex;
pub use pipeline::{DESCRIPTOR_TYPES, Pipeline, Pipelines};
use pipeline::{Recipe, Slot};
use subgroups::Subgroups;
use timing::Timing;

use crate::driver::Adapter;
use crate::gpu::{Gpu, LazyGpu};

fn refused(cause: impl ToString) -> Error {
    Error::Refused(cause.to_string())
}

/// Declares a capability if the GPU has it, and says whether the module has it then.
fn declare(adapter: &Adapter, module: &mut Editor, capability: spirv::Capability) -> bool {
    if !module.declares(capability) && needs::offers(adapter, capability) {
        module.capabilities.push(Inst::new(spirv::Op::Capability, &[capability as u32]));
    }
    module.declares(capability)
}

pub fn compile(lazy_gpu: &LazyGpu, account: &Account, request: &BuildRequest) -> Result<Compiled> {
    let BuildRequest { spirv, program, .. } = request;
    unwind::on_deep_stack(|| {
        let source = Editor::parse(spirv).map_err(refused)?;
        let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
        for (index, entry) in program.interface().entries.iter().enumerate() {
            let gpu = lazy_gpu.gpu()?;
            let start = Instant::now();
            let kernel = VulkanKernel::new(&lazy_gpu.adapter, account, &source, program, index)?;
            if request.purpose == gpufs_device::Purpose::RunPartial && !kernel.has_barriers {
                kernel.part_pipeline(&gpu)
            } else {
                kernel.pipeline(&gpu)
            }?;
            let (name, milliseconds) = (entry.name.escape_debug(), start.elapsed().as_secs_f64() * 1e3);
            compiled.log.push(format!("compiled {name} for vulkan in {milliseconds:.1} ms"));
            compiled.kernels.push(Arc::new(kernel));
        }
        Ok(compiled)
    })
}

pub struct VulkanKernel {
    pub entry: EntryPoint,
    has_barriers: bool,
    uses_bus: bool,
    /// Whether its pipelines take a `memory::AddressTable`, as the binding after the shader's own.
    pub takes_addresses: bool,
    /// Whether its pipelines take a further binding, for `loop_limit`'s test.
    pub tests_loops: bool,
    pub timing: Timing,
    pub samplers: BTreeSet<ir::SamplerUse>,
    /// The indices of their bindings.
    pub atomic_images: BTreeSet<usize>,
    pub reads_without_format: bool,
    whole: Variant,
    /// Made when a grid first needs it.
    part: OnceLock<Variant>,
    _charge: Charge,
}

/// A module, and its pipeline. It keeps the module so that it outlives a lost device.
struct Variant {
    recipe: Arc<Recipe>,
    built: Mutex<Option<Arc<Pipeline>>>,
}

impl Variant {
    fn new(recipe: Recipe) -> Variant {
        Variant { recipe: Arc::new(recipe), built: Mutex::default() }
    }

    fn pipeline(&self, gpu: &Gpu) -> Result<Arc<Pipeline>> {
        let mut built = self.built.lock();
        match built.as_ref().filter(|pipeline| Arc::ptr_eq(&pipeline.device, &gpu.device)) {
            Some(pipeline) => Ok(pipeline.clone()),
            None => Ok(built.insert(gpu.pipelines.get(&self.recipe)?).clone()),
        }
    }
}

impl VulkanKernel {
    fn new(
        adapter: &Adapter,
        account: &Account,
        source: &Editor,
        program: &Program,
        index: usize,
    ) -> Result<VulkanKernel> {
        let subgroup_size = adapter.v11.subgroup_size.clamp(1, 64).next_power_of_two();
        let lowered = front::lower(program, index, subgroup_size).map_err(refused)?;
        let entry = program.interface().entries[index].clone();
        let mut module = extract::entry_point(source, program, index)?;
        needs::substitute(adapter, &mut module);
        needs::check(adapter, &module, &entry, &lowered)?;
        let (mut takes_addresses, mut translated) = (false, None);
        if addresses::are_declared(&module) {
            takes_addresses = addresses::translate(adapter, program, &mut module, entry.bindings.len() as u32)?;
            let parsed = Module::parse(&module.to_bytes()).and_then(|it| it.specialize(&Specialization::new()));
            translated = Some(parsed.map_err(refused)?);
        }
        zeroing::zero_workgroup_memory(adapter, account, &mut module)?;
        bounds::enforce(adapter, translated.as_ref().unwrap_or(program), &mut module, entry.workgroup_size)?;
        if module.bound > extract::MAX_BOUND {
            let limit = extract::MAX_BOUND;
            return Err(refused(format!("with its indices checked, the shader needs more than {limit} ids")));
        }
        let subgroups = subgroups::arrange(adapter, &mut module, entry.workgroup_size);
        let is_written =
            |index| lowered.memories.iter().any(|it| it.space == ir::Space::Buffer { index, writable: true });
        let slots = (0..).zip(&entry.bindings).map(|(index, binding)| Slot {
            kind: descriptor_type(binding.kind),
            writes: binding.writable && (!binding.kind.is_opaque() || is_written(index)),
            element: binding.place().2,
        });
        let table = Slot { kind: vk::DescriptorType::STORAGE_BUFFER, writes: false, element: 0 };
        let mut slots: Vec<_> = slots.chain(takes_addresses.then_some(table)).collect();
        let test = Slot { kind: vk::DescriptorType::STORAGE_BUFFER, writes: true, element: 0 };
        let tests_loops = loop_limit::applies(adapter, &module)
            && pipeline::check_bindings(adapter, &[&slots[..], &[test]].concat()).is_ok();
        if tests_loops {
            loop_limit::add_test(&mut module, slots.len() as u32);
            slots.push(test);
        }
        let code = module.to_words();
        // What the driver keeps is not known. It inlines, as the front end does.
        let _charge = account.overhead(size_of_val(&*code) + lowered.bytes())?;
        let push_bytes = entry.push.as_ref().map_or(0, |block| block.size().next_multiple_of(4).max(4) as u32);
        Ok(VulkanKernel {
            has_barriers: lowered.has_barriers(),
            uses_bus: lowered.uses_bus(),
            takes_addresses,
            tests_loops,
            samplers: lowered.samplers.clone(),
            atomic_images: needs::image_atomics(&entry, &lowered).into_iter().map(|found| found.0).collect(),
            reads_without_format: module.declares(spirv::Capability::StorageImageReadWithoutFormat),
            timing: Timing::new(lowered.invocations()),
            whole: Variant::new(Recipe { code, slots, push_bytes, subgroups }),
            part: OnceLock::new(),
            entry,
            _charge,
        })
    }

    #[cfg(test)]
    pub fn words(&self) -> &[u32] {
        &self.whole.recipe.code
    }

    /// Whether it may write its binding number `index`.
    pub fn writes(&self, index: usize) -> bool {
        self.whole.recipe.slots[index].writes
    }

    pub fn pipeline(&self, gpu: &Gpu) -> Result<Arc<Pipeline>> {
        self.whole.pipeline(gpu)
    }

    /// Takes one more binding: a uniform buffer with a `grid::Part`.
    pub fn part_pipeline(&self, gpu: &Gpu) -> Result<Arc<Pipeline>> {
        let part = self.part.get_or_init(|| {
            let whole = &*self.whole.recipe;
            let mut module = Editor::from_words(&whole.code);
            grid::run_a_part(&mut module, whole.slots.len() as u32, self.entry.workgroup_size, !self.has_barriers);
            let part = Slot { kind: vk::DescriptorType::UNIFORM_BUFFER, writes: false, element: 0 };
            Variant::new(Recipe { code: module.to_words(), slots: [&whole.slots[..], &[part]].concat(), ..*whole })
        });
        part.pipeline(gpu)
    }
}

impl Kernel for VulkanKernel {
    fn has_barriers(&self) -> bool {
        self.has_barriers
    }

    fn uses_bus(&self) -> bool {
        self.uses_bus
    }
}

fn descriptor_type(kind: BindingKind) -> vk::DescriptorType {
    match kind {
        BindingKind::Storage => vk::DescriptorType::STORAGE_BUFFER,
        BindingKind::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
        BindingKind::Sampler => vk::DescriptorType::SAMPLER,
        BindingKind::Combined(_) => vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
        BindingKind::Image(image) => match (image.dimension, image.is_storage) {
            (Dimension::Buffer, true) => vk::DescriptorType::STORAGE_TEXEL_BUFFER,
            (Dimension::Buffer, false) => vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
            (_, true) => vk::DescriptorType::STORAGE_IMAGE,
            (_, false) => vk::DescriptorType::SAMPLED_IMAGE,
        },
    }
}

/// The pipeline that `counts::module` describes.
pub fn counts_pipeline(gpu: &Gpu) -> Result<Arc<Pipeline>> {
    let slots =
        [false, true].map(|writes| Slot { kind: vk::DescriptorType::STORAGE_BUFFER, writes, element: 0 }).into();
    let code = counts::module(gpu.device.adapter.limits.max_compute_work_group_count).to_words();
    gpu.pipelines.get(&Arc::new(Recipe { code, slots, push_bytes: 4, subgroups: Subgroups::default() }))
}
