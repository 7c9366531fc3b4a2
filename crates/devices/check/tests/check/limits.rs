use gpufs_device::{Checks, Groups};
use gpufs_wire::LimitSet;

use crate::support::{Shader, compile};

fn shader(declarations: &str, body: &str) -> Shader {
    let spirv = compile(&format!("#version 450\n{declarations} void main() {{ {body} }}"), "-g");
    Shader::of(&spirv, 32, 2, &Checks { limits: Some(LimitSet::WebGpu), ..Checks::default() })
}

/// The names of the limits in a run's log.
fn passed((first, log): (Option<String>, Vec<String>)) -> Vec<String> {
    assert_eq!(first.is_some(), !log.is_empty());
    assert!(log.iter().all(|line| line.starts_with("error: limit: ") && line.ends_with("(--allow limit)")), "{log:?}");
    log.iter().flat_map(|line| line.split(' ').find(|word| word.starts_with("max"))).map(Into::into).collect()
}

/// `make` gives a shader that is within the limits for `most`, and passes these for one more.
#[track_caller]
fn holds(most: u32, limits: &[&str], make: impl Fn(u32) -> Shader) {
    assert_eq!(passed(make(most).run()), [""; 0]);
    assert_eq!(passed(make(most + 1).run()), limits);
}

#[test]
fn workgroups() {
    let sized = |sizes: String| shader(&format!("layout({sizes}) in;"), "");
    let invocations = "maxComputeInvocationsPerWorkgroup";
    holds(256, &["maxComputeWorkgroupSizeX", invocations], |n| sized(format!("local_size_x = {n}")));
    holds(256, &["maxComputeWorkgroupSizeY", invocations], |n| sized(format!("local_size_y = {n}")));
    holds(16, &[invocations], |n| sized(format!("local_size_x = 16, local_size_y = {n}")));
    let storage = ["maxComputeWorkgroupStorageSize"];
    holds(1024, &storage, |n| shader(&format!("shared vec3 tile[{n}], unused[9];"), "tile[0] = vec3(1);"));
    holds(4092, &storage, |n| shader(&format!("shared uint tile[{n}], one;"), "tile[0] = one = 1;"));
    holds(204, &storage, |n| {
        shader(&format!("struct S {{ bool a; mat3 b; vec3 c; float d; }}; shared S tile[{n}];"), "tile[0].d = 1;")
    });
}

#[test]
fn bindings() {
    let many = |kind: &str, count: u32| {
        let declare = |n| format!("layout(binding = {n}) {kind} B{n} {{ uint b{n}; }};");
        shader(
            &String::from_iter((0..count).map(declare)),
            &String::from_iter((0..count).map(|n| format!("uint c{n} = b{n};"))),
        )
    };
    holds(8, &["maxStorageBuffersPerShaderStage"], |n| many("buffer", n));
    holds(12, &["maxUniformBuffersPerShaderStage"], |n| many("uniform", n));
    let at = |place: String| shader(&format!("layout({place}) buffer B {{ uint b; }};"), "b = 1;");
    holds(3, &["maxBindGroups"], |n| at(format!("set = {n}, binding = 0")));
    holds(999, &["maxBindingsPerBindGroup"], |n| at(format!("binding = {n}")));
}

#[test]
fn dispatches() {
    let shader =
        shader("layout(binding = 0) buffer S { uint s; }; layout(binding = 1) uniform U { uint u; };", "s = u;");
    let run =
        |sizes: [u64; 2], groups| shader.run_on(sizes.map(|len| shader.buffer_of(len)).into(), Groups::Direct(groups));
    assert_eq!(passed(run([128 << 20, 64 << 10], [1, 65535, 1])), [""; 0]);
    assert_eq!(passed(run([4, (64 << 10) + 4], [1; 3])), ["maxUniformBufferBindingSize"]);
    assert_eq!(passed(run([4, 4], [1, 65536, 1])), ["maxComputeWorkgroupsPerDimension"]);
    assert_eq!(
        run([(128 << 20) + 4, 4], [1; 3]).0.unwrap(),
        "limit: S (set 0 binding 0) is bound to 134217732 bytes, and WebGPU's maxStorageBufferBindingSize is 134217728 \
         (--allow limit)"
    );
}
