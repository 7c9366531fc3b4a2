//! What each operation gives, on the bits of its operands. The interpreter and constant folding share this.

use half::f16;

use super::{Binary, Compare, Convert, Type, Unary};

impl Type {
    /// The float with these bits. Every float type widens exactly.
    #[inline]
    pub fn float(self, bits: u64) -> f64 {
        match self {
            Type::F16 => f16::from_bits(bits as u16).to_f64(),
            Type::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of the float nearest to `value`.
    #[inline]
    pub fn float_bits(self, value: f64) -> u64 {
        match self {
            Type::F16 => gpufs_spirv::nearest_half(value).to_bits().into(),
            Type::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }
}

impl Binary {
    /// The operand that changes nothing, for the operations that can reduce a subgroup.
    pub fn identity(self, ty: Type) -> Option<u64> {
        Some(match self {
            Binary::Add | Binary::Or | Binary::Xor | Binary::UMax | Binary::FAdd => 0,
            Binary::Mul => 1,
            Binary::And | Binary::UMin => ty.mask(),
            Binary::SMin => ty.mask() >> 1,
            Binary::SMax => ty.sign_bit(),
            Binary::FMul => ty.float_bits(1.0),
            Binary::FMin => ty.float_bits(f64::INFINITY),
            Binary::FMax => ty.float_bits(f64::NEG_INFINITY),
            _ => return None,
        })
    }
}

#[inline(always)]
pub fn unary(op: Unary, ty: Type, a: u64) -> u64 {
    let spare = 64 - ty.bits();
    let function: fn(f64) -> f64 = match op {
        Unary::Not => return !a & ty.mask(),
        Unary::CountOnes => return a.count_ones().into(),
        Unary::ReverseBits => return a.reverse_bits() >> spare,
        Unary::LeadingZeros => return (a.leading_zeros() - spare).into(),
        Unary::TrailingZeros => return a.trailing_zeros().min(ty.bits()).into(),
        Unary::FNeg => return a ^ ty.sign_bit(),
        Unary::FAbs => return a & !ty.sign_bit(),
        Unary::Floor => f64::floor,
        Unary::Ceil => f64::ceil,
        Unary::Trunc => f64::trunc,
        Unary::RoundEven => f64::round_ties_even,
        Unary::Sqrt => f64::sqrt,
        Unary::InverseSqrt => |x| 1.0 / x.sqrt(),
        Unary::Exp => libm::exp,
        Unary::Exp2 => libm::exp2,
        Unary::Log => libm::log,
        Unary::Log2 => libm::log2,
        Unary::Sin => libm::sin,
        Unary::Cos => libm::cos,
        Unary::Tan => libm::tan,
        Unary::Asin => libm::asin,
        Unary::Acos => libm::acos,
        Unary::Atan => libm::atan,
        Unary::Sinh => libm::sinh,
        Unary::Cosh => libm::cosh,
        Unary::Tanh => libm::tanh,
        Unary::Asinh => libm::asinh,
        // libm's gives numbers for some large negative arguments.
        Unary::Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        Unary::Atanh => libm::atanh,
    };
    ty.float_bits(function(ty.float(a)))
}

#[inline(always)]
pub fn binary(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let (sa, sb) = (ty.signed(a), ty.signed(b));
    let shift = b % u64::from(ty.bits());
    // An f64 has over twice the digits of an f32, so rounding through it gives what the narrow operation would.
    let float = |function: fn(f64, f64) -> f64| ty.float_bits(function(ty.float(a), ty.float(b)));
    let pick = |first: bool| if first { a } else { b };
    let bits = match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::UMulHigh => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        Binary::SMulHigh => ((i128::from(sa) * i128::from(sb)) >> ty.bits()) as u64,
        Binary::UDiv => a / b.max(1),
        Binary::URem => a % b.max(1),
        Binary::SDiv => sa.wrapping_div(if b == 0 { 1 } else { sb }) as u64,
        Binary::SRem => sa.wrapping_rem(if b == 0 { 1 } else { sb }) as u64,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << shift,
        Binary::LShr => a >> shift,
        Binary::AShr => (sa >> shift) as u64,
        Binary::UMin => a.min(b),
        Binary::UMax => a.max(b),
        Binary::Like => a,
        Binary::SMin => pick(sa < sb),
        Binary::SMax => pick(sa > sb),
        Binary::SDot | Binary::UDot | Binary::SUDot => {
            let byte =
                |bits: u64, at: u32, is_signed| if is_signed { (bits >> at) as i8 as u64 } else { (bits >> at) & 0xff };
            let product = |at| byte(a, at, op != Binary::UDot).wrapping_mul(byte(b, at, op == Binary::SDot));
            [0, 8, 16, 24].map(product).into_iter().fold(0, u64::wrapping_add)
        }
        Binary::FAdd => float(|x, y| x + y),
        Binary::FSub => float(|x, y| x - y),
        Binary::FMul => float(|x, y| x * y),
        Binary::FDiv => float(|x, y| x / y),
        Binary::FMin => pick(ty.float(a) < ty.float(b)),
        Binary::FMax => pick(ty.float(a) > ty.float(b)),
        Binary::Pow => float(libm::pow),
        Binary::Atan2 => float(libm::atan2),
    };
    bits & ty.mask()
}

/// `ty` is the type of the operands.
#[inline(always)]
pub fn compare(op: Compare, ty: Type, a: u64, b: u64) -> bool {
    match op {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::ULt => a < b,
        Compare::ULe => a <= b,
        Compare::SLt => ty.signed(a) < ty.signed(b),
        Compare::SLe => ty.signed(a) <= ty.signed(b),
        Compare::FEq => ty.float(a) == ty.float(b),
        Compare::FNe => ty.float(a) != ty.float(b),
        Compare::FLt => ty.float(a) < ty.float(b),
        Compare::FLe => ty.float(a) <= ty.float(b),
    }
}

#[inline(always)]
pub fn convert(op: Convert, from: Type, to: Type, a: u64) -> u64 {
    let bits = match op {
        Convert::Truncate | Convert::ZeroExtend | Convert::Bitcast => a,
        Convert::SignExtend => from.signed(a) as u64,
        Convert::Float => to.float_bits(from.float(a)),
        Convert::SignedToFloat if to == Type::F32 => (from.signed(a) as f32).to_bits().into(),
        Convert::SignedToFloat => to.float_bits(from.signed(a) as f64),
        Convert::UnsignedToFloat if to == Type::F32 => (a as f32).to_bits().into(),
        Convert::UnsignedToFloat => to.float_bits(a as f64),
        Convert::FloatToSigned => {
            (from.float(a) as i64).clamp(to.signed(to.sign_bit()), (to.mask() >> 1) as i64) as u64
        }
        Convert::FloatToUnsigned => (from.float(a) as u64).min(to.mask()),
    };
    bits & to.mask()
}

pub fn fma(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    let [a, b, c] = [a, b, c].map(|bits| ty.float(bits));
    match ty {
        Type::F32 => (a as f32).mul_add(b as f32, c as f32).to_bits().into(),
        _ => ty.float_bits(a.mul_add(b, c)),
    }
}
