//! A module's cooperative matrices, against those that the GPU lists.

use gpufs_device::Result;
use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_wire::{ComponentType, MatrixShape};
use spirv::{CooperativeMatrixOperands as Operands, CooperativeMatrixUse as Use, Op};

use super::refused;
use crate::driver::Adapter;

/// A type of a module whose constants have their values.
#[derive(Clone, Copy)]
struct Matrix {
    component: Id,
    sides: [u32; 2],
    usage: Use,
}

impl Matrix {
    fn of(module: &Editor, ty: Id) -> Option<Matrix> {
        let (Op::TypeCooperativeMatrixKHR, &[_, component, _, rows, columns, usage]) = module.global(ty) else {
            return None;
        };
        let [rows, columns, usage] = [rows, columns, usage].map(|id| module.literal(id).unwrap_or(0));
        Some(Matrix { component, sides: [rows, columns], usage: Use::from_u32(usage)? })
    }

    /// A product says whether integers are signed, whatever their type says.
    fn component(self, module: &Editor, is_signed: bool) -> ComponentType {
        use ComponentType::*;
        let (by_width, bits) = match module.global(self.component) {
            (Op::TypeFloat, &[_, bits]) => ([Other, F16, F32, F64], bits),
            (Op::TypeInt, &[_, bits, _]) => (if is_signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] }, bits),
            _ => return Other,
        };
        [8, 16, 32, 64].into_iter().position(|width| width == bits).map_or(Other, |index| by_width[index])
    }

    fn is_in(self, module: &Editor, shape: &MatrixShape) -> bool {
        let [m, n, k] = shape.sizes;
        let (sides, types) = match self.usage {
            Use::MatrixAKHR => ([m, k], &shape.types[..1]),
            Use::MatrixBKHR => ([k, n], &shape.types[1..2]),
            Use::MatrixAccumulatorKHR => ([m, n], &shape.types[2..]),
        };
        sides == self.sides
            && [false, true].into_iter().any(|is_signed| types.contains(&self.component(module, is_signed)))
    }
}

/// The first product, or else the first type, that is none of `shapes`.
pub fn unlisted(shapes: &[MatrixShape], module: &Editor) -> Option<String> {
    let matrices = module.all(Op::TypeCooperativeMatrixKHR);
    if matrices.is_empty() {
        return None;
    }
    let types = module.types();
    let shape = |inst: &Inst| {
        let matrix = |at| Matrix::of(module, *types.get(&inst.word(at))?);
        let ([a, b, c, result], flags) =
            ([matrix(2)?, matrix(3)?, matrix(4)?, matrix(1)?], Operands::from_bits_retain(inst.word(5)));
        let signs = [
            (a, Operands::MATRIX_A_SIGNED_COMPONENTS_KHR),
            (b, Operands::MATRIX_B_SIGNED_COMPONENTS_KHR),
            (c, Operands::MATRIX_C_SIGNED_COMPONENTS_KHR),
            (result, Operands::MATRIX_RESULT_SIGNED_COMPONENTS_KHR),
        ];
        Some(MatrixShape {
            sizes: [a.sides[0], b.sides[1], a.sides[1]],
            types: signs.map(|(matrix, signed)| matrix.component(module, flags.contains(signed))),
            saturates: flags.contains(Operands::SATURATING_ACCUMULATION_KHR),
        })
    };
    let mut products =
        module.functions.iter().filter(|inst| inst.op == Op::CooperativeMatrixMulAddKHR).filter_map(shape);
    if let Some(product) = products.find(|product| !shapes.contains(product)) {
        return Some(format!("a product of cooperative matrices of the shape {product}"));
    }
    let mut matrices = matrices.into_iter().filter_map(|ty| Matrix::of(module, ty));
    let matrix = matrices.find(|matrix| !shapes.iter().any(|shape| matrix.is_in(module, shape)))?;
    let (Matrix { sides: [rows, columns], usage, .. }, is_signed) =
        (matrix, module.global(matrix.component).1.get(2) == Some(&1));
    Some(format!(
        "a cooperative matrix of {rows}x{columns} {} for the use {usage:?}",
        matrix.component(module, is_signed)
    ))
}

pub fn check_subgroups(adapter: &Adapter, module: &Editor, invocations: u32) -> Result<()> {
    let lanes = adapter.v11.subgroup_size;
    if invocations.is_multiple_of(lanes) || module.all(Op::TypeCooperativeMatrixKHR).is_empty() {
        return Ok(());
    }
    Err(refused(format!(
        "cooperative matrices need full subgroups of {lanes}, and the workgroup has {invocations} invocations"
    )))
}
