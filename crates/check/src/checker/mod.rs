//! Looks at each instruction before the interpreter runs it.

mod access;
mod shadow;
mod strays;

use gpufs_compiler::interp::{Code, Instruction, Interpreter, Mask, Observer, View, lanes};
use gpufs_compiler::ir::{Kernel, Location, MemoryId, Op, Remark, Value};
use gpufs_device::{Charge, Error, Result};
use gpufs_host::Arguments;
use gpufs_spirv::Language;
use rustc_hash::FxHashMap;

use self::access::Operation;
use self::shadow::{Shadow, shadows};
use self::strays::Strays;
use crate::doubt::Doubts;
use crate::finding::{Finding, Findings, Site, Use};
use crate::history::History;
use crate::order::{Class, Order};

/// A run may use this fraction of the machine's memory to remember accesses.
const SHARE_OF_MEMORY: u64 = 4;
/// In instructions.
const BETWEEN_PAUSES: u32 = 256;

pub struct Checker {
    invocations: u32,
    subgroup_size: usize,
    /// By instruction.
    lines: Vec<Option<Location>>,
    /// For each instruction that accesses memory, an index into `sites`.
    site_numbers: Vec<u32>,
    sites: Vec<Site>,
    shadows: Vec<Shadow>,
    histories: Vec<History>,
    /// The bytes that the histories may still take.
    room: u64,
    /// For what they have taken. If the user can have no more, there is no more room.
    charge: Result<Charge>,
    instructions: u32,
    order: Order,
    /// For each subgroup that is under way.
    doubts: Vec<Doubts>,
    /// Present if a read out of bounds matters only once its value is used.
    strays: Option<Strays>,
    findings: Findings,
    /// The instruction at hand, and its subgroup's index in `doubts`.
    position: usize,
    subgroup: usize,
}

fn whole_room() -> u64 {
    gpufs_host::max_bytes() / SHARE_OF_MEMORY
}

impl Checker {
    pub fn new(
        kernel: &Kernel,
        language: Option<Language>,
        code: &Code,
        arguments: &Arguments,
        charge: Charge,
    ) -> Self {
        let subgroup_size = kernel.subgroup_size as usize;
        let subgroups = Interpreter::invocations_at_once(kernel).div_ceil(subgroup_size);
        let ((shadows, histories), (site_numbers, sites)) = (shadows(kernel, arguments), sites(code));
        Self {
            invocations: kernel.invocations(),
            subgroup_size,
            lines: code.lines.clone(),
            site_numbers,
            sites,
            shadows,
            histories,
            room: whole_room(),
            charge: Ok(charge),
            instructions: 0,
            order: Order::new(kernel.invocations(), kernel.subgroup_size),
            doubts: vec![Doubts::new(code, &kernel.values, subgroup_size); subgroups],
            strays: (language == Some(Language::Wgsl)).then(Strays::default),
            findings: Findings::default(),
            position: 0,
            subgroup: 0,
        }
    }

    pub fn start_workgroup(&mut self) {
        self.order.start_workgroup();
        self.shadows.iter_mut().flat_map(|shadow| &mut shadow.written).for_each(|written| written.forget_shared());
    }

    /// Brings the charge up to date, and lets the user's other runs have their turn.
    fn pause(&mut self) {
        if let Ok(charge) = &mut self.charge
            && let Err(exceeded) = charge.set(whole_room() - self.room + self.order.bytes())
        {
            (self.room, self.charge) = (0, Err(exceeded.into()));
        }
        gpufs_host::turns::checkpoint();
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

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings.into_list()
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
            Remark::Declare(memory) => self.forget_private(memory.0 as usize, view),
            Remark::Parts(ref parts) => self.doubts().mark_padding(parts, view.active),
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

impl Observer for Checker {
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
                self.doubts().compute(to, (ty, operand), op, view.registers, active);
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
