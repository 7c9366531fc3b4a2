//! A kernel as text, for people.
//!
//! Values are numbered in the order of their appearance, so the text does not depend on how a kernel was built.
//! Constants stand where they are used.

use std::fmt::{self, Debug, Display};

use rustc_hash::FxHashMap;

use super::{
    Address, Arm, Atomic, Builtin, If, Kernel, Loop, Memory, Op, Origin, Remark, Space, Stmt, Subgroup, Type, Value,
    walk,
};

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&lowercase(self))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [x, y, z] = self.workgroup_size;
        let fuse = if self.may_fuse { ", may fuse" } else { "" };
        let order = if self.may_reorder { ", may reorder" } else { "" };
        let fma = if self.must_fuse { ", fma must fuse" } else { "" };
        writeln!(f, "kernel {:?}: {x}x{y}x{z}, subgroups of {}{fuse}{order}{fma}", self.name, self.subgroup_size)?;
        for (id, memory) in self.memories.iter().enumerate() {
            writeln!(f, "m{id} = {memory}")?;
        }
        Printer::new(self).list(f, &self.body, 0)
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.space {
            Space::Buffer { index, writable: true } => write!(f, "buffer {index}"),
            Space::Buffer { index, writable: false } => write!(f, "buffer {index}, read-only"),
            Space::Bus => write!(f, "bus"),
            Space::Push => write!(f, "push"),
            Space::Workgroup { bytes, zeroed: true } => write!(f, "workgroup, {bytes} bytes, zeroed"),
            Space::Workgroup { bytes, zeroed: false } => write!(f, "workgroup, {bytes} bytes"),
            Space::Private { bytes } => write!(f, "private, {bytes} bytes"),
            Space::Constant(data) => write!(f, "constant, {} bytes", data.len()),
        }?;
        write!(f, " {:?}", self.name)
    }
}

/// Prints invalid kernels too, since those are the ones that somebody needs to read.
pub(super) struct Printer<'a> {
    kernel: &'a Kernel,
    numbers: FxHashMap<Value, usize>,
}

impl<'a> Printer<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        let mut numbers = FxHashMap::default();
        walk(&kernel.body, &mut |stmt| {
            let params = if let Stmt::Loop(repeat) = stmt { repeat.params.as_slice() } else { &[] };
            for &value in stmt.results().iter().chain(params) {
                let next = numbers.len();
                numbers.entry(value).or_insert(next);
            }
        });
        Self { kernel, numbers }
    }

    fn list(&self, f: &mut fmt::Formatter, body: &[Stmt], depth: usize) -> fmt::Result {
        for stmt in body {
            line(f, depth, &self.head(stmt))?;
            match stmt {
                Stmt::If(branch) => self.arms(f, branch, depth)?,
                Stmt::Loop(repeat) => {
                    self.nested(f, &repeat.body, "next", &repeat.next, depth + 1)?;
                    line(f, depth, "}")?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn arms(&self, f: &mut fmt::Formatter, branch: &If, depth: usize) -> fmt::Result {
        self.nested(f, &branch.then.body, "yield", &branch.then.yields, depth + 1)?;
        if branch.otherwise != Arm::default() {
            line(f, depth, "} else {")?;
            self.nested(f, &branch.otherwise.body, "yield", &branch.otherwise.yields, depth + 1)?;
        }
        line(f, depth, "}")
    }

    fn nested(&self, f: &mut fmt::Formatter, body: &[Stmt], word: &str, values: &[Value], depth: usize) -> fmt::Result {
        self.list(f, body, depth)?;
        if values.is_empty() { Ok(()) } else { line(f, depth, &self.call(word, values)) }
    }

    /// The first line of a statement.
    pub(super) fn head(&self, stmt: &Stmt) -> String {
        let text = match stmt {
            Stmt::Let(_, op) => self.op(op),
            Stmt::Store(address, value) => format!("store {}, {}", self.address(address), self.value(*value)),
            Stmt::If(branch) => format!("if {} {{", self.value(branch.condition)),
            Stmt::Loop(repeat) => self.loop_head(repeat),
            Stmt::Exit { condition, results } => {
                format!("{} if {}", self.call("exit", results), self.value(*condition))
            }
            Stmt::Barrier => "barrier".into(),
            Stmt::Fence { device: true } => "fence device".into(),
            Stmt::Fence { device: false } => "fence".into(),
            Stmt::Remark(Remark::Texel(values)) => self.call("remark texel", values),
            Stmt::Remark(Remark::Matrix { place, alignment }) => {
                self.call(&format!("remark matrix align {alignment}"), place)
            }
            Stmt::Remark(Remark::Parts(values)) => self.call("remark parts", values),
            Stmt::Remark(Remark::Output(memory, values)) => self.call(&format!("remark output m{}", memory.0), values),
            Stmt::Remark(remark) => format!("remark {}", lowercase(remark)),
            Stmt::Line(at) => {
                format!("line {:?}:{}", self.kernel.files.get(at.file as usize).map_or("?", String::as_str), at.line)
            }
        };
        match stmt.results() {
            [] => text,
            results => format!("{} = {text}", commas(results.iter().map(|&value| self.definition(value)))),
        }
    }

    fn loop_head(&self, repeat: &Loop) -> String {
        let params = repeat.params.iter().enumerate().map(|(at, &param)| {
            let first = repeat.first.get(at).map_or("?".into(), |&first| self.value(first));
            format!("{} = {first}", self.definition(param))
        });
        format!("loop ({}) {{", commas(params))
    }

    fn op(&self, op: &Op) -> String {
        let name = match op {
            Op::Builtin(builtin) => return builtin_name(*builtin),
            Op::Size(memory) => return format!("size m{}", memory.0),
            Op::Load(address) => return format!("load {}", self.address(address)),
            Op::Atomic(atomic, address) => return self.atomic(*atomic, address),
            Op::Unary(op, _) => lowercase(op),
            Op::Binary(op, ..) => lowercase(op),
            Op::Compare(op, ..) => lowercase(op),
            Op::Convert(op, _) => lowercase(op),
            Op::Fma(..) => "fma".into(),
            Op::Select(..) => "select".into(),
            Op::Subgroup(op) => subgroup_name(*op),
        };
        self.call(&name, &op.operand_list())
    }

    fn atomic(&self, atomic: Atomic, address: &Address) -> String {
        let (name, operands) = match atomic {
            Atomic::Load => ("load".into(), vec![]),
            Atomic::Exchange(value) => ("exchange".into(), vec![value]),
            Atomic::CompareExchange { expected, new } => ("compare_exchange".into(), vec![expected, new]),
            Atomic::Update(op, value) => (lowercase(&op), vec![value]),
        };
        let operands = operands.into_iter().map(|value| self.value(value));
        format!("atomic.{name} {}", commas([self.address(address)].into_iter().chain(operands)))
    }

    fn address(&self, address: &Address) -> String {
        let terms = address.terms.iter().map(|term| match term.count {
            Some(count) => format!("({} < {count})*{}", self.value(term.index), term.stride),
            None => format!("{}*{}", self.value(term.index), term.stride),
        });
        let offset = (address.offset != 0 || address.terms.is_empty()).then(|| (address.offset as i64).to_string());
        format!("m{}[{}]", address.memory.0, terms.chain(offset).collect::<Vec<_>>().join(" + "))
    }

    fn call(&self, name: &str, operands: &[Value]) -> String {
        format!("{name} {}", commas(operands.iter().map(|&value| self.value(value)))).trim_end().into()
    }

    fn definition(&self, value: Value) -> String {
        let known = value.index() < self.kernel.values.count();
        if known { format!("{}: {}", self.value(value), self.kernel.values.ty(value)) } else { self.value(value) }
    }

    pub(super) fn value(&self, value: Value) -> String {
        let values = &self.kernel.values;
        match (value.index() < values.count()).then(|| values.origin(value)) {
            Some(Origin::Constant(bits)) => constant(values.ty(value), bits),
            Some(Origin::Uninitialised) => "uninitialised".into(),
            Some(Origin::Dead) => "dead".into(),
            _ => self.numbers.get(&value).map_or_else(|| format!("%undefined{}", value.0), |at| format!("%{at}")),
        }
    }
}

/// The types of 32 bits are the usual ones, and have no suffix.
fn constant(ty: Type, bits: u64) -> String {
    let number = match ty {
        Type::Bool => return (bits != 0).to_string(),
        _ if ty.is_float() && ty.float(bits).is_nan() => format!("nan({bits:#x})"),
        Type::F64 => format!("{:?}", ty.float(bits)),
        Type::F16 | Type::F32 => format!("{:?}", ty.float(bits) as f32),
        _ if ty.signed(bits).unsigned_abs() <= 0x1_0000 => ty.signed(bits).to_string(),
        _ => format!("{bits:#x}"),
    };
    if ty.bits() == 32 { number } else { format!("{number}_{ty}") }
}

fn builtin_name(builtin: Builtin) -> String {
    let (name, axis) = match builtin {
        Builtin::LocalIndex => return "local_index".into(),
        Builtin::LocalId(axis) => ("local_id", axis),
        Builtin::GlobalId(axis) => ("global_id", axis),
        Builtin::WorkgroupId(axis) => ("workgroup_id", axis),
        Builtin::WorkgroupCount(axis) => ("workgroup_count", axis),
    };
    format!("{name}.{}", ["x", "y", "z"].get(usize::from(axis)).unwrap_or(&"?"))
}

fn subgroup_name(op: Subgroup) -> String {
    match op {
        Subgroup::Ballot(_) => "ballot".into(),
        Subgroup::First(_) => "first".into(),
        Subgroup::Shuffle { .. } => "shuffle".into(),
        Subgroup::Reduce { op, cluster, .. } => format!("reduce{cluster}.{}", lowercase(&op)),
        Subgroup::Scan { op, inclusive: true, .. } => format!("inclusive.{}", lowercase(&op)),
        Subgroup::Scan { op, inclusive: false, .. } => format!("exclusive.{}", lowercase(&op)),
    }
}

fn lowercase(variant: &impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn commas(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn line(f: &mut fmt::Formatter, depth: usize, text: &str) -> fmt::Result {
    writeln!(f, "{}{text}", "  ".repeat(depth))
}
