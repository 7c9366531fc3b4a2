//! Buffer device addresses. A shader's are the bus's, and robust access does not cover them.
//!
//! So each pointer of the class `PhysicalStorageBuffer` becomes two plain words, and each access chain a sum. An access
//! becomes a call. That finds the buffer in a table, checks the bounds and the alignment, and only then makes a pointer
//! of the GPU's own. The results are those of `cpu`: scalar by scalar, a stray read gives 0 and a stray write is dropped.
//!
//! Nothing here needs 64-bit integers, and no block of the module's own is split.

mod access;
mod chain;
mod lookup;
mod operations;
mod wide;

use access::Access;
use chain::Layout;
use gpufs_device::{Error, Result};
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Program, Type};
use lookup::Lookups;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{AddressingModel, Capability, Decoration, Op, StorageClass};

use super::{declare, refused};
use crate::driver::Adapter;

struct Pass<'a> {
    adapter: &'a Adapter,
    /// It has the types as they were.
    program: &'a Program,
    code: &'a mut Editor,
    /// Of each value that the module came with, as it was.
    types: FxHashMap<Id, Id>,
    definitions: FxHashMap<Id, &'a Inst>,
    /// What the access chain that made a pointer knew of it.
    layouts: FxHashMap<Id, Layout>,
    lookups: Lookups,
    accessors: FxHashMap<Access, Id>,
    /// For a type and its decorations: a pointer to a block that holds only that.
    blocks: FxHashMap<(Id, [bool; 2]), Id>,
    /// The functions that have been added.
    added: Vec<Inst>,
}

fn is_address_type(inst: &Inst) -> bool {
    matches!(inst.op, Op::TypePointer | Op::TypeForwardPointer)
        && inst.word(1) == StorageClass::PhysicalStorageBuffer as u32
}

pub fn are_declared(module: &Editor) -> bool {
    module.declarations.iter().any(is_address_type)
}

/// Says whether the module now takes a `memory::AddressTable`, as a storage buffer at `binding`. It must have passed the
/// front end, and `program` no longer describes it afterwards.
pub fn translate(adapter: &Adapter, program: &Program, module: &mut Editor, binding: u32) -> Result<bool> {
    let (types, source) = (module.types(), std::mem::take(&mut module.functions));
    declare_addressing(adapter, module)?;
    let replaced = replace_types(module);
    let is_address = |id| types.get(&id).is_some_and(|ty| program.ty(*ty).is_ok_and(Type::is_address));
    let of_pointers = [Decoration::AliasedPointer, Decoration::RestrictPointer];
    module
        .annotations
        .retain(|id, kind| !replaced.contains_key(&id) && !is_address(id) && !of_pointers.contains(&kind));
    let mut pass = Pass {
        adapter,
        program,
        code: module,
        types,
        definitions: source.iter().filter_map(|inst| Some((inst.typed_result()?.1, inst))).collect(),
        layouts: FxHashMap::default(),
        lookups: Lookups::new(binding),
        accessors: FxHashMap::default(),
        blocks: FxHashMap::default(),
        added: Vec::new(),
    };
    for inst in &source {
        let mut inst = inst.clone();
        replace_in(&mut inst, &replaced);
        pass.instruction(inst)?;
    }
    pass.code.functions.append(&mut pass.added);
    Ok(pass.lookups.finish(pass.code))
}

/// Only KHR's extension lets a pointer be made from two words, and it has all that EXT's has.
fn declare_addressing(adapter: &Adapter, module: &mut Editor) -> Result<()> {
    if !declare(adapter, module, Capability::PhysicalStorageBufferAddresses) {
        return Err(refused(format!("the shader uses buffer device addresses, which {} lacks", adapter.name)));
    }
    module.extensions.retain(|inst| inst.string(0) != "SPV_EXT_physical_storage_buffer");
    module.require("SPV_KHR_physical_storage_buffer");
    let model = module.memory_model[0].word(1);
    module.memory_model = vec![Inst::new(Op::MemoryModel, &[AddressingModel::PhysicalStorageBuffer64 as u32, model])];
    Ok(())
}

/// Takes out the types of addresses, and those of functions that are then declared twice. Gives what stands for each.
fn replace_types(module: &mut Editor) -> FxHashMap<Id, Id> {
    let [uint, pair] = [module.uint(), module.uvec(2)];
    let (gone, mut kept): (Vec<_>, Vec<_>) = module.declarations.take().into_iter().partition(is_address_type);
    let mut replaced = FxHashMap::from_iter(gone.iter().map(|inst| (inst.word(0), pair)));
    let first = FxHashSet::from_iter([uint, pair].map(Some));
    kept.sort_by_key(|inst| !first.contains(&inst.result()));
    let mut signatures = FxHashMap::default();
    for mut inst in kept {
        replace_in(&mut inst, &replaced);
        let id = inst.word(0);
        match (inst.op == Op::TypeFunction).then(|| *signatures.entry(inst.rest(1).to_vec()).or_insert(id)) {
            Some(earlier) if earlier != id => _ = replaced.insert(id, earlier),
            _ => module.declarations.push(inst),
        }
    }
    module.known.clear();
    replaced
}

fn replace_in(inst: &mut Inst, replaced: &FxHashMap<Id, Id>) {
    let (op, has_type) = (inst.op, inst.typed_result().is_some());
    let is_type = |at: usize| match op {
        Op::TypeStruct | Op::TypeFunction => at > 0,
        Op::TypeArray | Op::TypeRuntimeArray => at == 1,
        Op::TypePointer => at == 2,
        Op::Function => at == 0 || at == 3,
        _ => has_type && at == 0,
    };
    for (_, word) in inst.words.iter_mut().enumerate().filter(|&(at, _)| is_type(at)) {
        *word = replaced.get(word).copied().unwrap_or(*word);
    }
}

fn unsupported(what: &str) -> Error {
    refused(gpufs_spirv::Error::Unsupported(format!("{what}, on vulkan")))
}

impl<'a> Pass<'a> {
    fn instruction(&mut self, inst: Inst) -> Result<()> {
        use Op::*;
        let [first, second, third] = [0, 1, 2].map(|at| self.target(inst.word(at)).is_some());
        match inst.op {
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain if third => {
                self.chain(&inst)?
            }
            Load if third => self.load([inst.word(0), inst.word(1)], inst.word(2), inst.rest(3))?,
            Store if first => self.store(inst.word(0), inst.word(1), inst.rest(2))?,
            CopyMemory if first || second => self.copy(&inst)?,
            AtomicStore if first => self.atomic(inst, 0)?,
            op if op != AtomicStore && gpufs_spirv::is_atomic(op) && third => self.atomic(inst, 2)?,
            CooperativeMatrixLoadKHR if third => self.matrix(inst, 2)?,
            CooperativeMatrixStoreKHR if first => self.matrix(inst, 0)?,
            ExtInst if self.target(inst.word(5)).is_some() => self.split(&inst)?,
            ConvertUToPtr | ConvertPtrToU | Bitcast | CopyObject if second || third => self.convert(inst),
            Select if second => self.select(inst),
            PtrEqual | PtrNotEqual if third => self.compare(&inst),
            PtrDiff if third => return Err(unsupported("OpPtrDiff of buffer device addresses")),
            _ => self.code.push(inst),
        }
        Ok(())
    }

    fn ty(&self, id: Id) -> Result<&'a Type> {
        self.program.ty(id).map_err(refused)
    }

    fn type_of(&self, value: Id) -> Option<&'a Type> {
        self.program.ty(*self.types.get(&value)?).ok()
    }

    /// The type that a value points at, if it is an address.
    fn target(&self, value: Id) -> Option<Id> {
        match *self.type_of(value)? {
            Type::Pointer { class: StorageClass::PhysicalStorageBuffer, pointee } => Some(pointee),
            _ => None,
        }
    }

    /// What has become of a type.
    fn plain(&mut self, ty: Id) -> Id {
        if self.program.ty(ty).is_ok_and(Type::is_address) { self.code.uvec(2) } else { ty }
    }
}

/// Adds a function to `added`. `body` gets the parameters, and gives what is returned, unless there is no `result`.
fn add_function(
    code: &mut Editor,
    added: &mut Vec<Inst>,
    result: Option<Id>,
    parameters: &[Id],
    body: impl FnOnce(&mut Editor, &[Id]) -> Option<Id>,
) -> Id {
    let (start, result) = (code.functions.len(), result.unwrap_or_else(|| code.ty(Op::TypeVoid, &[])));
    let signature = code.ty(Op::TypeFunction, &[&[result], parameters].concat());
    let function = code.value(Op::Function, result, &[0, signature]);
    let parameters = Vec::from_iter(parameters.iter().map(|&ty| code.value(Op::FunctionParameter, ty, &[])));
    let label = code.fresh();
    code.statement(Op::Label, &[label]);
    match body(code, &parameters) {
        Some(value) => code.statement(Op::ReturnValue, &[value]),
        None => code.statement(Op::Return, &[]),
    }
    code.statement(Op::FunctionEnd, &[]);
    added.extend(code.functions.drain(start..));
    function
}

/// Calls a function that gives `result`, or nothing.
fn call(code: &mut Editor, result: Option<Id>, function: Id, arguments: &[Id]) -> Id {
    let result = result.unwrap_or_else(|| code.ty(Op::TypeVoid, &[]));
    code.value(Op::FunctionCall, result, &[&[function], arguments].concat())
}

/// A loop over numbers that start as `first`. It runs while `goes_on` holds, and `turn` gives the next. Gives the last.
fn repeat<const N: usize>(
    code: &mut Editor,
    first: [Id; N],
    goes_on: impl FnOnce(&mut Editor, [Id; N]) -> Id,
    turn: impl FnOnce(&mut Editor, [Id; N]) -> [Id; N],
) -> [Id; N] {
    let (uint, before) = (code.uint(), code.label);
    let [head, body, again, end] = [(); 4].map(|()| code.fresh());
    let [now, next] = [(); 2].map(|()| first.map(|_| code.fresh()));
    code.statement(Op::Branch, &[head]);
    code.statement(Op::Label, &[head]);
    (0..N).for_each(|at| code.statement(Op::Phi, &[uint, now[at], first[at], before, next[at], again]));
    let goes_on = goes_on(code, now);
    code.statement(Op::LoopMerge, &[end, again, spirv::LoopControl::DONT_UNROLL.bits()]);
    code.statement(Op::BranchConditional, &[goes_on, body, end]);
    code.statement(Op::Label, &[body]);
    let made = turn(code, now);
    code.statement(Op::Branch, &[again]);
    code.statement(Op::Label, &[again]);
    (0..N).for_each(|at| code.statement(Op::CopyObject, &[uint, next[at], made[at]]));
    code.statement(Op::Branch, &[head]);
    code.statement(Op::Label, &[end]);
    now
}
