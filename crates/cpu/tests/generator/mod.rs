//! Random shaders whose results do not depend on the order of invocations, held against the interpreter.

mod expressions;
mod indices;
mod shader;
mod statements;
mod tree;

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail};

use self::tree::Node;
use crate::harness;
use crate::harness::child::{self, Failure};

/// One seed, or `FIRST..END`.
const SEEDS_VARIABLE: &str = "GPUFS_TEST_SEEDS";
/// The most runs to spend on shrinking a failure.
const SHRINK_VARIABLE: &str = "GPUFS_TEST_SHRINK";

pub fn seeds() -> Result<Range<u64>> {
    let Ok(text) = env::var(SEEDS_VARIABLE) else { return Ok(0..32) };
    let seeds = || -> Result<_> {
        Ok(match text.split_once("..") {
            Some((first, end)) => first.parse()?..end.parse()?,
            None => text.parse()?..text.parse::<u64>()?.saturating_add(1),
        })
    };
    seeds().with_context(|| format!("{SEEDS_VARIABLE} is a seed, or FIRST..END"))
}

pub fn check(seed: u64) -> Result<(), String> {
    check_and_shrink(seed).map_err(|error| format!("{error:#}"))
}

fn check_and_shrink(seed: u64) -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("generated");
    fs::create_dir_all(&folder)?;
    let file = folder.join(format!("seed_{seed}.comp"));
    let mut shader = shader::generate(seed);
    let Some(mut failure) = attempt(&shader, &file, None)? else { return Ok(fs::remove_file(file)?) };

    let only = harness::is_run(&failure.step).then(|| failure.step.clone());
    let runs = env::var(SHRINK_VARIABLE).map_or(Ok(200), |text| text.parse()).context(SHRINK_VARIABLE)?;
    tree::shrink(&mut shader, runs, |smaller| {
        let same_step = attempt(smaller, &file, only.as_deref())?.filter(|again| again.step == failure.step);
        Ok(same_step.map(|again| failure = again).is_some())
    })?;
    fs::write(&file, tree::text(&shader))?;
    bail!("{failure}\nseed {seed} is saved as the file test {}", file.display())
}

fn attempt(shader: &[Node], file: &Path, only: Option<&str>) -> Result<Option<Failure>> {
    fs::write(file, tree::text(shader))?;
    Ok(child::check(file, only).err())
}
