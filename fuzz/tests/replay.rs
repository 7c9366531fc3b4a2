//! Each target takes its seeds, and some mutants of them. `scripts/fuzz.sh` does the real search.

use std::io::{self, Write};
use std::sync::Once;
use std::{panic, process};

use gpufs_fuzz::{Mutator, Target, assembly, ctl, images, link, ninep, packets, spirv, tokens, users, y4m};

/// One shader in this many is a seed.
const STEP: usize = 24;

fn replay(target: &Target, mutants: u64) {
    // The product turns some panics into errors, and others end only a thread.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        panic::set_hook(Box::new(|panic| {
            _ = writeln!(io::stderr(), "{panic}");
            process::abort();
        }));
    });
    let seeds = (target.seeds)(STEP);
    assert!(seeds.len() >= 5, "only {} seeds", seeds.len());
    seeds.iter().for_each(|seed| (target.run)(seed));
    let mut changed = 0;
    for (number, seed) in (0..mutants).zip(seeds.iter().cycle()) {
        let mutator = &mut Mutator::new(number, &seeds, None);
        let mutant = (0..=number % 3).fold(seed.clone(), |input, _| (target.mutate)(&input, mutator));
        changed += u64::from(mutant != *seed);
        (target.run)(&mutant);
    }
    assert!(changed > mutants / 2, "only {changed} of {mutants} mutants differ from their seeds");
}

#[test]
fn assembly() {
    replay(&assembly::TARGET, 200);
}

#[test]
fn ctl() {
    replay(&ctl::TARGET, 100);
}

#[test]
fn images() {
    replay(&images::TARGET, 1000);
}

#[test]
fn ninep() {
    replay(&ninep::TARGET, 100);
}

#[test]
fn packets() {
    replay(&packets::TARGET, 40);
}

#[test]
fn spirv() {
    replay(&spirv::TARGET, 20);
}

#[test]
fn link() {
    replay(&link::TARGET, 1000);
}

#[test]
fn tokens() {
    replay(&tokens::TARGET, 1000);
}

#[test]
fn users() {
    replay(&users::TARGET, 1000);
}

#[test]
fn y4m() {
    replay(&y4m::TARGET, 1000);
}
