//! The compiler's tests: each file under `shaders/`, generated shaders and precision. docs/testing.md describes them.

mod generator;
mod harness;
mod precision;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::Result;
use generator::{Dialect, long};
use harness::{batch, child};
use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        [flag, file] if flag == child::FILE_FLAG => {
            harness::check(file.as_ref(), None, &|step| println!("{step}")).map(|()| ExitCode::SUCCESS)
        }
        [flag, files @ ..] if flag == batch::FLAG => batch::check(files).map(|()| ExitCode::SUCCESS),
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
    for ty in precision::TYPES {
        trials.push(Trial::test(format!("precision/{ty}"), move || Ok(precision::check(ty)?)));
    }
    for dialect in Dialect::ALL {
        for seed in generator::seeds()? {
            let name = format!("generated/{dialect}/{seed}");
            trials.push(Trial::test(name, move || Ok(generator::check(dialect, seed)?)));
        }
    }
    for seeds in long::batches()? {
        for (dialect, seeds) in Dialect::ALL.map(|dialect| (dialect, seeds.clone())) {
            trials.push(Trial::test(format!("long/{dialect}/{seeds:?}"), move || Ok(long::check(dialect, seeds)?)));
        }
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
