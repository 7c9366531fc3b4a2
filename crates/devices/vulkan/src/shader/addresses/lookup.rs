//! From a bus address to the GPU's own, by the table that `memory::AddressTable` lays out.
//!
//! Pointers that seem to come from one place share a copy of the row that the last of them led to. The table is searched
//! only when that row does not serve.

use gpufs_spirv::Id;
use gpufs_spirv::edit::Editor;
use rustc_hash::FxHashMap;
use spirv::{Decoration, Op, StorageClass};

use super::wide::{self, Wide};
use super::{Pass, add_function, call, repeat};
use crate::memory::ROW_BYTES;

/// Each takes five registers.
const MAX_CACHES: usize = 8;
/// How far back a pointer's origin is sought.
const MAX_STEPS: usize = 32;

pub struct Lookups {
    binding: u32,
    table: Option<Id>,
    refuge: Option<Id>,
    caches: Vec<Cache>,
    by_origin: FxHashMap<Vec<u32>, Cache>,
}

/// Private variables with one row of the table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cache {
    /// The bus's address, and then the GPU's.
    starts: Id,
    len: Id,
    /// The function that fills them for an address.
    search: Id,
    /// A copy of the first row's starts, if a stray pointer must be turned to the table. Where no lane runs, lavapipe still
    /// reads through a uniform pointer, and takes all that is in a binding for 0.
    refuge: Option<Id>,
}

impl Lookups {
    pub fn new(binding: u32) -> Self {
        Self { binding, table: None, refuge: None, caches: Vec::new(), by_origin: FxHashMap::default() }
    }

    /// Makes the caches start empty. Says whether there are any.
    pub fn finish(&self, module: &mut Editor) -> bool {
        if !self.caches.is_empty() {
            module.wrap(|code, inner| {
                for cache in &self.caches {
                    let (nowhere, zero) = (code.constants(&[0; 4]), code.constant(0));
                    code.statement(Op::Store, &[cache.starts, nowhere]);
                    code.statement(Op::Store, &[cache.len, zero]);
                }
                if let Some((table, refuge)) = self.table.zip(self.refuge) {
                    let (zero, quad) = (code.constant(0), code.uvec(4));
                    let first_row = read(code, table, zero, 0, quad);
                    code.statement(Op::Store, &[refuge, first_row]);
                }
                code.call(inner);
            });
        }
        !self.caches.is_empty()
    }
}

impl Pass<'_> {
    pub(super) fn cache_for(&mut self, pointer: Id) -> Cache {
        let (origin, count) = (self.origin(pointer), self.lookups.by_origin.len());
        if let Some(&cache) = self.lookups.by_origin.get(&origin) {
            return cache;
        }
        if count < MAX_CACHES {
            let cache = self.new_cache();
            self.lookups.caches.push(cache);
        }
        *self.lookups.by_origin.entry(origin).or_insert(self.lookups.caches[count % MAX_CACHES])
    }

    /// The same for pointers that were read from the same member of the same variable. It bears only on speed.
    fn origin(&self, mut value: Id) -> Vec<u32> {
        use Op::*;
        let (mut path, mut is_read) = (Vec::new(), false);
        for _ in 0..MAX_STEPS {
            let Some(inst) = self.definitions.get(&value) else { break };
            match inst.op {
                Load => is_read = true,
                AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => {
                    path.extend(inst.rest(3).iter().filter(|_| is_read).filter_map(|&index| self.code.literal(index)));
                }
                CompositeExtract => path.extend(inst.rest(3)),
                Bitcast | ConvertUToPtr | ConvertPtrToU | CopyObject | CompositeConstruct | IAdd | ISub => {}
                _ => break,
            }
            value = inst.word(2);
        }
        path.push(value);
        path
    }

    fn new_cache(&mut self) -> Cache {
        let (code, binding) = (&mut *self.code, self.lookups.binding);
        let table = *self.lookups.table.get_or_insert_with(|| declare_table(code, binding));
        let (uint, pair, quad) = (code.uint(), code.uvec(2), code.uvec(4));
        let [starts, len] = [quad, uint].map(|ty| code.variable(StorageClass::Private, ty));
        let search = add_function(code, &mut self.added, None, &[pair], |code, parameters| {
            let address = wide::halves(code, parameters[0]);
            let row = find_row(code, table, address);
            for (member, ty, variable) in [(0, quad, starts), (1, uint, len)] {
                let value = read(code, table, row, member, ty);
                code.statement(Op::Store, &[variable, value]);
            }
            None
        });
        if self.adapter.is_software() && self.lookups.refuge.is_none() {
            self.lookups.refuge = Some(code.variable(StorageClass::Private, quad));
        }
        Cache { starts, len, search, refuge: self.lookups.refuge }
    }
}

fn declare_table(code: &mut Editor, binding: u32) -> Id {
    let members = [code.uvec(4), code.uint()];
    let row = code.block(&members);
    code.annotations.remove((row, None), Decoration::Block);
    let rows = code.new_type(Op::TypeRuntimeArray, &[row]);
    code.decorate(rows, Decoration::ArrayStride, Some(ROW_BYTES as u32));
    let block = code.block(&[rows]);
    code.annotations.set((block, Some(0)), Decoration::NonWritable, None);
    if !code.is_at_least(3) {
        code.require("SPV_KHR_storage_buffer_storage_class");
    }
    let table = code.variable(StorageClass::StorageBuffer, block);
    code.decorate(table, Decoration::Restrict, None);
    code.bind(table, 0, binding);
    table
}

fn read(code: &mut Editor, table: Id, row: Id, member: u32, ty: Id) -> Id {
    let member = code.constant(member);
    let place = code.member(StorageClass::StorageBuffer, table, 0, ty, &[row, member]);
    code.value(Op::Load, ty, &[place])
}

/// The index of the last row that starts at or before the address, by bisection. The first starts at 0.
fn find_row(code: &mut Editor, table: Id, [low, high]: Wide) -> Id {
    let ([zero, one], quad) = ([0, 1].map(|value| code.constant(value)), code.uvec(4));
    let rows = code.number(Op::ArrayLength, &[table, 0]);
    let halve = |code: &mut Editor, [first, count]: [Id; 2]| {
        let half = code.number(Op::ShiftRightLogical, &[count, one]);
        let middle = code.number(Op::IAdd, &[first, half]);
        let starts = read(code, table, middle, 0, quad);
        let start = wide::halves(code, starts);
        let (is_level, by_high) =
            (code.test(Op::IEqual, &[start[1], high]), code.test(Op::ULessThan, &[start[1], high]));
        let by_low = code.test(Op::ULessThanEqual, &[start[0], low]);
        let is_before = code.test(Op::Select, &[is_level, by_low, by_high]);
        [code.number(Op::Select, &[is_before, middle, first]), code.number(Op::ISub, &[count, half])]
    };
    repeat(code, [zero, rows], |code, [_, count]| code.test(Op::UGreaterThan, &[count, one]), halve)[0]
}

impl Cache {
    /// Whether so many `bytes` at a bus address lie in one buffer and are aligned, and if so the GPU's address for them.
    pub fn locate(self, code: &mut Editor, address: Id, bytes: Id, alignment: u32) -> (Id, Id) {
        let (bool, quad, zero, is_inside) = (code.bool(), code.uvec(4), code.constant(0), code.fresh());
        let halves = wide::halves(code, address);
        let serves = self.holds(code, halves, bytes);
        let misses = code.test(Op::LogicalNot, &[serves]);
        let search = |code: &mut Editor| {
            call(code, None, self.search, &[address]);
            self.holds(code, halves, bytes)
        };
        code.either([bool, is_inside], misses, search, serves);
        let starts = code.value(Op::Load, quad, &[self.starts]);
        let [start, low, high] = [0, 2, 3].map(|word| code.number(Op::CompositeExtract, &[starts, word]));
        let offset = code.number(Op::ISub, &[halves[0], start]);
        let (own, mask) = (wide::add(code, [low, high], [offset, zero]), code.constant(alignment - 1));
        let excess = code.number(Op::BitwiseAnd, &[own[0], mask]);
        let is_aligned = code.test(Op::IEqual, &[excess, zero]);
        let own = self.refuge.map_or(own, |refuge| {
            let (holds, first_row) = (self.holds(code, halves, bytes), code.value(Op::Load, quad, &[refuge]));
            let is_sound = code.test(Op::LogicalAnd, &[holds, is_aligned]);
            [0, 1].map(|half| {
                let harmless = code.number(Op::CompositeExtract, &[first_row, 2 + half as u32]);
                code.number(Op::Select, &[is_sound, own[half], harmless])
            })
        });
        (code.test(Op::LogicalAnd, &[is_inside, is_aligned]), wide::join(code, own))
    }

    fn holds(self, code: &mut Editor, address: Wide, bytes: Id) -> Id {
        let (quad, zero) = (code.uvec(4), code.constant(0));
        let (starts, len) = (code.value(Op::Load, quad, &[self.starts]), code.number(Op::Load, &[self.len]));
        let start = wide::halves(code, starts);
        let ([offset, beyond], last) = (wide::subtract(code, address, start), code.number(Op::ISub, &[len, bytes]));
        let is_near = code.test(Op::IEqual, &[beyond, zero]);
        let [fits, ends_inside] = [[bytes, len], [offset, last]].map(|sides| code.test(Op::ULessThanEqual, &sides));
        let is_inside = code.test(Op::LogicalAnd, &[fits, ends_inside]);
        code.test(Op::LogicalAnd, &[is_near, is_inside])
    }
}
