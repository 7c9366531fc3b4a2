//! Grids that are not one plain dispatch. Vulkan runs only whole workgroups, only so many along each axis, and gives
//! none of them an id past that limit.

use gpufs_spirv::edit::Editor;
use spirv::{BuiltIn, Op, StorageClass};

use gpufs_spirv::edit::builtins::{self, global_id, unflatten};

/// Which part of its grid a dispatch is. The shader gets it in a uniform buffer.
pub struct Part {
    /// Its first workgroup.
    pub origin: [u32; 3],
    /// The workgroups of the whole grid.
    pub counts: [u32; 3],
    /// Along each axis, the last work-item that runs, counted from the origin.
    pub last_item: [u32; 3],
}

/// Where the counts lie in that buffer, in words.
pub const COUNTS_WORD: u32 = 4;
/// A dispatch is *folded* if this word is not 0. Then it has the grid's workgroups in order, in rows of this many.
pub const COLUMNS_WORD: u32 = 3;
/// How many workgroups a folded grid has. The last row may have more, which do nothing.
pub const TOTAL_WORD: u32 = 7;
pub const WORDS: u32 = 12;

impl Part {
    /// As a dispatch that is not folded.
    pub fn bytes(&self) -> Vec<u8> {
        let rows = [self.origin, self.counts, self.last_item];
        rows.into_iter().flat_map(|[x, y, z]| [x, y, z, 0]).flat_map(u32::to_le_bytes).collect()
    }
}

/// Makes the module run the [`Part`] that is at `binding`. Unless `may_be_partial`, its workgroups are all whole.
pub fn run_a_part(module: &mut Editor, binding: u32, size: [u32; 3], may_be_partial: bool) {
    builtins::redefine(module, |code, builtins| {
        let (bool, uvec3, uvec4) = (code.bool(), code.uvec(3), code.uvec(4));
        let block = code.block(&[uvec4; 3]);
        let part = code.variable(StorageClass::Uniform, block);
        code.bind(part, 0, binding);
        let [(origin, columns), (counts, total), (last_item, _)] = [0, 1, 2].map(|member| {
            let row = code.member(StorageClass::Uniform, part, member, uvec4, &[]);
            let row = code.value(Op::Load, uvec4, &[row]);
            (code.value(Op::VectorShuffle, uvec3, &[row, row, 0, 1, 2]), code.number(Op::CompositeExtract, &[row, 3]))
        });

        let (own, local, zero) = (builtins.workgroup_id(code), builtins.local_id(code, size), code.constant(0));
        let [x, y] = [0, 1].map(|axis| code.number(Op::CompositeExtract, &[own, axis]));
        let before = code.number(Op::IMul, &[y, columns]);
        let (index, is_folded) = (code.number(Op::IAdd, &[before, x]), code.test(Op::INotEqual, &[columns, zero]));
        let (moved, workgroup) = (code.value(Op::IAdd, uvec3, &[origin, own]), code.fresh());
        let unfold = |code: &mut Editor| {
            let sides = [0, 1].map(|axis| code.number(Op::CompositeExtract, &[counts, axis]));
            unflatten(code, index, sides)
        };
        code.either([uvec3, workgroup], is_folded, unfold, moved);
        let item = global_id(code, workgroup, size, local);
        builtins.set(code, BuiltIn::WorkgroupId, workgroup);
        builtins.set(code, BuiltIn::NumWorkgroups, counts);
        builtins.set(code, BuiltIn::GlobalInvocationId, item);

        let (is_plain, is_needed) =
            (code.test(Op::LogicalNot, &[is_folded]), code.test(Op::ULessThan, &[index, total]));
        let workgroup_runs = code.test(Op::LogicalOr, &[is_plain, is_needed]);
        let item_runs = may_be_partial.then(|| {
            let (item, bvec3) = (global_id(code, own, size, local), code.ty(Op::TypeVector, &[bool, 3]));
            let within = code.value(Op::ULessThanEqual, bvec3, &[item, last_item]);
            code.test(Op::All, &[within])
        });
        code.both(Some(workgroup_runs), item_runs)
    });
}
