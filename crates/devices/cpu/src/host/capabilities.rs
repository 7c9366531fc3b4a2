//! What the front end accepts, and so what every device on the host's processors can do.

use gpufs_ir::front::{MAX_INVOCATIONS, MAX_NESTING, MAX_WORKGROUP_BYTES};
use gpufs_ir::ir::SUBGROUP_SIZE;
use gpufs_wire::{Access, BackendType, Capabilities, StrayReads};
use spirv::Capability::{self, *};

use super::kernel::MAX_PUSH_BYTES;
use super::memory::max_bytes;

#[rustfmt::skip]
const ATOMICS: &[Capability] = &[
    Int64Atomics,
    AtomicFloat16AddEXT, AtomicFloat32AddEXT, AtomicFloat64AddEXT,
    AtomicFloat16MinMaxEXT, AtomicFloat32MinMaxEXT, AtomicFloat64MinMaxEXT,
];

/// The front end judges instructions, and not what a module declares. These are the capabilities whose instructions it has.
#[rustfmt::skip]
const OTHERS: &[Capability] = &[
    Shader, Matrix, DeviceGroup, ExpectAssumeKHR, ReplicatedCompositesEXT, CooperativeMatrixKHR,
    Float16, Float64, Int8, Int16, Int64,
    StorageBuffer8BitAccess, UniformAndStorageBuffer8BitAccess, StoragePushConstant8,
    StorageBuffer16BitAccess, UniformAndStorageBuffer16BitAccess, StoragePushConstant16,
    VariablePointers, VariablePointersStorageBuffer, PhysicalStorageBufferAddresses,
    VulkanMemoryModel, VulkanMemoryModelDeviceScope,
    GroupNonUniform, GroupNonUniformVote, GroupNonUniformArithmetic, GroupNonUniformBallot, GroupNonUniformShuffle,
    GroupNonUniformShuffleRelative, GroupNonUniformClustered, GroupNonUniformQuad, GroupNonUniformRotateKHR,
    QuadControlKHR, SubgroupBallotKHR, SubgroupVoteKHR,
    DotProduct, DotProductInputAll, DotProductInput4x8Bit, DotProductInput4x8BitPacked,
    WorkgroupMemoryExplicitLayoutKHR, WorkgroupMemoryExplicitLayout8BitAccessKHR, WorkgroupMemoryExplicitLayout16BitAccessKHR,
    DenormPreserve, DenormFlushToZero, SignedZeroInfNanPreserve, RoundingModeRTE, RoundingModeRTZ, FloatControls2,
    ShaderNonUniform, StorageBufferArrayDynamicIndexing, UniformBufferArrayDynamicIndexing,
    StorageBufferArrayNonUniformIndexing, UniformBufferArrayNonUniformIndexing,
    Sampled1D, Image1D, SampledBuffer, ImageBuffer, SampledCubeArray, ImageCubeArray, ImageQuery, ImageGatherExtended, MinLod,
    StorageImageExtendedFormats, StorageImageReadWithoutFormat, StorageImageWriteWithoutFormat,
    SampledImageArrayDynamicIndexing, StorageImageArrayDynamicIndexing,
    UniformTexelBufferArrayDynamicIndexing, StorageTexelBufferArrayDynamicIndexing,
    SampledImageArrayNonUniformIndexing, StorageImageArrayNonUniformIndexing,
    UniformTexelBufferArrayNonUniformIndexing, StorageTexelBufferArrayNonUniformIndexing,
];

pub fn capabilities(name: &str, backend: String, backend_type: BackendType) -> Capabilities {
    Capabilities {
        name: name.into(),
        backend,
        backend_type,
        max_buffer_bytes: max_bytes(),
        max_push_bytes: MAX_PUSH_BYTES,
        max_binding_bytes: max_bytes(),
        max_uniform_bytes: max_bytes(),
        binding_alignment: gpufs_device::MIN_BINDING_ALIGNMENT,
        max_workgroups: [u32::MAX; 3],
        max_workgroup_size: [MAX_INVOCATIONS; 3],
        max_workgroup_invocations: MAX_INVOCATIONS,
        max_workgroup_bytes: MAX_WORKGROUP_BYTES,
        max_nesting: MAX_NESTING,
        subgroup_size: SUBGROUP_SIZE,
        subgroup_sizes: vec![SUBGROUP_SIZE],
        spirv: [OTHERS, ATOMICS].concat(),
        buffer_atomics: ATOMICS.into(),
        workgroup_atomics: ATOMICS.into(),
        scalar_layout: true,
        zeroed_workgroup_memory: true,
        stray_reads: StrayReads::Zero,
        transfers: Access::Mapped,
        host_buffers: Access::Mapped,
        ..Capabilities::default()
    }
}
