//! Modules through the front end, the compiler and a run, beside the same run on `check`.
//!
//! The header's word for the generator chooses the instruction set, the gang and the grid.

mod mutation;
mod rig;

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use gpufs_device::{Error, unwind};
use gpufs_ir::{front, ir};
use gpufs_spirv::{EntryPoint, Module, Specialization};
use spirv::Op;

use self::mutation::{instructions, mutate, opcode};
use self::rig::{Ending, Rig};
use crate::{Target, assembly, shaders};

pub const TARGET: Target = Target { run, seeds, mutate };

/// LLVM would take seconds over more IR than this.
const MAX_KERNEL_BYTES: usize = 256 << 10;
const MAX_SEED_BYTES: usize = 6 << 10;
const GENERATOR: usize = 8;

fn run(module: &[u8]) {
    thread_local!(static RIG: RefCell<(Rig, HashSet<u64>, RandomState)> = RefCell::default());
    let Some((entry, kernel)) = unwind::on_deep_stack(|| Ok(lower(module))).unwrap() else { return };
    let choices = u32::from_le_bytes(module[GENERATOR..][..4].try_into().unwrap());
    RIG.with_borrow_mut(|(rig, known, hasher)| {
        // Many changes, such as to names, make the same kernel.
        if !known.insert(hasher.hash_one((kernel, choices))) {
            return;
        }
        assembly::round_trip(module);
        let [compiled, checked] = rig.devices(choices).map(|device| rig::run(&*device, module, &entry, choices));
        if let (Some(Ending { outcome: Ok(()), bytes, .. }), Some(checked)) = (&compiled, &checked)
            && matches!(checked.outcome, Ok(()) | Err(Error::Finding(_)))
            && checked.log.iter().all(|line| line.starts_with("error: out of bounds") || line.starts_with("printf"))
            && checked.is_whole
            && is_exact(module)
        {
            let differs = |&at: &usize| bytes[at] != checked.bytes[at];
            assert_eq!((0..bytes.len()).find(differs), None, "cpu and check differ at this byte; {:?}", checked.log);
        }
    });
}

/// The first entry point, and its IR as text, if the module is valid and small.
fn lower(module: &[u8]) -> Option<(EntryPoint, String)> {
    let program = Module::parse(module).and_then(|module| module.specialize(&Specialization::new())).ok()?;
    let options = front::Options { subgroup_size: ir::SUBGROUP_SIZE, prints: true, remarks: false };
    let kernel = front::lower_with(&program, 0, options).ok()?;
    (kernel.bytes() <= MAX_KERNEL_BYTES).then(|| (program.interface().entries[0].clone(), kernel.to_string()))
}

/// Floats may be rounded otherwise by `cpu`, and atomics may come in another order.
fn is_exact(module: &[u8]) -> bool {
    let is_loose = |op: Op| op == Op::TypeFloat || format!("{op:?}").starts_with("Atomic");
    let words = instructions(module);
    module.starts_with(&spirv::MAGIC_NUMBER.to_le_bytes())
        && !words.iter().filter_map(|inst| Op::from_u32(opcode(inst))).any(is_loose)
}

fn seeds(step: usize) -> Vec<Vec<u8>> {
    let mut modules = shaders::modules(step);
    modules.retain(|module| module.len() <= MAX_SEED_BYTES);
    for (module, index) in modules.iter_mut().zip(0..) {
        module[GENERATOR..][..4].copy_from_slice(&fastrand::Rng::with_seed(index).u32(..).to_le_bytes());
    }
    modules
}
