//! A function as text, for people. Registers are numbered in the order of their appearance.

use std::fmt::{self, Debug, Display, Write};

use rustc_hash::FxHashMap;

use super::{Block, Effect, Elem, End, Fixed, Function, Name, Odds, Op, Reg, Stmt, Ty};

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.elem {
            Elem::Int(bits) => write!(f, "i{bits}"),
            Elem::Float(bits) => write!(f, "f{bits}"),
            other => f.write_str(&lowercase(other)),
        }?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "kernel: {} bytes of scratch", self.scratch_bytes)?;
        Printer::new(self).list(f, &self.body, 0)
    }
}

pub(super) struct Printer<'a> {
    function: &'a Function,
    numbers: FxHashMap<Reg, usize>,
}

fn lowercase(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl<'a> Printer<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut numbers = FxHashMap::default();
        for stmt in &function.body {
            stmt.walk(&mut |stmt| {
                let params = if let Stmt::Loop { params, .. } = stmt { &params[..] } else { &[] };
                for &reg in stmt.results().iter().chain(params) {
                    let next = numbers.len();
                    numbers.entry(reg).or_insert(next);
                }
            });
        }
        Self { function, numbers }
    }

    fn list(&self, f: &mut impl Write, body: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in body {
            writeln!(f, "{indent}{}", self.head(stmt))?;
            match stmt {
                Stmt::Let(..) | Stmt::Do(_) => continue,
                Stmt::If { arms: [then, otherwise], .. } => {
                    self.block(f, then, depth + 1)?;
                    writeln!(f, "{indent}}} else {{")?;
                    self.block(f, otherwise, depth + 1)?;
                }
                Stmt::Loop { body, .. } => self.block(f, body, depth + 1)?,
                Stmt::Outlined { body, .. } => self.list(f, body, depth + 1)?,
            }
            writeln!(f, "{indent}}}")?;
        }
        Ok(())
    }

    fn block(&self, f: &mut impl Write, block: &Block, depth: usize) -> fmt::Result {
        self.list(f, &block.body, depth)?;
        let word = match &block.end {
            End::Yield(values) if values.is_empty() => return Ok(()),
            End::Yield(_) => "yield",
            End::Break(_) => "break",
            End::Return => "return",
        };
        writeln!(f, "{}{}", "  ".repeat(depth), format!("{word} {}", self.regs(block.end.values())).trim_end())
    }

    /// The first line of a statement.
    pub fn head(&self, stmt: &Stmt) -> String {
        let mut operands = Vec::new();
        stmt.operands(&mut |reg| operands.push(reg));
        let text = match stmt {
            Stmt::Let(_, Op::Shuffle(a, b, picks)) => format!("shuffle {}, {picks:?}", self.regs(&[*a, *b])),
            Stmt::Let(_, Op::Load { from, flags }) if flags.is_ones() => format!("load {}", self.reg(*from)),
            Stmt::Do(Effect::Store { flags, .. }) if flags.is_ones() => format!("store {}", self.regs(&operands[..2])),
            Stmt::Let(_, op) => format!("{} {}", name_of(op), self.regs(&operands)),
            Stmt::Do(effect) => format!("{} {}", variant(effect), self.regs(&operands)),
            Stmt::If { condition, odds: Odds::Likely, .. } => format!("if likely {} {{", self.reg(*condition)),
            Stmt::If { condition, .. } => format!("if {} {{", self.reg(*condition)),
            Stmt::Loop { params, first, .. } => {
                let pairs = params
                    .iter()
                    .zip(first)
                    .map(|(param, first)| format!("{} = {}", self.defined(*param), self.reg(*first)));
                format!("loop ({}) {{", Vec::from_iter(pairs).join(", "))
            }
            Stmt::Outlined { inputs, .. } => format!("outlined ({}) {{", self.regs(inputs)),
        };
        let results = Vec::from_iter(stmt.results().iter().map(|reg| self.defined(*reg))).join(", ");
        format!("{results}{}{}", if results.is_empty() { "" } else { " = " }, text.trim_end())
    }

    fn defined(&self, reg: Reg) -> String {
        format!("{}: {}", self.reg(reg), reg.ty)
    }

    fn regs(&self, regs: &[Reg]) -> String {
        Vec::from_iter(regs.iter().map(|reg| self.reg(*reg))).join(", ")
    }

    fn reg(&self, reg: Reg) -> String {
        let number = |bits: u64| match reg.ty.elem {
            Elem::Float(32) => format!("{:?}", f32::from_bits(bits as u32)),
            Elem::Float(64) => format!("{:?}", f64::from_bits(bits)),
            Elem::Int(2..) => reg.ty.signed(bits).to_string(),
            _ => bits.to_string(),
        };
        match reg.name {
            Name::Local(id) => self.numbers.get(&reg).map_or(format!("%undefined{id}"), |number| format!("%{number}")),
            Name::Splat(bits) => number(bits),
            Name::Lanes(id) => {
                format!(
                    "<{}>",
                    Vec::from_iter(self.function.constants[id as usize].iter().copied().map(number)).join(" ")
                )
            }
        }
    }
}

fn variant(value: impl Debug) -> String {
    lowercase(value).chars().take_while(char::is_ascii_alphabetic).collect()
}

fn name_of(op: &Op) -> String {
    match op {
        Op::Argument(argument) => lowercase(argument),
        Op::Fixed(Fixed::Constant(bytes)) => format!("constant {{ bytes: {} }}", bytes.len()),
        Op::Fixed(memory) => lowercase(memory),
        Op::Open(source) => format!("open {}", lowercase(source)),
        Op::Places { end, stride, .. } => format!("places ending at {end}, {stride} apart, in"),
        Op::Binary(op, ..) => lowercase(op),
        Op::Fusable(op, ..) => format!("fusable {}", lowercase(op)),
        Op::Compare(predicate, ..) => lowercase(predicate),
        Op::Cast(cast, _) => lowercase(cast),
        Op::Call(intrinsic, _) => lowercase(intrinsic),
        Op::AtomicUpdate { op, .. } => format!("atomic {}", op.map_or("exchange".into(), lowercase)),
        other => variant(other),
    }
}
