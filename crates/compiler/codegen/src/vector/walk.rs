//! Traversals that passes share.

use super::{Argument, Block, Effect, End, Op, Reg, Source, Stmt};

impl Op {
    pub fn operands(&self, visit: &mut impl FnMut(Reg)) {
        match *self {
            Op::Argument(_) | Op::Fixed(_) | Op::Open(_) => {}
            Op::Base(a) | Op::Start(a) | Op::Places { span: a, .. } => visit(a),
            Op::Cast(_, a) | Op::Broadcast(a) | Op::AtomicLoad(a) => visit(a),
            Op::Offset(a, b) | Op::Extract(a, b) | Op::Shuffle(a, b, _) => [a, b].into_iter().for_each(visit),
            Op::Binary(_, a, b) | Op::Fusable(_, a, b) | Op::Compare(_, a, b) => [a, b].into_iter().for_each(visit),
            Op::Load { from: a, flags: b } | Op::AtomicUpdate { at: a, operand: b, .. } => {
                [a, b].into_iter().for_each(visit)
            }
            Op::Select(a, b, c) | Op::CompareExchange { at: a, expected: b, new: c } => {
                [a, b, c].into_iter().for_each(visit)
            }
            Op::Call(_, ref operands) => operands.iter().copied().for_each(visit),
        }
    }

    /// Whether it must be done even if its result is not used.
    pub fn has_effect(&self) -> bool {
        matches!(self, Op::AtomicLoad(_) | Op::AtomicUpdate { .. } | Op::CompareExchange { .. })
    }

    /// Whether doing it again would give the same.
    pub fn is_pure(&self) -> bool {
        let changes = matches!(self, Op::Argument(Argument::Cancelled) | Op::Open(Source::Mapping(_)));
        !(changes || self.has_effect() || matches!(self, Op::Load { .. } | Op::Fixed(super::Fixed::Stack { .. })))
    }
}

impl Effect {
    pub fn operands(&self, visit: &mut impl FnMut(Reg)) {
        match *self {
            Effect::Store { value: a, to: b, flags: c } | Effect::Lanes { memory: a, active: b, area: c, .. } => {
                [a, b, c].into_iter().for_each(visit)
            }
            Effect::Stream { value, to } => [value, to].into_iter().for_each(visit),
            Effect::Zero { at, .. } | Effect::Prefetch(at) | Effect::Libm { at, .. } => visit(at),
            Effect::FindMapping { address, .. } => visit(address),
            Effect::Fence | Effect::StreamFence | Effect::Pause => {}
        }
    }
}

impl End {
    pub fn values(&self) -> &[Reg] {
        match self {
            End::Yield(values) | End::Break(values) => values,
            End::Return => &[],
        }
    }
}

impl Stmt {
    /// Those of a branch or a loop.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Stmt::If { arms, .. } => arms,
            Stmt::Loop { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }

    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Stmt::If { arms, .. } => arms,
            Stmt::Loop { body, .. } => std::slice::from_mut(body),
            _ => &mut [],
        }
    }

    /// The registers that it defines for the statements after it.
    pub fn results(&self) -> &[Reg] {
        match self {
            Stmt::Let(result, _) => std::slice::from_ref(result),
            Stmt::If { results, .. } | Stmt::Loop { results, .. } | Stmt::Outlined { outputs: results, .. } => results,
            Stmt::Do(_) => &[],
        }
    }

    /// The registers that it uses, with those at the ends of its blocks, but not those of nested statements.
    pub fn operands(&self, visit: &mut impl FnMut(Reg)) {
        match self {
            Stmt::Let(_, op) => op.operands(visit),
            Stmt::Do(effect) => effect.operands(visit),
            Stmt::If { condition, .. } => visit(*condition),
            Stmt::Loop { first: given, .. } | Stmt::Outlined { inputs: given, .. } => {
                given.iter().copied().for_each(&mut *visit)
            }
        }
        self.blocks().iter().flat_map(|block| block.end.values()).copied().for_each(visit);
    }

    /// Visits it, and then every statement inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        let outlined = if let Stmt::Outlined { body, .. } = self { &body[..] } else { &[] };
        self.blocks().iter().flat_map(|block| &block.body).chain(outlined).for_each(|inner| inner.walk(visit));
    }
}
