//! The forms of IR that the passes count on for speed.

use gpufs_ir::ir::{self, Binary, Kernel, Loop, Op, Space, Stmt};

use crate::{glsl, lower};

fn kernel(declarations: &str, main: &str) -> Kernel {
    let buffer = "layout(binding = 0) buffer Data { uint n; uint data[]; };";
    lower(&glsl(&format!("{buffer}\n{declarations}\nvoid main() {{ uint id = gl_LocalInvocationIndex; {main} }}")))
        .unwrap()
}

fn statements(kernel: &Kernel, test: impl Fn(&Stmt) -> bool) -> Vec<&Stmt> {
    let mut found = Vec::new();
    ir::walk(&kernel.body, &mut |stmt| found.extend(test(stmt).then_some(stmt)));
    found
}

fn only_loop(kernel: &Kernel) -> &Loop {
    let [Stmt::Loop(repeat)] = statements(kernel, |stmt| matches!(stmt, Stmt::Loop(_)))[..] else { panic!("{kernel}") };
    repeat
}

fn depth(body: &[Stmt]) -> usize {
    body.iter().flat_map(Stmt::bodies).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

#[test]
fn a_counter_is_stepped_directly_in_its_loop() {
    let bodies = [
        "data[i] = id;",
        "if (data[i] == id) continue; data[i] = 1;",
        "if (i > id) { if (data[i] == 0) break; data[i] = 1; }",
        "if (i > id) { data[i] = 1; return; } if (data[i] == 1) continue; if (data[i] == 2) break;",
        "switch (data[i]) { case 0: continue; case 1: return; default: data[i] = 0; }",
    ];
    for body in bodies {
        let kernel = kernel("", &format!("for (uint i = 0; i < n; i++) {{ {body} }}"));
        let Loop { params, next, body, .. } = only_loop(&kernel);
        let steps = |stmt: &Stmt| matches!(stmt, Stmt::Let(to, Op::Binary(Binary::Add, from, _)) if [*from] == **params && [*to] == **next);
        assert!(body.iter().any(steps), "{kernel}");
    }
}

#[test]
fn a_break_directly_in_a_loop_is_an_exit() {
    let kernel = kernel("", "for (uint i = 0; i < n; i++) { if (data[i] == id) break; data[i]++; }");
    assert_eq!(depth(&kernel.body), 1, "{kernel}");
    assert_eq!(statements(&kernel, |stmt| matches!(stmt, Stmt::Exit { .. })).len(), 2);
}

#[test]
fn what_follows_an_early_return_goes_in_the_other_arm() {
    let kernel = kernel("", "if (id >= n) { n = 0; return; } data[id] = 1;");
    let [Stmt::If(branch)] = statements(&kernel, |stmt| matches!(stmt, Stmt::If(_)))[..] else { panic!("{kernel}") };
    assert!(branch.results.is_empty() && !branch.then.body.is_empty() && !branch.otherwise.body.is_empty());
}

#[test]
fn a_long_row_of_returns_does_not_nest_without_bound() {
    let kernel = kernel("", &"if (data[id]++ == 7) return;".repeat(300));
    assert!(depth(&kernel.body) < 40);
    assert_eq!(statements(&kernel, |stmt| matches!(stmt, Stmt::Store(..))).len(), 300);
}

#[test]
fn only_arrays_with_dynamic_indices_are_in_memory() {
    let declarations = "const uint TABLE[3] = uint[](3, 1, 4); uint second(uint a[2], int i) { return a[i]; }";
    let main = "uint fixed_[2] = uint[](id, n), indexed[5]; uvec3 v = uvec3(id); v[n] = 2;
        indexed[id] = TABLE[id] + TABLE[n]; data[0] = second(fixed_, 1) + indexed[n] + v[id];";
    let kernel = kernel(declarations, main);
    let spaces: Vec<_> = kernel.memories.iter().map(|memory| &memory.space).collect();
    assert_eq!(spaces.len(), 3, "{kernel}");
    assert!(spaces.contains(&&Space::Private { bytes: 20 }));
    assert!(spaces.contains(&&Space::Constant([3u32, 1, 4].map(u32::to_le_bytes).concat())));
}

#[test]
fn a_large_copy_is_a_loop_with_no_temporary() {
    let kernel = kernel("shared vec4 a[2000], b[2000];", "a = b;");
    assert_eq!(only_loop(&kernel).body.iter().filter(|stmt| matches!(stmt, Stmt::Store(..))).count(), 4);
    assert_eq!(kernel.memories.len(), 2);
}

#[test]
fn precise_forbids_fusing() {
    assert!(kernel("", "float x = id * 0.1 + n; n = uint(x);").may_fuse);
    assert!(!kernel("", "precise float x = id * 0.1 + n; n = uint(x);").may_fuse);
}
