//! WGSL, GLSL, HLSL and assembly. `tests/defaults/test_hlsl.py` compares the compilers of HLSL, and has Slang.

use std::process::Command;

use crate::support::*;

const GLSL: &str = "// A comment may come before #version.
#version 450 // and after it
layout(local_size_x = 1) in;
layout(binding = 0) buffer Out { uint n; };
void main() { // é
    n = VALUE;
}
";

const HLSL: &str = "RWStructuredBuffer<uint> n : register(u0);
// [numthreads(1, 1, 1)] void commented_out() {}
[numthreads(1, 1, 1)]
void CSMain() {
    // é
    n[0] = VALUE;
}
";

const WGSL: &str = "@group(0) @binding(0) var<storage, read_write> n: u32;
// Not #version 450.
@compute @workgroup_size(1)
fn go() {
    // é
    n = VALUE;
}
";

const LANGUAGES: [(&str, &str); 3] = [("a.comp", GLSL), ("a.hlsl", HLSL), ("a.wgsl", WGSL)];

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn text_works_however_it_was_saved() {
    for (name, template) in LANGUAGES {
        let text = template.replace("VALUE", "7u");
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for bytes in [
            utf16(&windows, u16::to_le_bytes),
            utf16(&text, u16::to_be_bytes),
            windows.into_bytes(),
            text.replace('\n', "\r").replace("    ", "\t\u{a0}").into_bytes(),
            text.trim_end().chars().map(|latin1| latin1 as u8).collect(),
        ] {
            Folder::new().with(name, bytes).prints(&format!("{name} -p n:4"), "7");
        }
    }
}

#[test]
fn the_language_is_recognised_without_an_extension() {
    for (_, template) in LANGUAGES {
        assert_eq!(printed(Folder::new().pipe("- -p n:4", template.replace("VALUE", "7u").as_bytes())), "7");
    }
    let folder = Folder::new().with("notes", "hello").with("empty.comp", "").with("noise", [0, 0, 0, 1, 2]);
    folder.ends("notes", REFUSED, &["notes", ".wgsl, .comp, .hlsl, .slang or .spvasm"]);
    folder.ends("empty.comp", REFUSED, &["empty.comp: the shader is empty"]);
    folder.ends("noise", REFUSED, &["neither SPIR-V nor text"]);
    folder.ends("absent.wgsl", OTHER, &["cannot read absent.wgsl: No such file"]);
}

#[test]
fn a_name_is_only_a_name() {
    for (name, template) in LANGUAGES {
        let name = format!("-o \"my\" $(folder)/-D é\n{}", name.to_uppercase());
        let folder = Folder::new().with(&name, template.replace("VALUE", "7u"));
        assert_eq!(printed(folder.command("-p n:4 --").arg(name).output().unwrap()), "7");
    }
}

#[test]
fn errors_give_the_file_and_the_line() {
    for (name, template) in LANGUAGES {
        let path = format!("src/{name}");
        let folder = Folder::new().with(&path, template.replace("VALUE", "nonsense").replace('\n', "\r\n"));
        folder.ends(&format!("{path} -p n:4"), REFUSED, &[&format!("{path}:6"), "nonsense"]);
    }
    let folder =
        Folder::new().with("a.wgsl", WGSL.replace("VALUE", "u32(f32(n) << 1u)")).with("a.comp", "void main() {}");
    folder.ends("a.wgsl", REFUSED, &["a.wgsl:6"]);
    folder.ends("a.comp", REFUSED, &["#version 450"]);
}

#[test]
fn macros_and_includes_reach_the_compiler() {
    for (name, template) in &LANGUAGES[..2] {
        let text = template.replace("VALUE", "\n#include \"near.h\"\n#include \"far.h\"\n + FLAG + SUM");
        let folder =
            Folder::new().with(&format!("src/{name}"), text).with("src/near.h", "1000\n").with("lib/far.h", "+ 100\n");
        folder.prints(&format!("src/{name} -Ilib -DFLAG -D SUM=(4+6) -p n:4"), "1111");
        folder.ends(&format!("src/{name} -p n:4"), REFUSED, &["far.h"]);
        folder.ends(&format!("src/{name} -I nowhere"), USAGE, &["-I nowhere"]);
        let folder = folder.with("src/near.h", "\u{feff}1000\n");
        folder.ends(&format!("src/{name} -Ilib -DFLAG -DSUM"), REFUSED, &["src/near.h:1", "byte order mark"]);
    }
    Folder::new().ends("double.wgsl -DN=1", USAGE, &["no preprocessor", "--set"]);
}

#[test]
fn spirv_comes_from_a_file_or_a_pipe_in_either_byte_order() {
    let folder = Folder::new().with("a.comp", GLSL.replace("VALUE", "7"));
    let glslang =
        Command::new("glslangValidator").args(["--quiet", "-V", "-g0", "a.comp"]).current_dir(folder.path("")).status();
    assert!(glslang.expect("this test needs glslangValidator").success());
    let module = folder.read("comp.spv");
    folder.prints("comp.spv -p 0", "7");
    let swapped: Vec<u8> = module.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    assert_eq!(printed(folder.pipe("- -p 0.0", &swapped)), "7");
    ended(folder.pipe("- -p 0", &module[..module.len() - 9]), REFUSED, &["stdin", "cut off"]);
}

#[test]
fn an_entry_point_is_chosen_or_asked_for() {
    let wgsl = WGSL.replace("VALUE", "1u") + "@compute @workgroup_size(1) fn other() { n = 2u; }";
    let hlsl = HLSL.replace("VALUE", "1") + "[numthreads(1, 1, 1)] void other() { n[0] = 2; }";
    let glsl = GLSL.replace("VALUE", "2").replace("main", "other");
    let folder = Folder::new().with("a.wgsl", wgsl).with("a.hlsl", hlsl).with("a.comp", glsl);
    folder.ends("a.wgsl", USAGE, &["go, other", "--entry"]);
    folder.ends("a.hlsl", USAGE, &["(CSMain, other)", "--entry"]);
    for (name, _) in LANGUAGES {
        folder.prints(&format!("{name} --entry other -p n:4"), "2");
        folder.ends(&format!("{name} --entry nosuch -p n:4"), USAGE, &["nosuch"]);
    }
}

#[test]
fn only_glsl_and_hlsl_need_a_compiler() {
    let folder = Folder::new().with("a.comp", GLSL).with("a.hlsl", HLSL);
    let alone = |line| folder.command(line).env("PATH", "/nonexistent").output().unwrap();
    ended(alone("a.comp"), OTHER, &["glslang-tools"]);
    ended(alone("a.hlsl"), OTHER, &["glslang-tools"]);
    assert_eq!(printed(alone("double.wgsl -i 0=in.bin -p result")), "2; 4; 6; 8");
}

#[test]
fn what_the_device_lacks_is_refused_by_name() {
    let shader = "@group(0) @binding(0) var picture: texture_multisampled_2d<u32>; var<workgroup> texel: vec4u;
        @compute @workgroup_size(1) fn main() { texel = textureLoad(picture, vec2u(), 1); }";
    Folder::new().with("a.wgsl", shader).ends("a.wgsl", REFUSED, &["a.wgsl", "multisampled"]);
    Folder::new().with("a.wgsl", shader).ends("a.wgsl -i picture=in.bin", REFUSED, &["a.wgsl", "multisampled"]);
    Folder::new().with("a.wgsl", shader).ends("a.wgsl -o picture=out.png:4x4", REFUSED, &["a.wgsl", "multisampled"]);
}

#[test]
fn an_image_takes_its_texels_from_a_flag() {
    let shader = "@group(0) @binding(0) var source: texture_2d<f32>;
        @group(0) @binding(1) var<storage, read_write> sum: f32;
        @compute @workgroup_size(1) fn main() {
            sum = textureLoad(source, vec2u(0, 0), 0).r + 10 * textureLoad(source, vec2u(1, 0), 0).r;
        }";
    let folder = Folder::new().with("a.wgsl", shader);
    folder.ends("a.wgsl --set source=a.wgsl -p sum", USAGE, &["--set reads no file; -i source="]);
    folder.prints("a.wgsl --texture source=r32float,2,1 --set source=3,8 -p sum", "83.0");
    folder.ends("a.wgsl --texture source=r32float,2,1 --set source=3,8,1 -p sum", USAGE, &["3 texels", "2 in a level"]);
}

#[test]
fn wgsl_has_its_extensions() {
    let shader = "enable f16, subgroups, wgpu_f64;
        struct Out { half: f16, wide: u64, precise_: f64, lanes: u32, untouched: u32 }
        @group(0) @binding(0) var<storage, read_write> out: Out;
        var<push_constant> shift: u32;
        var<workgroup> subgroups: array<u32, 1024>;
        @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) i: u32) {
            let lanes = subgroupAdd(1u);
            if i == 0u { out = Out(f16(shift) / 16h, 1lu << shift, f64(shift) / 3.0lf, lanes, subgroups[shift]); }
        }";
    let expected = "half: 2.5; wide: 1099511627776; precise_: 13.333333333333334; lanes: 32; untouched: 0";
    Folder::new().with("a.wgsl", shader).prints("a.wgsl --set shift=40 -p out", expected);
}

#[test]
fn a_long_wgsl_loop_runs_to_its_end() {
    let shader = "@group(0) @binding(0) var<storage, read_write> n: array<u32, 2>;
        @compute @workgroup_size(1) fn main() { while n[0] != 1u { n[0] = 5u * n[0] % 1000003u; n[1]++; } }";
    let turns = std::iter::successors(Some(5), |n| Some(5 * n % 1_000_003)).take_while(|&n| n != 1).count();
    assert!(turns > 100_000);
    Folder::new().with("a.wgsl", shader).prints("a.wgsl -s n=5,0 -p n", &format!("1; {turns}"));
}

#[test]
fn a_long_wgsl_expression_does_not_overflow_the_stack() {
    let shader = WGSL.replace("VALUE", &("n + ".repeat(3000) + "1u"));
    Folder::new().with("a.wgsl", shader).prints("a.wgsl -s n=2 -p n", "6001");
}

#[test]
fn glsl_for_opengl_may_have_loose_uniforms() {
    let shader = "#version 430
        layout(local_size_x = 1) in;
        uniform uint a, b;
        layout(binding = 0) buffer Out { uint n[1]; };
        void main() { n[0] = a - b; }";
    Folder::new().with("a.comp", shader).prints("a.comp -s a=5 -s b=2 -p 0:8", "3; 0");
}

#[test]
fn an_hlsl_matrix_is_set_row_by_row() {
    let shader = "cbuffer C { float2x3 m; }; RWStructuredBuffer<float> n;
        [numthreads(1, 1, 1)] void main() { n[0] = m[0][2]; n[1] = m[1][0]; }";
    Folder::new().with("a.hlsl", shader).prints("a.hlsl -s m=1,2,3,4,5,6 -p n:8", "3.0; 4.0");
}

#[test]
fn hlsl_registers_keep_their_numbers_unless_they_meet() {
    let shader = "cbuffer Gain : register(b0) { uint gain; };
        StructuredBuffer<uint> a : register(t0);
        ByteAddressBuffer b : register(t3, space1);
        RWStructuredBuffer<uint> c : register(u0);
        [[vk::binding(1)]] RWStructuredBuffer<uint> d;
        [numthreads(1, 1, 1)] void main() { c[0] = gain * a[1] + b.Load(12); d[0] = 5; }";
    let folder = Folder::new().with("a.hlsl", shader);
    folder.prints("a.hlsl -s gain=10 -i a=in.bin -i b=in.bin -p c:4 -p d:4", "# c; 24; # d; 5");
    folder.prints("a.hlsl -i b0=in.bin -i t0=in.bin -i 1.3=in.bin -p u0:4 -p 1:4", "# u0; 6; # 1; 5");
    folder.ends("a.hlsl -i 0=in.bin", USAGE, &["register t0 (a)", "register u0 (c)"]);
    folder.ends("a.hlsl -i 2=in.bin", USAGE, &["no buffer 2"]);
}

#[test]
fn a_wgsl_function_takes_a_pointer_to_a_part() {
    let text = "
        struct Body { pos: vec2u, hits: array<u32, 2> }
        @group(0) @binding(0) var<storage, read_write> n: array<u32, 5>;
        override STEP = 1u;
        var<private> seeds = array(10u, 20u);
        fn bump(p: ptr<function, u32>) -> u32 { *p += STEP; return *p; }
        fn hit(body: ptr<function, Body>, i: u32) { if i < 2 { bump(&body.hits[i]); } }
        fn shift(p: ptr<function, vec2u>, seed: ptr<private, u32>) { p.y += *seed; *seed *= 2; }
        @compute @workgroup_size(1) fn main(@builtin(local_invocation_index) zero: u32) {
            var bodies: array<Body, 2>;
            let body = &bodies[zero + 1];
            for (var i = 0u; i < 3; hit(body, 1)) {
                switch i { case 1: {} default: { shift(&body.pos, &seeds[zero + 1]); } }
                i++;
            }
            n = array(bump(&body.hits[1]), body.hits[1], body.pos.y, seeds[1], bodies[0].hits[1] + seeds[0]);
        }";
    Folder::new().with("a.wgsl", text).prints("a.wgsl -p n -s STEP=2", "8; 8; 60; 80; 10");
}

#[test]
fn wgsl_elects_the_first_active_lane() {
    let text = "enable subgroups;
        @group(0) @binding(0) var<storage, read_write> n: array<u32, 4>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            if i > 1 { n[i] = u32(subgroupElect()); }
        } // no newline";
    Folder::new().with("a.wgsl", text).prints("a.wgsl -p n", "0; 0; 1; 0");
}

#[test]
fn assembly_runs_and_its_mistakes_are_placed() {
    let square = include_str!("../../../../examples/square.spvasm");
    let folder = Folder::new().with("a.spvasm", square).with("a.txt", square);
    for name in ["a.spvasm", "a.txt"] {
        folder.prints(&format!("{name} -i data=in.bin -g 4 --print data"), "1; 4; 9; 16");
    }
    let folder = folder.with("b.spvasm", square.replace("OpIMul", "OpIMull"));
    folder.ends("b.spvasm", REFUSED, &["b.spvasm:35:16: ", "%square = OpIMull %uint"]);
}
