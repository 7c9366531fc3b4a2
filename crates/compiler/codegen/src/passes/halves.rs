//! Does runs of arithmetic on halves in single precision, and rounds only where a half is needed.
//!
//! Vulkan lets an expression have fewer roundings than it is written with, unless it is marked `NoContraction`. So sums and
//! products pass their results on unrounded, through selects, branches and loops too. A value that is stored, compared,
//! converted or used in any other way is rounded for all its uses, or `x - floor(x)` could be negative. What is only moved about keeps its bits.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Binary, Convert, Kernel, Op, Origin, Stmt, Type, Unary, Value, Values, walk};

pub fn run(kernel: &mut Kernel) {
    if kernel.may_fuse && !kernel.must_fuse {
        let computed = computed(kernel);
        let rounded = rounded(kernel, &computed);
        let mut pass = Widener { values: &mut kernel.values, computed, rounded, floats: FxHashMap::default() };
        pass.list(&mut kernel.body, &[]);
    }
}

/// The halves that sums or products give, directly or through other statements.
fn computed(kernel: &Kernel) -> FxHashSet<Value> {
    let (mut pending, mut passed_to) = (Vec::new(), FxHashMap::<Value, Vec<Value>>::default());
    let mut pass = |from: &[Value], to: &[Value]| {
        let pairs = from.iter().zip(to).filter(|(from, _)| kernel.values.ty(**from) == Type::F16);
        pairs.for_each(|(from, to)| passed_to.entry(*from).or_default().push(*to));
    };
    walk(&kernel.body, &mut |stmt| match *stmt {
        Stmt::Let(value, Op::Binary(Binary::FAdd | Binary::FSub | Binary::FMul, ..) | Op::Fma(..)) => {
            pending.extend((kernel.values.ty(value) == Type::F16).then_some(value));
        }
        Stmt::Let(value, Op::Select(_, a, b)) => pass(&[a, b], &[value, value]),
        Stmt::Let(value, Op::Unary(Unary::FNeg | Unary::FAbs, a)) => pass(&[a], &[value]),
        Stmt::If(ref branch) => {
            [&branch.then, &branch.otherwise].iter().for_each(|arm| pass(&arm.yields, &branch.results))
        }
        Stmt::Loop(ref repeat) => {
            [&repeat.first, &repeat.next].iter().for_each(|given| pass(given, &repeat.params));
            repeat.exits().for_each(|(_, given)| pass(given, &repeat.results));
        }
        _ => {}
    });
    let mut computed = FxHashSet::default();
    while let Some(value) = pending.pop() {
        computed.insert(value);
        pending.extend(passed_to.remove(&value).into_iter().flatten());
    }
    computed
}

/// The values of which some use needs the half, with those that differ from one in their sign alone.
fn rounded(kernel: &Kernel, computed: &FxHashSet<Value>) -> FxHashSet<Value> {
    let mut pending = Vec::new();
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Let(value, _) if computed.contains(value) => {}
        Stmt::If(_) | Stmt::Loop(_) | Stmt::Exit { .. } => {}
        _ => stmt.operands(&mut |value| pending.extend(computed.get(value))),
    });
    let (definitions, mut rounded) = (kernel.definitions(), FxHashSet::<Value>::default());
    while let Some(value) = pending.pop() {
        if rounded.insert(value)
            && let Some(&Op::Unary(Unary::FNeg | Unary::FAbs, of)) = definitions[value.index()]
        {
            pending.push(of);
        }
    }
    rounded
}

struct Widener<'a> {
    values: &'a mut Values,
    computed: FxHashSet<Value>,
    rounded: FxHashSet<Value>,
    /// For each half that has been defined, the float that stands for it in arithmetic.
    floats: FxHashMap<Value, Value>,
}

impl Widener<'_> {
    fn float(&mut self, half: Value) -> Value {
        match self.values.origin(half) {
            Origin::Defined => self.floats[&half],
            Origin::Constant(bits) => self.values.constant(Type::F32, Type::F32.float_bits(Type::F16.float(bits))),
            Origin::Uninitialised => self.values.uninitialised(Type::F32),
            Origin::Dead => self.values.dead(Type::F32),
        }
    }

    /// Gives each half among newly defined values its float. A computed one is replaced by that. Returns the conversions
    /// that define the other of each pair.
    fn define(&mut self, defined: &mut [Value]) -> Vec<Stmt> {
        let mut conversions = Vec::new();
        for value in defined.iter_mut().filter(|value| self.values.ty(**value) == Type::F16).collect::<Vec<_>>() {
            let (half, float) = (*value, self.values.fresh(Type::F32));
            self.floats.insert(half, float);
            let [from, to] = if self.computed.contains(&half) { [float, half] } else { [half, float] };
            *value = from;
            conversions.push(Stmt::Let(to, Op::Convert(Convert::Float, from)));
            if self.rounded.contains(&half) {
                let float = self.values.fresh(Type::F32);
                self.floats.insert(half, float);
                conversions.push(Stmt::Let(float, Op::Convert(Convert::Float, half)));
            }
        }
        conversions
    }

    fn pass(&mut self, given: &mut [Value], to: &[Value]) {
        for (given, to) in given.iter_mut().zip(to) {
            if self.computed.contains(to) {
                *given = self.float(*given);
            }
        }
    }

    /// `broken` are the results of the loop whose body this is.
    fn list(&mut self, body: &mut Vec<Stmt>, broken: &[Value]) {
        for mut stmt in std::mem::take(body) {
            let defined = match &mut stmt {
                Stmt::Let(value, op) => {
                    if self.computed.contains(value) {
                        op.operands_mut(&mut |operand| {
                            if self.values.ty(*operand) == Type::F16 {
                                *operand = self.float(*operand);
                            }
                        });
                    }
                    std::slice::from_mut(value)
                }
                Stmt::If(branch) => {
                    for arm in [&mut branch.then, &mut branch.otherwise] {
                        self.list(&mut arm.body, &[]);
                        self.pass(&mut arm.yields, &branch.results);
                    }
                    &mut branch.results
                }
                Stmt::Loop(repeat) => {
                    let params = repeat.params.clone();
                    self.pass(&mut repeat.first, &params);
                    let conversions = self.define(&mut repeat.params);
                    self.list(&mut repeat.body, &repeat.results);
                    self.pass(&mut repeat.next, &params);
                    repeat.body.splice(..0, conversions);
                    &mut repeat.results
                }
                Stmt::Exit { results, .. } => {
                    self.pass(results, broken);
                    &mut [][..]
                }
                _ => &mut [],
            };
            let conversions = self.define(defined);
            body.extend([stmt].into_iter().chain(conversions));
        }
    }
}
