use gpufs_spirv::{Module, Specialization};

use super::*;
use crate::tests::{glsl, optimized};

/// For the shader's store to `t`, as glslang gives it and as the optimizer leaves it.
fn maxima(body: &str) -> [u32; 2] {
    let head = "#extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 64, local_size_y = 4, local_size_x_id = 0) in; layout(binding = 0) buffer B { uint u; int s; };
        shared uint t[8]; void spoil(inout uint x) { x = u; }
        void put(const uint k) { t[k] = 1; } void pass(const uint k) { put(k + 1); }
        void main() { uint lane = gl_LocalInvocationID.x; uvec2 at = gl_LocalInvocationID.yx;";
    let plain = glsl(&format!("{head} {body} s = int(t[7]); }}"));
    [optimized(&plain), plain].map(|spirv| {
        let program = Module::parse(&spirv).unwrap().specialize(&Specialization::new()).unwrap();
        let module = crate::shader::extract::entry_point(&Editor::parse(&spirv).unwrap(), &program, 0).unwrap();
        let is_into_t = |inst: &&Inst| inst.op == Op::AccessChain && program.annotations().name(inst.word(2)) == "t";
        let is_store =
            |chain: &&Inst| module.functions.iter().any(|it| it.op == Op::Store && it.word(0) == chain.word(1));
        let chain = module.functions.iter().filter(is_into_t).find(is_store).unwrap();
        of_indices(&program, &module, [64, 4, 1], Some(8))[&(chain.word(1), chain.word(3))]
    })
}

#[test]
fn ids_and_counted_loops_have_a_maximum() {
    for (body, max) in [
        ("t[lane] = 1;", 63),
        ("t[at.x * 64 + at.y] = 1;", 255),
        ("t[gl_LocalInvocationIndex / 32] = 1;", 7),
        ("t[u % 5 + (u & 3) + min(u, 10) + (u >> 30)] = 1;", 20),
        ("for (int k = 0; k < 16; k++) t[k] = 1;", 15),
        ("for (uint k = 0; k < 32; k += 16) t[k / 2] = 1;", 8),
        ("for (uint k = 0; k < 256; k += gl_WorkGroupSize.x) t[k + lane] = 1;", 255),
        ("for (uint k = 0; k < gl_NumSubgroups; k++) t[k] = 1;", 7),
        ("for (uint k = 2; k < 32; k += 12) t[k] = 1;", 30),
        ("t[gl_SubgroupID * 32 + gl_SubgroupInvocationID] = 1;", 255),
        ("for (uint k = lane; k <= 300; k += 64) t[k] = 1;", 300),
        ("for (uint n = 32; n > 0; n >>= 1) if (lane < n) t[lane + n] = 1;", 63),
        ("for (uint k = 2; k <= 64; k <<= 1) for (uint j = k >> 1; j > 0; j >>= 1) t[lane ^ j] = 1;", 63),
        ("uint n = u; if (lane >= n) t[lane - n] = 1;", 63),
        ("pass(lane);", 64),
        ("uint k = u; if (k >= 9) return; t[k] = 1;", 8),
        ("uint k = 3; switch (u) { case 1: k = 7; case 2: k += 1; } t[k] = 1;", 8),
    ] {
        assert_eq!(maxima(body), [max; 2], "{body}");
    }
}

#[test]
fn what_may_be_wild_has_none() {
    for body in [
        "t[lane - 1] = 1;",
        "t[lane * 0x5000000] = 1;",
        "uint n = u; if (lane <= n) t[lane - n] = 1;",
        "uint n = u; if (lane >= n) { n += 1; t[lane - n] = 1; }",
        "uint n = u; if (lane >= n) s = 0; t[lane - n] = 1;",
        "int n = s; if (int(lane) >= n) t[int(lane) - n] = 1;",
        "t[lane << u] = 1;",
        "put(u); put(3);",
        "t[lane / u] = 1;",
        "t[s % 4] = 1;",
        "t[s >> 30] = 1;",
        "int k = s; if (k < 4) t[k] = 1;",
        "for (int k = 3; k < 16; k--) t[k] = 1;",
        "for (uint k = 0; k != u; k++) t[k] = 1;",
        "uint k = 0; do { t[k] = 1; k += 2; } while (k != 7);",
        "uint k = 0, m = 0, n = 0; while (s > 0) { t[k] = 1; k = m; m = n; n = u; }",
        "uint k = u; if (k < 4 || s > 0) t[k] = 1;",
        "uint k = u; if (k < 4) s = 1; else t[k] = 1;",
        "uint k = u; bool small = k < 4; k = uint(s); if (small) t[k] = 1;",
        "uint k = u; if (k++ < 4) { k += u; t[k] = 1; }",
        "uint k = 1; spoil(k); t[k] = 1;",
        "uint k = 1; uaddCarry(u, u, k); t[k * u] = 1;",
        "at[s] = u; t[at.x] = 1;",
        "at.y = u; t[at.y] = 1;",
        "uint k; if (s > 0) k = 1; t[k + lane] = 1;",
        "t[floatBitsToUint(float(lane))] = 1;",
    ] {
        assert!(maxima(body)[1] >= POSITIVE, "{body}");
        assert!(maxima(body)[0] >= POSITIVE || body.starts_with("uint k;"), "{body}");
    }
}

#[test]
fn a_counter_that_may_be_unwritten_takes_no_steps() {
    for body in [
        "uint k; if (s > 0) k = 0; while (k < 32) { t[k] = 1; k += 16; }",
        "uint k; k += 16; if (k < 64) if (k < 32) t[k] = 1;",
    ] {
        assert_eq!(maxima(body)[1], 31, "{body}");
    }
}

#[test]
fn a_parameter_has_the_greatest_of_its_arguments() {
    assert_eq!(maxima("put(3); pass(lane); if (s > 0) put(70); put(lane);")[1], 70);
    assert_eq!(maxima("put(3); pass(u);")[1], u32::MAX);
}
