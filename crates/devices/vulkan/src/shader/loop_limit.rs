//! Noticing that lavapipe has cut a loop short.
//!
//! Mesa 22's gives each subgroup one allowance of turns, for all its loops together. Once that is spent, every loop ends
//! after one turn. So a short loop after the shader shows whether it was spent, and costs the shader's own loops nothing.

use gpufs_spirv::edit::Editor;
use spirv::{Decoration, Op, StorageClass};

use crate::driver::Adapter;

/// Mesa's `LP_MAX_TGSI_LOOP_ITERATIONS`.
pub const MAX_TURNS: u32 = 65535;
/// The first word of the test's buffer. The driver must not know it, or it would unroll the loop. The shader sets it to
/// 0 if the loop falls short. Two would not do: the driver moves a turn's sum into the turn before.
pub const TEST_TURNS: u32 = 4;

pub fn applies(adapter: &Adapter, module: &Editor) -> bool {
    adapter.is_lavapipe() && module.functions.iter().any(|inst| inst.op == Op::LoopMerge)
}

/// The test's buffer is a storage buffer at `binding`.
pub fn add_test(module: &mut Editor, binding: u32) {
    let uint = module.uint();
    let block = module.block(&[uint]);
    let class = if module.is_at_least(3) { StorageClass::StorageBuffer } else { StorageClass::Uniform };
    if class == StorageClass::Uniform {
        module.annotations.remove((block, None), Decoration::Block);
        module.decorate(block, Decoration::BufferBlock, None);
    }
    let buffer = module.variable(class, block);
    module.bind(buffer, 0, binding);
    module.wrap(|code, inner| {
        code.call(inner);
        let [zero, one, enough] = [0, 1, TEST_TURNS].map(|value| code.constant(value));
        let word = code.member(class, buffer, 0, uint, &[]);
        let (wanted, before) = (code.number(Op::Load, &[word]), code.label);
        let [turn, end, earlier, turns] = [(); 4].map(|()| code.fresh());
        code.statement(Op::Branch, &[turn]);
        code.statement(Op::Label, &[turn]);
        code.statement(Op::Phi, &[uint, earlier, zero, before, turns, turn]);
        code.statement(Op::IAdd, &[uint, turns, earlier, one]);
        let goes_on = code.test(Op::ULessThan, &[turns, wanted]);
        code.statement(Op::LoopMerge, &[end, turn, 0]);
        code.statement(Op::BranchConditional, &[goes_on, turn, end]);
        code.statement(Op::Label, &[end]);
        let fell_short = code.test(Op::INotEqual, &[turns, enough]);
        code.when(Some(fell_short), |code| code.statement(Op::Store, &[word, zero]));
    });
}
