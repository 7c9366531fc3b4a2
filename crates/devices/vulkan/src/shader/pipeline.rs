//! Pipelines, and the cache of them. Drivers also keep compiled code on disk, under the same modules.

use std::sync::Arc;

use ash::vk::{self, DescriptorType as Kind};
use gpufs_device::{Error, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::needs::check_limit;
use super::refused;
use super::subgroups::Subgroups;
use crate::driver::{Adapter, Logical, exit};

/// Beyond these, the pipelines that were asked for longest ago are forgotten. Kernels keep their own.
const MAX_CACHED: usize = 1024;
const MAX_CACHED_WORDS: usize = 16 << 20;

/// All that a slot can be.
pub const DESCRIPTOR_TYPES: [Kind; 8] = [
    Kind::STORAGE_BUFFER,
    Kind::UNIFORM_BUFFER,
    Kind::STORAGE_IMAGE,
    Kind::SAMPLED_IMAGE,
    Kind::SAMPLER,
    Kind::COMBINED_IMAGE_SAMPLER,
    Kind::STORAGE_TEXEL_BUFFER,
    Kind::UNIFORM_TEXEL_BUFFER,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub kind: vk::DescriptorType,
    pub writes: bool,
    /// Its place in an array of buffers, whose binding is the index of its first slot.
    pub element: u32,
}

/// All that a pipeline is made from.
#[derive(PartialEq, Eq, Hash)]
pub struct Recipe {
    pub code: Vec<u32>,
    /// The bindings of set 0.
    pub slots: Vec<Slot>,
    pub push_bytes: u32,
    pub subgroups: Subgroups,
}

pub struct Pipeline {
    pub device: Arc<Logical>,
    pub recipe: Arc<Recipe>,
    pub handle: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub set_layout: vk::DescriptorSetLayout,
    /// Whether its descriptors go in the command buffer, and not in a set.
    pub pushes_descriptors: bool,
}

impl Pipeline {
    fn new(device: &Arc<Logical>, recipe: &Arc<Recipe>) -> Result<Pipeline> {
        check_bindings(&device.adapter, &recipe.slots)?;
        let _held = exit::hold()?;
        let mut pipeline = Pipeline {
            device: device.clone(),
            recipe: recipe.clone(),
            handle: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layout: vk::DescriptorSetLayout::null(),
            pushes_descriptors: (1..=device.adapter.max_push_descriptors as usize).contains(&recipe.slots.len()),
        };
        device.check("lay out a shader's bindings", pipeline.lay_out())?;
        device.check("compile the shader", pipeline.compile()).map_err(|error| match error {
            Error::Failed(cause) if !device.is_lost() => refused(cause),
            error => error,
        })?;
        Ok(pipeline)
    }

    fn lay_out(&mut self) -> ash::prelude::VkResult<()> {
        let stage = vk::ShaderStageFlags::COMPUTE;
        let mut bindings: Vec<vk::DescriptorSetLayoutBinding> = Vec::new();
        for (index, slot) in (0..).zip(&self.recipe.slots) {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(index).stage_flags(stage);
            match bindings.last_mut() {
                Some(array) if slot.element > 0 => array.descriptor_count += 1,
                _ => bindings.push(binding.descriptor_type(slot.kind).descriptor_count(1)),
            }
        }
        let mut set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        if self.pushes_descriptors {
            set = set.flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
        }
        // SAFETY: the counts are within the device's limits.
        self.set_layout = unsafe { self.device.create_descriptor_set_layout(&set, None) }?;

        let (sets, push) =
            ([self.set_layout], [vk::PushConstantRange::default().stage_flags(stage).size(self.recipe.push_bytes)]);
        let push = if self.recipe.push_bytes > 0 { &push[..] } else { &[] };
        let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(push);
        // SAFETY: the push constants are whole words within the device's limit.
        self.layout = unsafe { self.device.create_pipeline_layout(&layout, None) }?;
        Ok(())
    }

    fn compile(&mut self) -> ash::prelude::VkResult<()> {
        let code = vk::ShaderModuleCreateInfo::default().code(&self.recipe.code);
        let Subgroups { size, full } = self.recipe.subgroups;
        let required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        let mut required = size.map(|lanes| required.required_subgroup_size(lanes));
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
        if let Some(required) = &mut required {
            stage = stage.push_next(required);
        }
        if full {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        // SAFETY: the module has passed the front end and needs only what the device has, the subgroups are ones that
        // may be asked for, and the layout is its own.
        unsafe {
            let module = self.device.create_shader_module(&code, None)?;
            let info =
                vk::ComputePipelineCreateInfo::default().stage(stage.module(module).name(c"main")).layout(self.layout);
            let made = self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            self.device.destroy_shader_module(module, None);
            self.handle = made.map_err(|(_, error)| error)?[0];
        }
        Ok(())
    }
}

pub fn check_bindings(adapter: &Adapter, slots: &[Slot]) -> Result<()> {
    let limits = &adapter.limits;
    let within = |what, kinds: &[Kind], limit| {
        check_limit(adapter, what, slots.iter().filter(|slot| kinds.contains(&slot.kind)).count() as u64, limit)
    };
    let sampled = [Kind::SAMPLED_IMAGE, Kind::COMBINED_IMAGE_SAMPLER, Kind::UNIFORM_TEXEL_BUFFER];
    within("uniform buffers", &[Kind::UNIFORM_BUFFER], limits.max_per_stage_descriptor_uniform_buffers)?;
    within("storage buffers", &[Kind::STORAGE_BUFFER], limits.max_per_stage_descriptor_storage_buffers)?;
    within("sampled images", &sampled, limits.max_per_stage_descriptor_sampled_images)?;
    within(
        "storage images",
        &[Kind::STORAGE_IMAGE, Kind::STORAGE_TEXEL_BUFFER],
        limits.max_per_stage_descriptor_storage_images,
    )?;
    within("samplers", &[Kind::SAMPLER, Kind::COMBINED_IMAGE_SAMPLER], limits.max_per_stage_descriptor_samplers)?;
    within("bindings", &DESCRIPTOR_TYPES, limits.max_per_stage_resources.min(adapter.v11.max_per_set_descriptors))
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: work in flight holds this value. Null handles are ignored.
        unsafe {
            self.device.destroy_pipeline(self.handle, None);
            self.device.destroy_pipeline_layout(self.layout, None);
            self.device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}

pub struct Pipelines {
    device: Arc<Logical>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Each with the value of `requests` when it was last asked for.
    entries: FxHashMap<Arc<Recipe>, (Arc<Pipeline>, u64)>,
    requests: u64,
}

impl Cache {
    fn find(&mut self, recipe: &Recipe) -> Option<Arc<Pipeline>> {
        self.requests += 1;
        let (pipeline, asked) = self.entries.get_mut(recipe)?;
        *asked = self.requests;
        Some(pipeline.clone())
    }

    fn add(&mut self, pipeline: &Arc<Pipeline>) {
        self.entries.insert(pipeline.recipe.clone(), (pipeline.clone(), self.requests));
        while self.entries.len() > MAX_CACHED
            || self.entries.keys().map(|recipe| recipe.code.len()).sum::<usize>() > MAX_CACHED_WORDS
        {
            let oldest = self.entries.values().map(|&(_, asked)| asked).min();
            self.entries.retain(|_, (_, asked)| Some(*asked) != oldest);
        }
    }
}

impl Pipelines {
    pub fn new(device: &Arc<Logical>) -> Pipelines {
        Pipelines { device: device.clone(), cache: Mutex::default() }
    }

    pub fn get(&self, recipe: &Arc<Recipe>) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = self.cache.lock().find(recipe) {
            return Ok(pipeline);
        }
        let pipeline = Arc::new(Pipeline::new(&self.device, recipe)?);
        self.cache.lock().add(&pipeline);
        Ok(pipeline)
    }
}
