//! Builds a function, statement by statement. An operation that was done before, and is still in scope, is not repeated.

mod instructions;

use rustc_hash::FxHashMap;

use super::verify::Bounds;
use super::{Block, Effect, End, Function, Name, Odds, Op, Reg, Stmt, Ty};
use crate::scoped::Scoped;

const LONG_BLOCK: u32 = 700;

#[derive(Default)]
pub struct Builder {
    /// What runs once, when the function starts. It stays open to the end.
    prologue: Vec<Stmt>,
    prologue_values: FxHashMap<(Ty, Op), Reg>,
    in_prologue: bool,
    /// The open block.
    body: Vec<Stmt>,
    pub values: Scoped<(Ty, Op), Reg>,
    /// By the register's number.
    definitions: Vec<Option<Op>>,
    constants: Vec<Vec<u64>>,
    constant_numbers: FxHashMap<Vec<u64>, u32>,
    /// About how many machine instructions there are since the last branch.
    block_len: u32,
}

/// The statements before the block that is being built.
pub struct Outer(Vec<Stmt>);

impl Builder {
    /// The rest of the function is as in `header`.
    pub fn finish(mut self, header: Function) -> Function {
        self.prologue.append(&mut self.body);
        Function { body: self.prologue, constants: self.constants, registers: self.definitions.len() as u32, ..header }
    }

    fn name(&mut self, ty: Ty, definition: Option<Op>) -> Reg {
        self.definitions.push(definition);
        Reg { ty, name: Name::Local(self.definitions.len() as u32 - 1) }
    }

    /// New registers of the same types.
    pub fn like(&mut self, regs: &[Reg]) -> Vec<Reg> {
        regs.iter().map(|reg| self.name(reg.ty, None)).collect()
    }

    pub fn definition(&self, reg: Reg) -> Option<&Op> {
        self.definitions[reg.local()?].as_ref()
    }

    /// The most that the verifier will take an integer for, if nothing is known to hold.
    pub fn max(&self, reg: Reg) -> u64 {
        Bounds { definitions: &self.definitions, constants: &self.constants }.plain_max(reg)
    }

    fn push(&mut self, stmt: Stmt) {
        if self.in_prologue { &mut self.prologue } else { &mut self.body }.push(stmt);
        self.block_len += 1;
    }

    pub fn effect(&mut self, effect: Effect) {
        self.push(Stmt::Do(effect));
    }

    /// The operation as it is, with nothing folded.
    pub fn op(&mut self, ty: Ty, op: Op) -> Reg {
        let key = (ty, op);
        let in_scope = || self.values.get(&key).filter(|_| !self.in_prologue);
        if let Some(earlier) = self.prologue_values.get(&key).or_else(in_scope) {
            return *earlier;
        }
        let result = self.name(ty, Some(key.1.clone()));
        self.push(Stmt::Let(result, key.1.clone()));
        match key.1.is_pure() {
            true if self.in_prologue => _ = self.prologue_values.insert(key, result),
            true => self.values.insert(key, result),
            false => {}
        }
        result
    }

    /// Adds statements that run once, when the function starts.
    pub fn at_start<T>(&mut self, write: impl FnOnce(&mut Builder) -> T) -> T {
        let outer = std::mem::replace(&mut self.in_prologue, true);
        let result = write(self);
        self.in_prologue = outer;
        result
    }

    /// A constant whose lanes are these bits.
    pub fn lanes(&mut self, ty: Ty, bits: impl Fn(u32) -> u64) -> Reg {
        let lanes = Vec::from_iter((0..ty.lanes.max(1)).map(|lane| bits(lane) & ty.ones()));
        if lanes.iter().all(|bits| *bits == lanes[0]) {
            return ty.constant(lanes[0]);
        }
        let number = *self.constant_numbers.entry(lanes).or_insert_with_key(|lanes| {
            self.constants.push(lanes.clone());
            self.constants.len() as u32 - 1
        });
        Reg { ty, name: Name::Lanes(number) }
    }

    pub fn ramp(&mut self, ty: Ty, start: u64, step: u64) -> Reg {
        self.lanes(ty, |lane| start.wrapping_add(step.wrapping_mul(lane.into())))
    }

    /// All the lanes of a constant.
    pub fn known(&self, reg: Reg) -> Option<Vec<u64>> {
        (0..reg.ty.lanes.max(1)).map(|lane| reg.lane(&self.constants, lane)).collect()
    }

    /// LLVM's time grows with the square of a block's length.
    pub fn is_in_long_block(&self) -> bool {
        self.block_len > LONG_BLOCK
    }

    /// Starts a block. The caller says where its scope is, by `values`.
    pub fn open(&mut self) -> Outer {
        self.block_len = 0;
        Outer(std::mem::take(&mut self.body))
    }

    pub fn close(&mut self, outer: Outer, end: End) -> Block {
        self.block_len = 0;
        Block { body: std::mem::replace(&mut self.body, outer.0), end }
    }

    /// Gives what its arms yield. A register that both yield is one from before, and is given as it is.
    pub fn branch(&mut self, condition: Reg, odds: Odds, mut arms: [Block; 2]) -> Vec<Reg> {
        let (mut all, mut results) = (Vec::new(), Vec::new());
        if let [Block { end: End::Yield(then), .. }, Block { end: End::Yield(otherwise), .. }] = &mut arms {
            for (a, b) in std::mem::take(then).into_iter().zip(std::mem::take(otherwise)) {
                all.push(if a == b { a } else { self.name(a.ty, None) });
                if a != b {
                    then.push(a);
                    otherwise.push(b);
                    results.extend(all.last());
                }
            }
        }
        self.push(Stmt::If { condition, odds, arms, results });
        all
    }

    /// Goes on only if the condition holds, and else runs a block that ends in a `Break` or a `Return`.
    pub fn leave_unless(&mut self, condition: Reg, odds: Odds, leave: Block) {
        self.branch(condition, odds, [Block { body: Vec::new(), end: End::Yield(Vec::new()) }, leave]);
        self.block_len = 0;
    }

    /// `params` come from `like`. Gives the results, which are of the types of `broken`.
    pub fn repeat(&mut self, params: Vec<Reg>, first: Vec<Reg>, body: Block, broken: &[Reg]) -> Vec<Reg> {
        let results = self.like(broken);
        self.push(Stmt::Loop { params, first, body, results: results.clone() });
        results
    }
}
