//! Grids that end inside a workgroup.

use gpufs_ir::ir::{
    Address, Arm, Binary, Builder, Builtin, Compare, If, Kernel, Memory, MemoryId, Op, Space, Stmt, Type, Verified,
};

/// The kernel with one more buffer, of three `u32` counts of work-items. Items beyond them do nothing.
pub fn guarded(mut kernel: Verified) -> Verified {
    kernel.pass("guard", guard);
    kernel
}

fn guard(kernel: &mut Kernel) {
    let memory = MemoryId(kernel.memories.len() as u32);
    let space = Space::Buffer { index: kernel.buffers, writable: false };
    kernel.memories.push(Memory { name: "grid".into(), space });
    kernel.buffers += 1;

    let then = Arm { body: std::mem::take(&mut kernel.body), yields: Vec::new() };
    let mut builder = Builder::new(&mut kernel.values, &mut kernel.body);
    let mut condition = builder.bool(true);
    for axis in 0..3 {
        let id = builder.define(Type::I32, Op::Builtin(Builtin::GlobalId(axis)));
        let count = Address { memory, offset: 4 * u64::from(axis), terms: Vec::new() };
        let count = builder.define(Type::I32, Op::Load(count));
        let within = builder.compare(Compare::ULt, id, count);
        condition = builder.binary(Binary::And, condition, within);
    }
    kernel.body.push(Stmt::If(If { condition, then, otherwise: Arm::default(), results: Vec::new() }));
}
