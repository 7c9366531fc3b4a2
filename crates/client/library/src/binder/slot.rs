//! A buffer that an entry point uses, or its push constants; and the parts of one that can be given by name.

use std::fmt;
use std::ops::Range;

use gpufs_spirv::{Binding, BindingKind, Block, Layout, Member, ValueError};
use gpufs_texture::{Format, ImageType};

use crate::binder::Elements;
use crate::binder::reads::{ANY, Reads};
use crate::binder::texels::texel_layout;
use crate::binder::usage::{Access, Writes};

/// The slot of the push constants, whatever else the shader calls them.
const PUSH: &str = "push";

/// HLSL's name for a binding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register {
    pub class: char,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Push,
    Uniform,
    Sampler,
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

/// The kinds of name, the best first: a variable's name hides another buffer's type or member of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Variable,
    Type,
    OnlyMember,
    Place,
    Member,
}

#[derive(Debug)]
pub struct Slot {
    /// As it is declared.
    pub role: Role,
    /// The set and the binding, which push constants lack.
    pub place: Option<(u32, u32)>,
    /// Its place in an array of buffers.
    pub element: Option<u32>,
    /// Its contents are then an array of texels, as the shader sees them.
    pub image: Option<ImageType>,
    pub has_sampler: bool,
    /// A name that reaches this slot and no other.
    pub name: String,
    pub whole: Parameter,
    /// Where the last number ends that is sure to be read.
    pub bytes_read: u64,
    pub(crate) writes: Writes,
    pub(crate) names: Vec<(Rank, String)>,
    block: Block,
    register: Option<Register>,
}

/// A slot's contents, or a member of them.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its slot's position among the signature's.
    pub slot: usize,
    /// For a slot's whole contents, what the shader's code calls them.
    pub name: String,
    /// From the start of the slot.
    pub offset: u64,
    pub layout: Layout,
    pub elements: Elements,
    pub is_whole: bool,
    pub(crate) role: Role,
    pub(crate) reads: Reads,
}

impl Role {
    fn of(binding: &Binding) -> Self {
        match binding {
            Binding { kind: BindingKind::Uniform, .. } => Self::Uniform,
            Binding { kind: BindingKind::Sampler, .. } => Self::Sampler,
            Binding { writable: false, .. } => Self::ReadOnly,
            Binding { readable: false, .. } => Self::WriteOnly,
            _ => Self::ReadWrite,
        }
    }

    pub fn is_writable(self) -> bool {
        matches!(self, Role::WriteOnly | Role::ReadWrite)
    }

    /// Whether it holds a shader's parameters, and not its data.
    pub fn is_parameters(self) -> bool {
        matches!(self, Self::Push | Self::Uniform | Self::Sampler)
    }
}

impl Slot {
    /// With no `binding` it is the push constants.
    pub(crate) fn new(
        index: usize,
        block: &Block,
        binding: Option<&Binding>,
        register: Option<Register>,
        access: Access,
    ) -> Self {
        let role = binding.map_or(Role::Push, Role::of);
        let image = binding.and_then(|binding| binding.kind.image());
        let root = image.as_ref().map_or_else(|| Layout::Struct(block.members.clone()), texels);
        let mut slot = Self {
            role,
            place: binding.map(|binding| (binding.set, binding.binding)),
            element: binding.and_then(|binding| binding.element),
            image,
            has_sampler: binding.is_some_and(|binding| binding.kind.has_sampler()),
            name: String::new(),
            whole: Parameter {
                is_whole: true,
                ..Parameter::new(index, role, String::new(), 0, &root, access.reads.clone())
            },
            bytes_read: if image.is_some() { 0 } else { access.reads.end(&root) },
            writes: if role.is_writable() { access.writes } else { Writes::None },
            names: Vec::new(),
            block: block.clone(),
            register,
        };
        slot.names = slot.list_names();
        let names_of = |rank| slot.names.iter().filter(move |(other, name)| *other == rank && !name.contains('$'));
        let names = [Rank::Variable, Rank::OnlyMember, Rank::Type, Rank::Place].into_iter().flat_map(names_of);
        slot.whole.name = names.map(|(_, name)| name.clone()).next().unwrap_or_default();
        slot
    }

    /// Whether it has a descriptor.
    pub fn is_opaque(&self) -> bool {
        self.image.is_some() || self.has_sampler
    }

    /// Makes an image's slot as if the shader had declared this format.
    pub fn choose_format(&mut self, format: Format) {
        if let Some(image) = &mut self.image {
            image.format = Some(format);
            let Parameter { slot, name, reads, .. } = self.whole.clone();
            self.whole =
                Parameter { is_whole: true, ..Parameter::new(slot, self.role, name, 0, &texels(image), reads) };
        }
    }

    /// `read-only array<f32>`, `write-only texture_storage_2d<r32float>` or `sampler`.
    pub fn type_name(&self) -> String {
        match self.image {
            Some(image) => format!("{}{image}", self.role),
            None if self.has_sampler => "sampler".into(),
            None => format!("{}{}", self.role, self.whole.layout),
        }
    }

    /// Whether the shader has an instruction that writes it. Many that could be `readonly` do not say so.
    pub fn is_written(&self) -> bool {
        self.writes != Writes::None
    }

    /// Whether it is written, and by atomics alone, as a histogram is.
    pub fn has_only_atomics(&self) -> bool {
        self.writes == Writes::Atomic
    }

    /// The bytes of its type, but for a last array with no length.
    pub fn size(&self) -> u64 {
        self.block.size()
    }

    /// The same, but a uniform block is read 16 bytes at a time.
    pub fn padded_size(&self) -> u64 {
        if self.role == Role::Uniform { self.size().saturating_add(15) & !15 } else { self.size() }
    }

    /// Its member at a path such as `light.pos[1]`, which may start with one of the slot's names.
    pub fn member(&self, path: &str) -> Result<Parameter, ValueError> {
        let within = self.names.iter().filter_map(|(_, name)| path.strip_prefix(name.as_str())?.strip_prefix('.'));
        let found =
            self.block.find(path).or_else(|error| within.map(|rest| self.block.find(rest)).next().ok_or(error)?);
        let Member { offset, layout, .. } = found?;
        let whole = &self.whole;
        // An image's block is empty, and only its own name finds that.
        if self.image.is_some() || (offset, &layout) == (whole.offset, &whole.layout) {
            return Ok(whole.clone());
        }
        let reads = reads_at(&whole.layout, &whole.reads, offset - whole.offset, &layout);
        Ok(Parameter::new(whole.slot, self.role, path.into(), offset, &layout, reads))
    }

    /// Whether a path starts with a name of the slot, or of a member of it.
    pub(crate) fn holds(&self, path: &str) -> bool {
        let first = path.split(['.', '[']).next().unwrap_or(path);
        let starts =
            |(_, name): &(_, String)| path.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with('.'));
        self.names.iter().any(starts)
            || !first.starts_with(|c: char| c.is_ascii_digit()) && self.block.find(first).is_ok()
    }

    /// Its own names and its members', for suggestions.
    pub fn known_names(&self) -> impl Iterator<Item = String> {
        let members = if let Layout::Struct(members) = &self.whole.layout { members.as_slice() } else { &[] };
        self.names.iter().map(|(_, name)| name).chain(members.iter().map(|member| &member.name)).cloned()
    }

    pub(crate) fn rank_of(&self, name: &str) -> Option<Rank> {
        self.names.iter().find(|(_, known)| known == name).map(|&(rank, _)| rank)
    }

    fn list_names(&self) -> Vec<(Rank, String)> {
        let Block { variable_name, type_name, members } = &self.block;
        // dxc calls the type of a cbuffer `type.NAME`.
        let type_name = type_name.strip_prefix("type.").unwrap_or(type_name);
        let mut names = vec![(Rank::Variable, variable_name.clone()), (Rank::Type, type_name.into())];
        let mut members = members.as_slice();
        while let [only] = members {
            names.push((Rank::OnlyMember, only.name.clone()));
            members = if let Layout::Struct(inner) = &only.layout { inner } else { &[] };
        }
        // glslang calls the one member of a structured buffer `@data`.
        names.retain(|(_, name)| !name.is_empty() && !name.starts_with('@'));
        let places = match self.place {
            None => vec![PUSH.into()],
            Some((set, binding)) => {
                let own = Some(self.indexed(binding)).filter(|_| !self.is_moved()).into_iter();
                own.chain(self.register.map(|register| self.indexed(register))).flat_map(|at| places(set, at)).collect()
            }
        };
        names.extend(places.into_iter().map(|place| (Rank::Place, place)));
        names
    }

    /// A binding or a register, with the slot's place in its array if it is in one.
    fn indexed(&self, number: impl fmt::Display) -> String {
        self.element.map_or_else(|| number.to_string(), |element| format!("{number}[{element}]"))
    }

    /// Whether its register's number is another's too, so that its binding is one that the user never chose.
    fn is_moved(&self) -> bool {
        self.place.zip(self.register).is_some_and(|((_, binding), register)| register.number != binding)
    }

    /// `set 0 binding 2`, `register t0` or `push constants`.
    pub fn location(&self) -> String {
        match (self.place, self.register.filter(|_| self.is_moved())) {
            (Some((0, _)), Some(register)) => format!("register {}", self.indexed(register)),
            (Some((set, _)), Some(register)) => format!("space {set} register {}", self.indexed(register)),
            (Some((set, binding)), None) => format!("set {set} binding {}", self.indexed(binding)),
            (None, _) => "push constants".into(),
        }
    }

    /// Its location and its best name, if the module gives it any: `set 0 binding 2 (Weights)`.
    pub fn label(&self) -> String {
        let name = self.names.first().filter(|(rank, _)| *rank < Rank::Place);
        self.location() + &name.map(|(_, name)| format!(" ({name})")).unwrap_or_default()
    }
}

impl Parameter {
    /// It looks through structs of one member.
    pub(crate) fn new(
        slot: usize,
        role: Role,
        name: String,
        mut offset: u64,
        mut layout: &Layout,
        mut reads: Reads,
    ) -> Self {
        while let Layout::Struct(members) = layout
            && let [only] = members.as_slice()
        {
            (offset, layout, reads) = (offset.saturating_add(only.offset), &only.layout, reads.part(0));
        }
        let elements = Elements::of(offset, layout);
        Self { slot, name, offset, layout: layout.clone(), elements, is_whole: false, role, reads }
    }

    pub fn is_read(&self) -> bool {
        !self.reads.is_empty()
    }

    /// Its bytes in the slot. An array with no length has no end.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.elements.fixed_size().unwrap_or(u64::MAX)
    }

    /// The same, but an array goes on to the end of its buffer, whatever length the shader declares.
    pub fn unbounded(&self) -> Self {
        Self { elements: self.elements.unbounded(), ..self.clone() }
    }

    /// What is read of any of its elements.
    pub(crate) fn element_reads(&self) -> Reads {
        match &self.elements {
            Elements { is_array: false, .. } => self.reads.clone(),
            Elements { header, .. } if header.is_empty() => self.reads.part(ANY),
            Elements { header, .. } => self.reads.part(header.len() as u32).part(ANY),
        }
    }
}

fn texels(image: &ImageType) -> Layout {
    let element = texel_layout(image);
    Layout::Array { stride: element.size(), element: element.into(), len: None }
}

/// What is read of the part of `layout` that starts at `offset` and has the type `wanted`.
fn reads_at(layout: &Layout, reads: &Reads, offset: u64, wanted: &Layout) -> Reads {
    match layout {
        _ if offset == 0 && layout == wanted => reads.clone(),
        Layout::Struct(members) => {
            let before = (0..).zip(members).filter(|(_, member)| member.offset <= offset);
            before.max_by_key(|(_, member)| member.offset).map_or_else(Reads::all, |(at, member)| {
                reads_at(&member.layout, &reads.part(at), offset - member.offset, wanted)
            })
        }
        Layout::Array { element, stride, .. } => reads_at(element, &reads.part(ANY), offset % stride, wanted),
        _ => Reads::all(),
    }
}

/// The ways to write a place in a set: `1.2`, or just `2` in set 0.
pub(crate) fn places(set: u32, number: impl fmt::Display) -> Vec<String> {
    (set == 0).then(|| number.to_string()).into_iter().chain([format!("{set}.{number}")]).collect()
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.class, self.number)
    }
}

/// What to put before a slot's type.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Role::Push | Role::Sampler => "",
            Role::Uniform => "uniform ",
            Role::ReadOnly => "read-only ",
            Role::WriteOnly => "write-only ",
            Role::ReadWrite => "read-write ",
        })
    }
}

/// `set 0 binding 2 (Weights, w): read-only array<f32>`
impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = self.names.iter().filter(|(rank, _)| *rank < Rank::Place);
        let mut names: Vec<&str> = names.map(|(_, name)| name.as_str()).collect();
        names.dedup();
        let names = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
        write!(f, "{}{names}: {}", self.location(), self.type_name())
    }
}
