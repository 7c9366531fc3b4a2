//! Products of vectors and matrices, and geometry.

use gpufs_spirv::{Instruction, Type as Declared};
use spirv::{GlslStd450Op as Glsl, Op};

use super::bits::{bitcast, resize};
use super::glsl::FIRST;
use super::{float, fold};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

/// Its columns. There is at least one, and they have one length, which is not 0.
type Matrix = Vec<Vec<Value>>;

impl Lowerer<'_> {
    pub(super) fn linear(&mut self, inst: &Instruction) -> Result<Option<Vec<Value>>> {
        let (left, right) = match inst.op {
            Op::Transpose => return Ok(Some(transpose(&self.matrix(inst, 2)?).concat())),
            Op::SDot | Op::UDot | Op::SUDot | Op::SDotAccSat | Op::UDotAccSat | Op::SUDotAccSat => {
                return Ok(Some(vec![self.integer_dot(inst)?]));
            }
            Op::Dot => (transpose(&[self.vector(inst, 2)?]), vec![self.vector(inst, 3)?]),
            Op::OuterProduct => (vec![self.vector(inst, 2)?], transpose(&[self.vector(inst, 3)?])),
            Op::VectorTimesMatrix => (transpose(&[self.vector(inst, 2)?]), self.matrix(inst, 3)?),
            Op::MatrixTimesVector => (self.matrix(inst, 2)?, vec![self.vector(inst, 3)?]),
            Op::MatrixTimesMatrix => (self.matrix(inst, 2)?, self.matrix(inst, 3)?),
            _ => return Ok(None),
        };
        if left.len() != right[0].len() {
            return Err(self.wrong_type());
        }
        let (rows, mut product) = (transpose(&left), Vec::new());
        for column in &right {
            product.extend(rows.iter().map(|row| dot(&mut self.builder(), row, column)));
        }
        Ok(Some(product))
    }

    pub fn matrix(&mut self, inst: &Instruction, index: usize) -> Result<Matrix> {
        let (ty, scalars) = (self.type_of(inst.word(index)?)?, self.operand(inst, index)?);
        let Declared::Matrix { columns, .. } = self.program.ty(ty)? else { return Err(self.wrong_type()) };
        Ok(scalars.chunks(scalars.len() / *columns as usize).map(<[Value]>::to_vec).collect())
    }

    pub(super) fn geometry(&mut self, inst: &Instruction, op: Glsl) -> Result<Option<Vec<Value>>> {
        Ok(Some(match op {
            Glsl::Determinant | Glsl::MatrixInverse => self.square_matrix(inst, op)?,
            Glsl::Length => self.on_vectors(inst, |b, [x]| vec![length(b, &x)])?,
            Glsl::Distance => self.on_vectors(inst, |b, [x, y]| {
                let apart = pairwise(b, Binary::FSub, &x, &y);
                vec![length(b, &apart)]
            })?,
            Glsl::Normalize => self.on_vectors(inst, |b, [x]| {
                let length = length(b, &x);
                x.iter().map(|&x| b.binary(Binary::FDiv, x, length)).collect()
            })?,
            Glsl::Cross => {
                let (x, y) = (self.components(inst, FIRST)?, self.components(inst, FIRST + 1)?);
                cross(&mut self.builder(), x, y)
            }
            Glsl::FaceForward => self.on_vectors(inst, face_forward)?,
            Glsl::Reflect => self.on_vectors(inst, reflect)?,
            Glsl::Refract => {
                let ratio = self.scalar(inst, FIRST + 2)?;
                self.on_vectors(inst, |b, vectors| refract(b, vectors, ratio))?
            }
            _ => return Ok(None),
        }))
    }

    /// Halves are widened, since the sums of products here cancel too much for them.
    fn square_matrix(&mut self, inst: &Instruction, op: Glsl) -> Result<Vec<Value>> {
        let mut matrix = self.matrix(inst, FIRST)?;
        if matrix.len() != matrix[0].len() {
            return Err(self.wrong_type());
        }
        let b = &mut self.builder();
        let ty = b.ty(matrix[0][0]);
        if ty == Type::F16 {
            matrix.iter_mut().flatten().for_each(|x| *x = b.convert(Convert::Float, Type::F32, *x));
        }
        let result = if op == Glsl::Determinant { vec![determinant(b, &matrix)] } else { inverse(b, &matrix) };
        Ok(result.into_iter().map(|x| b.convert(Convert::Float, ty, x)).collect())
    }

    fn on_vectors<const N: usize>(
        &mut self,
        inst: &Instruction,
        op: impl FnOnce(&mut Builder, [Vec<Value>; N]) -> Vec<Value>,
    ) -> Result<Vec<Value>> {
        let vectors = self.vectors(inst, FIRST)?;
        Ok(op(&mut self.builder(), vectors))
    }

    fn integer_dot(&mut self, inst: &Instruction) -> Result<Value> {
        let (ty, [x, y]) = (self.result_scalar(inst)?, self.vectors(inst, 2)?);
        let accumulates = matches!(inst.op, Op::SDotAccSat | Op::UDotAccSat | Op::SUDotAccSat);
        let accumulator = accumulates.then(|| self.scalar(inst, 4)).transpose()?;
        let b = &mut self.builder();
        let signed = !matches!(inst.op, Op::UDot | Op::UDotAccSat);
        let are_bytes = |vector: &[Value]| matches!((vector.len(), b.ty(vector[0])), (1, Type::I32) | (4, Type::I8));
        if ty == Type::I32 && are_bytes(&x) && are_bytes(&y) {
            let both_signed = matches!(inst.op, Op::SDot | Op::SDotAccSat);
            let op = if both_signed {
                Binary::SDot
            } else if signed {
                Binary::SUDot
            } else {
                Binary::UDot
            };
            let [x, y] = [x, y].map(|vector| bitcast(b, &vector, Type::I32)[0]);
            let sum = b.binary(op, x, y);
            return Ok(accumulator.map_or(sum, |accumulator| saturating_add(b, sum, accumulator, signed)));
        }
        let mut widened = |vector: Vec<Value>, signed: bool| -> Vec<Value> {
            // A scalar is four bytes, packed.
            let vector = if vector.len() == 1 { bitcast(b, &vector, Type::I8) } else { vector };
            let widen = if signed { Convert::SignExtend } else { Convert::ZeroExtend };
            vector.into_iter().map(|x| resize(b, widen, ty, x)).collect()
        };
        let (x, y) = (widened(x, signed), widened(y, matches!(inst.op, Op::SDot | Op::SDotAccSat)));
        let products = pairwise(b, Binary::Mul, &x, &y);
        let sum = fold(b, Binary::Add, &products);
        Ok(accumulator.map_or(sum, |accumulator| saturating_add(b, sum, accumulator, signed)))
    }
}

fn saturating_add(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    let (ty, sum) = (b.ty(x), b.binary(Binary::Add, x, y));
    if !signed {
        let (wrapped, most) = (b.compare(Compare::ULt, sum, x), b.constant(ty, u64::MAX));
        return b.select(wrapped, most, sum);
    }
    let [zero, least, most] = [0, ty.sign_bit(), ty.mask() >> 1].map(|bits| b.constant(ty, bits));
    let (should_fall, fell) = (b.compare(Compare::SLt, y, zero), b.compare(Compare::SLt, sum, x));
    let (wrapped, limit) = (b.compare(Compare::Ne, should_fall, fell), b.select(should_fall, least, most));
    b.select(wrapped, limit, sum)
}

fn transpose(matrix: &[Vec<Value>]) -> Matrix {
    (0..matrix[0].len()).map(|row| matrix.iter().map(|column| column[row]).collect()).collect()
}

fn pairwise(b: &mut Builder, op: Binary, x: &[Value], y: &[Value]) -> Vec<Value> {
    x.iter().zip(y).map(|(&x, &y)| b.binary(op, x, y)).collect()
}

fn scaled(b: &mut Builder, vector: &[Value], factor: Value) -> Vec<Value> {
    vector.iter().map(|&x| b.binary(Binary::FMul, x, factor)).collect()
}

fn dot(b: &mut Builder, x: &[Value], y: &[Value]) -> Value {
    let products = pairwise(b, Binary::FMul, x, y);
    fold(b, Binary::FAdd, &products)
}

fn length(b: &mut Builder, vector: &[Value]) -> Value {
    if let &[x] = vector {
        return b.unary(Unary::FAbs, x);
    }
    let square = dot(b, vector, vector);
    b.unary(Unary::Sqrt, square)
}

fn cross(b: &mut Builder, x: [Value; 3], y: [Value; 3]) -> Vec<Value> {
    let component = |(i, j): (usize, usize)| determinant(b, &[vec![x[i], x[j]], vec![y[i], y[j]]]);
    [(1, 2), (2, 0), (0, 1)].map(component).into()
}

fn face_forward(b: &mut Builder, [normal, incident, reference]: [Vec<Value>; 3]) -> Vec<Value> {
    let along = dot(b, &reference, &incident);
    let facing = float::is_below(b, along, 0.0);
    let component = |x| {
        let negated = b.unary(Unary::FNeg, x);
        b.select(facing, x, negated)
    };
    normal.into_iter().map(component).collect()
}

fn reflect(b: &mut Builder, [incident, normal]: [Vec<Value>; 2]) -> Vec<Value> {
    let along = dot(b, &normal, &incident);
    let twice = float::with(b, Binary::FMul, along, 2.0);
    let change = scaled(b, &normal, twice);
    pairwise(b, Binary::FSub, &incident, &change)
}

fn refract(b: &mut Builder, [incident, normal]: [Vec<Value>; 2], ratio: Value) -> Vec<Value> {
    let ty = b.ty(incident[0]);
    let (ratio, cosine) = (b.convert(Convert::Float, ty, ratio), dot(b, &normal, &incident));
    let [ratio_squared, cosine_squared] = [ratio, cosine].map(|x| b.binary(Binary::FMul, x, x));
    let sine_squared = float::from(b, 1.0, cosine_squared);
    let bent = b.binary(Binary::FMul, ratio_squared, sine_squared);
    let k = float::from(b, 1.0, bent);
    let (near, root) = (b.binary(Binary::FMul, ratio, cosine), b.unary(Unary::Sqrt, k));
    let factor = b.binary(Binary::FAdd, near, root);
    let (straight, change) = (scaled(b, &incident, ratio), scaled(b, &normal, factor));
    let (reflected, zero) = (float::is_below(b, k, 0.0), b.float(ty, 0.0));
    pairwise(b, Binary::FSub, &straight, &change).into_iter().map(|x| b.select(reflected, zero, x)).collect()
}

/// The determinant of what is left without one column and one row.
fn minor(b: &mut Builder, matrix: &[Vec<Value>], column: usize, row: usize) -> Value {
    let mut rest = matrix.to_vec();
    rest.remove(column);
    rest.iter_mut().for_each(|column| _ = column.remove(row));
    determinant(b, &rest)
}

pub fn determinant(b: &mut Builder, matrix: &[Vec<Value>]) -> Value {
    if let [only] = matrix {
        return only[0];
    }
    let mut term = |column: usize| {
        let minor = minor(b, matrix, column, 0);
        b.binary(Binary::FMul, matrix[column][0], minor)
    };
    let terms: Vec<_> = (0..matrix.len()).map(&mut term).collect();
    let signs = [Binary::FSub, Binary::FAdd].into_iter().cycle();
    terms[1..].iter().zip(signs).fold(terms[0], |total, (&term, op)| b.binary(op, total, term))
}

fn inverse(b: &mut Builder, matrix: &[Vec<Value>]) -> Vec<Value> {
    let (size, determinant) = (matrix.len(), determinant(b, matrix));
    let one = b.float(b.ty(determinant), 1.0);
    let even = b.binary(Binary::FDiv, one, determinant);
    let factors = [even, b.unary(Unary::FNeg, even)];
    let entry = |index: usize| {
        let (column, row) = (index / size, index % size);
        let minor = minor(b, matrix, row, column);
        b.binary(Binary::FMul, minor, factors[(column + row) % 2])
    };
    (0..size * size).map(entry).collect()
}
