//! Buffer device addresses. The compiler's tests hold what shaders make of them against the interpreter.

use std::any::Any;

use ash::vk;
use gpufs_device::{Reachable, Region, Resident, Residents};

use super::*;
use crate::shader::VulkanKernel;

/// Moves the word at `from` to `to`, and adds 1.
const MOVE: &str = "#extension GL_EXT_buffer_reference : require
    layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
    layout(push_constant) uniform Push { Word from, to; };
    void main() { to.value = from.value + 1; }";

const FIRST: u64 = 0x1234_ffff_fff8;
const SECOND: u64 = 0x7000_0000_0001_0000;

fn set_of(ranges: impl IntoIterator<Item = (u64, Range)>) -> Arc<Residents> {
    Arc::new(Residents::new(ranges.into_iter().map(|(address, range)| Resident { address, range }).collect()))
}

fn follow(kernel: &Arc<dyn Kernel>, set: &Arc<Residents>, addresses: [u64; 2]) -> Command {
    let push = addresses.map(|address| [address as u32, (address >> 32) as u32]);
    let mut command = dispatch(kernel, &[], push.as_flattened(), ONE);
    if let Command::Dispatch(dispatch) = &mut command {
        dispatch.bus = Reachable { common: Some(set.clone()), extra: Vec::new() };
    }
    command
}

/// Also has spirv-val judge what the driver gets.
fn validated(rig: &Rig, target: &str, spirv: &[u8]) -> Arc<dyn Kernel> {
    let (kernel, file) = (rig.compile(spirv).unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, bytes((&*kernel as &dyn Any).downcast_ref::<VulkanKernel>().unwrap().words())).unwrap();
    let done = process::Command::new("spirv-val").args(["--target-env", target]).arg(file.path()).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&[done.stdout, done.stderr].concat()));
    kernel
}

#[test]
fn each_of_many_ranges_is_found_and_nothing_between_them() {
    let (mut random, count) = (fastrand::Rng::with_seed(19), 100);
    let source = "#extension GL_EXT_buffer_reference : require
        layout(local_size_x = 4) in;
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
        layout(buffer_reference, buffer_reference_align = 16) buffer Probes { Word at[400]; };
        layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
        layout(push_constant) uniform Push { Probes probes; Words found; };
        void main() { for (uint i = gl_LocalInvocationIndex; i < 400; i += 4) found.at[i] = probes.at[i].value; }";
    for rig in Rig::both() {
        let (data, found) = (rig.holding(&Vec::from_iter(1..=4 * count)), rig.holding(&[9; 400]));
        let starts = Vec::from_iter((0..count).map(|index| random.u64(1..4) << 32 | u64::from(index) << 16));
        let probes = starts.iter().flat_map(|start| [start - 4, *start, start + 12, start + 16]);
        let probes = rig.holding(&Vec::from_iter(probes.flat_map(|at| [at as u32, (at >> 32) as u32])));
        // Each has a shorter window within it.
        let ranges = (0..).zip(&starts).flat_map(|(index, &start)| {
            [(start, part(&data, 16 * index, 16)), (start + 8, part(&data, 16 * index + 8, 4))]
        });
        let set = set_of(ranges.chain([(FIRST, whole(&probes)), (SECOND, whole(&found))]));
        rig.run([follow(&validated(&rig, "vulkan1.0", &glsl_for("vulkan1.0", source)), &set, [FIRST, SECOND])])
            .unwrap();
        assert_eq!(words(&found), Vec::from_iter((0..count).flat_map(|index| [0, 4 * index + 1, 4 * index + 4, 0])));
    }
}

#[test]
fn a_run_by_address_is_ordered_with_all_around_it() {
    let rig = Rig::new();
    let (add, step) = (rig.kernel(ADD), rig.kernel(MOVE));
    let (data, copy) = (rig.holding(&[0; 4]), rig.holding(&[0; 4]));
    let set = set_of([(FIRST, whole(&data))]);
    assert!(step.uses_bus() && !add.uses_bus());
    for _ in 0..2 {
        let (fill, moved) =
            (Command::Fill { to: whole(&data), word: 5 }, |at| follow(&step, &set, [FIRST + at, FIRST + at + 4]));
        let copied = Command::Copy { from: whole(&data), to: whole(&copy) };
        rig.run([fill, moved(0), moved(4), dispatch(&add, &[&data], &[10], ONE), moved(8), copied]).unwrap();
        assert_eq!(words(&copy), [15, 16, 17, 18]);
    }
}

#[test]
fn a_kept_table_lets_buffers_move_and_goes_with_its_set() {
    let rig = Rig::new();
    let (step, mut small) = (rig.kernel(MOVE), rig.holding(&[1]));
    let host = rig.0.import(Arc::new(Region::create(1 << 16).unwrap()), 4).unwrap().unwrap();
    let set = set_of([(FIRST, whole(&small)), (SECOND, whole(&host))]);
    let there_and_back = || rig.run([[FIRST, SECOND], [SECOND, FIRST]].map(|way| follow(&step, &set, way))).unwrap();
    there_and_back();
    assert_eq!(small.export().unwrap().is_some(), rig.adapter().exports);
    there_and_back();
    host.while_unpinned(&mut || {});
    there_and_back();
    assert_eq!([words(&small), words(&host)], [[7], [6]]);
    let storage =
        Arc::downgrade(&(&*small as &dyn Any).downcast_ref::<crate::memory::Buffer>().unwrap().storage().unwrap());
    drop(set);
    Arc::get_mut(&mut small).unwrap().resize(0).unwrap();
    assert!(storage.upgrade().is_none());
}

#[test]
fn after_a_loss_host_buffers_are_reached_again_and_the_others_are_named() {
    let rig = Rig::new();
    let (step, doomed) = (rig.kernel(MOVE), rig.holding(&[1]));
    let host = rig.0.import(Arc::new(Region::create(1 << 16).unwrap()), 4).unwrap().unwrap();
    let sets = [set_of([(FIRST, whole(&host))]), set_of([(FIRST, whole(&host)), (SECOND, whole(&doomed))])];
    let run = |set| rig.run([follow(&step, set, [FIRST; 2])]);
    sets.iter().for_each(|set| drop(run(set).unwrap()));
    rig.0.lazy_gpu.gpu().unwrap().device.check::<()>("go on", Err(vk::Result::ERROR_DEVICE_LOST)).unwrap_err();
    run(&sets[0]).unwrap();
    fails_with(run(&sets[1]), "0x7000000000010000 on the bus: the buffer's contents went");
    assert_eq!(words(&host), [3]);
}

#[test]
fn a_gpu_needs_only_to_store_narrow_numbers() {
    let source = "#extension GL_EXT_buffer_reference : require
        #extension GL_EXT_shader_16bit_storage : require
        #extension GL_EXT_shader_8bit_storage : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Narrow { f16vec2 halves; int16_t small; uint8_t tiny; };
        layout(push_constant) uniform Push { Narrow from, to; };
        void main() {
            to.halves = f16vec2(2 * vec2(from.halves));
            to.small = int16_t(int(from.small) / 2);
            to.tiny = uint8_t(uint(from.tiny) / 2);
        }";
    let mut modest = adapter(Vec::new());
    let has = &mut modest.features;
    [has.core.shader_int64, has.core.shader_int16, has.v12.shader_float16, has.v12.shader_int8] = [vk::FALSE; 4];
    [has.v12.shader_buffer_int64_atomics, has.v12.shader_shared_int64_atomics] = [vk::FALSE; 2];
    for rig in [Rig::on(modest), Rig::new()] {
        let (kernel, data) =
            (validated(&rig, "vulkan1.1", &glsl(source)), rig.holding(&[0xc000_3c00, 0x00f0_fff0, 0, 0]));
        let set = set_of([(FIRST, whole(&data))]);
        rig.run([[FIRST, FIRST + 8], [SECOND, FIRST]].map(|way| follow(&kernel, &set, way))).unwrap();
        assert_eq!(words(&data), [0, 0, 0xc400_4000, 0x0078_fff8]);
    }
}

#[test]
fn a_gpu_without_addresses_refuses_them() {
    let mut modest = adapter(Vec::new());
    modest.features.v12.buffer_device_address = vk::FALSE;
    let rig = Rig::on(modest);
    fails_with(rig.compile(&glsl(MOVE)), "the capability PhysicalStorageBufferAddresses");
    let data = rig.holding(&[1; 4]);
    rig.run([dispatch(&rig.kernel(ADD), &[&data], &[2], ONE)]).unwrap();
    assert_eq!(words(&data), [3; 4]);
}

/// Copies 8 rows of 8 floats, which lie 8 apart at `from` and 16 apart at `to`.
const COPY_MATRIX: &str = r#"OpCapability Shader
    OpCapability VulkanMemoryModel
    OpCapability CooperativeMatrixKHR
    OpCapability PhysicalStorageBufferAddresses
    OpExtension "SPV_KHR_cooperative_matrix"
    OpMemoryModel PhysicalStorageBuffer64 Vulkan
    OpEntryPoint GLCompute %main "main" %push
    OpExecutionMode %main LocalSize LANES 1 1
    OpDecorate %address ArrayStride 4
    OpDecorate %Push Block
    OpMemberDecorate %Push 0 Offset 0
    OpMemberDecorate %Push 1 Offset 8
    %void = OpTypeVoid
    %fn = OpTypeFunction %void
    %uint = OpTypeInt 32 0
    %float = OpTypeFloat 32
    %rows = OpConstant %uint 0
    %sum = OpConstant %uint 2
    %subgroup = OpConstant %uint 3
    %8 = OpConstant %uint 8
    %16 = OpConstant %uint 16
    %matrix = OpTypeCooperativeMatrixKHR %float %subgroup %8 %8 %sum
    %address = OpTypePointer PhysicalStorageBuffer %float
    %Push = OpTypeStruct %address %address
    %to_push = OpTypePointer PushConstant %Push
    %push = OpVariable %to_push PushConstant
    %main = OpFunction %void None %fn
    %start = OpLabel
    %both = OpLoad %Push %push
    %from = OpCompositeExtract %address %both 0
    %to = OpCompositeExtract %address %both 1
    %value = OpCooperativeMatrixLoadKHR %matrix %from %rows %8 Aligned 16
    OpCooperativeMatrixStoreKHR %to %value %rows %16 Aligned 16
    OpReturn
    OpFunctionEnd"#;

/// Of the lavapipes, it takes Mesa 26's to run it.
#[test]
fn a_matrix_is_moved_only_if_all_of_it_is_within_reach() {
    let rig = Rig::new();
    let text = COPY_MATRIX.replace("LANES", &rig.adapter().v11.subgroup_size.to_string());
    let compiled = rig.compile(&gpufs_spirv::text::assemble_shader(text.as_bytes()).unwrap());
    if !rig.adapter().matrix_shapes.iter().any(|shape| shape.sizes[..2] == [8, 8]) {
        return fails_with(compiled, "lacks");
    }
    let (kernel, from, first) = (compiled.unwrap(), rig.holding(&Vec::from_iter(1..=64)), FIRST - 8);
    let copied = Vec::from_iter((0..120).map(|at| if at % 16 < 8 { at / 16 * 8 + at % 16 + 1 } else { 99 }));
    let cleared = Vec::from_iter(copied.iter().map(|&word| if word == 99 { 99 } else { 0 }));
    for (way, expected) in
        [([first, SECOND], copied), ([first + 16, SECOND], cleared), ([first, SECOND + 16], vec![99; 120])]
    {
        let to = rig.holding(&[99; 120]);
        rig.run([follow(&kernel, &set_of([(first, whole(&from)), (SECOND, whole(&to))]), way)]).unwrap();
        assert_eq!(words(&to), expected);
    }
}
