//! What a running kernel is given, whether compiled or interpreted.

use std::sync::atomic::AtomicU32;

/// A kernel may read this much at the start of a buffer or of the push constants, however short that is.
pub const READABLE_BYTES: u64 = 8;

/// Memory that a kernel may touch. `base` is readable for [`READABLE_BYTES`] even if `len` is less.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Span {
    pub base: *mut u8,
    pub len: u64,
}

/// Memory that a kernel may reach by its bus address. Both that and the span's base are aligned to 8 bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Mapping {
    pub address: u64,
    pub span: Span,
}

impl Mapping {
    /// A launch's table that reaches just what these do. No aligned access spans a cut between two that overlapped.
    pub fn table(mut mappings: Vec<Mapping>) -> Vec<Mapping> {
        mappings.sort_by_key(|mapping| mapping.address);
        let mut table = vec![Mapping { address: 0, span: Span { base: std::ptr::null_mut(), len: 0 } }];
        for next in mappings {
            if let Some(last) = table.last_mut() {
                let distance = next.address - last.address;
                if distance.saturating_add(next.span.len) <= last.span.len {
                    continue;
                }
                last.span.len = last.span.len.min(distance);
            }
            table.push(next);
        }
        table
    }

    /// The mapping in a launch's table that holds `bytes` bytes at a bus address, and their offset, unless they are stray.
    pub fn find(table: &[Mapping], address: u64, bytes: u32) -> Option<(usize, u64)> {
        let index = table.partition_point(|mapping| mapping.address <= address).checked_sub(1)?;
        let offset = address - table[index].address;
        let is_inside = offset.checked_add(bytes.into())? <= table[index].span.len;
        (is_inside && address.is_multiple_of(bytes.into())).then_some((index, offset))
    }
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
    /// As `Mapping::table` leaves them. Only a kernel that uses the bus looks.
    pub mappings: *const Mapping,
    pub mapping_count: u64,
    /// Null if there is nothing else to run. The interpreter leaves pausing to its observer.
    pub pause: *const Pause<'static>,
}

/// Machine code calls this every few turns of a loop in which it may be waiting for another workgroup.
pub type Pause<'a> = &'a dyn Fn();

/// Runs `count` steps, from the step at `first`; x counts fastest. `count` is not 0, and stays within the grid.
///
/// A step is `Generated::groups_per_step` workgroups, so an axis has `groups.div_ceil(groups_per_step)` steps.
/// `scratch` is `Generated::scratch_bytes` long, aligned to 64, and used by no other thread. The kernel may show what
/// it held, so it must hold nothing of another job.
pub type Entry = unsafe extern "C" fn(launch: *const Launch, scratch: *mut u8, first: *const [u32; 3], count: u64);

/// A span of this length or more needs a kernel that was generated with `large_buffers`.
pub const LARGE_BUFFER_BYTES: u64 = 1 << 31;
