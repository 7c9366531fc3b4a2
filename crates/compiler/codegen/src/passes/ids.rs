//! Computes every id from the local index and the workgroup's id, and lets small workgroups share a gang.

use crate::analysis::has_waits;
use crate::ir::{Arm, Binary, Builder, Builtin, Compare, If, Kernel, Op, Space, Stmt, Type, Value, contains, walk_mut};

/// The axis along which neighbouring lanes differ.
pub fn lane_axis(size: [u32; 3]) -> usize {
    size.iter().position(|len| *len > 1).unwrap_or(0)
}

/// Returns how many of the shader's workgroups, on each axis, now make one of the kernel's.
pub fn run(kernel: &mut Kernel, register_lanes: u32) -> [u32; 3] {
    let size = kernel.workgroup_size;
    let mut merged = [1; 3];
    merged[lane_axis(size)] = merge_factor(kernel, register_lanes);
    kernel.workgroup_size = [0, 1, 2].map(|axis| size[axis] * merged[axis]);

    let mut body = Vec::new();
    let mut b = Builder::new(&mut kernel.values, &mut body);
    let index = b.define(Type::I32, Op::Builtin(Builtin::LocalIndex));
    let axes = [0, 1, 2].map(|axis| Axis::new(&mut b, index, axis, kernel.workgroup_size, size[axis]));
    let zero = b.u32(0);
    let local_index = if merged == [1; 3] {
        index
    } else {
        (0..3).rev().fold(zero, |outer, axis| {
            let scaled = b.binary_with(Binary::Mul, outer, size[axis].into());
            b.binary(Binary::Add, scaled, axes[axis].local)
        })
    };
    walk_mut(&mut kernel.body, &mut |stmt| {
        let Stmt::Let(_, op) = stmt else { return };
        let id = match *op {
            Op::Builtin(Builtin::LocalIndex) => local_index,
            Op::Builtin(Builtin::LocalId(axis)) => axes[usize::from(axis)].local,
            Op::Builtin(Builtin::GlobalId(axis)) => axes[usize::from(axis)].global,
            Op::Builtin(Builtin::WorkgroupId(axis)) => axes[usize::from(axis)].group,
            _ => return,
        };
        *op = Op::Binary(Binary::Add, id, zero);
    });
    if merged == [1; 3] {
        body.append(&mut kernel.body);
    } else {
        let then = Arm { body: std::mem::take(&mut kernel.body), yields: Vec::new() };
        let condition = axes[lane_axis(size)].exists;
        body.push(Stmt::If(If { condition, then, otherwise: Arm::default(), results: Vec::new() }));
    }
    kernel.body = body;
    merged
}

/// The shader's ids along one axis.
struct Axis {
    local: Value,
    global: Value,
    group: Value,
    /// False in the lanes of a merged workgroup that lie past the end of the grid.
    exists: Value,
}

impl Axis {
    fn new(b: &mut Builder, index: Value, axis: usize, merged_size: [u32; 3], len: u32) -> Axis {
        let merged_len = merged_size[axis];
        let factor = u64::from(merged_len / len);
        let mut position = b.binary_with(Binary::UDiv, index, merged_size[..axis].iter().product::<u32>().into());
        if merged_len == 1 || merged_size[axis + 1..].iter().any(|len| *len > 1) {
            position = b.binary_with(Binary::URem, position, merged_len.into());
        }
        let step = b.define(Type::I32, Op::Builtin(Builtin::WorkgroupId(axis as u8)));
        let start = b.binary_with(Binary::Mul, step, merged_len.into());
        let global = b.binary(Binary::Add, start, position);
        if factor == 1 {
            return Axis { local: position, global, group: step, exists: b.bool(true) };
        }
        let first_group = b.binary_with(Binary::Mul, step, factor);
        let groups_in = b.binary_with(Binary::UDiv, position, len.into());
        let count = b.define(Type::I32, Op::Builtin(Builtin::WorkgroupCount(axis as u8)));
        let groups_left = b.binary(Binary::Sub, count, first_group);
        let groups_here = b.binary_with(Binary::UMin, groups_left, factor);
        let end = b.binary_with(Binary::Mul, groups_here, len.into());
        Axis {
            local: b.binary_with(Binary::URem, position, len.into()),
            global,
            group: b.binary(Binary::Add, first_group, groups_in),
            exists: b.compare(Compare::ULt, position, end),
        }
    }
}

/// Workgroups are merged until rows fill whole registers, if the shader cannot tell. It can if one waits for another:
/// in one gang, the other could not go on until the wait had ended.
fn merge_factor(kernel: &Kernel, lanes: u32) -> u32 {
    let cooperates = |stmt: &Stmt| {
        matches!(stmt, Stmt::Barrier | Stmt::Let(_, Op::Subgroup(_)))
            || stmt.address().is_some_and(|at| matches!(kernel.memory(at.memory).space, Space::Workgroup { .. }))
    };
    let axis = lane_axis(kernel.workgroup_size);
    let len = kernel.workgroup_size[axis];
    // Merged, these ids would vary from lane to lane in no simple way.
    let sees_groups = |stmt: &Stmt| match stmt {
        Stmt::Let(_, Op::Builtin(Builtin::LocalId(on) | Builtin::WorkgroupId(on))) => usize::from(*on) == axis,
        _ => matches!(stmt, Stmt::Let(_, Op::Builtin(Builtin::LocalIndex))),
    };
    let fills_a_register = kernel.invocations() >= lanes && (len == kernel.invocations() || len.is_multiple_of(4));
    // Rows of a tile share what a loop loads, and a grid is often narrower than a register.
    let is_tile = len < kernel.invocations() && contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Loop(_)));
    if contains(&kernel.body, &cooperates)
        || has_waits(kernel)
        || fills_a_register && (is_tile || contains(&kernel.body, &sees_groups))
    {
        return 1;
    }
    let mut factor = 1;
    while !(len * factor).is_multiple_of(lanes) && len * factor < 8 * lanes || kernel.invocations() * factor < 2 * lanes
    {
        factor *= 2;
    }
    factor
}
