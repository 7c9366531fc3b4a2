//! What reaches the driver, and what is refused before.

use std::any::Any;

use ash::vk;

use super::*;
use crate::shader::VulkanKernel;

/// Two entry points and a fragment shader, with a decoration group, constants, and a buffer that nothing uses.
const MANY: &str = r#"
    OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %first "first"
    OpEntryPoint Fragment %paint "paint" %colour
    OpEntryPoint GLCompute %second "second"
    OpExecutionMode %first LocalSize 1 1 1
    OpExecutionMode %paint OriginUpperLeft
    OpExecutionMode %second LocalSize 1 1 1
    OpDecorate %far DescriptorSet 40
    %far = OpDecorationGroup
    OpGroupDecorate %far %a %b
    OpDecorate %a Binding 900
    OpDecorate %b Binding 3
    OpDecorate %spare DescriptorSet 0
    OpDecorate %spare Binding 0
    OpDecorate %colour Location 0
    OpDecorate %gift SpecId 5
    OpDecorate %sum RelaxedPrecision
    OpDecorate %Block Block
    OpMemberDecorate %Block 0 Offset 0
    %void = OpTypeVoid
    %fn = OpTypeFunction %void
    %int = OpTypeInt 32 1
    %float = OpTypeFloat 32
    %Block = OpTypeStruct %int
    %block_ptr = OpTypePointer StorageBuffer %Block
    %int_ptr = OpTypePointer StorageBuffer %int
    %out_ptr = OpTypePointer Output %float
    %zero = OpConstant %int 0
    %gift = OpSpecConstant %int 1
    %twice = OpSpecConstantOp %int IAdd %gift %gift
    %a = OpVariable %block_ptr StorageBuffer
    %b = OpVariable %block_ptr StorageBuffer
    %spare = OpVariable %block_ptr StorageBuffer
    %colour = OpVariable %out_ptr Output
    %first = OpFunction %void None %fn
    %1 = OpLabel
    %2 = OpAccessChain %int_ptr %a %zero
    OpStore %2 %twice
    OpReturn
    OpFunctionEnd
    %paint = OpFunction %void None %fn
    %3 = OpLabel
    OpKill
    OpFunctionEnd
    %second = OpFunction %void None %fn
    %4 = OpLabel
    %5 = OpAccessChain %int_ptr %a %zero
    %6 = OpAccessChain %int_ptr %b %zero
    %7 = OpLoad %int %5
    %sum = OpIAdd %int %7 %gift
    OpStore %6 %sum
    OpReturn
    OpFunctionEnd"#;

#[test]
fn each_entry_point_runs_alone_in_either_byte_order() {
    let (rig, little) = (Rig::new(), assemble(MANY));
    let big: Vec<u8> = little.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    for module in [little, big] {
        let kernels = rig.0.compile(&module, &[(5, 21)].into()).unwrap().kernels;
        let [a, b] = [(); 2].map(|()| rig.holding(&[0]));
        rig.run([dispatch(&kernels[0], &[&a], &[], ONE), dispatch(&kernels[1], &[&b, &a], &[], ONE)]).unwrap();
        assert_eq!([words(&a), words(&b)], [[42], [63]]);
    }
}

#[test]
fn debug_information_does_not_reach_the_driver() {
    let source = "#version 450\n#extension GL_EXT_debug_printf : require
        layout(binding = 0) buffer Data { uint v; }; void main() { debugPrintfEXT(\"%u\", v); v = 3; }";
    let rig = Rig::new();
    let (kernel, data) = (rig.compile(&build("glslangValidator", &["-V", "-g"], source)).unwrap(), rig.holding(&[0]));
    rig.run([dispatch(&kernel, &[&data], &[], ONE)]).unwrap();
    assert_eq!(words(&data), [3]);
}

#[test]
fn the_same_module_and_constants_give_the_same_pipeline() {
    let (rig, module) = (Rig::new(), assemble(MANY));
    let pipeline = |gift| {
        let kernel = rig.0.compile(&module, &[(5, gift)].into()).unwrap().kernels.swap_remove(0);
        let kernel: &VulkanKernel = (&*kernel as &dyn Any).downcast_ref().unwrap();
        Arc::downgrade(&kernel.pipeline(&rig.0.lazy_gpu.gpu().unwrap()).unwrap())
    };
    let [first, other, again] = [1, 2, 1].map(pipeline);
    assert!(first.ptr_eq(&again) && !first.ptr_eq(&other));
}

#[test]
fn what_the_gpu_lacks_is_refused_by_name() {
    let mut modest = adapter(Vec::new());
    modest.features.core.shader_float64 = vk::FALSE;
    modest.features.atomic_float.shader_shared_float32_atomic_add = vk::FALSE;
    modest.features.v13.shader_zero_initialize_workgroup_memory = vk::FALSE;
    modest.v11.subgroup_supported_operations = vk::SubgroupFeatureFlags::BASIC;
    modest.limits.max_compute_work_group_size[2] = 64;
    modest.limits.max_per_stage_descriptor_storage_buffers = 1;
    modest.limits.max_uniform_buffer_range = 1 << 14;
    let rig = Rig::on(modest);
    let data = "layout(binding = 0) buffer Data { float v; };";
    for (extension, body, cause) in [
        ("", "void main() { v = float(double(v) / 3.0lf); }", "the capability Float64, which"),
        (
            "KHR_shader_subgroup_arithmetic",
            "void main() { v = subgroupAdd(v); }",
            "capability GroupNonUniformArithmetic",
        ),
        (
            "EXT_shader_atomic_float",
            "shared float s; void main() { v = atomicAdd(s, 1); }",
            "FAdd of 32 bits on workgroup",
        ),
        ("EXT_null_initializer", "shared float s = {}; void main() { v = s; }", "workgroup memory with an initializer"),
        (
            "",
            "layout(local_size_z = 64) in; shared float s[1 << 17]; void main() { s[int(v)] = 1; }",
            "524288 bytes of workgroup",
        ),
        ("", "layout(push_constant) uniform P { float p[999]; }; void main() { v = p[0]; }", "3996 bytes of push"),
        (
            "",
            "layout(binding = 1) uniform U { vec4 u[2048]; }; void main() { v = u[0].x; }",
            "32768 bytes in one uniform",
        ),
        ("", "layout(binding = 1) buffer B { float w; }; void main() { v = w; }", "2 storage buffers, and the limit"),
        (
            "",
            "layout(binding = 1) uniform sampler2D flat_one; layout(binding = 1) uniform sampler3D deep;
             void main() { v = texelFetch(flat_one, ivec2(0), 0).x + texelFetch(deep, ivec3(0), 0).x; }",
            "set 0 binding 1 is declared as two different types of image",
        ),
    ] {
        let extension =
            if extension.is_empty() { String::new() } else { format!("#extension GL_{extension} : require\n") };
        fails_with(rig.compile(&glsl(&format!("{extension}{data}{body}"))), cause);
    }
    fails_with(
        rig.compile(&assemble(&MANY.replace("%first LocalSize 1 1 1", "%first LocalSize 1 1 65"))),
        "65 invocations along z",
    );
    let unheard_of = MANY.replace("OpMemoryModel", "OpExtension \"SPV_XYZ_new\"\nOpMemoryModel");
    fails_with(rig.compile(&assemble(&unheard_of)), "the extension SPV_XYZ_new");
}

#[test]
fn a_module_that_lies_about_itself_is_refused() {
    let rig = Rig::new();
    for (bound, cause) in [(3u32, "its header allows ids from 1 to below 3"), (u32::MAX, "the limit is")] {
        let mut module = assemble(MANY);
        module[12..16].copy_from_slice(&bound.to_le_bytes());
        fails_with(rig.compile(&module), cause);
    }
    fails_with(
        rig.compile(&assemble(&MANY.replace("OpTypeFloat 32", "OpTypeFloat 64"))),
        "Float64, and does not declare it",
    );
    fails_with(rig.compile(&assemble(&MANY.replace("OpMemoryModel Logical GLSL450", ""))), "OpMemoryModel");
}

#[test]
fn a_gpu_goes_without_only_the_checks_that_cannot_fail() {
    let mut gpu = adapter(Vec::new());
    gpu.v12.driver_id = vk::DriverId::NVIDIA_PROPRIETARY;
    let rig = Rig::on(gpu);
    let source = "layout(local_size_x = 8) in; layout(binding = 0) buffer Data { uint v[]; };
        struct S { uint t[8]; uint after; }; shared S s;
        void main() {
            uint lane = gl_LocalInvocationID.x;
            s.t[lane] = 1; s.after = 100; barrier();
            for (uint step = 1; step < 8; step <<= 1) {
                uint earlier = lane >= step ? s.t[lane - step] : 0;
                barrier(); s.t[lane] += earlier; barrier();
            }
            v[lane] = s.t[lane] + 1000 * s.t[lane + 1];
        }";
    for module in [glsl(source), optimized(&glsl(source))] {
        let data = rig.holding(&[0; 8]);
        rig.run([dispatch(&rig.compile(&module).unwrap(), &[&data], &[], ONE)]).unwrap();
        assert_eq!(words(&data), [2001, 3002, 4003, 5004, 6005, 7006, 8007, 8]);
    }
}
