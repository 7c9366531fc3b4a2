//! Cooperative matrices. Each lane holds some of a matrix's components as its own scalars, so most operations need
//! nothing from other lanes. A product gets the rest by shuffles.

use gpufs_spirv::{CooperativeMatrix, Id, Instruction, Type as Declared};
use rustc_hash::FxHashMap;
use spirv::{CooperativeMatrixOperands as Operands, CooperativeMatrixUse as Use, Op};

use super::{lane, resize};
use crate::front::lowerer::Lowerer;
use crate::front::shape::scalar_type;
use crate::front::{Result, unsupported};
use crate::ir::{self, Binary, Builder, Convert, Remark, Subgroup, Type, Value};

/// Which lane holds which component.
///
/// The components of an A matrix are numbered column by column, and those of the others row by row. Number `n` is scalar
/// `n / lanes` of lane `n % lanes`. All sizes are powers of two, so each shuffle of a product reads the same scalar in
/// every lane. Where there are more lanes than components, the further lanes hold copies.
#[derive(Clone, Copy)]
pub struct Spread {
    pub matrix: CooperativeMatrix,
    pub component: Type,
    lanes: u32,
}

impl Spread {
    pub fn components(self) -> u32 {
        self.matrix.rows * self.matrix.columns
    }

    /// In each lane.
    pub fn scalars(self) -> u32 {
        self.components().div_ceil(self.lanes)
    }

    fn position(self, number: u32) -> [u32; 2] {
        let CooperativeMatrix { rows, columns, usage, .. } = self.matrix;
        if usage == Use::MatrixAKHR { [number % rows, number / rows] } else { [number / columns, number % columns] }
    }

    /// The row and the column of the running lane's first scalar.
    pub fn first(self, b: &mut Builder) -> [Value; 2] {
        let CooperativeMatrix { rows, columns, usage, .. } = self.matrix;
        let (number, side) =
            (lane(b, self.lanes.min(self.components())), if usage == Use::MatrixAKHR { rows } else { columns });
        let line = b.binary_with(Binary::LShr, number, side.ilog2().into());
        let along = b.binary_with(Binary::And, number, (side - 1).into());
        if usage == Use::MatrixAKHR { [along, line] } else { [line, along] }
    }

    /// How many rows and columns each of a lane's scalars lies past its first.
    pub fn steps(self) -> impl Iterator<Item = [u32; 2]> {
        (0..self.scalars()).map(move |scalar| self.position(scalar * self.lanes))
    }
}

/// A factor of a product, and the components that have been fetched from it, by their numbers.
struct Factor {
    scalars: Vec<Value>,
    lanes: u32,
    /// What the running lane adds to each number.
    offset: Value,
    fetched: FxHashMap<u32, Value>,
}

impl Factor {
    fn fetch(&mut self, b: &mut Builder, number: u32) -> Value {
        *self.fetched.entry(number).or_insert_with(|| {
            let value = self.scalars[(number / self.lanes) as usize];
            let lane = b.binary_with(Binary::Add, self.offset, (number % self.lanes).into());
            b.define(b.ty(value), ir::Op::Subgroup(Subgroup::Shuffle { value, lane }))
        })
    }
}

impl Lowerer<'_> {
    pub fn as_spread(&self, ty: Id) -> Option<Spread> {
        let &Declared::CooperativeMatrix(matrix) = self.program.ty(ty).ok()? else { return None };
        let &Declared::Scalar(component) = self.program.ty(matrix.component).ok()? else { return None };
        Some(Spread { matrix, component: scalar_type(component), lanes: self.kernel.subgroup_size })
    }

    pub fn spread(&self, ty: Id) -> Result<Spread> {
        self.program.ty(ty)?;
        self.as_spread(ty).ok_or_else(|| self.wrong_type())
    }

    pub fn spread_of(&mut self, inst: &Instruction, index: usize) -> Result<Spread> {
        let ty = self.type_of(inst.word(index)?)?;
        self.spread(ty)
    }

    /// The instructions that only matrices have, and those that mean something else for them.
    pub(super) fn cooperative(&mut self, inst: &Instruction) -> Result<Option<Vec<Value>>> {
        let result = inst.words.first().and_then(|&ty| self.as_spread(ty));
        Ok(Some(match (inst.op, result) {
            (Op::CooperativeMatrixMulAddKHR, _) => self.multiply_add(inst)?,
            (Op::CooperativeMatrixLengthKHR, _) => {
                let length = self.spread(inst.word(2)?)?.scalars();
                vec![self.builder().u32(length)]
            }
            (Op::CompositeConstruct, Some(result)) => vec![self.scalar(inst, 2)?; result.scalars() as usize],
            (Op::MatrixTimesScalar, Some(_)) if self.spread_of(inst, 3).is_ok() || self.scalar(inst, 3).is_err() => {
                return Err(self.invalid("has a factor that is no scalar"));
            }
            (Op::MatrixTimesScalar, Some(result)) if result.component.is_int() => {
                self.each(inst, 2, |b, [x, y]| b.binary(Binary::Mul, x, y))?
            }
            (Op::Bitcast, Some(result)) => {
                self.each(inst, 2, |b, [x]| b.convert(Convert::Bitcast, result.component, x))?
            }
            _ => return Ok(None),
        }))
    }

    /// Floats are summed in 32 bits or more, and rounded to the result's type at the end.
    fn multiply_add(&mut self, inst: &Instruction) -> Result<Vec<Value>> {
        let result = self.spread(inst.word(0)?)?;
        let [left, right, addend] = [self.spread_of(inst, 2)?, self.spread_of(inst, 3)?, self.spread_of(inst, 4)?];
        let (m, n, k) = (result.matrix.rows, result.matrix.columns, left.matrix.columns);
        let all = [left, right, addend, result];
        let sum = (m, n, Use::MatrixAccumulatorKHR);
        if all.map(|it| (it.matrix.rows, it.matrix.columns, it.matrix.usage))
            != [(m, k, Use::MatrixAKHR), (k, n, Use::MatrixBKHR), sum, sum]
        {
            return Err(self.invalid("is not given an A matrix of MxK, a B matrix of KxN and accumulators of MxN"));
        }
        let flags = Operands::from_bits(inst.words.get(5).copied().unwrap_or(0))
            .ok_or_else(|| self.invalid("has unknown operands"))?;
        let saturates = flags.contains(Operands::SATURATING_ACCUMULATION_KHR);
        let is_float = result.component.is_float();
        if all.iter().any(|it| it.component.is_float() != is_float) {
            return Err(unsupported("a product of cooperative matrices that mixes floats and integers"));
        } else if saturates && all.iter().any(|it| it.component.is_float() || it.component == Type::I64) {
            return Err(unsupported("a saturating product of cooperative matrices of floats or of 64-bit integers"));
        }
        let wide = match (is_float, all.iter().any(|it| it.component.bits() == 64)) {
            (true, true) => Type::F64,
            (true, false) => Type::F32,
            (false, is_long) => {
                if is_long || saturates {
                    Type::I64
                } else {
                    Type::I32
                }
            }
        };
        self.spend(4 * (result.scalars() * k) as usize)?;
        let mut widened = |index, signed| -> Result<Vec<Value>> {
            let extend = if flags.contains(signed) { Convert::SignExtend } else { Convert::ZeroExtend };
            let (scalars, op) = (self.operand(inst, index)?, if is_float { Convert::Float } else { extend });
            Ok(scalars.iter().map(|&x| self.builder().convert(op, wide, x)).collect())
        };
        let factors = [
            widened(2, Operands::MATRIX_A_SIGNED_COMPONENTS_KHR)?,
            widened(3, Operands::MATRIX_B_SIGNED_COMPONENTS_KHR)?,
        ];
        let mut sums = widened(4, Operands::MATRIX_C_SIGNED_COMPONENTS_KHR)?;
        if [factors[0].len(), factors[1].len(), sums.len()] != [left, right, addend].map(|it| it.scalars() as usize) {
            return Err(self.wrong_type());
        }

        self.remark(Remark::Matrix { place: Vec::new(), alignment: 1 });
        let b = &mut self.builder();
        let ([row, column], [left, right]) = (result.first(b), factors);
        let factor = |scalars, offset| Factor { scalars, lanes: result.lanes, offset, fetched: FxHashMap::default() };
        let (mut left, mut right) = (factor(left, row), factor(right, column));
        for term in 0..k {
            for (sum, [row, column]) in sums.iter_mut().zip(result.steps()) {
                let (x, y) = (left.fetch(b, term * m + row), right.fetch(b, term * n + column));
                *sum = if is_float {
                    b.fma(x, y, *sum)
                } else {
                    let product = b.binary(Binary::Mul, x, y);
                    b.binary(Binary::Add, *sum, product)
                };
            }
        }
        let is_signed = flags.contains(Operands::MATRIX_RESULT_SIGNED_COMPONENTS_KHR);
        let narrow = |sum| match is_float {
            true => b.convert(Convert::Float, result.component, sum),
            false => {
                let sum = if saturates { saturate(b, sum, result.component, is_signed) } else { sum };
                resize(b, Convert::ZeroExtend, result.component, sum)
            }
        };
        Ok(sums.into_iter().map(narrow).collect())
    }
}

/// The number nearest to a signed `I64` that `ty` can hold.
fn saturate(b: &mut Builder, x: Value, ty: Type, is_signed: bool) -> Value {
    let (least, most) = if is_signed { (ty.sign_bit().wrapping_neg(), ty.sign_bit() - 1) } else { (0, ty.mask()) };
    let raised = b.binary_with(Binary::SMax, x, least);
    b.binary_with(Binary::SMin, raised, most)
}
