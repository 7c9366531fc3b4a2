//! A module as lists of instructions, to be edited and written out again.

mod build;
pub mod builtins;
mod declarations;
mod inst;
mod query;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{AddressingModel, Capability, MemoryModel, Op, StorageClass};

pub use self::declarations::Declarations;
pub use self::inst::{Inst, is_subgroup_arithmetic};
use crate::annotations::Annotations;
use crate::binary::{self, Id, string_words};
use crate::error::Result;

/// The sections are in the order that SPIR-V wants. `OpSource` keeps only its language and version. Lines outside
/// functions are left out.
#[derive(Clone, Debug, Default)]
pub struct Editor {
    pub version: u32,
    pub generator: u32,
    pub bound: Id,
    pub capabilities: Vec<Inst>,
    pub extensions: Vec<Inst>,
    pub imports: Vec<Inst>,
    pub memory_model: Vec<Inst>,
    pub entries: Vec<Inst>,
    pub modes: Vec<Inst>,
    /// Each `OpString` and `OpSource`.
    pub sources: Vec<Inst>,
    pub annotations: Annotations,
    pub declarations: Declarations,
    pub functions: Vec<Inst>,
    /// The block that `functions` ends in, while it is being added to.
    pub label: Id,
    /// The types and constants that have been asked for, by their instructions less their ids.
    pub known: FxHashMap<Inst, Id>,
}

impl Editor {
    /// An empty shader of SPIR-V 1.3.
    pub fn new() -> Editor {
        Editor {
            version: u32::from_be_bytes([0, 1, 3, 0]),
            bound: 1,
            capabilities: vec![Inst::new(Op::Capability, &[Capability::Shader as u32])],
            memory_model: vec![Inst::new(
                Op::MemoryModel,
                &[AddressingModel::Logical as u32, MemoryModel::GLSL450 as u32],
            )],
            ..Editor::default()
        }
    }

    /// Takes a binary in either byte order.
    pub fn parse(bytes: &[u8]) -> Result<Editor> {
        let (insts, [_, version, generator, bound, _]) = (binary::divide(bytes)?, binary::header(bytes)?);
        let mut module = Editor { version, generator, bound, ..Editor::default() };
        for inst in insts {
            if module.annotations.record(&inst)? {
                continue;
            }
            let inst = Inst { op: inst.op, words: inst.words.into() };
            let in_function = module.functions.last().is_some_and(|last| last.op != Op::FunctionEnd);
            match inst.op {
                Op::Nop | Op::SourceContinued | Op::SourceExtension | Op::ModuleProcessed => {}
                Op::Source => module.sources.push(Inst::new(inst.op, &inst.words[..inst.words.len().min(2)])),
                Op::String => module.sources.push(inst),
                op if in_function || op == Op::Function => module.functions.push(inst),
                Op::Line | Op::NoLine | Op::DecorationGroup => {}
                Op::Capability => module.capabilities.push(inst),
                Op::Extension => module.extensions.push(inst),
                Op::ExtInstImport => module.imports.push(inst),
                Op::MemoryModel => module.memory_model.push(inst),
                Op::EntryPoint => module.entries.push(inst),
                Op::ExecutionMode | Op::ExecutionModeId => module.modes.push(inst),
                _ => module.declarations.push(inst),
            }
        }
        Ok(module)
    }

    /// For a module that this process has made.
    pub fn from_words(words: &[u32]) -> Editor {
        Editor::parse(&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()))).expect("it is well formed")
    }

    /// Each must keep its id.
    pub fn globals_mut(&mut self) -> impl Iterator<Item = &mut Inst> {
        self.known.clear();
        self.declarations.iter_mut()
    }

    pub fn remove_globals(&mut self, is_gone: impl Fn(Id) -> bool) {
        self.known.retain(|_, id| !is_gone(*id));
        let stays = |inst: &Inst| !inst.result().is_some_and(&is_gone);
        self.declarations = self.declarations.take().into_iter().filter(stays).collect();
    }

    /// Shows `edit` each instruction of each function. It pushes that, or whatever replaces it.
    pub fn edit(&mut self, mut edit: impl FnMut(&mut Self, Inst)) {
        std::mem::take(&mut self.functions).into_iter().for_each(|inst| edit(self, inst));
    }

    pub fn take_functions(&mut self) -> Vec<Vec<Inst>> {
        let functions = self.bodies().map(Vec::from).collect();
        self.functions.clear();
        functions
    }

    /// Puts a type, a constant or a variable after all others, in place of any with its id.
    pub fn define(&mut self, inst: Inst) {
        if let Some(id) = inst.result().filter(|&id| self.declarations.of(id).is_some()) {
            self.remove_globals(|other| other == id);
        }
        self.declarations.push(inst);
    }

    /// Puts `id`, which needs nothing but a scalar type, and that type before all others.
    pub fn move_to_front(&mut self, id: Id) {
        let (ids, mut all) = ([self.global(id).1[0], id].map(Some), self.declarations.take());
        all.sort_by_key(|inst| !ids.contains(&inst.result()));
        self.declarations = all.into_iter().collect();
    }

    /// Puts variables in a storage class, and with them the access chains into them.
    pub fn set_class(&mut self, variables: &[Id], class: StorageClass) {
        let mut pointers = FxHashSet::from_iter(variables.iter().copied());
        let moved = Vec::from_iter(variables.iter().map(|&id| Inst::new(Op::Variable, self.global(id).1)));
        self.remove_globals(|id| pointers.contains(&id));
        for mut inst in moved {
            (inst.words[0], inst.words[2]) = (self.pointer(class, self.global(inst.words[0]).1[2]), class as u32);
            self.declarations.push(inst);
        }
        self.edit(|module, mut inst| {
            if inst.op == Op::AccessChain && pointers.contains(&inst.words[2]) {
                pointers.insert(inst.words[1]);
                inst.words[0] = module.pointer(class, module.global(inst.words[0]).1[2]);
            }
            module.push(inst);
        });
    }

    /// Takes what is no longer defined out of the names, the decorations and the entry points' interfaces.
    pub fn drop_dangling(&mut self) {
        let defined = FxHashSet::from_iter(self.declarations.iter().chain(&self.functions).filter_map(Inst::result));
        self.annotations.names.retain(|(id, _), _| defined.contains(id));
        self.annotations.retain(|id, _| defined.contains(&id));
        for entry in &mut self.entries {
            let interface = entry.words.split_off(2 + string_words(entry.string(2).as_bytes()).count());
            entry.words.extend(interface.into_iter().filter(|id| defined.contains(id)));
        }
    }

    /// Declares an extension, unless it is declared already.
    pub fn require(&mut self, extension: &str) {
        if !self.extensions.iter().any(|inst| inst.string(0) == extension) {
            self.extensions.push(Inst { op: Op::Extension, words: string_words(extension.as_bytes()).collect() });
        }
    }

    /// Makes `function` the only entry point, called `main`, with these variables as its interface.
    pub fn set_entry(&mut self, function: Id, interface: &[Id]) {
        let model = spirv::ExecutionModel::GLCompute as u32;
        let operands = [&[model, function, u32::from_le_bytes(*b"main"), 0], interface].concat();
        self.entries = vec![Inst { op: Op::EntryPoint, words: operands }];
    }

    pub fn set_workgroup_size(&mut self, [x, y, z]: [u32; 3]) {
        let size = [self.entries[0].word(1), spirv::ExecutionMode::LocalSize as u32, x, y, z];
        self.modes.push(Inst::new(Op::ExecutionMode, &size));
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_words().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    pub fn to_words(&self) -> Vec<u32> {
        let mut words = vec![spirv::MAGIC_NUMBER, self.version, self.generator, self.bound, 0];
        let head =
            [&self.capabilities, &self.extensions, &self.imports, &self.memory_model, &self.entries, &self.modes];
        let notes = [&self.sources, &self.annotations.instructions()];
        for inst in head.into_iter().chain(notes).flatten().chain(&*self.declarations).chain(&self.functions) {
            words.push((inst.words.len() as u32 + 1) << 16 | inst.op as u32);
            words.extend(&inst.words);
        }
        words
    }
}
