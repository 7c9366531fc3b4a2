use gpufs_device::{Groups, Range};

use crate::support::{Shader, finds};

#[track_caller]
fn strays(part: &str, source: &str) {
    finds("out of bounds", part, source);
}

#[test]
fn buffers() {
    strays("writes Data.data[1024] (byte 4096), but Data.data has 4096 bytes", "data[global + BUG(769, 768)] = 1;");
    strays("reads Data.data[-1]", "if (BUG(true, global > 0)) data[512 + global] = data[int(global) - 1];");
    strays("atomically writes", "atomicAdd(data[data.length() - BUG(0, 1)], 1);");
    strays(
        "index 4, in an array of 4",
        "layout(binding = 1) uniform Weights { uvec4 w[4]; uint after; }; main: data[global] = w[local % BUG(5, 4)].x;",
    );
}

#[test]
fn variables() {
    strays("tile with index 64", "shared uint tile[64]; main: tile[local + BUG(1, 0)] = 1;");
    strays(
        "index 8, in an array of 8",
        "shared uint tile[16][8]; main: tile[local / BUG(9, 8)][local % BUG(9, 8)] = 1;",
    );
    strays("writes own", "uint own[4]; for (int i = 0; BUG(i <= 4, i < 4); i++) own[i] = i; data[global] = own[1];");
    strays("index 3", "const uint table[3] = uint[](1, 2, 3); data[global] = table[local % BUG(4, 3)];");
}

#[test]
fn vectors() {
    strays("the end of v", "uvec3 v = uvec3(local); data[global] = v[local % BUG(4, 3)];");
    strays("the end of v", "uvec3 v = uvec3(0); v[local % BUG(4, 3)] = 1; data[global] = v.x;");
}

#[test]
fn a_binding_ends_with_its_range_and_a_grid_with_its_items() {
    let shader = Shader::new("data[global] = 1;", false, 32);
    let run = |items| shader.run_on(vec![Range { len: 400, ..shader.buffer() }], Groups::Items([items, 1, 1])).0;
    assert_eq!(run(100), None);
    assert!(run(101).unwrap().contains("invocation 36 of workgroup 1 writes"));
}
