//! Fixed caps on what one user can make the engine hold for one device. Those that can be set are in `gpufs_limits`.

/// Handles from `kernel`. Each keeps its code until its shader is deleted.
pub const MAX_KERNELS: usize = 1 << 16;
pub const MAX_POOLS: usize = 1 << 16;
/// In one pool. Vulkan drivers bind at most 32.
pub const MAX_SETS: u32 = 64;
/// In one set. HLSL compilers shift register classes apart, so binding numbers reach the thousands.
pub const MAX_BINDINGS: u32 = 1 << 16;
/// In all pools together, which bounds the length of a listing of them.
pub const MAX_TOTAL_BINDINGS: u64 = 1 << 21;
/// Specialization constants that have been given a value, in one shader.
pub const MAX_CONSTANTS: usize = 4096;
/// A specialization constant's value, as it was written. Any `f64` fits, even with no exponent.
pub const MAX_VALUE_BYTES: usize = 400;
/// The longest file name on Linux.
pub const MAX_NAME_BYTES: usize = 255;
/// The other users that one resident buffer admits.
pub const MAX_GUESTS: usize = 1024;
/// Of one shader.
pub const MAX_RULES: usize = 1024;
