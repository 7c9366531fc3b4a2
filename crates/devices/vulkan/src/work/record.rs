//! Writing steps into a command buffer, with no barrier and no binding that is not needed.

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, DescriptorType as Kind, PipelineStageFlags as Stage};

use super::hazards::Hazards;
use super::objects::SubmitObjects;
use super::{Counts, Launch, Opaque, Step, Transfer};
use crate::image::{GpuImage, View};
use crate::memory::Span;

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;
const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

/// The objects must not be in flight, and the steps must outlive the submit.
pub fn record(objects: &mut SubmitObjects, family: u32, steps: &[Step]) -> VkResult<()> {
    let survey = Survey::of(steps);
    objects.begin(survey.descriptors_in_sets)?;
    let mut recorder = Recorder { objects, bound: None };
    let own = if recorder.objects.device.families.len() > 1 { vk::QUEUE_FAMILY_IGNORED } else { family };
    recorder.hand_over(&survey.shared, vk::QUEUE_FAMILY_EXTERNAL, own);
    let mut hazards = Hazards::default();
    for step in steps {
        if hazards.needs_barrier(step) {
            recorder.barrier(survey.stages, survey.stages);
        }
        recorder.step(step)?;
    }
    // For the next submit on this queue, and for the host.
    recorder.barrier(survey.stages, Stage::ALL_COMMANDS | Stage::HOST);
    recorder.hand_over(&survey.shared, own, vk::QUEUE_FAMILY_EXTERNAL);
    // SAFETY: it has been begun.
    unsafe { objects.device.end_command_buffer(objects.commands) }
}

/// What must be known before the first step is recorded.
#[derive(Default)]
struct Survey {
    stages: Stage,
    descriptors_in_sets: u32,
    /// The buffers that another device or program may use too.
    shared: Vec<vk::Buffer>,
}

impl Survey {
    fn of(steps: &[Step]) -> Survey {
        let mut survey = Survey::default();
        for step in steps {
            survey.stages |= match step {
                Step::Dispatch(Launch { counts: Counts::Direct(_), .. }) => Stage::COMPUTE_SHADER,
                Step::Dispatch(_) => Stage::COMPUTE_SHADER | Stage::DRAW_INDIRECT,
                Step::Copy { .. } | Step::Fill { .. } | Step::Prepare(_) | Step::Upload(_) | Step::Download(_) => {
                    Stage::TRANSFER
                }
                Step::Tick => Stage::empty(),
            };
            if let Step::Dispatch(launch) = step
                && !launch.pipeline.pushes_descriptors
            {
                survey.descriptors_in_sets += launch.bindings.len() as u32;
            }
            step.each_access(|span, _| {
                survey.shared.extend(span.storage.is_shared().then(|| span.storage.buffer.handle))
            });
        }
        survey.shared.sort_unstable();
        survey.shared.dedup();
        survey
    }
}

struct Recorder<'a> {
    objects: &'a mut SubmitObjects,
    /// The last dispatch, whose pipeline, descriptors and push constants are still set.
    bound: Option<&'a Launch>,
}

impl<'a> Recorder<'a> {
    fn step(&mut self, step: &'a Step) -> VkResult<()> {
        let SubmitObjects { ref device, commands, .. } = *self.objects;
        match step {
            Step::Dispatch(launch) => self.dispatch(launch)?,
            Step::Copy { from, to } => {
                let region = vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: to.len };
                // SAFETY: the spans lie in their buffers, and do not overlap.
                unsafe {
                    device.cmd_copy_buffer(commands, from.storage.buffer.handle, to.storage.buffer.handle, &[region])
                };
            }
            // SAFETY: the span is whole words of its buffer.
            Step::Fill { to, word } => unsafe {
                device.cmd_fill_buffer(commands, to.storage.buffer.handle, to.offset, to.len, *word);
            },
            Step::Prepare(image) => self.prepare(image),
            Step::Upload(copy) => {
                self.prepare(&copy.image);
                let (buffer, image) = (copy.span.storage.buffer.handle, copy.image.handle);
                // SAFETY: the span holds every level of the image, at offsets that are whole texels.
                unsafe { device.cmd_copy_buffer_to_image(commands, buffer, image, GENERAL, &regions(copy)) };
            }
            // SAFETY: as for an upload, which came before it.
            Step::Download(copy) => unsafe {
                device.cmd_copy_image_to_buffer(
                    commands,
                    copy.image.handle,
                    GENERAL,
                    copy.span.storage.buffer.handle,
                    &regions(copy),
                );
            },
            Step::Tick if self.objects.has_clock() => {
                // SAFETY: the query has been reset, and a plan has no more ticks than the pool.
                unsafe {
                    device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, self.objects.clock, self.objects.ticks)
                };
                self.objects.ticks += 1;
            }
            Step::Tick => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, launch: &'a Launch) -> VkResult<()> {
        let SubmitObjects { ref device, commands, .. } = *self.objects;
        let pipeline = &launch.pipeline;
        let last = self.bound.replace(launch).filter(|last| last.pipeline.handle == pipeline.handle);
        // SAFETY: the push constants and the counts were fitted to the pipeline and the device when they were planned.
        unsafe {
            if last.is_none() {
                device.cmd_bind_pipeline(commands, COMPUTE, pipeline.handle);
            }
            if !launch.bindings.is_empty()
                && last.is_none_or(|last| last.bindings != launch.bindings || !launch.opaque.is_empty())
            {
                self.bind(launch)?;
            }
            if !launch.push.is_empty() && last.is_none_or(|last| last.push != launch.push) {
                device.cmd_push_constants(commands, pipeline.layout, vk::ShaderStageFlags::COMPUTE, 0, &launch.push);
            }
            match launch.counts {
                Counts::Direct([x, y, z]) => device.cmd_dispatch(commands, x, y, z),
                Counts::Indirect(ref span) => {
                    device.cmd_dispatch_indirect(commands, span.storage.buffer.handle, span.offset)
                }
            }
        }
        Ok(())
    }

    fn bind(&self, launch: &Launch) -> VkResult<()> {
        let SubmitObjects { ref device, commands, descriptors, .. } = *self.objects;
        let pipeline = &launch.pipeline;
        let set = if pipeline.pushes_descriptors {
            vk::DescriptorSet::null()
        } else {
            let layouts = [pipeline.set_layout];
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(descriptors).set_layouts(&layouts);
            // SAFETY: the pool belongs to these objects alone.
            unsafe { device.allocate_descriptor_sets(&info)?[0] }
        };
        let buffers: Vec<_> = launch.bindings.iter().map(|span| describe(span.as_ref())).collect();
        let images = Vec::from_iter(launch.opaque.iter().map(|Opaque { view, sampler }| vk::DescriptorImageInfo {
            sampler: sampler.as_ref().map_or(vk::Sampler::null(), |sampler| sampler.handle),
            image_view: if let Some(View::Image(handle, _)) = view { *handle } else { vk::ImageView::null() },
            image_layout: GENERAL,
        }));
        let texels = launch
            .opaque
            .iter()
            .map(|it| if let Some(View::Texels(handle, _)) = it.view { handle } else { vk::BufferView::null() });
        let texels = Vec::from_iter(texels);
        // An array is written whole: Mesa 22's lavapipe pushes every write to element 0.
        let mut binding = 0;
        let writes = pipeline.recipe.slots.chunk_by(|_, next| next.element > 0).map(|array| {
            let first = binding;
            binding += array.len();
            let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(first as u32);
            let write = write.descriptor_type(array[0].kind);
            match array[0].kind {
                Kind::STORAGE_BUFFER | Kind::UNIFORM_BUFFER => write.buffer_info(&buffers[first..binding]),
                Kind::STORAGE_TEXEL_BUFFER | Kind::UNIFORM_TEXEL_BUFFER => {
                    write.texel_buffer_view(&texels[first..binding])
                }
                _ => write.image_info(&images[first..binding]),
            }
        });
        let writes: Vec<_> = writes.collect();
        // SAFETY: there is one write for each binding of the layout, with an offset and a length that were checked.
        unsafe {
            if pipeline.pushes_descriptors {
                device.push_descriptor.cmd_push_descriptor_set(commands, COMPUTE, pipeline.layout, 0, &writes);
            } else {
                device.update_descriptor_sets(&writes, &[]);
                device.cmd_bind_descriptor_sets(commands, COMPUTE, pipeline.layout, 0, &[set], &[]);
            }
        }
        Ok(())
    }

    /// A copy loses its contents.
    fn prepare(&self, image: &GpuImage) {
        let (all, ignored) = (Stage::ALL_COMMANDS, vk::QUEUE_FAMILY_IGNORED);
        let barrier = vk::ImageMemoryBarrier::default().image(image.handle).subresource_range(image.whole());
        let barrier = barrier.old_layout(image.first_layout).new_layout(GENERAL);
        let barrier = barrier.src_queue_family_index(ignored).dst_queue_family_index(ignored);
        let barrier = barrier.src_access_mask(Access::MEMORY_WRITE).dst_access_mask(accesses(all));
        let SubmitObjects { ref device, commands, .. } = *self.objects;
        // SAFETY: the step holds the image, which has its memory.
        unsafe { device.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &[barrier]) };
    }

    fn barrier(&self, before: Stage, after: Stage) {
        let barrier =
            vk::MemoryBarrier::default().src_access_mask(accesses(before) & WRITES).dst_access_mask(accesses(after));
        let SubmitObjects { ref device, commands, .. } = *self.objects;
        // SAFETY: the stages are ones that the queue has just been given work for, or that every queue has.
        unsafe { device.cmd_pipeline_barrier(commands, before, after, Default::default(), &[barrier], &[], &[]) };
    }

    /// Vulkan wants memory that other devices use to be taken from them, and given back.
    fn hand_over(&self, buffers: &[vk::Buffer], from: u32, to: u32) {
        if buffers.is_empty() {
            return;
        }
        let all = Stage::ALL_COMMANDS;
        let barrier = vk::BufferMemoryBarrier::default().src_queue_family_index(from).dst_queue_family_index(to);
        let barrier = barrier.src_access_mask(Access::MEMORY_WRITE).dst_access_mask(accesses(all)).size(vk::WHOLE_SIZE);
        let barriers: Vec<_> = buffers.iter().map(|&buffer| barrier.buffer(buffer)).collect();
        let SubmitObjects { ref device, commands, .. } = *self.objects;
        // SAFETY: the buffers are the steps'.
        unsafe { device.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &barriers, &[]) };
    }
}

const WRITES: Access = Access::from_raw(Access::SHADER_WRITE.as_raw() | Access::TRANSFER_WRITE.as_raw());

/// All that these stages may do to a buffer.
fn accesses(stages: Stage) -> Access {
    let table = [
        (Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE | Access::UNIFORM_READ),
        (Stage::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ),
        (Stage::TRANSFER, Access::TRANSFER_READ | Access::TRANSFER_WRITE),
        (Stage::HOST, Access::HOST_READ | Access::HOST_WRITE),
        (Stage::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE),
    ];
    table.into_iter().filter(|&(stage, _)| stages.contains(stage)).fold(Access::empty(), |all, (_, more)| all | more)
}

fn regions(Transfer { span, image, offsets, .. }: &Transfer) -> Vec<vk::BufferImageCopy> {
    let vk::ImageSubresourceRange { aspect_mask, layer_count, .. } = image.whole();
    let region = |(mip_level, offset)| {
        let [width, height, depth] = image.shape.texture.level_size(mip_level);
        vk::BufferImageCopy {
            buffer_offset: span.offset + offset,
            image_subresource: vk::ImageSubresourceLayers { aspect_mask, mip_level, base_array_layer: 0, layer_count },
            image_extent: vk::Extent3D { width, height, depth },
            ..Default::default()
        }
    };
    (0..).zip(offsets).map(region).collect()
}

fn describe(span: Option<&Span>) -> vk::DescriptorBufferInfo {
    let (buffer, offset, range) = span
        .map_or((vk::Buffer::null(), 0, vk::WHOLE_SIZE), |span| (span.storage.buffer.handle, span.offset, span.len));
    vk::DescriptorBufferInfo { buffer, offset, range }
}
