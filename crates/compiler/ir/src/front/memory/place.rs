//! Where the parts of a value lie.

use gpufs_spirv::{Id, Type as Declared};
use spirv::Decoration;

use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::front::shape::stored;
use crate::ir::Type;

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// Not in memory: offsets count scalars.
    Scalars,
    /// As `Shape` has it.
    Natural,
    /// As the decorations have it.
    Explicit,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub ty: Id,
    pub offset: u64,
    pub packing: Packing,
    /// Loads must see what other workgroups write.
    pub coherent: bool,
    /// Of the struct member that this is, or is part of.
    matrix_stride: Option<u32>,
    row_major: bool,
}

impl Place {
    pub fn new(ty: Id, packing: Packing) -> Self {
        Self { ty, offset: 0, packing, coherent: false, matrix_stride: None, row_major: false }
    }

    pub fn advanced(self, offset: u64) -> Self {
        Self { offset: self.offset.wrapping_add(offset), ..self }
    }
}

/// One scalar in memory.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub ty: Type,
    pub offset: u64,
    pub coherent: bool,
}

impl Lowerer<'_> {
    /// The place of a composite's part, which must be in range.
    pub fn part(&mut self, place: Place, index: u64) -> Result<Place> {
        let ty = self.program.ty(place.ty)?;
        if self.shapes.parts(ty).is_some_and(|parts| index >= parts) {
            return Err(self.invalid("has an index out of range"));
        }
        let (Declared::Struct(_), Some(member)) = (ty, ty.part(index)) else {
            let (first, stride) = self.elements(place)?;
            return Ok(first.advanced(index.wrapping_mul(stride)));
        };
        let decoration = |decoration| self.program.annotations().member(place.ty, index as u32, decoration);
        let start = self.shapes.get(place.ty)?.members[index as usize];
        let offset = match place.packing {
            Packing::Scalars => start.scalar,
            Packing::Natural => start.byte,
            Packing::Explicit => decoration(Decoration::Offset).ok_or_else(|| self.lacks("Offset"))?.into(),
        };
        Ok(Place {
            ty: member,
            coherent: place.coherent || decoration(Decoration::Coherent).or(decoration(Decoration::Volatile)).is_some(),
            matrix_stride: decoration(Decoration::MatrixStride),
            row_major: decoration(Decoration::RowMajor).is_some() && self.holds_matrices(member),
            ..place.advanced(offset)
        })
    }

    /// The first element of an array, a matrix or a vector, and the distance to the next.
    pub fn elements(&mut self, place: Place) -> Result<(Place, u64)> {
        let ty = self.program.ty(place.ty)?;
        let element = ty.part(0).ok_or_else(|| self.invalid("indexes what has no parts"))?;
        let shape = self.shapes.get(element)?;
        let matrix_stride = || place.matrix_stride.map(u64::from).ok_or_else(|| self.lacks("MatrixStride"));
        let stride = match (place.packing, ty) {
            (Packing::Scalars, _) => shape.scalars,
            (Packing::Natural, _) => shape.bytes,
            (_, Declared::Array { .. }) => {
                let stride = self.program.annotations().get(place.ty, Decoration::ArrayStride);
                stride.ok_or_else(|| self.lacks("ArrayStride"))?.into()
            }
            (_, Declared::Matrix { .. }) if place.row_major => shape.bytes / shape.scalars,
            (_, Declared::Matrix { .. }) => matrix_stride()?,
            _ if place.row_major => matrix_stride()?,
            _ => shape.bytes,
        };
        Ok((Place { ty: element, ..place }, stride))
    }

    /// Some compilers mark every member of a row-major block, vectors too.
    fn holds_matrices(&self, ty: Id) -> bool {
        match self.program.ty(ty) {
            Ok(Declared::Array { element, .. }) => self.holds_matrices(*element),
            other => matches!(other, Ok(Declared::Matrix { .. })),
        }
    }

    fn lacks(&self, decoration: &str) -> crate::front::Error {
        self.invalid(format_args!("reaches into a block that lacks the {decoration} decoration"))
    }

    /// The scalars of a value in memory, in order.
    pub fn leaves(&mut self, place: Place) -> Result<Vec<Leaf>> {
        let mut leaves = Vec::new();
        self.append_leaves(place, &mut leaves)?;
        Ok(leaves)
    }

    fn append_leaves(&mut self, place: Place, leaves: &mut Vec<Leaf>) -> Result<()> {
        self.spend(4)?;
        let ty = self.program.ty(place.ty)?;
        if let Declared::Array { len: None, .. } = ty {
            return Err(self.invalid("takes the whole of a runtime array"));
        }
        let Some(parts) = ty.parts() else {
            let mut offset = place.offset;
            for &ty in self.shapes.scalar_types(place.ty)?.iter() {
                leaves.push(Leaf { ty, offset, coherent: place.coherent });
                offset = offset.wrapping_add(stored(ty).bytes().into());
            }
            return Ok(());
        };
        (0..parts).try_for_each(|index| self.part(place, index).and_then(|part| self.append_leaves(part, leaves)))
    }

    /// The offset just past the last byte of a value in memory.
    pub fn end(&mut self, place: Place) -> Result<u64> {
        self.spend(1)?;
        let ty = self.program.ty(place.ty)?;
        match (ty, ty.parts()) {
            (Declared::Struct(members), _) => (0..members.len() as u64).try_fold(place.offset, |end, index| {
                let member = self.part(place, index)?;
                Ok(end.max(self.end(member)?))
            }),
            (_, Some(parts @ 1..)) => {
                let (first, stride) = self.elements(place)?;
                Ok(self.end(first)?.saturating_add(stride.saturating_mul(parts - 1)))
            }
            _ => Ok(place.offset.saturating_add(self.shapes.get(place.ty)?.bytes)),
        }
    }
}
