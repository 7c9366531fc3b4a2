//! Which kernels count as waiting for other workgroups. The rest keep their workgroups merged.

mod support;

use gpufs_codegen::target::Isa;

fn waits(body: &str) -> bool {
    let source = format!(
        "layout(binding = 0) buffer Plain {{ uint n, plain[]; }};
        layout(binding = 1) coherent buffer Flags {{ uint flags[]; }};
        void main() {{ uint id = gl_GlobalInvocationID.x; {body} }}"
    );
    let generated = support::generate(&source, Isa::Avx2, None);
    assert_eq!(generated.groups_per_step == [1; 3], generated.waits, "{body}");
    generated.waits
}

#[test]
fn a_loop_that_ends_by_what_others_wrote_waits() {
    for body in [
        "while (atomicExchange(plain[0], 1u) == 1u) {}",
        "for (uint tries = 0u; tries < n && flags[id] == 0u; tries++) {}",
        "for (uint k = 0u; k < n; k++) while (flags[k] == 0u) {}",
        "uint sum; do { sum = 0u; for (uint k = 0u; k < n; k++) sum += flags[k]; } while (sum < n);",
        "uint seen[9]; do seen[id % 9u] = flags[0]; while (seen[n] == 0u);",
        "uint free; do free = flags[0] & ~1u; while (atomicCompSwap(flags[0], free, free | 1u) != free);",
    ] {
        assert!(waits(body), "{body}");
    }
}

#[test]
fn other_uses_of_atomics_do_not() {
    for body in [
        "plain[atomicAdd(n, 1u)] = id;",
        "for (uint k = id; k < n; k += 64u) atomicAdd(flags[plain[k]], 1u);",
        "for (uint k = 0u; k < id; k++) plain[atomicAdd(flags[0], 1u)] = flags[k];",
        "uint count = flags[0]; for (uint k = 0u; k < count; k++) plain[id] += flags[k];",
        "while (plain[id] != id) id = plain[id]; atomicAdd(flags[id], 1u);",
        "uint old = n, guess; do { guess = old; old = atomicCompSwap(n, guess, guess * id); } while (old != guess);",
        "for (;;) { uint old = flags[id]; if (atomicCompSwap(flags[id], old, old * 3u) == old) break; }",
    ] {
        assert!(!waits(body), "{body}");
    }
}
