//! Runs the lanes of one subgroup in lockstep, from one barrier to the next.

use std::sync::atomic::{Ordering, fence};

use super::Workgroup;
use super::code::{Code, Instruction, Move};
use super::lanes::{Mask, Registers, lanes};
use super::memory::Place;
use super::observer::{Observer, View};
use crate::ir::{self, Address, Atomic, Binary, Compare, Op, Type, Value};

/// Repeats `$body` for each listed operation and type, which it then sees as constants, and once for all the rest.
macro_rules! specialised {
    (($op:ident, $ty:ident): $family:ident[$($known_op:ident $known_ty:ident),*], $body:expr) => {
        match ($op, $ty) {
            $(($family::$known_op, Type::$known_ty) => {
                let ($op, $ty) = ($family::$known_op, Type::$known_ty);
                $body
            })*
            _ => $body,
        }
    };
}

pub struct Cancelled;

pub struct Subgroup {
    registers: Registers,
    /// The local index of lane 0.
    pub first: u32,
    /// The private memory of lane 0.
    first_owner: usize,
    /// The next instruction.
    pub position: usize,
    /// Not 0 at any instruction that does work.
    pub active: Mask,
    /// What `active` was at the start of each enclosing `If` and `Loop`.
    saved: Vec<Mask>,
    /// Values on their way between registers.
    moving: Vec<u64>,
}

impl Subgroup {
    pub fn new(code: &Code, width: usize, first_owner: usize) -> Self {
        let registers = Registers::new(code, width);
        Self { registers, first: 0, first_owner, position: 0, active: 0, saved: Vec::new(), moving: Vec::new() }
    }

    /// Becomes the `count` invocations from the local index `first`, at the start of the kernel.
    pub fn start(&mut self, first: u32, count: u32) {
        (self.first, self.position, self.active) = (first, 0, Mask::MAX >> (Mask::BITS - count));
        self.saved.clear();
    }

    /// Runs to just past a barrier, or to the end.
    pub fn advance(
        &mut self,
        code: &Code,
        workgroup: &mut Workgroup,
        observer: &mut impl Observer,
    ) -> Result<(), Cancelled> {
        while let Some(instruction) = code.instructions.get(self.position) {
            let Self { first, first_owner, active, ref registers, .. } = *self;
            let memories = &mut workgroup.memories;
            observer.instruction(self.position, instruction, View { first, first_owner, active, registers, memories });
            self.position += 1;
            match *instruction {
                Instruction::Store { .. } | Instruction::Let { op: Op::Atomic(..), .. } if observer.skips() => {}
                Instruction::Let { to, ty, operand, ref op } => self.define(to, ty, operand, op, workgroup),
                Instruction::Store { ref address, ty, value } => self.store(address, ty, value, workgroup),
                Instruction::Moves(ref moves) => self.move_all(moves, self.active),
                Instruction::If { condition, otherwise } => {
                    self.saved.push(self.active);
                    self.go_on(self.registers.ballot(condition, self.active), otherwise);
                }
                Instruction::Else { condition, end } => {
                    let outer = *self.saved.last().expect("an `If` came first");
                    self.go_on(outer & !self.registers.ballot(condition, outer), end);
                }
                Instruction::Loop => self.saved.push(self.active),
                Instruction::Exit { condition, ref results, end } => {
                    let leaving = self.registers.ballot(condition, self.active);
                    self.move_all(results, leaving);
                    self.go_on(self.active & !leaving, end);
                }
                Instruction::Repeat { .. } if workgroup.is_cancelled() => return Err(Cancelled),
                Instruction::Repeat { start } => self.position = start,
                Instruction::End => self.active = self.saved.pop().expect("an `If` or a `Loop` came first"),
                Instruction::Barrier | Instruction::Gather => break,
                Instruction::Remark(_) => {}
                Instruction::DeviceFence => fence(Ordering::SeqCst),
            }
        }
        Ok(())
    }

    fn go_on(&mut self, active: Mask, if_none: usize) {
        self.active = active;
        if active == 0 {
            self.position = if_none;
        }
    }

    fn move_all(&mut self, moves: &[Move], active: Mask) {
        self.moving.clear();
        for each in moves {
            self.moving.extend(lanes(active).map(|lane| self.registers.get(each.from, lane)));
        }
        let mut moving = self.moving.iter();
        for each in moves {
            lanes(active).zip(&mut moving).for_each(|(lane, &bits)| self.registers.set(each.to, lane, bits));
        }
    }

    fn define(&mut self, to: Value, ty: Type, operand: Type, op: &Op, workgroup: &mut Workgroup) {
        let (registers, active, first, owner) = (&mut self.registers, self.active, self.first, self.first_owner);
        match *op {
            Op::Builtin(builtin) => {
                registers.fill(to, active, |_, i| workgroup.builtin(builtin, first + i as u32).into())
            }
            Op::Size(memory) => registers.fill(to, active, |_, _| workgroup.memories.buffer_size(memory)),
            Op::Unary(op, a) => registers.map(to, [a], active, |[a]| ir::unary(op, ty, a)),
            Op::Binary(op, a, b) => specialised!(
                (op, ty): Binary[Add I32, Sub I32, Mul I32, And I32, Or I32, Xor I32, Shl I32, LShr I32, SMin I32, SMax I32,
                    FAdd F32, FSub F32, FMul F32, FDiv F32, And Bool, Or Bool],
                registers.map(to, [a, b], active, |[a, b]| ir::binary(op, ty, a, b))
            ),
            Op::Compare(op, a, b) => specialised!(
                (op, operand): Compare[Eq I32, Ne I32, ULt I32, ULe I32, SLt I32, SLe I32, FLt F32, FLe F32],
                registers.map(to, [a, b], active, |[a, b]| ir::compare(op, operand, a, b).into())
            ),
            Op::Convert(op, a) => registers.map(to, [a], active, |[a]| ir::convert(op, operand, ty, a)),
            Op::Fma(a, b, c) => registers.map(to, [a, b, c], active, |[a, b, c]| ir::fma(ty, a, b, c)),
            Op::Select(c, a, b) => registers.map(to, [c, a, b], active, |[c, a, b]| if c != 0 { a } else { b }),
            Op::Load(ref address) => registers.fill(to, active, |r, i| {
                Place::of(address, ty, r, owner, i).map_or(0, |place| workgroup.memories.load(place, Ordering::Relaxed))
            }),
            Op::Atomic(op, ref address) => registers.fill(to, active, |r, i| {
                Place::of(address, ty, r, owner, i)
                    .map_or(0, |place| atomic(op, place, |value| r.get(value, i), workgroup))
            }),
            Op::Subgroup(op) => {
                let row = registers.across(op, ty, active);
                registers.fill(to, active, |_, i| row[i]);
            }
        }
    }

    fn store(&self, address: &Address, ty: Type, value: Value, workgroup: &mut Workgroup) {
        for lane in lanes(self.active) {
            if let Some(place) = Place::of(address, ty, &self.registers, self.first_owner, lane) {
                workgroup.memories.store(place, self.registers.get(value, lane));
            }
        }
    }
}

fn atomic(op: Atomic, place: Place, get: impl Fn(Value) -> u64, workgroup: &mut Workgroup) -> u64 {
    let memories = &mut workgroup.memories;
    match op {
        Atomic::Load => memories.load(place, Ordering::SeqCst),
        Atomic::Exchange(value) => memories.update(place, |_| get(value)),
        Atomic::CompareExchange { expected, new } => {
            memories.update(place, |old| if old == get(expected) { get(new) } else { old })
        }
        Atomic::Update(op, value) => memories.update(place, |old| ir::binary(op, place.ty, old, get(value))),
    }
}
