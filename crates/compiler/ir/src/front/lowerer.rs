//! The state of one walk, and what each id stands for.

use std::collections::BTreeMap;
use std::rc::Rc;

use gpufs_spirv::{Constant, EntryPoint, Id, Instruction, Program};
use gpufs_texture::Descriptor;
use rustc_hash::FxHashMap;

use super::float_controls::FloatControls;
use super::flow::Flow;
use super::image::{Handles, Texel};
use super::memory::{Pointer, Variables};
use super::notes::Notes;
use super::shape::Shapes;
use super::{Error, MAX_OPERATIONS, Options, Result, invalid};
use crate::ir::{Builder, Kernel, Location, Stmt, Value};

/// A value of any type, as its scalars in order. A matrix goes by columns.
pub type Scalars = Rc<[Value]>;

/// What the variables hold, with the phis and the function result that a jump carries, each by its id.
pub type State = BTreeMap<Id, Scalars>;

#[derive(Clone)]
pub enum Item {
    Scalars(Id, Scalars),
    Constant(Id),
    Pointer(Rc<Pointer>),
    /// A large value, left in memory that does not change while the value is in use.
    Stored(Rc<Pointer>),
    /// What `OpImageTexelPointer` gives, for atomics alone.
    Texel(Texel),
}

pub struct Lowerer<'a> {
    pub program: &'a Program,
    pub entry: &'a EntryPoint,
    pub descriptors: &'a [Descriptor],
    pub float_controls: &'a FloatControls,
    pub options: Options,
    pub notes: &'a mut Notes,
    /// Set when the walk did something that its own notes now show to be wrong.
    pub stale: bool,
    /// Its body is the statement list being built.
    pub kernel: Kernel,
    /// Runs before the body.
    prologue: Vec<Stmt>,
    pub state: State,
    pub shapes: Shapes<'a>,
    pub variables: Variables,
    pub handles: Handles,
    pub flow: Flow<'a>,
    /// The instruction being lowered, for messages.
    pub instruction: Option<&'a Instruction>,
    pub line: Option<Location>,
    /// Statements that define no value.
    effects: usize,
    /// There is no recursion, so an id stands for one thing at a time.
    items: FxHashMap<Id, Item>,
    constants: FxHashMap<Id, Scalars>,
    files: FxHashMap<Id, u32>,
}

impl<'a> Lowerer<'a> {
    pub fn new(
        program: &'a Program,
        entry: &'a EntryPoint,
        descriptors: &'a [Descriptor],
        options: Options,
        float_controls: &'a FloatControls,
        notes: &'a mut Notes,
    ) -> Self {
        let kernel = Kernel {
            name: entry.name.clone(),
            workgroup_size: entry.workgroup_size,
            subgroup_size: options.subgroup_size,
            buffers: entry.bindings.len() as u32,
            may_fuse: !program.annotations().forbid(spirv::FPFastMathMode::ALLOW_CONTRACT),
            may_reorder: !program.annotations().forbid(spirv::FPFastMathMode::ALLOW_REASSOC),
            geometry_start: entry
                .push
                .as_ref()
                .map_or(0, |block| block.size().min(u32::MAX.into()).next_multiple_of(8)),
            ..Kernel::default()
        };
        Self {
            program,
            entry,
            descriptors,
            float_controls,
            options,
            notes,
            stale: false,
            kernel,
            prologue: Vec::new(),
            state: State::new(),
            shapes: Shapes::new(program, options.subgroup_size),
            variables: Variables::default(),
            handles: Handles::default(),
            flow: Flow::default(),
            instruction: None,
            line: None,
            effects: 0,
            items: FxHashMap::default(),
            constants: FxHashMap::default(),
            files: FxHashMap::default(),
        }
    }

    /// `None` if another walk is needed.
    pub fn walk(mut self, function: Id) -> Result<Option<Kernel>> {
        self.declare_private_globals()?;
        self.inline(function, Vec::new())?;
        if self.stale || !self.variables_settled()? {
            return Ok(None);
        }
        self.kernel.body.splice(..0, self.prologue);
        Ok(Some(self.kernel))
    }

    pub fn builder(&mut self) -> Builder<'_> {
        Builder::new(&mut self.kernel.values, &mut self.kernel.body)
    }

    pub fn emit(&mut self, stmt: Stmt) {
        self.effects += 1;
        self.kernel.body.push(stmt);
    }

    pub fn spend(&mut self, work: usize) -> Result<()> {
        if self.kernel.values.count() + self.effects > MAX_OPERATIONS {
            return Err(Error::TooLarge);
        }
        self.notes.spend(work as u64)
    }

    /// Runs `build` with `body` as the list that statements go to.
    pub fn appending_to<T>(&mut self, body: &mut Vec<Stmt>, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        std::mem::swap(&mut self.kernel.body, body);
        let result = build(self);
        std::mem::swap(&mut self.kernel.body, body);
        result
    }

    pub fn in_prologue<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut body = Vec::new();
        let result = self.appending_to(&mut body, build);
        self.prologue.append(&mut body);
        result
    }

    /// `fault` continues a sentence that starts with the instruction's name.
    pub fn invalid(&self, fault: impl std::fmt::Display) -> Error {
        match self.instruction {
            Some(inst) => inst.invalid(fault).into(),
            None => invalid(format!("a declaration {fault}")),
        }
    }

    pub fn wrong_type(&self) -> Error {
        self.invalid("has an operand or a result of the wrong type")
    }

    /// The shader's name for it, else its number.
    pub fn name(&self, id: Id) -> String {
        match self.program.annotations().name(id) {
            "" => format!("%{id}"),
            name => name.into(),
        }
    }

    pub fn bind(&mut self, id: Id, item: Item) {
        self.items.insert(id, item);
    }

    /// Gives an instruction its result.
    pub fn define(&mut self, inst: &Instruction, scalars: impl Into<Scalars>) -> Result<()> {
        let (ty, scalars) = (inst.word(0)?, scalars.into());
        self.expect_type(&scalars, ty)?;
        let scalars = self.flushed(inst, scalars);
        self.bind(inst.word(1)?, Item::Scalars(ty, scalars));
        Ok(())
    }

    pub fn expect_type(&mut self, scalars: &[Value], ty: Id) -> Result<()> {
        self.spend(scalars.len())?;
        let types = self.shapes.scalar_types(ty)?;
        let fits = scalars.iter().map(|&value| self.kernel.values.ty(value)).eq(types.iter().copied());
        if fits { Ok(()) } else { Err(self.wrong_type()) }
    }

    pub fn item(&mut self, id: Id) -> Result<Item> {
        if let Some(item) = self.items.get(&id) {
            Ok(item.clone())
        } else if self.program.is_constant(id) {
            Ok(Item::Constant(id))
        } else if let Some(global) = self.program.global(id) {
            Ok(Item::Pointer(self.global(id, global?)?))
        } else {
            Err(self.invalid(format_args!("uses %{id}, which has no value there")))
        }
    }

    /// The type of a value that is not a pointer.
    pub fn type_of(&mut self, id: Id) -> Result<Id> {
        match self.item(id)? {
            Item::Scalars(ty, _) => Ok(ty),
            Item::Constant(id) => Ok(self.program.constant(id)?.0),
            Item::Stored(pointer) => Ok(pointer.pointee()),
            Item::Pointer(_) | Item::Texel(_) => Err(self.wrong_type()),
        }
    }

    pub fn value(&mut self, id: Id) -> Result<Scalars> {
        let item = self.item(id)?;
        self.flatten(item)
    }

    pub fn flatten(&mut self, item: Item) -> Result<Scalars> {
        match item {
            Item::Scalars(_, scalars) => Ok(scalars),
            Item::Constant(id) => self.constant(id),
            Item::Pointer(pointer) => self.encode(&pointer),
            Item::Stored(pointer) => self.load(&pointer),
            Item::Texel(_) => Err(self.wrong_type()),
        }
    }

    pub fn operand(&mut self, inst: &Instruction, index: usize) -> Result<Scalars> {
        let scalars = self.value(inst.word(index)?)?;
        Ok(self.flushed(inst, scalars))
    }

    /// An operand of exactly `N` scalars.
    pub fn components<const N: usize>(&mut self, inst: &Instruction, index: usize) -> Result<[Value; N]> {
        self.operand(inst, index)?.as_ref().try_into().map_err(|_| self.wrong_type())
    }

    pub fn scalar(&mut self, inst: &Instruction, index: usize) -> Result<Value> {
        self.components(inst, index).map(|[value]| value)
    }

    /// An operand that must be a constant, such as a scope.
    pub fn literal(&mut self, inst: &Instruction, index: usize) -> Result<u64> {
        let value = self.scalar(inst, index)?;
        self.kernel.values.as_constant(value).ok_or_else(|| self.invalid("has an operand that should be a constant"))
    }

    pub fn uninitialised(&mut self, ty: Id) -> Result<Scalars> {
        let types = self.shapes.scalar_types(ty)?;
        self.spend(types.len())?;
        Ok(types.iter().map(|&ty| self.kernel.values.uninitialised(ty)).collect())
    }

    fn constant(&mut self, id: Id) -> Result<Scalars> {
        if let Some(scalars) = self.constants.get(&id) {
            return Ok(scalars.clone());
        }
        let types = self.shapes.scalar_types(self.program.constant(id)?.0)?;
        let bits = self.constant_bits(id)?;
        let scalars: Scalars =
            types.iter().zip(bits).map(|(&ty, bits)| self.kernel.values.constant(ty, bits)).collect();
        self.constants.insert(id, scalars.clone());
        Ok(scalars)
    }

    /// The bits of each of its scalars.
    pub fn constant_bits(&mut self, id: Id) -> Result<Vec<u64>> {
        let (ty, constant) = self.program.constant(id)?;
        let mut bits = Vec::new();
        self.append_bits(ty, constant, &mut bits)?;
        Ok(bits)
    }

    fn append_bits(&mut self, id: Id, constant: &Constant, bits: &mut Vec<u64>) -> Result<()> {
        self.spend(1)?;
        let ty = self.program.ty(id)?;
        let Some(parts) = ty.parts() else {
            bits.extend(self.shapes.scalar_types(id)?.iter().map(|_| constant.bits()));
            return Ok(());
        };
        (0..parts).try_for_each(|index| self.append_bits(ty.part(index).unwrap_or(id), constant.part(index), bits))
    }

    /// Says that what follows comes from this line of the file that the `OpString` `file` names.
    pub fn set_line(&mut self, file: Id, line: u32) {
        let (files, program) = (&mut self.kernel.files, self.program);
        let file = *self.files.entry(file).or_insert_with(|| {
            files.push(program.string(file).unwrap_or_default().into());
            files.len() as u32 - 1
        });
        self.line = Some(Location { file, line });
        self.repeat_line();
    }

    pub fn repeat_line(&mut self) {
        match (self.line, self.kernel.body.last_mut()) {
            (Some(line), Some(Stmt::Line(last))) => *last = line,
            (Some(line), _) => self.emit(Stmt::Line(line)),
            (None, _) => {}
        }
    }
}
