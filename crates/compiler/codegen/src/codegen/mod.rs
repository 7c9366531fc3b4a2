//! Turns a kernel into the vector IR.
//!
//! A *gang* of invocations runs at once, as a few *parts* of one register each. What is the same in all its lanes is
//! computed once, as a scalar; a branch on anything else becomes a mask. Code runs only while some lane is active.
//! Barriers cut the kernel into loops over a workgroup's gangs.

mod arithmetic;
mod control;
mod division;
mod dots;
mod frame;
mod guesses;
mod masks;
mod memory;
mod steps;
mod subgroup;
mod values;
mod workgroup;

use std::fmt::Display;

use rustc_hash::{FxHashMap, FxHashSet};

use self::control::OpenLoop;
use self::frame::Frame;
use self::values::Leaders;
use crate::analysis::{Gang, Ranges, Shapes, has_waits};
use crate::ir::{self, Kernel, MemoryId, Op, Stmt, Value};
use crate::passes::{Layout, Passes};
use crate::scoped::Scoped;
use crate::target::Isa;
use crate::vector::{self, Argument, Block, Builder, Effect, End, Function, Odds, Predicate, Reg, Ty};

/// The most statements of the vector IR in each function of a large kernel, unless `Options` says otherwise.
const PIECE_SIZE: usize = 3000;
/// The most scratch memory that a kernel may need on each thread.
pub const MAX_SCRATCH_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub isa: Isa,
    /// As in `Target`.
    pub has_dot_products: bool,
    /// Whether a buffer may be `launch::LARGE_BUFFER_BYTES` or longer. Gathers are then slower.
    pub large_buffers: bool,
    /// The registers in a gang (1, 2 or 4; 0 for scalar code), in place of the number that suits the kernel.
    pub parts: Option<u32>,
    /// The most statements in each function of a large kernel, in place of the usual number.
    pub piece_size: Option<usize>,
    /// See `Llvm::is_faulty`. Lanes whose distance is no power of two are then moved one by one, or as records.
    pub avoids_odd_shuffles: bool,
    /// As in `Target`.
    pub cache_bytes: u64,
}

pub struct Generated {
    pub function: vector::Verified,
    pub groups_per_step: [u32; 3],
    /// Whether a workgroup may wait for another, and so calls `Launch::pause`.
    pub waits: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a workgroup needs {0} bytes for its variables, and the limit is {MAX_SCRATCH_BYTES}")]
    TooMuchMemory(u64),
    /// A bug of ours.
    #[error(transparent)]
    Unguarded(#[from] vector::Unguarded),
}

/// `observe` is shown the kernel or the function after each pass, with the pass's name.
pub fn generate(
    mut kernel: ir::Verified,
    options: &Options,
    observe: &mut dyn FnMut(&str, &dyn Display),
) -> Result<Generated, Error> {
    let mut passes = Passes { observe };
    let lanes = options.isa.lanes();
    let Layout { groups_per_step, by_rows } = passes.optimise(&mut kernel, lanes);
    let registers = if matches!(options.isa, Isa::Avx512 | Isa::Neon) { 32 } else { 16 };
    let parts = if by_rows { Some(kernel.subgroup_size / lanes) } else { options.parts };
    let gang = Gang::choose(&kernel, lanes, registers, parts);
    let has_barriers = gang.count() > 1 && kernel.body.iter().any(|stmt| stmt.has_barrier());
    if has_barriers {
        passes.lift_barriers(&mut kernel, gang);
    }
    let shapes = Shapes::of(&kernel, gang);
    let generator = Generator::new(&kernel, gang, &shapes, has_barriers, *options);
    let (waits, mut function) = (generator.waits, generator.function(groups_per_step));
    if function.scratch_bytes > MAX_SCRATCH_BYTES {
        return Err(Error::TooMuchMemory(function.scratch_bytes));
    }
    vector::remove_dead_code(&mut function);
    vector::sink(&mut function);
    vector::outline(&mut function, options.piece_size.unwrap_or(PIECE_SIZE));
    (passes.observe)("vector", &function);
    Ok(Generated { function: vector::Verified::new(function)?, groups_per_step, waits })
}

/// What one turn of a `do_while` gives.
struct Turn {
    next: Vec<Reg>,
    again: Reg,
    /// Of the loop, if this turn is its last.
    results: Vec<Reg>,
}

impl Turn {
    fn new(next: Vec<Reg>, again: Reg) -> Turn {
        Turn { next, again, results: Vec::new() }
    }
}

struct Generator<'a> {
    kernel: &'a Kernel,
    options: Options,
    gang: Gang,
    definitions: Vec<Option<&'a Op>>,
    /// The kernel's statements.
    size: usize,
    /// How often each value is used.
    uses: Vec<u32>,
    /// The memories that a load or an atomic reaches.
    read: FxHashSet<MemoryId>,
    shapes: &'a Shapes,
    ranges: Ranges,
    w: Builder,
    frame: Frame,
    /// Where `values` keeps what it has computed.
    leaders: Scoped<Value, Leaders>,
    vectors: Scoped<Value, Vec<Reg>>,
    /// Values that came out of a block or of memory, so that their operands may be out of reach.
    carried: FxHashSet<Value>,
    /// The scratch memory of values that were saved for after a barrier.
    slots: FxHashMap<Value, Reg>,
    /// The slots that values are to be saved in, where that spares a copy.
    preferred_slots: FxHashMap<Value, Reg>,
    /// The active lanes of each part.
    mask: Vec<Reg>,
    loops: Vec<OpenLoop<'a>>,
    group_id: [Reg; 3],
    /// The running gang's number in its workgroup; `None` in code that runs once for the workgroup.
    gang_index: Option<Reg>,
    has_barriers: bool,
    /// As in `Generated`.
    waits: bool,
    /// See `steps`.
    sweeps: bool,
    /// Whether any store goes around the caches. Other threads see those only after a fence.
    has_streamed: bool,
}

impl<'a> Generator<'a> {
    fn new(kernel: &'a Kernel, gang: Gang, shapes: &'a Shapes, has_barriers: bool, options: Options) -> Self {
        let mut w = Builder::default();
        let mut uses = vec![0; kernel.values.count()];
        let mut read = FxHashSet::default();
        ir::walk(&kernel.body, &mut |stmt| {
            stmt.operands(&mut |value| uses[value.index()] += 1);
            if let Stmt::Let(_, Op::Load(at) | Op::Atomic(_, at)) = stmt {
                read.insert(at.memory);
            }
        });
        Generator {
            kernel,
            options,
            gang,
            definitions: kernel.definitions(),
            size: ir::size(&kernel.body),
            uses,
            read,
            ranges: Ranges::of(kernel, gang, shapes),
            shapes,
            frame: Frame::new(&mut w, kernel, gang, has_barriers),
            leaders: Scoped::default(),
            vectors: Scoped::default(),
            carried: FxHashSet::default(),
            slots: FxHashMap::default(),
            preferred_slots: FxHashMap::default(),
            mask: Vec::new(),
            loops: Vec::new(),
            group_id: [Ty::I32.zero(); 3],
            gang_index: None,
            has_barriers,
            waits: has_waits(kernel),
            sweeps: false,
            has_streamed: false,
            w,
        }
    }

    fn function(mut self, groups_per_step: [u32; 3]) -> Function {
        self.load_push_constants();
        self.steps(groups_per_step);
        if self.has_streamed {
            self.w.effect(Effect::StreamFence);
        }
        self.w.finish(Function {
            register_bits: self.options.isa.lanes() * 32,
            buffers: self.kernel.buffers,
            has_large_buffers: self.options.large_buffers,
            mappings: self.frame.mappings,
            scratch_bytes: self.frame.scratch_bytes,
            ..Function::default()
        })
    }

    fn argument(&mut self, argument: Argument) -> Reg {
        let ty = if argument == Argument::Steps { Ty::I64 } else { Ty::I32 };
        self.w.at_start(|w| w.op(ty, vector::Op::Argument(argument)))
    }

    /// Runs `write` for code that does not dominate what follows it.
    fn scope<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.w.values.enter();
        self.leaders.enter();
        self.vectors.enter();
        let result = write(self);
        self.vectors.leave();
        self.leaders.leave();
        self.w.values.leave();
        result
    }

    fn block(&mut self, write: impl FnOnce(&mut Self) -> End) -> Block {
        let outer = self.w.open();
        let end = self.scope(write);
        self.w.close(outer, end)
    }

    /// A branch on a scalar. `arm` writes either side, and gives values of the same types on both.
    fn fork(&mut self, condition: Reg, odds: Odds, mut arm: impl FnMut(&mut Self, bool) -> Vec<Reg>) -> Vec<Reg> {
        if let Some(holds) = condition.splat() {
            return arm(self, holds != 0);
        }
        let arms = [true, false].map(|holds| self.block(|this| End::Yield(arm(this, holds))));
        self.w.branch(condition, odds, arms)
    }

    /// A loop that takes at least one turn. `write` is given its parameters.
    fn do_while(&mut self, first: Vec<Reg>, write: impl FnOnce(&mut Self, &[Reg]) -> Turn) -> Vec<Reg> {
        let (params, mut broken) = (self.w.like(&first), Vec::new());
        let body = self.block(|this| {
            let Turn { next, again, results } = write(this, &params);
            broken.clone_from(&results);
            this.w.leave_unless(again, Odds::Unknown, Block { body: Vec::new(), end: End::Break(results) });
            End::Yield(next)
        });
        self.w.repeat(params, first, body, &broken)
    }

    /// A loop from 0 by `step`, up to `end`, which is a positive multiple of that. It gives what its last turn does.
    fn count_up(&mut self, ty: Ty, step: u32, end: u32, write: impl FnOnce(&mut Self, Reg) -> Vec<Reg>) -> Vec<Reg> {
        self.do_while(vec![ty.zero()], |this, counter| {
            let results = write(this, counter[0]);
            let next = this.w.add(counter[0], ty.constant(step.into()));
            Turn { next: vec![next], again: this.w.compare(Predicate::Ne, next, ty.constant(end.into())), results }
        })
    }

    /// Calls `make` for each part of the gang.
    fn each_part<T>(&mut self, mut make: impl FnMut(&mut Self, usize) -> T) -> Vec<T> {
        (0..self.gang.parts as usize).map(|part| make(self, part)).collect()
    }
}
