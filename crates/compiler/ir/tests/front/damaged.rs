//! A damaged module gives an error or a valid kernel, never a panic.

use gpufs_ir::ir;
use gpufs_spirv::{Error, Module};

use crate::{assert_refused, glsl, lower, tool};

/// As glslang writes it, and with phis.
fn samples() -> [Vec<u8>; 2] {
    let plain = glsl(include_str!("sample.comp"));
    [tool("spirv-opt", &["--ssa-rewrite", "--eliminate-dead-code-aggressive"], "in", &plain), plain]
}

#[test]
fn a_module_cut_at_any_word_says_so() {
    for module in samples() {
        lower(&module).unwrap();
        for len in (1..24).chain((24..module.len()).step_by(4)).chain([module.len() - 1]) {
            let error = Module::parse(&module[..len]).expect_err("a part was accepted");
            assert!(matches!(error, Error::CutOff(_)), "at {len} bytes: {error}");
        }
        assert_refused(&module[..24], "cut off in OpCapability at byte 20, which has 4 of its 8 bytes");
    }
}

#[test]
fn either_byte_order_gives_the_same_kernel() {
    let little = glsl(include_str!("sample.comp"));
    let big: Vec<u8> = little.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    assert_eq!(lower(&big).unwrap().to_string(), lower(&little).unwrap().to_string());
}

/// Most changes keep the instruction's length, so that they get past the parser.
fn mutate(words: &mut [u32], random: &mut fastrand::Rng) {
    let (at, other) = (random.usize(5..words.len()), words[random.usize(5..words.len())]);
    let (word, bound) = (words[at], words[3]);
    words[at] = match random.u8(..8) {
        _ if word >> 16 != 0 && other >> 16 != 0 => word & !0xffff | other & 0xffff,
        _ if word >> 16 != 0 => word ^ 1 << random.u8(..4),
        0 => random.choice([0, 1, 1 << 20, 1 << 31, u32::MAX]).unwrap(),
        1 => word ^ 1 << random.u8(..32),
        2 | 3 => word.wrapping_add(random.u32(..9)).wrapping_sub(4),
        4 | 5 => other,
        _ => random.u32(..bound),
    };
}

#[test]
fn a_mutated_module_is_refused_or_valid() {
    let seeds = std::env::var("GPUFS_TEST_MUTATIONS").map_or(1000, |count| count.parse().unwrap());
    for module in samples() {
        let mut accepted = 0;
        for seed in 0..seeds {
            let mut words: Vec<u32> = module.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
            let mut random = fastrand::Rng::with_seed(seed);
            (0..=seed % 3).for_each(|_| mutate(&mut words, &mut random));
            let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
            let outcome = std::panic::catch_unwind(|| lower(&bytes)).unwrap_or_else(|_| panic!("with seed {seed}"));
            if let Ok(kernel) = outcome {
                assert_eq!(ir::verify(&kernel), Ok(()), "with seed {seed}");
                accepted += 1;
            }
        }
        assert!((1..seeds).contains(&accepted), "{accepted} of {seeds} were accepted");
    }
}
