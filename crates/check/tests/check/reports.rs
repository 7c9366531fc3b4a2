use crate::support::Shader;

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
        "out of bounds: a.comp:4: invocation 24 of workgroup 0 writes Data.data[1024] (byte 4096), but Data.data has 4096 bytes",
        "race: a.comp:2: invocation 32 of workgroup 0 writes byte 128 of tile, and invocation 31 of workgroup 0 reads it at a.comp:3, with nothing to order the two",
        "barrier: a.comp:5: invocation 0 of workgroup 0 waits here, and invocation 5 does not; 5 of 64 arrive",
        "uninitialised: a.comp:7: invocation 0 of workgroup 0 writes to Data.data a value from x, where nothing was written",
        "undefined arithmetic: a.comp:8: a division by zero; invocation 0 of workgroup 0 writes to Data.data the result at a.comp:8",
    ];
    let first = Some(expected[0].to_owned());
    assert_eq!(shader.run(), (first.clone(), expected.map(|finding| format!("error: {finding}")).into()));
    assert_eq!(shader.run(), (first, Vec::new()));
}
