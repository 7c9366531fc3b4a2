//! The other instructions that follow an address: copies, atomics, and those for cooperative matrices.

use gpufs_device::Result;
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Type};
use spirv::{Capability, CooperativeMatrixLayout, Decoration, GlslStd450Op, Op, Scope};

use super::access::{Operands, pointer_to};
use super::{Pass, add_function, call, declare, unsupported, wide};

/// Vulkan wants the rows of a cooperative matrix aligned to this, or to their length if that is less.
const ROW_ALIGNMENT: u32 = 16;

/// What an instruction touches.
struct Reach {
    /// Of the GPU's pointer, and of what that points at.
    block: Id,
    ty: Id,
    /// From the block's member to there.
    indices: Vec<Id>,
    address: Id,
    bytes: Id,
    alignment: u32,
}

impl Pass<'_> {
    pub(super) fn copy(&mut self, inst: &Inst) -> Result<()> {
        let Some(&Type::Pointer { pointee, .. }) = self.type_of(inst.word(1)) else {
            return Err(unsupported("a copy from what is no pointer"));
        };
        let (ty, value, first) = (self.plain(pointee), self.code.fresh(), inst.rest(2));
        let second = Some(Operands::parse(first).1).filter(|second| !second.is_empty());
        self.load([ty, value], inst.word(1), second.unwrap_or(first))?;
        self.store(inst.word(0), value, first)
    }

    /// `Modf` and `Frexp` store their second result. Each has a sibling that gives both.
    pub(super) fn split(&mut self, inst: &Inst) -> Result<()> {
        let sibling = match GlslStd450Op::from_u32(inst.word(3)) {
            Some(GlslStd450Op::Modf) => GlslStd450Op::ModfStruct,
            Some(GlslStd450Op::Frexp) => GlslStd450Op::FrexpStruct,
            _ => return Err(unsupported("a buffer device address as the operand of such an instruction")),
        };
        let (ty, second) = (inst.word(0), self.target(inst.word(5)).unwrap_or_default());
        let pair = self.code.new_type(Op::TypeStruct, &[ty, second]);
        let both = self.code.value(Op::ExtInst, pair, &[inst.word(2), sibling as u32, inst.word(4)]);
        self.code.statement(Op::CompositeExtract, &[ty, inst.word(1), both, 0]);
        let second = self.code.value(Op::CompositeExtract, second, &[both, 1]);
        self.store(inst.word(5), second, &[])
    }

    /// Its pointer is word `at`.
    pub(super) fn atomic(&mut self, inst: Inst, at: usize) -> Result<()> {
        let (address, ty) = (inst.word(at), self.target(inst.word(at)).unwrap_or_default());
        let (alignment, block) = (self.size(ty)?, self.block_of(ty, self.layout(address).sharing));
        let is_made = |&word: &usize| self.definitions.contains_key(&inst.word(word));
        let passed =
            (at + 1..inst.words.len()).filter(is_made).map(|word| (word, self.types[&inst.word(word)])).collect();
        let reach = Reach { block, ty, indices: Vec::new(), address, bytes: self.code.constant(alignment), alignment };
        self.guard(inst, at, passed, reach);
        Ok(())
    }

    /// A load or a store of a cooperative matrix, whose pointer is word `at`. It is stray as a whole if any of it is.
    pub(super) fn matrix(&mut self, mut inst: Inst, at: usize) -> Result<()> {
        let (is_store, pointer) = (at == 0, inst.word(at));
        let matrix = if is_store { self.types.get(&inst.word(1)).copied().unwrap_or_default() } else { inst.word(0) };
        let (order_at, unknown) =
            (if is_store { 2 } else { 3 }, || unsupported("such an access to a cooperative matrix"));
        let (Op::TypeCooperativeMatrixKHR, &[_, component, _, rows, columns, _]) = self.code.global(matrix) else {
            return Err(unknown());
        };
        let sides = match self.code.literal(inst.word(order_at)).and_then(CooperativeMatrixLayout::from_u32) {
            Some(CooperativeMatrixLayout::RowMajorKHR) => [rows, columns],
            Some(CooperativeMatrixLayout::ColumnMajorKHR) => [columns, rows],
            _ => return Err(unknown()),
        };
        let [Some(lines @ 1..=1024), Some(len @ 1..=1024)] = sides.map(|side| self.code.literal(side)) else {
            return Err(unknown());
        };
        if inst.words.len() <= order_at + 1 || !declare(self.adapter, self.code, Capability::GroupNonUniformBallot) {
            return Err(unknown());
        }
        let (ty, line_bytes) = (self.target(pointer).unwrap_or_default(), len * self.size(component)?);
        let (unit, alignment) = (self.size(ty)?, 1 << (line_bytes | ROW_ALIGNMENT).trailing_zeros());

        // A driver may take a vector of three for one of four.
        if !unit.is_power_of_two() {
            return Err(unsupported("a cooperative matrix at the address of a vector of three"));
        }

        // The lanes must agree, or the GPU could join one's address to another's stride.
        let (uint, pair, stride) = (self.code.uint(), self.code.uvec(2), self.widen(inst.word(order_at + 1), false)[0]);
        let subgroup = self.code.constant(Scope::Subgroup as u32);
        let [address, stride] = [(pair, pointer), (uint, stride)]
            .map(|(ty, value)| self.code.value(Op::GroupNonUniformBroadcastFirst, ty, &[subgroup, value]));
        let bytes = extent(self.code, stride, unit, [lines, line_bytes], alignment);
        let operands = Operands::parse(inst.rest(order_at + 2)).0.words(is_store, Some(alignment));
        inst.words.splice(order_at + 1.., [stride].into_iter().chain(operands));

        let array = self.code.new_type(Op::TypeRuntimeArray, &[ty]);
        self.code.decorate(array, Decoration::ArrayStride, Some(unit));
        let (block, indices) = (self.block_of(array, self.layout(pointer).sharing), vec![self.code.constant(0)]);
        let passed = [(order_at + 1, uint)].into_iter().chain(is_store.then_some((1, matrix))).collect();
        self.guard(inst, at, passed, Reach { block, ty, indices, address, bytes, alignment });
        Ok(())
    }

    /// Moves an instruction into a function that does it only within bounds, and else gives 0. `passed` has the place and
    /// the type of each other operand that is no constant.
    fn guard(&mut self, mut inst: Inst, at: usize, passed: Vec<(usize, Id)>, reach: Reach) {
        let (cache, result) = (self.cache_for(inst.word(at)), inst.typed_result());
        let types =
            Vec::from_iter([self.code.uvec(2), self.code.uint()].into_iter().chain(passed.iter().map(|it| it.1)));
        let arguments =
            Vec::from_iter([reach.address, reach.bytes].into_iter().chain(passed.iter().map(|it| inst.word(it.0))));
        let function = add_function(self.code, &mut self.added, result.map(|it| it.0), &types, |code, parameters| {
            let (is_inside, own) = cache.locate(code, parameters[0], parameters[1], reach.alignment);
            passed.iter().zip(&parameters[2..]).for_each(|(&(word, _), &parameter)| inst.words[word] = parameter);
            let aim = |code: &mut Editor| {
                inst.words[at] = pointer_to(code, reach.block, own, reach.ty, &reach.indices);
                inst
            };
            let Some((ty, _)) = result else {
                code.when(Some(is_inside), |code| {
                    let inst = aim(code);
                    code.push(inst);
                });
                return None;
            };
            let (value, zero) = (code.fresh(), code.null(ty));
            let body = |code: &mut Editor| {
                let inst = aim(code);
                code.value(inst.op, ty, inst.rest(2))
            };
            code.either([ty, value], is_inside, body, zero);
            Some(value)
        });
        match result {
            Some((ty, id)) => self.code.statement(Op::FunctionCall, &[&[ty, id, function], &arguments[..]].concat()),
            None => _ = call(self.code, None, function, &arguments),
        }
    }
}

/// The bytes from a matrix's first line to the end of its last, which lie `stride` units apart. It is more than any row of
/// the table has if they pass 2 GiB, or are not aligned.
fn extent(code: &mut Editor, stride: Id, unit: u32, [lines, line_bytes]: [u32; 2], alignment: u32) -> Id {
    let [zero, too_many, unit, gaps, line_bytes, mask, far] =
        [0, u32::MAX, unit, unit * (lines - 1), line_bytes, alignment - 1, 1 << 31].map(|value| code.constant(value));
    let ([last, beyond], step) = (wide::product(code, stride, gaps), code.number(Op::IMul, &[stride, unit]));
    let [excess, over] = [[step, mask], [last, far]].map(|sides| code.number(Op::BitwiseAnd, &sides));
    let faults = [excess, over].into_iter().fold(beyond, |all, fault| code.number(Op::BitwiseOr, &[all, fault]));
    let (is_sound, bytes) = (code.test(Op::IEqual, &[faults, zero]), code.number(Op::IAdd, &[last, line_bytes]));
    code.number(Op::Select, &[is_sound, bytes, too_many])
}
