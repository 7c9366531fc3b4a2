//! Keeps every index inside its array, with the results that `cpu` has: a read or an atomic out of bounds gives 0, and a
//! write is dropped. Robust buffer access covers only the bytes of a buffer. Any other wild index can reach the memory
//! of the driver, and that may be the server's.
//!
//! An access chain swaps each index that is out of bounds for 0, so that its pointer is harmless, and notes in the
//! pointer's [`Bounds`] whether it had to. A read then selects its result by that note, and a write branches on it.
//!
//! A module that steps or compares pointers needs them as they are, one past the end too. Its pointers into buffers and
//! workgroup memory are left alone, and reads through them branch as well.

mod access;
mod blocks;
mod chain;
mod images;
mod matrices;
mod ranges;
mod variable_pointers;

use gpufs_device::Result;
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Program, Type};
use ranges::Maxima;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Op, StorageClass};
use variable_pointers::Passing;

use super::subgroups;
use crate::driver::Adapter;

/// What is known of a pointer, or of an image or a sampler that came from one. Its ids are values that the shader has when it has the pointer.
#[derive(Clone, Copy, Default)]
struct Bounds {
    /// Whether it may be used, unless it always may.
    inside: Option<Id>,
    /// Whether, when it is not inside, it may point anywhere.
    is_wild: bool,
    /// Of a pointer that may be stepped: its index in its array, and the array's length, or 0 if it is in none.
    position: Option<[Id; 2]>,
    /// In a buffer: whether an index that is not constant led to it.
    is_indexed: bool,
    /// Until then, its offset there, as far as is known.
    offset: u64,
}

struct Pass<'a> {
    adapter: &'a Adapter,
    program: &'a Program,
    /// Its functions are written afresh.
    code: &'a mut Editor,
    /// Of each value that the module came with.
    types: FxHashMap<Id, Id>,
    /// The scalar ones. An undefined value is none, since a driver may take it as anything.
    constants: FxHashMap<Id, u64>,
    maxima: Maxima,
    pointers: FxHashMap<Id, Bounds>,
    /// Each access chain and each copy of a pointer, by its result, with its indices as they now are.
    chains: FxHashMap<Id, Inst>,
    /// For a buffer, a variable that has it as an array of words, and that one's block.
    as_words: FxHashMap<Id, (Id, Id)>,
    /// Pointers that are null or undefined.
    nulls: FxHashSet<Id>,
    has_pointer_arithmetic: bool,
    passing: Passing,
    /// For each block that has been split, its last part.
    last_parts: FxHashMap<Id, Id>,
    /// Each `OpSampledImage`, by its result, with the block that it is in.
    sampled_images: FxHashMap<Id, (Inst, Id)>,
}

/// The module must have passed the front end. That skips what can never run, and what makes no sense there is left as it is.
pub fn enforce(adapter: &Adapter, program: &Program, module: &mut Editor, workgroup_size: [u32; 3]) -> Result<()> {
    use Op::*;
    // A lavapipe may leave a loop whose test still holds, and Mesa finds such maxima for itself.
    let maxima = if adapter.is_lavapipe() {
        Maxima::default()
    } else {
        ranges::of_indices(program, module, workgroup_size, subgroups::most(adapter, module, workgroup_size))
    };
    let (types, source) = (module.types(), std::mem::take(&mut module.functions));
    let scalars = module.declarations.iter().filter(|inst| matches!(inst.op, Constant | ConstantNull));
    let is_null = |inst: &&Inst| {
        matches!(inst.op, ConstantNull | Undef) && matches!(program.ty(inst.word(0)), Ok(Type::Pointer { .. }))
    };
    let is_arithmetic = |op| matches!(op, PtrAccessChain | InBoundsPtrAccessChain | PtrEqual | PtrNotEqual | PtrDiff);
    let mut pass = Pass {
        adapter,
        program,
        types,
        constants: scalars
            .map(|inst| (inst.word(1), u64::from(inst.word(3)) << 32 | u64::from(inst.word(2))))
            .collect(),
        maxima,
        pointers: FxHashMap::default(),
        chains: FxHashMap::default(),
        as_words: FxHashMap::default(),
        nulls: module.declarations.iter().chain(&source).filter(is_null).map(|inst| inst.word(1)).collect(),
        has_pointer_arithmetic: source.iter().any(|inst| is_arithmetic(inst.op)),
        passing: Passing::default(),
        last_parts: FxHashMap::default(),
        sampled_images: FxHashMap::default(),
        code: module,
    };
    pass.prepare_passing(&source);
    source.split_inclusive(|inst| inst.op == FunctionEnd).try_for_each(|function| pass.function(function))?;
    pass.rename_predecessors();
    Ok(())
}

impl<'a> Pass<'a> {
    fn instruction(&mut self, inst: &Inst) -> Result<()> {
        use Op::*;
        match inst.op {
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => return self.chain(inst),
            VectorExtractDynamic | VectorInsertDynamic => self.component(inst),
            FunctionCall => self.call(inst),
            CooperativeMatrixLoadKHR | CooperativeMatrixStoreKHR => return self.matrix_access(inst),
            ImageTexelPointer | SampledImage | Image => self.handle(inst),
            Load | CopyObject if self.is_handle(inst.word(0)) => self.handle(inst),
            ImageWrite => self.write(inst.word(0), inst.clone()),
            op if (ImageSampleImplicitLod as u32..=ImageQuerySamples as u32).contains(&(op as u32)) => {
                self.use_image(inst)
            }
            Store if self.holds_pointer(inst.word(0)) => self.store_pointer(inst.word(0), inst.word(1)),
            _ if self.makes_pointer(inst) => return self.pointer(inst),
            CompositeConstruct | CompositeInsert if self.takes_pointer(inst) => return Err(self.pointer_in_value()),
            _ => self.access(inst),
        }
        Ok(())
    }

    fn type_of(&self, value: Id) -> Option<&'a Type> {
        self.program.ty(*self.types.get(&value)?).ok()
    }

    fn pointee(&self, pointer: Id) -> Option<(StorageClass, Id)> {
        match *self.type_of(pointer)? {
            Type::Pointer { class, pointee } => Some((class, pointee)),
            _ => None,
        }
    }

    fn bounds(&mut self, pointer: Id) -> Bounds {
        if !self.nulls.contains(&pointer) {
            return self.pointers.get(&pointer).copied().unwrap_or_default();
        }
        let (bool, zero) = (self.code.bool(), self.code.constant(0));
        Bounds { inside: Some(self.code.null(bool)), is_wild: true, position: Some([zero; 2]), ..Bounds::default() }
    }
}
