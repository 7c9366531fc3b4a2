use crate::support::{clean, finds};

#[track_caller]
fn unwritten(part: &str, source: &str) {
    finds("uninitialised", part, source);
}

#[test]
fn workgroup_memory() {
    unwritten(
        "tile",
        "shared uint tile[64]; main: if (local < BUG(60, 64)) tile[local] = 1; barrier(); data[global] = tile[63 - local];",
    );
    unwritten(
        "sum",
        "shared uint sum; main: BUG(, if (local == 0) sum = 0); barrier(); atomicAdd(sum, 1); barrier(); data[global] = sum;",
    );
    unwritten(
        "workgroup 1",
        "shared uint one; main: if (BUG(global, local) == 0) one = 1; barrier(); data[global] = one;",
    );
    unwritten("one", "shared uint one BUG(, = {}); main: data[global] = one;");
}

#[test]
fn workgroup_blocks_share_their_bytes() {
    unwritten(
        "used",
        "#extension GL_EXT_shared_memory_block : enable
        shared Used { uint x; } used; shared Other { uint y; } other; main: BUG(, if (local == 0) other.y = 1); barrier(); data[global] = used.x;",
    );
}

#[test]
fn private_memory() {
    unwritten("from sum", "uint sum BUG(, = 0); for (uint i = 0; i < 4; i++) sum += i; data[global] = sum;");
    unwritten(
        "invocation 9 of workgroup 0 branches",
        "bool b; if (local != BUG(9, 99)) b = true; if (b) data[global] = 1;",
    );
    unwritten("indexes Data", "uint i; BUG(, i = global); data[i] = 1;");
    unwritten("own", "uint own[4]; own[local % 4] = 1; data[global] = own[(local + BUG(1, 0)) % 4];");
    unwritten(
        "own",
        "uint own[2]; main: if (BUG(local < 32, true)) own[local % 2] = 1; data[global] = own[local % 2];",
    );
    unwritten(
        "own",
        "uint f(bool set) { uint own[2]; if (set) own[local % 2] = 1; return own[local % 2]; } main: data[global] = f(true) + f(BUG(false, true));",
    );
}

#[test]
fn a_composite_may_be_copied_with_parts_unwritten() {
    let with = |body: &str| {
        format!(
            "layout(binding = 1) buffer Points {{ vec4 points[]; }}; shared vec4 tile[64]; main: vec4 v; v.xyz = vec3(1); {body}"
        )
    };
    unwritten("from v", &with("vec4 w = v; points[global] = w; data[global] = floatBitsToUint(BUG(w.w, w.z));"));
    unwritten("from v", &with("points[global] = BUG(v * 2, v);"));
    unwritten(
        "from v",
        &with("tile[local] = v; barrier(); vec4 w = tile[63 - local]; points[global] = BUG(w.wwww, w);"),
    );
    unwritten("tile", &with("BUG(, tile[local].x = 1); points[global] = tile[local];"));
    unwritten("tile", &with("BUG(, tile[local].x = 1); points[global] = vec4(tile[local].x, 0, 0, 1);"));
    clean(
        "struct S { uint n; uint a[40]; }; layout(binding = 1) buffer B { S all; }; main: S s; s.n = 1; if (global == 0) { s.a[local] = 1; all = s; }",
    );
}

#[test]
fn what_is_masked_or_not_chosen_does_not_matter() {
    unwritten(
        "from x",
        "uint x; for (int i = 0; i < BUG(3, 4); i++) x = bitfieldInsert(x, local, 8 * i, 8); data[global] = x;",
    );
    unwritten(
        "own",
        "uint own[2]; for (int i = 0; i < BUG(7, 8); i++) own[i / 4] = own[i / 4] << 8 | i; data[global] = own[1];",
    );
    unwritten("from x", "uint x; if (local < 9) x = 1; data[global] = mix(0u, x, local < BUG(10, 9));");
    unwritten("from x", "uint x; if (lane < 9) x = 1; data[global] = BUG(subgroupAdd(x), subgroupBroadcastFirst(x));");
}

#[test]
fn arithmetic() {
    let cases = [
        ("division by zero", "100 / (local + BUG(0, 1))"),
        ("division by zero", "100 % (local + BUG(0, 1))"),
        ("least integer", "int(0x80000000u + local + BUG(0, 1)) / -1"),
        ("negative operand", "(int(local) - BUG(1, 0)) % 3"),
        ("shift", "1u << (local % BUG(33, 32))"),
        ("shift", "uint(1ul << (local + BUG(1, 0)))"),
        ("bit field", "bitfieldExtract(global, int(local % 30), BUG(4, 3))"),
        ("conversion", "uint(float(local) - BUG(1.0, 0.5))"),
        ("conversion", "int(BUG(2147483648.0, -2147483648.0) + float(local))"),
        ("square root", "floatBitsToUint(sqrt(float(local) - BUG(1, 0)))"),
        ("logarithm", "floatBitsToUint(log(float(local) + BUG(-1, 1)))"),
        ("power", "floatBitsToUint(pow(float(local) - BUG(1, 0), 2.0))"),
        ("asin", "floatBitsToUint(asin(float(local) / BUG(62, 63)))"),
        ("clamp", "clamp(5u, local, BUG(62u, 63u))"),
        ("lane", "mix(0u, subgroupShuffleUp(local, 2), lane >= BUG(1, 2))"),
        ("division by zero", "mix(0u, 100 / local, local >= BUG(0, 1))"),
    ];
    for (part, expression) in cases {
        finds("undefined arithmetic", part, &format!("data[global] = {expression};"));
    }
    finds("undefined arithmetic", "lane", "if (lane != BUG(3, 4)) data[global] = subgroupBroadcast(local, 3);");
}
