//! Turns a kernel into vector LLVM IR.
//!
//! A *gang* of invocations runs at once, as a few *parts* of one register each. What is the same in all its lanes is
//! computed once, as a scalar; a branch on anything else becomes a mask. Code runs only while some lane is active.
//! Barriers cut the kernel into loops over a workgroup's gangs.
//!
//! No LLVM value is ever undefined or poison where it is used, as a bounds check on such a value would mean nothing.

mod arithmetic;
mod control;
mod division;
mod frame;
mod guesses;
mod masks;
mod memory;
mod pieces;
mod steps;
mod subgroup;
mod text;
mod values;
mod workgroup;

use rustc_hash::{FxHashMap, FxHashSet};

use self::control::OpenLoop;
use self::frame::Frame;
use self::text::{Label, Odds, Reg, Ty, Writer};
use self::values::Starts;
use crate::analysis::{Gang, Ranges, Shapes, has_waits};
use crate::ir::{Address, Kernel, MemoryId, Op, Stmt, Type, Value};
use crate::passes::Passes;
use crate::scoped::Scoped;
use crate::target::Isa;

/// What LLVM is to do to the text. Our own passes have done the rest, and `instcombine` would undo `masks`.
pub const PIPELINE: &str = "function(early-cse<memssa>,simplifycfg,adce,loop-mssa(licm),early-cse)";

/// The function in the text, a `launch::Entry`.
pub const SYMBOL: &str = "kernel";

/// The most scratch memory that a kernel may need on each thread.
pub const MAX_SCRATCH_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub isa: Isa,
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
    pub text: String,
    pub scratch_bytes: u64,
    pub groups_per_step: [u32; 3],
    /// Whether a workgroup may wait for another, and so calls `Launch::pause`.
    pub waits: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a workgroup needs {0} bytes for its variables, and the limit is {MAX_SCRATCH_BYTES}")]
    TooMuchMemory(u64),
}

/// `observe` is shown the kernel after each pass, with the pass's name.
pub fn generate(
    mut kernel: Kernel,
    options: &Options,
    observe: &mut dyn FnMut(&str, &Kernel),
) -> Result<Generated, Error> {
    let mut passes = Passes { observe };
    let lanes = options.isa.lanes();
    let groups_per_step = passes.optimise(&mut kernel, lanes);
    let registers = if matches!(options.isa, Isa::Avx512 | Isa::Neon) { 32 } else { 16 };
    let gang = Gang::choose(&kernel, lanes, registers, options.parts);
    let has_barriers = gang.count() > 1 && kernel.body.iter().any(|stmt| stmt.has_barrier());
    if has_barriers {
        passes.lift_barriers(&mut kernel, gang);
    }
    let generator = Generator::new(&kernel, gang, has_barriers, *options);
    let waits = generator.waits;
    let (text, scratch_bytes) = generator.function(groups_per_step);
    if scratch_bytes > MAX_SCRATCH_BYTES {
        return Err(Error::TooMuchMemory(scratch_bytes));
    }
    Ok(Generated { text, scratch_bytes, groups_per_step, waits })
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
    shapes: Shapes,
    ranges: Ranges,
    w: Writer,
    frame: Frame,
    /// Where `values` keeps what it has computed.
    starts: Scoped<Value, Starts>,
    vectors: Scoped<Value, Vec<Reg>>,
    /// Values whose vectors came through a phi, so that their operands may be out of reach.
    carried: FxHashSet<Value>,
    /// The scratch offsets of values that were saved for after a barrier.
    slots: FxHashMap<Value, u64>,
    /// The slots that values are to be saved in, where that spares a copy.
    preferred_slots: FxHashMap<Value, u64>,
    /// The active lanes of each part.
    mask: Vec<Reg>,
    loops: Vec<OpenLoop<'a>>,
    group_id: [Reg; 3],
    /// The running gang's number in its workgroup; `None` in code that runs once for the workgroup.
    gang_index: Option<Reg>,
    has_barriers: bool,
    /// As in `Generated`.
    waits: bool,
    /// The accesses that the running loop has checked for all its turns.
    cleared: FxHashSet<(&'a Address, Type)>,
    is_in_piece: bool,
    /// See `steps`.
    sweeps: bool,
    /// Whether any store goes around the caches. Other threads see those only after a fence.
    has_streamed: bool,
    /// The block that returns.
    end: Label,
}

impl<'a> Generator<'a> {
    fn new(kernel: &'a Kernel, gang: Gang, has_barriers: bool, options: Options) -> Self {
        let mut w = Writer::new();
        let shapes = Shapes::of(kernel, gang);
        let mut uses = vec![0; kernel.values.count()];
        let mut read = FxHashSet::default();
        crate::ir::walk(&kernel.body, &mut |stmt| {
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
            size: crate::ir::size(&kernel.body),
            uses,
            read,
            ranges: Ranges::of(kernel, gang, &shapes),
            shapes,
            frame: Frame::new(&mut w, kernel, gang, has_barriers),
            starts: Scoped::default(),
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
            cleared: FxHashSet::default(),
            is_in_piece: false,
            sweeps: false,
            has_streamed: false,
            end: w.label(),
            w,
        }
    }

    /// The whole text, and the scratch memory that it needs.
    fn function(mut self, groups_per_step: [u32; 3]) -> (String, u64) {
        self.load_push_constants();
        self.steps(groups_per_step);
        self.w.start(self.end);
        if self.has_streamed {
            self.w.call_void("x86.sse.sfence", &[]);
        }
        self.w.line(format_args!("ret void"));

        let bits = self.options.isa.lanes() * 32;
        let attributes = format!("nounwind \"min-legal-vector-width\"=\"{bits}\" \"prefer-vector-width\"=\"{bits}\"");
        let signature = format!("@{SYMBOL}({})", self.frame.parameters());
        (self.w.finish(&signature, &attributes), self.frame.scratch_bytes())
    }

    /// Runs `write` for code that does not dominate what follows it.
    fn scope<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.w.enter();
        self.starts.enter();
        self.vectors.enter();
        let result = write(self);
        self.vectors.leave();
        self.starts.leave();
        self.w.leave();
        result
    }

    /// A branch on a scalar. `arm` writes either side, and gives values of the same types on both.
    fn fork(&mut self, condition: Reg, odds: Odds, mut arm: impl FnMut(&mut Self, bool) -> Vec<Reg>) -> Vec<Reg> {
        if let Some(holds) = condition.splat() {
            return arm(self, holds != 0);
        }
        let [then, otherwise, done] = [(); 3].map(|()| self.w.label());
        self.w.branch(condition, odds, then, otherwise);
        let edges = [(then, true), (otherwise, false)].map(|(label, holds)| {
            self.w.start(label);
            let values = self.scope(|this| arm(this, holds));
            self.w.jump(done, values)
        });
        self.w.meet(done, &edges)
    }

    /// A loop from 0 by `step`, up to `end`, which is a positive multiple of that.
    fn count_up(&mut self, ty: Ty, step: u32, end: u32, write: impl FnOnce(&mut Self, Reg)) {
        let header = self.w.open_loop(vec![ty.zero()]);
        write(self, header.phis[0]);
        let next = self.w.binary("add nuw", header.phis[0], ty.constant(step.into()));
        let again = self.w.icmp("ne", next, ty.constant(end.into()));
        self.w.repeat_while(&header, vec![next], again);
    }

    /// Calls `make` for each part of the gang.
    fn each_part<T>(&mut self, mut make: impl FnMut(&mut Self, usize) -> T) -> Vec<T> {
        (0..self.gang.parts as usize).map(|part| make(self, part)).collect()
    }
}
