//! The builder of HSA kernel-dispatch packets. It needs no device, keeps no state, and cannot panic.

const PACKET_BYTES: usize = 64;
const KERNEL_DISPATCH: u16 = 2;
const DEFAULT_MAX_FLAT_WORKGROUP_SIZE: u32 = 1024;

/// `SilkAmdGpuAqlDispatchPacketConfig`.
#[repr(C)]
struct Config {
    dimensions: u16,
    workgroup: [u16; 3],
    grid: [u32; 3],
    private_segment_size: u32,
    group_segment_size: u32,
    max_flat_workgroup_size: u32,
    kernel_object: u64,
    kernarg_address: u64,
    completion_signal: u64,
    barrier: u8,
    acquire_fence_scope: i32,
    release_fence_scope: i32,
}

impl Config {
    fn is_valid(&self) -> bool {
        let axis_is_valid = |axis: usize| {
            let (workgroup, grid) = (u32::from(self.workgroup[axis]), self.grid[axis]);
            (1..=grid).contains(&workgroup) && (axis < self.dimensions.into() || grid == 1)
        };
        let max_flat = match self.max_flat_workgroup_size {
            0 => DEFAULT_MAX_FLAT_WORKGROUP_SIZE,
            given => given,
        };
        (1..=3).contains(&self.dimensions)
            && (0..3).all(axis_is_valid)
            && self.workgroup.into_iter().map(u64::from).product::<u64>() <= max_flat.into()
            && [self.acquire_fence_scope, self.release_fence_scope].iter().all(|scope| (0..=2).contains(scope))
    }

    fn packet(&self) -> [u8; PACKET_BYTES] {
        let header = KERNEL_DISPATCH
            | u16::from(self.barrier != 0) << 8
            | (self.acquire_fence_scope as u16) << 9
            | (self.release_fence_scope as u16) << 11;
        let mut packet = [0; PACKET_BYTES];
        let mut put = |offset: usize, bytes: &[u8]| packet[offset..][..bytes.len()].copy_from_slice(bytes);
        put(0, &header.to_le_bytes());
        put(2, &self.dimensions.to_le_bytes());
        put(4, self.workgroup.map(u16::to_le_bytes).as_flattened());
        put(12, self.grid.map(u32::to_le_bytes).as_flattened());
        put(24, &self.private_segment_size.to_le_bytes());
        put(28, &self.group_segment_size.to_le_bytes());
        put(32, &self.kernel_object.to_le_bytes());
        put(40, &self.kernarg_address.to_le_bytes());
        put(56, &self.completion_signal.to_le_bytes());
        packet
    }
}

/// # Safety
/// Each pointer is null, or points at one of its type.
#[unsafe(no_mangle)]
unsafe extern "C" fn silk_amdgpu_aql_dispatch_packet_build(
    config: *const Config,
    out: *mut [u8; PACKET_BYTES],
) -> bool {
    if out.is_null() {
        return false;
    }
    // SAFETY: the caller vouches for both. No reference is made, as nothing says that they lie apart or are aligned.
    unsafe {
        out.write([0; PACKET_BYTES]);
        let valid = (!config.is_null()).then(|| config.read_unaligned()).filter(Config::is_valid);
        valid.map(|config| out.write(config.packet())).is_some()
    }
}
