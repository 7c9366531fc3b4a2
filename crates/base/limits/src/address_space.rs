//! The address space that `ulimit -v` and `ulimit -d` leave this process.
//!
//! Stacks and heaps take much of it and little memory, so they are sized generously unless it is limited.

use std::fs;
use std::sync::{Arc, LazyLock};

use gpufs_shm::Cancel;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::semaphore::Semaphore;

const MAX_STACK_BYTES: u64 = 256 << 20;
/// Enough for the deepest nesting that a shader may have.
const MIN_STACK_BYTES: u64 = 8 << 20;
/// A compile of the largest shader, with its stack.
const COMPILE_BYTES: u64 = 2 << 30;

/// A program may have several devices of its own, and they share its address space.
pub(crate) static OWN_COMPILES: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(compiles_at_once())));

fn limit(resource: Resource) -> Option<u64> {
    getrlimit(resource).ok().map(|(soft, _)| soft).filter(|&soft| soft != RLIM_INFINITY)
}

fn used(key: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(0u64) << 10
}

/// What counts against `ulimit -d`: heaps, threads' stacks, and all other private memory that may be written.
pub fn data_bytes() -> u64 {
    used("VmData:")
}

/// How much more may be mapped. With no limit it is `u64::MAX`.
pub fn room() -> u64 {
    let left = |(resource, key)| Some(limit(resource)?.saturating_sub(used(key)));
    let limits = [(Resource::RLIMIT_AS, "VmSize:"), (Resource::RLIMIT_DATA, "VmData:")];
    limits.into_iter().filter_map(left).min().unwrap_or(u64::MAX)
}

/// The stack of a thread that compiles, as settled at the first call. A shader that needs a deep stack needs a much
/// larger heap, so an eighth of the room is enough.
pub fn compiler_stack_bytes() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| (room() / 8).clamp(MIN_STACK_BYTES, MAX_STACK_BYTES));
    *BYTES
}

/// How many compiles there is room for. Running out in the middle of one would end the process.
pub(crate) fn compiles_at_once() -> usize {
    (room() / COMPILE_BYTES).max(1) as usize
}

/// Calls a compiler that belongs to no device, when there is room for it among those of the program's own devices.
pub fn compile_in_turn<T>(work: impl FnOnce() -> T) -> T {
    let _permit = OWN_COMPILES.acquire(&Cancel::new());
    work()
}

/// glibc reserves 64 MiB for each thread's heap, until nothing is left. Under `ulimit -v`, this has threads share heaps
/// that together reserve a sixteenth of it.
pub fn share_heaps() {
    #[cfg(target_env = "gnu")]
    if let Some(limit) = limit(Resource::RLIMIT_AS) {
        // SAFETY: it sets a number inside the allocator, under the allocator's lock.
        unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, (limit >> 30).clamp(1, 1024) as i32) };
    }
}
