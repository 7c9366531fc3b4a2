//! The heaps: how much memory a program may allocate, and has.

use std::sync::atomic::AtomicU64;

use gpufs_library::{Device, Result};

pub struct Heap {
    pub bytes: u64,
    pub used: AtomicU64,
}

/// The device's, and then the host's if that is other memory. Each is no larger than the user's limit.
pub fn of(device: &Device, is_remote: bool) -> Result<Vec<Heap>> {
    let limit = |key| {
        Result::Ok(device.info(key)?.and_then(|bytes| bytes.parse::<u64>().ok()).filter(|&bytes| bytes < u64::MAX))
    };
    let (allowed, here) = (limit("max_memory_bytes")?, gpufs_limits::Machine::measure().memory_bytes);
    let host = allowed.map_or(here, |allowed| allowed.min(here));
    let sizes = match device.capabilities().own_memory_bytes() {
        Some(own) => vec![limit("max_gpu_memory_bytes")?.map_or(own, |allowed| allowed.min(own)), host],
        // This machine's memory says nothing of another's.
        None => vec![allowed.filter(|_| is_remote).unwrap_or(host)],
    };
    Ok(sizes.into_iter().map(|bytes| Heap { bytes, used: AtomicU64::new(0) }).collect())
}
