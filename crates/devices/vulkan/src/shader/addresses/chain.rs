//! Access chains and conversions, as arithmetic on bus addresses.

use gpufs_device::Result;
use gpufs_spirv::edit::Inst;
use gpufs_spirv::{Id, Scalar, Type};
use spirv::{Decoration, Op};

use super::wide::{self, Wide};
use super::{Pass, refused, unsupported};

/// The high word of a pointer whose index has left its array. The bus ends far below.
const ASTRAY: u32 = 3 << 30;
/// No buffer reaches so far, in units of 4 GiB.
const FAR: u32 = 1 << 24;

/// What the struct members around a place say of it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    matrix_stride: Option<u32>,
    pub is_row_major: bool,
    /// Whether it is `Coherent`, and whether `Volatile`.
    pub sharing: [bool; 2],
    /// Whether an index that is not constant led to it. As on `cpu`, the first of those may pass its array's length.
    pub is_indexed: bool,
}

fn lacks(decoration: Decoration) -> gpufs_device::Error {
    refused(gpufs_spirv::Error::invalid(format!("it reaches into a block that lacks the {decoration:?} decoration")))
}

impl Pass<'_> {
    pub(super) fn layout(&self, pointer: Id) -> Layout {
        self.layouts.get(&pointer).copied().unwrap_or_default()
    }

    /// The offset and the layout of a struct's member.
    pub(super) fn member(&self, whole: Id, index: u32, outer: Layout) -> Result<(u32, Layout)> {
        let decoration = |decoration| self.program.annotations().member(whole, index, decoration);
        let mut inner = self.ty(whole)?.part(index.into()).unwrap_or_default();
        while let &Type::Array { element, .. } = self.ty(inner)? {
            inner = element;
        }
        let [is_coherent, is_volatile] =
            [Decoration::Coherent, Decoration::Volatile].map(|it| decoration(it).is_some());
        let layout = Layout {
            matrix_stride: decoration(Decoration::MatrixStride),
            is_row_major: decoration(Decoration::RowMajor).is_some() && matches!(self.ty(inner)?, Type::Matrix { .. }),
            sharing: [outer.sharing[0] || is_coherent, outer.sharing[1] || is_volatile],
            ..outer
        };
        Ok((decoration(Decoration::Offset).ok_or_else(|| lacks(Decoration::Offset))?, layout))
    }

    /// Between the parts of an array, a matrix or a vector.
    pub(super) fn stride(&self, whole: Id, layout: Layout) -> Result<u32> {
        let between_vectors = layout.matrix_stride.ok_or_else(|| lacks(Decoration::MatrixStride));
        match (self.ty(whole)?, layout.is_row_major) {
            (Type::Matrix { .. }, false) | (Type::Vector { .. }, true) => between_vectors,
            (&Type::Matrix { column, .. }, true) => self.stride(column, Layout::default()),
            (&Type::Vector { element, .. }, false) => self.size(element),
            _ => self
                .program
                .annotations()
                .get(whole, Decoration::ArrayStride)
                .ok_or_else(|| lacks(Decoration::ArrayStride)),
        }
    }

    /// Of a number, an address or a vector.
    pub(super) fn size(&self, ty: Id) -> Result<u32> {
        match *self.ty(ty)? {
            Type::Scalar(scalar) if scalar != Scalar::Bool => Ok(scalar.size() as u32),
            Type::Vector { element, len } => Ok(self.size(element)? * len),
            ref other if other.is_address() => Ok(8),
            _ => Err(unsupported("a buffer device address of something that has no size in a buffer")),
        }
    }

    pub(super) fn chain(&mut self, inst: &Inst) -> Result<()> {
        let (base, mut indices) = (inst.word(2), inst.rest(3));
        let (mut ty, mut layout) = (self.target(base).unwrap_or_default(), self.layout(base));
        let (mut address, mut offset, mut inside) = (wide::halves(self.code, base), 0u64, None);
        if let (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, [element, rest @ ..]) = (inst.op, indices) {
            indices = rest;
            if self.constant(*element) != Some(0) {
                let stride = self.program.annotations().get(self.types[&base], Decoration::ArrayStride);
                let stride = stride.map_or_else(|| self.size(ty).map_err(|_| lacks(Decoration::ArrayStride)), Ok)?;
                let (steps, stride) = (self.widen(*element, true), self.code.constant(stride));
                let distance = wide::scale(self.code, steps, stride);
                (address, layout.is_indexed) = (wide::add(self.code, address, distance), self.bits(*element) == 32);
            }
        }
        for &index in indices {
            let (whole, constant) = (self.ty(ty)?, self.constant(index));
            let Some(part) = whole.part(constant.unwrap_or(0)) else { break };
            if let Type::Struct(_) = whole {
                let (start, inner) = self.member(ty, constant.unwrap_or(0) as u32, layout)?;
                (offset, layout) = (offset.wrapping_add(start.into()), inner);
            } else if let Some(known) = constant.filter(|&known| known < whole.parts().unwrap_or(1 << 31)) {
                offset = offset.wrapping_add(known.wrapping_mul(self.stride(ty, layout)?.into()));
            } else {
                let len = whole.parts().filter(|_| layout.is_indexed || constant.is_some());
                let (distance, is_inside) = self.element(index, self.stride(ty, layout)?, len);
                (address, inside) = (wide::add(self.code, address, distance), self.code.both(inside, is_inside));
                layout.is_indexed = true;
            }
            ty = part;
        }
        if offset != 0 {
            let offset = wide::constant(self.code, offset);
            address = wide::add(self.code, address, offset);
        }
        if let Some(inside) = inside {
            let astray = self.code.constant(ASTRAY);
            address[1] = self.code.number(Op::Select, &[inside, address[1], astray]);
        }
        self.layouts.insert(inst.word(1), layout);
        self.code.statement(Op::CompositeConstruct, &[inst.word(0), inst.word(1), address[0], address[1]]);
        Ok(())
    }

    /// The distance to an element, and whether its index is below `len` and too small to wrap around.
    fn element(&mut self, index: Id, stride: u32, len: Option<u64>) -> (Wide, Option<Id>) {
        let (halves, is_wide) = (self.widen(index, false), self.bits(index) == 64);
        let len = len.and_then(|len| u32::try_from(len).ok());
        let far = if len.is_some() { 1 } else { (FAR / stride.max(1)).max(1) };
        let [is_below, is_near] = [(halves[0], len), (halves[1], is_wide.then_some(far))].map(|(half, end)| {
            let end = self.code.constant(end?);
            Some(self.code.test(Op::ULessThan, &[half, end]))
        });
        let stride = self.code.constant(stride);
        (wide::scale(self.code, halves, stride), self.code.both(is_below, is_near))
    }

    fn constant(&self, id: Id) -> Option<u64> {
        match self.code.global(id) {
            (Op::Constant, &[_, _, low]) => Some(low.into()),
            (Op::Constant, &[_, _, low, high]) => Some(u64::from(high) << 32 | u64::from(low)),
            (op, _) => (op == Op::ConstantNull).then_some(0),
        }
    }

    /// Of an integer.
    fn bits(&self, value: Id) -> u64 {
        if let Some(Type::Scalar(scalar)) = self.type_of(value) { 8 * scalar.size() } else { 32 }
    }

    /// An integer of any width. Unless it `is_step`, one of 32 bits counts as unsigned, as an index does on `cpu`.
    pub(super) fn widen(&mut self, value: Id, is_step: bool) -> Wide {
        let is_signed = matches!(self.type_of(value), Some(Type::Scalar(Scalar::Signed { .. })));
        let low = match self.bits(value) {
            64 => {
                let pair = self.code.uvec(2);
                let pair = self.code.value(Op::Bitcast, pair, &[value]);
                return wide::halves(self.code, pair);
            }
            32 if is_signed => self.code.number(Op::Bitcast, &[value]),
            32 => value,
            _ => self.code.number(if is_signed || is_step { Op::SConvert } else { Op::UConvert }, &[value]),
        };
        let [zero, sign] = [0, 31].map(|value| self.code.constant(value));
        [low, if is_step { self.code.number(Op::ShiftRightArithmetic, &[low, sign]) } else { zero }]
    }

    /// From an address, to one, or both.
    pub(super) fn convert(&mut self, inst: Inst) {
        let (ty, result, value) = (inst.word(0), inst.word(1), inst.word(2));
        let from = self.types.get(&value).copied().map(|from| self.plain(from));
        if inst.op == Op::CopyObject {
            self.layouts.insert(result, self.layout(value));
        }
        let (op, operands) = match inst.op {
            _ if from == Some(ty) => (Op::CopyObject, vec![value]),
            Op::ConvertUToPtr if self.bits(value) < 64 => {
                let op = if self.bits(value) == 32 { Op::Bitcast } else { Op::UConvert };
                let low = if from == Some(self.code.uint()) { value } else { self.code.number(op, &[value]) };
                (Op::CompositeConstruct, vec![low, self.code.constant(0)])
            }
            Op::ConvertPtrToU if ty == self.code.uint() => (Op::CompositeExtract, vec![value, 0]),
            Op::ConvertPtrToU if self.bits(result) < 64 => {
                let op = if self.bits(result) == 32 { Op::Bitcast } else { Op::SConvert };
                (op, vec![self.code.number(Op::CompositeExtract, &[value, 0])])
            }
            _ => (Op::Bitcast, vec![value]),
        };
        self.code.statement(op, &[&[ty, result], &operands[..]].concat());
    }

    /// Before SPIR-V 1.4, a vector takes a condition for each component.
    pub(super) fn select(&mut self, mut inst: Inst) {
        let bool = self.code.bool();
        let conditions = self.code.ty(Op::TypeVector, &[bool, 2]);
        if let Some(condition) = inst.words.get_mut(2) {
            *condition = self.code.value(Op::CompositeConstruct, conditions, &[*condition; 2]);
        }
        self.code.push(inst);
    }

    /// `OpPtrEqual` and `OpPtrNotEqual`.
    pub(super) fn compare(&mut self, inst: &Inst) {
        let (each, both) = if inst.op == Op::PtrEqual { (Op::IEqual, Op::All) } else { (Op::INotEqual, Op::Any) };
        let results = self.code.ty(Op::TypeVector, &[inst.word(0), 2]);
        let results = self.code.value(each, results, inst.rest(2));
        self.code.statement(both, &[inst.word(0), inst.word(1), results]);
    }
}
