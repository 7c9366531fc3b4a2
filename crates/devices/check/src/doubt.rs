//! Follows undefined bits through a subgroup's registers. Holding or moving them is no fault: only some uses are.

use gpufs_ir::interp::{Code, Mask, Move, Registers, lanes};
use gpufs_ir::ir::{self, Binary, Cause, Convert, Op, Origin, Subgroup, Type, Unary, Value, Values};

use crate::finding::{Findings, Source};

#[derive(Clone, Copy)]
pub struct Doubt {
    /// Those that are undefined. Not 0.
    pub bits: u64,
    pub source: Source,
    /// It is an unwritten part of a composite, and has only been copied since.
    pub is_padding: bool,
}

impl Doubt {
    /// What is computed from it.
    pub fn with_bits(self, bits: u64) -> Option<Doubt> {
        (bits != 0).then_some(Doubt { bits, is_padding: false, ..self })
    }
}

#[derive(Clone, Default)]
struct Register {
    doubtful: Mask,
    /// Those of the lanes in `doubtful` count.
    doubts: Vec<Doubt>,
}

#[derive(Clone)]
pub struct Doubts {
    registers: Vec<Register>,
    width: usize,
    /// Doubts on their way between registers.
    moving: Vec<(Value, usize, Doubt)>,
}

impl Doubts {
    pub fn new(code: &Code, values: &Values, width: usize) -> Self {
        let is_part = |cause: &Cause| matches!(cause, Cause::Unwritten { is_part: true, .. });
        let causes: rustc_hash::FxHashMap<_, _> = values.causes().collect();
        let mut registers = vec![Register::default(); code.registers];
        for (register, &(value, _)) in registers.iter_mut().zip(&code.constants) {
            if values.origin(value) == Origin::Uninitialised {
                let is_padding = causes.get(&value).is_none_or(|cause| is_part(cause));
                let source = match causes.get(&value) {
                    None | Some(Cause::Unwritten { .. }) => Source::Unwritten(value),
                    Some(Cause::Arithmetic(..) | Cause::Component(..)) => Source::Operation(value),
                };
                let doubt = Doubt { bits: values.ty(value).mask(), source, is_padding };
                *register = Register { doubtful: Mask::MAX, doubts: vec![doubt; width] };
            }
        }
        Self { registers, width, moving: Vec::new() }
    }

    /// The lanes in which a register has undefined bits.
    pub fn lanes(&self, register: Value) -> Mask {
        self.registers[register.index()].doubtful
    }

    /// Those of them whose doubt passes the test.
    pub fn lanes_where(&self, register: Value, test: impl Fn(Doubt) -> bool) -> Mask {
        let Register { doubtful, doubts } = &self.registers[register.index()];
        let passes = |&lane: &usize| doubts.get(lane).is_some_and(|&doubt| test(doubt));
        lanes(*doubtful).filter(passes).fold(0, |mask, lane| mask | 1 << lane)
    }

    pub fn get(&self, register: Value, lane: usize) -> Option<Doubt> {
        let register = &self.registers[register.index()];
        (register.doubtful >> lane & 1 == 1).then(|| register.doubts[lane])
    }

    /// That of the lowest among these lanes that has one.
    pub fn first(&self, register: Value, among: Mask) -> Option<(usize, Doubt)> {
        let lane = lanes(self.lanes(register) & among).next()?;
        Some((lane, self.get(register, lane)?))
    }

    pub fn clear(&mut self, register: Value, active: Mask) {
        self.registers[register.index()].doubtful &= !active;
    }

    pub fn set(&mut self, register: Value, lane: usize, doubt: Doubt) {
        let register = &mut self.registers[register.index()];
        register.doubts.resize(self.width, doubt);
        register.doubts[lane] = doubt;
        register.doubtful |= 1 << lane;
    }

    pub fn move_all(&mut self, moves: &[Move], active: Mask) {
        let mut moving = std::mem::take(&mut self.moving);
        for &Move { to, from } in moves {
            moving.extend(lanes(self.lanes(from) & active).filter_map(|lane| Some((to, lane, self.get(from, lane)?))));
        }
        moves.iter().for_each(|each| self.clear(each.to, active));
        moving.drain(..).for_each(|(to, lane, doubt)| self.set(to, lane, doubt));
        self.moving = moving;
    }

    /// The lanes in which every one of the registers has undefined bits.
    pub fn in_all(&self, registers: &[Value]) -> Mask {
        registers.iter().fold(Mask::MAX, |all, &register| all & self.lanes(register))
    }

    /// The registers hold one composite. Where only some are undefined, the unwritten ones are its padding.
    pub fn mark_padding(&mut self, parts: &[Value], active: Mask) {
        let partly = active & !self.in_all(parts);
        for part in parts {
            let register = &mut self.registers[part.index()];
            for lane in lanes(register.doubtful & partly) {
                register.doubts[lane].is_padding = register.doubts[lane].source.is_unwritten();
            }
        }
    }

    /// For an operation that does not touch memory. `types` are those of its result and of its first operand.
    pub fn compute(
        &mut self,
        to: Value,
        types: (Type, Type),
        op: &Op,
        registers: &Registers,
        active: Mask,
        findings: &Findings,
    ) {
        let mut doubtful = 0;
        op.operands(&mut |&operand| doubtful |= self.lanes(operand) & active);
        self.clear(to, active);
        if doubtful == 0 {
            return;
        }
        let affected = match *op {
            Op::Subgroup(_) => active,
            Op::Select(condition, a, b) => {
                let holds = registers.ballot(condition, active);
                active & (self.lanes(condition) | self.lanes(a) & holds | self.lanes(b) & !holds)
            }
            _ => doubtful,
        };
        for lane in lanes(affected) {
            let doubt = match *op {
                Op::Subgroup(op) => self.across(op, types.0, registers, active, lane),
                _ => self.in_lane(op, types, registers, lane, findings),
            };
            doubt.into_iter().for_each(|doubt| self.set(to, lane, doubt));
        }
    }

    fn in_lane(
        &self,
        op: &Op,
        (ty, from): (Type, Type),
        registers: &Registers,
        lane: usize,
        findings: &Findings,
    ) -> Option<Doubt> {
        let operand =
            |register| (registers.get(register, lane), self.get(register, lane).map_or(0, |doubt| doubt.bits));
        let bits = match *op {
            Op::Select(condition, a, b) if operand(condition).1 == 0 => {
                return self.get(if operand(condition).0 != 0 { a } else { b }, lane);
            }
            Op::Convert(Convert::Bitcast, a) => return self.get(a, lane),
            Op::Convert(op @ (Convert::Truncate | Convert::ZeroExtend | Convert::SignExtend), a) => {
                ir::convert(op, from, ty, operand(a).1)
            }
            Op::Unary(op @ Unary::ReverseBits, a) => ir::unary(op, ty, operand(a).1),
            Op::Unary(Unary::Not, a) => operand(a).1,
            Op::Binary(op, a, b) => undefined_bits(op, ty, operand(a), operand(b)),
            _ => ty.mask(),
        };
        // A result has one source, and one that is allowed must not hide another.
        let mut kept: Option<Doubt> = None;
        op.operands(&mut |&operand| match (kept, self.get(operand, lane)) {
            (Some(first), Some(next)) if first.source == next.source || !findings.excuses(first.source) => {}
            (_, next) => kept = next.or(kept),
        });
        kept?.with_bits(bits)
    }

    fn across(&self, op: Subgroup, ty: Type, registers: &Registers, active: Mask, lane: usize) -> Option<Doubt> {
        let mixed = |value, among: Mask| self.first(value, among & active)?.1.with_bits(ty.mask());
        let from = |value, lane: usize| Some(self.first(value, active & 1 << lane)?.1);
        match op {
            Subgroup::Ballot(holds) => self.first(holds, active)?.1.with_bits(self.lanes(holds) & active),
            Subgroup::First(value) => from(value, active.trailing_zeros() as usize),
            Subgroup::Shuffle { value, lane: source } => {
                mixed(source, 1 << lane).or_else(|| from(value, registers.get(source, lane) as usize % self.width))
            }
            Subgroup::Reduce { cluster, value, .. } => {
                mixed(value, Mask::MAX >> (Mask::BITS - cluster) << (lane as u32 / cluster * cluster))
            }
            Subgroup::Scan { inclusive, value, .. } => mixed(value, ((1 << lane) - 1) | Mask::from(inclusive) << lane),
        }
    }
}

/// Each operand is its bits, and those of them that are undefined.
pub fn undefined_bits(op: Binary, ty: Type, (a, in_a): (u64, u64), (b, in_b): (u64, u64)) -> u64 {
    let either = in_a | in_b;
    let bits = match op {
        Binary::And => either & (a | in_a) & (b | in_b),
        Binary::Or => either & (!a | in_a) & (!b | in_b),
        Binary::Xor => either,
        Binary::Shl | Binary::LShr | Binary::AShr if in_b == 0 => ir::binary(op, ty, in_a, b),
        Binary::Mul if a | in_a == 0 || b | in_b == 0 => 0,
        // Carries go up only.
        Binary::Add | Binary::Sub | Binary::Mul => either | either.wrapping_neg(),
        _ if either == 0 => 0,
        _ => u64::MAX,
    };
    bits & ty.mask()
}
