//! What is certain of integers. All are taken as unsigned, and what is said of a vector is said of each lane.

use super::super::{Cast, Name, Op, Predicate, Reg, Source};
use crate::ir::Binary;
use crate::launch::READABLE_BYTES;

/// Of the operations that are followed back from an integer.
const MAX_DEPTH: u32 = 14;

/// `less < than`.
#[derive(Clone, Copy)]
pub struct Fact {
    pub less: Reg,
    than: Reg,
}

pub struct Bounds<'a> {
    /// By the register's number.
    pub definitions: &'a [Option<Op>],
    pub constants: &'a [Vec<u64>],
}

/// What still holds of another lane.
fn of_scalars(facts: &[Fact]) -> Vec<Fact> {
    facts.iter().copied().filter(|fact| !fact.less.ty.is_vector()).collect()
}

impl<'a> Bounds<'a> {
    pub fn definition(&self, reg: Reg) -> Option<&'a Op> {
        self.definitions[reg.local()?].as_ref()
    }

    /// Adds what follows if the top bit of `condition` is set.
    pub fn learn(&self, condition: Reg, facts: &mut Vec<Fact>) {
        let mut pending = vec![condition];
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(condition) = pending.pop() {
            match self.definition(condition).filter(|_| seen.insert(condition)) {
                Some(&Op::Binary(Binary::And, a, b)) => pending.extend([a, b]),
                Some(&Op::Cast(Cast::SExt, narrow)) => pending.push(narrow),
                Some(&Op::Compare(Predicate::Slt, mask, zero)) if zero.is_zero() => pending.push(mask),
                Some(&Op::Compare(Predicate::Ult, less, than)) => facts.push(Fact { less, than }),
                _ => {}
            }
        }
    }

    pub fn with(&self, condition: Reg, facts: &[Fact]) -> Vec<Fact> {
        let mut more = facts.to_vec();
        self.learn(condition, &mut more);
        more
    }

    pub fn max(&self, reg: Reg, facts: &[Fact]) -> u64 {
        self.max_within(reg, facts, MAX_DEPTH)
    }

    /// The same with no facts, by half as many operations. So it is still found from a value that has come of this one.
    pub fn plain_max(&self, reg: Reg) -> u64 {
        self.max_within(reg, &[], MAX_DEPTH / 2)
    }

    fn max_within(&self, reg: Reg, facts: &[Fact], depth: u32) -> u64 {
        let any = reg.ty.ones();
        let under = |reg, facts: &[Fact]| if depth == 0 { any } else { self.max_within(reg, facts, depth - 1) };
        let of = |reg| under(reg, facts);
        let computed = match (reg.name, self.definition(reg)) {
            _ if reg.ty.bits() > 64 => return u64::MAX,
            (Name::Splat(bits), _) => return bits,
            (Name::Lanes(number), _) => self.constants[number as usize].iter().copied().max(),
            (_, Some(&Op::Binary(Binary::And | Binary::UMin, a, b))) => Some(of(a).min(of(b))),
            (_, Some(&Op::Binary(Binary::Add, a, b))) => of(a).checked_add(of(b)),
            (_, Some(&Op::Binary(Binary::Mul, a, b))) => of(a).checked_mul(of(b)),
            (_, Some(&Op::Binary(op @ (Binary::Shl | Binary::LShr), a, by))) => {
                let by = by.splat().filter(|by| *by < reg.ty.bits().into());
                by.and_then(|by| if op == Binary::Shl { of(a).checked_mul(1 << by) } else { Some(of(a) >> by) })
            }
            (_, Some(&Op::Cast(Cast::ZExt | Cast::Trunc, a) | &Op::Broadcast(a))) => Some(of(a)),
            (_, Some(&Op::Extract(vector, lane))) if lane.is_constant() => Some(under(vector, &of_scalars(facts))),
            (_, Some(&Op::Select(condition, a, b))) => Some(under(a, &self.with(condition, facts)).max(of(b))),
            _ => None,
        };
        // What may have wrapped around may be anything.
        let computed = computed.filter(|most| *most <= any && depth > 0).unwrap_or(any);
        let limits = facts.iter().filter(|fact| fact.less == reg).filter_map(|fact| fact.than.splat());
        limits.fold(computed, |most, limit| most.min(limit.saturating_sub(1)))
    }

    /// The `end` and the `stride` of a count of the span's places that `limit` is no greater than.
    fn places(&self, span: Reg, limit: Reg) -> Option<(u64, u64)> {
        match *self.definition(limit)? {
            Op::Places { span: counted, end, stride } if counted == span => Some((end, stride.into())),
            Op::Binary(Binary::UMin, a, _) | Op::Cast(Cast::Trunc, a) | Op::Broadcast(a) => self.places(span, a),
            _ => None,
        }
    }

    fn allows(&self, span: Reg, writes: bool) -> bool {
        match self.definition(span) {
            Some(&Op::Open(Source::Buffer { writable, .. })) => writable || !writes,
            Some(Op::Open(Source::Push)) => !writes,
            other => matches!(other, Some(Op::Open(Source::Mapping(_)))),
        }
    }

    /// Whether so many bytes at the start of a span may be accessed.
    pub fn holds(&self, span: Reg, bytes: u64, writes: bool, facts: &[Fact]) -> bool {
        let is_mapping = matches!(self.definition(span), Some(Op::Open(Source::Mapping(_))));
        let shown = facts.iter().filter_map(|fact| {
            let (end, stride) = self.places(span, fact.than)?;
            Some(fact.less.splat().unwrap_or(0).saturating_mul(stride).saturating_add(end))
        });
        let certain = if writes || is_mapping { 0 } else { READABLE_BYTES };
        self.allows(span, writes) && bytes <= shown.fold(certain, u64::max)
    }

    /// Whether `index * scale + end` is at most the length of a span that allows the access.
    ///
    /// The sums and products that make up `index` are taken as exact. One that wraps around only gives less.
    pub fn fits(&self, span: Reg, index: Reg, (scale, end): (u64, u64), writes: bool, facts: &[Fact]) -> bool {
        let is_guard = |fact: &Fact| {
            fact.less == index
                && self.places(span, fact.than).is_some_and(|places| end <= places.0 && scale <= places.1)
        };
        if facts.iter().any(is_guard) {
            return self.allows(span, writes);
        }
        let fits = |index, scale, end, facts: &[Fact]| self.fits(span, index, (scale, end), writes, facts);
        let past = |constant: Reg| self.max(constant, &[]).saturating_mul(scale).saturating_add(end);
        match self.definition(index) {
            _ if index.is_constant() => self.holds(span, past(index), writes, facts),
            Some(&Op::Binary(Binary::Add, a, b)) if b.is_constant() => fits(a, scale, past(b), facts),
            Some(&Op::Binary(Binary::Mul, a, b)) => fits(a, scale.saturating_mul(self.max(b, &[])), end, facts),
            Some(&Op::Binary(Binary::Shl, a, by)) => {
                let by = by.splat().filter(|by| *by < index.ty.bits().into());
                by.is_some_and(|by| fits(a, scale.saturating_mul(1 << by), end, facts))
            }
            Some(&Op::Cast(Cast::ZExt, a)) => fits(a, scale, end, facts),
            Some(&Op::Extract(vector, lane)) if lane.is_constant() => fits(vector, scale, end, &of_scalars(facts)),
            Some(&Op::Select(condition, a, b)) => {
                fits(a, scale, end, &self.with(condition, facts)) && fits(b, scale, end, facts)
            }
            _ => false,
        }
    }

    /// Whether lane `i` of a vector is `first + i * step`.
    pub fn is_ramp(&self, vector: Reg, first: Reg, step: u64) -> bool {
        let Some(&Op::Binary(Binary::Add, firsts, steps)) = self.definition(vector) else { return false };
        let is_step = |lane: u32| steps.lane(self.constants, lane) == Some(u64::from(lane) * step);
        first.ty.bits() >= 32
            && self.definition(firsts) == Some(&Op::Broadcast(first))
            && (0..steps.ty.lanes).all(is_step)
    }
}
