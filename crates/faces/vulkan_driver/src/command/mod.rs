//! Command buffers. A command is a packet with its kernargs, but for the little that must wait for the submit.

pub mod blit;
pub mod dispatch;
pub mod image;
pub mod others;
pub mod render_pass;
pub mod transfer;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ash::vk;
use gpufs_library::Batch;
use gpufs_shm::aql::Operation;
use parking_lot::Mutex;

use self::dispatch::{Bound, LateBinding};
use crate::abi::{Handle, LoaderData, Out, Unused, create, items};
use crate::device::Device;
use crate::error::Result;
use crate::findings::Site;
use crate::memory::Memory;
use crate::pipeline::Pipeline;
use crate::pool::Pool;
use crate::query::{QueryCommand, QueryPool};
use crate::uploads::Upload;

pub const PUSH_BYTES: usize = 256;

#[repr(C)]
pub struct CommandBuffer {
    loader: LoaderData,
    pub recording: Mutex<Recording>,
}

/// A reset keeps its memory, so recording the like again allocates nothing.
#[derive(Default)]
pub struct Recording {
    commands: Vec<Command>,
    /// The kernargs of dispatches, and the data of updates.
    bytes: Vec<u8>,
    bound: Bound,
    /// The commands that dispatch a pipeline which is still to be compiled.
    uncompiled: Vec<(usize, Arc<Pipeline>)>,
    /// Those of the commands that copy from host-visible memory to the device's own.
    uploads: Vec<Upload>,
    /// The debug labels that are open, and the outermost first.
    labels: Vec<String>,
    /// On `check`, each dispatch says where it comes from.
    names_sites: bool,
    /// Whether it has a dispatch with no barrier after it.
    may_overlap: bool,
    /// It has a command that cannot run.
    pub has_failed: bool,
}

#[derive(Clone)]
enum Command {
    Packet(Operation, Range<usize>),
    /// Sets an argument of the next packet.
    Late(LateBinding),
    /// The next packet's.
    Site(Site),
    /// The next packet is a dispatch with no barrier between it and the last.
    Overlap,
    Query(Arc<QueryPool>, QueryCommand),
}

/// Command buffers as one queue is to get them.
#[derive(Default)]
pub struct Submission {
    pub batch: Batch,
    /// On `check`: what came before `batch`, cut after each dispatch.
    pub dispatches: VecDeque<(Batch, Site)>,
    /// Memory that the program may free before the commands have been sent.
    pub kept: Vec<Arc<Memory>>,
    /// All the commands of the command buffers that only upload.
    pub uploads: Vec<Upload>,
    /// It waits for something that is still to be submitted.
    pub is_deferred: bool,
    kernargs: Vec<u8>,
}

impl Submission {
    /// How many commands it has.
    pub fn len(&self) -> usize {
        self.dispatches.iter().map(|(batch, _)| batch).chain([&self.batch]).map(Batch::commands).sum()
    }
}

impl Recording {
    fn packet(&mut self, operation: Operation, data: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(data);
        self.commands.push(Command::Packet(operation, start..self.bytes.len()));
    }

    fn reset(&mut self) {
        self.commands.clear();
        self.bytes.clear();
        self.bound.clear();
        self.uncompiled.clear();
        self.uploads.clear();
        self.labels.clear();
        (self.may_overlap, self.has_failed) = (false, false);
    }

    /// `base` is the address of the queue's own room for the first workgroup of a dispatch.
    pub fn submit(&self, submission: &mut Submission, base: u64) {
        let Submission { batch, dispatches, kept, uploads, is_deferred, kernargs } = submission;
        if self.uploads.len() == self.commands.len() {
            uploads.extend_from_slice(&self.uploads);
        }
        let mut prefix = 0;
        for (index, command) in self.commands.iter().enumerate() {
            match command {
                Command::Packet(operation, bytes) if prefix == index => {
                    _ = batch.raw(*operation, &self.bytes[bytes.clone()])
                }
                Command::Packet(operation, bytes) => {
                    kernargs.clear();
                    kernargs.extend_from_slice(&self.bytes[bytes.clone()]);
                    let (mut site, mut overlaps) = (None, false);
                    for command in &self.commands[prefix..index] {
                        match command {
                            Command::Late(late) => late.resolve(kernargs, batch, kept, base),
                            Command::Site(given) => site = Some(given.clone()),
                            Command::Overlap => overlaps = true,
                            _ => {}
                        }
                    }
                    if overlaps {
                        batch.overlap();
                    }
                    batch.raw(*operation, kernargs);
                    dispatches.extend(site.map(|site| (std::mem::take(batch), site)));
                }
                Command::Query(pool, command) => pool.submit(command, batch, *is_deferred),
                Command::Late(_) | Command::Site(_) | Command::Overlap => continue,
            }
            prefix = index + 1;
        }
    }
}

pub fn create_command_pool(_: Unused, _: Unused, _: Unused, out: Out<Handle<Pool<CommandBuffer>>>) -> Result {
    create(out, Pool::default())
}

pub fn reset_command_pool(_: Unused, pool: &Pool<CommandBuffer>, flags: vk::CommandPoolResetFlags) -> Result {
    pool.for_each(|commands| commands.reset(flags.contains(vk::CommandPoolResetFlags::RELEASE_RESOURCES)));
    Ok(())
}

impl CommandBuffer {
    fn reset(&self, releases_memory: bool) {
        let mut recording = self.recording.lock();
        recording.reset();
        if releases_memory {
            *recording = Recording { names_sites: recording.names_sites, ..Recording::default() };
        }
    }
}

pub fn allocate_command_buffers(
    device: &Device,
    info: &vk::CommandBufferAllocateInfo,
    out: *mut Option<Handle<CommandBuffer>>,
) -> Result {
    let recording = || Mutex::new(Recording { names_sites: device.physical.is_checker(), ..Recording::default() });
    // SAFETY: it is the program's handle.
    let pool = unsafe { Handle::<Pool<CommandBuffer>>::of(info.command_pool) };
    pool.allocate(info.command_buffer_count, out, |_| {
        Ok(CommandBuffer { loader: LoaderData::default(), recording: recording() })
    })
}

pub fn begin_command_buffer(commands: &CommandBuffer, _: Unused) -> Result {
    commands.reset(false);
    Ok(())
}

pub fn reset_command_buffer(commands: &CommandBuffer, flags: vk::CommandBufferResetFlags) -> Result {
    commands.reset(flags.contains(vk::CommandBufferResetFlags::RELEASE_RESOURCES));
    Ok(())
}

pub fn end_command_buffer(commands: &CommandBuffer) -> Result {
    let mut recording = commands.recording.lock();
    if recording.has_failed {
        return Err(vk::Result::ERROR_UNKNOWN);
    }
    recording.compile_pipelines().inspect_err(|_| recording.has_failed = true)
}

pub fn cmd_execute_commands(commands: &CommandBuffer, count: u32, secondaries: *const &CommandBuffer) {
    let primary = &mut *commands.recording.lock();
    primary.may_overlap = false;
    // SAFETY: it is the program's counted array.
    for secondary in unsafe { items(secondaries, count) } {
        let secondary = secondary.recording.lock();
        primary.has_failed |= secondary.has_failed;
        for command in &secondary.commands {
            match command {
                Command::Packet(operation, bytes) => primary.packet(*operation, &secondary.bytes[bytes.clone()]),
                Command::Site(site) => primary.commands.push(Command::Site(site.within(&primary.labels))),
                other => primary.commands.push(other.clone()),
            }
        }
    }
}
