//! Makes `x -= f()` read `x` after the call, which may change it.
//!
//! The source was rewritten to `x = (gpufs_late(), x) - (gpufs_early(), f())`. glslang goes from left to right.

use std::collections::HashSet;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};

/// Moves the code between the two marks to just before the first instruction that needs it.
pub fn read_targets_late(module: &mut Editor) {
    let mut start = 0;
    // Each read that waits, with its results. The innermost assignment's is last.
    let mut waiting: Vec<(Vec<Inst>, HashSet<Id>)> = Vec::new();
    module.edit(|module, inst| match module.callee(&inst) {
        Some("gpufs_late") => start = module.functions.len(),
        Some("gpufs_early") => {
            let read = module.functions.split_off(start);
            let results = read.iter().filter_map(Inst::result).collect();
            waiting.push((read, results));
        }
        _ => {
            let needed = waiting.pop_if(|(_, results)| inst.ids().any(|id| results.contains(&id)));
            module.functions.extend(needed.into_iter().flat_map(|(read, _)| read).chain([inst]));
        }
    });
}
