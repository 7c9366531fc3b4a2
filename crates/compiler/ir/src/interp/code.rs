//! A kernel as a flat list of instructions over registers.
//!
//! In here a [`Value`] is the number of a register. A register is free again where its value's scope ends.

use rustc_hash::FxHashMap;

use crate::ir::{self, Address, Arm, If, Kernel, Location, Loop, Op, Origin, Remark, Stmt, Type, Value};

/// What a dead value holds: nothing likely, so that a use of one shows.
const DEAD: u64 = 0xdead_5eed_dead_5eed;

pub struct Code {
    pub instructions: Vec<Instruction>,
    /// The source of each instruction.
    pub lines: Vec<Option<Location>>,
    /// The kernel's value in each of the first registers, which are never written, and its bits.
    pub constants: Vec<(Value, u64)>,
    pub registers: usize,
}

#[derive(Clone, Copy)]
pub struct Move {
    pub to: Value,
    pub from: Value,
}

pub enum Instruction {
    /// `operand` is the type of the first operand.
    Let {
        to: Value,
        ty: Type,
        operand: Type,
        op: Op,
    },
    Store {
        address: Address,
        ty: Type,
        value: Value,
    },
    /// All are read before any is written.
    Moves(Vec<Move>),
    /// Saves the mask, and keeps the lanes where `condition` holds. With none, goes to its `Else`.
    If {
        condition: Value,
        otherwise: usize,
    },
    /// Takes the other lanes. With none, goes to its `End`.
    Else {
        condition: Value,
        end: usize,
    },
    /// Saves the mask.
    Loop,
    /// Moves and drops the lanes where `condition` holds. With none left, goes to its loop's `End`.
    Exit {
        condition: Value,
        results: Vec<Move>,
        end: usize,
    },
    Repeat {
        start: usize,
    },
    /// Restores the mask.
    End,
    Barrier,
    /// Waits like a barrier and orders nothing. It ends each turn of a loop that has one.
    Gather,
    DeviceFence,
    Remark(Remark),
}

impl Code {
    pub fn new(kernel: &Kernel) -> Self {
        let (instructions, lines, registers) = Default::default();
        let mut decoder = Decoder { kernel, instructions, lines, line: None, registers, next: 0, most: 0 };
        let constants = decoder.constants();
        decoder.list(&kernel.body, &[]);
        Self { instructions: decoder.instructions, lines: decoder.lines, constants, registers: decoder.most as usize }
    }
}

struct Decoder<'a> {
    kernel: &'a Kernel,
    instructions: Vec<Instruction>,
    lines: Vec<Option<Location>>,
    line: Option<Location>,
    registers: FxHashMap<Value, Value>,
    next: u32,
    most: u32,
}

impl Decoder<'_> {
    fn constants(&mut self) -> Vec<(Value, u64)> {
        let (kernel, mut constants) = (self.kernel, Vec::new());
        ir::walk(&kernel.body, &mut |stmt| {
            stmt.operands(&mut |&value| {
                let bits = match kernel.values.origin(value) {
                    Origin::Defined => return,
                    Origin::Constant(bits) => bits,
                    Origin::Uninitialised => 0,
                    Origin::Dead => DEAD & kernel.values.ty(value).mask(),
                };
                if !self.registers.contains_key(&value) {
                    self.allocate(&[value]);
                    constants.push((value, bits));
                }
            })
        });
        constants
    }

    fn allocate(&mut self, values: &[Value]) {
        for &value in values {
            self.registers.insert(value, Value(self.next));
            self.next += 1;
        }
        self.most = self.most.max(self.next);
    }

    fn push(&mut self, instruction: Instruction) -> usize {
        self.instructions.push(instruction);
        self.lines.push(self.line);
        self.instructions.len() - 1
    }

    fn moves(&self, to: &[Value], from: &[Value]) -> Vec<Move> {
        to.iter().zip(from).map(|(to, from)| Move { to: self.registers[to], from: self.registers[from] }).collect()
    }

    fn push_moves(&mut self, to: &[Value], from: &[Value]) {
        if !to.is_empty() {
            self.push(Instruction::Moves(self.moves(to, from)));
        }
    }

    /// Points a forward jump at the next instruction.
    fn land(&mut self, jump: usize) {
        let here = self.instructions.len();
        match &mut self.instructions[jump] {
            Instruction::If { otherwise: target, .. }
            | Instruction::Else { end: target, .. }
            | Instruction::Exit { end: target, .. } => *target = here,
            _ => unreachable!("only these jump forward"),
        }
    }

    /// Gives the places of the list's own exits, which set `exit_results`.
    fn list(&mut self, body: &[Stmt], exit_results: &[Value]) -> Vec<usize> {
        let mut exits = Vec::new();
        for stmt in body {
            self.allocate(stmt.results());
            match stmt {
                Stmt::Let(value, op) => self.define(*value, op.clone()),
                Stmt::Store(address, value) => self.store(address.clone(), *value),
                Stmt::If(branch) => self.branch(branch),
                Stmt::Loop(repeat) => self.repeat(repeat),
                Stmt::Exit { condition, results } => {
                    let (condition, results) = (self.registers[condition], self.moves(exit_results, results));
                    exits.push(self.push(Instruction::Exit { condition, results, end: 0 }));
                }
                Stmt::Barrier => _ = self.push(Instruction::Barrier),
                Stmt::Fence { device: true } => _ = self.push(Instruction::DeviceFence),
                Stmt::Fence { device: false } => {}
                Stmt::Line(line) => self.line = Some(*line),
                Stmt::Remark(remark) => self.remark(remark.clone()),
            }
        }
        exits
    }

    fn define(&mut self, value: Value, mut op: Op) {
        let (ty, mut operand) = (self.kernel.values.ty(value), None);
        op.operands_mut(&mut |value| {
            operand.get_or_insert(self.kernel.values.ty(*value));
            *value = self.registers[value];
        });
        self.push(Instruction::Let { to: self.registers[&value], ty, operand: operand.unwrap_or(ty), op });
    }

    fn store(&mut self, mut address: Address, value: Value) {
        address.operands_mut(&mut |index| *index = self.registers[index]);
        self.push(Instruction::Store { address, ty: self.kernel.values.ty(value), value: self.registers[&value] });
    }

    fn remark(&mut self, mut remark: Remark) {
        if let Remark::Parts(values)
        | Remark::Output(_, values)
        | Remark::Texel(values)
        | Remark::Matrix { place: values, .. } = &mut remark
        {
            values.iter_mut().for_each(|value| *value = self.registers[value]);
        }
        self.push(Instruction::Remark(remark));
    }

    fn branch(&mut self, branch: &If) {
        let condition = self.registers[&branch.condition];
        let then = self.push(Instruction::If { condition, otherwise: 0 });
        self.arm(&branch.then, &branch.results);
        self.land(then);
        let otherwise = self.push(Instruction::Else { condition, end: 0 });
        self.arm(&branch.otherwise, &branch.results);
        self.land(otherwise);
        self.push(Instruction::End);
    }

    fn arm(&mut self, arm: &Arm, results: &[Value]) {
        let outer = self.next;
        self.list(&arm.body, &[]);
        self.push_moves(results, &arm.yields);
        self.next = outer;
    }

    fn repeat(&mut self, repeat: &Loop) {
        let outer = self.next;
        self.allocate(&repeat.params);
        self.push_moves(&repeat.params, &repeat.first);
        let start = self.push(Instruction::Loop) + 1;
        let exits = self.list(&repeat.body, &repeat.results);
        self.push_moves(&repeat.params, &repeat.next);
        // Subgroups take each turn together, so the one that is furthest back in the code is also furthest behind.
        if ir::contains(&repeat.body, &|stmt| matches!(stmt, Stmt::Barrier)) {
            self.push(Instruction::Gather);
        }
        self.push(Instruction::Repeat { start });
        exits.into_iter().for_each(|exit| self.land(exit));
        self.push(Instruction::End);
        self.next = outer;
    }
}
