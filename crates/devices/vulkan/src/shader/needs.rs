//! What a shader needs, against what the GPU has. A driver may do anything with a shader that it did not offer to run.

use ash::vk::{self, SubgroupFeatureFlags as Subgroup};
use ash::{ext, khr};
use gpufs_device::Result;
use gpufs_ir::ir;
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{BindingKind, EntryPoint};
use gpufs_texture::Class;
use spirv::{Capability, ExecutionMode, Op};

use super::zeroing::is_workgroup_variable;
use super::{matrices, refused};
use crate::driver::Adapter;

pub fn check(adapter: &Adapter, module: &Editor, entry: &EntryPoint, lowered: &ir::Kernel) -> Result<()> {
    let lacking = version(adapter, module)
        .or_else(|| capability(adapter, module))
        .or_else(|| extension(adapter, module))
        .or_else(|| module.modes.iter().find_map(|mode| float_control(adapter, mode)))
        .or_else(|| zeroed_workgroup_memory(adapter, module))
        .or_else(|| matrices::unlisted(&adapter.matrix_shapes, module))
        .or_else(|| atomic(adapter, lowered))
        .or_else(|| images(adapter, entry, lowered));
    match lacking {
        Some(what) => Err(refused(format!("the shader uses {what}, which {} lacks", adapter.name))),
        None => {
            declared_types(module)?;
            stored_handles(module)?;
            matrices::check_subgroups(adapter, module, lowered.invocations())?;
            limits(adapter, entry, lowered)
        }
    }
}

/// Maximal reconvergence promises all that subgroup-uniform control flow does, and lavapipe offers only the former.
pub fn substitute(adapter: &Adapter, module: &mut Editor) {
    let has = |extension| adapter.features.has(extension);
    let is_weaker = |mode: &Inst| mode.word(1) == ExecutionMode::SubgroupUniformControlFlowKHR as u32;
    if has(khr::shader_subgroup_uniform_control_flow::NAME) || !has(khr::shader_maximal_reconvergence::NAME) {
        return;
    }
    module.extensions.retain(|inst| inst.string(0) != "SPV_KHR_subgroup_uniform_control_flow");
    let Some(weaker) = module.modes.iter().find(|mode| is_weaker(mode)) else { return };
    let stronger = Inst::new(Op::ExecutionMode, &[weaker.word(0), ExecutionMode::MaximallyReconvergesKHR as u32]);
    module.modes.retain(|mode| !is_weaker(mode) && *mode != stronger);
    module.modes.push(stronger);
    module.require("SPV_KHR_maximal_reconvergence");
}

pub fn offers(adapter: &Adapter, wanted: Capability) -> bool {
    capabilities(adapter).any(|capability| capability == wanted)
}

/// Those that the GPU has, of those that can matter to a compute shader.
pub fn capabilities(adapter: &Adapter) -> impl Iterator<Item = Capability> {
    use Capability::*;
    let (has, floats) = (&adapter.features, &adapter.v12);
    let (core, v11, v12, v13) = (&has.core, &has.v11, &has.v12, &has.v13);
    let (layout, has_v13) = (&has.explicit_layout, vk::Bool32::from(adapter.version >= vk::API_VERSION_1_3));
    let subgroup = |operations| adapter.v11.subgroup_supported_operations.contains(operations).into();
    let table = [
        (Shader, vk::TRUE),
        (Matrix, vk::TRUE),
        (DeviceGroup, vk::TRUE),
        (Float16, v12.shader_float16),
        (Float64, core.shader_float64),
        (Int8, v12.shader_int8),
        (Int16, core.shader_int16),
        (Int64, core.shader_int64),
        (StorageBuffer8BitAccess, v12.storage_buffer8_bit_access),
        (UniformAndStorageBuffer8BitAccess, v12.uniform_and_storage_buffer8_bit_access),
        (StoragePushConstant8, v12.storage_push_constant8),
        (StorageBuffer16BitAccess, v11.storage_buffer16_bit_access),
        (UniformAndStorageBuffer16BitAccess, v11.uniform_and_storage_buffer16_bit_access),
        (StoragePushConstant16, v11.storage_push_constant16),
        (VariablePointers, v11.variable_pointers),
        (VariablePointersStorageBuffer, v11.variable_pointers_storage_buffer),
        (PhysicalStorageBufferAddresses, v12.buffer_device_address),
        (VulkanMemoryModel, v12.vulkan_memory_model),
        (VulkanMemoryModelDeviceScope, v12.vulkan_memory_model_device_scope),
        (GroupNonUniform, subgroup(Subgroup::BASIC)),
        (GroupNonUniformVote, subgroup(Subgroup::VOTE)),
        (GroupNonUniformArithmetic, subgroup(Subgroup::ARITHMETIC)),
        (GroupNonUniformBallot, subgroup(Subgroup::BALLOT)),
        (GroupNonUniformShuffle, subgroup(Subgroup::SHUFFLE)),
        (GroupNonUniformShuffleRelative, subgroup(Subgroup::SHUFFLE_RELATIVE)),
        (GroupNonUniformClustered, subgroup(Subgroup::CLUSTERED)),
        (GroupNonUniformQuad, subgroup(Subgroup::QUAD)),
        (GroupNonUniformRotateKHR, has.rotate.shader_subgroup_rotate),
        (QuadControlKHR, has.quad_control.shader_quad_control),
        (SubgroupBallotKHR, has.has(ext::shader_subgroup_ballot::NAME).into()),
        (SubgroupVoteKHR, has.has(ext::shader_subgroup_vote::NAME).into()),
        (DotProduct, v13.shader_integer_dot_product),
        (DotProductInputAll, v13.shader_integer_dot_product),
        (DotProductInput4x8Bit, v13.shader_integer_dot_product),
        (DotProductInput4x8BitPacked, v13.shader_integer_dot_product),
        (WorkgroupMemoryExplicitLayoutKHR, layout.workgroup_memory_explicit_layout),
        (WorkgroupMemoryExplicitLayout8BitAccessKHR, layout.workgroup_memory_explicit_layout8_bit_access),
        (WorkgroupMemoryExplicitLayout16BitAccessKHR, layout.workgroup_memory_explicit_layout16_bit_access),
        (DenormPreserve, any(by_width(floats, ExecutionMode::DenormPreserve))),
        (SignedZeroInfNanPreserve, any(by_width(floats, ExecutionMode::SignedZeroInfNanPreserve))),
        (RoundingModeRTE, any(by_width(floats, ExecutionMode::RoundingModeRTE))),
        (DenormFlushToZero, any(by_width(floats, ExecutionMode::DenormFlushToZero))),
        (RoundingModeRTZ, any(by_width(floats, ExecutionMode::RoundingModeRTZ))),
        (CooperativeMatrixKHR, (!adapter.matrix_shapes.is_empty()).into()),
        (FloatControls2, has.float_controls2.shader_float_controls2),
        (ExpectAssumeKHR, has.expect_assume.shader_expect_assume),
        (ShaderNonUniform, v12.descriptor_indexing),
        (RuntimeDescriptorArray, v12.runtime_descriptor_array),
        (StorageBufferArrayDynamicIndexing, core.shader_storage_buffer_array_dynamic_indexing),
        (UniformBufferArrayDynamicIndexing, core.shader_uniform_buffer_array_dynamic_indexing),
        (StorageBufferArrayNonUniformIndexing, v12.shader_storage_buffer_array_non_uniform_indexing),
        (UniformBufferArrayNonUniformIndexing, v12.shader_uniform_buffer_array_non_uniform_indexing),
        (Sampled1D, vk::TRUE),
        (Image1D, vk::TRUE),
        (SampledBuffer, vk::TRUE),
        (ImageBuffer, vk::TRUE),
        (ImageQuery, vk::TRUE),
        (StorageImageExtendedFormats, vk::TRUE),
        (SampledCubeArray, core.image_cube_array),
        (ImageCubeArray, core.image_cube_array),
        (ImageGatherExtended, core.shader_image_gather_extended),
        (MinLod, core.shader_resource_min_lod),
        (StorageImageReadWithoutFormat, core.shader_storage_image_read_without_format | has_v13),
        (StorageImageWriteWithoutFormat, core.shader_storage_image_write_without_format | has_v13),
        (SampledImageArrayDynamicIndexing, core.shader_sampled_image_array_dynamic_indexing),
        (StorageImageArrayDynamicIndexing, core.shader_storage_image_array_dynamic_indexing),
        (UniformTexelBufferArrayDynamicIndexing, v12.shader_uniform_texel_buffer_array_dynamic_indexing),
        (StorageTexelBufferArrayDynamicIndexing, v12.shader_storage_texel_buffer_array_dynamic_indexing),
        (SampledImageArrayNonUniformIndexing, v12.shader_sampled_image_array_non_uniform_indexing),
        (StorageImageArrayNonUniformIndexing, v12.shader_storage_image_array_non_uniform_indexing),
        (UniformTexelBufferArrayNonUniformIndexing, v12.shader_uniform_texel_buffer_array_non_uniform_indexing),
        (StorageTexelBufferArrayNonUniformIndexing, v12.shader_storage_texel_buffer_array_non_uniform_indexing),
    ];
    let atomics =
        has.atomics().map(|(capability, [on_buffers, on_workgroups])| (capability, on_buffers | on_workgroups));
    table.into_iter().chain(atomics).filter(|&(_, offered)| offered != vk::FALSE).map(|(capability, _)| capability)
}

/// Whether the GPU has a float control for 16, 32 and 64 bits. `None` for any other mode.
fn by_width(has: &vk::PhysicalDeviceVulkan12Properties, mode: ExecutionMode) -> Option<[vk::Bool32; 3]> {
    Some(match mode {
        ExecutionMode::DenormPreserve => {
            [has.shader_denorm_preserve_float16, has.shader_denorm_preserve_float32, has.shader_denorm_preserve_float64]
        }
        ExecutionMode::SignedZeroInfNanPreserve => [
            has.shader_signed_zero_inf_nan_preserve_float16,
            has.shader_signed_zero_inf_nan_preserve_float32,
            has.shader_signed_zero_inf_nan_preserve_float64,
        ],
        ExecutionMode::RoundingModeRTE => [
            has.shader_rounding_mode_rte_float16,
            has.shader_rounding_mode_rte_float32,
            has.shader_rounding_mode_rte_float64,
        ],
        ExecutionMode::DenormFlushToZero => [
            has.shader_denorm_flush_to_zero_float16,
            has.shader_denorm_flush_to_zero_float32,
            has.shader_denorm_flush_to_zero_float64,
        ],
        ExecutionMode::RoundingModeRTZ => [
            has.shader_rounding_mode_rtz_float16,
            has.shader_rounding_mode_rtz_float32,
            has.shader_rounding_mode_rtz_float64,
        ],
        _ => return None,
    })
}

fn any(widths: Option<[vk::Bool32; 3]>) -> vk::Bool32 {
    widths.is_some_and(|widths| widths.contains(&vk::TRUE)).into()
}

fn version(adapter: &Adapter, module: &Editor) -> Option<String> {
    (module.is_at_least(6) && adapter.version < vk::API_VERSION_1_3).then(|| "SPIR-V 1.6".into())
}

fn capability(adapter: &Adapter, module: &Editor) -> Option<String> {
    let mut declared = module.capabilities.iter().map(|inst| inst.word(0));
    let lacking = declared.find(|&word| !capabilities(adapter).any(|offered| offered as u32 == word))?;
    Some(format!(
        "the capability {}",
        Capability::from_u32(lacking).map_or(lacking.to_string(), |known| format!("{known:?}"))
    ))
}

fn extension(adapter: &Adapter, module: &Editor) -> Option<String> {
    let has = |extension| adapter.features.has(extension);
    let offered = |name: &str| match name {
        "SPV_KHR_8bit_storage"
        | "SPV_KHR_16bit_storage"
        | "SPV_KHR_device_group"
        | "SPV_KHR_float_controls"
        | "SPV_KHR_no_integer_wrap_decoration"
        | "SPV_KHR_storage_buffer_storage_class"
        | "SPV_KHR_variable_pointers"
        | "SPV_KHR_vulkan_memory_model"
        | "SPV_EXT_descriptor_indexing" => true,
        "SPV_KHR_integer_dot_product" | "SPV_KHR_terminate_invocation" => adapter.version >= vk::API_VERSION_1_3,
        "SPV_EXT_shader_atomic_float_add" => has(ext::shader_atomic_float::NAME),
        "SPV_EXT_shader_atomic_float16_add" | "SPV_EXT_shader_atomic_float_min_max" => {
            has(ext::shader_atomic_float2::NAME)
        }
        "SPV_KHR_cooperative_matrix" => has(khr::cooperative_matrix::NAME),
        "SPV_KHR_physical_storage_buffer" | "SPV_EXT_physical_storage_buffer" => {
            offers(adapter, Capability::PhysicalStorageBufferAddresses)
        }
        "SPV_KHR_expect_assume" => has(khr::shader_expect_assume::NAME),
        "SPV_KHR_float_controls2" => has(khr::shader_float_controls2::NAME),
        "SPV_KHR_maximal_reconvergence" => has(khr::shader_maximal_reconvergence::NAME),
        "SPV_KHR_quad_control" => has(khr::shader_quad_control::NAME),
        "SPV_KHR_shader_ballot" => has(ext::shader_subgroup_ballot::NAME),
        "SPV_KHR_subgroup_rotate" => has(khr::shader_subgroup_rotate::NAME),
        "SPV_KHR_subgroup_uniform_control_flow" => has(khr::shader_subgroup_uniform_control_flow::NAME),
        "SPV_KHR_subgroup_vote" => has(ext::shader_subgroup_vote::NAME),
        "SPV_KHR_workgroup_memory_explicit_layout" => has(khr::workgroup_memory_explicit_layout::NAME),
        _ => false,
    };
    let mut names = module.extensions.iter().map(|inst| inst.string(0));
    names.find(|name| !offered(name)).map(|name| format!("the extension {}", name.escape_debug()))
}

fn float_control(adapter: &Adapter, inst: &Inst) -> Option<String> {
    let (mode, bits) = (ExecutionMode::from_u32(inst.word(1))?, inst.word(2));
    let offered = by_width(&adapter.v12, mode)?.into_iter().zip([16, 32, 64]).any(|width| width == (vk::TRUE, bits));
    (!offered).then(|| format!("the execution mode {mode:?} for {bits}-bit floats"))
}

fn zeroed_workgroup_memory(adapter: &Adapter, module: &Editor) -> Option<String> {
    let zeroed = |inst: &Inst| is_workgroup_variable(inst) && inst.word(3) != 0;
    let offered = adapter.features.v13.shader_zero_initialize_workgroup_memory == vk::TRUE;
    (!offered && module.declarations.iter().any(zeroed)).then(|| "workgroup memory with an initializer".into())
}

/// One capability covers buffers and workgroup memory, and a GPU may have it for only one of them.
fn atomic(adapter: &Adapter, kernel: &ir::Kernel) -> Option<String> {
    use ir::Type::{F16, F32, F64, I64};
    let [int64, add16, add32, add64, extreme16, extreme32, extreme64] = adapter.features.atomics();
    let mut lacking = None;
    ir::walk(&kernel.body, &mut |stmt| {
        let ir::Stmt::Let(value, ir::Op::Atomic(ir::Atomic::Update(operation, _), address)) = stmt else { return };
        let ty = kernel.values.ty(*value);
        let (_, [on_buffers, on_workgroups]) = match (ty, *operation == ir::Binary::FAdd) {
            (I64, _) => int64,
            (F16, true) => add16,
            (F32, true) => add32,
            (F64, true) => add64,
            (F16, _) => extreme16,
            (F32, _) => extreme32,
            (F64, _) => extreme64,
            _ => return,
        };
        let (offered, place) = match kernel.memory(address.memory).space {
            ir::Space::Workgroup { .. } => (on_workgroups, "workgroup memory"),
            _ => (on_buffers, "a buffer"),
        };
        if offered == vk::FALSE {
            lacking = Some(format!("an atomic {operation:?} of {} bits on {place}", ty.bits()));
        }
    });
    lacking
}

/// The index of the binding, and the operation, of each atomic on an image.
pub fn image_atomics(entry: &EntryPoint, kernel: &ir::Kernel) -> Vec<(usize, ir::Atomic)> {
    let mut found = Vec::new();
    ir::walk(&kernel.body, &mut |stmt| {
        if let ir::Stmt::Let(_, ir::Op::Atomic(atomic, address)) = stmt
            && let ir::Space::Buffer { index, .. } = kernel.memory(address.memory).space
            && *atomic != ir::Atomic::Load
            && entry.bindings[index as usize].kind.is_opaque()
        {
            found.push((index as usize, *atomic));
        }
    });
    found
}

fn images(adapter: &Adapter, entry: &EntryPoint, kernel: &ir::Kernel) -> Option<String> {
    let has = &adapter.features;
    let is_robust = has.v13.robust_image_access | has.robustness2.robust_image_access2 == vk::TRUE;
    if !is_robust && entry.bindings.iter().any(|used| used.kind.image().is_some()) {
        return Some("images, and so needs robust image access".into());
    }
    image_atomics(entry, kernel).into_iter().find_map(|(index, atomic)| {
        let offered = match atomic {
            _ if entry.bindings[index].kind.image()?.class != Class::Float => vk::TRUE,
            ir::Atomic::Update(ir::Binary::FAdd, _) => has.atomic_float.shader_image_float32_atomic_add,
            ir::Atomic::Update(..) => has.atomic_float2.shader_image_float32_atomic_min_max,
            _ => has.atomic_float.shader_image_float32_atomics,
        };
        (offered == vk::FALSE).then(|| "such an atomic on an image of floats".into())
    })
}

/// A module could otherwise get past `capability` by declaring none.
fn declared_types(module: &Editor) -> Result<()> {
    let declares = |wanted: &[Capability]| wanted.iter().any(|&capability| module.declares(capability));
    let lacking = module.declarations.iter().find_map(|inst| match (inst.op, inst.word(1)) {
        (Op::TypeCooperativeMatrixKHR, _) if !declares(&[Capability::CooperativeMatrixKHR]) => {
            Some(Capability::CooperativeMatrixKHR)
        }
        (Op::TypeFloat, 64) if !declares(&[Capability::Float64]) => Some(Capability::Float64),
        (Op::TypeInt, 64) if !declares(&[Capability::Int64, Capability::Int64Atomics]) => Some(Capability::Int64),
        _ => None,
    });
    let invalid =
        |lacking| gpufs_spirv::Error::invalid(format!("it needs the capability {lacking:?}, and does not declare it"));
    lacking.map_or(Ok(()), |lacking| Err(refused(invalid(lacking))))
}

/// Vulkan forbids it, and the front end has no need to.
fn stored_handles(module: &Editor) -> Result<()> {
    if module.all(Op::TypeImage).is_empty() {
        return Ok(());
    }
    let types = module.types();
    let is_handle = |id| {
        types
            .get(&id)
            .is_some_and(|&ty| matches!(module.global(ty).0, Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage))
    };
    if module.functions.iter().any(|inst| inst.op == Op::Store && is_handle(inst.word(1))) {
        return Err(refused("the shader keeps an image or a sampler in a variable, which only cpu and check run"));
    }
    Ok(())
}

pub fn check_limit(adapter: &Adapter, what: &str, needed: u64, limit: u32) -> Result<()> {
    if needed > limit.into() {
        return Err(refused(format!("the shader needs {needed} {what}, and the limit of {} is {limit}", adapter.name)));
    }
    Ok(())
}

fn limits(adapter: &Adapter, entry: &EntryPoint, kernel: &ir::Kernel) -> Result<()> {
    let limits = &adapter.limits;
    let within = |what: &str, needed, limit| check_limit(adapter, what, needed, limit);
    within("invocations in a workgroup", kernel.invocations().into(), limits.max_compute_work_group_invocations)?;
    for ((axis, size), limit) in "xyz".chars().zip(entry.workgroup_size).zip(limits.max_compute_work_group_size) {
        within(&format!("invocations along {axis} in a workgroup"), size.into(), limit)?;
    }
    let shared = kernel.memories.iter().map(|memory| match memory.space {
        ir::Space::Workgroup { bytes, .. } => u64::from(bytes),
        _ => 0,
    });
    within("bytes of workgroup memory", shared.sum(), limits.max_compute_shared_memory_size)?;
    let push_bytes = entry.push.as_ref().map_or(0, |block| block.size());
    within("bytes of push constants", push_bytes, limits.max_push_constants_size)?;
    let of_kind = |kind| entry.bindings.iter().filter(move |binding| binding.kind == kind);
    let largest_uniform = of_kind(BindingKind::Uniform).map(|binding| binding.block.size()).max().unwrap_or(0);
    within("bytes in one uniform buffer", largest_uniform, limits.max_uniform_buffer_range)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{adapter, glsl};

    #[test]
    fn maximal_reconvergence_stands_in_for_uniform_control_flow() {
        let source = "#extension GL_EXT_subgroup_uniform_control_flow : require
            void main() [[subgroup_uniform_control_flow]] {}";
        let (module, mut gpu) = (Editor::parse(&glsl(source)).unwrap(), adapter(Vec::new()));
        let (weaker, stronger) =
            (khr::shader_subgroup_uniform_control_flow::NAME, khr::shader_maximal_reconvergence::NAME);
        for (offered, mode, is_refused) in [
            (vec![weaker, stronger], ExecutionMode::SubgroupUniformControlFlowKHR, false),
            (vec![stronger], ExecutionMode::MaximallyReconvergesKHR, false),
            (vec![], ExecutionMode::SubgroupUniformControlFlowKHR, true),
        ] {
            gpu.features.extensions = offered;
            let mut module = module.clone();
            substitute(&gpu, &mut module);
            let modes = module.modes.iter().map(|inst| inst.word(1));
            assert!(modes.filter(|&mode| mode != ExecutionMode::LocalSize as u32).eq([mode as u32]));
            assert_eq!((module.extensions.len(), extension(&gpu, &module).is_some()), (1, is_refused));
        }
    }
}
