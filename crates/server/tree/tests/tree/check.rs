//! The check device's findings, and prints, as the tree shows them.

use gpufs_server::devices::Devices;

use crate::addresses::MOVE;
use crate::support::{Shell, cpu, fails_with, glsl};

pub fn check() -> Shell {
    Shell::on(Devices::new(None).open("check").unwrap())
}

#[test]
fn a_finding_is_the_reply_and_is_logged_once() {
    let module =
        glsl("layout(binding = 0) buffer Data { uint v[]; }; void main() { v[0] = gl_WorkGroupID.x; v[9] = 1; }");
    let shell = check().loaded(&module, &[0; 4]);
    for _ in 0..2 {
        fails_with(shell.echo("1/ctl", "r main 2"), libc::EUCLEAN, "out of bounds: invocation 0 of workgroup 0");
    }
    assert!(shell.cat("1/ctl").starts_with("error: out of bounds: "));
    let log = shell.cat("1/log");
    let kinds: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("error: ")?.split(':').next()).collect();
    assert_eq!(kinds, ["out of bounds", "race"]);
}

#[test]
fn subgroup_sets_the_width_for_the_next_compile() {
    let module = glsl(
        "#extension GL_ARB_shader_ballot : enable
        layout(binding = 0) buffer Data { uint v[]; }; void main() { v[0] = gl_SubGroupSizeARB; }",
    );
    let shell = check().loaded(&module, &[0]);
    for lanes in [4, 8, 16, 32, 64] {
        shell.ok("1/ctl", &format!("subgroup {lanes}"));
        fails_with(shell.echo("1/ctl", "r main"), libc::EINVAL, "the subgroup size");
        shell.ok("1/ctl", "c\nr main");
        assert_eq!(shell.words("0/buffer"), [lanes]);
    }
    for lanes in [0, 2, 24, 128] {
        fails_with(shell.echo("1/ctl", &format!("subgroup {lanes}")), libc::EINVAL, "4, 8, 16, 32 or 64");
    }
    let shell = Shell::on(cpu()).loaded(&module, &[0]);
    shell.ok("1/ctl", "subgroup 32\nc");
    fails_with(shell.echo("1/ctl", "subgroup 8\nc"), libc::EINVAL, "has 32 lanes");
}

#[test]
fn buffer_device_addresses_are_checked_like_bindings() {
    let shell = check().loaded(&MOVE, &[0, 5]);
    let address = shell.resident(0, "").0;
    let run =
        |from, groups| shell.echo("1/ctl", &format!("set from {}\nset to {address}\nr main {groups}", address + from));
    run(4, 1).unwrap();
    assert_eq!(shell.words("0/buffer"), [5, -5]);
    fails_with(
        run(8, 1),
        libc::EUCLEAN,
        &format!("reads the address {:#x}, which is misaligned or in none", address + 8),
    );
    fails_with(run(4, 2), libc::EUCLEAN, "race: invocation 0 of workgroup 1 reads the address");
}

#[test]
fn an_address_races_with_a_binding_of_the_same_bytes() {
    let module = glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { int value; };
        layout(binding = 0) readonly buffer Data { int v[]; }; layout(push_constant) uniform Push { Word to; };
        void main() { if (gl_WorkGroupID.x == 0) to.value = 1; else if (v[1] == 7) to.value = 2; }",
    );
    let shell = check().loaded(&module, &[0; 128]);
    let address = shell.resident(0, "").0;
    shell.ok("ctl", "b 0 0 0 0 256 8");
    let run = |offset| shell.echo("1/ctl", &format!("set to {}\nr main 2", address + offset));
    [4, 256, 264].into_iter().try_for_each(run).unwrap();
    fails_with(run(260), libc::EUCLEAN, "race: invocation 0 of workgroup 1 reads");
}

#[test]
fn rules_robust_access_and_limits_hold_from_the_next_compile() {
    let module =
        glsl("layout(binding = 0) buffer Data { uint v[]; }; void main() { v[0] = gl_WorkGroupID.x; v[9] = 1; }");
    let shell = check().loaded(&module, &[0; 4]);
    shell.ok("1/ctl", "allow race");
    fails_with(shell.echo("1/ctl", "r main 2"), libc::EINVAL, "the list of rules changed");
    fails_with(shell.echo("1/ctl", "c\nr main 2"), libc::EUCLEAN, "(--allow out-of-bounds)");
    shell.ok("1/ctl", "robust\nlimits webgpu\nc\nallow race\nr main 2");
    let log = shell.cat("1/log");
    let kinds: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("warning: ")?.split(':').next()).collect();
    assert_eq!(kinds, ["out of bounds", "race"]);
    fails_with(shell.echo("1/ctl", "r main 65536"), libc::EUCLEAN, "limit: the dispatch has 65536 workgroups along x");

    for shell in [shell, Shell::on(cpu()).loaded(&module, &[0; 4])] {
        shell.ok("1/ctl", "allow race\nrobust\nlimits webgpu\nr main 2");
        fails_with(shell.echo("1/ctl", "allow race:7"), libc::EINVAL, "the kinds are out-of-bounds, race, barrier");
        fails_with(shell.echo("1/ctl", "limits metal"), libc::EINVAL, "there is: webgpu");
    }
}
