//! A module as a list of instructions, to be edited.

use std::ffi::CStr;

use gpufs_spirv::Id;
use rustc_hash::FxHashMap;
use spirv::{Capability, Op};

const HEADER_WORDS: usize = 5;

/// The entry point of every module that the driver gets.
pub const ENTRY: &CStr = c"main";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    pub operands: Vec<u32>,
}

impl Inst {
    pub fn new(op: Op, operands: &[u32]) -> Inst {
        Inst { op, operands: operands.into() }
    }

    /// 0, which is no id, if there is no such operand.
    pub fn word(&self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    pub fn rest(&self, index: usize) -> &[u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    pub fn string(&self, index: usize) -> Vec<u8> {
        self.rest(index).iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect()
    }

    /// The id that a declaration, or an instruction that the front end takes in a function, defines.
    pub fn result(&self) -> Option<Id> {
        match self.op {
            Op::Label | Op::DecorationGroup => Some(self.word(0)),
            Op::TypeForwardPointer
            | Op::Store
            | Op::CopyMemory
            | Op::AtomicStore
            | Op::ControlBarrier
            | Op::MemoryBarrier
            | Op::LifetimeStart
            | Op::LifetimeStop
            | Op::LoopMerge
            | Op::SelectionMerge
            | Op::BranchConditional
            | Op::Switch => None,
            op if op.is_type() => Some(self.word(0)),
            _ => self.operands.get(1).copied(),
        }
    }
}

/// The sections are in the order that SPIR-V wants. Names and source text are left out.
#[derive(Clone, Debug, Default)]
pub struct Words {
    pub version: u32,
    pub bound: Id,
    pub capabilities: Vec<Inst>,
    pub extensions: Vec<Inst>,
    pub imports: Vec<Inst>,
    pub memory_model: Vec<Inst>,
    pub entries: Vec<Inst>,
    pub modes: Vec<Inst>,
    pub annotations: Vec<Inst>,
    pub declarations: Vec<Inst>,
    pub functions: Vec<Inst>,
    /// The block that `functions` ends in, while it is being added to.
    pub label: Id,
    /// The types and constants that have been asked for, by their instructions less their ids.
    pub known: FxHashMap<Inst, Id>,
}

impl Words {
    /// `gpufs_spirv::Module` must have taken the bytes.
    pub fn parse(bytes: &[u8]) -> Words {
        let is_little = bytes.starts_with(&spirv::MAGIC_NUMBER.to_le_bytes());
        let read = if is_little { u32::from_le_bytes } else { u32::from_be_bytes };
        Words::from_native(&bytes.as_chunks().0.iter().map(|&word| read(word)).collect::<Vec<_>>())
    }

    pub fn from_native(words: &[u32]) -> Words {
        let mut module = Words { version: words[1], bound: words[3], ..Words::default() };
        let (mut rest, mut in_function) = (&words[HEADER_WORDS..], false);
        while let Some(&first) = rest.first() {
            let (inst, after) = rest.split_at(first as usize >> 16);
            let op = Op::from_u32(first & 0xffff).unwrap_or(Op::Nop);
            in_function |= op == Op::Function;
            if let Some(section) = module.section(op, in_function) {
                section.push(Inst::new(op, &inst[1..]));
            }
            in_function &= op != Op::FunctionEnd;
            rest = after;
        }
        module
    }

    fn section(&mut self, op: Op, in_function: bool) -> Option<&mut Vec<Inst>> {
        Some(match op {
            Op::Nop | Op::Line | Op::NoLine | Op::ModuleProcessed | Op::DecorateString | Op::MemberDecorateString => {
                return None;
            }
            op if op.is_debug() => return None,
            _ if in_function => &mut self.functions,
            Op::Capability => &mut self.capabilities,
            Op::Extension => &mut self.extensions,
            Op::ExtInstImport => &mut self.imports,
            Op::MemoryModel => &mut self.memory_model,
            Op::EntryPoint => &mut self.entries,
            Op::ExecutionMode | Op::ExecutionModeId => &mut self.modes,
            Op::DecorateId => &mut self.annotations,
            op if op.is_annotation() => &mut self.annotations,
            _ => &mut self.declarations,
        })
    }

    /// Whether it is SPIR-V `1.minor` or later.
    pub fn is_at_least(&self, minor: u8) -> bool {
        self.version >= u32::from_be_bytes([0, 1, minor, 0])
    }

    /// Declares an extension, unless it is declared already.
    pub fn require(&mut self, extension: &str) {
        if !self.extensions.iter().any(|inst| inst.string(0) == extension.as_bytes()) {
            let padded = [extension.as_bytes(), &[0; 4]].concat();
            let operands = padded.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
            self.extensions.push(Inst { op: Op::Extension, operands });
        }
    }

    pub fn declares(&self, capability: Capability) -> bool {
        self.capabilities.iter().any(|inst| inst.word(0) == capability as u32)
    }

    /// Makes `function` the only entry point, with these variables as its interface.
    pub fn set_entry(&mut self, function: Id, interface: &[Id]) {
        let model = spirv::ExecutionModel::GLCompute as u32;
        let operands = [&[model, function, u32::from_le_bytes(*b"main"), 0], interface].concat();
        self.entries = vec![Inst { op: Op::EntryPoint, operands }];
    }

    pub fn assemble(&self) -> Vec<u32> {
        let mut words = vec![spirv::MAGIC_NUMBER, self.version, 0, self.bound, 0];
        let head = [&self.capabilities, &self.extensions, &self.imports, &self.memory_model, &self.entries];
        for inst in
            head.into_iter().chain([&self.modes, &self.annotations, &self.declarations, &self.functions]).flatten()
        {
            words.push((inst.operands.len() as u32 + 1) << 16 | inst.op as u32);
            words.extend(&inst.operands);
        }
        words
    }
}
