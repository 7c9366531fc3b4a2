//! How each value differs between the lanes of a gang: not at all, by a constant pattern, or freely.
//!
//! A shape speaks of the lanes that are active where the value is defined. So a counter is uniform inside a loop that
//! lanes leave one by one, and not as its result. Arithmetic is modulo the type's width, as in the shader: a value may
//! wrap around between two lanes of a class, and whoever forms an address from one checks for that.
//!
//! Loop parameters start from their first values and only ever widen, until a sweep changes none.

mod guesses;
mod operations;
mod pattern;

use std::rc::Rc;

pub use self::guesses::{Guess, Period};
pub use self::pattern::Pattern;
use super::Gang;
use crate::ir::{If, Kernel, Loop, Op, Stmt, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// The same in the whole workgroup.
    Workgroup,
    /// The same in a gang.
    Gang,
    /// An integer that has a pattern.
    Exact,
    /// One that probably has it in most gangs, as a clamped index does. It is worth a test at run time.
    Likely,
    Varying,
}

impl Shape {
    pub fn is_uniform(self) -> bool {
        self <= Shape::Gang
    }

    /// Whether the leader of each class says all.
    pub fn is_exact(self) -> bool {
        self <= Shape::Exact
    }
}

pub struct Shapes {
    facts: Vec<Fact>,
}

impl Shapes {
    /// Expects `passes::ids` to have run.
    pub fn of(kernel: &Kernel, gang: Gang) -> Shapes {
        let uniform = Rc::new(Pattern::new(Type::I32, gang.width() as usize, |_| ((), 0)));
        let count = kernel.values.count();
        let mut pass = Analysis {
            kernel,
            definitions: kernel.definitions(),
            gang,
            uniform,
            facts: Vec::new(),
            carried: vec![None; count],
            changed: true,
        };
        let constant = |value| {
            let addend = kernel.values.ty(value).signed(kernel.values.as_constant(value).unwrap_or(0));
            Fact { addend, zeros: 64, ..pass.plain(Shape::Workgroup) }
        };
        pass.facts = (0..count as u32).map(Value).map(constant).collect();
        while std::mem::take(&mut pass.changed) {
            pass.list(&kernel.body);
        }
        Shapes { facts: pass.facts }
    }

    pub fn get(&self, value: Value) -> Shape {
        self.facts[value.index()].shape
    }

    /// That of a varying value means nothing.
    pub fn pattern(&self, value: Value) -> &Rc<Pattern> {
        &self.facts[value.index()].pattern
    }

    /// What must be tested of a likely value, besides that its operands have their patterns.
    pub fn guess(&self, value: Value) -> Option<&Guess> {
        self.facts[value.index()].guess.as_ref()
    }

    /// A mask of the bits that are known in a lane of an integer that has its pattern, and those bits.
    pub fn low_bits(&self, value: Value, lane: usize) -> (u64, u64) {
        let fact = &self.facts[value.index()];
        let mask = low_mask(fact.zeros);
        (mask, fact.offset(lane) as u64 & mask)
    }
}

fn low_mask(bits: u32) -> u64 {
    u64::MAX.checked_shr(64 - bits.min(64)).unwrap_or(0)
}

#[derive(Clone, PartialEq)]
struct Fact {
    shape: Shape,
    pattern: Rc<Pattern>,
    /// It adds to each of the pattern's offsets.
    addend: i64,
    /// Low bits that are 0 in every root. If that is all of them, the lanes are constants.
    zeros: u32,
    guess: Option<Guess>,
}

impl Fact {
    fn offset(&self, lane: usize) -> i64 {
        self.pattern.offset(lane).wrapping_add(self.addend)
    }

    fn classes(&self) -> usize {
        self.pattern.leaders().len()
    }

    /// The same pattern, as one that only the lanes themselves can show.
    fn probed(&self) -> Fact {
        Fact { shape: self.shape.max(Shape::Likely), zeros: 0, guess: Some(Guess::Probe), ..self.clone() }
    }
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    definitions: Vec<Option<&'a Op>>,
    gang: Gang,
    uniform: Rc<Pattern>,
    facts: Vec<Fact>,
    /// For a loop parameter, all that has reached it so far.
    carried: Vec<Option<Fact>>,
    changed: bool,
}

impl Analysis<'_> {
    fn fact(&self, value: Value) -> &Fact {
        &self.facts[value.index()]
    }

    fn shape(&self, value: Value) -> Shape {
        self.fact(value).shape
    }

    fn width(&self) -> usize {
        self.gang.width() as usize
    }

    /// For a uniform or a varying value of which nothing else is known.
    fn plain(&self, shape: Shape) -> Fact {
        Fact { shape, pattern: self.uniform.clone(), addend: 0, zeros: 0, guess: None }
    }

    /// `shape` is the widest of the operands'.
    fn patterned<K: PartialEq>(&self, ty: Type, shape: Shape, zeros: u32, lane: impl Fn(usize) -> (K, i64)) -> Fact {
        let pattern = Pattern::new(ty, self.width(), lane);
        Fact { shape: shape.max(Shape::Exact), pattern: Rc::new(pattern), addend: 0, zeros, guess: None }
    }

    /// Each class costs scalar code of its own, which pays only if it serves several lanes.
    fn max_classes(&self) -> usize {
        (self.width() / 4).max(self.gang.rows() as usize)
    }

    fn live_fact(&self, value: Value) -> Option<Fact> {
        (!self.kernel.values.is_dead(value)).then(|| self.fact(value).clone())
    }

    fn set(&mut self, value: Value, fact: Fact) {
        let is_index = matches!(self.kernel.values.ty(value), Type::I32 | Type::I64);
        self.facts[value.index()] = match fact.shape {
            shape if shape.is_uniform() => fact,
            Shape::Exact if fact.pattern.is_uniform() => {
                Fact { addend: fact.offset(0), zeros: fact.zeros, ..self.plain(Shape::Gang) }
            }
            _ if self.width() == 1 => self.plain(Shape::Gang),
            _ if !is_index || fact.classes() > self.max_classes() => self.plain(Shape::Varying),
            _ => fact,
        };
    }

    /// The fact of a value that the whole gang takes from one side or from the other.
    fn join(&self, ty: Type, a: &Fact, b: &Fact) -> Fact {
        let (shape, apart) =
            (a.shape.max(b.shape), |lane| ty.signed(a.offset(lane).wrapping_sub(b.offset(lane)) as u64));
        let lanes = if shape.is_uniform() { 1 } else { self.width() };
        let zeros = (0..lanes).map(|lane| apart(lane).trailing_zeros()).fold(a.zeros.min(b.zeros), u32::min);
        if shape == Shape::Varying {
            return self.plain(shape);
        } else if shape.is_uniform() || a.pattern.covers(&b.pattern) {
            return Fact { shape, zeros, guess: None, ..a.clone() };
        }
        let key = |lane| (a.pattern.class(lane), b.pattern.class(lane), apart(lane));
        let joined = self.patterned(ty, shape, zeros, |lane| (key(lane), a.offset(lane)));
        if joined.classes() <= a.classes().max(b.classes()).max(self.gang.rows() as usize) {
            joined
        } else {
            self.mix(a, b)
        }
    }

    /// The fact of a value that each lane takes from one side or from the other.
    fn mix(&self, a: &Fact, b: &Fact) -> Fact {
        match (a.pattern.is_uniform(), b.pattern.is_uniform()) {
            _ if a.shape.max(b.shape) == Shape::Varying => self.plain(Shape::Varying),
            (false, true) => a.probed(),
            (true, false) => b.probed(),
            (false, false) if a.pattern.covers(&b.pattern) => a.probed(),
            _ => self.plain(Shape::Varying),
        }
    }

    fn decided_by(&self, condition: Shape, fact: Fact) -> Fact {
        let shape = if condition == Shape::Workgroup { fact.shape } else { fact.shape.max(Shape::Gang) };
        Fact { shape, ..fact }
    }

    fn choice(&self, ty: Type, condition: Value, a: &Fact, b: &Fact) -> Fact {
        match self.shape(condition) {
            condition if condition.is_uniform() => self.decided_by(condition, self.join(ty, a, b)),
            _ => self.mix(a, b),
        }
    }

    fn list(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(value, op) => self.set(*value, self.operation(self.kernel.values.ty(*value), op)),
                Stmt::If(branch) => self.branch(branch),
                Stmt::Loop(repeat) => self.repeat(repeat),
                _ => {}
            }
        }
    }

    fn branch(&mut self, branch: &If) {
        self.list(&branch.then.body);
        self.list(&branch.otherwise.body);
        for (i, result) in branch.results.iter().enumerate() {
            let fact = match [&branch.then, &branch.otherwise].map(|arm| self.live_fact(arm.yields[i])) {
                [Some(a), Some(b)] => self.choice(self.kernel.values.ty(*result), branch.condition, &a, &b),
                // Gangs that skip the live arm get something else, so the workgroup as a whole may not agree.
                [Some(only), None] | [None, Some(only)] => self.decided_by(self.shape(branch.condition), only),
                [None, None] => self.plain(Shape::Workgroup),
            };
            self.set(*result, fact);
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        self.carry(&repeat.params, &repeat.first);
        for param in &repeat.params {
            self.set(*param, self.carried[param.index()].clone().unwrap_or(self.plain(Shape::Workgroup)));
        }
        self.list(&repeat.body);
        self.changed |= self.carry(&repeat.params, &repeat.next);

        let exits = repeat.exits().map(|(condition, _)| self.shape(condition)).fold(Shape::Workgroup, Shape::max);
        for (i, result) in repeat.results.iter().enumerate() {
            let (ty, given) =
                (self.kernel.values.ty(*result), repeat.exits().filter_map(|(_, all)| self.live_fact(all[i])));
            let fact = given.reduce(|a, b| self.join(ty, &a, &b)).unwrap_or(self.plain(Shape::Workgroup));
            // Lanes that may leave at different times often leave together.
            self.set(*result, if exits.is_uniform() { self.decided_by(exits, fact) } else { fact.probed() });
        }
    }

    /// Returns whether a parameter widened.
    fn carry(&mut self, params: &[Value], values: &[Value]) -> bool {
        let mut widened = false;
        for (param, value) in params.iter().zip(values) {
            let before = self.carried[param.index()].clone();
            let all = before.iter().cloned().chain(self.live_fact(*value));
            let after = all.reduce(|a, b| self.join(self.kernel.values.ty(*param), &a, &b));
            let after = after.map(|fact| Fact { guess: None, ..fact });
            widened |= after != before;
            self.carried[param.index()] = after;
        }
        widened
    }
}
