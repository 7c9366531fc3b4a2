//! Images and samplers as values. A handle is an `I32`: the index of its binding in the entry point's.
//!
//! Nearly every handle is a constant by the time that it is used. Any other is tested against each that it may be.

use std::ops::Range;

use gpufs_spirv::{Binding, Global, Id, MAX_ARRAY_BUFFERS, Type as Declared};
use gpufs_texture::{Class, Component, Format, ImageType};
use rustc_hash::FxHashMap;
use spirv::Decoration;

use crate::front::lowerer::{Lowerer, Scalars};
use crate::front::{Result, unsupported};
use crate::geometry;
use crate::ir::{Arm, Binary, Compare, Convert, If, MemoryId, Space, Stmt, Type, Value};

#[derive(Default)]
pub struct Handles {
    /// For each handle that an index picked from an array, that array's bindings.
    arrays: FxHashMap<Value, Range<usize>>,
    /// By binding, with whether it is declared coherent.
    memories: FxHashMap<usize, (MemoryId, bool)>,
    /// The geometry's memory, and its words by their offsets.
    pub(super) geometry: Option<MemoryId>,
    pub(super) words: FxHashMap<u64, Value>,
    pub(super) srgb_table: Option<MemoryId>,
}

/// An image whose binding is known.
#[derive(Clone, Copy)]
pub struct Bound {
    pub binding: usize,
    pub ty: ImageType,
    pub memory: MemoryId,
    pub format: Format,
    pub swizzle: [Component; 4],
    pub has_levels: bool,
    pub is_coherent: bool,
    /// Where its geometry starts.
    pub header: u64,
}

impl Lowerer<'_> {
    /// What a variable of images or samplers holds.
    pub fn handles_in(&mut self, id: Id, global: Global) -> Result<Scalars> {
        let (element, count) = self.program.blocks(&global);
        let scalars = match self.program.ty(element)? {
            Declared::Image(_) | Declared::Sampler => 1,
            Declared::SampledImage(_) => 2,
            Declared::Array { .. } => {
                let name = self.name(id);
                let feature =
                    format!("an array of images or samplers ({name}) that is not one row of 1 to {MAX_ARRAY_BUFFERS}");
                return Err(unsupported(feature));
            }
            _ => {
                return Err(unsupported("a variable in the storage class UniformConstant that is no image or sampler"));
            }
        };
        let (set, binding) = self.program.slot(id)?;
        let first = self.entry.bindings.binary_search_by_key(&(set, binding, 0), Binding::place);
        let first = first.map_err(|_| self.invalid("cannot take an image"))? as u32;
        let handles = (first..first + count.unwrap_or(1)).flat_map(|handle| std::iter::repeat_n(handle, scalars));
        Ok(handles.map(|handle| self.builder().u32(handle)).collect())
    }

    /// One of the `count` elements of such a variable. Past its end, the handle is that of no binding.
    pub fn pick_handle(&mut self, all: &[Value], count: u64, index: Value) -> Result<Scalars> {
        let first = all.first().and_then(|&first| self.kernel.values.as_constant(first));
        let first = first.ok_or_else(|| self.wrong_type())?;
        let b = &mut self.builder();
        let (len, none) = (b.constant(b.ty(index), count), b.u32(u32::MAX));
        let (is_inside, index) = (b.compare(Compare::ULt, index, len), b.convert(Convert::Truncate, Type::I32, index));
        let handle = b.binary_with(Binary::Add, index, first);
        let handle = b.select(is_inside, handle, none);
        self.handles.arrays.insert(handle, first as usize..(first + count) as usize);
        Ok(vec![handle; all.len() / count as usize].into())
    }

    /// Runs `access` for the binding that a handle is, if that `suits`. With none, the results are zeroes.
    pub(super) fn in_each_binding(
        &mut self,
        handle: Value,
        suits: impl Fn(&Binding) -> bool,
        results: &[Type],
        access: impl Fn(&mut Self, usize) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let (bindings, known) = (&self.entry.bindings, self.kernel.values.as_constant(handle));
        let possible = known.map(|known| known as usize..known as usize + 1);
        let possible = possible.or_else(|| self.handles.arrays.get(&handle).cloned()).unwrap_or(0..bindings.len());
        self.spend(possible.len())?;
        let mut values = Vec::from_iter(results.iter().map(|&ty| self.kernel.values.constant(ty, 0)));
        for binding in possible.filter(|&binding| bindings.get(binding).is_some_and(&suits)) {
            if known.is_some() {
                return access(self, binding);
            }
            self.spend(1)?;
            let wanted = self.builder().u32(binding as u32);
            let condition = self.builder().compare(Compare::Eq, handle, wanted);
            values = self.either(condition, |this| access(this, binding), |_| Ok(values))?;
        }
        Ok(values)
    }

    /// The same, for an image of this type.
    pub(super) fn in_each_image(
        &mut self,
        ty: ImageType,
        handle: Value,
        results: &[Type],
        access: impl Fn(&mut Self, Bound) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        // Variables of several types may share a binding, as long as the texels suit them all.
        let kind = |ty: ImageType| (ty.class == Class::Float, ty.is_storage);
        let is_known = self.kernel.values.as_constant(handle).is_some() || self.handles.arrays.contains_key(&handle);
        let suits = |used: &Binding| {
            used.kind.image().is_some_and(|own| kind(own) == kind(ty) && (is_known || own.dimension == ty.dimension))
        };
        self.in_each_binding(handle, suits, results, |this, binding| {
            let image = this.descriptors[binding].image.ok_or_else(|| this.invalid("is given no image"))?;
            let (memory, is_coherent) = this.image_memory(binding);
            let header = geometry::header(this.descriptors, binding);
            let (format, swizzle, has_levels) = (image.texture.format, image.swizzle, image.levels > 1);
            access(this, Bound { binding, ty, memory, format, swizzle, has_levels, is_coherent, header })
        })
    }

    fn image_memory(&mut self, binding: usize) -> (MemoryId, bool) {
        if let Some(&known) = self.handles.memories.get(&binding) {
            return known;
        }
        let (program, used) = (self.program, &self.entry.bindings[binding]);
        let mut variables = program.globals().filter(|&(id, _)| program.slot(id) == Ok((used.set, used.binding)));
        let kinds = [Decoration::Coherent, Decoration::Volatile];
        let is_coherent = variables.any(|(id, _)| kinds.into_iter().any(|kind| program.annotations().has(id, kind)));
        let name = used.block.name().unwrap_or("%image").into();
        let memory = self.add_memory(name, Space::Buffer { index: binding as u32, writable: false });
        *self.handles.memories.entry(binding).or_insert((memory, is_coherent))
    }

    /// An `If`, whose arms give values of the same types.
    pub(super) fn either(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<Vec<Value>>,
        otherwise: impl FnOnce(&mut Self) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let (mut first, mut second) = (Arm::default(), Arm::default());
        first.yields = self.appending_to(&mut first.body, then)?;
        second.yields = self.appending_to(&mut second.body, otherwise)?;
        let values = &mut self.kernel.values;
        let results = Vec::from_iter(first.yields.iter().map(|&value| values.fresh(values.ty(value))));
        self.emit(Stmt::If(If { condition, then: first, otherwise: second, results: results.clone() }));
        Ok(results)
    }
}
