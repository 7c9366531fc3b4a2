//! A parsed module: all that does not depend on specialization.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{ExecutionModel, Op, SourceLanguage};

use crate::annotations::Annotations;
use crate::binary::{self, Id, Instruction};
use crate::error::{Error, Result};
use crate::function::Function;
use crate::interface::Specialization;
use crate::language::Language;
use crate::program::Program;

/// Khronos's numbers for the tools that keep WGSL's rules in what they write. naga puts its own in the lower half of
/// the header's word.
const TINT: u32 = 23;
const NAGA: u32 = 28;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Module(pub(crate) Arc<Sections>);

#[derive(Debug, Default)]
pub(crate) struct Sections {
    pub language: Option<Language>,
    pub annotations: Annotations,
    pub entries: Vec<Entry>,
    /// `OpExecutionMode` and `OpExecutionModeId`, by function.
    pub modes: FxHashMap<Id, Vec<Instruction>>,
    pub imports: FxHashMap<Id, String>,
    pub strings: FxHashMap<Id, String>,
    /// Types, constants and global variables, in order.
    pub declarations: Vec<Instruction>,
    pub functions: FxHashMap<Id, Function>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub model: ExecutionModel,
    pub function: Id,
    pub name: String,
}

impl Module {
    /// Takes a binary in either byte order.
    pub fn parse(bytes: &[u8]) -> Result<Module> {
        let instructions = binary::instructions(bytes)?;
        let generator = binary::header(bytes)?[2];
        let is_wgsl = generator == NAGA || matches!(generator >> 16, TINT | NAGA);
        let mut sections = Sections { language: is_wgsl.then_some(Language::Wgsl), ..Sections::default() };
        let mut input = instructions.into_iter();
        while let Some(inst) = input.next() {
            if inst.op != Op::Function {
                sections.record(inst)?;
            } else if sections.functions.insert(inst.word(1)?, Function::parse(&inst, &mut input)?).is_some() {
                return Err(inst.invalid("repeats an id"));
            }
        }
        sections.annotations.tidy_names();
        sections.check_complete(bytes.len())?;
        let other = sections.entries.first().map(|entry| format!("{:?}", entry.model));
        sections.entries.retain(|entry| entry.model == ExecutionModel::GLCompute);
        if sections.entries.is_empty() {
            return Err(Error::NoComputeEntry(other));
        }
        Ok(Module(Arc::new(sections)))
    }

    /// Constants that `specialization` leaves out keep their defaults, and ids that the module lacks are ignored.
    pub fn specialize(&self, specialization: &Specialization) -> Result<Program> {
        Program::new(self.clone(), specialization)
    }

    /// The text of each `OpString`. Compilers name the source's files so.
    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.0.strings.values().map(String::as_str)
    }

    /// The specialization constants, with their defaults. Works even if those make the module invalid.
    pub fn constants(&self) -> Result<Vec<crate::SpecConstant>> {
        Ok(Program::declare(self.clone(), &Specialization::new())?.0.interface().constants.clone())
    }
}

fn source_language(inst: &Instruction) -> Option<Language> {
    match SourceLanguage::from_u32(*inst.words.first()?)? {
        SourceLanguage::GLSL | SourceLanguage::ESSL => Some(Language::Glsl),
        SourceLanguage::HLSL => Some(Language::Hlsl),
        SourceLanguage::Slang => Some(Language::Slang),
        SourceLanguage::WGSL => Some(Language::Wgsl),
        _ => None,
    }
}

impl Sections {
    fn record(&mut self, inst: Instruction) -> Result<()> {
        if self.annotations.record(&inst)? {
            return Ok(());
        }
        match inst.op {
            Op::EntryPoint => self.entries.push(Entry {
                model: inst.decode(0, ExecutionModel::from_u32)?,
                function: inst.word(1)?,
                name: inst.string(2),
            }),
            Op::ExecutionMode | Op::ExecutionModeId => self.modes.entry(inst.word(0)?).or_default().push(inst),
            Op::ExtInstImport => _ = self.imports.insert(inst.word(0)?, inst.string(1)),
            Op::String => _ = self.strings.insert(inst.word(0)?, inst.string(1)),
            Op::Source => self.language = source_language(&inst).or(self.language),
            Op::Capability
            | Op::Extension
            | Op::MemoryModel
            | Op::SourceContinued
            | Op::SourceExtension
            | Op::ModuleProcessed
            | Op::Line
            | Op::NoLine
            | Op::Nop => {}
            _ => self.declarations.push(inst),
        }
        Ok(())
    }

    /// A module has no end mark, so one that is cut between instructions shows only by what it refers to and lacks.
    fn check_complete(&self, bytes: usize) -> Result<()> {
        if self.functions.is_empty() {
            return Err(Error::CutOff(format!("after {bytes} bytes, before its first function")));
        }
        let code = || self.functions.values().flat_map(Function::instructions);
        let calls = code().filter(|inst| inst.op == Op::FunctionCall).filter_map(|inst| inst.words.get(2).copied());
        let missing = self.entries.iter().map(|entry| entry.function).chain(calls);
        let missing = missing.filter(|id| !self.functions.contains_key(id)).min().or_else(|| {
            // A result id is an instruction's first or second word.
            let mut seen: FxHashSet<Id> =
                self.declarations.iter().chain(code()).flat_map(|inst| inst.words.iter().take(2).copied()).collect();
            seen.extend(self.imports.keys().chain(self.strings.keys()));
            for (&id, function) in &self.functions {
                seen.insert(id);
                seen.extend(function.parameters.iter().map(|parameter| parameter.1));
                seen.extend(function.blocks.iter().map(|block| block.label));
            }
            self.annotations.names.keys().map(|target| target.0).filter(|id| !seen.contains(id)).min()
        });
        missing.map_or(Ok(()), |id| {
            let name = match self.annotations.name(id) {
                "" => String::new(),
                name => format!(" ({name})"),
            };
            Err(Error::CutOff(format!("after {bytes} bytes: it refers to %{id}{name}, but never defines it")))
        })
    }
}
