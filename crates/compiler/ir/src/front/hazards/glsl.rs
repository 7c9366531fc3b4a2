//! The arguments that GLSL.std.450 leaves undefined.
//!
//! Where it names a NaN or an infinity as the result of a finite argument, it adds that a shader can count on one only
//! under `SPV_KHR_float_controls2`. GLSL itself calls those results undefined. HLSL and WGSL do have the infinities.

use gpufs_spirv::{Instruction, Language};
use spirv::{Decoration, FPFastMathMode, GlslStd450Op as Glsl};

use super::{Hazard, PAST_HALF, compare_size, is_nan, is_past_half};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::front::ops::{FIRST, determinant, float, resize};
use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

/// Whether the only argument is of some kind.
type Test = fn(&mut Builder, Value) -> Value;

/// The arguments that give a NaN.
fn outside_domain(op: Glsl, is_wgsl: bool) -> Option<(&'static str, Test)> {
    Some(match op {
        Glsl::Sqrt | Glsl::InverseSqrt => ("a square root of a negative number", is_negative),
        Glsl::Log | Glsl::Log2 => ("a logarithm of a negative number", is_negative),
        Glsl::Asin | Glsl::Acos => ("an asin or acos of a number beyond 1", is_beyond_one),
        Glsl::Acosh => ("an acosh of a number below 1", |b, x| float::is_below(b, x, 1.0)),
        // WGSL has 1 and -1 in its domain.
        Glsl::Atanh if is_wgsl => ("an atanh of a number beyond 1", is_beyond_one),
        Glsl::Atanh => ("an atanh of 1, -1 or a number beyond them", |b, x| compare_size(b, 1.0, Compare::FLe, x)),
        _ => return None,
    })
}

/// The arguments that give an infinity.
fn pole(op: Glsl) -> Option<(&'static str, Test)> {
    Some(match op {
        Glsl::InverseSqrt => ("an inverse square root of zero", is_zero),
        Glsl::Log | Glsl::Log2 => ("a logarithm of zero", is_zero),
        _ => return None,
    })
}

impl Lowerer<'_> {
    pub(super) fn glsl_hazards(&mut self, inst: &Instruction, result: &[Value]) -> Result<Vec<Hazard>> {
        let op = inst.decode(3, Glsl::from_u32)?;
        let mut hazards = self.without_result(inst, op, result)?;
        let has_infinities = matches!(self.program.language(), Some(Language::Hlsl | Language::Slang | Language::Wgsl));
        let (nans, poles) = (outside_domain(op, self.is_wgsl()), pole(op).filter(|_| !has_infinities));
        for (found, assumption) in [(nans, FPFastMathMode::NOT_NAN), (poles, FPFastMathMode::NOT_INF)] {
            if let Some((what, test)) = found
                && self.may_assume(inst, assumption)?
            {
                hazards.push((what, self.each(inst, FIRST, |b, [x]| test(b, x))?));
            }
        }
        Ok(hazards)
    }

    /// A device may assume anything of an instruction that has no fast-math mode.
    fn may_assume(&mut self, inst: &Instruction, assumption: FPFastMathMode) -> Result<bool> {
        let own = self.program.annotations().get(inst.word(1)?, Decoration::FPFastMathMode);
        let default = self.float_controls.fast_math(self.result_scalar(inst)?);
        Ok(own.map(FPFastMathMode::from_bits_truncate).or(default).is_none_or(|mode| mode.contains(assumption)))
    }

    /// The arguments for which it names no result at all.
    fn without_result(&mut self, inst: &Instruction, op: Glsl, result: &[Value]) -> Result<Vec<Hazard>> {
        let is_wgsl = self.is_wgsl();
        Ok(match op {
            Glsl::FSign => vec![("the sign of a NaN", self.each(inst, FIRST, |b, [x]| is_nan(b, x))?)],
            Glsl::Atan2 => {
                vec![("an atan of zero over zero", self.each(inst, FIRST, |b, both: [_; 2]| all(b, &both, is_zero))?)]
            }
            Glsl::Pow => vec![
                ("a power of a negative number", self.each(inst, FIRST, |b, [x]| is_negative(b, x))?),
                ("a power of zero whose exponent is not positive", self.each(inst, FIRST, is_power_of_zero)?),
            ],
            Glsl::FMin | Glsl::FMax => {
                vec![("a min, max or clamp of a NaN", self.each(inst, FIRST, some_are_nan::<2>)?)]
            }
            Glsl::FClamp | Glsl::NClamp | Glsl::UClamp | Glsl::SClamp => self.clamp_hazards(inst, op)?,
            Glsl::SmoothStep => {
                let (what, compare) = match is_wgsl {
                    true => ("a smoothstep whose edges are equal", Compare::FEq),
                    false => ("a smoothstep whose first edge is not below its second", Compare::FLe),
                };
                vec![
                    ("a smoothstep of a NaN", self.each(inst, FIRST, |b, all: [_; 3]| any(b, &all, is_nan))?),
                    (what, self.each(inst, FIRST, |b, [first, second]| b.compare(compare, second, first))?),
                ]
            }
            Glsl::Frexp | Glsl::FrexpStruct => {
                vec![("a frexp of an infinity or a NaN", self.each(inst, FIRST, |b, [x]| is_not_finite(b, x))?)]
            }
            Glsl::Ldexp => {
                let overflows = result.iter().map(|&x| float::is_infinite(&mut self.builder(), [x])).collect();
                let too_large = self.each(inst, FIRST, is_exponent_too_large)?;
                vec![("an ldexp that overflows", overflows), ("an ldexp whose exponent is too large", too_large)]
            }
            Glsl::PackSnorm4x8 | Glsl::PackUnorm4x8 | Glsl::PackSnorm2x16 | Glsl::PackUnorm2x16 => {
                vec![("a NaN packed as a normalized integer", self.of_vector(inst, any, is_nan)?)]
            }
            Glsl::PackHalf2x16 if is_wgsl => vec![(PAST_HALF, self.of_vector(inst, any, is_past_half)?)],
            Glsl::PackDouble2x32 if result.iter().all(|&x| self.kernel.values.ty(x).is_float()) => {
                let special = result.iter().map(|&x| is_not_finite(&mut self.builder(), x)).collect();
                vec![("a double packed from the bits of an infinity or a NaN", special)]
            }
            Glsl::Normalize => vec![("a normalize of a zero vector", self.of_vector(inst, all, is_zero)?)],
            Glsl::MatrixInverse => {
                let matrix = self.matrix(inst, FIRST)?;
                vec![(
                    "an inverse of a matrix that is singular, or nearly so",
                    vec![is_singular(&mut self.builder(), &matrix)],
                )]
            }
            _ => Vec::new(),
        })
    }

    fn clamp_hazards(&mut self, inst: &Instruction, op: Glsl) -> Result<Vec<Hazard>> {
        let mut hazards = Vec::new();
        if op == Glsl::FClamp {
            // naga clamps a float before it converts it.
            let what =
                if self.is_wgsl() { "a clamp of a NaN, or its conversion to an integer" } else { "a clamp of a NaN" };
            hazards.push((what, self.each(inst, FIRST, some_are_nan::<3>)?));
        }
        if !self.is_wgsl() {
            let less = match op {
                Glsl::UClamp => Compare::ULt,
                Glsl::SClamp => Compare::SLt,
                _ => Compare::FLt,
            };
            let reversed = self.each(inst, FIRST + 1, |b, [low, high]| b.compare(less, high, low))?;
            hazards.push(("a clamp whose minimum is above its maximum", reversed));
        }
        Ok(hazards)
    }

    /// One condition, over `any` or `all` of the first argument's components.
    fn of_vector(
        &mut self,
        inst: &Instruction,
        over: fn(&mut Builder, &[Value], Test) -> Value,
        test: Test,
    ) -> Result<Vec<Value>> {
        let components = self.operand(inst, FIRST)?;
        Ok(vec![over(&mut self.builder(), &components, test)])
    }
}

fn combine(b: &mut Builder, op: Binary, values: &[Value], test: Test) -> Value {
    let start = b.bool(op == Binary::And);
    values.iter().fold(start, |so_far, &x| {
        let holds = test(b, x);
        b.binary(op, so_far, holds)
    })
}

fn any(b: &mut Builder, values: &[Value], test: Test) -> Value {
    combine(b, Binary::Or, values, test)
}

fn all(b: &mut Builder, values: &[Value], test: Test) -> Value {
    combine(b, Binary::And, values, test)
}

fn is_negative(b: &mut Builder, x: Value) -> Value {
    float::is_below(b, x, 0.0)
}

fn is_zero(b: &mut Builder, x: Value) -> Value {
    let zero = b.float(b.ty(x), 0.0);
    b.compare(Compare::FEq, x, zero)
}

fn is_beyond_one(b: &mut Builder, x: Value) -> Value {
    compare_size(b, 1.0, Compare::FLt, x)
}

fn is_not_finite(b: &mut Builder, x: Value) -> Value {
    let (is_infinite, is_nan) = (float::is_infinite(b, [x]), is_nan(b, x));
    b.binary(Binary::Or, is_infinite, is_nan)
}

/// If all are, it does not matter which is picked.
fn some_are_nan<const N: usize>(b: &mut Builder, values: [Value; N]) -> Value {
    let (some, every) = (any(b, &values, is_nan), all(b, &values, is_nan));
    b.binary(Binary::Xor, some, every)
}

fn is_power_of_zero(b: &mut Builder, [x, y]: [Value; 2]) -> Value {
    let zero = b.float(b.ty(y), 0.0);
    let (of_zero, not_positive) = (is_zero(b, x), b.compare(Compare::FLe, y, zero));
    b.binary(Binary::And, of_zero, not_positive)
}

fn is_exponent_too_large(b: &mut Builder, [x, exponent]: [Value; 2]) -> Value {
    let largest = b.constant(Type::I64, float::format(b.ty(x)).1 + 1);
    let exponent = resize(b, Convert::SignExtend, Type::I64, exponent);
    b.compare(Compare::SLt, largest, exponent)
}

/// Whether rounding its entries could account for the whole determinant. Unlike the condition number, this does not
/// change with the scale of a row or a column, so a long translation is not taken for a singular matrix.
fn is_singular(b: &mut Builder, matrix: &[Vec<Value>]) -> Value {
    let rounding = libm::ldexp(0.5, -(float::format(b.ty(matrix[0][0])).0 as i32));
    let mut widened = |column: &Vec<Value>| column.iter().map(|&x| b.convert(Convert::Float, Type::F64, x)).collect();
    let matrix: Vec<Vec<Value>> = matrix.iter().map(&mut widened).collect();
    let (determinant, products) = (determinant(b, &matrix), sum_of_products(b, &matrix));
    let (size, noise) =
        (b.unary(Unary::FAbs, determinant), float::with(b, Binary::FMul, products, rounding * matrix.len() as f64));
    b.compare(Compare::FLe, size, noise)
}

/// The sum of the absolute values of the products that make up the determinant.
fn sum_of_products(b: &mut Builder, matrix: &[Vec<Value>]) -> Value {
    let Some((first, rest)) = matrix.split_first() else { return b.float(Type::F64, 1.0) };
    let zero = b.float(Type::F64, 0.0);
    first.iter().enumerate().fold(zero, |sum, (row, &entry)| {
        let minor = Vec::from_iter(rest.iter().map(|column| [&column[..row], &column[row + 1..]].concat()));
        let (size, others) = (b.unary(Unary::FAbs, entry), sum_of_products(b, &minor));
        b.fma(size, others, sum)
    })
}
