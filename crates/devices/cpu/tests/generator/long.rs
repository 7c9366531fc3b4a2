//! Many seeds at little cost: in batches, each seed on one compiled backend, and with no shrinking.

use std::fs;
use std::ops::Range;

use anyhow::{Result, ensure};

use super::{Dialect, file_for, generate, seeds_in, tree};
use crate::harness::batch;

/// `FIRST..END`.
const VARIABLE: &str = "GPUFS_TEST_LONG";
const BATCH: u64 = 50;

/// By default one short batch, which keeps this way of running in working order.
pub fn batches() -> Result<impl Iterator<Item = Range<u64>>> {
    let Range { start, end } = seeds_in(VARIABLE, 100..116)?;
    Ok((start..end).step_by(BATCH as usize).map(move |first| first..end.min(first.saturating_add(BATCH))))
}

pub fn check(dialect: Dialect, seeds: Range<u64>) -> Result<(), String> {
    check_and_save(dialect, seeds).map_err(|error| format!("{error:#}"))
}

fn check_and_save(dialect: Dialect, seeds: Range<u64>) -> Result<()> {
    let shaders = seeds.map(|seed| Ok((seed, tree::text(&generate(dialect, seed)?))));
    let shaders = shaders.collect::<Result<Vec<_>>>()?;
    let mut report = Vec::new();
    for (at, failure) in batch::failures(&shaders)? {
        let (seed, text) = &shaders[at];
        let file = file_for(dialect, *seed)?;
        fs::write(&file, text)?;
        report.push(format!("{}: {failure}", file.display()));
    }
    ensure!(report.is_empty(), "{}", report.join("\n"));
    Ok(())
}
