//! The fuzz targets. `fuzz_targets/` hands them to libFuzzer, `tests/` replays them, and `docs/fuzzing.md` is their manual.
//!
//! No input names a socket or a path of the host, and no tree here has a `users` file.

pub mod assembly;
pub mod ctl;
pub mod images;
pub mod link;
mod mutator;
pub mod ninep;
pub mod packets;
mod shaders;
pub mod spirv;
pub mod tokens;
pub mod users;
mod world;
pub mod y4m;

use std::path::Path;
use std::{env, fs};

pub use mutator::Mutator;

pub struct Target {
    /// Panics, on any thread, if the input shows a bug.
    pub run: fn(&[u8]),
    /// Inputs to start from. Those that come from shaders take one shader in this many.
    pub seeds: fn(usize) -> Vec<Vec<u8>>,
    /// A small change that mostly keeps an input's structure.
    pub mutate: fn(&[u8], &mut Mutator) -> Vec<u8>,
}

impl Target {
    /// The seeds in the folder `GPUFS_FUZZ_SEEDS`. If that does not exist, they are made and stored there.
    pub fn stored_seeds(&self) -> Vec<Vec<u8>> {
        let Some(folder) = env::var_os("GPUFS_FUZZ_SEEDS") else { return (self.seeds)(1) };
        if let Ok(entries) = fs::read_dir(&folder) {
            return entries.map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
        }
        let seeds = (self.seeds)(1);
        fs::create_dir_all(&folder).unwrap();
        for (index, seed) in seeds.iter().enumerate() {
            fs::write(Path::new(&folder).join(index.to_string()), seed).unwrap();
        }
        seeds
    }
}

/// What gpufs says of a fault of its own.
pub const BUG_WORDS: &str = "a bug in gpufs";

/// All of a fuzzer's program, in a crate that depends on `libfuzzer-sys`.
#[macro_export]
macro_rules! libfuzzer_main {
    ($target:expr) => {
        static SEEDS: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(|| $target.stored_seeds());

        libfuzzer_sys::fuzz_target!(init: std::sync::LazyLock::force(&SEEDS), |input: &[u8]| {
            // libFuzzer learns the words from the search for them, and a message may quote its input.
            if !input.windows($crate::BUG_WORDS.len()).any(|part| part == $crate::BUG_WORDS.as_bytes()) {
                ($target.run)(input);
            }
        });

        libfuzzer_sys::fuzz_mutator!(|room: &mut [u8], len: usize, most: usize, seed: u32| {
            let mut mutator = $crate::Mutator::new(seed.into(), &SEEDS, Some(libfuzzer_sys::fuzzer_mutate));
            let mutant = ($target.mutate)(&room[..len], &mut mutator);
            let len = mutant.len().min(most);
            room[..len].copy_from_slice(&mutant[..len]);
            len
        });
    };
}
