//! Random shaders whose results do not depend on the order of invocations, held against the interpreter and Vulkan.

mod addresses;
mod expressions;
mod indices;
mod kernels;
pub mod long;
mod records;
mod shader;
mod statements;
mod tree;
mod walks;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail};

use self::tree::Node;
use crate::harness;
use crate::harness::child::{self, Failure};

/// One seed, or `FIRST..END`.
const SEEDS_VARIABLE: &str = "GPUFS_TEST_SEEDS";
/// The most statements to draw for `main`.
const STATEMENTS_VARIABLE: &str = "GPUFS_TEST_STATEMENTS";
/// The most runs to spend on shrinking a failure.
const SHRINK_VARIABLE: &str = "GPUFS_TEST_SHRINK";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Counts on all that `cpu` defines, such as stray accesses and subgroups of 32.
    Cpu,
    /// Counts only on what Vulkan defines.
    Portable,
    /// As `Cpu`, but small, and of the kinds that the compiler has special ways for.
    Kernels,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Portable, Self::Kernels];
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "cpu",
            Self::Portable => "portable",
            Self::Kernels => "kernels",
        })
    }
}

pub fn seeds() -> Result<Range<u64>> {
    seeds_in(SEEDS_VARIABLE, 0..4)
}

fn seeds_in(variable: &str, default: Range<u64>) -> Result<Range<u64>> {
    let Ok(text) = env::var(variable) else { return Ok(default) };
    let seeds = || -> Result<_> {
        Ok(match text.split_once("..") {
            Some((first, end)) => first.parse()?..end.parse()?,
            None => text.parse()?..text.parse::<u64>()?.saturating_add(1),
        })
    };
    seeds().with_context(|| format!("{variable} is a seed, or FIRST..END"))
}

pub fn check(dialect: Dialect, seed: u64) -> Result<(), String> {
    check_and_shrink(dialect, seed).map_err(|error| format!("{error:#}"))
}

fn generate(dialect: Dialect, seed: u64) -> Result<Vec<Node>> {
    let most = env::var(STATEMENTS_VARIABLE).map_or(Ok(u32::MAX), |text| text.parse()).context(STATEMENTS_VARIABLE)?;
    Ok(if dialect == Dialect::Kernels { kernels::generate(seed, most) } else { shader::generate(dialect, seed, most) })
}

fn file_for(dialect: Dialect, seed: u64) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("generated");
    fs::create_dir_all(&folder)?;
    Ok(folder.join(format!("{dialect}_{seed}.comp")))
}

fn check_and_shrink(dialect: Dialect, seed: u64) -> Result<()> {
    let (file, mut shader) = (file_for(dialect, seed)?, generate(dialect, seed)?);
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
