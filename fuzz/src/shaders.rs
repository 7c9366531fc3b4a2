//! The project's own shaders, as binary modules.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const FOLDERS: [&str; 4] = ["bench/kernels", "crates/devices/cpu/tests/shaders", "examples", "tests/shaders"];

/// One shader in `step`. Those in GLSL come as they are written, and optimised, which gives them phis.
pub fn modules(step: usize) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = FOLDERS.iter().flat_map(|folder| files(&Path::new(ROOT).join(folder))).collect();
    paths.sort();
    let [assembly, sources] = ["spvasm", "comp"].map(|kind| {
        let chosen = paths.iter().filter(|path| path.extension().is_some_and(|own| own == kind)).step_by(step);
        Vec::from_iter(chosen.map(|path| source(path)))
    });
    let assembled = assembly.iter().filter_map(|text| gpufs_spirv::text::assemble_shader(text.as_bytes()).ok());
    assembled.chain(["-O0", "-O"].into_iter().flat_map(|level| translate(&sources, level)).flatten()).collect()
}

/// `bodies` are GLSL with no `#version` line.
pub fn glsl<const N: usize>(bodies: [&str; N]) -> [Vec<u8>; N] {
    let mut modules = translate(&bodies.map(|body| format!("#version 450\n{body}")), "-O0").into_iter();
    bodies.map(|body| modules.next().flatten().unwrap_or_else(|| panic!("glslc refuses: {body}")))
}

/// Its text, which finds what it includes from any folder.
fn source(path: &Path) -> String {
    let include = format!("#include \"{}/", path.parent().unwrap().display());
    fs::read_to_string(path).unwrap().replace("#include \"", &include)
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// `None` for a shader that does not compile as it stands.
fn translate(sources: &[String], level: &str) -> Vec<Option<Vec<u8>>> {
    let folder = tempfile::tempdir().unwrap();
    let names = Vec::from_iter((0..sources.len()).map(|index| format!("{index}.comp")));
    names.iter().zip(sources).for_each(|(name, source)| fs::write(folder.path().join(name), source).unwrap());
    let mut command = Command::new("glslc");
    command.args(["-c", "--target-env=vulkan1.2", level]).args(&names).current_dir(&folder);
    command.output().expect("the fuzz targets need glslc");
    names.iter().map(|name| fs::read(folder.path().join(format!("{name}.spv"))).ok()).collect()
}
