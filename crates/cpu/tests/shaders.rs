//! The compiler's tests: each file under `shaders/`, and generated shaders. docs/testing.md describes both.

mod generator;
mod harness;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::Result;
use harness::child;
use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        [flag, file] if flag == child::FILE_FLAG => harness::check(file.as_ref()).map(|()| ExitCode::SUCCESS),
        _ => trials().map(|trials| libtest_mimic::run(&Arguments::from_args(), trials).exit_code()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    })
}

fn trials() -> Result<Vec<Trial>> {
    let (root, mut trials) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/shaders"), Vec::new());
    for file in files(&root)? {
        let name = file.strip_prefix(&root)?.with_extension("").display().to_string();
        trials.push(Trial::test(name, move || Ok(child::check(&file, None)?)));
    }
    for seed in generator::seeds()? {
        trials.push(Trial::test(format!("generated/{seed}"), move || Ok(generator::check(seed)?)));
    }
    Ok(trials)
}

/// At any depth, in order. A `.glsl` file is one that tests include.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path)?);
        } else if path.extension().is_none_or(|extension| extension != "glsl") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
