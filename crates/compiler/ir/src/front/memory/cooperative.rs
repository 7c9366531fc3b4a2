//! Loads and stores of cooperative matrices. Each lane reads or writes its own components, and each of those may be stray.

use gpufs_spirv::{Instruction, Scalar, Type as Declared};
use spirv::{CooperativeMatrixLayout as Layout, StorageClass};

use super::pointer::Pointer;
use crate::front::lowerer::Lowerer;
use crate::front::ops::{Spread, lane};
use crate::front::{Result, unsupported};
use crate::ir::{Arm, Binary, Compare, Convert, If, Remark, Stmt, Term, Type};

/// Vulkan wants a matrix's pointer and stride aligned to one of its rows or columns, or to this if that is less.
const MAX_ALIGNMENT: u32 = 16;

impl Lowerer<'_> {
    pub fn load_matrix(&mut self, inst: &Instruction) -> Result<()> {
        let (spread, start) = (self.spread(inst.word(0)?)?, self.source(inst.word(2)?, inst.rest(5))?);
        let places = self.component_pointers(inst, 3, spread, &start)?;
        let scalars = self.without_robust_access(|this| {
            places.iter().map(|place| Ok(this.load(place)?[0])).collect::<Result<Vec<_>>>()
        })?;
        self.define(inst, scalars)
    }

    pub fn store_matrix(&mut self, inst: &Instruction) -> Result<()> {
        let (spread, start) = (self.spread_of(inst, 1)?, self.pointer(inst.word(0)?)?);
        let (scalars, places) = (self.operand(inst, 1)?, self.component_pointers(inst, 2, spread, &start)?);
        let store = |this: &mut Self| {
            this.without_robust_access(|this| {
                places.iter().zip(&*scalars).try_for_each(|(place, &x)| this.store(place, &[x]))
            })
        };
        let lanes = self.kernel.subgroup_size;
        if spread.components() >= lanes {
            return store(self);
        }
        let b = &mut self.builder();
        let (lane, holders) = (lane(b, lanes), b.u32(spread.components()));
        let (condition, mut then) = (b.compare(Compare::ULt, lane, holders), Arm::default());
        self.appending_to(&mut then.body, store)?;
        self.emit(Stmt::If(If { condition, then, otherwise: Arm::default(), results: Vec::new() }));
        Ok(())
    }

    /// Vulkan has a feature of its own for robust access to matrices, which many GPUs lack.
    fn without_robust_access<T>(&mut self, access: impl FnOnce(&mut Self) -> T) -> T {
        self.remark(Remark::Robust(false));
        let result = access(self);
        self.remark(Remark::Robust(true));
        result
    }

    /// Where each of a lane's scalars lies. The layout is at word `at`. The stride follows it, and counts what `start`
    /// points to, which need not be a component.
    fn component_pointers(
        &mut self,
        inst: &Instruction,
        at: usize,
        spread: Spread,
        start: &Pointer,
    ) -> Result<Vec<Pointer>> {
        let ty = self.program.ty(start.pointee())?;
        let scalar = if let Declared::Vector { element, .. } = ty { self.program.ty(*element)? } else { ty };
        if !matches!(scalar, Declared::Scalar(number) if *number != Scalar::Bool)
            || !(start.is_in_buffer() || start.class == StorageClass::Workgroup)
        {
            return Err(self.invalid("is not given a pointer to numbers in a buffer or in workgroup memory"));
        }
        let [line, along] = match u32::try_from(self.literal(inst, at)?).ok().and_then(Layout::from_u32) {
            Some(Layout::RowMajorKHR) => [0, 1],
            Some(Layout::ColumnMajorKHR) => [1, 0],
            _ => return Err(unsupported("a cooperative matrix that is laid out neither by rows nor by columns")),
        };
        let (unit, size) = (self.shapes.get(start.pointee())?.bytes as u32, spread.component.bytes());
        let stride = self.index(inst.word(at + 1)?)?;
        let stride = self.builder().convert(Convert::ZeroExtend, Type::I64, stride);
        if self.options.remarks {
            let place = vec![self.byte_offset(start), self.builder().binary_with(Binary::Mul, stride, unit.into())];
            let line_bytes = [spread.matrix.rows, spread.matrix.columns][along] * size;
            self.remark(Remark::Matrix { place, alignment: line_bytes.min(MAX_ALIGNMENT) });
        }
        let mut start = start.clone();
        start.place.ty = spread.matrix.component;
        // A term must be a multiple of what is accessed, and a sum of bytes need not be.
        let in_bytes = !unit.is_multiple_of(size);
        if in_bytes {
            start.bytes = Some(self.byte_offset(&start));
            (start.place.offset, start.terms) = (0, Vec::new());
        }
        self.spend(4 * spread.scalars() as usize)?;
        let b = &mut self.builder();
        let first = spread.first(b);
        let first_line = b.convert(Convert::ZeroExtend, Type::I64, first[line]);
        start.terms.push(Term { index: first[along], stride: size, count: None });
        let place = |step: [u32; 2]| {
            let mut pointer = start.at(start.place.advanced((step[along] * size).into()));
            let line = b.binary_with(Binary::Add, first_line, step[line].into());
            let index = b.binary(Binary::Mul, line, stride);
            match pointer.bytes.as_mut().filter(|_| in_bytes) {
                Some(bytes) => {
                    let distance = b.binary_with(Binary::Mul, index, unit.into());
                    *bytes = b.binary(Binary::Add, *bytes, distance);
                }
                None => pointer.terms.push(Term { index, stride: unit, count: None }),
            }
            pointer
        };
        Ok(spread.steps().map(place).collect())
    }
}
