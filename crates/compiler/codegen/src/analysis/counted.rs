//! Loops whose turns can be counted before they start.

use super::Shapes;
use crate::ir::{Binary, Compare, Loop, Op, Stmt, Type, Value, Values, contains};

/// A loop of the form `for (; counter < limit; counter++)`, with no other exit.
pub struct Counted {
    /// The counter's place among the parameters.
    pub counter: usize,
    pub limit: Value,
    pub less: Compare,
}

impl Counted {
    /// One that all lanes run alike.
    pub fn of(repeat: &Loop, values: &Values, shapes: &Shapes) -> Option<Counted> {
        Self::in_each_lane(repeat, values).filter(|_| repeat.exits().all(|(test, _)| shapes.get(test).is_uniform()))
    }

    pub fn in_each_lane(repeat: &Loop, values: &Values) -> Option<Counted> {
        let [Stmt::Let(test, Op::Compare(op, limit, param)), Stmt::Exit { condition, .. }, rest @ ..] =
            &repeat.body[..]
        else {
            return None;
        };
        let less = match op {
            Compare::ULe => Compare::ULt,
            Compare::SLe => Compare::SLt,
            _ => return None,
        };
        let counter = repeat.params.iter().position(|other| other == param)?;
        let increments = |stmt: &Stmt| match *stmt {
            Stmt::Let(next, Op::Binary(Binary::Add, from, step)) => {
                (next, from, values.as_constant(step)) == (repeat.next[counter], *param, Some(1))
            }
            _ => false,
        };
        let is_complex = |stmt: &Stmt| matches!(stmt, Stmt::Exit { .. } | Stmt::Loop(_) | Stmt::Barrier);
        let is_plain = test == condition && !repeat.params.contains(limit) && values.ty(*param) == Type::I32;
        (is_plain && rest.iter().any(increments) && !contains(rest, &is_complex)).then_some(Counted {
            counter,
            limit: *limit,
            less,
        })
    }
}
