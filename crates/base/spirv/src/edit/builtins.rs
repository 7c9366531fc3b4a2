//! Showing a shader other values of its builtins than the driver has.

use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::Editor;
use crate::Id;

/// The value and the type of each builtin that has been read or set.
#[derive(Default)]
pub struct Builtins(FxHashMap<u32, (Id, Id)>);

impl Builtins {
    /// The driver's value, unless it has been set.
    fn get(&mut self, code: &mut Editor, builtin: u32, ty: Id) -> Id {
        let (value, own_type) = *self.0.entry(builtin).or_insert_with(|| {
            let variable = code.variable(StorageClass::Input, ty);
            code.decorate(variable, Decoration::BuiltIn, Some(builtin));
            (code.value(Op::Load, ty, &[variable]), ty)
        });
        if own_type == ty { value } else { code.value(Op::Bitcast, ty, &[value]) }
    }

    pub fn set(&mut self, code: &mut Editor, builtin: BuiltIn, uvec3: Id) {
        self.0.insert(builtin as u32, (uvec3, code.uvec(3)));
    }

    pub fn set_number(&mut self, code: &mut Editor, builtin: BuiltIn, uint: Id) {
        self.0.insert(builtin as u32, (uint, code.uint()));
    }

    pub fn workgroup_id(&mut self, code: &mut Editor) -> Id {
        let uvec3 = code.uvec(3);
        self.get(code, BuiltIn::WorkgroupId as u32, uvec3)
    }

    /// The invocation's place in a workgroup of this size, whatever shape the driver has been told of.
    pub fn local_id(&mut self, code: &mut Editor, size: [u32; 3]) -> Id {
        let uint = code.uint();
        let index = self.get(code, BuiltIn::LocalInvocationIndex as u32, uint);
        let sides = [size[0], size[1]].map(|side| code.constant(side));
        unflatten(code, index, sides)
    }
}

/// The coordinates of the cell with this index, in a box with these sides along x and y.
pub fn unflatten(code: &mut Editor, index: Id, [width, height]: [Id; 2]) -> Id {
    let (x, row) = (code.number(Op::UMod, &[index, width]), code.number(Op::UDiv, &[index, width]));
    let (y, z) = (code.number(Op::UMod, &[row, height]), code.number(Op::UDiv, &[row, height]));
    let uvec3 = code.uvec(3);
    code.value(Op::CompositeConstruct, uvec3, &[x, y, z])
}

pub fn global_id(code: &mut Editor, workgroup: Id, size: [u32; 3], local: Id) -> Id {
    let (uvec3, size) = (code.uvec(3), code.constants(&size));
    let first = code.value(Op::IMul, uvec3, &[workgroup, size]);
    code.value(Op::IAdd, uvec3, &[first, local])
}

/// Gives the module a new entry point, which starts with `define`. That sets builtins, and may give a condition without
/// which the invocation does nothing.
pub fn redefine(module: &mut Editor, define: impl FnOnce(&mut Editor, &mut Builtins) -> Option<Id>) {
    let variables = make_private(module);
    module.wrap(|code, inner| {
        let mut builtins = Builtins::default();
        let runs = define(code, &mut builtins);
        for (variable, builtin, ty) in variables {
            let value = builtins.get(code, builtin, ty);
            code.statement(Op::Store, &[variable, value]);
        }
        code.when(runs, |code| code.call(inner));
    });
}

/// Turns the inputs into private variables. Gives each with its builtin and the type that it holds.
fn make_private(module: &mut Editor) -> Vec<(Id, u32, Id)> {
    let (input, mut inputs) = (StorageClass::Input as u32, module.all(Op::Variable));
    inputs.retain(|&id| module.global(id).1[2] == input);
    let held = |&id: &Id| {
        Some((id, module.annotations.get(id, Decoration::BuiltIn)?, module.part(module.global(id).1[0], 0)?))
    };
    let variables = inputs.iter().filter_map(held).collect();
    for inst in module.globals_mut() {
        if let (Op::TypePointer, [_, class, _]) | (Op::Variable, [_, _, class, ..]) = (inst.op, &mut inst.words[..])
            && *class == input
        {
            *class = StorageClass::Private as u32;
        }
    }
    inputs.sort_unstable();
    module.annotations.retain(|id, _| inputs.binary_search(&id).is_err());
    if !module.is_at_least(4) {
        module.set_entry(module.entries[0].word(1), &[]);
    }
    variables
}
