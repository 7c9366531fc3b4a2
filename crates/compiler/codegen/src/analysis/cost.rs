//! Estimates whether vectors pay at all.
//!
//! They do not where a kernel does little but follow indices, in loops of a different length for each invocation: a
//! gather costs more than its loads, and the lanes that have finished wait for the rest.

use rustc_hash::FxHashSet;

use super::{Gang, Shape, Shapes};
use crate::ir::{Address, Binary, Kernel, Op, Stmt, Value};

/// Cycles for one invocation.
#[derive(Clone, Copy, Default)]
struct Cycles {
    scalar: f64,
    vector: f64,
}

const OPERATION: f64 = 0.4;
/// With its bounds check.
const ACCESS: f64 = 1.0;
/// One lane of a gather or a scatter.
const GATHERED: f64 = 2.0;
/// The same for a place next to one that is accessed anyway.
const FURTHER_FIELD: f64 = 0.4;
/// A branch that depends on the invocation, with its share of mispredictions.
const BRANCH: f64 = 4.0;
/// The share of lanes that are still at work in a loop that they leave one by one.
const BUSY_LANES: f64 = 0.6;
const TRIPS: f64 = 16.0;

pub fn prefers_scalars(kernel: &Kernel, gang: Gang, shapes: &Shapes) -> bool {
    let cycles =
        Estimate { kernel, definitions: kernel.definitions(), shapes, lanes: gang.lanes.into() }.list(&kernel.body);
    // The estimate is rough, and being wrong about vectors costs less.
    cycles.scalar * 1.25 < cycles.vector
}

struct Estimate<'a> {
    kernel: &'a Kernel,
    definitions: Vec<Option<&'a Op>>,
    shapes: &'a Shapes,
    lanes: f64,
}

impl Estimate<'_> {
    fn list(&self, body: &[Stmt]) -> Cycles {
        let (mut sum, mut records) = (Cycles::default(), FxHashSet::default());
        for stmt in body {
            let mut cycles = self.statement(stmt);
            if let Some(at) = stmt.address().filter(|at| self.is_scattered(at) && !self.kernel.is_private(at.memory)) {
                let roots: Vec<_> = at.terms.iter().map(|term| self.root(term.index)).collect();
                if !records.insert((at.memory, roots, stmt.written().is_some())) {
                    cycles.vector = FURTHER_FIELD;
                }
            }
            sum = Cycles { scalar: sum.scalar + cycles.scalar, vector: sum.vector + cycles.vector };
        }
        sum
    }

    /// The index without its constant addend.
    fn root(&self, index: Value) -> Value {
        match self.definitions[index.index()] {
            Some(&Op::Binary(Binary::Add, root, addend)) if self.kernel.values.as_constant(addend).is_some() => root,
            _ => index,
        }
    }

    fn statement(&self, stmt: &Stmt) -> Cycles {
        let alike = |cycles: f64| Cycles { scalar: cycles, vector: cycles / self.lanes };
        match stmt {
            Stmt::If(branch) => {
                let (then, otherwise) = (self.list(&branch.then.body), self.list(&branch.otherwise.body));
                let test = if self.shapes.get(branch.condition).is_uniform() { OPERATION } else { BRANCH };
                Cycles { scalar: test + then.scalar + otherwise.scalar, vector: then.vector + otherwise.vector }
            }
            Stmt::Loop(repeat) => {
                let trip = self.list(&repeat.body);
                let is_even = repeat.exits().all(|(condition, _)| self.shapes.get(condition).is_uniform());
                let (last_branch, busy) = if is_even { (0.0, 1.0) } else { (4.0 * BRANCH, BUSY_LANES) };
                Cycles { scalar: trip.scalar * TRIPS + last_branch, vector: trip.vector * TRIPS / busy }
            }
            Stmt::Let(_, Op::Load(at)) | Stmt::Store(at, _) if self.is_scattered(at) => {
                Cycles { scalar: ACCESS, vector: GATHERED }
            }
            Stmt::Let(_, Op::Atomic(..)) => Cycles { scalar: ACCESS, vector: ACCESS },
            _ if stmt.address().is_some() => alike(ACCESS),
            _ => alike(OPERATION),
        }
    }

    fn is_scattered(&self, at: &Address) -> bool {
        let is_private = self.kernel.is_private(at.memory);
        let mut shapes = at.terms.iter().map(|term| self.shapes.get(term.index));
        shapes.any(|shape| shape == Shape::Varying || is_private && !shape.is_uniform())
    }
}
