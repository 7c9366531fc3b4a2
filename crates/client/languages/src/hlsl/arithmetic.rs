//! Defines the operations that SPIR-V leaves undefined, or to the device, and that HLSL does not.
//!
//! Wherever the instruction that is replaced has a meaning, its replacement has the same. So it suits every compiler.

use std::collections::HashSet;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use rustc_hash::FxHashMap;
use spirv::{GlslStd450Op as Glsl, Op};

const FOR_VECTORS: [Op; 12] = [
    Op::ConvertFToS,
    Op::ConvertFToU,
    Op::ConvertSToF,
    Op::ConvertUToF,
    Op::FConvert,
    Op::Bitcast,
    Op::IsNan,
    Op::IsInf,
    Op::SNegate,
    Op::Not,
    Op::LogicalNot,
    Op::Select,
];

/// `componentwise` are the products of matrices that the source wrote with `*`.
pub fn correct(module: &mut Editor, componentwise: &HashSet<Id>) {
    let types = module.types();
    let glsl = module.imports.iter().find(|inst| inst.string(1) == "GLSL.std.450").map_or(0, |inst| inst.word(0));
    module.edit(|module, inst| Corrector { module, types: &types, glsl, componentwise }.add(inst));
}

struct Corrector<'a> {
    module: &'a mut Editor,
    types: &'a FxHashMap<Id, Id>,
    glsl: Id,
    componentwise: &'a HashSet<Id>,
}

impl Corrector<'_> {
    fn add(&mut self, mut inst: Inst) {
        match (inst.op, &inst.words[..]) {
            // Vulkan leaves it undefined for negative operands, but not division.
            (Op::SRem, &[ty, id, a, b]) => {
                let quotient = self.module.value(Op::SDiv, ty, &[a, b]);
                let product = self.module.value(Op::IMul, ty, &[quotient, b]);
                inst = Inst::new(Op::ISub, &[ty, id, a, product]);
            }
            (Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic, &[ty, _, _, count]) => {
                inst.words[3] = self.shift_count(ty, count);
            }
            (Op::MatrixTimesMatrix, &[ty, id, ref operands @ ..]) if self.componentwise.contains(&id) => {
                return self.by_columns(Op::FMul, [ty, id], &[], operands);
            }
            // The rewriting for glslang adds these, and a device might change a NaN or a denormal in one.
            (Op::FMul | Op::VectorTimesScalar, &[ty, id, x, factor]) if self.is_one(factor) => {
                inst = Inst::new(Op::CopyObject, &[ty, id, x]);
            }
            // glslang gives whole matrices to instructions that take only vectors.
            (op, &[ty, id, ref operands @ ..]) if FOR_VECTORS.contains(&op) && self.is_matrix(operands[0]) => {
                return self.by_columns(op, [ty, id], &[], operands);
            }
            (Op::ExtInst, &[ty, id, set, number, ref operands @ ..]) if set == self.glsl => {
                if self.module.global(ty).0 == Op::TypeMatrix {
                    return self.by_columns(Op::ExtInst, [ty, id], &[set, number], operands);
                } else if let Some(result) = self.extended(ty, number, operands) {
                    inst = Inst::new(Op::CopyObject, &[ty, id, result]);
                }
            }
            _ => {}
        }
        self.module.push(inst);
    }

    fn is_matrix(&self, value: Id) -> bool {
        self.types.get(&value).is_some_and(|&ty| self.module.global(ty).0 == Op::TypeMatrix)
    }

    fn is_one(&self, id: Id) -> bool {
        matches!(self.module.global(id), (Op::Constant, &[_, _, bits]) if bits == 1_f32.to_bits())
    }

    /// Only a count's low bits matter.
    fn shift_count(&mut self, ty: Id, count: Id) -> Id {
        match (self.module.scalar(ty), self.types.get(&count)) {
            ((_, &[_, bits, _]), Some(&ty)) if self.module.literal(count).is_none_or(|count| count >= bits) => {
                let mask = self.module.integer(ty, bits - 1);
                self.module.value(Op::BitwiseAnd, ty, &[count, mask])
            }
            _ => count,
        }
    }

    /// Its value, if the instruction itself will not do.
    fn extended(&mut self, ty: Id, number: u32, operands: &[Id]) -> Option<Id> {
        let (is_integer, is_unsigned) = match self.module.scalar(ty) {
            (Op::TypeInt, [_, _, signed]) => (true, *signed == 0),
            _ => (false, false),
        };
        let is_double = matches!(self.module.scalar(ty), (Op::TypeFloat, [_, 64]));
        Some(match (Glsl::from_u32(number)?, operands) {
            (function, _) if is_double && (Glsl::Radians as u32..=Glsl::Log2 as u32).contains(&number) => {
                self.in_32_bits(function, ty, operands)
            }
            // Of a number and a NaN, these take the number.
            (Glsl::FMin, _) => self.call(Glsl::NMin, ty, operands),
            (Glsl::FMax, _) => self.call(Glsl::NMax, ty, operands),
            // The bounds may come in either order.
            (Glsl::FClamp | Glsl::NClamp, &[x, low, high]) => self.clamp([Glsl::NMax, Glsl::NMin], ty, [x, low, high]),
            (Glsl::SClamp, &[x, low, high]) => self.clamp([Glsl::SMax, Glsl::SMin], ty, [x, low, high]),
            (Glsl::UClamp, &[x, low, high]) => self.clamp([Glsl::UMax, Glsl::UMin], ty, [x, low, high]),
            (Glsl::SmoothStep, &[from, to, x]) => self.smoothstep(ty, from, to, x),
            (Glsl::Round, _) => self.call(Glsl::RoundEven, ty, operands),
            (Glsl::SAbs, &[x]) if is_unsigned && self.types.get(&x) == Some(&ty) => x,
            (Glsl::Fma, &[a, b, c]) if is_integer => {
                let product = self.module.value(Op::IMul, ty, &[a, b]);
                self.module.value(Op::IAdd, ty, &[product, c])
            }
            _ => return None,
        })
    }

    /// HLSL and SPIR-V have no trigonometry, powers or logarithms of doubles.
    fn in_32_bits(&mut self, function: Glsl, ty: Id, operands: &[Id]) -> Id {
        let mut narrow = self.module.ty(Op::TypeFloat, &[32]);
        if let (Op::TypeVector, &[_, _, count]) = self.module.global(ty) {
            narrow = self.module.ty(Op::TypeVector, &[narrow, count]);
        }
        let operands =
            Vec::from_iter(operands.iter().map(|&operand| self.module.value(Op::FConvert, narrow, &[operand])));
        let result = self.call(function, narrow, &operands);
        self.module.value(Op::FConvert, ty, &[result])
    }

    fn clamp(&mut self, [max, min]: [Glsl; 2], ty: Id, [x, low, high]: [Id; 3]) -> Id {
        let raised = self.call(max, ty, &[x, low]);
        self.call(min, ty, &[raised, high])
    }

    fn smoothstep(&mut self, ty: Id, from: Id, to: Id, x: Id) -> Id {
        let [zero, one, three] = [0, 1, 3].map(|value| self.float(ty, value));
        let [distance, width] = [x, to].map(|end| self.module.value(Op::FSub, ty, &[end, from]));
        let ratio = self.module.value(Op::FDiv, ty, &[distance, width]);
        let t = self.clamp([Glsl::NMax, Glsl::NMin], ty, [ratio, zero, one]);
        let [square, twice] = [Op::FMul, Op::FAdd].map(|op| self.module.value(op, ty, &[t, t]));
        let factor = self.module.value(Op::FSub, ty, &[three, twice]);
        self.module.value(Op::FMul, ty, &[square, factor])
    }

    /// `literals` come before the operands, each of which is a matrix, a scalar, or a vector of copies of one.
    fn by_columns(&mut self, op: Op, [ty, id]: [Id; 2], literals: &[u32], operands: &[Id]) {
        let &[_, column, columns] = self.module.global(ty).1 else { return };
        let mut result = vec![ty, id];
        for index in 0..columns {
            let mut words = [&[column, self.module.fresh()], literals].concat();
            for &operand in operands {
                words.push(match self.types.get(&operand).map(|&ty| self.module.global(ty)) {
                    Some((Op::TypeMatrix, &[_, column, _])) => {
                        self.module.value(Op::CompositeExtract, column, &[operand, index])
                    }
                    Some((Op::TypeVector, &[_, scalar, _])) => {
                        let scalar = self.module.value(Op::CompositeExtract, scalar, &[operand, 0]);
                        self.splat(column, scalar)
                    }
                    _ => self.splat(column, operand),
                });
            }
            result.push(words[1]);
            self.add(Inst { op, words });
        }
        self.module.push(Inst { op: Op::CompositeConstruct, words: result });
    }

    fn float(&mut self, ty: Id, value: u32) -> Id {
        let (scalar, value) = (self.module.part(ty, 0).unwrap_or(ty), self.module.constant(value));
        let value = self.module.value(Op::ConvertUToF, scalar, &[value]);
        self.splat(ty, value)
    }

    fn splat(&mut self, ty: Id, scalar: Id) -> Id {
        let (Op::TypeVector, &[_, _, count]) = self.module.global(ty) else { return scalar };
        self.module.value(Op::CompositeConstruct, ty, &vec![scalar; count as usize])
    }

    fn call(&mut self, function: Glsl, ty: Id, operands: &[Id]) -> Id {
        self.module.value(Op::ExtInst, ty, &[&[self.glsl, function as u32], operands].concat())
    }
}
