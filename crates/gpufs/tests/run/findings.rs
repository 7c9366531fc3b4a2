//! The check device, and `debugPrintfEXT`.

use crate::support::{FINDING, Folder, REFUSED, USAGE};

fn folder(body: &str) -> Folder {
    let head = "#version 450
#extension GL_EXT_debug_printf : enable
#extension GL_KHR_shader_subgroup_basic : enable
layout(local_size_x = 64) in; layout(binding = 0) buffer Out { uint v[64]; }; shared uint tile[64];
void main() { uint id = gl_LocalInvocationIndex;\n";
    Folder::new().with("a.comp", format!("{head}{body}\n}}"))
}

fn stderr(folder: &Folder, line: &str) -> String {
    let output = folder.command(line).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn findings_fail_the_run_and_save_nothing() {
    let folder = folder("tile[id] = id;\nv[id + 1] = tile[id ^ 1];");
    let parts = ["race: a.comp:7: ", "out of bounds: a.comp:7: ", "a.comp: 2 findings"];
    folder.ends("--device check a.comp -o 0=out.bin", FINDING, &parts);
    assert!(!folder.path("out.bin").exists());
    folder.prints("--device check double.wgsl -i source=in.bin --print result", "2; 4; 6; 8");
    folder.ends("--device check double.wgsl -g 2 -i source=in.bin --print result:32", FINDING, &["double.wgsl:5: "]);
}

#[test]
fn only_check_tries_other_subgroups() {
    let folder = folder("tile[id] = id; subgroupBarrier(); v[id] = tile[id ^ 8];");
    folder.ends("--device check --subgroup 16 a.comp -o 0=out.bin", 0, &[]);
    folder.ends("--device check --subgroup 8 a.comp -o 0=out.bin", FINDING, &["race"]);
    folder.ends("--device check --subgroup 12 a.comp -o 0=out.bin", USAGE, &["4, 8, 16, 32 or 64"]);
    folder.ends("--device cpu --subgroup 8 a.comp -o 0=out.bin", REFUSED, &["has 32 lanes"]);
}

#[test]
fn prints_come_by_workgroup_and_stay_text() {
    let folder = folder(
        r#"if (id == 9) debugPrintfEXT("group %u: %.1v2f %d%%\n\x1b[2J%s", gl_WorkGroupID.x, vec2(id, 0.5), -3);"#,
    );
    let expected: String = (0..40).map(|group| format!("group {group}: 9.0, 0.5 -3%\n\\u{{1b}}[2J%s\n")).collect();
    for device in ["cpu", "check"] {
        assert_eq!(stderr(&folder, &format!("--device {device} a.comp -g 40")), expected);
    }
}

#[test]
fn too_many_prints_are_counted() {
    let folder = folder(r#"debugPrintfEXT("%u", id);"#);
    for device in ["cpu", "check"] {
        let said = stderr(&folder, &format!("--device {device} a.comp -g 300"));
        let (kept, notice) = said.trim_end().rsplit_once('\n').unwrap();
        assert_eq!(notice, format!("({} more messages were dropped)", 300 * 64 - kept.lines().count()));
    }
}
