//! Bounds on integers, which let accesses go unchecked.
//!
//! Memory safety rests on this. A bound holds in every lane, active or not, and takes nothing from branch conditions;
//! so results of branches and loops, which hold leftovers in inactive lanes, have none.

use super::{Gang, Shapes};
use crate::ir::{Binary, Builtin, Compare, Convert, Kernel, Loop, Op, Stmt, Value, walk};

/// The least and the greatest value, as unsigned numbers.
type Range = (u64, u64);

pub struct Ranges {
    ranges: Vec<Range>,
    /// Whether the bound rests on a counter's, which does not hold on the way out of its loop.
    has_counter: Vec<bool>,
}

impl Ranges {
    pub fn of(kernel: &Kernel, gang: Gang, shapes: &Shapes) -> Ranges {
        let values = &kernel.values;
        let start = |value| values.as_constant(value).map_or((0, values.ty(value).mask()), |bits| (bits, bits));
        let ranges = (0..values.count() as u32).map(Value).map(start).collect();
        let mut this = Ranges { ranges, has_counter: vec![false; values.count()] };
        let definitions = kernel.definitions();
        walk(&kernel.body, &mut |stmt| {
            let found = match stmt {
                Stmt::Let(value, op) => this.operation(kernel, gang, *value, op).map(|range| (*value, range)),
                Stmt::Loop(repeat) => this.counter(kernel, &definitions, repeat),
                _ => None,
            };
            if let Some((value, range)) = found
                && range.1 <= values.ty(value).mask()
                && (matches!(stmt, Stmt::Let(..)) || shapes.get(value).is_uniform())
            {
                this.ranges[value.index()] = range;
                this.has_counter[value.index()] = definitions[value.index()]
                    .is_none_or(|op| op.operand_list().iter().any(|operand| this.has_counter[operand.index()]));
            }
        });
        this
    }

    /// Whether no lane has the sign bit set, wherever the value is used.
    pub fn is_positive(&self, kernel: &Kernel, value: Value) -> bool {
        !self.has_counter[value.index()] && self.max(value) < kernel.values.ty(value).sign_bit()
    }

    /// No lane of the value is greater, wherever memory is accessed.
    pub fn max(&self, value: Value) -> u64 {
        self.ranges[value.index()].1
    }

    fn get(&self, value: Value) -> Range {
        self.ranges[value.index()]
    }

    fn operation(&self, kernel: &Kernel, gang: Gang, result: Value, op: &Op) -> Option<Range> {
        let ty = kernel.values.ty(result);
        let is_positive = |value| self.max(value) < kernel.values.ty(value).sign_bit();
        match *op {
            Op::Builtin(Builtin::LocalIndex) => Some((0, u64::from(gang.count() * gang.width()) - 1)),
            Op::Select(_, a, b) => Some((self.get(a).0.min(self.get(b).0), self.max(a).max(self.max(b)))),
            Op::Convert(Convert::ZeroExtend | Convert::Truncate, a) => Some(self.get(a)),
            Op::Convert(Convert::SignExtend, a) if is_positive(a) => Some(self.get(a)),
            Op::Binary(op, a, b) if ty.is_int() => {
                let ((a_min, a_max), (b_min, b_max)) = (self.get(a), self.get(b));
                let op = match op {
                    Binary::SDiv if is_positive(a) && is_positive(b) => Binary::UDiv,
                    Binary::SRem if is_positive(a) && is_positive(b) => Binary::URem,
                    Binary::SMin if is_positive(a) && is_positive(b) => Binary::UMin,
                    Binary::AShr if is_positive(a) => Binary::LShr,
                    other => other,
                };
                Some(match op {
                    Binary::Add if b_min == b_max && b_min >= ty.sign_bit() => {
                        let taken = b_min.wrapping_neg() & ty.mask();
                        (a_min.checked_sub(taken)?, a_max - taken)
                    }
                    Binary::Add => (a_min.checked_add(b_min)?, a_max.checked_add(b_max)?),
                    Binary::Sub => (a_min.checked_sub(b_max)?, a_max - b_min),
                    Binary::Mul => (a_min.checked_mul(b_min)?, a_max.checked_mul(b_max)?),
                    Binary::UDiv => (0, a_max / b_min.max(1)),
                    Binary::URem => (0, a_max.min(b_max.saturating_sub(1))),
                    Binary::And | Binary::UMin => (0, a_max.min(b_max)),
                    Binary::Or | Binary::Xor => (0, (a_max | b_max).checked_add(1)?.checked_next_power_of_two()? - 1),
                    Binary::LShr if b_max < ty.bits().into() => (a_min >> b_max, a_max >> b_min),
                    Binary::UMax => (a_min.max(b_min), a_max.max(b_max)),
                    Binary::SMax if is_positive(b) => (b_min, ty.mask() >> 1),
                    _ => return None,
                })
            }
            _ => None,
        }
    }

    /// A parameter that the loop's first exit holds below a constant, before anything but arithmetic has used it.
    ///
    /// It must be uniform, or lanes that have left would count on. The exit's results get no bound from it.
    fn counter(&self, kernel: &Kernel, definitions: &[Option<&Op>], repeat: &Loop) -> Option<(Value, Range)> {
        let first = repeat.body.iter().find(|stmt| !matches!(stmt, Stmt::Let(_, op) if op.is_pure()))?;
        let Stmt::Exit { condition, .. } = first else { return None };
        let &Op::Compare(op, limit, param) = definitions[condition.index()]? else { return None };
        let i = repeat.params.iter().position(|other| *other == param)?;
        let limit = kernel.values.as_constant(limit)?;
        let max = match op {
            Compare::ULe | Compare::SLe => limit.checked_sub(1)?,
            Compare::ULt | Compare::SLt => limit,
            _ => return None,
        };
        if matches!(op, Compare::SLe | Compare::SLt) {
            // A signed test lets negative numbers by, so the counter must never become one.
            let &Op::Binary(Binary::Add, from, step) = definitions[repeat.next[i].index()]? else { return None };
            let most = limit.checked_add(kernel.values.as_constant(step)?)?.max(self.max(repeat.first[i]));
            if from != param || most >= kernel.values.ty(param).sign_bit() {
                return None;
            }
        }
        Some((param, (0, max)))
    }
}
