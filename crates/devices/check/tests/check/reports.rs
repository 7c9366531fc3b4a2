use gpufs_device::Checks;

use crate::support::{Shader, spirv};

#[test]
fn the_log_has_every_finding_once_with_its_line() {
    let shader = Shader::new(
        "shared uint tile[64]; main:
        tile[local] = 1;
        data[global] = tile[63 - local];
        data[1000 + global] = 1;
        if (local < 5) barrier(); barrier();
        uint x;
        data[256 + global] = x;
        data[512 + global] = 1 / local;",
        true,
        32,
    );
    let expected = [
        "out of bounds: a.comp:4: invocation 24 of workgroup 0 writes Data.data[1024] (byte 4096), but Data.data has 4096 bytes (--allow out-of-bounds:a.comp:4)",
        "race: a.comp:2: invocation 32 of workgroup 0 writes byte 128 of tile, and invocation 31 of workgroup 0 reads it at a.comp:3, with nothing to order the two (--allow race:a.comp:2)",
        "barrier: a.comp:5: invocation 0 of workgroup 0 waits here, and invocation 5 does not; 5 of 64 arrive (--allow barrier:a.comp:5)",
        "uninitialised: a.comp:7: invocation 0 of workgroup 0 writes to Data.data a value from x, where nothing was written (--allow uninitialised:a.comp:7)",
        "undefined arithmetic: a.comp:8: a division by zero; invocation 0 of workgroup 0 writes to Data.data the result at a.comp:8 (--allow undefined-arithmetic:a.comp:8)",
    ];
    let first = Some(expected[0].to_owned());
    assert_eq!(shader.run(), (first.clone(), expected.map(|finding| format!("error: {finding}")).into()));
    assert_eq!(shader.run(), (first, Vec::new()));
}

const RACY: &str = "shared uint tile[64]; main:
    tile[local] = 1;
    data[1000 + global] = tile[63 - local];";

#[test]
fn with_no_names_a_finding_gives_the_slot_or_the_id() {
    let log = Shader::of(&spirv(RACY, true, "-g0"), 32, 2, &Checks::default()).run().1;
    let stray = "writes byte 4096 of the buffer at set 0 binding 0, but the buffer at set 0 binding 0 has 4096 bytes";
    assert_eq!(log[0], format!("error: out of bounds: invocation 24 of workgroup 0 {stray} (--allow out-of-bounds)"));
    assert!(log[1].contains("writes byte 128 of the workgroup variable %") && log[1].ends_with("(--allow race)"));
}

#[test]
fn lines_may_come_from_shader_debug_info() {
    let log = Shader::of(&spirv(RACY, true, "-gV"), 32, 2, &Checks::default()).run().1;
    assert!(log[0].starts_with("error: out of bounds: a.comp:3: "), "{log:?}");
    assert!(log[1].ends_with("(--allow race:a.comp:2)"), "{log:?}");
}
