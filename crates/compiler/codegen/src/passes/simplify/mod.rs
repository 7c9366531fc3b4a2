//! Rebuilds a kernel in one walk that folds constants, shares equal operations, flattens small branches and unrolls
//! short loops. It drops source lines, and leaves unused values for `dead_code`. No result changes, floats included.

mod algebra;
mod bounds;
mod control;
mod trips;

pub use self::control::UNROLL_SIZE;
use crate::ir::{Address, Binary, Kernel, MemoryId, Op, Origin, Space, Stmt, Term, Type, Value, Values, size};
use crate::scoped::Scoped;

/// Returns whether it unrolled a loop, after which another round may find more.
pub fn run(kernel: &mut Kernel) -> bool {
    let mut pass = Simplifier {
        old: kernel,
        renamed: vec![Value(0); kernel.values.count()],
        values: Values::default(),
        definitions: Vec::new(),
        maxima: Vec::new(),
        available: Scoped::default(),
        known: Scoped::default(),
        versions: vec![0; kernel.memories.len()],
        body: Vec::new(),
        size: size(&kernel.body),
        unrolled: false,
    };
    pass.list(&kernel.body);
    let Simplifier { values, body, unrolled, .. } = pass;
    (kernel.values, kernel.body) = (values, body);
    unrolled
}

struct Simplifier<'a> {
    old: &'a Kernel,
    /// The new value for each old one.
    renamed: Vec<Value>,
    values: Values,
    definitions: Vec<Option<Op>>,
    /// The greatest that each defined integer can be, as an unsigned number.
    maxima: Vec<u64>,
    /// Operations already computed. A load's key has the version of its memory.
    available: Scoped<(Op, Type, u32), Value>,
    /// Conditions that the enclosing branches have decided.
    known: Scoped<Value, bool>,
    /// Goes up for a memory whenever it may have changed.
    versions: Vec<u32>,
    body: Vec<Stmt>,
    /// About how many statements the new kernel will have.
    size: usize,
    unrolled: bool,
}

impl Simplifier<'_> {
    fn get(&mut self, old: Value) -> Value {
        let ty = self.old.values.ty(old);
        match self.old.values.origin(old) {
            Origin::Constant(bits) => self.values.constant(ty, bits),
            Origin::Uninitialised => self.values.constant(ty, 0),
            Origin::Dead => self.values.dead(ty),
            Origin::Defined => {
                let value = self.renamed[old.index()];
                self.known.get(&value).map_or(value, |holds| self.values.constant(ty, (*holds).into()))
            }
        }
    }

    fn get_all(&mut self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|value| self.get(*value)).collect()
    }

    fn rename(&mut self, old: &[Value], new: &[Value]) {
        for (old, new) in old.iter().zip(new) {
            self.renamed[old.index()] = *new;
        }
    }

    fn definition(&self, value: Value) -> Option<&Op> {
        self.definitions.get(value.index())?.as_ref()
    }

    /// Returns the results of an exit that is always taken, and stops there.
    fn list(&mut self, body: &[Stmt]) -> Option<Vec<Value>> {
        for stmt in body {
            match stmt {
                Stmt::Let(old, op) => {
                    let mut op = op.clone();
                    op.operands_mut(&mut |value| *value = self.get(*value));
                    self.renamed[old.index()] = self.operation(self.old.values.ty(*old), op);
                }
                Stmt::Store(address, value) => {
                    let (mut address, value) = (address.clone(), self.get(*value));
                    address.operands_mut(&mut |index| *index = self.get(*index));
                    if let Some(address) = self.address(address, self.values.ty(value)) {
                        self.body.push(Stmt::Store(address, value));
                    }
                }
                Stmt::If(branch) => self.branch(branch),
                Stmt::Loop(repeat) => self.repeat(repeat),
                Stmt::Exit { condition, results } => {
                    let (condition, results) = (self.get(*condition), self.get_all(results));
                    match self.values.as_constant(condition) {
                        Some(0) => {}
                        Some(_) => return Some(results),
                        None => self.body.push(Stmt::Exit { condition, results }),
                    }
                }
                Stmt::Barrier | Stmt::Fence { .. } => self.body.push(stmt.clone()),
                Stmt::Line(_) | Stmt::Remark(_) => {}
            }
            self.note_writes(stmt);
        }
        None
    }

    fn note_writes(&mut self, stmt: &Stmt) {
        if stmt.written().is_some() || stmt.synchronises() {
            for (memory, version) in self.versions.iter_mut().enumerate() {
                *version += u32::from(self.old.clobbers(stmt, MemoryId(memory as u32)));
            }
        }
    }

    fn operation(&mut self, ty: Type, op: Op) -> Value {
        match op {
            Op::Load(address) => self.load(ty, address),
            Op::Atomic(atomic, address) => match self.address(address, ty) {
                Some(address) => self.define(ty, Op::Atomic(atomic, address)),
                None => self.values.constant(ty, 0),
            },
            Op::Subgroup(_) => self.define(ty, op),
            _ => self.pure(ty, op),
        }
    }

    fn pure(&mut self, ty: Type, op: Op) -> Value {
        self.rewrite(ty, &op).unwrap_or_else(|| self.shared(ty, op, 0))
    }

    fn shared(&mut self, ty: Type, op: Op, version: u32) -> Value {
        let key = (op, ty, version);
        if let Some(value) = self.available.get(&key) {
            return *value;
        }
        let value = self.define(ty, key.0.clone());
        self.available.insert(key, value);
        value
    }

    fn define(&mut self, ty: Type, op: Op) -> Value {
        let value = self.values.fresh(ty);
        self.definitions.resize(value.index(), None);
        self.definitions.push(Some(op.clone()));
        self.maxima.resize(value.index(), u64::MAX);
        self.maxima.push(self.max_of(&op).unwrap_or(u64::MAX));
        self.body.push(Stmt::Let(value, op));
        value
    }

    fn load(&mut self, ty: Type, address: Address) -> Value {
        let Some(address) = self.address(address, ty) else { return self.values.constant(ty, 0) };
        if let Space::Constant(bytes) = &self.old.memory(address.memory).space
            && address.terms.is_empty()
        {
            let bytes = &bytes[address.offset as usize..][..ty.bytes() as usize];
            return self.values.constant(ty, bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)));
        }
        let version = self.versions[address.memory.0 as usize];
        self.shared(ty, Op::Load(address), version)
    }

    /// `tile[i / n][i % n]`, with rows of `n`, is element `i` of the whole tile. Both are stray for a negative `i`.
    fn rejoined(&self, outer: Term, inner: Term) -> Option<Term> {
        let split_by = |(divide, remainder)| {
            self.split(divide, outer.index).filter(|split| self.split(remainder, inner.index) == Some(*split))
        };
        let (index, n) = [(Binary::UDiv, Binary::URem), (Binary::SDiv, Binary::SRem)].into_iter().find_map(split_by)?;
        let n = inner
            .count
            .filter(|count| u64::from(*count) == n && inner.stride.checked_mul(*count) == Some(outer.stride))?;
        let count = outer.count?.checked_mul(n).filter(|count| *count <= 1 << 31)?;
        Some(Term { index, stride: inner.stride, count: Some(count) })
    }

    /// Moves constant indices into the offset. `None` if the access is certainly stray.
    fn address(&self, mut address: Address, ty: Type) -> Option<Address> {
        for term in std::mem::take(&mut address.terms) {
            match self.values.as_constant(term.index) {
                Some(index) if term.count.is_some_and(|count| index >= count.into()) => return None,
                Some(index) => address.offset = address.offset.wrapping_add(index.wrapping_mul(term.stride.into())),
                None => address.terms.push(term),
            }
        }
        if let [outer, inner] = address.terms[..]
            && let Some(whole) = self.rejoined(outer, inner)
        {
            address.terms = vec![whole];
        }
        let len = self.old.memory(address.memory).space.fixed_bytes().filter(|_| address.terms.is_empty());
        len.is_none_or(|len| address.offset.saturating_add(ty.bytes().into()) <= len).then_some(address)
    }
}
