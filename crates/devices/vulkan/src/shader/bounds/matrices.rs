//! Cooperative matrices. One that does not lie wholly in its array is read as zeroes, and is not written. The test is
//! the same in all lanes of a subgroup, as the pointer and the stride are.

use gpufs_device::Result;
use gpufs_spirv::edit::Inst;
use gpufs_spirv::{CooperativeMatrix, Id, Type};
use spirv::{Capability, CooperativeMatrixLayout, Decoration, Op, Scope, StorageClass};

use super::{Bounds, Pass};
use crate::shader::{declare, refused};

/// One index of the way from a variable to a matrix.
#[derive(Clone, Copy)]
struct Step {
    whole: Id,
    index: Id,
    max: u32,
}

/// What a matrix takes up: `lines` rows or columns of `width` units, which start `stride` units apart.
#[derive(Clone, Copy)]
struct Extent {
    lines: u32,
    width: u32,
    stride: Id,
}

/// A `uint`.
#[derive(Clone, Copy)]
enum Number {
    Known(u32),
    Value(Id),
}

fn unsupported(what: &str) -> gpufs_device::Error {
    refused(gpufs_spirv::Error::Unsupported(format!("a cooperative matrix {what}, on vulkan")))
}

impl Pass<'_> {
    /// The index of a lane's component, or 0 if it has none such. Only the driver knows how many it has.
    pub(super) fn keep_in_matrix(&mut self, bounds: &mut Bounds, matrix: Id, index: Id) -> Id {
        let len = self.code.number(Op::CooperativeMatrixLengthKHR, &[matrix]);
        self.keep_below_value(bounds, index, len)
    }

    pub(super) fn matrix_access(&mut self, inst: &Inst) -> Result<()> {
        let mut inst = inst.clone();
        let is_load = inst.op == Op::CooperativeMatrixLoadKHR;
        let (pointer, at) = if is_load { (inst.word(2), 3) } else { (inst.word(0), 2) };
        let (Some(&Type::CooperativeMatrix(matrix)), Some((class, pointee))) =
            (self.type_of(inst.word(1)), self.pointee(pointer))
        else {
            return Err(refused(gpufs_spirv::Error::invalid(format!(
                "Op{:?} has an operand of the wrong type",
                inst.op
            ))));
        };
        let is_robust = self.adapter.features.matrices.cooperative_matrix_robust_buffer_access == ash::vk::TRUE;
        let mut inside = self.bounds(pointer).inside;
        // Mesa's lavapipe crashes on a stride of another width.
        let has_other_width =
            |stride: &&mut Id| matches!(self.type_of(**stride), Some(Type::Scalar(it)) if it.size() != 4);
        if let Some(stride) = inst.words.get_mut(at + 1).filter(has_other_width) {
            *stride = self.unsigned(*stride);
        }
        // `addresses` has checked what lies behind one of those.
        if !(is_robust && class == StorageClass::StorageBuffer || class == StorageClass::PhysicalStorageBuffer) {
            let unit = self.bytes_of(pointee).ok_or_else(|| unsupported("in an array of other than numbers"))?;
            if let Some(stride) = inst.words.get_mut(at + 1) {
                *stride = self.agreed(*stride);
            }
            let extent = self.extent(matrix, unit, inst.word(at), inst.word(at + 1))?;
            let (variable, steps) = self.way_to(pointer).ok_or_else(|| unsupported("behind a variable pointer"))?;
            let fits = match class {
                StorageClass::Workgroup => self.fits_workgroup(&steps, unit, extent)?,
                StorageClass::StorageBuffer => self.fits_buffer(variable, &steps, unit, extent)?,
                _ => return Err(unsupported(&format!("in the storage class {class:?}"))),
            };
            inside = self.code.both(inside, fits);
        }
        match inside {
            Some(inside) if is_load => {
                let (ty, zeroes) = (inst.word(0), self.code.null(inst.word(0)));
                self.code.either([ty, inst.word(1)], inside, |code| code.value(inst.op, ty, inst.rest(2)), zeroes);
            }
            _ => self.code.when(inside, |code| code.push(inst.clone())),
        }
        Ok(())
    }

    /// The first lane's stride. If lanes had their own, a GPU could join one's pointer to another's stride.
    fn agreed(&mut self, stride: Id) -> Id {
        if self.constants.contains_key(&stride) || !declare(self.adapter, self.code, Capability::GroupNonUniformBallot)
        {
            return stride;
        }
        let (subgroup, stride) = (self.code.constant(Scope::Subgroup as u32), self.unsigned(stride));
        self.code.number(Op::GroupNonUniformBroadcastFirst, &[subgroup, stride])
    }

    /// Of a number or a vector.
    fn bytes_of(&self, ty: Id) -> Option<u32> {
        match *self.program.ty(ty).ok()? {
            Type::Scalar(scalar) => Some(scalar.size() as u32),
            Type::Vector { element, len } => Some(self.bytes_of(element)? * len),
            _ => None,
        }
    }

    fn extent(&mut self, matrix: CooperativeMatrix, unit: u32, layout: Id, stride: Id) -> Result<Extent> {
        let (lines, along) =
            match self.constants.get(&layout).and_then(|&bits| CooperativeMatrixLayout::from_u32(bits as u32)) {
                Some(CooperativeMatrixLayout::RowMajorKHR) => (matrix.rows, matrix.columns),
                Some(CooperativeMatrixLayout::ColumnMajorKHR) => (matrix.columns, matrix.rows),
                _ => return Err(unsupported("that is laid out neither by rows nor by columns")),
            };
        let size = self.bytes_of(matrix.component).unwrap_or(8);
        Ok(Extent { lines, width: (along * size).div_ceil(unit), stride })
    }

    /// The variable that a pointer comes from, if access chains alone lead there.
    fn way_to(&self, mut pointer: Id) -> Option<(Id, Vec<Step>)> {
        let mut indices = Vec::new();
        // A module that has passed the front end may still have a cycle, where it never runs.
        for _ in 0..=self.chains.len() {
            let Some(chain) = self.chains.get(&pointer) else { break };
            matches!(chain.op, Op::AccessChain | Op::CopyObject).then_some(())?;
            indices.extend(chain.rest(3).iter().rev().map(|&index| (pointer, index)));
            pointer = chain.word(2);
        }
        let mut ty = self.program.global(pointer)?.ok()?.pointee;
        let step = |&(chain, index): &(Id, Id)| {
            let constant = self.constants.get(&index).map(|&bits| u32::try_from(bits).unwrap_or(u32::MAX));
            let max = constant.or_else(|| self.maxima.get(&(chain, index)).copied()).unwrap_or(u32::MAX);
            let part = self.program.ty(ty).ok()?.part(constant.unwrap_or(0).into())?;
            Some(Step { whole: std::mem::replace(&mut ty, part), index, max })
        };
        Some((pointer, indices.iter().rev().map(step).collect::<Option<_>>()?))
    }

    /// `None` if it always does. Arrays of arrays count as one long array, as they do on `cpu`.
    fn fits_workgroup(&mut self, steps: &[Step], unit: u32, extent: Extent) -> Result<Option<Id>> {
        let (mut len, mut max, mut rows) = (1u32, 0u32, Vec::new());
        for step in steps.iter().rev() {
            let Ok(&Type::Array { len: Some(count), .. }) = self.program.ty(step.whole) else { break };
            // A driver may take a vector of three for one of four.
            let stride = self.program.annotations().get(step.whole, Decoration::ArrayStride);
            if stride.is_some_and(|stride| u64::from(stride) < u64::from(len) * u64::from(unit.next_power_of_two())) {
                return Err(unsupported("in an array whose elements overlap"));
            }
            rows.push((step.index, len));
            max = max.saturating_add(step.max.saturating_mul(len));
            // The front end has limited workgroup memory, but only that which is used where it can run.
            len = u32::try_from(count)
                .ok()
                .and_then(|count| count.checked_mul(len))
                .ok_or_else(|| unsupported("in so large an array"))?;
        }
        let starts = self.starts(Number::Known(len), extent);
        if matches!(starts, Number::Known(starts) if max < starts) {
            return Ok(None);
        }
        // Each index is below its array's length, or the pointer is known to be out of bounds.
        let index = self.sum_of_products(&rows);
        let starts = self.id_of(starts);
        Ok(Some(self.code.test(Op::ULessThan, &[index, starts])))
    }

    /// Whether its last byte is in the binding, whichever arrays it passes on the way.
    fn fits_buffer(&mut self, variable: Id, steps: &[Step], unit: u32, extent: Extent) -> Result<Option<Id>> {
        let global = self.program.global(variable).and_then(|global| global.ok()).expect("the way starts at it");
        let (block, count) = self.program.blocks(&global);
        let (picks, steps) = steps.split_at(usize::from(count.is_some()).min(steps.len()));
        let (element, outer) = steps.split_last().ok_or_else(|| unsupported("that is in no array"))?;
        let stride = self.array_stride(element.whole).ok_or_else(|| unsupported("that is in no array"))?;
        if stride < unit.next_power_of_two() {
            return Err(unsupported("in an array whose elements overlap"));
        }
        let pick = picks.first().map(|pick| pick.index);
        let (len, is_reached) = match (outer, self.program.ty(element.whole)) {
            ([member], Ok(Type::Array { len: None, .. })) => {
                (self.array_length(variable, block, pick, member.max), None)
            }
            _ => {
                let bytes = self.binding_bytes(variable, count.zip(pick));
                let (bytes, is_reached) = self.bytes_past(bytes, outer)?;
                let stride = self.code.constant(stride);
                (self.code.number(Op::UDiv, &[bytes, stride]), is_reached)
            }
        };
        let starts = self.starts(Number::Value(len), extent);
        let (index, starts) = (self.unsigned(element.index), self.id_of(starts));
        let fits = self.code.test(Op::ULessThan, &[index, starts]);
        Ok(self.code.both(is_reached, Some(fits)))
    }

    fn array_stride(&self, ty: Id) -> Option<u32> {
        let is_array = matches!(self.program.ty(ty), Ok(Type::Array { .. }));
        self.program.annotations().get(ty, Decoration::ArrayStride).filter(|&stride| is_array && stride > 0)
    }

    /// `pick` is the index into an array of buffers.
    fn array_length(&mut self, variable: Id, block: Id, pick: Option<Id>, member: u32) -> Id {
        let buffer = pick.map_or(variable, |pick| {
            let pointer = self.code.pointer(StorageClass::StorageBuffer, block);
            self.code.value(Op::AccessChain, pointer, &[variable, pick])
        });
        self.code.number(Op::ArrayLength, &[buffer, member])
    }

    /// Only a runtime array tells a binding's size, so this declares the binding again, as one of words. `pick` is the
    /// length of an array of buffers, and an index into it.
    fn binding_bytes(&mut self, variable: Id, pick: Option<(u32, Id)>) -> Id {
        let code = &mut *self.code;
        let (words, block) = *self.as_words.entry(variable).or_insert_with(|| {
            let uint = code.uint();
            let array = code.new_type(Op::TypeRuntimeArray, &[uint]);
            code.decorate(array, Decoration::ArrayStride, Some(4));
            let block = code.block(&[array]);
            let whole = pick.map_or(block, |(count, _)| {
                let count = code.constant(count);
                code.new_type(Op::TypeArray, &[block, count])
            });
            let words = code.variable(StorageClass::StorageBuffer, whole);
            code.annotations.copy((variable, None), (words, None));
            (words, block)
        });
        let (len, four) = (self.array_length(words, block, pick.map(|pick| pick.1), 0), self.code.constant(4));
        self.code.number(Op::IMul, &[len, four])
    }

    /// How many of `bytes` lie past the place that the steps lead to, and whether that place is among them.
    fn bytes_past(&mut self, mut bytes: Id, steps: &[Step]) -> Result<(Id, Option<Id>)> {
        let mut is_reached = None;
        for step in steps {
            let offset = self.program.annotations().member(step.whole, step.max, Decoration::Offset);
            let (count, size) = match (self.array_stride(step.whole), offset) {
                (Some(stride), _) => (self.unsigned(step.index), self.code.constant(stride)),
                (_, Some(offset)) => (self.code.constant(offset), self.code.constant(1)),
                _ => return Err(unsupported("that is in no array")),
            };
            let most = self.code.number(Op::UDiv, &[bytes, size]);
            let (is_near, passed) =
                (self.code.test(Op::ULessThanEqual, &[count, most]), self.code.number(Op::IMul, &[count, size]));
            (bytes, is_reached) =
                (self.code.number(Op::ISub, &[bytes, passed]), self.code.both(is_reached, Some(is_near)));
        }
        Ok((bytes, is_reached))
    }

    /// At how many places in an array of `len` units the matrix can start. It does not depend on the pointer, so drivers
    /// take it out of loops.
    fn starts(&mut self, len: Number, Extent { lines, width, stride }: Extent) -> Number {
        let known_stride = if lines == 1 { Some(0) } else { self.constants.get(&stride).copied() };
        let last = match known_stride {
            Some(stride) => {
                let last = stride.saturating_mul((lines - 1).into()).saturating_add((width - 1).into());
                Number::Known(u32::try_from(last).unwrap_or(u32::MAX))
            }
            None => {
                let numbers = [lines - 1, width - 1, (u32::MAX - width) / (lines - 1), u32::MAX];
                let ([gaps, rest, longest, beyond], stride) =
                    (numbers.map(|it| self.code.constant(it)), self.unsigned(stride));
                let last_line = self.code.number(Op::IMul, &[stride, gaps]);
                let last = self.code.number(Op::IAdd, &[last_line, rest]);
                let is_exact = self.code.test(Op::ULessThanEqual, &[stride, longest]);
                Number::Value(self.code.number(Op::Select, &[is_exact, last, beyond]))
            }
        };
        if let (Number::Known(len), Number::Known(last)) = (len, last) {
            return Number::Known(len.saturating_sub(last));
        }
        let (len, last, zero) = (self.id_of(len), self.id_of(last), self.code.constant(0));
        let (has_room, room) = (self.code.test(Op::ULessThan, &[last, len]), self.code.number(Op::ISub, &[len, last]));
        Number::Value(self.code.number(Op::Select, &[has_room, room, zero]))
    }

    fn sum_of_products(&mut self, terms: &[(Id, u32)]) -> Id {
        let mut sum = None;
        for &(index, factor) in terms {
            let mut term = self.unsigned(index);
            if factor != 1 {
                let factor = self.code.constant(factor);
                term = self.code.number(Op::IMul, &[term, factor]);
            }
            sum = Some(sum.map_or(term, |sum| self.code.number(Op::IAdd, &[sum, term])));
        }
        sum.unwrap_or_else(|| self.code.constant(0))
    }

    fn id_of(&mut self, number: Number) -> Id {
        match number {
            Number::Known(value) => self.code.constant(value),
            Number::Value(id) => id,
        }
    }
}
