//! Patterns that an operation usually keeps, and what tells at run time whether it did.

use std::rc::Rc;

use super::{Analysis, Fact, Shape, low_mask};
use crate::ir::{Binary, Compare, Convert, Op, Type, Value};

/// Lanes that are further apart than this are unlikely to stay together.
const MAX_SPAN: i64 = 1 << 16;
/// How deeply the tests of a condition may nest.
const MAX_TESTS: u32 = 3;

#[derive(Clone, PartialEq)]
pub enum Guess {
    /// Only the lanes themselves can tell.
    Probe,
    /// No lane of the index passes the limit.
    Unclamped { index: Value, limit: Value },
    /// The multiples of the divisor fall between the expected lanes of the index.
    Divided {
        index: Value,
        /// `Err` is a constant.
        divisor: Result<Value, u64>,
        /// The greatest that a lane may be, unless it does no harm to wrap around.
        max: Option<u64>,
        periods: Rc<[Period]>,
    },
    /// Every lane takes `index`, since it meets the condition, as in a test of bounds.
    Chosen { index: Value, condition: Value },
    /// Each register is aligned, so that an exclusive or only moves it and swaps its lanes.
    Twisted { index: Value, by: Value },
}

/// One class of the result of a division. The guess holds if the remainder of its lowest lane, plus `least`, is not
/// negative, and plus `most` is below the divisor.
#[derive(Clone, PartialEq)]
pub struct Period {
    pub lowest_lane: usize,
    /// From that lane to the highest.
    pub span: u64,
    pub least: i64,
    pub most: i64,
}

/// What an operation takes of a division.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Quotient,
    Remainder,
    Multiple,
}

impl Analysis<'_> {
    /// For an index that is replaced by a constant unless it is within some limits.
    pub(super) fn chosen(&self, condition: Value, index: Value, instead: Value) -> Option<Fact> {
        let fact = self.fact(index);
        let is_index = matches!(fact.shape, Shape::Exact | Shape::Likely) && self.constant(instead).is_some();
        (is_index && !self.shape(condition).is_uniform() && self.tests_limits(condition, MAX_TESTS)).then(|| Fact {
            shape: Shape::Likely,
            guess: Some(Guess::Chosen { index, condition }),
            ..fact.clone()
        })
    }

    /// Whether it says no more than that indices with patterns are below uniform limits, and that uniform things hold.
    fn tests_limits(&self, condition: Value, depth: u32) -> bool {
        match self.definitions[condition.index()] {
            _ if self.shape(condition).is_uniform() => true,
            Some(&Op::Binary(Binary::And, a, b)) => {
                depth > 0 && [a, b].into_iter().all(|it| self.tests_limits(it, depth - 1))
            }
            Some(&Op::Compare(Compare::ULt, index, limit)) => {
                self.shape(index) != Shape::Varying && self.is_narrow(index) && self.shape(limit).is_uniform()
            }
            _ => false,
        }
    }

    fn is_narrow(&self, index: Value) -> bool {
        (0..self.width()).all(|lane| self.fact(index).pattern.distance(lane).unsigned_abs() < MAX_SPAN as u64)
    }

    pub(super) fn guess(&self, ty: Type, op: &Op) -> Option<Fact> {
        use Binary::*;
        let (op, mut index, mut other) = match *op {
            Op::Binary(op, a, b) => (op, a, b),
            Op::Convert(op @ (Convert::ZeroExtend | Convert::SignExtend), a) => {
                let max = self.kernel.values.ty(a).mask() >> u32::from(op == Convert::SignExtend);
                return self.divided(ty, a, Err(1), Some(max), Part::Quotient);
            }
            _ => return None,
        };
        if matches!(op, UMin | UMax | SMin | SMax | And | Or | Xor) && self.shape(index).is_uniform() {
            (index, other) = (other, index);
        }
        let (fact, c) = (self.fact(index), self.constant(other));

        if !self.shape(other).is_uniform() || !self.is_narrow(index) {
            return matches!(op, UMin | UMax | SMin | SMax).then(|| self.mix(fact, self.fact(other)));
        }
        let max = Some(ty.mask() >> u32::from(matches!(op, AShr | SDiv | SRem)));
        let divisor = c.map_or(Ok(other), Err);
        match (op, c) {
            (UMin | UMax | SMin | SMax, _) => Some(Fact {
                shape: Shape::Likely,
                guess: Some(Guess::Unclamped { index, limit: other }),
                ..fact.clone()
            }),
            (UDiv | SDiv, _) => self.divided(ty, index, divisor, max, Part::Quotient),
            (URem | SRem, _) => self.divided(ty, index, divisor, max, Part::Remainder),
            (LShr | AShr, Some(by @ 0..31)) => self.divided(ty, index, Err(1 << by), max, Part::Quotient),
            (And, Some(mask)) if mask < 1 << 30 && (mask + 1).is_power_of_two() => {
                self.divided(ty, index, Err(mask + 1), None, Part::Remainder)
            }
            (And, Some(mask)) if (mask.wrapping_neg() & ty.mask()).is_power_of_two() => {
                self.divided(ty, index, Err(mask.wrapping_neg() & ty.mask()), None, Part::Multiple)
            }
            (Xor, _)
                if ty == Type::I32 && self.gang.can_twist() && fact.pattern.steps_by(1, self.gang.lanes as usize) =>
            {
                let lanes = self.gang.lanes as usize;
                let registers = self.patterned(ty, Shape::Likely, 0, |lane| (lane / lanes, (lane % lanes) as i64));
                Some(Fact { guess: Some(Guess::Twisted { index, by: other }), ..registers })
            }
            // The other bits may all lie above those in which the lanes differ.
            (And, None) | (Or, _) => Some(fact.probed()),
            _ => None,
        }
    }

    /// A power of two is expected to divide the lowest lane of each class, as far as its low bits are not known. Any other
    /// divisor is expected to have no multiple inside a register.
    fn divided(
        &self,
        ty: Type,
        index: Value,
        divisor: Result<Value, u64>,
        max: Option<u64>,
        part: Part,
    ) -> Option<Fact> {
        let fact = self.fact(index);
        let d = match divisor {
            Err(d @ 1..0x4000_0000) => d as i64,
            Err(_) => return None,
            Ok(_) => i64::MAX,
        };
        let (is_power_of_two, lanes) = (d.count_ones() == 1, self.gang.lanes as usize);
        let key = |lane| (fact.pattern.class(lane), if is_power_of_two { 0 } else { lane / lanes });
        let classes = super::Pattern::new(Type::I64, self.width(), |lane| (key(lane), fact.pattern.distance(lane)));
        let (bits, mut offsets, mut periods) = (fact.zeros.min(d.trailing_zeros()), vec![0; self.width()], Vec::new());
        let mut is_constant = part == Part::Remainder;
        for class in 0..classes.leaders().len() {
            let lowest_lane = classes.members(class).min_by_key(|lane| classes.distance(*lane))?;
            let phase = fact.offset(lowest_lane) & low_mask(bits) as i64;
            let at = |lane| phase.saturating_add(classes.distance(lane).saturating_sub(classes.distance(lowest_lane)));
            let span = classes.members(class).map(at).max()? - phase;
            if span >= MAX_SPAN || !is_power_of_two && phase + span >= d {
                return None;
            }
            for lane in classes.members(class) {
                offsets[lane] = match part {
                    Part::Quotient => at(lane) / d,
                    Part::Remainder => at(lane) % d,
                    Part::Multiple => at(lane) / d * d,
                };
            }
            let remainders = classes.members(class).map(|lane| at(lane) % d);
            let (least, most) = (remainders.clone().min()?, remainders.max()?);
            is_constant &= least == 0 && most == d - 1;
            periods.push(Period { lowest_lane, span: span as u64, least: least - phase, most: most - phase });
        }
        let zeros = match part {
            _ if is_constant => 64,
            Part::Quotient => 0,
            Part::Remainder => bits,
            Part::Multiple => d.trailing_zeros(),
        };
        let result = self.patterned(ty, Shape::Likely, zeros, |lane| (classes.class(lane), offsets[lane]));
        Some(Fact { guess: Some(Guess::Divided { index, divisor, max, periods: periods.into() }), ..result })
    }
}
