use gpufs_device::Range;

use crate::support::{GROUPS, Shader, clean, finds};

#[track_caller]
fn races(part: &str, source: &str) {
    finds("race", part, source);
}

#[test]
fn in_workgroup_memory() {
    let tile = |body: &str| races("tile", &format!("shared uint tile[64]; main: tile[local] = local; {body}"));
    tile("BUG(, barrier()); data[global] = tile[63 - local];");
    tile("BUG(memoryBarrierShared(), barrier()); data[global] = tile[local ^ 1];");
    tile("barrier(); uint x = tile[63 - local]; BUG(, barrier()); tile[local] = x;");
    tile(
        "barrier(); for (uint s = 32; s > 0; s /= 2) { if (local < s) tile[local] += tile[local + s]; BUG(, barrier()); }",
    );
    tile("barrier(); BUG(tile[0] += 1, atomicAdd(tile[0], 1));");
    tile("barrier(); atomicAdd(tile[0], 1); BUG(, barrier()); data[global] = tile[0];");
    tile("BUG(, barrier()); atomicAdd(tile[0], 1);");
}

#[test]
fn a_write_races_with_any_reader_and_not_only_the_last() {
    races("one", "shared uint one = {}; main: data[global] = one; BUG(, barrier()); if (local == 63) one = 1;");
    races(
        "one",
        "shared uint one = {}; main: data[global] = one; BUG(subgroupBarrier(), barrier()); if (local == 63) one = 1;",
    );
    races("data[0]", "uint x = data[0]; memoryBarrierBuffer(); barrier(); if (global == 255) data[BUG(0, 1)] = x + 1;");
}

#[test]
fn a_subgroup_barrier_orders_its_own_subgroup() {
    let source =
        "shared uint tile[64]; main: tile[local] = local; subgroupBarrier(); data[global] = tile[local ^ BUG(32, 16)];";
    races("tile", source);
    let found = [4, 8, 16, 32, 64].map(|lanes| Shader::new(source, false, lanes).run().0.is_some());
    assert_eq!(found, [true, true, true, false, false]);
}

#[test]
fn in_buffers() {
    races("workgroup 1 writes Data.data[0]", "data[BUG(local, global)] = global;");
    races("data[1]", "data[global] = data[global + BUG(1, 0)] + 1;");
    races("data[0]", "BUG(data[0] += 1, atomicAdd(data[0], 1));");
    races(
        "no fence for buffers",
        "data[global] = 1; BUG(, memoryBarrierBuffer()); barrier(); data[512 + global] = data[global ^ 32];",
    );
    races(
        "workgroup 1",
        "data[global] = 1; memoryBarrier(); barrier(); data[512 + global] = data[global ^ BUG(64, 32)];",
    );
}

#[test]
fn writes_of_one_value_do_not_race() {
    races("data[0]", "data[0] = BUG(local / 2, 7);");
    races("data[0]", "data[0] = BUG(group, 7);");
    races("any", "shared bool any; main: any = BUG(local < 32, true); barrier(); data[global] = uint(any);");
}

#[test]
fn neighbouring_bytes_do_not_race() {
    races(
        "bytes",
        "layout(binding = 1) buffer Bytes { uint8_t bytes[]; }; main: bytes[global / BUG(2, 1)] = uint8_t(local);",
    );
}

#[test]
fn the_last_workgroup_may_read_what_the_others_released() {
    let last = |write: &str, decide: &str| {
        let read = "barrier(); if (last) data[512 + local] = data[local] + data[64 + local];";
        races("data", &format!("shared bool last; main: {write} if (local == 0) {{ {decide} }} {read}"));
    };
    let count = "last = atomicAdd(data[1000], 1) == 3;";
    last("data[global] = 1; BUG(, memoryBarrierBuffer()); barrier();", count);
    last("data[global] = 1; memoryBarrierBuffer(); BUG(, barrier());", count);
    last("data[global] = 1; BUG(groupMemoryBarrier(), memoryBarrier()); barrier();", count);
    last("data[global] = 1; groupMemoryBarrier(); barrier();", &format!("BUG(, memoryBarrierBuffer()); {count}"));
    last("data[global] = 1; memoryBarrierBuffer(); barrier();", "last = atomicAdd(data[1000], 1) == BUG(0, 3);");
    last("data[global] = 1; memoryBarrierBuffer(); barrier();", "last = BUG(group, atomicAdd(data[1000], 1)) == 3;");
}

#[test]
fn a_workgroup_may_wait_for_the_one_before() {
    races(
        "data",
        "#define BUFFER gl_ScopeDevice, gl_StorageSemanticsBuffer
        main: if (local > 0) return;
        uint sum = 1;
        if (group > 0) { while (atomicLoad(data[99 + group], BUFFER, gl_SemanticsAcquire) == 0) {} sum += data[group - 1]; }
        BUG(, data[group] = sum);
        atomicStore(data[100 + group], 1u, BUFFER, gl_SemanticsRelease);
        BUG(data[group] = sum, );",
    );
}

#[test]
fn a_lock_orders_its_holders() {
    let locked = |lock: &str, total: &str, fence: &str| {
        format!(
            "shared uint lock = {{}}, total = {{}}; main: for (bool done = false; !done;) if (atomicCompSwap({lock}, 0, 1) == 0) {{
                {fence}; {total} += 1; BUG(, {fence}); atomicExchange({lock}, 0); done = true; }}"
        )
    };
    races("data[1]", &locked("data[0]", "data[1]", "memoryBarrierBuffer()"));
    races("total", &locked("lock", "total", "memoryBarrierShared()"));
}

#[test]
fn slots_from_a_counter_do_not_race() {
    clean("data[1 + atomicAdd(data[0], 1)] = global;");
}

#[test]
fn two_bindings_on_one_buffer_are_one_memory() {
    let source =
        "layout(binding = 1) readonly buffer Source { uint source[]; }; main: data[global] = source[global] + 1;";
    let shader = Shader::new(source, false, 32);
    let run = |offset| {
        let whole = shader.buffer();
        shader.run_on(vec![whole.clone(), Range { offset, len: 2048, ..whole }], GROUPS).0
    };
    assert_eq!([run(0), run(1024)], [None, None]);
    assert!(run(256).unwrap().contains("reads it at a.comp:1 through Source.source"));
}
