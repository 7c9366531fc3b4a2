//! Types and operands, as LLVM spells them.

use std::fmt::{self, Display};

use crate::vector::{Elem, Name, Reg, Ty};

pub struct Type(pub Ty);

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.elem {
            _ if self.0.is_vector() => write!(f, "<{} x {}>", self.0.lanes, Type(self.0.with_lanes(0))),
            Elem::Int(bits) => write!(f, "i{bits}"),
            Elem::Float(16) => f.write_str("half"),
            Elem::Float(32) => f.write_str("float"),
            Elem::Float(_) => f.write_str("double"),
            Elem::Ptr => f.write_str("ptr"),
            Elem::Span => f.write_str("{ ptr, i64, i64 }"),
        }
    }
}

/// As in the names of overloaded intrinsics.
pub fn suffix(ty: Ty) -> String {
    let elem = if ty.elem == Elem::Ptr { "p0".into() } else { ty.with_lanes(0).to_string() };
    if ty.is_vector() { format!("v{}{elem}", ty.lanes) } else { elem }
}

/// It prints with its type in front, or with `{:#}` without.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub reg: Reg,
    pub constants: &'a [Vec<u64>],
}

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Reg { ty, name } = self.reg;
        if !f.alternate() {
            write!(f, "{} ", Type(ty))?;
        }
        match (name, ty.elem) {
            (Name::Local(number), _) => write!(f, "%v{number}"),
            (Name::Splat(0), _) if ty.is_vector() => f.write_str("zeroinitializer"),
            _ if ty.is_vector() => {
                for lane in 0..ty.lanes {
                    let reg = ty.with_lanes(0).constant(self.reg.lane(self.constants, lane).unwrap_or(0));
                    write!(f, "{}{}", if lane == 0 { "<" } else { ", " }, Operand { reg, ..*self })?;
                }
                f.write_str(">")
            }
            (Name::Splat(bits), Elem::Float(16)) => write!(f, "0xH{bits:04X}"),
            (Name::Splat(bits), Elem::Float(32)) => write!(f, "0x{:016X}", as_double(bits as u32)),
            (Name::Splat(bits), Elem::Float(_)) => write!(f, "0x{bits:016X}"),
            _ => write!(f, "{}", ty.signed(self.reg.splat().unwrap_or(0))),
        }
    }
}

/// LLVM spells a `float` as the `double` of the same value, and a NaN with its payload in the top bits.
fn as_double(bits: u32) -> u64 {
    let value = f32::from_bits(bits);
    if value.is_nan() {
        u64::from(bits >> 31) << 63 | 0x7ff << 52 | u64::from(bits & 0x7f_ffff) << 29
    } else {
        f64::from(value).to_bits()
    }
}
