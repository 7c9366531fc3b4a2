//! The values of builtin variables.

use gpufs_spirv::Id;
use spirv::{BuiltIn, Decoration};

use crate::front::lowerer::{Lowerer, Scalars};
use crate::front::ops::{ballot_words, lane, lanes_below, resize};
use crate::front::{Result, unsupported};
use crate::ir::{Binary, Builder, Builtin, Convert, Op, Type, Value};

impl Lowerer<'_> {
    pub(super) fn builtin(&mut self, variable: Id, ty: Id) -> Result<Scalars> {
        let builtin = self.program.annotations().get(variable, Decoration::BuiltIn).and_then(BuiltIn::from_u32);
        let builtin = builtin.ok_or_else(|| unsupported(format!("the input variable {}", self.name(variable))))?;
        let (size, lanes) = (self.kernel.workgroup_size, self.kernel.subgroup_size);
        let types = self.shapes.scalar_types(ty)?;
        self.in_prologue(|this| {
            let mut b = this.builder();
            let scalars = builtin_value(&mut b, builtin, size, lanes)?;
            let scalars: Scalars = scalars
                .into_iter()
                .zip(&*types)
                .map(|(value, &ty)| resize(&mut b, Convert::ZeroExtend, ty, value))
                .collect();
            this.expect_type(&scalars, ty).map(|()| scalars)
        })
    }
}

fn builtin_value(b: &mut Builder, builtin: BuiltIn, size: [u32; 3], lanes: u32) -> Result<Vec<Value>> {
    let mut axes =
        |builtin: fn(u8) -> Builtin| (0..3).map(|axis| b.define(Type::I32, Op::Builtin(builtin(axis)))).collect();
    Ok(match builtin {
        BuiltIn::GlobalInvocationId => axes(Builtin::GlobalId),
        BuiltIn::LocalInvocationId => axes(Builtin::LocalId),
        BuiltIn::WorkgroupId => axes(Builtin::WorkgroupId),
        BuiltIn::NumWorkgroups => axes(Builtin::WorkgroupCount),
        BuiltIn::WorkgroupSize => size.map(|side| b.u32(side)).into(),
        BuiltIn::LocalInvocationIndex => vec![b.define(Type::I32, Op::Builtin(Builtin::LocalIndex))],
        BuiltIn::SubgroupSize => vec![b.u32(lanes)],
        BuiltIn::NumSubgroups => vec![b.u32(size.iter().product::<u32>().div_ceil(lanes))],
        BuiltIn::SubgroupLocalInvocationId => vec![lane(b, lanes)],
        BuiltIn::SubgroupId => {
            let index = b.define(Type::I32, Op::Builtin(Builtin::LocalIndex));
            vec![b.binary_with(Binary::LShr, index, lanes.ilog2().into())]
        }
        BuiltIn::DeviceIndex => vec![b.u32(0)],
        _ => lane_mask(b, builtin, lanes).map(|mask| ballot_words(b, mask))?.into(),
    })
}

fn lane_mask(b: &mut Builder, builtin: BuiltIn, lanes: u32) -> Result<Value> {
    let [below, up_to] = [false, true].map(|inclusive| lanes_below(b, lanes, inclusive));
    let all = u64::MAX >> (64 - lanes);
    Ok(match builtin {
        BuiltIn::SubgroupEqMask => b.binary(Binary::Xor, below, up_to),
        BuiltIn::SubgroupLtMask => below,
        BuiltIn::SubgroupLeMask => up_to,
        BuiltIn::SubgroupGeMask => b.binary_with(Binary::Xor, below, all),
        BuiltIn::SubgroupGtMask => b.binary_with(Binary::Xor, up_to, all),
        _ => return Err(unsupported(format!("the builtin {builtin:?}"))),
    })
}
