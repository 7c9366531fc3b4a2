//! Loads and stores. Each kind has a function, and that of a composite calls those of its parts.

use gpufs_device::Result;
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Scalar, Type};
use spirv::{Capability, Decoration, MemoryAccess, Op, StorageClass};

use super::chain::Layout;
use super::lookup::Cache;
use super::{Pass, add_function, call, repeat, unsupported, wide};
use crate::shader::declare;

/// A longer array is moved in a loop.
const MAX_UNROLLED: u64 = 4;
/// No GPU gains by more.
const MAX_ALIGNMENT: u32 = 16;

/// The memory operands of a load or a store.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operands {
    /// Those that take no further word.
    flags: MemoryAccess,
    /// What the shader claims, as a power of two. It only picks the quicker way, which checks it.
    alignment: u32,
    /// For a store and for a load: the scope in which it is made available, or visible.
    scopes: [Option<Id>; 2],
}

impl Operands {
    /// Also gives the words that follow them.
    pub fn parse(words: &[u32]) -> (Self, &[u32]) {
        use MemoryAccess as Has;
        let mut words = words.iter();
        let mask = Has::from_bits_truncate(words.next().copied().unwrap_or(0));
        let [alignment, available, visible] = [Has::ALIGNED, Has::MAKE_POINTER_AVAILABLE, Has::MAKE_POINTER_VISIBLE]
            .map(|flag| mask.contains(flag).then(|| words.next().copied()).flatten());
        let flags = mask & (Has::VOLATILE | Has::NONTEMPORAL | Has::NON_PRIVATE_POINTER);
        let all = Self { flags, alignment: MAX_ALIGNMENT, scopes: [available, visible] };
        (all.at(alignment.unwrap_or(1)), words.as_slice())
    }

    /// For what lies at a multiple of `offset` from there.
    fn at(self, offset: u32) -> Self {
        Self { alignment: 1 << (self.alignment | offset).trailing_zeros(), ..self }
    }

    pub fn words(self, is_store: bool, alignment: Option<u32>) -> Vec<u32> {
        let (mut mask, scope) = (self.flags, self.scopes[usize::from(!is_store)]);
        let scoped = if is_store { MemoryAccess::MAKE_POINTER_AVAILABLE } else { MemoryAccess::MAKE_POINTER_VISIBLE };
        mask.set(MemoryAccess::ALIGNED, alignment.is_some());
        mask.set(scoped, scope.is_some());
        [mask.bits()].into_iter().chain(alignment).chain(scope).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    ty: Id,
    is_store: bool,
    layout: Layout,
    operands: Operands,
    cache: Cache,
}

/// The function for a part of a composite.
#[derive(Clone, Copy)]
struct Part {
    function: Id,
    /// Of what that takes or gives.
    ty: Id,
    /// Its offset, or in a loop the stride.
    distance: u32,
}

/// One instruction of the GPU's, for a number, an address or a vector.
#[derive(Clone, Copy)]
struct Direct {
    ty: Id,
    block: Id,
    bytes: u32,
    alignment: u32,
    /// From `ty` to the type that is passed, and back, if they differ.
    conversion: Option<Op>,
}

impl Pass<'_> {
    /// Defines `result`. The pointer may be of any class, as may that of `store`.
    pub(super) fn load(&mut self, [ty, result]: [Id; 2], pointer: Id, operands: &[u32]) -> Result<()> {
        let Some(access) = self.access(pointer, false, operands) else {
            let operands = Operands::parse(operands).0.words(false, None);
            self.code.statement(Op::Load, &[&[ty, result, pointer], &operands[..]].concat());
            return Ok(());
        };
        let (function, (passed, conversion)) = (self.accessor(access)?, self.passed(access.ty));
        let value = call(self.code, Some(passed), function, &[pointer]);
        self.code.statement(conversion.unwrap_or(Op::CopyObject), &[ty, result, value]);
        Ok(())
    }

    pub(super) fn store(&mut self, pointer: Id, value: Id, operands: &[u32]) -> Result<()> {
        let Some(access) = self.access(pointer, true, operands) else {
            let operands = Operands::parse(operands).0.words(true, None);
            self.code.statement(Op::Store, &[&[pointer, value], &operands[..]].concat());
            return Ok(());
        };
        let (function, (passed, conversion)) = (self.accessor(access)?, self.passed(access.ty));
        let value = conversion.map_or(value, |op| self.code.value(op, passed, &[value]));
        call(self.code, None, function, &[pointer, value]);
        Ok(())
    }

    fn access(&mut self, pointer: Id, is_store: bool, operands: &[u32]) -> Option<Access> {
        let (ty, mut layout) = (self.target(pointer)?, self.layout(pointer));
        layout.is_indexed = false;
        Some(Access { ty, is_store, layout, operands: Operands::parse(operands).0, cache: self.cache_for(pointer) })
    }

    /// The type in which a function takes or gives a value, and the conversion each way. A GPU that can only store numbers
    /// of 8 or 16 bits needs them as words.
    fn passed(&mut self, ty: Id) -> (Id, Option<Op>) {
        let (capability, conversion) = match self.program.ty(ty) {
            Ok(Type::Scalar(Scalar::Float { bits: 16 })) => (Capability::Float16, Op::FConvert),
            Ok(Type::Scalar(Scalar::Signed { bits: 16 } | Scalar::Unsigned { bits: 16 })) => {
                (Capability::Int16, Op::SConvert)
            }
            Ok(Type::Scalar(Scalar::Signed { bits: 8 } | Scalar::Unsigned { bits: 8 })) => {
                (Capability::Int8, Op::SConvert)
            }
            Ok(&Type::Vector { element, len }) => {
                let (element, conversion) = self.passed(element);
                return (self.code.ty(Op::TypeVector, &[element, len]), conversion);
            }
            _ => return (self.plain(ty), None),
        };
        match conversion {
            _ if declare(self.adapter, self.code, capability) => (ty, None),
            Op::FConvert => (self.code.ty(Op::TypeFloat, &[32]), Some(conversion)),
            _ => (self.code.uint(), Some(conversion)),
        }
    }

    /// The type of a pointer to a block whose only member is of `ty`. It is declared as glslang does it,
    /// which drivers know best.
    pub(super) fn block_of(&mut self, ty: Id, sharing: [bool; 2]) -> Id {
        *self.blocks.entry((ty, sharing)).or_insert_with(|| {
            let (pointer, class) = (self.code.fresh(), StorageClass::PhysicalStorageBuffer as u32);
            self.code.declarations.push(Inst::new(Op::TypeForwardPointer, &[pointer, class]));
            let block = self.code.block(&[ty]);
            for (decoration, _) in
                [Decoration::Coherent, Decoration::Volatile].into_iter().zip(sharing).filter(|it| it.1)
            {
                self.code.annotations.set((block, Some(0)), decoration, None);
            }
            self.code.declarations.push(Inst::new(Op::TypePointer, &[pointer, class, block]));
            pointer
        })
    }

    /// A function that takes an address, and gives the value or takes that too.
    fn accessor(&mut self, access: Access) -> Result<Id> {
        if let Some(&function) = self.accessors.get(&access) {
            return Ok(function);
        }
        let (whole, pair, passed) = (self.ty(access.ty)?, self.code.uvec(2), self.passed(access.ty).0);
        let is_vector = matches!(whole, Type::Vector { .. });
        let is_direct = whole.part(0).is_none() && whole.parts().is_none() || is_vector && !access.layout.is_row_major;
        let direct = is_direct.then(|| self.direct(access)).transpose()?;
        let turns = whole.parts().filter(|&len| is_vector || len > MAX_UNROLLED && !matches!(whole, Type::Struct(_)));
        let parts = if direct.is_some() && !is_vector { Vec::new() } else { self.parts(access, turns.is_some())? };
        let (result, parameters) =
            if access.is_store { (None, vec![pair, passed]) } else { (Some(passed), vec![pair]) };
        let function = add_function(self.code, &mut self.added, result, &parameters, |code, parameters| {
            let (address, stored) = (parameters[0], parameters.get(1).copied());
            let Some(direct) = direct.filter(|_| turns.is_none()) else {
                let Some(turns) = turns else { return each_part(code, &parts, passed, address, stored) };
                let place = code.pointer(StorageClass::Function, passed);
                let held = code.value(Op::Variable, place, &[StorageClass::Function as u32]);
                let first = stored.unwrap_or_else(|| code.null(passed));
                code.statement(Op::Store, &[held, first]);
                let is_left = direct.map(|direct| {
                    let (is_done, loaded) = direct.attempt(code, access, passed, address, stored);
                    loaded.inspect(|&loaded| code.statement(Op::Store, &[held, loaded]));
                    code.test(Op::LogicalNot, &[is_done])
                });
                let vector = is_vector.then_some(passed);
                code.when(is_left, |code| {
                    parts[0].in_turns(code, turns as u32, [address, held], vector, access.is_store)
                });
                return result.map(|ty| code.value(Op::Load, ty, &[held]));
            };
            direct.attempt(code, access, passed, address, stored).1
        });
        self.accessors.insert(access, function);
        Ok(function)
    }

    fn direct(&mut self, access: Access) -> Result<Direct> {
        let (ty, bytes) = (self.plain(access.ty), self.size(access.ty)?);
        let least = self.size(self.ty(access.ty)?.part(0).unwrap_or(access.ty))?;
        let (alignment, conversion) = (access.operands.at(bytes).alignment.max(least), self.passed(access.ty).1);
        Ok(Direct { ty, block: self.block_of(ty, access.layout.sharing), bytes, alignment, conversion })
    }

    /// Each part, or for a loop the one that stands for all.
    fn parts(&mut self, access: Access, is_loop: bool) -> Result<Vec<Part>> {
        let whole = self.ty(access.ty)?;
        let len = whole.parts().filter(|&len| len <= u32::MAX.into());
        let len = len.ok_or_else(|| unsupported("taking the whole of a runtime array"))? as u32;
        let part = |index: u32| {
            let ty = whole.part(index.into()).unwrap_or_default();
            let (distance, layout) = match whole {
                Type::Struct(_) => self.member(access.ty, index, access.layout)?,
                _ => {
                    let distance = self.stride(access.ty, access.layout)?.checked_mul(index);
                    (distance.ok_or_else(|| unsupported("a value of 4 GiB or more"))?, access.layout)
                }
            };
            let (passed, conversion) = self.passed(ty);
            if conversion.is_some() && !matches!(whole, Type::Vector { .. }) {
                return Err(unsupported("a whole composite of numbers that the GPU can only store"));
            }
            let function = self.accessor(Access { ty, layout, operands: access.operands.at(distance), ..access })?;
            Ok(Part { function, ty: passed, distance })
        };
        (if is_loop { 1..2 } else { 0..len }).map(part).collect()
    }
}

/// The GPU's own pointer, from its address and `block_of`.
pub fn pointer_to(code: &mut Editor, block: Id, own: Id, ty: Id, indices: &[Id]) -> Id {
    let block = code.value(Op::Bitcast, block, &[own]);
    code.member(StorageClass::PhysicalStorageBuffer, block, 0, ty, indices)
}

impl Direct {
    /// Gives whether it could be done, and of a load the value, or else 0.
    fn attempt(
        self,
        code: &mut Editor,
        access: Access,
        passed: Id,
        address: Id,
        stored: Option<Id>,
    ) -> (Id, Option<Id>) {
        let (bytes, operands) =
            (code.constant(self.bytes), access.operands.words(access.is_store, Some(self.alignment)));
        let (is_inside, own) = access.cache.locate(code, address, bytes, self.alignment);
        let convert = |code: &mut Editor, ty, value| self.conversion.map_or(value, |op| code.value(op, ty, &[value]));
        if let Some(value) = stored {
            code.when(Some(is_inside), |code| {
                let (pointer, value) = (pointer_to(code, self.block, own, self.ty, &[]), convert(code, self.ty, value));
                code.statement(Op::Store, &[&[pointer, value], &operands[..]].concat());
            });
            return (is_inside, None);
        }
        let (result, zero) = (code.fresh(), code.null(passed));
        let load = |code: &mut Editor| {
            let pointer = pointer_to(code, self.block, own, self.ty, &[]);
            let value = code.value(Op::Load, self.ty, &[&[pointer], &operands[..]].concat());
            convert(code, passed, value)
        };
        code.either([passed, result], is_inside, load, zero);
        (is_inside, Some(result))
    }
}

/// Stores the parts of `stored`, or else loads them and gives the whole.
fn each_part(code: &mut Editor, parts: &[Part], whole: Id, address: Id, stored: Option<Id>) -> Option<Id> {
    let values = Vec::from_iter((0..).zip(parts).map(|(index, part)| {
        let distance = wide::constant(code, part.distance.into());
        let address = wide::advance(code, address, distance);
        match stored.map(|whole| code.value(Op::CompositeExtract, part.ty, &[whole, index])) {
            Some(value) => call(code, None, part.function, &[address, value]),
            None => call(code, Some(part.ty), part.function, &[address]),
        }
    }));
    stored.is_none().then(|| code.value(Op::CompositeConstruct, whole, &values))
}

impl Part {
    /// Moves each part between an address and the variable `held`. A `vector` there is taken whole, so that it can stay
    /// in registers.
    fn in_turns(self, code: &mut Editor, turns: u32, [address, held]: [Id; 2], vector: Option<Id>, is_store: bool) {
        let [zero, one, turns, stride] = [0, 1, turns, self.distance].map(|value| code.constant(value));
        let turn = |code: &mut Editor, [index]: [Id; 1]| {
            let distance = wide::product(code, index, stride);
            let address = wide::advance(code, address, distance);
            let loaded = (!is_store).then(|| call(code, Some(self.ty), self.function, &[address]));
            let place = vector.map_or_else(
                || {
                    let ty = code.pointer(StorageClass::Function, self.ty);
                    code.value(Op::AccessChain, ty, &[held, index])
                },
                |_| held,
            );
            let old = code.value(Op::Load, vector.unwrap_or(self.ty), &[place]);
            if let Some(loaded) = loaded {
                let new = vector.map_or(loaded, |ty| code.value(Op::VectorInsertDynamic, ty, &[old, loaded, index]));
                code.statement(Op::Store, &[place, new]);
            } else {
                let value = vector.map_or(old, |_| code.value(Op::VectorExtractDynamic, self.ty, &[old, index]));
                call(code, None, self.function, &[address, value]);
            }
            [code.number(Op::IAdd, &[index, one])]
        };
        repeat(code, [zero], |code, [index]| code.test(Op::ULessThan, &[index, turns]), turn);
    }
}
