//! Pointers that are selected, passed, returned or stored. Their bounds go with them, *packed* into two words: an index,
//! and a length that it must be below.

use gpufs_device::{Error, Result};
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Op, StorageClass};

use super::access::splat;
use super::{Bounds, Pass};
use crate::shader::refused;

#[derive(Default)]
pub(super) struct Passing {
    /// For each function, its parameters.
    parameters: FxHashMap<Id, Vec<Id>>,
    /// The parameters that may be given other than a whole variable. Each is followed by a new one, for its bounds.
    bounded: FxHashSet<Id>,
    /// A private variable, in which a function leaves the bounds of the pointer that it returns.
    returned: Option<Id>,
    /// For each phi of pointers, the phi of their bounds.
    phis: FxHashMap<Id, Inst>,
    /// For each block, the pointers whose bounds it must pack for those, and the ids to give them.
    outgoing: FxHashMap<Id, Vec<(Id, Id)>>,
    /// For each type of pointer that lies in memory, what lies there instead: a struct of it and its bounds.
    pairs: FxHashMap<Id, Id>,
    /// Variables that hold a pointer, and what to store in them at the start of the function, or of the entry point.
    initial: Vec<(Id, Id)>,
    initial_private: Vec<(Id, Id)>,
}

impl Pass<'_> {
    pub(super) fn prepare_passing(&mut self, source: &[Inst]) {
        self.find_bounded_parameters(source);
        self.pair_stored_pointers();
        for phi in source.iter().filter(|inst| inst.op == Op::Phi) {
            if self.pointee(phi.word(1)).is_some() {
                let mut operands = vec![self.code.uvec(2), self.code.fresh()];
                for &[pointer, block] in phi.rest(2).as_chunks().0 {
                    let packed = self.code.fresh();
                    self.passing.outgoing.entry(block).or_default().push((pointer, packed));
                    operands.extend([packed, block]);
                }
                self.passing.phis.insert(phi.word(1), Inst { op: Op::Phi, words: operands });
            }
        }
    }

    fn find_bounded_parameters(&mut self, source: &[Inst]) {
        for function in source.split_inclusive(|inst| inst.op == Op::FunctionEnd) {
            let parameters = function.iter().filter(|inst| inst.op == Op::FunctionParameter);
            self.passing.parameters.insert(function[0].word(1), parameters.map(|inst| inst.word(1)).collect());
        }
        let is_whole = |inst: &&Inst| matches!(inst.op, Op::Variable | Op::FunctionParameter);
        let whole = self.code.declarations.iter().chain(source).filter(is_whole).map(|inst| inst.word(1));
        let whole: FxHashSet<_> = whole.collect();
        let mut receivers = FxHashMap::<Id, Vec<Id>>::default();
        for call in source.iter().filter(|inst| inst.op == Op::FunctionCall) {
            let parameters = self.passing.parameters.get(&call.word(2)).into_iter().flatten();
            for (&parameter, &argument) in parameters.zip(call.rest(3)) {
                receivers.entry(argument).or_default().extend(self.pointee(parameter).map(|_| parameter));
            }
        }
        let mut pending: Vec<_> = receivers.keys().copied().filter(|argument| !whole.contains(argument)).collect();
        while let Some(argument) = pending.pop() {
            let parameters = receivers.remove(&argument).unwrap_or_default();
            self.passing.bounded.extend(&parameters);
            pending.extend(parameters);
        }
    }

    /// Puts a pair wherever a type has a pointer as a part, or as what it points to.
    fn pair_stored_pointers(&mut self) {
        let parts = |inst: &Inst| match inst.op {
            Op::TypePointer => 2..3,
            Op::TypeArray => 1..2,
            Op::TypeStruct => 1..inst.words.len(),
            _ => 0..0,
        };
        let program = self.program;
        let is_pointer = |ty: Id| matches!(program.ty(ty), Ok(ty @ Type::Pointer { .. }) if !ty.is_address());
        if !self.code.declarations.iter().any(|inst| parts(inst).any(|at| is_pointer(inst.word(at)))) {
            return;
        }
        let first = [self.code.uint(), self.code.uvec(2)];
        let (declarations, rest): (Vec<_>, Vec<_>) = self
            .code
            .declarations
            .take()
            .into_iter()
            .partition(|inst| inst.op.is_type() && first.contains(&inst.word(0)));
        self.code.declarations = declarations.into_iter().collect();
        for mut inst in rest {
            for at in parts(&inst) {
                if let Some(part) = inst.words.get_mut(at).filter(|part| is_pointer(**part)) {
                    let pair = || self.code.new_type(Op::TypeStruct, &[*part, first[1]]);
                    *part = *self.passing.pairs.entry(*part).or_insert_with(pair);
                }
            }
            if inst.op == Op::Variable {
                let initial = self.start_as_null(&mut inst);
                self.passing.initial_private.extend(initial);
            }
            self.code.declarations.push(inst);
        }
    }

    pub(super) fn stored_type(&self, ty: Id) -> Id {
        self.passing.pairs.get(&ty).copied().unwrap_or(ty)
    }

    pub(super) fn holds_pointer(&self, place: Id) -> bool {
        self.pointee(place).is_some_and(|(_, ty)| self.passing.pairs.contains_key(&ty))
    }

    fn contains_pointer(&self, ty: Id) -> bool {
        match self.program.ty(ty) {
            Ok(Type::Array { element, .. }) => self.contains_pointer(*element),
            Ok(Type::Struct(members)) => members.iter().any(|&member| self.contains_pointer(member)),
            _ => self.passing.pairs.contains_key(&ty),
        }
    }

    /// Makes the pointers in a variable start out of bounds. Gives the store that is to stand for its initializer.
    fn start_as_null(&mut self, variable: &mut Inst) -> Option<(Id, Id)> {
        let (id, initializer) = (variable.word(1), variable.words.get(3).copied());
        let (_, ty) =
            self.pointee(id).filter(|&(_, ty)| !self.passing.pairs.is_empty() && self.contains_pointer(ty))?;
        variable.words.truncate(3);
        variable.words.push(self.code.null(self.stored_type(ty)));
        initializer.filter(|_| self.holds_pointer(id)).map(|pointer| (id, pointer))
    }

    /// Writes an `OpFunction` and its parameters. Gives those that have bounds, each with the new one.
    pub(super) fn signature(&mut self, head: &[Inst]) -> Vec<(Id, Id)> {
        let (mut head, mut bounded) = (head.to_vec(), Vec::new());
        for at in (1..head.len()).rev() {
            if self.passing.bounded.contains(&head[at].word(1)) {
                let (uvec2, packed) = (self.code.uvec(2), self.code.fresh());
                bounded.push((head[at].word(1), packed));
                head.insert(at + 1, Inst::new(Op::FunctionParameter, &[uvec2, packed]));
            }
        }
        if !bounded.is_empty() {
            let types: Vec<_> = head.iter().map(|inst| inst.word(0)).collect();
            head[0].words[3] = self.code.ty(Op::TypeFunction, &types);
        }
        self.code.functions.extend(head);
        bounded
    }

    /// A label, or a phi or a variable that follows it.
    pub(super) fn leading(&mut self, inst: &Inst) {
        let mut inst = inst.clone();
        if inst.op == Op::Variable {
            let initial = self.start_as_null(&mut inst);
            self.passing.initial.extend(initial);
        }
        let bounds = self.passing.phis.get(&inst.word(1)).cloned();
        [inst].into_iter().chain(bounds).for_each(|inst| self.code.push(inst));
    }

    pub(super) fn enter_function(&mut self, function: Id, parameters: &[(Id, Id)]) {
        parameters.iter().for_each(|&(pointer, packed)| self.unpack(pointer, packed));
        if function == self.code.entries[0].word(1) {
            self.passing.initial.append(&mut self.passing.initial_private);
        }
        for (variable, pointer) in std::mem::take(&mut self.passing.initial) {
            self.store_pointer(variable, pointer);
        }
    }

    pub(super) fn enter_block(&mut self, leading: &[Inst]) {
        for pointer in leading.iter().map(|inst| inst.word(1)) {
            self.passing.phis.remove(&pointer).inspect(|bounds| self.unpack(pointer, bounds.word(1)));
        }
    }

    pub(super) fn leave_block(&mut self, label: Id, end: &[Inst]) {
        for (pointer, id) in self.passing.outgoing.remove(&label).unwrap_or_default() {
            let (uvec2, packed) = (self.code.uvec(2), self.pack(pointer));
            self.code.statement(Op::CopyObject, &[uvec2, id, packed]);
        }
        if let [end] = end
            && end.op == Op::ReturnValue
            && self.pointee(end.word(0)).is_some()
        {
            let (returned, packed) = (self.returned(), self.pack(end.word(0)));
            self.code.statement(Op::Store, &[returned, packed]);
        }
    }

    pub(super) fn call(&mut self, inst: &Inst) {
        let parameters = self.passing.parameters.get(&inst.word(2)).cloned().unwrap_or_default();
        let mut words: Vec<_> = inst.words.iter().copied().take(3).collect();
        for (parameter, &argument) in parameters.iter().zip(inst.rest(3)) {
            words.push(argument);
            words.extend(self.passing.bounded.contains(parameter).then(|| self.pack(argument)));
        }
        self.code.push(Inst { op: inst.op, words });
        if self.makes_pointer(inst) {
            let (uvec2, returned) = (self.code.uvec(2), self.returned());
            let packed = self.code.value(Op::Load, uvec2, &[returned]);
            self.unpack(inst.word(1), packed);
        }
    }

    fn returned(&mut self) -> Id {
        let uvec2 = self.code.uvec(2);
        *self.passing.returned.get_or_insert_with(|| self.code.variable(StorageClass::Private, uvec2))
    }

    pub(super) fn makes_pointer(&self, inst: &Inst) -> bool {
        inst.result().is_some_and(|result| self.pointee(result).is_some())
    }

    pub(super) fn takes_pointer(&self, inst: &Inst) -> bool {
        let parts = if inst.op == Op::CompositeInsert { 1 } else { usize::MAX };
        inst.rest(2).iter().take(parts).any(|&part| self.pointee(part).is_some())
    }

    pub(super) fn pointer_in_value(&self) -> Error {
        refused(gpufs_spirv::Error::Unsupported("a pointer as a part of a composite value, on vulkan".into()))
    }

    /// An instruction that gives a pointer, and is no access chain or call.
    pub(super) fn pointer(&mut self, inst: &Inst) -> Result<()> {
        let result = inst.word(1);
        match inst.op {
            Op::Load if self.holds_pointer(inst.word(2)) => {
                self.load_pointer([inst.word(0), result], inst.word(2));
                return Ok(());
            }
            Op::CopyObject | Op::Bitcast => {
                let bounds = self.bounds(inst.word(2));
                self.pointers.insert(result, bounds);
                self.chains.insert(result, inst.clone());
            }
            Op::Select => {
                let (first, second, uvec2) = (self.pack(inst.word(3)), self.pack(inst.word(4)), self.code.uvec(2));
                let condition = splat(self.code, inst.word(2), 2);
                let packed = self.code.value(Op::Select, uvec2, &[condition, first, second]);
                self.unpack(result, packed);
            }
            Op::CompositeExtract => return Err(self.pointer_in_value()),
            _ => {}
        }
        self.code.push(inst.clone());
        Ok(())
    }

    fn load_pointer(&mut self, [ty, result]: [Id; 2], place: Id) {
        let (places, uvec2, packed) = (self.halves(place), self.code.uvec(2), self.code.fresh());
        let inside = self.bounds(place).inside;
        for (place, [ty, result]) in places.into_iter().zip([[ty, result], [uvec2, packed]]) {
            match inside {
                Some(inside) => {
                    let null = self.code.null(ty);
                    self.code.either([ty, result], inside, |code| code.value(Op::Load, ty, &[place]), null);
                }
                None => self.code.statement(Op::Load, &[ty, result, place]),
            }
        }
        self.unpack(result, packed);
    }

    pub(super) fn store_pointer(&mut self, place: Id, pointer: Id) {
        let (places, values, inside) = (self.halves(place), [pointer, self.pack(pointer)], self.bounds(place).inside);
        let store =
            |code: &mut Editor| (0..2).for_each(|half| code.statement(Op::Store, &[places[half], values[half]]));
        self.code.when(inside, store);
    }

    /// Points to a pointer in memory, and to its bounds.
    fn halves(&mut self, place: Id) -> [Id; 2] {
        let ((class, ty), uvec2) = (self.pointee(place).expect("it holds a pointer"), self.code.uvec(2));
        [(0, ty), (1, uvec2)].map(|(member, ty)| self.code.member(class, place, member, ty, &[]))
    }

    fn pack(&mut self, pointer: Id) -> Id {
        let Bounds { inside, position, .. } = self.bounds(pointer);
        let (zero, one, uvec2) = (self.code.constant(0), self.code.constant(1), self.code.uvec(2));
        let length = inside.map_or(one, |inside| self.code.number(Op::Select, &[inside, one, zero]));
        self.code.value(Op::CompositeConstruct, uvec2, &position.unwrap_or([zero, length]))
    }

    fn unpack(&mut self, pointer: Id, packed: Id) {
        let position = [0, 1].map(|half| self.code.number(Op::CompositeExtract, &[packed, half]));
        let inside = Some(self.code.test(Op::ULessThan, &position));
        self.pointers.insert(pointer, Bounds { inside, is_wild: true, position: Some(position), ..Bounds::default() });
    }
}
