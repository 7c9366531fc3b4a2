//! Runs one test file on every backend.

pub mod backends;
pub mod batch;
mod case;
pub mod child;
mod data;
mod job;
mod judge;
pub mod tools;

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use gpufs_device::Device;

use self::case::{Case, Ending};
use self::job::Buffers;
pub use self::judge::little_endian;

/// Keeps only the runs whose names hold this text. The first, which the others are compared with, always stays.
const BACKENDS_VARIABLE: &str = "GPUFS_TEST_BACKENDS";
/// A folder to leave each test's modules and buffers in.
const KEEP_VARIABLE: &str = "GPUFS_TEST_KEEP";

const ON_VULKAN: &str = "vulkan, plain";
const PLAIN: &str = "plain";
const OPTIMISED: &str = "optimised";

/// Tells `begin` the name of each step as it starts, so the last says which one failed. `only` narrows the backends to those
/// whose names hold it.
pub fn check(file: &Path, only: Option<&str>, begin: &dyn Fn(&str)) -> Result<()> {
    begin("reading the header");
    let case = Case::parse(&fs::read_to_string(file)?)?;
    let modules = modules(file, &case, begin)?;
    begin("opening libLLVM");
    let backends = backends::all()?;
    let only = only.map_or_else(|| env::var(BACKENDS_VARIABLE).unwrap_or_default(), String::from);
    let names = backends.iter().flat_map(|backend| [PLAIN, OPTIMISED].map(|form| format!("{backend}, {form}")));
    let mut names = names.chain([ON_VULKAN.into()]);
    ensure!(names.any(|name| name.contains(&only)), "{BACKENDS_VARIABLE}: no run's name holds `{only}`");
    let mut reference = None;
    let mut run = |name: &str, spirv: &[u8], device: &dyn Device| {
        begin(name);
        let buffers = job::run(&case, spirv, &*device.open(&gpufs_device::Account::private())?)?;
        keep_buffers(file, name, &buffers)?;
        judge::judge(&case, &buffers, reference.get_or_insert_with(|| buffers.clone()))
    };
    let mut is_first = true;
    for backend in &backends {
        for (form, spirv) in &modules {
            let name = format!("{backend}, {form}");
            let is_wanted = std::mem::take(&mut is_first) || name.contains(&only);
            if is_wanted && (*form == PLAIN || backends::runs_optimised(backend)) {
                run(&name, spirv, &backends::device(backend)?)?;
            }
        }
    }
    if case.portable && ON_VULKAN.contains(&only) {
        begin("opening Vulkan");
        run(ON_VULKAN, &modules[0].1, &backends::vulkan()?)?;
    }
    Ok(())
}

/// Whether a step is a run on a backend, and not one of those before.
pub fn is_run(step: &str) -> bool {
    step.ends_with(PLAIN) || step.ends_with(OPTIMISED)
}

fn modules(file: &Path, case: &Case, begin: &dyn Fn(&str)) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let folder = tempfile::tempdir()?;
    begin("translating");
    let mut modules = vec![(PLAIN, tools::translate(file, &case.target, folder.path())?)];
    if case.optimise && !matches!(case.ending, Ending::Refused(_)) {
        begin("optimising");
        modules.push((OPTIMISED, tools::optimise(&modules[0].1, folder.path())?));
    }
    keep_inputs(file, case, &modules)?;
    Ok(modules)
}

fn keep_inputs(file: &Path, case: &Case, modules: &[(&str, Vec<u8>)]) -> Result<()> {
    keep(file, "push", || case.push.bytes())?;
    for (slot, data) in case.buffers.iter().filter(|(_, data)| data.len <= judge::SPARSE_BYTES) {
        keep(file, &format!("{slot}.in"), || data.bytes())?;
    }
    for (form, spirv) in modules {
        keep(file, &format!("{form}.spv"), || Ok(spirv.clone()))?;
    }
    Ok(())
}

fn keep_buffers(file: &Path, run: &str, buffers: &Buffers) -> Result<()> {
    let run = run.replace(',', "").replace(' ', "-");
    for (slot, buffer) in buffers.iter().filter(|(_, buffer)| buffer.len <= judge::SPARSE_BYTES) {
        keep(file, &format!("{slot}.{run}"), || judge::read(buffer, 0, buffer.len))?;
    }
    Ok(())
}

fn keep(file: &Path, name: &str, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
    if let Some(root) = env::var_os(KEEP_VARIABLE) {
        let folder = Path::new(&root).join(file.file_stem().unwrap_or_default());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(name), bytes()?)?;
    }
    Ok(())
}
