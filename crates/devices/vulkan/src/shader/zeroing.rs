//! A GPU does not clear workgroup memory between shaders, so one user could read what another left there.

use ash::vk;
use gpufs_device::{Account, Result};
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Decoration, Op, StorageClass};

use super::refused;
use crate::driver::Adapter;

/// On a server that users share, makes the module's workgroup memory start as zeroes.
pub fn zero_workgroup_memory(adapter: &Adapter, account: &Account, module: &mut Editor) -> Result<()> {
    if account.sharing().is_none() || !module.declarations.iter().any(is_workgroup_variable) {
        return Ok(());
    } else if adapter.features.v13.shader_zero_initialize_workgroup_memory == vk::TRUE {
        zero(module);
    } else if !account.is_owner() {
        let gpu = &adapter.name;
        return Err(refused(format!("{gpu} cannot clear workgroup memory, so only the server's own user may use any")));
    }
    Ok(())
}

pub fn is_workgroup_variable(inst: &Inst) -> bool {
    inst.op == Op::Variable && inst.word(2) == StorageClass::Workgroup as u32
}

/// Gives each variable a null initializer. Blocks are all the same bytes, so only one of them may have it.
fn zero(module: &mut Editor) {
    let pointee = |module: &Editor, variable: &Inst| module.part(variable.word(0), 0).unwrap_or(0);
    let is_block =
        |module: &Editor, variable: &Inst| module.annotations.has(pointee(module, variable), Decoration::Block);
    let mut variables = module.declarations.iter().filter(|inst| is_workgroup_variable(inst));
    let mut blocks_are_zero = variables.any(|variable| is_block(module, variable) && variable.word(3) != 0);
    for mut inst in module.declarations.take() {
        // The module's own initializer may be undefined.
        if is_workgroup_variable(&inst)
            && (inst.word(3) != 0 || !is_block(module, &inst) || !std::mem::replace(&mut blocks_are_zero, true))
        {
            let null = module.fresh();
            module.declarations.push(Inst::new(Op::ConstantNull, &[pointee(module, &inst), null]));
            inst.words.truncate(3);
            inst.words.push(null);
        }
        module.declarations.push(inst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variable_and_one_block_get_an_initializer() {
        let mut module = Editor::new();
        let uint = module.uint();
        let types = [module.block(&[uint]), module.block(&[uint]), uint];
        let variables = types.map(|ty| module.variable(StorageClass::Workgroup, ty));
        zero(&mut module);
        let zeroed = variables.map(|id| module.global(id).1.get(3).map(|&null| module.global(null).1[0]));
        assert_eq!(zeroed, [Some(types[0]), None, Some(uint)]);
    }
}
