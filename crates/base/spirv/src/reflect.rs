//! Works out the `Interface` of each entry point.

use std::collections::{BTreeMap, BTreeSet};

use gpufs_texture::{Class, Dimension};
use rustc_hash::FxHashSet;
use spirv::{Decoration, ExecutionMode, Op, StorageClass};

use crate::binary::{Id, Instruction};
use crate::error::{Error, Result};
use crate::interface::{Binding, BindingKind, Block, EntryPoint, Layout, MAX_ARRAY_BUFFERS, Member, Scalar};
use crate::module::Entry;
use crate::program::{Budget, Global, Program};
use crate::types::Type;

/// What one member of a block costs, against one instruction looked at.
const MEMBER_COST: u64 = 32;

/// All that an entry point can reach.
#[derive(Clone, Debug)]
pub struct CallTree {
    /// Its own comes first.
    pub functions: Vec<Id>,
    /// The global variables that those mention.
    pub globals: BTreeSet<Id>,
}

pub(crate) fn entry_points(program: &Program, budget: &mut Budget) -> Result<(Vec<EntryPoint>, Vec<CallTree>)> {
    let mut reflector = Reflector { program, budget };
    program.module.0.entries.iter().map(|entry| reflector.entry_point(entry)).collect()
}

impl Program {
    pub fn is_type(&self, id: Id) -> bool {
        self.types.depth(id) > 0
    }

    /// The set and the binding of a buffer variable.
    pub fn slot(&self, variable: Id) -> Result<(u32, u32)> {
        let get = |decoration| self.annotations().get(variable, decoration);
        let binding = get(Decoration::Binding)
            .ok_or_else(|| Error::Invalid(format!("the variable %{variable} has no Binding decoration")))?;
        Ok((get(Decoration::DescriptorSet).unwrap_or(0), binding))
    }

    /// The type of a buffer variable's blocks, and how many there are if it is an array within the limit.
    pub fn blocks(&self, global: &Global) -> (Id, Option<u32>) {
        match self.ty(global.pointee) {
            Ok(&Type::Array { element, len: Some(len) }) if (1..=MAX_ARRAY_BUFFERS.into()).contains(&len) => {
                (element, Some(len as u32))
            }
            _ => (global.pointee, None),
        }
    }

    /// `None` for a variable that is no buffer, image or sampler.
    pub fn binding_kind(&self, global: &Global) -> Option<BindingKind> {
        match global.class {
            StorageClass::Uniform if !self.annotations().has(self.blocks(global).0, Decoration::BufferBlock) => {
                Some(BindingKind::Uniform)
            }
            StorageClass::Uniform | StorageClass::StorageBuffer => Some(BindingKind::Storage),
            StorageClass::UniformConstant => match *self.ty(self.blocks(global).0).ok()? {
                Type::Image(image) => Some(BindingKind::Image(image)),
                Type::SampledImage(image) if image.dimension == Dimension::Buffer => Some(BindingKind::Image(image)),
                Type::SampledImage(image) => Some(BindingKind::Combined(image)),
                Type::Sampler => Some(BindingKind::Sampler),
                _ => None,
            },
            _ => None,
        }
    }
}

struct Reflector<'a> {
    program: &'a Program,
    budget: &'a mut Budget,
}

impl Reflector<'_> {
    fn entry_point(&mut self, entry: &Entry) -> Result<(EntryPoint, CallTree)> {
        let mut bindings = BTreeMap::<_, Binding>::new();
        let (mut push, tree) = (None, self.call_tree(entry.function)?);
        for &id in &tree.globals {
            // What is not a plain block has no place here. The compiler refuses it by name.
            let Some(Ok(global)) = self.program.global(id) else { continue };
            let (ty, count) = self.program.blocks(&global);
            let members = match self.program.ty(ty)? {
                Type::Struct(members) if global.class != StorageClass::UniformConstant => members.len() as u32,
                Type::Image(_) | Type::Sampler | Type::SampledImage(_)
                    if global.class == StorageClass::UniformConstant =>
                {
                    1
                }
                _ => continue,
            };
            if global.class == StorageClass::PushConstant && count.is_none() {
                push = Some(self.block(id, ty)?);
            } else if let Some(kind) = self.program.binding_kind(&global) {
                let annotations = self.program.annotations();
                let allows = |denial| {
                    !annotations.has(id, denial) && (0..members).any(|i| annotations.member(ty, i, denial).is_none())
                };
                let (set, binding) = self.program.slot(id)?;
                for element in (0..count.unwrap_or(1)).map(|element| count.and(Some(element))) {
                    let block = self.block(id, ty)?;
                    let new = named(Binding { set, binding, element, kind, readable: false, writable: false, block });
                    let slot = bindings.entry(new.place()).or_insert_with(|| new.clone());
                    if slot.kind == BindingKind::Sampler && kind != slot.kind {
                        slot.block = new.block;
                    }
                    slot.kind = shared(slot.kind, kind).ok_or_else(|| {
                        Error::Invalid(format!(
                            "set {set} binding {binding} is declared as two different kinds of resource"
                        ))
                    })?;
                    let is_storage = kind.image().map_or(kind == BindingKind::Storage, |image| image.is_storage);
                    slot.readable |= allows(Decoration::NonReadable);
                    slot.writable |= is_storage && allows(Decoration::NonWritable);
                }
            }
        }
        let (workgroup_size, bindings) = (self.workgroup_size(entry)?, bindings.into_values().collect());
        Ok((EntryPoint { name: entry.name.clone(), workgroup_size, bindings, push }, tree))
    }

    fn workgroup_size(&mut self, entry: &Entry) -> Result<[u32; 3]> {
        let narrow = |bits: u64| u32::try_from(bits).unwrap_or(u32::MAX);
        if let Some(id) = self.program.workgroup_size {
            let size = self.program.constant(id)?.1;
            return Ok([0, 1, 2].map(|axis| narrow(size.part(axis).bits())));
        }
        for inst in self.program.modes(entry.function) {
            self.budget.spend(1)?;
            let constant = |index| self.program.constant(inst.word(index)?).map(|found| narrow(found.1.bits()));
            match ExecutionMode::from_u32(inst.word(1)?) {
                Some(ExecutionMode::LocalSize) => return Ok([inst.word(2)?, inst.word(3)?, inst.word(4)?]),
                Some(ExecutionMode::LocalSizeId) => return Ok([constant(2)?, constant(3)?, constant(4)?]),
                _ => {}
            }
        }
        Err(Error::Invalid(format!("the entry point {:?} has no workgroup size (LocalSize)", entry.name)))
    }

    fn call_tree(&mut self, root: Id) -> Result<CallTree> {
        let (mut functions, mut globals) = (Vec::new(), BTreeSet::new());
        let mut seen = FxHashSet::from_iter([root]);
        let mut pending = vec![root];
        while let Some(function) = pending.pop() {
            functions.push(function);
            for inst in self.program.function(function)?.instructions() {
                if inst.op == Op::FunctionCall && seen.insert(inst.word(2)?) {
                    pending.push(inst.word(2)?);
                }
                let operands = self.pointer_operands(inst);
                self.budget.spend(1 + operands.len() as u64 / 4)?;
                for &id in operands {
                    if let Some(global) = self.program.global(id) {
                        globals.insert(id);
                        // A variable pointer may start out at a buffer.
                        globals.extend(global.ok().and_then(|global| global.initializer));
                    }
                }
            }
        }
        Ok(CallTree { functions, globals })
    }

    /// The operands that may be variables. None is a literal, which could pass for one.
    fn pointer_operands<'i>(&self, inst: &'i Instruction) -> &'i [u32] {
        let range = |from: usize, count: usize| inst.words.get(from..from + count).unwrap_or_default();
        match inst.op {
            Op::Store | Op::CopyMemory => range(0, 2),
            Op::AtomicStore | Op::CooperativeMatrixStoreKHR | Op::ReturnValue => range(0, 1),
            Op::FunctionCall | Op::Variable => inst.rest(3),
            Op::Select | Op::Phi | Op::PtrEqual | Op::PtrNotEqual | Op::PtrDiff => inst.rest(2),
            Op::Load
            | Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
            | Op::ArrayLength
            | Op::ImageTexelPointer
            | Op::CooperativeMatrixLoadKHR
            | Op::CopyObject => range(2, 1),
            _ => &[],
        }
    }

    fn block(&mut self, variable: Id, ty: Id) -> Result<Block> {
        let annotations = self.program.annotations();
        Ok(Block {
            variable_name: annotations.name(variable).into(),
            type_name: if let Type::Struct(_) = self.program.ty(ty)? { annotations.name(ty) } else { "" }.into(),
            members: self.members(ty)?,
        })
    }

    fn members(&mut self, id: Id) -> Result<Vec<Member>> {
        let (ty, annotations) = (self.program.ty(id)?, self.program.annotations());
        let Type::Struct(members) = ty else { return Ok(vec![]) };
        let member = |(index, &ty): (u32, &Id)| {
            let offset = annotations.member(id, index, Decoration::Offset).ok_or_else(|| lacks(id, "Offset"))?;
            let name = annotations.member_name(id, index).into();
            Ok(Member { name, offset: offset.into(), layout: self.layout(ty, (id, index))? })
        };
        (0..).zip(members).map(member).collect()
    }

    /// A matrix is laid out by the decorations of `owner`, the struct member that holds it.
    fn layout(&mut self, id: Id, owner: (Id, u32)) -> Result<Layout> {
        self.budget.spend(MEMBER_COST)?;
        let annotations = self.program.annotations();
        let owner_has = |decoration| annotations.member(owner.0, owner.1, decoration);
        Ok(match *self.program.ty(id)? {
            Type::Scalar(scalar) => Layout::Scalar(scalar),
            Type::Vector { element, len } => Layout::Vector { scalar: self.program.types.scalar(element)?, len },
            Type::Matrix { column, columns } => {
                let Layout::Vector { scalar, len: rows } = self.layout(column, owner)? else {
                    return Err(Error::Invalid(format!("the columns of %{id} are not vectors")));
                };
                let stride = owner_has(Decoration::MatrixStride).ok_or_else(|| lacks(owner.0, "MatrixStride"))?.into();
                Layout::Matrix { scalar, columns, rows, stride, row_major: owner_has(Decoration::RowMajor).is_some() }
            }
            Type::Array { element, len } => {
                let stride = annotations.get(id, Decoration::ArrayStride).filter(|&stride| stride != 0);
                let stride = stride.ok_or_else(|| lacks(id, "ArrayStride"))?.into();
                Layout::Array { element: Box::new(self.layout(element, owner)?), len, stride }
            }
            Type::Struct(_) => Layout::Struct(self.members(id)?),
            ref pointer if pointer.is_address() => Layout::Scalar(Scalar::Unsigned { bits: 64 }),
            _ => return Err(Error::Invalid(format!("the type %{id} cannot be in a buffer"))),
        })
    }
}

/// The kind of a binding that two variables have. HLSL spells a combined image and sampler so.
fn shared(first: BindingKind, second: BindingKind) -> Option<BindingKind> {
    use BindingKind::*;
    let descriptor = |kind: BindingKind| kind.image().map(|it| (it.is_storage, it.dimension == Dimension::Buffer));
    let holds_floats = |kind: BindingKind| kind.image().map(|it| it.class == Class::Float);
    match (first, second) {
        (Storage | Uniform, Storage | Uniform) | (Sampler, Sampler) => Some(first),
        (Sampler, other) | (other, Sampler) => {
            other.image().filter(|_| descriptor(other) == Some((false, false))).map(Combined)
        }
        _ if descriptor(first) != descriptor(second) || holds_floats(first) != holds_floats(second) => None,
        (Image(image), Combined(_)) => Some(Combined(image)),
        _ => Some(first),
    }
}

/// Gives an element of an array names of its own, so that whatever finds buffers by name can tell it from the others.
fn named(mut used: Binding) -> Binding {
    if let Some(element) = used.element {
        if used.block.variable_name.is_empty() {
            used.block.variable_name = format!("{}.{}", used.set, used.binding);
        }
        for name in
            [&mut used.block.variable_name, &mut used.block.type_name].into_iter().filter(|name| !name.is_empty())
        {
            *name += &format!("[{element}]");
        }
    }
    used
}

fn lacks(ty: Id, decoration: &str) -> Error {
    Error::Invalid(format!("the type %{ty} is in a buffer, but lacks the {decoration} decoration"))
}
