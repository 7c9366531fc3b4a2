//! The check on an indirect dispatch. Counts beyond the device's limits are undefined behaviour, and only the device
//! can see them in time.

use spirv::{AddressingModel, Capability, Decoration, ExecutionMode, MemoryModel, Op, StorageClass};

use super::words::{Inst, Words};

/// Reads three words of binding 0, from the index in the push constants on. Writes them to words 0 to 2 of binding 1,
/// each as 0 if it is over its limit, and unchanged to words 3 to 5.
pub fn module(limits: [u32; 3]) -> Words {
    let mut module = Words {
        version: u32::from_be_bytes([0, 1, 3, 0]),
        bound: 1,
        capabilities: vec![Inst::new(Op::Capability, &[Capability::Shader as u32])],
        memory_model: vec![Inst::new(Op::MemoryModel, &[AddressingModel::Logical as u32, MemoryModel::GLSL450 as u32])],
        ..Words::default()
    };
    let (uint, bool) = (module.uint(), module.ty(Op::TypeBool, &[]));
    let array = module.ty(Op::TypeRuntimeArray, &[uint]);
    module.decorate(array, Decoration::ArrayStride, &[4]);
    let (words, word) = (module.block(array), module.block(uint));
    let [from, to] = [0, 1].map(|binding| {
        let variable = module.variable(StorageClass::StorageBuffer, words);
        module.bind(variable, binding);
        variable
    });
    module.decorate(from, Decoration::NonWritable, &[]);
    let push = module.variable(StorageClass::PushConstant, word);

    let main = module.function(|code| {
        let first = code.member(StorageClass::PushConstant, push, uint, &[]);
        let first = code.value(Op::Load, uint, &[first]);
        for (axis, limit) in (0..).zip(limits) {
            let [near, far, limit, zero] = [axis, axis + 3, limit, 0].map(|value| code.constant(value));
            let index = code.value(Op::IAdd, uint, &[first, near]);
            let count = code.member(StorageClass::StorageBuffer, from, uint, &[index]);
            let count = code.value(Op::Load, uint, &[count]);
            let fits = code.value(Op::ULessThanEqual, bool, &[count, limit]);
            let safe = code.value(Op::Select, uint, &[fits, count, zero]);
            for (index, value) in [(near, safe), (far, count)] {
                let place = code.member(StorageClass::StorageBuffer, to, uint, &[index]);
                code.statement(Op::Store, &[place, value]);
            }
        }
    });
    module.set_entry(main, &[]);
    module.modes.push(Inst::new(Op::ExecutionMode, &[main, ExecutionMode::LocalSize as u32, 1, 1, 1]));
    module
}
