//! A compiler's SPIR-V, in a form that can be edited.

use std::collections::{HashMap, HashSet};
use std::mem;

use gpufs_spirv::Id;
use spirv::{Decoration, Op};

use crate::error::{Error, Result};

const BOUND: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    /// All that follows the opcode.
    pub words: Vec<u32>,
}

/// An id, or a member of a struct type.
pub type Target = (Id, Option<u32>);

#[derive(Default)]
pub struct Module {
    header: Vec<u32>,
    /// From the capabilities to the strings.
    pub preamble: Vec<Instruction>,
    pub names: HashMap<Target, String>,
    /// Each is a decoration and its operands.
    decorations: HashMap<Target, Vec<Vec<u32>>>,
    /// Those whose operands are ids or strings.
    other_decorations: Vec<Instruction>,
    /// The ids of the types, constants and global variables, in order.
    order: Vec<Id>,
    globals: HashMap<Id, Instruction>,
    /// Each from its `OpFunction` to its `OpFunctionEnd`.
    pub functions: Vec<Vec<Instruction>>,
    forward_pointers: Vec<Instruction>,
}

impl Instruction {
    pub fn new(op: Op, words: &[u32]) -> Self {
        Self { op, words: words.into() }
    }

    /// The words of an instruction in a function that are ids, and not literals.
    pub fn ids(&mut self) -> impl Iterator<Item = &mut u32> {
        let op = self.op;
        let is_id = move |at: usize| match op {
            Op::Line | Op::SelectionMerge => at < 1,
            Op::Store | Op::CopyMemory | Op::LoopMerge => at < 2,
            Op::Load | Op::CompositeExtract | Op::ArrayLength | Op::BranchConditional => at < 3,
            Op::CompositeInsert | Op::VectorShuffle => at < 4,
            Op::Function | Op::Variable => at != 2,
            Op::Switch => at == 0 || at % 2 == 1,
            Op::ExtInst | Op::GroupNonUniformBallotBitCount => at != 3,
            _ => at != 3 || !is_subgroup_arithmetic(op),
        };
        self.words.iter_mut().enumerate().filter(move |(at, _)| is_id(*at)).map(|(_, word)| word)
    }

    fn is_type(&self) -> bool {
        (Op::TypeVoid as u32..=Op::TypePipe as u32).contains(&(self.op as u32))
    }
}

pub fn is_subgroup_arithmetic(op: Op) -> bool {
    (Op::GroupNonUniformIAdd as u32..=Op::GroupNonUniformLogicalXor as u32).contains(&(op as u32))
}

fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

fn string_words(text: &str) -> impl Iterator<Item = u32> {
    let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
    (0..=text.len() / 4).map(move |word| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(4 * word + at))))
}

impl Module {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let instructions = gpufs_spirv::instructions(bytes).map_err(Error::refused)?;
        let header = bytes.as_chunks().0[..5].iter().map(|&word| u32::from_le_bytes(word)).collect();
        let mut module = Self { header, ..Self::default() };
        for inst in instructions {
            module.record(Instruction { op: inst.op, words: inst.words.into() });
        }
        Ok(module)
    }

    fn record(&mut self, inst: Instruction) {
        if let Some(function) = self.functions.last_mut().filter(|code| code[code.len() - 1].op != Op::FunctionEnd) {
            return function.push(inst);
        }
        match (inst.op, &inst.words[..]) {
            (Op::Function, _) => self.functions.push(vec![inst]),
            (Op::Name, [id, name @ ..]) => _ = self.names.insert((*id, None), string(name)),
            (Op::MemberName, [id, member, name @ ..]) => _ = self.names.insert((*id, Some(*member)), string(name)),
            (Op::Decorate, [id, rest @ ..]) => self.decorations.entry((*id, None)).or_default().push(rest.into()),
            (Op::MemberDecorate, [id, member, rest @ ..]) => {
                self.decorations.entry((*id, Some(*member))).or_default().push(rest.into());
            }
            (Op::DecorateId | Op::DecorateString | Op::MemberDecorateString, _) => self.other_decorations.push(inst),
            (Op::Capability | Op::Extension | Op::ExtInstImport | Op::MemoryModel | Op::EntryPoint, _)
            | (Op::ExecutionMode | Op::ExecutionModeId | Op::String, _) => self.preamble.push(inst),
            // `check` goes by the language. The text that these quote is not the user's.
            (Op::Source, [language, version, ..]) => {
                self.preamble.push(Instruction::new(inst.op, &[*language, *version]))
            }
            (Op::SourceContinued | Op::SourceExtension | Op::ModuleProcessed | Op::Line, _) => {}
            (Op::TypeForwardPointer, _) => self.forward_pointers.push(inst),
            (_, [id, ..]) if inst.is_type() => self.define(*id, inst),
            (_, [ty, id, ..]) if self.globals.contains_key(ty) => self.define(*id, inst),
            (_, [id, ..]) => self.define(*id, inst),
            (_, []) => {}
        }
    }

    /// Names and decorations of what is gone are left out.
    pub fn into_bytes(mut self) -> Vec<u8> {
        let code = self.functions.iter().flatten();
        let defined: HashSet<Id> = code.filter_map(|inst| self.result(inst)).chain(self.order.clone()).collect();
        for entry in self.preamble.iter_mut().filter(|inst| inst.op == Op::EntryPoint) {
            let interface = entry.words.split_off(2 + string_words(&string(&entry.words[2..])).count());
            entry.words.extend(interface.into_iter().filter(|id| defined.contains(id)));
        }
        let annotation = |ops: [Op; 2], (id, member): Target, rest: Vec<u32>| Instruction {
            op: ops[usize::from(member.is_some())],
            words: [id].into_iter().chain(member).chain(rest).collect(),
        };
        let mut names = Vec::from_iter(self.names);
        let mut decorations = Vec::from_iter(self.decorations);
        names.sort();
        decorations.sort();
        let names = names
            .into_iter()
            .map(|(to, name)| annotation([Op::Name, Op::MemberName], to, string_words(&name).collect()));
        let decorations = decorations.into_iter().flat_map(|(to, all)| {
            all.into_iter().map(move |rest| annotation([Op::Decorate, Op::MemberDecorate], to, rest))
        });
        let annotations = names.chain(decorations).chain(self.other_decorations);
        let instructions = (self.preamble.into_iter())
            .chain(annotations.filter(|inst| defined.contains(&inst.words[0])))
            .chain(self.forward_pointers)
            .chain(self.order.iter().filter_map(|id| self.globals.remove(id)))
            .chain(self.functions.into_iter().flatten());
        let encode =
            |inst: Instruction| [(inst.words.len() as u32 + 1) << 16 | inst.op as u32].into_iter().chain(inst.words);
        self.header.into_iter().chain(instructions.flat_map(encode)).flat_map(u32::to_le_bytes).collect()
    }

    pub fn new_id(&mut self) -> Id {
        self.header[BOUND] += 1;
        self.header[BOUND] - 1
    }

    /// An id with the name and the decorations of `id`, and of its members.
    pub fn new_id_like(&mut self, id: Id, members: u32) -> Id {
        let new = self.new_id();
        for member in (0..members).map(Some).chain([None]) {
            let (name, all) = (self.names.get(&(id, member)).cloned(), self.decorations.get(&(id, member)).cloned());
            self.names.extend(name.map(|name| ((new, member), name)));
            self.decorations.extend(all.map(|all| ((new, member), all)));
        }
        new
    }

    /// Puts a type, a constant or a variable after all others.
    pub fn define(&mut self, id: Id, inst: Instruction) {
        if self.globals.insert(id, inst).is_some() {
            self.order.retain(|&other| other != id);
        }
        self.order.push(id);
    }

    /// Puts `id`, which needs nothing but a scalar type, and that type before all others.
    pub fn move_to_front(&mut self, id: Id) {
        let ids = [self.global(id).1[0], id];
        self.order.retain(|other| !ids.contains(other));
        self.order.splice(..0, ids);
    }

    pub fn remove(&mut self, id: Id) {
        self.globals.remove(&id);
        self.order.retain(|&other| other != id);
    }

    /// The opcode and the words of a type, a constant or a variable, and `OpNop` for any other id.
    pub fn global(&self, id: Id) -> (Op, &[u32]) {
        self.globals.get(&id).map_or((Op::Nop, &[]), |inst| (inst.op, &inst.words))
    }

    pub fn globals_mut(&mut self) -> impl Iterator<Item = &mut Instruction> {
        self.globals.values_mut()
    }

    /// The ids of the globals with this opcode, in order.
    pub fn all(&self, op: Op) -> Vec<Id> {
        self.order.iter().copied().filter(|&id| self.global(id).0 == op).collect()
    }

    /// Finds or makes a type that has no decorations.
    pub fn ty(&mut self, op: Op, operands: &[u32]) -> Id {
        self.all(op).into_iter().find(|&id| self.global(id).1[1..] == *operands).unwrap_or_else(|| {
            let id = self.new_id();
            self.define(id, Instruction::new(op, &[&[id], operands].concat()));
            id
        })
    }

    /// A constant of an integer type, or of a vector of them.
    pub fn integer(&mut self, ty: Id, value: u32) -> Id {
        let (op, operands) = match self.global(ty) {
            (Op::TypeVector, &[_, scalar, count]) => {
                (Op::ConstantComposite, vec![self.integer(scalar, value); count as usize])
            }
            (_, [_, 64, ..]) => (Op::Constant, vec![value, 0]),
            _ => (Op::Constant, vec![value]),
        };
        let id = self.new_id();
        self.define(id, Instruction::new(op, &[&[ty, id], &operands[..]].concat()));
        id
    }

    pub fn unsigned(&mut self, value: u32) -> Id {
        let ty = self.ty(Op::TypeInt, &[32, 0]);
        self.integer(ty, value)
    }

    /// The low word of a scalar constant.
    pub fn value(&self, id: Id) -> Option<u32> {
        if let (Op::Constant, [_, _, value, ..]) = self.global(id) { Some(*value) } else { None }
    }

    /// What a pointer type points at, or the type of a composite's part. Only a struct looks at `index`.
    pub fn part(&self, ty: Id, index: u32) -> Option<Id> {
        match self.global(ty) {
            (Op::TypePointer, [_, _, pointee]) => Some(*pointee),
            (Op::TypeStruct, [_, members @ ..]) => members.get(index as usize).copied(),
            (Op::TypeVector | Op::TypeMatrix | Op::TypeArray | Op::TypeRuntimeArray, [_, part, ..]) => Some(*part),
            _ => None,
        }
    }

    /// The type, or the innermost element's if it is an array.
    pub fn element(&self, ty: Id) -> Id {
        match self.global(ty) {
            (Op::TypeArray | Op::TypeRuntimeArray, [_, element, ..]) => self.element(*element),
            _ => ty,
        }
    }

    /// The declaration of the scalar that a scalar, a vector or a matrix is made of.
    pub fn scalar(&self, ty: Id) -> (Op, &[u32]) {
        match self.global(ty) {
            (Op::TypeVector | Op::TypeMatrix, [_, part, _]) => self.scalar(*part),
            scalar => scalar,
        }
    }

    /// The struct that a variable, or each of an array of them, has for its type.
    pub fn block(&self, variable: Id) -> Option<Id> {
        let (Op::Variable, [pointer, ..]) = self.global(variable) else { return None };
        Some(self.element(self.part(*pointer, 0)?)).filter(|&block| self.global(block).0 == Op::TypeStruct)
    }

    /// The type and the id of a function's instruction, if it has both.
    pub fn typed_result(&self, inst: &Instruction) -> Option<(Id, Id)> {
        match inst.words[..] {
            [ty, id, ..] if self.globals.get(&ty).is_some_and(Instruction::is_type) => Some((ty, id)),
            _ => None,
        }
    }

    pub fn result(&self, inst: &Instruction) -> Option<Id> {
        if inst.op == Op::Label { inst.words.first().copied() } else { Some(self.typed_result(inst)?.1) }
    }

    /// The type of every value.
    pub fn types(&self) -> HashMap<Id, Id> {
        let all = self.globals.values().filter(|inst| !inst.is_type()).chain(self.functions.iter().flatten());
        all.filter_map(|inst| self.typed_result(inst)).map(|(ty, id)| (id, ty)).collect()
    }

    /// Empty where there is none.
    pub fn name(&self, id: Id) -> &str {
        self.names.get(&(id, None)).map_or("", String::as_str)
    }

    /// The name of the function that `inst` calls, without the types that glslang adds to it.
    pub fn callee(&self, inst: &Instruction) -> Option<&str> {
        self.name(*inst.words.get(2).filter(|_| inst.op == Op::FunctionCall)?).split('(').next()
    }

    /// The text of an `OpString`, or the name of an imported set of instructions.
    pub fn string(&self, id: Id) -> String {
        let is_it = |inst: &&Instruction| matches!(inst.op, Op::String | Op::ExtInstImport) && inst.words[0] == id;
        self.preamble.iter().find(is_it).map_or_else(String::new, |inst| string(&inst.words[1..]))
    }

    /// The decoration's first operand, or 0 if it has none.
    pub fn decoration(&self, target: Target, decoration: Decoration) -> Option<u32> {
        let found = self.decorations.get(&target)?.iter().find(|words| words[0] == decoration as u32)?;
        Some(found.get(1).copied().unwrap_or(0))
    }

    pub fn decorate(&mut self, target: Target, decoration: Decoration, operands: &[u32]) {
        self.undecorate(target, decoration);
        self.decorations.entry(target).or_default().push([&[decoration as u32], operands].concat());
    }

    pub fn undecorate(&mut self, target: Target, decoration: Decoration) {
        self.decorations.entry(target).and_modify(|all| all.retain(|words| words[0] != decoration as u32));
    }

    /// Shows `edit` each instruction of each function. It adds that, or whatever replaces it, to the new code.
    pub fn edit(&mut self, mut edit: impl FnMut(&mut Self, Instruction, &mut Vec<Instruction>)) {
        for function in mem::take(&mut self.functions) {
            let mut code = Vec::with_capacity(function.len());
            function.into_iter().for_each(|inst| edit(self, inst, &mut code));
            self.functions.push(code);
        }
    }
}
