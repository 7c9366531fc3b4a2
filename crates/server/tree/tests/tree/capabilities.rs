use gpufs_server::devices::Devices;
use gpufs_wire::{Access, BackendType, GpuType, RootInfo};

use crate::support::*;

#[test]
fn every_device_is_read_back_from_its_info() {
    let devices = Devices::new(None).open_all(&[]).unwrap();
    for device in &devices {
        let (info, sh) = (device.info(), Shell::on(device.clone()));
        let text = sh.cat("info");
        let expected = RootInfo { device: info.clone(), devices: vec![info.name.clone()], user: "glenda".into() };
        assert_eq!(RootInfo::parse(&text), expected);
        let mut keys = Vec::from_iter(text.lines().map(|line| line.split(' ').next().unwrap()));
        keys.sort_unstable();
        assert!(keys.is_sorted_by(|one, next| one < next), "a key is there twice: {keys:?}");
        assert!(info.binding_alignment.is_power_of_two() && (8..=256).contains(&info.binding_alignment));
        assert!(info.subgroup_sizes.contains(&info.subgroup_size));
        assert!(info.buffer_atomics.iter().chain(&info.workgroup_atomics).all(|atomic| info.spirv.contains(atomic)));
    }
    let named = |name: &str| devices.iter().map(|device| device.info()).find(|info| info.name == name).unwrap();
    assert_eq!((named("cpu").gpu_type, named("cpu").host_buffers), (None, Access::Mapped));
    assert_eq!(named("check").backend_type, BackendType::Checker);
    assert_eq!(named("check").subgroup_sizes, [4, 8, 16, 32, 64]);
    assert_eq!(named("vulkan").is_gpu(), named("vulkan").gpu_type != Some(GpuType::Software));
}

#[test]
fn a_workgroup_may_be_as_large_as_its_device_says_and_no_larger() {
    for name in ["cpu", "check"] {
        let device = Devices::new(None).open(name).unwrap();
        let (depth, words) = (device.info().max_workgroup_size[2], device.info().max_workgroup_bytes / 4);
        let shader = |words: u32| {
            glsl(&format!(
                "layout(local_size_z_id = 0) in; shared int s[{words}]; layout(binding = 0) buffer Data {{ int v[]; }};
                void main() {{ if (gl_LocalInvocationIndex == 0) {{ s[v[0]] = 7; v[0] = s[v[0]]; }} }}"
            ))
        };
        let sh = Shell::on(device.clone()).loaded(&shader(words), &[words as i32 - 1]);
        sh.ok("1/ctl", &format!("spec 0 {depth}\nc\nr main"));
        assert_eq!(sh.get("0/buffer"), bytes(&[7]));
        fails_with(sh.hold("1/ctl").say(&format!("spec 0 {}\nc\n", depth + 1)), libc::EINVAL, "invocations");
        sh.put("1/shader", &shader(words + 1)).unwrap();
        fails_with(sh.hold("1/ctl").say("spec 0 1\nc\n"), libc::EINVAL, "workgroup memory");
    }
}

/// Few GPUs have these, so no test that compares devices reaches them.
#[test]
fn the_hosts_devices_have_the_atomics_on_halves_that_they_list() {
    let module = glsl(
        "#extension GL_EXT_shader_atomic_float2 : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_shader_16bit_storage : require
        layout(binding = 0) buffer Data { float16_t v[]; };
        shared float16_t s;
        void main() {
            s = 1.0hf; atomicAdd(s, 2.0hf); atomicMin(s, 2.0hf);
            atomicAdd(v[0], s); atomicMax(v[1], 1.0hf);
        }",
    );
    for name in ["cpu", "check"] {
        let sh = Shell::on(Devices::new(None).open(name).unwrap()).loaded(&module, &[0]);
        assert!(sh.value("info", "workgroup_atomics").contains("AtomicFloat16MinMaxEXT"));
        sh.ok("1/ctl", "r main");
        assert_eq!(sh.get("0/buffer"), bytes(&[0x3c00_4000]));
    }
}
