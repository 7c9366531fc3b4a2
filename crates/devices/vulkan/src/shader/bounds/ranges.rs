//! How large an index can be. Most indices into workgroup memory come from the local id and from counted loops, and
//! need no check. Drivers do not see that: a check on each made a bitonic sort 45% slower on an H100.
//!
//! It is a forward analysis of each function, for the unsigned maximum of every 32-bit integer. A parameter's is
//! the greatest that any call gives it.

use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Program, Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{BuiltIn, Decoration, GlslStd450Op, Op};

/// For each component. A scalar has the same in all four, and a vector has `u32::MAX` past its end.
type Max = [u32; 4];
/// What holds at some point, for variables, phis and the values that a branch has tested.
type Facts = FxHashMap<Id, Max>;

const ANY: Max = [u32::MAX; 4];
/// Up to here, a signed number is the same as an unsigned one.
const POSITIVE: u32 = i32::MAX as u32;
/// Instructions and facts visited in a module, after which its other indices are simply checked.
const MAX_WORK: usize = 1 << 22;

/// Added to a variable's id, it names the fact that the variable has started to count, and so has its `low_bits` clear.
const COUNTS: Id = 1 << 31;

/// By the id of an access chain and that of one of its indices, or of a call and one of its arguments.
pub type Maxima = FxHashMap<(Id, Id), u32>;

pub fn of_indices(program: &Program, module: &Editor, workgroup_size: [u32; 3], subgroups: Option<u32>) -> Maxima {
    let mut analysis = Analysis {
        program,
        low_bits: FxHashMap::default(),
        addends: FxHashMap::default(),
        values: Facts::default(),
        places: FxHashMap::default(),
        work: 0,
    };
    let [x, y, z] = workgroup_size;
    for inst in module.declarations.iter() {
        let id = inst.word(1);
        let max = match (inst.op, program.annotations().get(id, Decoration::BuiltIn).and_then(BuiltIn::from_u32)) {
            (Op::Variable, Some(BuiltIn::LocalInvocationId)) => [x - 1, y - 1, z - 1, u32::MAX],
            (Op::Variable, Some(BuiltIn::LocalInvocationIndex)) => [x * y * z - 1; 4],
            (Op::Variable, Some(BuiltIn::NumSubgroups)) => [subgroups.unwrap_or(u32::MAX); 4],
            (Op::Variable, Some(BuiltIn::SubgroupId)) => [subgroups.map_or(u32::MAX, |count| count - 1); 4],
            (Op::Variable, Some(BuiltIn::SubgroupLocalInvocationId)) => {
                [subgroups.map_or(u32::MAX, |count| x * y * z / count - 1); 4]
            }
            (Op::Constant, _) if analysis.is_integer(inst.word(0)) => [inst.word(2); 4],
            (Op::ConstantComposite | Op::SpecConstantComposite, _) if analysis.is_integer(inst.word(0)) => {
                std::array::from_fn(|part| analysis.max(&Facts::default(), inst.word(2 + part))[0])
            }
            _ => continue,
        };
        analysis.values.insert(id, max);
        analysis.places.extend((inst.op == Op::Variable).then_some((id, (id, None))));
    }
    let constants =
        module.declarations.iter().filter(|inst| inst.op == Op::Constant && analysis.is_integer(inst.word(0)));
    let mut constants: FxHashMap<_, _> = constants.map(|inst| (inst.word(1), inst.word(2))).collect();
    // glslang spells a side of a workgroup so, if its size is specialized.
    for inst in module.functions.iter().filter(|inst| inst.op == Op::CompositeExtract && inst.words.len() == 4) {
        if let (Op::ConstantComposite | Op::SpecConstantComposite, [ty, _, parts @ ..]) = module.global(inst.word(2))
            && analysis.is_integer(*ty)
        {
            let part = parts.get(inst.word(3) as usize).and_then(|part| constants.get(part).copied());
            constants.extend(part.map(|part| (inst.word(1), part)));
        }
    }
    let bodies: FxHashMap<_, _> = module.bodies().map(|function| (function[0].word(1), function)).collect();
    let (mut calls, mut maxima) = (FxHashMap::<Id, Vec<&Inst>>::default(), Maxima::default());
    module.functions.iter().filter(is_call).for_each(|call| calls.entry(call.word(2)).or_default().push(call));
    // Each function waits for all that call it.
    let mut waiting: FxHashMap<_, _> = calls.iter().map(|(&callee, calls)| (callee, calls.len())).collect();
    let mut ready: Vec<_> = module.bodies().filter(|function| !calls.contains_key(&function[0].word(1))).collect();
    while let Some(function) = ready.pop() {
        for (at, parameter) in function.iter().filter(|inst| inst.op == Op::FunctionParameter).enumerate() {
            let given = |call: &&Inst| maxima.get(&(call.word(1), call.word(3 + at))).copied().unwrap_or(u32::MAX);
            let max = calls.get(&function[0].word(1)).into_iter().flatten().map(given).max();
            let is_scalar =
                analysis.is_integer(parameter.word(0)) && matches!(program.ty(parameter.word(0)), Ok(Type::Scalar(_)));
            analysis.values.extend(max.filter(|_| is_scalar).map(|max| (parameter.word(1), [max; 4])));
        }
        maxima.extend(analysis.function(function, &constants).unwrap_or_default());
        for callee in function.iter().filter(is_call).map(|call| call.word(2)) {
            let left = waiting.entry(callee).and_modify(|left| *left -= 1).or_default();
            ready.extend(bodies.get(&callee).filter(|_| *left == 0));
        }
    }
    maxima
}

fn is_call(inst: &&Inst) -> bool {
    inst.op == Op::FunctionCall
}

struct Analysis<'a> {
    program: &'a Program,
    /// What holds wherever the value does.
    values: Facts,
    /// The pointers that are followed, each with its variable, and the component if it points to one.
    places: FxHashMap<Id, (Id, Option<usize>)>,
    /// For the variables and the phis that count in steps of a power of two, the bits below that, which are never set.
    low_bits: FxHashMap<Id, u32>,
    /// For each sum, its first operand.
    addends: FxHashMap<Id, Id>,
    work: usize,
}

/// A block, as far as it has been walked.
#[derive(Default)]
struct Walk<'a> {
    facts: Facts,
    /// For each variable, the last value that was loaded from it, while it still holds that.
    loaded: FxHashMap<Id, Id>,
    tests: FxHashMap<Id, &'a Inst>,
    /// From the one branch that leads here: a name, and one that is at least as large.
    ordered: Option<[Id; 2]>,
}

impl Walk<'_> {
    /// The variable that holds the value, or else the value.
    fn name(&self, value: Id) -> Id {
        self.loaded.iter().find(|&(_, &held)| held == value).map_or(value, |(&variable, _)| variable)
    }
}

impl Analysis<'_> {
    /// `None` if it takes too long.
    fn function(&mut self, function: &[Inst], constants: &FxHashMap<Id, u32>) -> Option<Maxima> {
        self.find_places(function, constants);
        self.find_steps(function, constants);
        let blocks: Vec<_> = function[..function.len() - 1].chunk_by(|_, next| next.op != Op::Label).skip(1).collect();
        let order: FxHashMap<_, _> = blocks.iter().enumerate().map(|(at, block)| (block[0].word(0), at)).collect();
        let mut ways_in = FxHashMap::<Id, u32>::default();
        for (target, _) in blocks.iter().filter_map(|block| block.last()).flat_map(edges) {
            *ways_in.entry(target).or_default() += 1;
        }
        let (mut entries, mut orders) = (vec![None; blocks.len()], vec![None; blocks.len()]);
        *entries.first_mut()? = Some(Facts::default());
        loop {
            let (mut maxima, mut is_settled) = (Maxima::default(), true);
            for (at, block) in blocks.iter().enumerate() {
                let Some(facts) = entries[at].clone() else { continue };
                let mut walk = Walk { facts, ordered: orders[at], ..Walk::default() };
                block.iter().for_each(|inst| self.visit(&mut walk, inst, constants, &mut maxima));
                for (target, condition) in edges(block.last()?) {
                    let Some(&to) = order.get(&target) else { continue };
                    let mut facts = walk.facts.clone();
                    let ordered = condition.and_then(|(test, holds)| self.assume(&walk, &mut facts, test, holds, 0));
                    orders[to] = ordered.filter(|_| ways_in[&target] == 1 && to > at);
                    self.enter(&mut facts, block[0].word(0), blocks[to]);
                    self.work += facts.len() + blocks[to].len();
                    is_settled &= !(join(&mut entries[to], facts, to <= at) && to <= at);
                    (self.work < MAX_WORK).then_some(())?;
                }
            }
            if is_settled {
                return Some(maxima);
            }
        }
    }

    /// Follows the integer variables that are only loaded and stored, whole or by a constant component.
    fn find_places(&mut self, function: &[Inst], constants: &FxHashMap<Id, u32>) {
        let mut escaped = FxHashSet::default();
        for inst in function {
            let component = constants.get(&inst.word(3)).filter(|&&part| part < 4 && inst.words.len() == 4);
            let mentions = match (inst.op, self.places.get(&inst.word(2)), component) {
                (Op::Variable, ..) => {
                    let holds = |ty: &Type| matches!(*ty, Type::Pointer { pointee, .. } if self.is_integer(pointee));
                    let is_followed = self.program.ty(inst.word(0)).is_ok_and(holds);
                    self.places.extend(is_followed.then_some((inst.word(1), (inst.word(1), None))));
                    inst.rest(3)
                }
                (Op::AccessChain, Some(&(variable, None)), Some(&part)) => {
                    self.places.insert(inst.word(1), (variable, Some(part as usize)));
                    &[]
                }
                (Op::Load | Op::CompositeExtract, ..) => &[],
                (Op::Store, ..) => inst.words.get(1..2).unwrap_or_default(),
                _ => &inst.words[..],
            };
            escaped.extend(mentions.iter().filter_map(|id| Some(self.places.get(id)?.0)));
        }
        // A builtin has its maximum among the values, and nothing can write it.
        for inst in function.iter().filter(|_| !escaped.is_empty()) {
            let is_lost = |(variable, _): &(Id, _)| escaped.contains(variable) && !self.values.contains_key(variable);
            if inst.result().and_then(|id| self.places.get(&id)).is_some_and(is_lost) {
                self.places.remove(&inst.word(1));
            }
        }
    }

    /// Finds the counters that only ever get a constant, or themselves plus a constant.
    fn find_steps(&mut self, function: &[Inst], constants: &FxHashMap<Id, u32>) {
        let definitions: FxHashMap<_, _> = function.iter().filter_map(|inst| Some((inst.result()?, inst))).collect();
        let operands =
            |id, op| definitions.get(&id).filter(|inst| inst.op == op).map(|inst| [inst.word(2), inst.word(3)]);
        let mut all_bits = FxHashMap::<Id, u32>::default();
        let mut assign = |counter: Id, value: Id| {
            let is_counter = |id| id == counter || operands(id, Op::Load).is_some_and(|[from, _]| from == counter);
            let step = operands(value, Op::IAdd).filter(|&[old, _]| is_counter(old)).map_or(value, |[_, step]| step);
            *all_bits.entry(counter).or_default() |= constants.get(&step).copied().unwrap_or(1);
        };
        for inst in function {
            match (inst.op, self.places.get(&inst.word(0))) {
                (Op::Store, Some(&(variable, _))) => assign(variable, inst.word(1)),

                (Op::Phi, _) => inst.rest(2).iter().step_by(2).for_each(|&value| assign(inst.word(1), value)),
                _ => {}
            }
        }
        all_bits.retain(|_, bits| *bits != 0);
        self.addends =
            function.iter().filter(|inst| inst.op == Op::IAdd).map(|inst| (inst.word(1), inst.word(2))).collect();
        self.low_bits = all_bits.into_iter().map(|(id, bits)| (id, (1 << bits.trailing_zeros()) - 1)).collect();
    }

    fn is_integer(&self, ty: Id) -> bool {
        match self.program.ty(ty) {
            Ok(Type::Scalar(Scalar::Signed { bits: 32 } | Scalar::Unsigned { bits: 32 })) => true,
            Ok(&Type::Vector { element, .. }) => self.is_integer(element),
            _ => false,
        }
    }

    fn max(&self, facts: &Facts, id: Id) -> Max {
        facts.get(&id).or(self.values.get(&id)).copied().unwrap_or(ANY)
    }

    fn visit<'i>(&mut self, walk: &mut Walk<'i>, inst: &'i Inst, constants: &FxHashMap<Id, u32>, maxima: &mut Maxima) {
        let result = inst.word(1);
        if matches!(inst.op, Op::AccessChain | Op::InBoundsAccessChain | Op::FunctionCall) {
            maxima.extend(inst.rest(3).iter().map(|&operand| ((result, operand), self.max(&walk.facts, operand)[0])));
        }
        match inst.op {
            Op::Phi => {}
            Op::Variable => {
                let initial = inst.words.get(3).filter(|_| self.places.contains_key(&result));
                walk.facts.extend(initial.map(|&initial| (result, self.max(&walk.facts, initial))));
            }
            Op::Store => {
                let Some(&(variable, part)) = self.places.get(&inst.word(0)) else { return };
                let (old, new) = (self.max(&walk.facts, variable), self.max(&walk.facts, inst.word(1)));
                let is_stored = |at| part.is_none_or(|part| part == at);
                walk.facts.insert(variable, std::array::from_fn(|at| if is_stored(at) { new[at] } else { old[at] }));
                let old = walk.loaded.remove(&variable);
                if self.low_bits.contains_key(&variable) && constants.contains_key(&inst.word(1)) {
                    walk.facts.insert(COUNTS | variable, [0; 4]);
                } else if old.is_none() || self.addends.get(&inst.word(1)) != old.as_ref() {
                    walk.facts.remove(&(COUNTS | variable));
                }
                walk.ordered.take_if(|names| names.contains(&variable));
            }

            _ if inst.result() == Some(result) && self.is_integer(inst.word(0)) => {
                if let (Op::Load, Some(&(variable, None))) = (inst.op, self.places.get(&inst.word(2))) {
                    walk.loaded.insert(variable, result);
                }
                walk.facts.remove(&result);
                let mut max = self.compute(walk, inst, constants);
                if let Ok(&Type::Vector { len, .. }) = self.program.ty(inst.word(0)) {
                    max[len as usize..].fill(u32::MAX);
                }
                self.values.insert(result, max);
            }
            _ => walk.tests.extend(inst.result().map(|result| (result, inst))),
        }
    }

    fn compute(&self, walk: &Walk, inst: &Inst, constants: &FxHashMap<Id, u32>) -> Max {
        let facts = &walk.facts;
        let operand = |at| self.max(facts, inst.word(at));
        let (a, b) = (operand(2), operand(3));
        let each = |[a, b]: [Max; 2], op: &dyn Fn(u32, u32) -> Option<u32>| {
            std::array::from_fn(|part| op(a[part], b[part]).unwrap_or(u32::MAX))
        };
        // The result is undefined for a divisor of 0, and for a shift by 32 or more.
        let exact = constants.get(&inst.word(3)).copied();
        let is_signed = matches!(inst.op, Op::SDiv | Op::SMod | Op::SRem | Op::ShiftRightArithmetic);
        let plain = |a: u32, b: u32| (!is_signed || a.max(b) <= POSITIVE).then_some(a);
        match inst.op {
            Op::Load => self.places.get(&inst.word(2)).map_or(ANY, |&(variable, part)| {
                let whole = self.max(facts, variable);
                part.map_or(whole, |part| [whole[part]; 4])
            }),
            // Only a value of 32-bit integers has a maximum, so a cast of one keeps its shape.
            Op::CopyObject | Op::Bitcast => a,
            Op::CompositeExtract => a.get(inst.word(3) as usize).map_or(ANY, |&part| [part; 4]),
            // The components past a vector's length have no maximum, and so nor have those of the second.
            Op::VectorShuffle => std::array::from_fn(|at| {
                inst.words.get(4 + at).and_then(|&part| a.get(part as usize)).copied().unwrap_or(u32::MAX)
            }),
            Op::Select => each([b, operand(4)], &|a, b| Some(a.max(b))),
            Op::IAdd => each([a, b], &u32::checked_add),
            Op::ISub if walk.ordered.is_some_and(|names| names == [3, 2].map(|at| walk.name(inst.word(at)))) => a,
            Op::IMul => each([a, b], &u32::checked_mul),
            Op::BitwiseAnd => each([a, b], &|a, b| Some(a.min(b))),
            Op::BitwiseOr | Op::BitwiseXor => {
                each([a, b], &|a, b| Some(u32::MAX.unbounded_shr((a | b).leading_zeros())))
            }
            Op::ShiftLeftLogical => each([a, b], &|a, b| a.checked_mul(1u32.checked_shl(b)?)),
            Op::ShiftRightLogical | Op::ShiftRightArithmetic => {
                each([a, b], &|a, b| plain(a, b).filter(|_| b < 32).map(|a| a >> exact.unwrap_or(0)))
            }
            Op::UDiv | Op::SDiv => each([a, b], &|a, b| plain(a, b)?.checked_div(exact?)),
            Op::UMod | Op::SMod | Op::SRem => each([a, b], &|a, b| Some(plain(a, b)?.min(exact?.checked_sub(1)?))),
            Op::ExtInst if inst.word(3) == GlslStd450Op::UMin as u32 => {
                each([operand(4), operand(5)], &|a, b| Some(a.min(b)))
            }
            _ => ANY,
        }
    }

    /// Gives the phis of a block their values.
    fn enter(&self, facts: &mut Facts, from: Id, to: &[Inst]) {
        let phis = to[1..].iter().take_while(|inst| inst.op == Op::Phi);
        let incoming = |phi: &Inst| {
            let pair = phi.rest(2).as_chunks().0.iter().find(|&&[_, block]| block == from);
            (phi.word(1), pair.map_or(ANY, |&[value, _]| self.max(facts, value)))
        };
        facts.extend(phis.map(incoming).collect::<Vec<_>>());
        facts.retain(|_, max| *max != ANY);
    }

    /// Adds what a condition says to the facts. If it orders two numbers, gives their names, the lesser first.
    fn assume(&self, walk: &Walk, facts: &mut Facts, condition: Id, holds: bool, depth: u32) -> Option<[Id; 2]> {
        use Op::*;
        let test = walk.tests.get(&condition).filter(|_| depth < 4)?;
        let (a, b) = (test.word(2), test.word(3));
        let (less, more, is_strict) = match (test.op, holds) {
            (LogicalNot, _) => return self.assume(walk, facts, a, !holds, depth + 1),
            (LogicalAnd, true) | (LogicalOr, false) => {
                let [first, second] = [a, b].map(|part| self.assume(walk, facts, part, holds, depth + 1));
                return first.or(second);
            }
            (ULessThan | SLessThan, true) | (UGreaterThanEqual | SGreaterThanEqual, false) => (a, b, true),
            (ULessThanEqual | SLessThanEqual, true) | (UGreaterThan | SGreaterThan, false) => (a, b, false),
            (UGreaterThan | SGreaterThan, true) | (ULessThanEqual | SLessThanEqual, false) => (b, a, true),
            (UGreaterThanEqual | SGreaterThanEqual, true) | (ULessThan | SLessThan, false) => (b, a, false),
            _ => return None,
        };
        let (own, limit) = (self.max(facts, less)[0], self.max(facts, more)[0]);
        let is_signed = matches!(test.op, SLessThan | SLessThanEqual | SGreaterThan | SGreaterThanEqual);
        if is_signed && own > POSITIVE {
            return None;
        }
        if limit < own {
            let name = walk.name(less);
            let counts = !self.places.contains_key(&name) || facts.contains_key(&(COUNTS | name));
            let max =
                limit.saturating_sub(is_strict.into()) & !self.low_bits.get(&name).filter(|_| counts).unwrap_or(&0);
            facts.extend([less, name].map(|id| (id, [max; 4])));
        }
        Some([less, more].map(|value| walk.name(value)))
    }
}

/// The blocks that may come next, each with a condition and what it then is. A switch's cases may pass for blocks.
fn edges(terminator: &Inst) -> Vec<(Id, Option<(Id, bool)>)> {
    let word = |at| terminator.word(at);
    match terminator.op {
        Op::Branch => vec![(word(0), None)],
        Op::BranchConditional => vec![(word(1), Some((word(0), true))), (word(2), Some((word(0), false)))],
        Op::Switch => terminator.rest(1).iter().map(|&target| (target, None)).collect(),
        _ => Vec::new(),
    }
}

/// Keeps what holds on both ways into a block, and says whether that is less. Whatever grows around a loop goes straight
/// to the largest signed or unsigned number, and the loop's own test brings it down again.
fn join(entry: &mut Option<Facts>, new: Facts, is_back_edge: bool) -> bool {
    let Some(old) = entry else { return entry.replace(new).is_none() };
    let mut has_changed = false;
    old.retain(|id, max| {
        for (old, new) in max.iter_mut().zip(new.get(id).unwrap_or(&ANY)).filter(|(old, new)| **old < **new) {
            *old = if is_back_edge { if *new <= POSITIVE { POSITIVE } else { u32::MAX } } else { *new };
            has_changed = true;
        }
        *max != ANY
    });
    has_changed
}

#[cfg(test)]
mod tests;
