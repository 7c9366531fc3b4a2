//! LLVM's types and operands.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elem {
    Int(u32),
    /// 16, 32 or 64 bits.
    Float(u32),
    Ptr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty {
    pub elem: Elem,
    /// 0 for a scalar.
    pub lanes: u32,
}

impl Ty {
    pub const I1: Ty = Ty::int(1);
    pub const I32: Ty = Ty::int(32);
    pub const I64: Ty = Ty::int(64);
    pub const PTR: Ty = Ty { elem: Elem::Ptr, lanes: 0 };

    pub const fn int(bits: u32) -> Ty {
        Ty { elem: Elem::Int(bits), lanes: 0 }
    }

    pub fn bits(self) -> u32 {
        match self.elem {
            Elem::Int(bits) | Elem::Float(bits) => bits,
            Elem::Ptr => 64,
        }
    }

    /// Of one element.
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 0
    }

    pub fn is_float(self) -> bool {
        matches!(self.elem, Elem::Float(_))
    }

    pub fn with_lanes(self, lanes: u32) -> Ty {
        Ty { lanes, ..self }
    }

    pub fn with_int(self, bits: u32) -> Ty {
        Ty { elem: Elem::Int(bits), ..self }
    }

    pub fn with_float(self, bits: u32) -> Ty {
        Ty { elem: Elem::Float(bits), ..self }
    }

    pub fn ones(self) -> u64 {
        u64::MAX >> 64u32.saturating_sub(self.bits())
    }

    /// These bits in every lane.
    pub fn constant(self, bits: u64) -> Reg {
        Reg { ty: self, name: Name::Splat(bits & self.ones()) }
    }

    pub fn zero(self) -> Reg {
        self.constant(0)
    }

    /// For `Float(32)` and `Float(64)`.
    pub fn float(self, value: f64) -> Reg {
        self.constant(if self.bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub fn ramp(self, start: u64, step: u64) -> Reg {
        match step & self.ones() {
            0 => self.constant(start),
            step => Reg { ty: self, name: Name::Ramp { start: start & self.ones(), step } },
        }
    }

    /// A constant vector of `i1` with as many lanes as this type.
    pub fn flags(self, holds: impl Fn(u32) -> bool) -> Reg {
        let ty = self.with_int(1);
        let lanes = self.lanes.max(1);
        match (0..lanes).fold(0, |flags, lane| flags | u64::from(holds(lane)) << lane) {
            0 => ty.zero(),
            flags if flags.count_ones() == lanes => ty.constant(1),
            flags => Reg { ty, name: Name::Flags(flags) },
        }
    }

    /// As in the names of overloaded intrinsics.
    pub fn suffix(self) -> String {
        let elem = match self.elem {
            Elem::Int(bits) => format!("i{bits}"),
            Elem::Float(bits) => format!("f{bits}"),
            Elem::Ptr => "p0".into(),
        };
        if self.is_vector() { format!("v{}{elem}", self.lanes) } else { elem }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.elem {
            _ if self.is_vector() => write!(f, "<{} x {}>", self.lanes, self.with_lanes(0)),
            Elem::Int(bits) => write!(f, "i{bits}"),
            Elem::Float(16) => f.write_str("half"),
            Elem::Float(32) => f.write_str("float"),
            Elem::Float(_) => f.write_str("double"),
            Elem::Ptr => f.write_str("ptr"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Local(u32),
    Global(u32),
    Splat(u64),
    Ramp {
        start: u64,
        step: u64,
    },
    /// A bit for each lane.
    Flags(u64),
}

/// An operand. It prints with its type in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg {
    pub ty: Ty,
    pub name: Name,
}

impl Reg {
    /// The constant that all its lanes hold.
    pub fn splat(self) -> Option<u64> {
        if let Name::Splat(bits) = self.name { Some(bits) } else { None }
    }

    pub fn is_zero(self) -> bool {
        self.splat() == Some(0)
    }

    pub fn is_ones(self) -> bool {
        self.splat() == Some(self.ty.ones())
    }

    /// The constant in one lane.
    pub fn lane(self, lane: u32) -> Option<u64> {
        match self.name {
            Name::Splat(bits) => Some(bits),
            Name::Ramp { start, step } => Some(start.wrapping_add(step.wrapping_mul(lane.into())) & self.ty.ones()),
            Name::Flags(flags) => Some(flags >> lane & 1),
            Name::Local(_) | Name::Global(_) => None,
        }
    }

    /// Prints without the type.
    pub fn bare(self) -> Bare {
        Bare(self)
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.bare())
    }
}

pub struct Bare(Reg);

impl fmt::Display for Bare {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Reg { ty, name } = self.0;
        match (name, ty.elem) {
            (Name::Local(id), _) => write!(f, "%v{id}"),
            (Name::Global(id), _) => write!(f, "@g{id}"),
            (Name::Splat(0), _) if ty.is_vector() => f.write_str("zeroinitializer"),
            (Name::Splat(bits), Elem::Int(_)) if !ty.is_vector() => {
                let spare = 64u32.saturating_sub(ty.bits());
                write!(f, "{}", (bits << spare) as i64 >> spare)
            }
            (Name::Splat(bits), Elem::Float(32)) if !ty.is_vector() => write!(f, "0x{:016X}", as_double(bits as u32)),
            (Name::Splat(bits), Elem::Float(16)) if !ty.is_vector() => write!(f, "0xH{bits:04X}"),
            (Name::Splat(bits), Elem::Float(_)) if !ty.is_vector() => write!(f, "0x{bits:016X}"),
            _ => {
                for lane in 0..ty.lanes {
                    let element = ty.with_lanes(0).constant(self.0.lane(lane).unwrap_or(0));
                    write!(f, "{}{element}", if lane == 0 { "<" } else { ", " })?;
                }
                f.write_str(">")
            }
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
