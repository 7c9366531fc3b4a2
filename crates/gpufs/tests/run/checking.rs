//! `--expect`, `--tolerance` and `--timeout`.

use crate::support::*;

const COPY: &str = "struct Item { pos: vec3f, id: u32, mass: f32 }
    @group(0) @binding(0) var<storage, read_write> items: array<Item>;
    @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) { items[i].id += 1; }";

const FOREVER: &str = "@group(0) @binding(0) var<storage, read_write> n: atomic<u32>;
    @compute @workgroup_size(1) fn main() { while atomicLoad(&n) == 0 {} }";

fn items(pos: [f32; 3], id: u32, mass: f32, padding: u32) -> Vec<u8> {
    let [x, y, z] = pos.map(f32::to_bits);
    words(&[0, 0, 0, id, 0, 0, 0, 0, x, y, z, id, mass.to_bits(), padding, 0, 0])
}

#[test]
fn floats_may_be_near_and_integers_must_be_equal() {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    for (expected, tolerance, status, message) in [
        (items([-0.0, 1000.0, -nan], 1, inf, 99), "0", 0, ""),
        (items([0.009, 1009.0, nan], 1, inf, 0), "0.01", 0, ""),
        (
            items([0.0, 1011.0, nan], 1, inf, 0),
            "0.01",
            WRONG,
            "in 1 of 10 numbers:\n  items[1].pos[1] is 1000.0, expected 1011.0",
        ),
        (items([0.02, 1000.0, nan], 1, inf, 0), "0.01", WRONG, "items[1].pos[0]"),
        (items([0.0, 1000.0, 5.0], 1, inf, 0), "1e9", WRONG, "is NaN, expected 5.0"),
        (items([0.0, inf, nan], 1, inf, 0), "1e9", WRONG, "expected inf"),
        (items([0.0, 1000.0, nan], 2, inf, 0), "1e9", WRONG, "items[0].id is 1, expected 2"),
        (vec![0; 32], "0", WRONG, "in size: it has 64 bytes, not 32"),
    ] {
        let folder =
            Folder::new().with("a.wgsl", COPY).with("a", items([0.0, 1000.0, nan], 0, inf, 0)).with("b", expected);
        folder.ends(&format!("a.wgsl -i 0=a --expect 0=b --tolerance {tolerance}"), status, &[message]);
    }
}

#[test]
fn an_expected_file_binds_its_slot() {
    let folder = Folder::new().with("right", words(&[2, 4, 6])).with("ragged", [2, 0, 0, 0, 9]);
    folder.prints("double.wgsl -i 0=in.bin --expect result=right --expect source=in.bin", "");
    folder.ends("double.wgsl -i 0=in.bin --expect result=ragged", WRONG, &["byte 4 is 0x00, expected 0x09"]);
    folder.ends("double.wgsl -i 0=in.bin --expect result=absent", OTHER, &["cannot read absent"]);
    folder.ends("double.wgsl --tolerance 1", USAGE, &["--expect"]);
}

#[test]
fn a_shader_that_never_ends_times_out() {
    let folder = Folder::new().with("a.wgsl", FOREVER);
    folder.ends("a.wgsl -o n=out.bin --timeout 500ms", TIMEOUT, &["timed out after 500ms"]);
    assert!(!folder.path("out.bin").exists());
    folder.prints("a.wgsl -s n=3 -p n --timeout 1h", "3");
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_the_run() {
    let folder = Folder::new().with("a.wgsl", FOREVER).with("folder/file", "");
    for (path, cause) in [
        ("nowhere/out", "No such file"),
        ("folder", "Is a directory"),
        ("new/", "Is a directory"),
        ("folder/file/out", "Not a directory"),
    ] {
        folder.ends(&format!("a.wgsl -o n={path} --timeout 30"), OTHER, &[&format!("cannot write {path}: {cause}")]);
    }
}
