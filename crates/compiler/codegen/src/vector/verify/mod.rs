//! Shows that every access of a function lies inside its memory. Machine code is made only of what has passed.
//!
//! It trusts no analysis and no other pass. It follows each pointer back to its memory, and each offset back to a
//! constant, a mask, a minimum, or a comparison that is known to hold there: by the branch around the access, by a
//! `Select` on the way, or by the access's own flags. LLVM's verifier checks most types, and that definitions come first.

mod bounds;
#[cfg(test)]
mod tests;

use std::ops::Deref;

pub(super) use self::bounds::Bounds;
use self::bounds::Fact;
use super::print::Printer;
use super::{Effect, Fixed, Function, Op, Reg, Source, Stmt};
use crate::launch::Mapping;

#[derive(Debug, thiserror::Error)]
#[error("no guard covers `{0}`")]
pub struct Unguarded(String);

/// A function that touches only the memory that it is given.
pub struct Verified(Function);

impl Deref for Verified {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.0
    }
}

impl Verified {
    pub fn new(function: Function) -> Result<Self, Unguarded> {
        let mut definitions = vec![None; function.registers as usize];
        let mut is_defined = vec![false; definitions.len()];
        let mut repeated = None;
        for stmt in &function.body {
            stmt.walk(&mut |stmt| {
                let defined = match stmt {
                    Stmt::Outlined { .. } => Vec::new(),
                    Stmt::Loop { params, results, .. } => [&params[..], results].concat(),
                    _ => stmt.results().to_vec(),
                };
                for number in defined.into_iter().filter_map(Reg::local) {
                    repeated = repeated.or(std::mem::replace(&mut is_defined[number], true).then_some(stmt));
                    definitions[number] = if let Stmt::Let(_, op) = stmt { Some(op.clone()) } else { None };
                }
            });
        }
        let bounds = Bounds { definitions: &definitions, constants: &function.constants };
        let mut verifier = Verifier { function: &function, bounds, facts: Vec::new() };
        match repeated.or_else(|| verifier.list(&function.body, false).err()) {
            Some(stmt) => Err(Unguarded(Printer::new(&function).head(stmt))),
            None => Ok(Self(function)),
        }
    }
}

struct Verifier<'a> {
    function: &'a Function,
    bounds: Bounds<'a>,
    /// What the enclosing branches have shown.
    facts: Vec<Fact>,
}

impl<'a> Verifier<'a> {
    /// The error is the statement at fault.
    fn list(&mut self, body: &'a [Stmt], is_outlined: bool) -> Result<(), &'a Stmt> {
        for stmt in body {
            match stmt {
                Stmt::If { condition, arms: [then, otherwise], .. } => {
                    let outer = self.facts.len();
                    self.bounds.learn(*condition, &mut self.facts);
                    self.list(&then.body, is_outlined)?;
                    self.facts.truncate(outer);
                    self.list(&otherwise.body, is_outlined)?;
                }
                Stmt::Loop { body, .. } => self.list(&body.body, is_outlined)?,
                Stmt::Outlined { body, .. } => self.list(body, true)?,
                Stmt::Let(_, Op::Fixed(Fixed::Stack { .. })) if is_outlined => return Err(stmt),
                Stmt::Let(result, op) if self.allows(*result, op) => {}
                Stmt::Do(effect) if self.allows_effect(effect) => {}
                _ => return Err(stmt),
            }
        }
        Ok(())
    }

    fn allows(&self, result: Reg, op: &Op) -> bool {
        let Function { buffers, mappings, scratch_bytes, .. } = *self.function;
        let copies = u64::from(mappings) * size_of::<Mapping>() as u64;
        match *op {
            Op::Fixed(Fixed::Scratch { offset, bytes }) => {
                offset >= copies && offset.saturating_add(bytes) <= scratch_bytes
            }
            Op::Open(Source::Buffer { index, .. }) => index < buffers,
            Op::Open(Source::Mapping(copy)) => copy < mappings && copies <= scratch_bytes,
            Op::Places { stride, .. } => stride > 0,
            // LLVM is told only the first one's type.
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => a.ty == b.ty,
            Op::Load { from, flags } => self.access(result, from, flags, false),
            Op::AtomicLoad(from) => self.reaches(from, result.ty.size(), false, &self.facts),
            Op::AtomicUpdate { at, operand, .. } | Op::CompareExchange { at, new: operand, .. } => {
                self.reaches(at, operand.ty.size(), true, &self.facts)
            }
            _ => true,
        }
    }

    fn allows_effect(&self, effect: &Effect) -> bool {
        let writes = |at, bytes| self.reaches(at, bytes, true, &self.facts);
        match *effect {
            Effect::Store { value, to, flags } => self.access(value, to, flags, true),
            Effect::Stream { value, to } => writes(to, value.ty.size()),
            Effect::Zero { at, bytes } => writes(at, bytes),
            Effect::Libm { at, count, .. } => writes(at, u64::from(count) * size_of::<f32>() as u64),
            Effect::FindMapping { copy, .. } => self.allows(super::Ty::SPAN.zero(), &Op::Open(Source::Mapping(copy))),
            Effect::Lanes { ref plan, memory, area, .. } => {
                let is_fixed = matches!(self.bounds.definition(memory), Some(Op::Fixed(_)));
                let is_whole = is_fixed && self.reaches(memory, 0, plan.is_store, &[])
                    || self.bounds.holds(memory, 0, plan.is_store, &[]);
                is_whole && writes(area, plan.area_bytes())
            }
            Effect::Prefetch(_) | Effect::Fence | Effect::StreamFence | Effect::Pause => true,
        }
    }

    /// A load or a store of `value`, in the lanes that have their flags set.
    fn access(&self, value: Reg, pointer: Reg, flags: Reg, writes: bool) -> bool {
        let (mut facts, element) = (self.facts.clone(), u64::from(value.ty.bytes()));
        if pointer.ty.is_vector() {
            self.bounds.learn(flags, &mut facts);
            return self.reaches(pointer, element, writes, &facts);
        }
        let is_set = |lane: &u32| flags.lane(&self.function.constants, *lane) != Some(0);
        let lanes = (0..value.ty.lanes.max(1)).rfind(is_set).map_or(0, |last| last + 1);
        if self.reaches(pointer, u64::from(lanes) * element, writes, &facts) {
            return true;
        }
        // The flags may be guards on each lane's own offset.
        self.bounds.learn(flags, &mut facts);
        let Some(&Op::Offset(base, first)) = self.bounds.definition(pointer) else { return false };
        let is_guarded = |fact: &Fact| {
            self.bounds.is_ramp(fact.less, first, element) && self.leads(base, fact.less, element, writes, &facts)
        };
        facts.iter().any(is_guarded)
    }

    /// Whether so many bytes may be accessed at a pointer, or at each of a vector of them.
    fn reaches(&self, pointer: Reg, bytes: u64, writes: bool, facts: &[Fact]) -> bool {
        match self.bounds.definition(pointer) {
            Some(Op::Fixed(memory)) => bytes <= memory.bytes() && !(writes && matches!(memory, Fixed::Constant(_))),
            Some(&Op::Base(span)) => self.bounds.holds(span, bytes, writes, facts),
            Some(&Op::Broadcast(scalar)) => self.reaches(scalar, bytes, writes, facts),
            Some(&Op::Select(condition, a, b)) => {
                self.reaches(a, bytes, writes, &self.bounds.with(condition, facts))
                    && self.reaches(b, bytes, writes, facts)
            }
            Some(&Op::Offset(base, offset)) => self.leads(base, offset, bytes, writes, facts),
            _ => false,
        }
    }

    /// As `reaches`, for `base + offset`. An offset is signed, so it must also be too small to be negative.
    fn leads(&self, base: Reg, offset: Reg, bytes: u64, writes: bool, facts: &[Fact]) -> bool {
        if let Some(&Op::Base(span)) = self.bounds.definition(base)
            && (offset.ty.bits() == 64 || offset.ty.bits() == 32 && self.is_short(span))
            && self.bounds.fits(span, offset, (1, bytes), writes, facts)
        {
            return true;
        }
        let most = self.bounds.max(offset, facts);
        most <= offset.ty.ones() >> 1 && self.reaches(base, most.saturating_add(bytes), writes, facts)
    }

    /// Whether a span is shorter than `launch::LARGE_BUFFER_BYTES`.
    fn is_short(&self, span: Reg) -> bool {
        match self.bounds.definition(span) {
            Some(Op::Open(Source::Buffer { .. })) => !self.function.has_large_buffers,
            other => matches!(other, Some(Op::Open(Source::Push))),
        }
    }
}
