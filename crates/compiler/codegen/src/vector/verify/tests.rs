use super::super::{Block, Builder, Cast, End, Odds, Predicate, Ty};
use super::*;
use crate::ir::Binary;

const LANES: Ty = Ty { lanes: 8, ..Ty::I32 };

/// A function that is being written, with a buffer to access, and numbers of which nothing is known.
struct Case {
    w: Builder,
    span: Reg,
    base: Reg,
    index: Reg,
    indices: Reg,
}

impl Case {
    fn places(&mut self, end: u64, stride: u32, ty: Ty) -> Reg {
        let places = self.w.op(Ty::I64, Op::Places { span: self.span, end, stride });
        let places = self.w.resize(places, ty.bits());
        self.w.broadcast(places, ty.lanes)
    }

    fn is_below(&mut self, index: Reg, end: u64, stride: u32) -> Reg {
        let places = self.places(end, stride, index.ty);
        self.w.compare(Predicate::Ult, index, places)
    }

    fn at(&mut self, index: Reg, stride: u64) -> Reg {
        let offset = self.w.scale(index, stride);
        self.w.offset(self.base, offset)
    }

    fn branch(&mut self, condition: Reg, holds: bool, write: impl FnOnce(&mut Builder)) {
        let outer = self.w.open();
        write(&mut self.w);
        let mut arms =
            [self.w.close(outer, End::Yield(Vec::new())), Block { body: Vec::new(), end: End::Yield(Vec::new()) }];
        arms.rotate_left((!holds).into());
        self.w.branch(condition, Odds::Unknown, arms);
    }
}

fn verdict_with(header: Function, write: impl FnOnce(&mut Case)) -> Result<(), String> {
    let mut w = Builder::default();
    let span = w.op(Ty::SPAN, Op::Open(Source::Buffer { index: 0, writable: true }));
    let (base, data) = (w.op(Ty::PTR, Op::Base(span)), w.op(Ty::PTR, Op::Fixed(Fixed::Stack { bytes: 32 })));
    let (index, indices) = (w.load(Ty::I64, data), w.load(LANES, data));
    let mut case = Case { w, span, base, index, indices };
    write(&mut case);
    Verified::new(case.w.finish(Function { buffers: 1, ..header })).map(drop).map_err(|error| error.to_string())
}

fn passes(write: impl FnOnce(&mut Case)) -> bool {
    verdict_with(Function { scratch_bytes: 256, ..Function::default() }, write).is_ok()
}

#[test]
fn a_refusal_names_the_access() {
    let verdict = verdict_with(Function::default(), |c| c.w.store(c.index, c.base));
    assert_eq!(verdict.unwrap_err(), "no guard covers `store %3, %1`");
}

#[test]
fn a_branch_guards_its_first_arm_as_far_as_its_count_reaches() {
    let load = |end, stride, holds| {
        passes(|c| {
            let (fits, from) = (c.is_below(c.index, end, stride), c.at(c.index, 4));
            let from = c.w.advance(from, 8);
            c.branch(fits, holds, |w| _ = w.load(LANES, from));
        })
    };
    assert!(load(40, 4, true) && load(41, 5, true));
    assert!(!load(39, 4, true) && !load(40, 3, true) && !load(40, 4, false));
}

#[test]
fn a_guard_is_for_one_index_one_memory_and_one_branch() {
    assert!(!passes(|c| {
        let other = c.w.with(Binary::Xor, c.index, 1);
        let (fits, from) = (c.is_below(other, 4, 4), c.at(c.index, 4));
        c.branch(fits, true, |w| _ = w.load(Ty::I32, from));
    }));
    assert!(!passes(|c| {
        let from = c.at(c.index, 4);
        c.span = c.w.op(Ty::SPAN, Op::Open(Source::Push));
        let fits = c.is_below(c.index, 4, 4);
        c.branch(fits, true, |w| _ = w.load(Ty::I32, from));
    }));
    assert!(!passes(|c| {
        let (fits, from) = (c.is_below(c.index, 4, 4), c.at(c.index, 4));
        c.branch(fits, true, |_| ());
        c.w.load(Ty::I32, from);
    }));
}

#[test]
fn a_gather_needs_the_guard_among_its_flags() {
    let gather = |join| {
        passes(|c| {
            let (fits, from) = (c.is_below(c.indices, 4, 4), c.at(c.indices, 4));
            let is_odd = c.w.resize(c.indices, 1);
            let flags = c.w.binary(join, is_odd, fits);
            c.w.load_lanes(LANES, from, flags);
        })
    };
    assert!(gather(Binary::And));
    assert!(!gather(Binary::Or));
}

#[test]
fn a_guard_does_not_follow_a_lane_to_another() {
    assert!(!passes(|c| {
        let fits = c.is_below(c.indices, 4, 4);
        let turned = c.w.shuffle(c.indices, c.indices, 8, |lane| 7 - lane);
        let from = c.at(turned, 4);
        c.w.load_lanes(LANES, from, fits);
    }));
    assert!(!passes(|c| {
        let (fits, first) = (c.is_below(c.indices, 4, 4), c.w.lane(c.indices, 0));
        let firsts = c.w.broadcast(first, 8);
        let from = c.at(firsts, 4);
        c.w.load_lanes(LANES, from, fits);
    }));
}

#[test]
fn offsets_into_a_large_buffer_need_64_bits() {
    let scatter = |cast: Option<Cast>| {
        verdict_with(Function { has_large_buffers: true, ..Function::default() }, |c| {
            let fits = c.is_below(c.indices, 4, 4);
            let indices = cast.map_or(c.indices, |cast| c.w.cast(cast, c.indices, LANES.with_int(64)));
            let to = c.at(indices, 4);
            c.w.store_lanes(c.indices, to, fits);
        })
    };
    assert!(scatter(Some(Cast::ZExt)).is_ok());
    assert!(scatter(Some(Cast::SExt)).is_err() && scatter(None).is_err());
}

#[test]
fn a_mask_or_a_minimum_keeps_an_offset_in_memory_of_a_known_length() {
    let store = |op, limit, memory: Fixed| {
        passes(|c| {
            let (base, offset) = (c.w.op(Ty::PTR, Op::Fixed(memory)), c.w.with(op, c.index, limit));
            let to = c.w.offset(base, offset);
            c.w.store(c.indices, to);
        })
    };
    let scratch = |offset| Fixed::Scratch { offset, bytes: 64 };
    assert!(store(Binary::And, 32, scratch(192)) && store(Binary::UMin, 32, scratch(0)));
    assert!(!store(Binary::UMin, 33, scratch(0)) && !store(Binary::SMin, 32, scratch(0)));
    assert!(!store(Binary::And, 32, scratch(193)) && !store(Binary::And, 32, Fixed::Constant(vec![0; 64])));
}

#[test]
fn a_pointer_never_comes_out_of_memory() {
    assert!(!passes(|c| {
        let pointer = c.w.load(Ty::PTR, c.base);
        c.w.load(Ty::I32, pointer);
    }));
}

#[test]
fn both_sides_of_a_guard_have_one_type() {
    assert!(!passes(|c| _ = c.w.op(Ty::I1, Op::Compare(Predicate::Ult, c.index, Ty::int(8).constant(200)))));
}
