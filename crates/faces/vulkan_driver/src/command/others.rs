//! Barriers, events, queries and labels in a command buffer.

use ash::vk;

use super::{Command, CommandBuffer};
use crate::abi::{Handle, items, text};
use crate::memory::Buffer;
use crate::query::{QueryCommand, QueryPool};
use crate::sync::Signal;

/// Whatever its stages and its resources, the next dispatch waits for each earlier command whose memory it may touch.
pub fn cmd_pipeline_barrier(commands: &CommandBuffer) {
    commands.recording.lock().may_overlap = false;
}

pub fn cmd_set_event(commands: &CommandBuffer, event: &Signal) {
    commands.recording.lock().packet(event.set_packet(1), &[]);
}

pub fn cmd_reset_event(commands: &CommandBuffer, event: &Signal) {
    commands.recording.lock().packet(event.set_packet(0), &[]);
}

pub fn cmd_wait_events(commands: &CommandBuffer, count: u32, events: *const &Signal) {
    cmd_pipeline_barrier(commands);
    // SAFETY: it is the program's counted array.
    unsafe { items(events, count) }
        .iter()
        .for_each(|event| commands.recording.lock().packet(event.wait_packet(1), &[]));
}

fn query(commands: &CommandBuffer, pool: Handle<QueryPool>, command: QueryCommand) {
    commands.recording.lock().commands.push(Command::Query(pool.share(), command));
}

pub fn cmd_reset_query_pool(commands: &CommandBuffer, pool: Handle<QueryPool>, first: u32, count: u32) {
    query(commands, pool, QueryCommand::Reset(first..first + count));
}

pub fn cmd_write_timestamp(commands: &CommandBuffer, _: vk::PipelineStageFlags, pool: Handle<QueryPool>, index: u32) {
    query(commands, pool, QueryCommand::Timestamp(index));
}

pub fn cmd_write_timestamp2(commands: &CommandBuffer, _: vk::PipelineStageFlags2, pool: Handle<QueryPool>, index: u32) {
    query(commands, pool, QueryCommand::Timestamp(index));
}

#[expect(clippy::too_many_arguments, reason = "they are Vulkan's")]
pub fn cmd_copy_query_pool_results(
    commands: &CommandBuffer,
    pool: Handle<QueryPool>,
    first: u32,
    count: u32,
    buffer: &Buffer,
    offset: u64,
    stride: u64,
    flags: vk::QueryResultFlags,
) {
    query(
        commands,
        pool,
        QueryCommand::Copy { queries: first..first + count, destination: buffer.address(offset), stride, flags },
    );
}

pub fn cmd_begin_debug_utils_label(commands: &CommandBuffer, label: &vk::DebugUtilsLabelEXT) {
    let mut recording = commands.recording.lock();
    if recording.names_sites {
        // SAFETY: it is the program's text.
        recording.labels.push(unsafe { text(label.p_label_name) });
    }
}

pub fn cmd_end_debug_utils_label(commands: &CommandBuffer) {
    commands.recording.lock().labels.pop();
}
