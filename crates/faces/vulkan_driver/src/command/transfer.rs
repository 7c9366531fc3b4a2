//! Copies, fills and updates of buffers.

use ash::vk;
use gpufs_shm::aql::Operation;

use super::CommandBuffer;
use crate::abi::{Handle, items};
use crate::memory::Buffer;
use crate::uploads::Upload;

fn copy(commands: &CommandBuffer, from: &Buffer, to: &Buffer, regions: impl Iterator<Item = [u64; 3]>) {
    let mut recording = commands.recording.lock();
    let is_upload = from.is_host_visible() == Some(true) && to.is_host_visible() == Some(false);
    for [source, destination, size] in regions {
        let (source, destination, size) = (
            from.address(source),
            to.address(destination),
            from.extent(source, size).min(to.extent(destination, size)),
        );
        if size > 0 && source != destination {
            recording.packet(Operation::Copy { destination, source, size }, &[]);
            let upload = || Upload { from: from.memory(), source, to: to.memory(), destination, size };
            recording.uploads.extend(is_upload.then(upload));
        }
    }
}

pub fn cmd_copy_buffer(
    commands: &CommandBuffer,
    from: &Buffer,
    to: &Buffer,
    count: u32,
    regions: *const vk::BufferCopy,
) {
    // SAFETY: it is the program's counted array.
    let regions = unsafe { items(regions, count) };
    copy(commands, from, to, regions.iter().map(|region| [region.src_offset, region.dst_offset, region.size]));
}

pub fn cmd_copy_buffer2(commands: &CommandBuffer, info: &vk::CopyBufferInfo2) {
    // SAFETY: these are the program's handles and counted array.
    let (from, to, regions) =
        unsafe { (Handle::of(info.src_buffer), Handle::of(info.dst_buffer), items(info.p_regions, info.region_count)) };
    copy(commands, &from, &to, regions.iter().map(|region| [region.src_offset, region.dst_offset, region.size]));
}

pub fn cmd_fill_buffer(commands: &CommandBuffer, buffer: &Buffer, offset: u64, size: u64, pattern: u32) {
    let (destination, size) = (buffer.address(offset), buffer.extent(offset, size) & !3);
    if size > 0 {
        commands.recording.lock().packet(Operation::Fill { destination, pattern, size }, &[]);
    }
}

pub fn cmd_update_buffer(commands: &CommandBuffer, buffer: &Buffer, offset: u64, size: u64, data: *const u8) {
    const PIECE_BYTES: usize = 64 << 10;
    // SAFETY: the program gives that many bytes.
    let data = unsafe { items(data, buffer.extent(offset, size) as u32) };
    for (piece, destination) in data.chunks(PIECE_BYTES).zip((buffer.address(offset)..).step_by(PIECE_BYTES)) {
        commands.recording.lock().packet(Operation::Copy { destination, source: 0, size: piece.len() as u64 }, piece);
    }
}
