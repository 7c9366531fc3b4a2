//! Runs many numbered shaders in one process. Each runs on the interpreter, on the one compiled backend that its number
//! picks, and on Vulkan if it is portable.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use gpufs_device::{Context, Device};

use super::case::Case;
use super::child::{self, Failure};
use super::{backends, job, judge, tools};

/// The argument that makes this program check the files that follow, `NUMBER.comp`, until one fails.
pub const FLAG: &str = "--batch";

/// The places of the shaders that fail. After each, a new process goes on with the rest.
pub fn failures(shaders: &[(u64, String)]) -> Result<Vec<(usize, Failure)>> {
    let folder = tempfile::tempdir()?;
    let files: Vec<_> = shaders.iter().map(|(number, _)| folder.path().join(format!("{number}.comp"))).collect();
    files.iter().zip(shaders).try_for_each(|(file, (_, text))| fs::write(file, text))?;
    tools::translate_all(folder.path(), &files)?;
    let (mut failures, mut next) = (Vec::new(), 0);
    while next < files.len() {
        let arguments: Vec<_> =
            [Path::new(FLAG)].into_iter().chain(files[next..].iter().map(PathBuf::as_path)).collect();
        let Err(failure) = child::run(&arguments, None) else { break };
        let is_named = |(number, _): &(u64, String)| failure.step.starts_with(&format!("{number} on "));
        let Some(at) = shaders.iter().position(is_named) else { bail!("{failure}") };
        failures.push((at, failure));
        next = at + 1;
    }
    Ok(failures)
}

type Runner = (String, Arc<dyn Context>);

fn runner(device: &dyn Device) -> Result<Runner> {
    Ok((format!("{} ({})", device.info().name, device.info().backend), device.open(&gpufs_device::Account::private())?))
}

/// Prints each run's name as it starts.
pub fn check(files: &[OsString]) -> Result<()> {
    let runners = backends::all()?.into_iter().map(|backend| runner(&backends::device(&backend)?));
    let (runners, mut vulkan) = (runners.collect::<Result<Vec<_>>>()?, None);
    let (interpreter, compiled) = (&runners[0], &runners[1..]);
    for file in files.iter().map(Path::new) {
        println!("reading {}", file.display());
        let number: usize = file.file_stem().context("a file has a name")?.to_string_lossy().parse()?;
        let (case, spirv) = (Case::parse(&fs::read_to_string(file)?)?, fs::read(file.with_extension("comp.spv"))?);
        if case.portable && vulkan.is_none() {
            vulkan = Some(runner(&backends::vulkan()?)?);
        }
        let run = |(name, context): &Runner| {
            println!("{number} on {name}");
            job::run(&case, &spirv, &**context)
        };
        let reference = run(interpreter)?;
        for other in [&compiled[number % compiled.len()]].into_iter().chain(vulkan.as_ref().filter(|_| case.portable)) {
            judge::judge(&case, &run(other)?, &reference)?;
        }
    }
    Ok(())
}
