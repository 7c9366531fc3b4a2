//! From a user's module to the one that the driver gets, and its pipeline.

mod builder;
mod counts;
mod extract;
mod guard;
mod leftovers;
mod needs;
mod pipeline;
mod words;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use ash::vk;
use gpufs_compiler::{front, ir};
use gpufs_device::{Account, Charge, Compiled, Error, Kernel, Order, Result, unwind};
use gpufs_spirv::{BindingKind, EntryPoint, Module, Program};
pub use needs::capability_names;
use parking_lot::Mutex;
pub use pipeline::{Pipeline, Pipelines};
use pipeline::{Recipe, Slot};
use words::Words;

use crate::driver::Adapter;
use crate::gpu::{Gpu, Seat};

fn refused(cause: impl ToString) -> Error {
    Error::Refused(cause.to_string())
}

pub fn compile(seat: &Seat, account: &Account, order: &Order) -> Result<Compiled> {
    let Order { spirv, specialization, .. } = order;
    unwind::on_deep_stack(|| {
        let program = Module::parse(spirv).and_then(|module| module.specialize(specialization)).map_err(refused)?;
        let words = Words::parse(spirv);
        let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
        for (index, entry) in program.interface().entries.iter().enumerate() {
            let gpu = seat.gpu()?;
            let start = Instant::now();
            let kernel = VulkanKernel::new(&seat.adapter, account, &words, &program, index)?;
            kernel.whole.pipeline(&gpu)?;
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
    whole: Variant,
    /// Made when a grid first ends inside a workgroup.
    guarded: OnceLock<Variant>,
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
        words: &Words,
        program: &Program,
        index: usize,
    ) -> Result<VulkanKernel> {
        let subgroup_size = adapter.v11.subgroup_size.clamp(1, 64).next_power_of_two();
        let lowered = front::lower(program, index, subgroup_size).map_err(refused)?;
        let entry = program.interface().entries[index].clone();
        let mut module = extract::entry_point(words, program, index)?;
        needs::substitute(adapter, &mut module);
        needs::check(adapter, &module, &entry, &lowered)?;
        leftovers::hide(adapter, account, &mut module)?;
        let code = module.assemble();
        // What the driver keeps is not known. It inlines, as the front end does.
        let _charge = account.overhead(size_of_val(&*code) + lowered.bytes())?;
        let slots = entry.bindings.iter().map(|binding| Slot {
            kind: descriptor_type(binding.kind),
            writes: binding.writable,
            element: binding.place().2,
        });
        let push_bytes = entry.push.as_ref().map_or(0, |block| block.size().next_multiple_of(4).max(4) as u32);
        Ok(VulkanKernel {
            has_barriers: ir::contains(&lowered.body, &|stmt| matches!(stmt, ir::Stmt::Barrier)),
            whole: Variant::new(Recipe { code, slots: slots.collect(), push_bytes }),
            guarded: OnceLock::new(),
            entry,
            _charge,
        })
    }

    pub fn pipeline(&self, gpu: &Gpu) -> Result<Arc<Pipeline>> {
        self.whole.pipeline(gpu)
    }

    /// Takes one more binding: a uniform buffer with three `u32` counts of work-items. Items beyond them do nothing.
    pub fn guarded_pipeline(&self, gpu: &Gpu) -> Result<Arc<Pipeline>> {
        if self.has_barriers {
            return Err(refused("a shader with barriers cannot run a partial workgroup"));
        }
        let guarded = self.guarded.get_or_init(|| {
            let Recipe { code, slots, push_bytes } = &*self.whole.recipe;
            let code = guard::guarded(Words::from_native(code), slots.len() as u32).assemble();
            let grid = Slot { kind: vk::DescriptorType::UNIFORM_BUFFER, writes: false, element: 0 };
            Variant::new(Recipe { code, slots: [slots, &[grid][..]].concat(), push_bytes: *push_bytes })
        });
        guarded.pipeline(gpu)
    }
}

impl Kernel for VulkanKernel {
    fn has_barriers(&self) -> bool {
        self.has_barriers
    }
}

fn descriptor_type(kind: BindingKind) -> vk::DescriptorType {
    match kind {
        BindingKind::Storage => vk::DescriptorType::STORAGE_BUFFER,
        BindingKind::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
    }
}

/// The pipeline that `counts::module` describes.
pub fn counts_pipeline(gpu: &Gpu) -> Result<Arc<Pipeline>> {
    let slots =
        [false, true].map(|writes| Slot { kind: vk::DescriptorType::STORAGE_BUFFER, writes, element: 0 }).into();
    let code = counts::module(gpu.device.adapter.limits.max_compute_work_group_count).assemble();
    gpu.pipelines.get(&Arc::new(Recipe { code, slots, push_bytes: 4 }))
}
