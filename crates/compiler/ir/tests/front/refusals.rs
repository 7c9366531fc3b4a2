//! Each refusal names its cause, and no limit is found by running out of time, memory or stack.

use gpufs_ir::front::MAX_NESTING;

use crate::{assembly, assert_refused, glsl, lower, tool};

#[test]
fn what_is_not_a_compute_module() {
    assert_refused(b"", "is empty");
    assert_refused(b"\x89PNG\r\n\x1a\n\0\0\0\0", "not SPIR-V");
    assert_refused("\u{feff}#version 450\r\nvoid main() {}".as_bytes(), "looks like GLSL");
    assert_refused(b"@compute @workgroup_size(1) fn main() {}", "looks like WGSL");
    assert_refused(b"[numthreads(1, 1, 1)] void main() {}", "looks like HLSL");
    assert_refused(b"; SPIR-V\nOpCapability Shader", "looks like SPIR-V assembly");
    let fragment = tool("glslangValidator", &["-V"], "shader.frag", b"#version 450\nvoid main() {}");
    assert_refused(&fragment, "no compute entry point, only a Fragment shader");
}

#[test]
fn features_by_name() {
    let cases = [
        (
            "layout(binding = 0, r32f) uniform image2DMS i; void main() { imageStore(i, ivec2(0), 0, vec4(1)); }",
            "multisampled",
        ),
        (
            "layout(binding = 0) uniform sampler2D s[2][2]; void main() { textureLod(s[1][1], vec2(0), 0); }",
            "array of images or samplers (s)",
        ),
        (
            "layout(binding = 0) buffer B { uint x; } many[2][2]; void main() { many[1][0].x = 1; }",
            "array of buffers (many)",
        ),
        ("#extension GL_ARB_shader_clock : require\nvoid main() { uvec2 t = clock2x32ARB(); }", "OpReadClockKHR"),
    ];
    cases.into_iter().for_each(|(source, cause)| assert_refused(&glsl(source), cause));
}

#[test]
fn sizes_over_the_limits() {
    assert_refused(&glsl("layout(local_size_x = 64, local_size_y = 32) in; void main() {}"), "64x32x1");
    let indexing = |array: &str| glsl(&format!("{array}; void main() {{ a[gl_LocalInvocationIndex] = 1; }}"));
    lower(&indexing("shared uint a[262144]")).unwrap();
    assert_refused(&indexing("shared uint a[262145]"), "1048580 bytes of workgroup memory");
    lower(&indexing("uint a[65536]")).unwrap();
    assert_refused(&indexing("uint a[65537]"), "each invocation needs 262148 bytes");
}

#[test]
fn invalid_code() {
    let main = |code| assembly("OpName %main \"main\"", "", code, "");
    assert_refused(&main("%r = OpFunctionCall %void %main"), "the function main calls itself");
    assert_refused(&main("%r = OpIAdd %float %one %one"), "OpIAdd at byte");
    assert_refused(&main("%r = OpIAdd %uint %one %later\n%later = OpIAdd %uint %one %one"), "has no value there");
    assert_refused(&main("OpBranch %again\n%again = OpLabel\nOpBranch %again\n%end = OpLabel"), "not structured");
    let across_arms = "OpSelectionMerge %end None\nOpBranchConditional %true %a %b
        %a = OpLabel\n%x = OpIAdd %uint %one %one\nOpBranch %end
        %b = OpLabel\n%y = OpIAdd %uint %x %one\nOpBranch %end\n%end = OpLabel";
    assert_refused(&main(across_arms), "a path that does not define it");
}

/// `main` calls the first of `depth` functions, and each calls the next `calls` times.
fn call_tree(depth: u32, calls: u32) -> Vec<u8> {
    let function = |level: u32| {
        let call = |n| format!("%r{level}_{n} = OpFunctionCall %void %f{}\n", level + 1);
        let calls: String = (0..calls).filter(|_| level + 1 < depth).map(call).collect();
        let work: String = (0..64).map(|n| format!("%s{level}_{n} = OpIAdd %wide %ones %ones\n")).collect();
        format!(
            "%f{level} = OpFunction %void None %procedure\n%l{level} = OpLabel\n{calls}{work}OpReturn\nOpFunctionEnd\n"
        )
    };
    let declarations = "%wide = OpTypeVector %uint 4\n%ones = OpConstantComposite %wide %one %one %one %one";
    assembly("", declarations, "%r = OpFunctionCall %void %f0", &(0..depth).map(function).collect::<String>())
}

#[test]
fn inlining_is_bounded() {
    lower(&call_tree(MAX_NESTING - 1, 1)).unwrap();
    assert_refused(&call_tree(MAX_NESTING, 1), "nest more than");
    assert_refused(&call_tree(40, 2), "too large once its calls are inlined");
}

#[test]
fn nesting_is_bounded() {
    for construct in ["if (x > 0) {", "while (x > 0) {", "switch (x) { case 1:"] {
        let nested = |depth: u32| {
            let (open, close) = (construct.repeat(depth as usize), "}".repeat(depth as usize));
            glsl(&format!("shared uint x; void main() {{ {open} x++; {close} }}"))
        };
        lower(&nested(MAX_NESTING / 2 - 1)).unwrap();
        assert_refused(&nested(MAX_NESTING), "nest more than");
    }
}

#[test]
fn types_that_double_at_each_level() {
    let doubling = |depth: u32| {
        let level = |n: u32| format!("%t{} = OpTypeStruct %t{n} %t{n}\n", n + 1);
        let types: String = (0..depth).map(level).collect();
        let declarations = format!("%t0 = OpTypeStruct %uint\n{types}%null = OpConstantNull %t{depth}");
        assembly("", &declarations, &format!("%r = OpUndef %t{depth}"), "")
    };
    assert_refused(&doubling(50), "too large");
    assert_refused(&doubling(100), "types nest more than");
}
