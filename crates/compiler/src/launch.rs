//! What a running kernel is given, whether compiled or interpreted.

use std::sync::atomic::AtomicU32;

/// Memory that a kernel may touch. `base` is readable for 8 bytes even if `len` is less.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Span {
    pub base: *mut u8,
    pub len: u64,
}

#[derive(Debug)]
#[repr(C)]
pub struct Launch {
    /// `Kernel::buffers` spans, each aligned to 8 bytes.
    pub buffers: *const Span,
    pub push: Span,
    /// Once this is not 0 the kernel returns soon, wherever it is.
    pub cancel: *const AtomicU32,
    /// Workgroups along each axis. None is 0.
    pub groups: [u32; 3],
}

/// Runs `count` steps, from the step at `first`; x counts fastest. `count` is not 0, and stays within the grid.
///
/// A step is `Generated::groups_per_step` workgroups, so an axis has `groups.div_ceil(groups_per_step)` steps.
/// `scratch` is `Generated::scratch_bytes` long, aligned to 64, and used by no other thread. The kernel may show what
/// it held, so it must hold nothing of another job.
pub type Entry = unsafe extern "C" fn(launch: *const Launch, scratch: *mut u8, first: *const [u32; 3], count: u64);

/// A span of this length or more needs a kernel that was generated with `large_buffers`.
pub const LARGE_BUFFER_BYTES: u64 = 1 << 31;
