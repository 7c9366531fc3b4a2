//! Where texels lie, and their loads and stores. Out of bounds, a load gives zeroes and a store does nothing.

use gpufs_texture::{Dimension, MAX_LEVELS};

use super::handle::Bound;
use super::{Texel, codec};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::geometry::{EXTENT, FIRST_TEXEL, ROW_BYTES};
use crate::ir::{Address, Atomic, Binary, Builder, Compare, MemoryId, Op, Remark, Space, Stmt, Term, Type, Value};

/// One level of an image. One that the image lacks has no width.
#[derive(Clone, Copy)]
pub struct Level {
    first_texel: Value,
    pub extent: [Value; 3],
}

impl Bound {
    /// Whether a texel's x, y and z can be other than 0.
    fn spans(&self) -> [bool; 3] {
        [true, self.ty.axes() > 1, self.ty.has_layers() || self.ty.dimension == Dimension::Three]
    }

    /// Of a texel's first word. Neighbours along x are next to each other, which the code generator sees.
    pub fn address(&self, b: &mut Builder, level: &Level, at: [Value; 3]) -> Address {
        let mut row = b.u32(0);
        for axis in [2, 1].into_iter().filter(|&axis| self.spans()[axis] || self.spans()[2]) {
            row = b.binary(Binary::Add, row, at[axis]);
            row = b.binary(Binary::Mul, row, level.extent[axis - 1]);
        }
        let start = b.binary(Binary::Add, row, level.first_texel);
        let index = b.binary(Binary::Add, start, at[0]);
        Address {
            memory: self.memory,
            offset: 0,
            terms: vec![Term { index, stride: self.format.bytes(), count: None }],
        }
    }

    fn contains(&self, b: &mut Builder, level: &Level, at: [Value; 3]) -> Value {
        let first = b.compare(Compare::ULt, at[0], level.extent[0]);
        [1, 2].into_iter().filter(|&axis| self.spans()[axis]).fold(first, |so_far, axis| {
            let is_below = b.compare(Compare::ULt, at[axis], level.extent[axis]);
            b.binary(Binary::And, so_far, is_below)
        })
    }
}

impl Lowerer<'_> {
    fn geometry_memory(&mut self) -> MemoryId {
        let memory = self.handles.geometry.unwrap_or_else(|| self.add_memory("geometry".into(), Space::Push));
        *self.handles.geometry.insert(memory)
    }

    /// The word at an offset in the geometry.
    pub(super) fn geometry_word(&mut self, ty: Type, offset: u64) -> Result<Value> {
        if let Some(&word) = self.handles.words.get(&offset) {
            return Ok(word);
        }
        let (memory, start) = (self.geometry_memory(), self.kernel.geometry_start);
        let load = Op::Load(Address { memory, offset: start + offset, terms: Vec::new() });
        let word = self.in_prologue(|this| Ok(this.builder().define(ty, load)))?;
        Ok(*self.handles.words.entry(offset).or_insert(word))
    }

    pub(super) fn level(&mut self, image: &Bound, level: Value) -> Result<Level> {
        let is_first = self.kernel.values.as_constant(level) == Some(0);
        let mut word = |offset: u64| {
            let offset = image.header + u64::from(ROW_BYTES) + offset;
            if is_first || !image.has_levels {
                return self.geometry_word(Type::I32, offset);
            }
            let (memory, offset) = (self.geometry_memory(), self.kernel.geometry_start + offset);
            let b = &mut self.builder();
            let index = b.binary_with(Binary::UMin, level, MAX_LEVELS.into());
            let terms = vec![Term { index, stride: ROW_BYTES, count: None }];
            Ok(b.define(Type::I32, Op::Load(Address { memory, offset, terms })))
        };
        let (first_texel, mut extent) = (word(FIRST_TEXEL)?, [word(EXTENT)?, word(EXTENT + 4)?, word(EXTENT + 8)?]);
        if !is_first && !image.has_levels {
            let b = &mut self.builder();
            let zero = b.u32(0);
            let is_first = b.compare(Compare::Eq, level, zero);
            extent[0] = b.select(is_first, extent[0], zero);
        }
        Ok(Level { first_texel, extent })
    }

    /// An address that is stray if the texel is out of bounds. Where the lanes are a row, scalars can tell that it is not.
    pub(super) fn guarded_address(&mut self, image: &Bound, texel: Texel) -> Result<Address> {
        let level = self.level(image, texel.level)?;
        let b = &mut self.builder();
        let (mut address, is_inside) = (image.address(b, &level, texel.at), image.contains(b, &level, texel.at));
        let past_any = b.u32(u32::MAX);
        address.terms[0].index = b.select(is_inside, address.terms[0].index, past_any);
        self.remark(Remark::Texel([&texel.at[..], &[texel.level]].concat()));
        Ok(address)
    }

    pub(super) fn load_words(&mut self, image: &Bound, address: &Address) -> Vec<Value> {
        let ((ty, count), is_atomic) = (codec::words(image.format), image.is_coherent && !self.options.remarks);
        let load = |word| {
            let address = Address { offset: address.offset + word * u64::from(ty.bytes()), ..address.clone() };
            self.builder().define(ty, if is_atomic { Op::Atomic(Atomic::Load, address) } else { Op::Load(address) })
        };
        (0..count).map(load).collect()
    }

    pub(super) fn claim_image(&mut self, image: &Bound) -> Result<()> {
        if self.claim_for_writing(image.memory) {
            return Ok(());
        }
        Err(self.invalid(format_args!("writes to {}, which is read-only", self.kernel.memory(image.memory).name)))
    }

    pub(super) fn write_texel(&mut self, image: &Bound, texel: Texel, colour: &[Value]) -> Result<()> {
        self.claim_image(image)?;
        let stored = &colour[..colour.len().min(image.format.channels())];
        self.remark(Remark::Output(image.memory, stored.to_vec()));
        let words = codec::encode(&mut self.builder(), image.format, colour);
        let address = self.guarded_address(image, texel)?;
        for (index, &word) in (0..).zip(&words) {
            let offset = index * u64::from(self.kernel.values.ty(word).bytes());
            self.emit(Stmt::Store(Address { offset, ..address.clone() }, word));
        }
        Ok(())
    }
}
