//! Dispatches, and the state that they read: the pipeline, descriptors and push constants.

use std::ffi::c_void;
use std::sync::Arc;

use ash::vk;
use gpufs_library::Batch;
use gpufs_shm::aql::Operation;

use super::{Command, CommandBuffer, PUSH_BYTES, Recording};
use crate::abi::{Handle, Unused, items};
use crate::descriptor::layout::PipelineLayout;
use crate::descriptor::update::{Target, Template};
use crate::descriptor::{Descriptor, MAX_SETS, Set};
use crate::error::say;
use crate::findings::Site;
use crate::memory::{Buffer, Memory};
use crate::pipeline::{Opaque, Pipeline, Source, compile_all};

/// A binding's address and size, in kernargs.
pub const BINDING_BYTES: usize = 16;
const OPAQUE_BYTES: usize = gpufs_texture::Descriptor::BYTES;
const BASE_BYTES: u64 = size_of::<[u32; 3]>() as u64;

#[derive(Default)]
pub struct Bound {
    pipeline: Option<Arc<Pipeline>>,
    sets: [BoundSet; MAX_SETS],
    /// As far as any has been pushed.
    push: Vec<u8>,
}

/// A set with its dynamic offsets, or else pushed descriptors.
#[derive(Default)]
struct BoundSet {
    set: Option<Arc<Set>>,
    offsets: Vec<u32>,
    pushed: Vec<Descriptor>,
}

/// An argument that is known only at the submit.
#[derive(Clone)]
pub struct LateBinding {
    argument: usize,
    source: LateSource,
    /// For an image or a sampler: where in the kernargs its descriptor is.
    opaque: Option<(usize, Opaque)>,
}

#[derive(Clone)]
enum LateSource {
    Descriptor { set: Arc<Set>, index: usize, offset: u32 },
    Base([u32; 3]),
}

pub fn binding(address: u64, size: u64) -> [u8; BINDING_BYTES] {
    (u128::from(size) << 64 | u128::from(address)).to_le_bytes()
}

fn binding_of(descriptor: Option<&Descriptor>, offset: u32) -> [u8; BINDING_BYTES] {
    match descriptor.and_then(|it| Some((it, it.room.checked_sub(offset.into()).filter(|&room| room > 0)?))) {
        Some((descriptor, room)) => binding(descriptor.address + u64::from(offset), descriptor.size.min(room)),
        None => binding(0, 0),
    }
}

fn descriptor_of(descriptor: Option<&Descriptor>, opaque: &Opaque) -> [u8; OPAQUE_BYTES] {
    let (image, sampler) =
        descriptor.map_or((None, None), |it| (it.image.as_deref().copied(), it.sampler.as_deref().copied()));
    gpufs_texture::Descriptor { image, sampler: opaque.sampler.or(sampler).unwrap_or_default() }.to_bytes()
}

impl LateBinding {
    pub fn resolve(&self, kernargs: &mut [u8], batch: &mut Batch, kept: &mut Vec<Arc<Memory>>, base: u64) {
        kernargs.as_chunks_mut().0[self.argument] = match &self.source {
            LateSource::Base(first) => {
                batch.raw(
                    Operation::Copy { destination: base, source: 0, size: BASE_BYTES },
                    first.map(u32::to_le_bytes).as_flattened(),
                );
                binding(base, BASE_BYTES)
            }
            LateSource::Descriptor { set, index, offset } => {
                // The program may free what the shader does not really use, and a packet may name no such thing.
                let keep = |descriptor: &&Descriptor| match &descriptor.memory {
                    Some(memory) => {
                        memory.upgrade().inspect(|it| batch.keep(&it.bytes)).map(|it| kept.push(it)).is_some()
                    }
                    None => true,
                };
                let descriptors = set.descriptors.lock();
                let descriptor = descriptors.get(*index).filter(keep);
                if let Some((at, opaque)) = &self.opaque {
                    kernargs[*at..][..OPAQUE_BYTES].copy_from_slice(&descriptor_of(descriptor, opaque));
                }
                binding_of(descriptor, *offset)
            }
        };
    }
}

impl Bound {
    pub fn clear(&mut self) {
        self.pipeline = None;
        self.push.clear();
        for bound in &mut self.sets {
            bound.set = None;
            bound.pushed.clear();
        }
    }
}

impl Recording {
    fn dispatch(&mut self, base: [u32; 3], operation: impl FnOnce(&Pipeline, u64) -> Option<Operation>) {
        let Self { commands, bytes, bound, labels, uncompiled, may_overlap, .. } = self;
        let handle = bound.pipeline.as_ref().and_then(|it| it.code.handle());
        let Some((pipeline, operation)) =
            bound.pipeline.as_ref().and_then(|it| Some((it, operation(it, handle.unwrap_or(0))?)))
        else {
            self.has_failed = true;
            return say("a dispatch has no pipeline, or more workgroups than maxComputeWorkGroupCount");
        };
        let start = bytes.len();
        for (argument, &source) in pipeline.sources.iter().enumerate() {
            let mut late = |source| {
                let index = pipeline.opaque.binary_search_by_key(&argument, |opaque| opaque.argument).ok();
                let opaque = index.map(|index| {
                    (pipeline.sources.len() * BINDING_BYTES + index * OPAQUE_BYTES, pipeline.opaque[index])
                });
                commands.push(Command::Late(LateBinding { argument, source, opaque }));
                binding(0, 0)
            };
            bytes.extend(match source {
                Source::Null => binding(0, 0),
                Source::Base => late(LateSource::Base(base)),
                Source::Descriptor { set, index, dynamic, is_late } => {
                    let BoundSet { set, offsets, pushed } = &bound.sets[set];
                    let offset = dynamic.and_then(|dynamic| offsets.get(dynamic)).copied().unwrap_or(0);
                    match set {
                        Some(set) if is_late => late(LateSource::Descriptor { set: set.clone(), index, offset }),
                        Some(set) => binding_of(set.descriptors.lock().get(index), offset),
                        None => binding_of(pushed.get(index), 0),
                    }
                }
            });
        }
        for opaque in &pipeline.opaque {
            bytes.extend(match pipeline.sources[opaque.argument] {
                Source::Descriptor { set, index, .. } => match &bound.sets[set] {
                    BoundSet { set: Some(set), .. } => descriptor_of(set.descriptors.lock().get(index), opaque),
                    BoundSet { pushed, .. } => descriptor_of(pushed.get(index), opaque),
                },
                Source::Null | Source::Base => descriptor_of(None, opaque),
            });
        }
        let end = bytes.len() + pipeline.push_bytes;
        bytes.extend_from_slice(&bound.push);
        bytes.resize(end, 0);
        if self.names_sites {
            commands.push(Command::Site(Site::new(pipeline.clone()).within(labels)));
        }
        commands.extend(std::mem::replace(may_overlap, true).then_some(Command::Overlap));
        uncompiled.extend(handle.is_none().then(|| (commands.len(), pipeline.clone())));
        commands.push(Command::Packet(operation, start..end));
    }

    /// Compiles the pipelines that were not when they were dispatched, and names them in their packets.
    pub(super) fn compile_pipelines(&mut self) -> crate::error::Result {
        if !self.uncompiled.is_empty() {
            compile_all(self.uncompiled.iter().map(|(_, pipeline)| pipeline).collect())?;
        }
        for (index, pipeline) in self.uncompiled.drain(..) {
            if let Command::Packet(Operation::Dispatch { kernel, .. } | Operation::DispatchIndirect { kernel, .. }, _) =
                &mut self.commands[index]
            {
                *kernel = pipeline.code.handle().expect("it was just compiled");
            }
        }
        Ok(())
    }

    fn push_descriptors(&mut self, layout: &PipelineLayout, set: u32, write: impl FnOnce(&mut Target)) {
        let (bound, layout) = (&mut self.bound.sets[set as usize], layout.sets[set as usize].as_ref());
        let Some(layout) = layout else { return };
        bound.set = None;
        bound.pushed.resize(layout.descriptors(0), Descriptor::default());
        write(&mut Target { layout, descriptors: &mut bound.pushed, inline: None });
    }
}

pub fn cmd_bind_pipeline(commands: &CommandBuffer, _: vk::PipelineBindPoint, pipeline: Handle<Pipeline>) {
    commands.recording.lock().bound.pipeline = Some(pipeline.share());
}

#[expect(clippy::too_many_arguments, reason = "they are Vulkan's")]
pub fn cmd_bind_descriptor_sets(
    commands: &CommandBuffer,
    point: vk::PipelineBindPoint,
    _layout: Unused,
    first: u32,
    count: u32,
    sets: *const Option<Handle<Set>>,
    offset_count: u32,
    offsets: *const u32,
) {
    // SAFETY: these are the program's counted arrays.
    let (sets, mut offsets) = unsafe { (items(sets, count), items(offsets, offset_count).iter()) };
    if point == vk::PipelineBindPoint::COMPUTE {
        for (bound, set) in commands.recording.lock().bound.sets.iter_mut().skip(first as usize).zip(sets) {
            bound.set = set.map(Handle::share);
            bound.pushed.clear();
            bound.offsets.clear();
            bound.offsets.extend(offsets.by_ref().take(set.map_or(0, |set| set.layout.dynamic_count)));
        }
    }
}

pub fn cmd_push_descriptor_set(
    commands: &CommandBuffer,
    _: vk::PipelineBindPoint,
    layout: &PipelineLayout,
    set: u32,
    count: u32,
    writes: *const vk::WriteDescriptorSet,
) {
    // SAFETY: it is the program's counted array.
    let writes = unsafe { items(writes, count) };
    commands
        .recording
        .lock()
        .push_descriptors(layout, set, |target| writes.iter().for_each(|write| target.write(write)));
}

pub fn cmd_push_descriptor_set_with_template(
    commands: &CommandBuffer,
    template: &Template,
    layout: &PipelineLayout,
    set: u32,
    data: *const c_void,
) {
    commands.recording.lock().push_descriptors(layout, set, |target| target.apply(template, data));
}

pub fn cmd_push_constants(
    commands: &CommandBuffer,
    _layout: Unused,
    stages: vk::ShaderStageFlags,
    offset: u32,
    size: u32,
    values: *const u8,
) {
    let (recording, range) = (&mut *commands.recording.lock(), offset as usize..offset as usize + size as usize);
    if range.end > PUSH_BYTES {
        recording.has_failed = true;
        say(format_args!("vkCmdPushConstants: bytes {range:?} pass maxPushConstantsSize, which is {PUSH_BYTES}"));
    } else if stages.contains(vk::ShaderStageFlags::COMPUTE) {
        let push = &mut recording.bound.push;
        push.resize(push.len().max(range.end), 0);
        // SAFETY: the program gives that many bytes.
        push[range].copy_from_slice(unsafe { items(values, size) });
    }
}

pub fn cmd_dispatch(commands: &CommandBuffer, x: u32, y: u32, z: u32) {
    cmd_dispatch_base(commands, 0, 0, 0, x, y, z);
}

pub fn cmd_dispatch_base(commands: &CommandBuffer, base_x: u32, base_y: u32, base_z: u32, x: u32, y: u32, z: u32) {
    if [x, y, z].contains(&0) {
        return;
    }
    commands.recording.lock().dispatch([base_x, base_y, base_z], |Pipeline { workgroup, .. }, kernel| {
        let items = |groups: u32, axis: usize| groups.checked_mul(workgroup[axis].into());
        Some(Operation::dispatch(kernel, 0, *workgroup, [items(x, 0)?, items(y, 1)?, items(z, 2)?]))
    });
}

pub fn cmd_dispatch_indirect(commands: &CommandBuffer, buffer: &Buffer, offset: u64) {
    commands.recording.lock().dispatch([0; 3], |_, kernel| {
        Some(Operation::DispatchIndirect { counts: buffer.address(offset), kernel, kernarg: 0 })
    });
}
