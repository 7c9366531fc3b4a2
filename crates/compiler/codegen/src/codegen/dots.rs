//! Dot products of four packed bytes, by whatever instructions the processor has for them.

use super::Generator;
use crate::ir::{Binary, Op, Value};
use crate::target::Isa;
use crate::vector::{self, Intrinsic, Reg, Ty};

const SIGN_BITS: u64 = 0x8080_8080;
/// Of the operations that are followed back from an operand.
const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Bytes {
    Signed,
    Unsigned,
    /// No byte has its top bit set, so they are both.
    Small,
}

impl Generator<'_> {
    /// Bits that are 0 in every lane.
    fn clear_bits(&self, value: Value, depth: u32) -> u64 {
        let of = |operand| depth.checked_sub(1).map_or(0, |depth| self.clear_bits(operand, depth));
        match self.definitions[value.index()] {
            Some(&Op::Binary(Binary::And, a, b)) => of(a) | of(b),
            Some(&Op::Binary(Binary::Or | Binary::Xor, a, b)) | Some(&Op::Select(_, a, b)) => of(a) & of(b),
            Some(&Op::Binary(Binary::Mul, a, b)) => match self.kernel.values.as_constant(b) {
                Some(factor) if factor.is_power_of_two() => !(!of(a) << factor.ilog2()),
                _ => 0,
            },
            _ => self.kernel.values.as_constant(value).map_or(0, |bits| !bits),
        }
    }

    pub(super) fn dot(&mut self, op: Binary, values: [Value; 2], [a, b]: [Reg; 2]) -> Reg {
        let are_signed = [op != Binary::UDot, op == Binary::SDot];
        let [of_a, of_b] = [0, 1].map(|side| match are_signed[side] {
            _ if self.clear_bits(values[side], MAX_DEPTH) & SIGN_BITS == SIGN_BITS => Bytes::Small,
            true => Bytes::Signed,
            false => Bytes::Unsigned,
        });
        let orders = [(a, of_a, b, of_b), (b, of_b, a, of_a)];
        let mixed = orders.iter().find(|(_, first, _, second)| *first != Bytes::Signed && *second != Bytes::Unsigned);
        let small = orders.iter().find(|(_, first, _, second)| *first == Bytes::Small && *second != Bytes::Unsigned);
        let (zero, signs) = (a.ty.zero(), a.ty.constant(SIGN_BITS));
        match self.options.isa {
            _ if a.ty.lanes != self.options.isa.lanes() => self.dot_by_bytes([a, b], are_signed),
            Isa::Neon if self.options.has_dot_products && of_a != Bytes::Unsigned && of_b != Bytes::Unsigned => {
                let [a, b] = [a, b].map(|operand| self.split(operand, 8));
                self.w.call(Intrinsic::AddSignedDots, &[zero, a, b])
            }
            Isa::Neon => self.dot_by_bytes([a, b], are_signed),
            Isa::Avx512 if self.options.has_dot_products => {
                if let Some(&(unsigned, _, signed, _)) = mixed {
                    return self.w.call(Intrinsic::AddMixedDots, &[zero, unsigned, signed]);
                }
                // Flipping the top bits of one side moves each of its bytes by 128, and a second product takes that back.
                let flipped = self.w.binary(Binary::Xor, a, signs);
                let [moved, excess] = [flipped, signs].map(|first| {
                    let [unsigned, signed] = if of_a == Bytes::Signed { [first, b] } else { [b, first] };
                    self.w.call(Intrinsic::AddMixedDots, &[zero, unsigned, signed])
                });
                self.w.sub(moved, excess)
            }
            isa => match small.filter(|_| isa != Isa::Sse) {
                // With a small side, no sum of two products saturates.
                Some(&(small, _, signed, _)) => {
                    let (bytes, words) =
                        (vec![self.split(small, 8), self.split(signed, 8)], Ty::int(16).with_lanes(2 * a.ty.lanes));
                    let pairs = self.w.op(words, vector::Op::Call(Intrinsic::SumByteProducts, bytes));
                    self.w.op(a.ty, vector::Op::Call(Intrinsic::SumWordProducts, vec![pairs, words.constant(1)]))
                }
                None => self.dot_by_words([a, b], are_signed),
            },
        }
    }

    /// The same bits, in narrower lanes.
    fn split(&mut self, vector: Reg, bits: u32) -> Reg {
        self.w.bitcast(vector, Ty::int(bits).with_lanes(vector.ty.lanes * 32 / bits))
    }

    /// The byte at `shift` in each lane, widened.
    fn byte(&mut self, lanes: Reg, shift: u32, is_signed: bool) -> Reg {
        let top = lanes.ty.bits() - 8;
        let raised = self.w.with(Binary::Shl, lanes, (top - shift).into());
        self.w.with(if is_signed { Binary::AShr } else { Binary::LShr }, raised, top.into())
    }

    fn dot_by_words(&mut self, operands: [Reg; 2], are_signed: [bool; 2]) -> Reg {
        let words = operands.map(|operand| self.split(operand, 16));
        let [even, odd] = [0, 8].map(|shift| {
            let factors = [0, 1].map(|side| self.byte(words[side], shift, are_signed[side]));
            self.w.op(operands[0].ty, vector::Op::Call(Intrinsic::SumWordProducts, factors.into()))
        });
        self.w.add(even, odd)
    }

    fn dot_by_bytes(&mut self, operands: [Reg; 2], are_signed: [bool; 2]) -> Reg {
        [0, 8, 16, 24].into_iter().fold(operands[0].ty.zero(), |sum, shift| {
            let [a, b] = [0, 1].map(|side| self.byte(operands[side], shift, are_signed[side]));
            let product = self.w.binary(Binary::Mul, a, b);
            self.w.add(sum, product)
        })
    }
}
