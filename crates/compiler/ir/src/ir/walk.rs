//! Traversals that passes share.

use super::{Address, Atomic, Op, Remark, Stmt, Subgroup, Value};

/// Writes the shared and the mutable form of a traversal from one text.
macro_rules! operands {
    ($name:ident $(, $mut:tt)?) => {
        impl Address {
            pub fn $name(& $($mut)? self, visit: &mut impl FnMut(& $($mut)? Value)) {
                for term in & $($mut)? self.terms {
                    visit(& $($mut)? term.index);
                }
            }
        }

        impl Op {
            pub fn $name(& $($mut)? self, visit: &mut impl FnMut(& $($mut)? Value)) {
                match self {
                    Op::Builtin(_) | Op::Size(_) => {}
                    Op::Unary(_, a)
                    | Op::Convert(_, a)
                    | Op::Subgroup(
                        Subgroup::Ballot(a)
                        | Subgroup::First(a)
                        | Subgroup::Reduce { value: a, .. }
                        | Subgroup::Scan { value: a, .. },
                    ) => visit(a),
                    Op::Binary(_, a, b) | Op::Compare(_, a, b) | Op::Subgroup(Subgroup::Shuffle { value: a, lane: b }) => {
                        [a, b].into_iter().for_each(visit)
                    }
                    Op::Fma(a, b, c) | Op::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
                    Op::Load(address) => address.$name(visit),
                    Op::Atomic(atomic, address) => {
                        address.$name(visit);
                        match atomic {
                            Atomic::Load => {}
                            Atomic::Exchange(a) | Atomic::Update(_, a) => visit(a),
                            Atomic::CompareExchange { expected, new } => [expected, new].into_iter().for_each(visit),
                        }
                    }
                }
            }
        }

        impl Stmt {
            /// The values that the statement itself uses, with `yields` and `next`, but not those of nested statements.
            pub fn $name(& $($mut)? self, visit: &mut impl FnMut(& $($mut)? Value)) {
                match self {
                    Stmt::Let(_, op) => op.$name(visit),
                    Stmt::Store(address, value) => {
                        address.$name(visit);
                        visit(value);
                    }
                    Stmt::If(branch) => {
                        visit(& $($mut)? branch.condition);
                        (& $($mut)? branch.then.yields).into_iter().chain(& $($mut)? branch.otherwise.yields).for_each(visit);
                    }
                    Stmt::Loop(repeat) => {
                        (& $($mut)? repeat.first).into_iter().chain(& $($mut)? repeat.next).for_each(visit)
                    }
                    Stmt::Exit { condition, results } => {
                        visit(condition);
                        results.into_iter().for_each(visit);
                    }
                    Stmt::Remark(Remark::Parts(values) | Remark::Output(_, values) | Remark::Texel(values) | Remark::Matrix { place: values, .. }) => values.into_iter().for_each(visit),
                    Stmt::Barrier | Stmt::Fence { .. } | Stmt::Line(_) | Stmt::Remark(_) => {}
                }
            }
        }
    };
}

operands!(operands);
operands!(operands_mut, mut);

impl Stmt {
    /// The lists nested directly in this statement.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Stmt>> {
        let bodies = match self {
            Stmt::If(branch) => [Some(&branch.then.body), Some(&branch.otherwise.body)],
            Stmt::Loop(repeat) => [Some(&repeat.body), None],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        let bodies = match self {
            Stmt::If(branch) => [Some(&mut branch.then.body), Some(&mut branch.otherwise.body)],
            Stmt::Loop(repeat) => [Some(&mut repeat.body), None],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// The values that it defines for the statements after it.
    pub fn results(&self) -> &[Value] {
        match self {
            Stmt::Let(value, _) => std::slice::from_ref(value),
            Stmt::If(branch) => &branch.results,
            Stmt::Loop(repeat) => &repeat.results,
            _ => &[],
        }
    }

    /// The place that it reads or writes.
    pub fn address(&self) -> Option<&Address> {
        match self {
            Stmt::Let(_, Op::Load(address) | Op::Atomic(_, address)) | Stmt::Store(address, _) => Some(address),
            _ => None,
        }
    }
}

/// Visits every statement, nested ones too, each before those inside it.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies().for_each(|inner| walk(inner, visit));
    }
}

pub fn walk_mut(body: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies_mut().for_each(|inner| walk_mut(inner, visit));
    }
}

/// Whether any statement, at any depth, passes the test.
pub fn contains(body: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    body.iter().any(|stmt| test(stmt) || stmt.bodies().any(|inner| contains(inner, test)))
}
