//! Turns private arrays into values once unrolling has made all their indices constant.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::{Address, If, Kernel, Loop, MemoryId, Op, Stmt, Type, Value, Values, walk};

/// A longer array would only be spilled again.
const MAX_CELLS: usize = 256;

type Cell = (MemoryId, u64);

/// Expects `simplify` to have removed stray accesses at constant addresses. Returns whether it changed anything.
pub fn run(kernel: &mut Kernel) -> bool {
    let mut cells = BTreeMap::new();
    for (memory, types) in candidates(kernel) {
        cells.extend(types.into_iter().map(|(offset, ty)| ((memory, offset), kernel.values.constant(ty, 0))));
    }
    if cells.is_empty() {
        return false;
    }
    let renamed = (0..kernel.values.count() as u32).map(Value).collect();
    Promoter { values: &mut kernel.values, cells, renamed }.list(&mut kernel.body, &[]);
    true
}

/// The type at each offset of each memory that can go.
fn candidates(kernel: &Kernel) -> BTreeMap<MemoryId, BTreeMap<u64, Type>> {
    let mut memories: BTreeMap<MemoryId, BTreeMap<u64, Type>> = BTreeMap::new();
    let mut indexed = BTreeSet::new();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(value, Op::Load(address)) | Stmt::Store(address, value) = stmt
            && kernel.is_private(address.memory)
        {
            memories.entry(address.memory).or_default().insert(address.offset, kernel.values.ty(*value));
            indexed.extend((!address.terms.is_empty()).then_some(address.memory));
        }
    });
    memories.retain(|memory, types| !indexed.contains(memory) && types.len() <= MAX_CELLS);
    memories
}

struct Promoter<'a> {
    values: &'a mut Values,
    /// What each cell holds here.
    cells: BTreeMap<Cell, Value>,
    renamed: Vec<Value>,
}

impl Promoter<'_> {
    fn cell(&self, address: &Address) -> Option<Cell> {
        Some((address.memory, address.offset)).filter(|cell| self.cells.contains_key(cell))
    }

    fn rename(&self, value: &mut Value) {
        *value = self.renamed.get(value.index()).copied().unwrap_or(*value);
    }

    fn stored_in(&self, stmt: &Stmt) -> Vec<Cell> {
        let mut stored = BTreeSet::new();
        walk(std::slice::from_ref(stmt), &mut |stmt| stored.extend(stmt.written().and_then(|to| self.cell(to))));
        stored.into_iter().collect()
    }

    fn contents(&self, cells: &[Cell]) -> Vec<Value> {
        cells.iter().map(|cell| self.cells[cell]).collect()
    }

    /// Gives each cell a new value, for the caller to define.
    fn refresh(&mut self, cells: &[Cell]) -> Vec<Value> {
        for cell in cells {
            let fresh = self.values.fresh(self.values.ty(self.cells[cell]));
            self.cells.insert(*cell, fresh);
        }
        self.contents(cells)
    }

    /// `carried` are the cells that an exit in this list passes on.
    fn list(&mut self, body: &mut Vec<Stmt>, carried: &[Cell]) {
        body.retain_mut(|stmt| {
            let stored = self.stored_in(stmt);
            match stmt {
                Stmt::If(branch) => self.branch(branch, &stored),
                Stmt::Loop(repeat) => self.repeat(repeat, &stored),
                Stmt::Exit { results, .. } => results.extend(self.contents(carried)),
                _ => {}
            }
            stmt.operands_mut(&mut |value| self.rename(value));
            let Some(cell) = stmt.address().and_then(|address| self.cell(address)) else { return true };
            match stmt {
                Stmt::Store(_, value) => _ = self.cells.insert(cell, *value),
                _ => self.renamed[stmt.results()[0].index()] = self.cells[&cell],
            }
            false
        });
    }

    fn branch(&mut self, branch: &mut If, stored: &[Cell]) {
        let before = self.contents(stored);
        for arm in [&mut branch.then, &mut branch.otherwise] {
            self.cells.extend(stored.iter().copied().zip(before.iter().copied()));
            self.list(&mut arm.body, &[]);
            arm.yields.extend(self.contents(stored));
        }
        branch.results.extend(self.refresh(stored));
    }

    fn repeat(&mut self, repeat: &mut Loop, stored: &[Cell]) {
        repeat.first.extend(self.contents(stored));
        repeat.params.extend(self.refresh(stored));
        self.list(&mut repeat.body, stored);
        repeat.next.extend(self.contents(stored));
        repeat.results.extend(self.refresh(stored));
    }
}
