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
fn allowed_findings_are_shown_and_fail_nothing() {
    let folder = folder("tile[id] = id;\nv[id + 1] = tile[id ^ 1];");
    let run = "--device check a.comp -o 0=out.bin --allow race:a.comp:7";
    folder.ends(run, FINDING, &["warning: race: ", "(--allow out-of-bounds:a.comp:7)", "a.comp: 1 finding"]);
    let said = stderr(&folder, &format!("{run} --allow out-of-bounds"));
    assert_eq!(said.matches("gpufs: warning: ").count(), 2, "{said}");
    assert!(folder.path("out.bin").exists());
    folder.ends(&format!("{run} --allow bounds"), USAGE, &["the kinds are out-of-bounds, race"]);
    assert_eq!(stderr(&folder, "--device cpu a.comp -o 0=out.bin --allow race"), "");
}

#[test]
fn webgpus_limits_hold_when_asked_for() {
    let folder = Folder::new().with("a.wgsl", "@compute @workgroup_size(1, 1, 65) fn main() {}");
    assert_eq!(stderr(&folder, "--device check a.wgsl -g 1"), "");
    folder.ends("--device cpu a.wgsl -g 1 --limits webgpu", USAGE, &["needs the device check"]);
    folder.ends("a.wgsl -g 1 --limits webgpu", FINDING, &["limit: ", "maxComputeWorkgroupSizeZ is 64"]);
    folder.ends("--device check a.wgsl -g 1 --limits webgpu --allow limit", 0, &["warning: limit: "]);
    folder.ends("--device check a.wgsl -g 1 --limits metal", USAGE, &["there is: webgpu"]);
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

#[test]
fn a_tiny_job_is_lowered_and_compiled_once() {
    for count in [3, 4, 6] {
        let folder = Folder::new().with("in.bin", vec![0; 4 * count]);
        let mut command = folder.command("--device cpu double.wgsl -i source=in.bin -o result=out.bin");
        assert!(command.env("GPUFS_DUMP", folder.path("dump")).status().unwrap().success());
        let names = Vec::from_iter(folder.path("dump").read_dir().unwrap().map(|file| file.unwrap().file_name()));
        let ending = |end| names.iter().filter(|name| name.to_string_lossy().ends_with(end)).count();
        assert_eq!([ending(".00-front.ir"), ending(".o")], [1, 1], "{count}");
    }
}

#[test]
fn a_kernel_that_outgrows_a_packet_is_exhausted_to_the_library_and_refused_to_run() {
    // 256 buffers more than a packet's kernargs have room for.
    let blocks =
        String::from_iter((0..129).map(|n| format!("layout(binding = {n}) buffer B{n} {{ uint v; }} b{n}[256];")));
    let stores = String::from_iter((0..129).map(|n| format!("b{n}[0].v = 1;")));
    let folder = Folder::new().with("a.comp", format!("#version 450\n{blocks}\nvoid main() {{ {stores} }}"));
    let mut glslang = std::process::Command::new("glslangValidator");
    assert!(
        glslang
            .args(["--quiet", "-V", "a.comp", "-o", "a.spv"])
            .current_dir(folder.path(""))
            .status()
            .unwrap()
            .success()
    );
    let device = gpufs::Options::new().device("check").open().unwrap();
    let error = device.shader(&folder.read("a.spv")).unwrap().kernel("main").unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (gpufs::ErrorKind::Exhausted, "main does not fit in a packet"));
    folder.ends("--device check a.spv", REFUSED, &["a.spv: main does not fit in a packet"]);
}
