//! Follows a shader's values backwards, from the instructions that use them to the variables that they came from.
//!
//! Compilers load whole structs and vectors, copy them and pass them on, so a load says little about which members
//! matter. Here a pointer stands for what it points at. Control flow is ignored, and whatever is not understood uses all
//! of its operands, so the result can only err towards more being read.

use gpufs_spirv::{Id, Instruction, Program, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Op, StorageClass};

use crate::binder::reads::{ANY, Path, Reads, strip};

/// A module that takes more steps than this counts as reading everything.
const MAX_STEPS: usize = 1 << 22;
const MAX_PATH: usize = gpufs_spirv::MAX_TYPE_DEPTH as usize;

/// The part `here` of one id is the part `there` of `source`.
struct Edge {
    source: Id,
    here: Path,
    there: Path,
}

pub struct Dataflow<'a> {
    program: &'a Program,
    types: FxHashMap<Id, Id>,
    edges: FxHashMap<Id, Vec<Edge>>,
    used: FxHashMap<Id, FxHashSet<Path>>,
    pending: Vec<(Id, Path)>,
    steps: usize,
}

impl<'a> Dataflow<'a> {
    /// `code` has each instruction with the function that it is in.
    pub fn new(program: &'a Program, code: &[(Id, &Instruction)]) -> Self {
        let results = code.iter().filter_map(|(_, inst)| inst.words.first_chunk().copied());
        let functions: FxHashSet<Id> = code.iter().map(|&(function, _)| function).collect();
        let parameters = functions.iter().filter_map(|&id| program.function(id).ok()).flat_map(|f| &f.parameters);
        let typed = results.chain(parameters.map(|&(ty, id)| [ty, id]));
        let types = typed.filter(|&[ty, _]| program.is_type(ty)).map(|[ty, id]| (id, ty)).collect();
        let (edges, used) = Default::default();
        let mut flow = Self { program, types, edges, used, pending: Vec::new(), steps: 0 };
        code.iter().for_each(|&(function, inst)| flow.add(function, inst));
        flow.solve();
        flow
    }

    pub fn reads(&self, id: Id) -> Reads {
        if self.steps > MAX_STEPS {
            return Reads::all();
        }
        Reads(self.used.get(&id).into_iter().flatten().cloned().collect())
    }

    /// Counts these values as used too.
    pub fn assume_used(&mut self, ids: impl IntoIterator<Item = Id>) {
        self.use_whole(ids);
        self.solve();
    }

    /// All that these pointers may have been made from, their variables included.
    pub fn origins(&self, pointers: impl IntoIterator<Item = Id>) -> FxHashSet<Id> {
        let (mut found, mut pending) = (FxHashSet::default(), Vec::from_iter(pointers));
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(self.edges.get(&id).into_iter().flatten().map(|edge| edge.source));
            }
        }
        found
    }

    /// `None` for what is no pointer.
    pub fn class(&self, id: Id) -> Option<StorageClass> {
        match self.type_of(id) {
            Some(Type::Pointer { class, .. }) => Some(*class),
            _ => self.program.global(id)?.ok().map(|global| global.class),
        }
    }

    pub fn type_of(&self, id: Id) -> Option<&'a Type> {
        self.program.ty(self.types.get(&id).copied().or_else(|| Some(self.program.as_constant(id)?.0))?).ok()
    }

    fn width(&self, id: Id) -> Option<u64> {
        self.type_of(id).and_then(Type::parts)
    }

    /// Whether what is stored there can be seen only by loading it again.
    fn is_local(&self, pointer: Id) -> bool {
        matches!(self.class(pointer), Some(StorageClass::Function | StorageClass::Private))
    }

    fn add(&mut self, function: Id, inst: &Instruction) {
        match (inst.op, &*inst.words) {
            (Op::Line | Op::NoLine | Op::Branch | Op::ArrayLength, _) => {}
            // An address is a number, and what it points at is elsewhere.
            (Op::Load | Op::AccessChain | Op::InBoundsAccessChain, &[_, _, pointer, ref indices @ ..])
                if self.class(pointer) == Some(StorageClass::PhysicalStorageBuffer) =>
            {
                self.use_whole([pointer]);
                self.use_whole(indices.iter().copied().filter(|_| inst.op != Op::Load));
            }
            (Op::Load | Op::CopyLogical, &[_, result, source, ..]) => self.copy(result, source),
            (Op::CopyObject, &[_, result, source]) => self.pass(result, source),
            (Op::Variable, &[_, result, _, ref initializer @ ..]) => {
                initializer.iter().for_each(|&source| self.copy(result, source));
            }
            (Op::Store | Op::CopyMemory, &[target, source, ..]) => match self.class(target) {
                _ if self.is_local(target) => self.copy(target, source),
                Some(StorageClass::PhysicalStorageBuffer) => self.use_whole([target, source]),
                _ => self.use_whole([source]),
            },
            (Op::AccessChain | Op::InBoundsAccessChain, &[_, result, base, ref indices @ ..]) => {
                let path: Path = indices.iter().map(|&index| self.constant_index(index)).collect();
                self.link(result, &[], base, &path);
                if self.is_local(base) {
                    self.link(base, &path, result, &[]);
                }
                self.use_whole(indices.iter().copied());
            }
            (Op::ImageTexelPointer, &[_, result, image, coordinates, _]) => {
                self.copy(result, image);
                self.use_whole([coordinates]);
            }
            (Op::CompositeExtract, &[_, result, composite, ref path @ ..]) => self.link(result, &[], composite, path),
            (Op::CompositeInsert, &[_, result, part, composite, ref path @ ..]) => {
                self.link(result, path, part, &[]);
                self.copy(result, composite);
            }
            (Op::CompositeConstruct, &[_, result, ref parts @ ..])
                if self.width(result) == Some(parts.len() as u64) =>
            {
                (0..).zip(parts).for_each(|(at, &part)| self.link(result, &[at], part, &[]));
            }
            (Op::VectorShuffle, &[_, result, first, second, ref components @ ..]) => match self.width(first) {
                Some(len) => (0..).zip(components).for_each(|(at, &from)| match from.checked_sub(len as u32) {
                    Some(from) => self.link(result, &[at], second, &[from]),
                    None => self.link(result, &[at], first, &[from]),
                }),
                None => self.use_whole([first, second]),
            },
            (Op::Phi, &[_, result, ref pairs @ ..]) => {
                pairs.iter().step_by(2).for_each(|&from| self.copy(result, from))
            }
            (Op::Select, &[_, result, condition, one, other]) => {
                self.use_whole([condition]);
                self.copy(result, one);
                self.copy(result, other);
            }
            (Op::ReturnValue, &[value]) => self.copy(function, value),
            (Op::FunctionCall, &[_, result, callee, ref arguments @ ..]) => self.call(result, callee, arguments),
            (op, &[_, result, ref operands @ ..])
                if is_componentwise(op)
                    && operands.iter().all(|&operand| self.width(operand) == self.width(result)) =>
            {
                operands.iter().for_each(|&operand| self.copy(result, operand));
            }
            _ => self.use_whole(self.operands(inst).iter().copied()),
        }
    }

    /// The words that may be ids of values. A literal among them does no harm.
    pub fn operands<'i>(&self, inst: &'i Instruction) -> &'i [u32] {
        match (inst.op, &*inst.words) {
            (Op::BranchConditional | Op::Switch, words) => words.get(..1).unwrap_or_default(),
            (Op::ExtInst, &[_, _, set, ..])
                if self.program.import(set).is_some_and(|set| set.contains("DebugInfo")) =>
            {
                &[]
            }
            (Op::ExtInst, _) => inst.rest(4),
            (_, &[ty, ..]) if self.program.is_type(ty) => inst.rest(2),
            (_, words) => words,
        }
    }

    fn call(&mut self, result: Id, callee: Id, arguments: &[Id]) {
        self.copy(result, callee);
        let parameters = self.program.function(callee).map_or(&[][..], |function| &function.parameters);
        for (&(_, parameter), &argument) in parameters.iter().zip(arguments) {
            self.pass(parameter, argument);
        }
    }

    /// As `copy`, and what is stored through the copy of a pointer is seen through the original.
    fn pass(&mut self, id: Id, source: Id) {
        self.copy(id, source);
        if self.is_local(source) {
            self.copy(source, id);
        }
    }

    fn constant_index(&self, id: Id) -> u32 {
        self.program.as_constant(id).and_then(|(_, value)| value.bits().try_into().ok()).unwrap_or(ANY)
    }

    fn copy(&mut self, id: Id, source: Id) {
        self.link(id, &[], source, &[]);
    }

    fn link(&mut self, id: Id, here: &[u32], source: Id, there: &[u32]) {
        self.edges.entry(id).or_default().push(Edge { source, here: here.into(), there: there.into() });
    }

    fn use_whole(&mut self, ids: impl IntoIterator<Item = Id>) {
        self.pending.extend(ids.into_iter().map(|id| (id, Path::new())));
    }

    fn solve(&mut self) {
        while let Some((id, path)) = self.pending.pop().filter(|_| self.steps <= MAX_STEPS) {
            let used = self.used.entry(id).or_default();
            if used.contains([].as_slice()) || !used.insert(path.clone()) {
                continue;
            }
            for Edge { source, here, there } in self.edges.get(&id).into_iter().flatten() {
                self.steps += 1;
                if let Some(rest) = strip(&path, here) {
                    self.pending.push((*source, there.iter().chain(rest).copied().take(MAX_PATH).collect()));
                }
            }
        }
    }
}

fn is_componentwise(op: Op) -> bool {
    let within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(op as u32));
    within(Op::ConvertFToU, Op::FConvert)
        || within(Op::Bitcast, Op::FMod)
        || within(Op::IEqual, Op::FUnordGreaterThanEqual)
        || within(Op::ShiftRightLogical, Op::Not)
}
