//! Loading, specializing, compiling and running.

use libc::{EDQUOT, EFBIG, EINVAL, ENOENT, ESTALE};

use crate::support::*;

fn with_shader(module: &[u8]) -> Shell {
    let sh = Shell::new();
    sh.ok("ctl", "n b 16\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0");
    sh.ok("1/ctl", "b 0");
    sh.put("1/shader", module).unwrap();
    sh
}

#[test]
fn a_module_may_come_in_any_pieces_and_either_byte_order() {
    let swapped: Vec<u8> = COUNT.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    let sh = with_shader(b"");
    let file = sh.hold("1/shader");
    for (index, piece) in swapped.chunks(7).enumerate().rev() {
        file.write(7 * index as u64, piece).unwrap();
    }
    assert_eq!(sh.get("1/shader"), swapped);
    sh.ok("1/ctl", "c\nr main");
    assert_eq!(sh.words("0/buffer")[0], 1);
}

#[test]
fn a_refused_module_is_explained_in_the_reply_and_the_log() {
    let image =
        glsl("layout(binding = 0, r32f) uniform image2DMS i; void main() { imageStore(i, ivec2(0), 0, vec4(1)); }");
    let sh = with_shader(b"");
    let modules = [
        (&[][..], "empty"),
        (&COUNT[..COUNT.len() - 6], "cut off"),
        (b"#version 450\n", "GLSL"),
        (&image, "multisampled"),
    ];
    for (module, cause) in modules {
        sh.put("1/shader", module).unwrap();
        fails_with(sh.echo("1/ctl", "c"), EINVAL, cause);
        assert!(sh.cat("1/log").ends_with(&sh.cat("1/ctl")));
        assert_eq!(sh.value("1/info", "compiled"), "no");
    }
    sh.put("1/shader", &COUNT).unwrap();
    sh.ok("1/ctl", "c");
    assert!(!sh.cat("1/log").contains("error"));
}

#[test]
fn a_run_needs_a_compile_of_what_is_there_now() {
    let sh = with_shader(&AFFINE);
    let run = || sh.echo("1/ctl", "r main");
    fails(run(), EINVAL, "the shader is not compiled; 'c' compiles it");
    sh.ok("1/ctl", "c\nspec BIAS 2");
    fails(run(), EINVAL, "a specialization constant changed since the last compile; 'c' compiles it again");
    sh.ok("1/ctl", "c");
    sh.put("1/shader", &AFFINE).unwrap();
    fails(run(), EINVAL, "the shader file changed since the last compile; 'c' compiles it again");
    sh.ok("1/ctl", "c\nset gain 1\nname s\nb 0");

    assert!(sh.echo("1/ctl", "spec BIAS x").is_err());
    let limit = sh.number("info", "max_shader_bytes");
    fails_with(sh.hold("1/shader").write(limit, b"x"), EFBIG, "a shader cannot hold");
    fails_with(sh.node("1/shader").unwrap().truncate(u64::MAX), EFBIG, "a shader cannot hold");
    sh.node("1/shader").unwrap().truncate(AFFINE.len() as u64).unwrap();
    run().unwrap();
    assert_eq!(sh.words("0/buffer"), [2; 4]);
}

#[test]
fn spec_takes_ids_and_names_numbers_and_bits() {
    let sh = with_shader(&glsl(
        "layout(constant_id = 0) const int I = 1;
        layout(constant_id = 1) const float F = 1;
        layout(constant_id = 7) const bool B = false;
        layout(binding = 0) buffer Data { int i; float f; int b; };
        void main() { i = I; f = F; b = B ? 5 : 6; }",
    ));
    sh.ok("1/ctl", "spec 0 -9\nspec F 0.5\nspec 0x7 true\nc\nr main");
    assert_eq!(sh.words("0/buffer"), [-9, 0x3f000000, 5, 0]);
    sh.ok("1/ctl", "spec I 0xffffffff\nspec 1 0x40000000\nspec B 0\nc\nr main");
    assert_eq!(sh.words("0/buffer"), [-1, 0x40000000, 6, 0]);

    let known = "the shader has 0 (I), 1 (F), 7 (B)";
    fails(sh.echo("1/ctl", "spec G 1"), EINVAL, &format!("no specialization constant 'G'; {known}"));
    fails_with(sh.echo("1/ctl", "spec 2 many"), EINVAL, "specialization constant 2: ");
    sh.ok("1/ctl", "spec 2 1\nc\nr main");
    assert_eq!(sh.words("0/buffer"), [-1, 0x40000000, 6, 0]);
    assert!(sh.cat("1/log").contains("no specialization constant 2: its value is ignored\n"));
    fails_with(sh.echo("1/ctl", "spec I 1.5"), EINVAL, "specialization constant 0 (I): ");
    fails_with(sh.echo("1/ctl", &format!("spec I {}", "0".repeat(500))), EFBIG, "a constant's value");
}

#[test]
fn spec_by_id_may_come_before_the_module() {
    let sh = with_shader(b"");
    fails_with(sh.echo("1/ctl", "spec BIAS 1"), EINVAL, "the shader file is empty");
    fails_with(sh.echo("1/ctl", "spec 3 many"), EINVAL, "specialization constant 3: ");
    sh.ok("1/ctl", "spec 3 2.5\nspec 9 true");
    sh.put("1/shader", &AFFINE).unwrap();
    fails_with(sh.echo("1/ctl", "c"), EINVAL, "specialization constant 3 (BIAS): ");
    sh.ok("1/ctl", "spec 3 25\nc\nr main");
    assert_eq!(sh.words("0/buffer"), [25; 4]);
    assert!(sh.cat("1/log").contains("no specialization constant 9: its value is ignored\n"));
}

#[test]
fn values_for_a_missing_module_are_capped() {
    let sh = with_shader(b"");
    let limit = sh.number("info", "max_constants");
    sh.ok("1/ctl", &(0..limit).map(|id| format!("spec {id} 1\n")).collect::<String>());
    fails_with(sh.echo("1/ctl", &format!("spec {limit} 1")), EDQUOT, "too many specialization constants");
    sh.ok("1/ctl", "spec 0 2");
}

#[test]
fn spec_can_replace_a_default_that_is_not_valid() {
    let sh = with_shader(&assemble(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpName %x "WIDTH"
        OpDecorate %x SpecId 0
        OpDecorate %size BuiltIn WorkgroupSize
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %u32 = OpTypeInt 32 0
        %uvec3 = OpTypeVector %u32 3
        %one = OpConstant %u32 1
        %x = OpSpecConstant %u32 0
        %size = OpSpecConstantComposite %uvec3 %x %one %one
        %main = OpFunction %void None %fn
        %start = OpLabel
        OpReturn
        OpFunctionEnd"#,
    ));
    fails_with(sh.echo("1/ctl", "c"), EINVAL, "orkgroup");
    sh.ok("1/ctl", "spec WIDTH 8\nc\nr main");
    assert_eq!(sh.value("1/info", "workgroup_size"), "8 1 1");
}

#[test]
fn push_constants_are_set_by_name_or_as_bytes() {
    let sh = with_shader(&AFFINE);
    sh.ok("1/ctl", "set shift 10 20\nc\nr main");
    assert_eq!((sh.words("1/push"), sh.words("0/buffer")), (vec![0, 0, 10, 20], vec![29; 4]));
    sh.ok("1/ctl", "set gain -1\nset shift[1] 0x1\nr main");
    assert_eq!(sh.words("0/buffer"), [-19; 4]);

    fails_with(sh.echo("1/ctl", "set gian 1"), EINVAL, "gain, shift");
    fails_with(sh.echo("1/ctl", "set shift 1"), EINVAL, "2 values");
    fails_with(sh.echo("1/ctl", "set shift 1 x"), EINVAL, "i32");
    let limit = sh.number("info", "max_push_bytes");
    fails_with(sh.hold("1/push").write(limit, b"x"), EFBIG, "the push constants cannot hold");
    assert_eq!(sh.words("1/push"), [-1, 0, 10, 1]);

    sh.put("1/push", &bytes(&[2])).unwrap();
    sh.ok("1/ctl", "r main");
    assert_eq!(sh.words("0/buffer"), [-39; 4]);
}

#[test]
fn set_needs_push_constants_that_fit() {
    let sh = with_shader(b"");
    fails_with(sh.echo("1/ctl", "set gain 1"), EINVAL, "the shader file is empty");
    sh.put("1/shader", &COUNT).unwrap();
    fails(sh.echo("1/ctl", "set gain 1"), EINVAL, "the shader has no push constants");
    let limit = sh.number("info", "max_push_bytes");
    let far = glsl(&format!(
        "layout(binding = 0) buffer Data {{ int v; }};
        layout(push_constant) uniform Push {{ layout(offset = {limit}) int far; }};
        void main() {{ v = far; }}"
    ));
    sh.put("1/shader", &far).unwrap();
    fails_with(sh.echo("1/ctl", "set far 1"), EFBIG, "the push constants cannot hold");
}

#[test]
fn counts_default_to_one_and_completed_runs_are_timed() {
    let sh = Shell::ready(&COUNT, &[0]);
    let mut total = 0;
    for (counts, groups) in [("", 1), ("3", 3), ("3 2", 6), ("3 2 0x10", 96), ("0", 0), ("5 5 0", 0)] {
        sh.put("0/buffer", &bytes(&[0])).unwrap();
        sh.ok("1/ctl", &format!("r main {counts}"));
        assert_eq!(sh.words("0/buffer"), [groups]);
        total += sh.number("1/info", "last_ns");
    }
    fails(sh.echo("1/ctl", "r mian"), EINVAL, "no entry point 'mian'; the shader has main");
    assert_eq!([sh.number("1/info", "runs"), sh.number("1/info", "total_ns")], [6, total]);
    assert!(total > 0);
}

#[test]
fn counts_may_come_from_a_buffer() {
    let sh = Shell::ready(&COUNT, &[0]);
    sh.ok("ctl", "n b");
    sh.put("2/buffer", &bytes(&[2, 3, 5, 7, 0])).unwrap();
    sh.ok("1/ctl", "r main @2\nr main @2 4\nr main @2 8");
    for (command, errno, message) in [
        ("r main @2 12", EINVAL, "12 bytes at offset 12 do not fit in buffer 2, which has 20 bytes"),
        ("r main @2 2", EINVAL, "offset 2 is not a multiple of 4"),
        ("r main @1", EINVAL, "object 1 is a shader, not a buffer"),
        ("r main @3", ENOENT, "no object 3"),
    ] {
        fails(sh.echo("1/ctl", command), errno, message);
    }
    assert_eq!(sh.words("0/buffer"), [30 + 105]);
}

#[test]
fn info_describes_the_interface_before_any_compile() {
    let head = "type shader\nid 1\nsize 0\ncompiled no\npool 0\nrunning 0\nruns 0\nlast_ns 0\ntotal_ns 0\n";
    let sh = with_shader(b"");
    assert_eq!(sh.cat("1/info"), head);
    let module = glsl(
        "layout(local_size_x = 2, local_size_y = 3) in;
        layout(constant_id = 4) const float GAIN = 1;
        struct Light { vec3 pos; float power; };
        layout(set = 1, binding = 2) uniform Scene { layout(row_major) mat2x3 m; Light lights[2]; } scene;
        layout(binding = 5) writeonly buffer Out { uint n; float v[]; };
        layout(push_constant) uniform Push { int k; Light key; };
        void main() { v[k] = GAIN * scene.m[0][0] * key.power; }",
    );
    sh.put("1/shader", &module).unwrap();
    sh.ok("1/ctl", "spec GAIN 2.5");
    let expected = [
        "constant 4 GAIN f32 2.5",
        "entry main",
        "workgroup_size 2 3 1",
        "binding 0 5 Out 4 storage w",
        "member n 0 u32",
        "member v 4 array<f32> stride 4",
        "binding 1 2 scene 80 uniform r",
        "member m 0 mat2x3<f32> stride 16 row_major",
        "member lights 48 array<{pos:vec3<f32>,power:f32},2> stride 16",
        "member lights[0].pos 48 vec3<f32>",
        "member lights[0].power 60 f32",
        "push Push 32",
        "member k 0 i32",
        "member key.pos 16 vec3<f32>",
        "member key.power 28 f32",
        "kernarg_size 64",
        "kernarg 0 binding 0 5",
        "kernarg 16 binding 1 2",
        "kernarg 32 push",
    ];
    assert_eq!(sh.cat("1/info").lines().skip(head.lines().count()).collect::<Vec<_>>(), expected);
}

#[test]
fn entry_points_have_their_own_bindings_and_their_names_forge_nothing() {
    let sh = Shell::new();
    sh.ok("ctl", "n s");
    let module = assemble(
        "OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %idle \"idle\"
        OpEntryPoint GLCompute %store \"store\"
        OpEntryPoint GLCompute %idle \"x\nruns 9\"
        OpExecutionMode %idle LocalSize 1 1 1
        OpExecutionMode %store LocalSize 2 1 1
        OpName %data \"a\nb \x1b\"
        OpDecorate %Data Block
        OpMemberDecorate %Data 0 Offset 0
        OpDecorate %data DescriptorSet 1
        OpDecorate %data Binding 0
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %u32 = OpTypeInt 32 0
        %Data = OpTypeStruct %u32
        %pointer = OpTypePointer StorageBuffer %Data
        %data = OpVariable %pointer StorageBuffer
        %seven = OpConstant %u32 7
        %value = OpConstantComposite %Data %seven
        %idle = OpFunction %void None %fn
        %1 = OpLabel
        OpReturn
        OpFunctionEnd
        %store = OpFunction %void None %fn
        %2 = OpLabel
        OpStore %data %value
        OpReturn
        OpFunctionEnd",
    );
    sh.put("0/shader", &module).unwrap();
    sh.ok("0/ctl", "c\nr idle");
    fails(sh.echo("0/ctl", "r main"), EINVAL, r"no entry point 'main'; the shader has idle, store, x\nruns 9");
    fails_with(sh.echo("0/ctl", "r store"), EINVAL, r"set 1 binding 0 (a?b ?) is not bound");
    let info = sh.cat("0/info");
    for line in [r"entry x\nruns\u{20}9", r"binding 1 0 a?b\u{20}? 4 storage rw", "member 0 0 u32"] {
        assert!(info.lines().any(|found| found == line), "no {line} in:\n{info}");
    }
    sh.ok("ctl", "n b 4\nn p 2\ns 0 1 1\nb 1 0 1 0");
    sh.ok("0/ctl", "b 0\nr store");
    assert_eq!(sh.words("1/buffer"), [7]);
}

#[test]
fn a_deleted_shaders_files_do_not_reach_its_successor() {
    let sh = Shell::ready(&AFFINE, &[0]);
    let (ctl, module, push) = (sh.hold("1/ctl"), sh.hold("1/shader"), sh.hold("1/push"));
    sh.ok("ctl", "d 1\nn s");
    let commands = ["c", "r main", "b 0", "spec 3 1", "set gain 1", "name x"].map(|command| ctl.say(command));
    for result in commands.into_iter().chain([module.write(0, b"x"), push.write(0, b"x")]) {
        fails(result, ESTALE, "shader 1 was deleted");
    }
    assert_eq!([sh.value("1/info", "size"), sh.value("1/info", "pool")], ["0", "-1"]);
}

const SQUARE: &str = include_str!("../../../../../examples/square.spvasm");

#[test]
fn shader_takes_assembly_text() {
    let saved = format!("\u{feff}{}", SQUARE.replace('\n', "\r\n"));
    let sh = with_shader(saved.as_bytes());
    sh.put("0/buffer", &bytes(&[2, 3, 4, 5])).unwrap();
    assert_eq!(sh.value("1/info", "entry"), "main");
    sh.ok("1/ctl", "c\nr main 4");
    assert_eq!(sh.words("0/buffer"), [4, 9, 16, 25]);
    assert_eq!(sh.cat("1/shader"), saved);
    assert!(sh.cat("1/text").contains("%data = OpVariable"));

    sh.put("1/shader", SQUARE.replace("%word %word", "%word %wrd").as_bytes()).unwrap();
    let message =
        "line 35, column 35: '%wrd' is never defined (did you mean %word?), in: %square = OpIMul %uint %word %wrd";
    fails(sh.echo("1/ctl", "c"), EINVAL, message);
    fails(sh.open("1/text", READ).unwrap().all(), EINVAL, message);
}

#[test]
fn text_is_a_module_that_can_be_edited_and_written_back() {
    let sh = with_shader(b"");
    assert_eq!(sh.cat("1/text"), "");
    sh.put("1/shader", &COUNT).unwrap();
    let edited = sh.cat("1/text").replace("LocalSize 1 1 1", "LocalSize 7 1 1");
    sh.put("1/shader", edited.as_bytes()).unwrap();
    sh.ok("1/ctl", "c\nr main");
    assert_eq!(sh.words("0/buffer")[0], 7);
}
