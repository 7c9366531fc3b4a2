//! Types and operands.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Elem {
    Int(u32),
    /// 16, 32 or 64 bits.
    Float(u32),
    Ptr,
    /// Memory with its length, and its bus address.
    Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
    pub const SPAN: Ty = Ty { elem: Elem::Span, lanes: 0 };

    pub const fn int(bits: u32) -> Ty {
        Ty { elem: Elem::Int(bits), lanes: 0 }
    }

    pub fn bits(self) -> u32 {
        match self.elem {
            Elem::Int(bits) | Elem::Float(bits) => bits,
            Elem::Ptr | Elem::Span => 64,
        }
    }

    /// Of one element.
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Of all its lanes.
    pub fn size(self) -> u64 {
        u64::from(self.bytes() * self.lanes.max(1))
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 0
    }

    pub fn is_float(self) -> bool {
        matches!(self.elem, Elem::Float(_))
    }

    pub fn is_int(self) -> bool {
        matches!(self.elem, Elem::Int(_))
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

    /// `bits` read as a signed number of this width.
    pub fn signed(self, bits: u64) -> i64 {
        let spare = 64u32.saturating_sub(self.bits());
        (bits << spare) as i64 >> spare
    }

    /// These bits in every lane.
    pub fn constant(self, bits: u64) -> Reg {
        Reg { ty: self, name: Name::Splat(bits & self.ones()) }
    }

    pub fn zero(self) -> Reg {
        self.constant(0)
    }

    /// True in as many lanes as this type has.
    pub fn all_lanes(self) -> Reg {
        self.with_int(1).constant(1)
    }

    /// For `Float(32)` and `Float(64)`.
    pub fn float(self, value: f64) -> Reg {
        self.constant(if self.bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Name {
    Local(u32),
    Splat(u64),
    /// One of the function's constants, whose lanes are not all alike.
    Lanes(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg {
    pub ty: Ty,
    pub name: Name,
}

impl Reg {
    /// The constant that all its lanes hold.
    pub fn splat(self) -> Option<u64> {
        if let Name::Splat(bits) = self.name { Some(bits) } else { None }
    }

    pub fn local(self) -> Option<usize> {
        if let Name::Local(number) = self.name { Some(number as usize) } else { None }
    }

    pub fn is_constant(self) -> bool {
        self.local().is_none()
    }

    pub fn is_zero(self) -> bool {
        self.splat() == Some(0)
    }

    pub fn is_ones(self) -> bool {
        self.splat() == Some(self.ty.ones())
    }

    /// The constant in one lane. `constants` are the function's.
    pub fn lane(self, constants: &[Vec<u64>], lane: u32) -> Option<u64> {
        match self.name {
            Name::Splat(bits) => Some(bits),
            Name::Lanes(number) => Some(constants[number as usize][lane as usize]),
            Name::Local(_) => None,
        }
    }
}
