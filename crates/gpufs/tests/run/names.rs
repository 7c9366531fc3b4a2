//! Slots, values, sizes and workgroups.

use crate::support::*;

const PARAMETERS: &str = "#version 450
layout(local_size_x_id = 7) in;
layout(constant_id = 1) const int BIAS = 1;
layout(constant_id = 2) const bool NEGATE = false;
struct Light { vec3 pos; float gain; };
layout(push_constant) uniform Push { uint n; Light light; } pc;
layout(binding = 0) uniform Scene { mat2 turn; uint n; } scene;
layout(binding = 1) buffer Out { float sum; vec2 turned; uint counts[]; };
layout(binding = 5) buffer Spare { uint spare[]; };
void main() {
    counts[gl_LocalInvocationIndex] = 10 * pc.n + scene.n;
    sum = (NEGATE ? -1 : 1) * (pc.light.pos.y * pc.light.gain + BIAS);
    turned = scene.turn * vec2(1, 10);
}";

#[test]
fn a_slot_has_many_names() {
    let shader = "#version 450
        layout(local_size_x = 4) in;
        layout(set = 2, binding = 1) buffer Type { uint member[]; } variable;
        void main() { variable.member[gl_GlobalInvocationID.x] += 1; }";
    let folder = Folder::new().with("a.comp", shader);
    for (input, output) in [("2.1", "variable"), ("Type", "member")] {
        folder.prints(&format!("a.comp -i {input}=in.bin -p {output}"), "2; 3; 4; 5");
    }
    folder.ends("a.comp -i 1=in.bin", USAGE, &["no buffer 1", "set 2 binding 1 (variable, Type, member)"]);
    folder.ends("a.comp -i 2.1=in.bin -i Type=in.bin", USAGE, &["twice for variable"]);
}

#[test]
fn a_missing_binding_is_explained_with_the_flag_to_add() {
    let folder = Folder::new().with("a.comp", PARAMETERS);
    folder.ends(
        "double.wgsl -p result:16",
        USAGE,
        &["set 0 binding 0 (source): read-only array<u32>", "add -i source=FILE"],
    );
    folder.ends(
        "a.comp",
        USAGE,
        &["push constants (pc, Push)", "--set light=VALUE", "--set turn=VALUE", "-o Out=FILE:SIZE"],
    );
}

#[test]
fn values_of_every_kind_are_set_by_name() {
    let folder = Folder::new().with("a.comp", PARAMETERS).with("push.bin", words(&[4; 8]));
    let line =
        "a.comp -p Out:2x -s 7=2 -s BIAS=-3 -s 2=true -s turn=1,2,3,4 -s Scene.n=2 -s light=0,0,0,2 -s light.pos.y=4";
    folder.prints(&format!("{line} -s pc.n=0x1"), "sum: -5.0; turned: 31.0 42.0; counts:; 12; 12");
    folder.prints(&format!("{line} -i push=push.bin"), "sum: -5.0; turned: 31.0 42.0; counts:; 42; 42");
    folder.ends(line, USAGE, &["add --set pc.n=VALUE"]);
    for (setting, message) in [
        ("n=1", "say which: scene.n or pc.n"),
        ("nosuch=1", "BIAS"),
        ("light.size=1", "(it has: pos, gain)"),
        ("turn=1,2", "takes 4 values, not 2"),
        ("pc.n=-1", "-1 is out of range for u32"),
        ("BIAS=1.5", "\"1.5\" is not a value of type i32"),
        ("BIAS=1,2", "one i32, not 2"),
        ("pc.n=push.bin", "-i pc=push.bin fills all of pc"),
    ] {
        folder.ends(&format!("{line} -s {setting}"), USAGE, &[message]);
    }
}

#[test]
fn wgsl_overrides_are_set_by_name_or_id() {
    let shader = "@id(9) override width: u32; override scale = 0.5; override on: bool = false;
        @group(0) @binding(0) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) { out[i] = select(scale, -scale, on); }";
    let folder = Folder::new().with("a.wgsl", shader);
    folder.prints("a.wgsl -s width=2 -p out:12", "0.5; 0.5; 0.0");
    folder.prints("a.wgsl -s 9=1 -s scale=3 -s on=true -p out:8", "-3.0; 0.0");
    folder.ends("a.wgsl -p out:4", USAGE, &["add --set width=VALUE"]);
    folder.ends("a.wgsl -s width=-1", USAGE, &["out of range for u32"]);
}

#[test]
fn an_input_that_the_entry_point_does_not_use_is_only_noted() {
    let folder = Folder::new().with("a.comp", PARAMETERS);
    let folder = folder.with("a.wgsl", format!("@group(0) @binding(5) var<storage> spare: array<u32>; {DOUBLE}"));
    for line in ["a.comp -s pc=1,0,0,0,0 -s scene=0,0,0,0,1 -p Out:1x", "a.wgsl -i 0=in.bin -p result"] {
        folder.ends(&format!("{line} -i spare=in.bin -i 5=in.bin"), 0, &["never uses spare", "never uses 5"]);
        folder.ends(&format!("{line} -p spare:4"), USAGE, &["never uses spare"]);
        folder.ends(&format!("{line} -i sprae=in.bin"), USAGE, &["no buffer sprae"]);
    }
}

#[test]
fn an_output_takes_its_size_from_what_is_known() {
    let folder = Folder::new().with("three.bin", words(&[2, 4, 6]));
    folder.prints("double.wgsl -s source=5,6 -p result", "10; 12");
    folder.prints("double.wgsl -i 0=in.bin -p result --expect result=three.bin", "2; 4; 6");
    folder.prints("double.wgsl -i 0=in.bin -i result=three.bin -p result", "2; 4; 6");
    folder.prints("double.wgsl -s source=7 -i result=in.bin -p result:4", "14");
    folder.prints("double.wgsl -i 0=in.bin -i result=three.bin -p result:5x", "2; 4; 6; 8; 0");
    folder.prints("double.wgsl -i 0=in.bin -p result:0", "");
    folder.ends("double.wgsl -o result=out.bin", USAGE, &["size of result", "-o result=out.bin:1024"]);
    folder.ends("double.wgsl -i 0=in.bin -o result=out.png", USAGE, &["-o result=out.png:640x480"]);
    folder.ends("double.wgsl -i 0=in.bin -o result=out.png:16", USAGE, &["WIDTHxHEIGHT"]);
    folder.ends("double.wgsl -i 0=in.bin -p result:9999999999x9999999999", USAGE, &["more bytes"]);
    folder.ends("double.wgsl -i 0=in.bin -g 1 -p result:9999999999G", OTHER, &["result"]);
}

#[test]
fn the_arrays_are_covered_unless_a_grid_is_given() {
    let (folder, line) = (Folder::new(), "double.wgsl -s source=1,2,3,4,5 -p result");
    folder.prints(line, "2; 4; 6; 8; 10");
    folder.prints(&format!("{line} -g 1"), "2; 4; 6; 8; 0");
    folder.ends(&format!("{line}:1x"), USAGE, &["-g 2 gives an invocation to each element of source"]);
    folder.prints(&format!("{line} -g 2,1"), "2; 4; 6; 8; 10");
    folder.prints(&format!("{line} -g 0"), "0; 0; 0; 0; 0");
    folder.ends(&format!("{line} -g 1,1,1,1"), USAGE, &["one to three counts"]);
}

#[test]
fn each_lane_may_pick_its_own_of_an_array_of_buffers() {
    let shader = "#version 450
        #extension GL_EXT_nonuniform_qualifier : require
        layout(local_size_x = 4) in;
        layout(binding = 0) buffer Part { uint v[]; } parts[2];
        void main() { uint i = gl_LocalInvocationIndex; atomicAdd(parts[nonuniformEXT(i % 3u)].v[i], 10u); }";
    let folder = Folder::new().with("a.comp", shader);
    let inputs = "a.comp --device cpu -i parts[0]=in.bin -i 0[1]=in.bin";
    folder.prints(&format!("{inputs} -p 0[0]"), "11; 2; 3; 14");
    folder.prints(&format!("{inputs} -p Part[1]"), "1; 12; 3; 4");
    folder.ends("a.comp -i parts[0]=in.bin", USAGE, &["binding 0[1] (parts[1]"]);
}
