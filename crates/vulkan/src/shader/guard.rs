//! Grids that end inside a workgroup. Vulkan runs whole workgroups only.

use gpufs_spirv::Id;
use spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::words::Words;

/// Gives an extracted module a new entry point, which calls the old one only for work-items within the three counts
/// in a uniform buffer at `binding`.
pub fn guarded(mut module: Words, binding: u32) -> Words {
    let entry = &module.entries[0];
    let (inner, mut interface) = (entry.word(1), entry.rest(4).to_vec());
    let (uint, bool, void) = (module.uint(), module.ty(Op::TypeBool, &[]), module.ty(Op::TypeVoid, &[]));
    let (uvec3, bvec3) = (module.ty(Op::TypeVector, &[uint, 3]), module.ty(Op::TypeVector, &[bool, 3]));

    let (item, item_type) = global_id(&module).unwrap_or_else(|| {
        let variable = module.variable(StorageClass::Input, uvec3);
        module.decorate(variable, Decoration::BuiltIn, &[BuiltIn::GlobalInvocationId as u32]);
        interface.push(variable);
        (variable, uvec3)
    });
    let block = module.block(uvec3);
    let grid = module.variable(StorageClass::Uniform, block);
    module.bind(grid, binding);
    if module.is_at_least(4) {
        interface.push(grid);
    }

    let outer = module.function(|code| {
        let item = code.value(Op::Load, item_type, &[item]);
        let counts = code.member(StorageClass::Uniform, grid, uvec3, &[]);
        let counts = code.value(Op::Load, uvec3, &[counts]);
        let below = code.value(Op::ULessThan, bvec3, &[item, counts]);
        let within = code.value(Op::All, bool, &[below]);
        let (call, end) = (code.fresh(), code.fresh());
        code.statement(Op::SelectionMerge, &[end, 0]);
        code.statement(Op::BranchConditional, &[within, call, end]);
        code.statement(Op::Label, &[call]);
        code.value(Op::FunctionCall, void, &[inner]);
        code.statement(Op::Branch, &[end]);
        code.statement(Op::Label, &[end]);
    });
    module.set_entry(outer, &interface);
    module.modes.iter_mut().for_each(|mode| mode.operands[0] = outer);
    module
}

/// The module's own variable for the built-in, which may be declared only once, and the type that it holds.
fn global_id(module: &Words) -> Option<(Id, Id)> {
    let decoration = [Decoration::BuiltIn as u32, BuiltIn::GlobalInvocationId as u32];
    let decorated = module.annotations.iter().find(|inst| inst.op == Op::Decorate && inst.rest(1) == decoration)?;
    let declared = |id| module.declarations.iter().find(|inst| inst.result() == Some(id));
    let pointer = declared(declared(decorated.word(0))?.word(0))?;
    Some((decorated.word(0), pointer.word(2)))
}
