//! Looks at each instruction before the interpreter runs it.

mod access;
mod matrices;
mod shadow;
mod strays;

use gpufs_device::{Cancel, Charge, Error, Result};
use gpufs_ir::interp::{Code, Instruction, Interpreter, Mask, Observer, View, lanes};
use gpufs_ir::ir::{self, Atomic, Kernel, Location, MemoryId, Op, Remark, Stmt, Value};
use gpufs_spirv::Language;
use rustc_hash::{FxHashMap, FxHashSet};

use self::access::Operation;
use self::shadow::{Shadow, shadows};
use self::strays::Strays;
use crate::claims::{Claimant, Claims, Update};
use crate::doubt::Doubts;
use crate::finding::{Finding, Findings, Site, Use};
use crate::history::History;
use crate::order::{Class, Order};
use crate::report::image_in;
use crate::run::Run;

/// In instructions.
const BETWEEN_PAUSES: u32 = 256;

/// `'a` is the run's lifetime, and `'team` that of what its threads share.
pub struct Checker<'a, 'team> {
    invocations: u32,
    subgroup_size: usize,
    /// By instruction.
    lines: Vec<Option<Location>>,
    /// For each instruction that accesses memory, an index into `sites`.
    site_numbers: Vec<u32>,
    sites: Vec<Site>,
    shadows: Vec<Shadow>,
    histories: Vec<History>,
    /// The bytes that the histories and the claims may take, and may still take.
    whole_room: u64,
    room: u64,
    /// For what they have taken. If the user can have no more, there is no more room.
    charge: Result<Charge>,
    instructions: u32,
    order: Order,
    /// For each subgroup that is under way.
    doubts: Vec<Doubts>,
    /// Present if a read out of bounds matters only once its value is used.
    strays: Option<Strays>,
    is_robust: bool,
    /// What the last `Remark::Robust` said.
    may_be_robust: bool,
    /// For each memory, whether it is an image.
    is_image: Vec<bool>,
    /// The registers of the last `Remark::Texel`.
    texel: Option<[Value; 4]>,
    findings: Findings<'a>,
    /// Present if other workgroups run meanwhile.
    claimant: Option<Claimant<'team>>,
    /// The positions of the atomics that a claim may put off.
    blind_updates: FxHashSet<usize>,
    /// Cancelled when a claim is refused.
    stop: &'team Cancel,
    /// Whether the interpreter must leave out the access at hand.
    skips: bool,
    /// The instruction at hand, and its subgroup's index in `doubts`.
    position: usize,
    subgroup: usize,
}

/// What a thread leaves behind.
pub struct Outcome<'a> {
    pub findings: Findings<'a>,
    pub updates: Vec<Update>,
    /// For those, and for its claims.
    _charge: Option<Charge>,
}

impl<'a, 'team> Checker<'a, 'team> {
    pub fn new(run: &Run<'a>, code: &Code, room: u64, claims: Option<&'team Claims>, stop: &'team Cancel) -> Self {
        let Run { kernel, language, checks, arguments, descriptors, resources } = *run;
        let subgroup_size = kernel.subgroup_size as usize;
        let subgroups = Interpreter::invocations_at_once(kernel).div_ceil(subgroup_size);
        let ((shadows, histories), (site_numbers, sites)) = (shadows(kernel, arguments), sites(code));
        let buffers = histories.iter().filter(|history| history.class == Class::Buffer);
        let smallest_access = buffers.map(History::cell_bytes).min().unwrap_or(1);
        Self {
            invocations: kernel.invocations(),
            subgroup_size,
            lines: code.lines.clone(),
            site_numbers,
            sites,
            shadows,
            histories,
            whole_room: room,
            room,
            charge: Ok(resources.account.no_overhead()),
            instructions: 0,
            order: Order::new(kernel.invocations(), kernel.subgroup_size, claims.is_some()),
            doubts: vec![Doubts::new(code, &kernel.values, subgroup_size); subgroups],
            strays: (language == Some(Language::Wgsl)).then(Strays::default),
            is_robust: checks.is_robust,
            may_be_robust: true,
            is_image: (0..kernel.memories.len() as u32)
                .map(|memory| image_in(kernel, descriptors, MemoryId(memory)).is_some())
                .collect(),
            texel: None,
            findings: run.no_findings(),
            claimant: claims.map(|claims| Claimant::new(claims, smallest_access)),
            blind_updates: claims.map(|_| blind_updates(kernel, code)).unwrap_or_default(),
            stop,
            skips: false,
            position: 0,
            subgroup: 0,
        }
    }

    pub fn start_workgroup(&mut self, group: u32) {
        self.order.start_workgroup(group);
        self.strays.iter_mut().for_each(Strays::clear);
        if self.claimant.is_some() {
            self.histories.iter_mut().for_each(History::recycle);
        }
        self.shadows.iter_mut().flat_map(|shadow| &mut shadow.written).for_each(|written| written.forget_shared());
    }

    /// Brings the charge up to date, and lets the user's other runs have their turn.
    fn pause(&mut self) {
        if let Ok(charge) = &mut self.charge
            && let Err(exceeded) = charge.set(self.whole_room - self.room + self.order.bytes())
        {
            (self.room, self.charge) = (0, Err(exceeded.into()));
        }
        gpufs_cpu::host::turns::checkpoint();
    }

    pub fn has_room(&mut self) -> Result<()> {
        self.pause();
        if let Err(Error::PastLimit(limit, sentence)) = &self.charge {
            return Err(Error::PastLimit(*limit, format!("checking this run needs more memory: {sentence}")));
        }
        if self.room > self.order.bytes() {
            return Ok(());
        }
        Err(Error::Failed("checking this run needs over a quarter of the machine's memory; give it less data".into()))
    }

    pub fn finish(self) -> Outcome<'a> {
        let updates = self.claimant.map(Claimant::into_updates).unwrap_or_default();
        Outcome { findings: self.findings, updates, _charge: self.charge.ok() }
    }

    fn doubts(&mut self) -> &mut Doubts {
        &mut self.doubts[self.subgroup]
    }

    /// Reports a register that is undefined in any of these lanes.
    fn require(&mut self, register: Value, among: Mask, usage: Use, view: &View) {
        if let Some((lane, doubt)) = self.doubts().first(register, among) {
            let (by, line) = (self.order.moment(view.first + lane as u32).by, self.lines[self.position]);
            let read = self.strays.as_ref().and_then(|strays| strays.find(doubt.source, by));
            self.findings.add(Finding::Undefined { by, line, source: doubt.source, usage, read });
        }
    }

    fn forget_private(&mut self, memory: usize, view: &View) {
        if let Some(written) = &mut self.shadows[memory].written {
            lanes(view.active).for_each(|lane| written.forget_private(view.first_owner + lane));
        }
    }

    fn remark(&mut self, remark: &Remark, view: &View) {
        match *remark {
            Remark::Release { reach, workgroup_memory, buffers } => {
                let classes = [workgroup_memory.then_some(Class::Workgroup), buffers.then_some(Class::Buffer)];
                classes
                    .into_iter()
                    .flatten()
                    .for_each(|class| self.order.release(view.first, view.active, reach, class));
            }
            Remark::SubgroupBarrier => self.order.subgroup_barrier(view.first, view.active),
            Remark::Matrix { ref place, alignment } => self.matrix(place, alignment, view),
            Remark::Robust(covers) => self.may_be_robust = covers,
            Remark::Declare(memory) => self.forget_private(memory.0 as usize, view),
            Remark::Parts(ref parts) => self.doubts().mark_padding(parts, view.active),
            Remark::Texel(ref at) => self.texel = at[..].try_into().ok(),
            Remark::Output(memory, ref parts) => self.output(memory, parts, view),
        }
    }

    /// A buffer may get a composite's padding, along with something that is defined.
    fn output(&mut self, memory: MemoryId, parts: &[Value], view: &View) {
        let wholly = self.doubts().in_all(parts);
        for &part in parts {
            let not_padding = self.doubts().lanes_where(part, |doubt| !doubt.is_padding);
            self.require(part, (wholly | not_padding) & view.active, Use::Output(memory), view);
        }
    }
}

impl Observer for Checker<'_, '_> {
    fn instruction(&mut self, position: usize, instruction: &Instruction, mut view: View) {
        self.instructions = (self.instructions + 1) % BETWEEN_PAUSES;
        if self.instructions == 0 {
            self.pause();
        }
        (self.position, self.subgroup) = (position, view.first_owner >> self.subgroup_size.ilog2());
        if position == 0 {
            (0..self.shadows.len()).for_each(|memory| self.forget_private(memory, &view));
        }
        let active = view.active;
        match *instruction {
            Instruction::Let { to, ty, op: Op::Load(ref address), .. } => {
                self.access(Operation::Load { to }, address, ty, &mut view);
            }
            Instruction::Let { to, ty, op: Op::Atomic(op, ref address), .. } => {
                self.access(Operation::Atomic { to, op }, address, ty, &mut view);
            }
            Instruction::Store { ref address, ty, value } => {
                self.access(Operation::Store { value }, address, ty, &mut view);
            }
            Instruction::Let { to, ty, operand, ref op } => {
                self.doubts[self.subgroup].compute(to, (ty, operand), op, view.registers, active, &self.findings);
            }
            Instruction::Moves(ref moves) => self.doubts().move_all(moves, active),
            Instruction::If { condition, .. } => self.require(condition, active, Use::Branch, &view),
            Instruction::Exit { condition, ref results, .. } => {
                self.require(condition, active, Use::Branch, &view);
                self.doubts().move_all(results, view.registers.ballot(condition, active));
            }
            Instruction::Remark(ref remark) => self.remark(remark, &view),
            _ => {}
        }
    }

    fn skips(&self) -> bool {
        self.skips
    }

    fn barrier(&mut self, position: usize, waiting: impl Iterator<Item = (u32, Mask)>) {
        // `absent` stops at the first invocation that does not wait.
        let (mut present, mut absent, mut arrived) = (None, 0, 0);
        for (first, active) in waiting {
            present.get_or_insert(first + active.trailing_zeros());
            absent += if absent == first { active.trailing_ones() } else { 0 };
            arrived += active.count_ones();
        }
        if let Some(present) = present.filter(|_| arrived < self.invocations) {
            let [present, absent] = [present, absent].map(|local| self.order.moment(local).by);
            self.findings.add(Finding::Barrier { line: self.lines[position], present, absent, arrived });
        }
        self.order.barrier();
    }
}

/// The positions of the atomic updates whose results are never used.
fn blind_updates(kernel: &Kernel, code: &Code) -> FxHashSet<usize> {
    let mut results = Vec::new();
    ir::walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(result, Op::Atomic(Atomic::Update(..), _)) = *stmt {
            results.push(result);
        }
    });
    let mut unused = FxHashSet::from_iter(results.iter().copied());
    ir::walk(&kernel.body, &mut |stmt| stmt.operands(&mut |value| _ = unused.remove(value)));
    // The code has them in the order of the walk.
    let is_update = |it: &Instruction| matches!(it, Instruction::Let { op: Op::Atomic(Atomic::Update(..), _), .. });
    let positions = (0..code.instructions.len()).filter(|&position| is_update(&code.instructions[position]));
    positions.zip(results).filter(|(_, result)| unused.contains(result)).map(|(position, _)| position).collect()
}

/// Each instruction's site number, and the sites.
fn sites(code: &Code) -> (Vec<u32>, Vec<Site>) {
    let (mut sites, mut known) = (Vec::new(), FxHashMap::default());
    let number = |(instruction, &line)| match instruction {
        &Instruction::Let { op: Op::Load(ref address) | Op::Atomic(_, ref address), .. }
        | &Instruction::Store { ref address, .. } => {
            *known.entry(Site { memory: address.memory, line }).or_insert_with_key(|&site| {
                sites.push(site);
                sites.len() as u32 - 1
            })
        }
        _ => 0,
    };
    (code.instructions.iter().zip(&code.lines).map(number).collect(), sites)
}
