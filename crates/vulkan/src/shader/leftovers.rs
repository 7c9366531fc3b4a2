//! A GPU does not clear workgroup memory between shaders, so one user could read what another left there.

use ash::vk;
use gpufs_device::{Account, Result};
use gpufs_spirv::Id;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, Op, StorageClass};

use super::refused;
use super::words::{Inst, Words};
use crate::driver::Adapter;

/// On a server that users share, makes the module's workgroup memory start as zeroes.
pub fn hide(adapter: &Adapter, account: &Account, module: &mut Words) -> Result<()> {
    if account.sharing().is_none() || !module.declarations.iter().any(is_workgroup_variable) {
        Ok(())
    } else if adapter.features.v13.shader_zero_initialize_workgroup_memory == vk::TRUE {
        zero(module);
        Ok(())
    } else if account.is_owner() {
        Ok(())
    } else {
        let gpu = &adapter.name;
        Err(refused(format!("{gpu} cannot clear workgroup memory, so only the server's own user may use any")))
    }
}

fn is_workgroup_variable(inst: &Inst) -> bool {
    inst.op == Op::Variable && inst.word(2) == StorageClass::Workgroup as u32
}

/// Gives each variable a null initializer. Blocks are all the same bytes, so only one of them may have it.
fn zero(module: &mut Words) {
    let is_block = |inst: &&Inst| inst.op == Op::Decorate && inst.word(1) == Decoration::Block as u32;
    let blocks: FxHashSet<Id> = module.annotations.iter().filter(is_block).map(|inst| inst.word(0)).collect();
    let pointers = module.declarations.iter().filter(|inst| inst.op == Op::TypePointer);
    let pointees: FxHashMap<Id, Id> = pointers.map(|inst| (inst.word(0), inst.word(2))).collect();
    let pointee = |variable: &Inst| pointees.get(&variable.word(0)).copied().unwrap_or(0);
    let mut variables = module.declarations.iter().filter(|inst| is_workgroup_variable(inst));
    let mut blocks_are_zero = variables.any(|variable| blocks.contains(&pointee(variable)) && variable.word(3) != 0);
    for mut inst in std::mem::take(&mut module.declarations) {
        // The module's own initializer may be undefined.
        if is_workgroup_variable(&inst)
            && (inst.word(3) != 0
                || !blocks.contains(&pointee(&inst))
                || !std::mem::replace(&mut blocks_are_zero, true))
        {
            let null = module.fresh();
            module.declarations.push(Inst::new(Op::ConstantNull, &[pointee(&inst), null]));
            inst.operands.truncate(3);
            inst.operands.push(null);
        }
        module.declarations.push(inst);
    }
}
