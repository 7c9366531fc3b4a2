//! Pools, and what runs make of their bindings.

use libc::{EDQUOT, EINVAL, ENOENT};

use crate::support::*;

#[test]
fn a_bad_bind_says_why_and_changes_nothing() {
    let sh = Shell::new();
    sh.ok("ctl", "n b 512\nn s\nn p 2\ns 0 0 2\nb 0 0 0 1");
    let before = sh.cat("desc");
    for (command, errno, message) in [
        ("b 5 0 0 1", ENOENT, "no object 5"),
        ("b 1 0 0 1", EINVAL, "object 1 is a shader, not a buffer"),
        ("b 0 1 0 1", ENOENT, "no pool 1"),
        ("b 0 0 2 1", EINVAL, "pool 0 has no set 2: its number of sets is 2"),
        ("b 0 0 0 2", EINVAL, "set 0 of pool 0 has no binding 2: its number of bindings is 2"),
        ("b -1 0 1 0", EINVAL, "set 1 of pool 0 has no binding 0: its number of bindings is 0"),
        ("b 0 0 0 0 4 4", EINVAL, "offset 4 is not a multiple of 256"),
        ("b 0 0 0 0 256 257", EINVAL, "257 bytes at offset 256 do not fit in buffer 0, which has 512 bytes"),
        ("s 0 2 1", EINVAL, "pool 0 has no set 2: its number of sets is 2"),
        ("s 0 0 65537", EDQUOT, "too many bindings in a set: the limit is 65536"),
        ("n p 65", EDQUOT, "too many sets in a pool: the limit is 64"),
        ("d p 1", ENOENT, "no pool 1"),
    ] {
        fails(sh.echo("ctl", command), errno, message);
    }
    fails_with(sh.echo("ctl", "b 0 0 0 0 256 0xffffffffffffff00"), EINVAL, "do not fit");
    assert_eq!(sh.cat("desc"), before);
}

#[test]
fn bindings_are_capped_over_all_pools() {
    let sh = Shell::new();
    let sets = sh.number("info", "max_total_bindings") / sh.number("info", "max_bindings");
    sh.ok("ctl", "n p 64\nn p 1");
    (0..sets).for_each(|set| sh.ok("ctl", &format!("s 0 {set} 65536")));
    fails_with(sh.echo("ctl", "s 1 0 1"), EDQUOT, "too many bindings in all pools");
    sh.ok("ctl", "s 0 0 65535\ns 1 0 1\nd p 0\ns 1 0 65536");
}

#[test]
fn an_unbound_slot_is_named_as_the_shader_names_it() {
    let module = glsl(
        "layout(binding = 0) buffer Data { int v[]; };
        layout(binding = 1) buffer Unused { int u[]; };
        layout(binding = 2) buffer Weights { int w[]; };
        void main() { v[0] = w[1]; }",
    );
    let sh = Shell::ready(&module, &[1, 2]);
    let unbound = || fails(sh.echo("1/ctl", "r main"), EINVAL, "set 0 binding 2 (Weights) is not bound");
    unbound();
    assert_eq!(sh.cat("1/ctl"), "error: set 0 binding 2 (Weights) is not bound\n");
    assert_eq!(sh.words("0/buffer"), [1, 2]);
    for undo in ["b -1 0 0 2", "s 0 0 2\ns 0 0 3", "n b\nb 2 0 0 2\nd 2\nn b"] {
        sh.ok("ctl", "b 0 0 0 2");
        sh.ok("1/ctl", "r main");
        sh.ok("ctl", undo);
        unbound();
    }
    assert_eq!(sh.words("0/buffer"), [2, 2]);
}

#[test]
fn a_shader_does_not_reach_the_next_owner_of_its_pools_id() {
    let sh = Shell::ready(&COUNT, &[0]);
    sh.ok("ctl", "d p 0\nn p 1\ns 0 0 1\nb 0 0 0 0");
    assert_eq!(sh.value("1/info", "pool"), "-1");
    let message = "set 0 binding 0 (Data) is not bound: the shader has no pool; give it one with 'b POOL'";
    fails(sh.echo("1/ctl", "r main"), EINVAL, message);
    sh.ok("ctl", "n s");
    sh.put("2/shader", &COUNT).unwrap();
    fails(sh.echo("2/ctl", "c\nr main"), EINVAL, message);
    sh.ok("1/ctl", "b 0\nr main");
    assert_eq!(sh.words("0/buffer"), [1]);
}

#[test]
fn a_part_of_a_buffer_is_all_that_the_shader_sees() {
    let sh = Shell::ready(&AFFINE, &[1; 70]);
    sh.ok("ctl", "b 0 0 0 0 256 8");
    sh.ok("1/ctl", "set gain 8\nr main");
    assert_eq!(sh.words("0/buffer"), [&[1; 64][..], &[7, 7, 1, 1, 1, 1]].concat());

    sh.node("0/buffer").unwrap().truncate(260).unwrap();
    let message = "set 0 binding 0 (Data): 8 bytes at offset 256 do not fit in buffer 0, which has 260 bytes";
    fails(sh.echo("1/ctl", "r main"), EINVAL, message);
}

#[test]
fn a_whole_buffer_binds_at_the_size_that_it_has_at_the_run() {
    let module = glsl(
        "layout(binding = 0) buffer Out { int len; };
        layout(set = 0, binding = 1) buffer In { int v[]; };
        void main() { len = v.length(); }",
    );
    let sh = Shell::ready(&module, &[-1]);
    sh.ok("ctl", "n b\nb 2 0 0 1");
    for len in [0, 5000, 3] {
        sh.put("2/buffer", &vec![0; 4 * len]).unwrap();
        sh.ok("1/ctl", "r main");
        assert_eq!(sh.words("0/buffer"), [len as i32]);
    }
}

#[test]
fn an_array_of_buffers_is_bound_an_element_at_a_time() {
    let module = glsl(
        "layout(binding = 0) buffer Data { int v[]; };
        layout(binding = 1) buffer Part { int w[]; } parts[3];
        void main() { uint i = gl_WorkGroupID.x; v[i] = 100 * parts[i].w.length() + parts[i].w[0] + parts[2].w[1]; }",
    );
    let sh = Shell::ready(&module, &[0; 3]);
    sh.ok("ctl", "s 0 0 2\nn b\nn b\nn b\nb 2 0 0 1\nb 4 0 0 1[2]");
    for (id, words) in [(2, &[1][..]), (3, &[2, 0]), (4, &[3, 10, 0])] {
        sh.put(&format!("{id}/buffer"), &bytes(words)).unwrap();
    }
    fails(sh.echo("1/ctl", "r main 3"), EINVAL, "set 0 binding 1[1] (parts[1]) is not bound");
    fails_with(sh.echo("ctl", "b 3 0 0 1[256]"), EDQUOT, "buffers in an array");
    sh.ok("ctl", "b 3 0 0 1[1]");
    sh.ok("1/ctl", "r main 3");
    assert_eq!(sh.words("0/buffer"), [111, 212, 313]);
    assert!(sh.cat("desc").ends_with("1 2\n1[1] 3\n1[2] 4\n"));
    assert!(sh.cat("1/info").contains("kernarg 48 binding 0 1[2]\n"));
}
