//! The counts of an indirect dispatch. Counts beyond the device's limits are undefined behaviour, and only the device
//! can see them in time. So a shader of ours reads them first, and folds a grid that is too long into rows.

use gpufs_spirv::Id;
use gpufs_spirv::edit::Editor;
use spirv::{Decoration, Op, StorageClass};

use super::grid::{COLUMNS_WORD, COUNTS_WORD, TOTAL_WORD, WORDS};

/// Where the counts for the driver go: after the `grid::Part`.
pub const DISPATCH_WORD: u32 = WORDS;

/// The longest side of a folded grid. Its square fits a word.
fn side(limits: [u32; 3]) -> u32 {
    limits[0].min(limits[1]).min(u16::MAX.into())
}

/// The most workgroups in an indirect grid that passes a limit.
pub fn max_folded(limits: [u32; 3]) -> u32 {
    side(limits).pow(2)
}

/// Reads three words of binding 0, from the index in the push constants on. Completes the `grid::Part` in binding 1, and
/// puts the driver's counts after it. They run nothing if the grid is too large even to fold.
pub fn module(limits: [u32; 3]) -> Editor {
    let mut module = Editor::new();
    let uint = module.uint();
    let array = module.ty(Op::TypeRuntimeArray, &[uint]);
    module.decorate(array, Decoration::ArrayStride, Some(4));
    let (words, word) = (module.block(&[array]), module.block(&[uint]));
    let [from, to] = [0, 1].map(|binding| {
        let variable = module.variable(StorageClass::StorageBuffer, words);
        module.bind(variable, 0, binding);
        variable
    });
    module.decorate(from, Decoration::NonWritable, None);
    let push = module.variable(StorageClass::PushConstant, word);

    let main = module.function(|code| {
        let first = code.member(StorageClass::PushConstant, push, 0, uint, &[]);
        let first = code.number(Op::Load, &[first]);
        let counts = [0, 1, 2].map(|axis| {
            let axis = code.constant(axis);
            let index = code.number(Op::IAdd, &[first, axis]);
            let count = code.member(StorageClass::StorageBuffer, from, 0, uint, &[index]);
            code.number(Op::Load, &[count])
        });
        let store = |code: &mut Editor, first: u32, values: &[Id]| {
            for (word, &value) in (first..).zip(values) {
                let word = code.constant(word);
                let place = code.member(StorageClass::StorageBuffer, to, 0, uint, &[word]);
                code.statement(Op::Store, &[place, value]);
            }
        };
        store(code, COUNTS_WORD, &counts);
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let limit = code.constant(limits[axis]);
            code.test(Op::UGreaterThan, &[counts[axis], limit])
        });
        let is_over = code.test(Op::LogicalOr, &[x, y]);
        let is_over = code.test(Op::LogicalOr, &[is_over, z]);
        store(code, DISPATCH_WORD, &counts);
        code.when(Some(is_over), |code| {
            let total = product(code, counts, max_folded(limits));
            let (side, one) = (code.constant(side(limits)), code.constant(1));
            let rows = divide_up(code, total, side);
            let columns = divide_up(code, total, rows);
            store(code, COLUMNS_WORD, &[columns]);
            store(code, TOTAL_WORD, &[total]);
            store(code, DISPATCH_WORD, &[columns, rows, one]);
        });
    });
    module.set_entry(main, &[]);
    module.set_workgroup_size([1; 3]);
    module
}

/// 0 if it is over `max`.
fn product(code: &mut Editor, factors: [Id; 3], max: u32) -> Id {
    let [zero, one, max] = [0, 1, max].map(|value| code.constant(value));
    factors.into_iter().fold(one, |so_far, factor| {
        let divisor = at_least_one(code, so_far);
        let room = code.number(Op::UDiv, &[max, divisor]);
        let (fits, product) =
            (code.test(Op::ULessThanEqual, &[factor, room]), code.number(Op::IMul, &[so_far, factor]));
        code.number(Op::Select, &[fits, product, zero])
    })
}

/// The sum of the two must fit a word.
fn divide_up(code: &mut Editor, dividend: Id, divisor: Id) -> Id {
    let (divisor, one) = (at_least_one(code, divisor), code.constant(1));
    let slack = code.number(Op::ISub, &[divisor, one]);
    let padded = code.number(Op::IAdd, &[dividend, slack]);
    code.number(Op::UDiv, &[padded, divisor])
}

fn at_least_one(code: &mut Editor, value: Id) -> Id {
    let one = code.constant(1);
    let is_zero = code.test(Op::ULessThan, &[value, one]);
    code.number(Op::Select, &[is_zero, one, value])
}
