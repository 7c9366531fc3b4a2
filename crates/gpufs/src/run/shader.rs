//! A shader that is ready to run, and the names by which the command line refers to its buffers.

use std::fmt::{self, Write};
use std::path::Path;

use gpufs_source::{Declared, Options, Register, Setting};
use gpufs_spirv::{Binding, BindingKind, Block, EntryPoint, Layout, Specialization};

use super::args::{Compiling, input_name};
use super::elements::Elements;
use super::failure::{Failure, Result, say};
use super::{files, temporary};

/// The slot of the push constants, whatever else the shader calls them.
pub const PUSH: &str = "push";

pub struct Shader {
    /// What messages call it.
    pub name: String,
    pub spirv: Vec<u8>,
    pub specialization: Specialization,
    pub subgroup_size: Option<u32>,
    pub entry: String,
    pub workgroup_size: [u32; 3],
    /// The buffers that the entry point uses, and then its push constants.
    pub slots: Vec<Slot>,
    /// The names and numbers of its specialization constants and overrides.
    pub constants: Vec<String>,
    declared: Vec<Declared>,
}

pub struct Slot {
    pub role: Role,
    pub block: Block,
    pub elements: Elements,
    /// The set and the binding, which push constants lack.
    pub place: Option<(u32, u32)>,
    /// Its place in an array of buffers.
    pub element: Option<u32>,
    register: Option<Register>,
    /// A name that reaches this slot and no other.
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Push,
    Uniform,
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

impl Shader {
    pub fn load(path: &Path, args: &Compiling, settings: &[Setting]) -> Result<Self> {
        let name = input_name(path);
        let options = Options {
            path,
            name: &name,
            language: args.language,
            entry: args.entry.as_deref(),
            defines: &args.defines,
            includes: &args.includes,
            settings,
            warn: &|line| say(line),
            scratch: temporary::make,
        };
        let gpufs_source::Shader { spirv, specialization, entry, constants, registers, declared } =
            gpufs_source::Shader::load(files::read(path)?, &options)?;
        let mut shader = Self {
            name,
            spirv,
            specialization,
            subgroup_size: None,
            workgroup_size: entry.workgroup_size,
            slots: slots(&entry, |place| registers.get(&place).copied()),
            entry: entry.name,
            constants,
            declared,
        };
        for index in 0..shader.slots.len() {
            // Messages suggest flags with this name, and a shell would expand HLSL's `$Globals`.
            let mut names = shader.slots[index].names().into_iter().flatten().filter(|name| !name.contains('$'));
            shader.slots[index].name = names.find(|name| shader.matches(name) == [index]).unwrap_or_default();
        }
        Ok(shader)
    }

    /// The index of the slot that `name` stands for.
    pub fn slot(&self, name: &str) -> Result<usize> {
        let problem = match self.matches(name)[..] {
            [index] => return Ok(index),
            [] if self.declares_unused(name) => format!("{} never uses {name}", self.entry),
            [] => format!("the shader has no buffer {name}"),
            _ => format!("{name} could mean several buffers"),
        };
        let mut message = format!("{problem}; it uses{}", if self.slots.is_empty() { " none" } else { ":" });
        self.slots.iter().for_each(|slot| _ = write!(message, "\n  {slot}"));
        Err(Failure::usage(message))
    }

    /// Whether `name` is a buffer of the shader that this entry point does without.
    pub fn declares_unused(&self, name: &str) -> bool {
        let is_named =
            |buffer: &Declared| buffer.names.iter().chain(&numbers(buffer.set, buffer.binding)).any(|n| n == name);
        self.matches(name).is_empty() && self.declared.iter().any(is_named)
    }

    /// The slots that have `name` among their best names.
    fn matches(&self, name: &str) -> Vec<usize> {
        let ranks: Vec<Option<usize>> = (self.slots.iter())
            .map(|slot| slot.names().iter().position(|names| names.iter().any(|other| other == name)))
            .collect();
        let best = ranks.iter().flatten().min().copied();
        (0..ranks.len()).filter(|&index| best.is_some() && ranks[index] == best).collect()
    }
}

fn slots(entry: &EntryPoint, register: impl Fn((u32, u32)) -> Option<Register>) -> Vec<Slot> {
    let slot = |role, block: &Block, place: Option<_>| Slot {
        role,
        block: block.clone(),
        elements: Elements::of(block),
        place,
        element: None,
        register: place.and_then(&register),
        name: String::new(),
    };
    let buffers = entry.bindings.iter().map(|buffer| Slot {
        element: buffer.element,
        ..slot(Role::of(buffer), &buffer.block, Some((buffer.set, buffer.binding)))
    });
    buffers.chain(entry.push.iter().map(|block| slot(Role::Push, block, None))).collect()
}

/// The ways to write a place in a set: `1.2`, or just `2` in set 0.
fn numbers(set: u32, number: impl fmt::Display) -> Vec<String> {
    (set == 0).then(|| number.to_string()).into_iter().chain([format!("{set}.{number}")]).collect()
}

impl Role {
    pub fn is_written(self) -> bool {
        matches!(self, Role::WriteOnly | Role::ReadWrite)
    }

    fn of(binding: &Binding) -> Self {
        match binding {
            Binding { kind: BindingKind::Uniform, .. } => Self::Uniform,
            Binding { writable: false, .. } => Self::ReadOnly,
            Binding { readable: false, .. } => Self::WriteOnly,
            _ => Self::ReadWrite,
        }
    }

    /// Whether it holds a shader's parameters, and not its data.
    pub fn is_parameters(self) -> bool {
        matches!(self, Self::Push | Self::Uniform)
    }
}

impl Slot {
    /// Its names, in falling rank. A variable's name wins over another buffer's type or member of the same name.
    fn names(&self) -> [Vec<String>; 4] {
        let Block { variable_name, type_name, members } = &self.block;
        // dxc calls the type of a cbuffer `type.NAME`, and glslang the one member of a structured buffer `@data`.
        let given =
            |name: &str| Vec::from_iter(Some(name.into()).filter(|_| !name.is_empty() && !name.starts_with('@')));
        let only_member = if let [member] = members.as_slice() { member.name.as_str() } else { "" };
        let places = match (self.place, self.register) {
            (None, _) => vec![PUSH.into()],
            (Some((set, binding)), None) => numbers(set, self.indexed(binding)),
            (Some((set, _)), Some(register)) if self.is_moved() => numbers(set, self.indexed(register)),
            (Some((set, binding)), Some(register)) => {
                [numbers(set, self.indexed(binding)), numbers(set, self.indexed(register))].concat()
            }
        };
        [given(variable_name), given(type_name.strip_prefix("type.").unwrap_or(type_name)), given(only_member), places]
    }

    /// A binding or a register, with the slot's place in its array if it is in one.
    fn indexed(&self, number: impl fmt::Display) -> String {
        self.element.map_or_else(|| number.to_string(), |element| format!("{number}[{element}]"))
    }

    /// Whether its register's number is another's too, so that its binding is one that the user never chose.
    fn is_moved(&self) -> bool {
        self.place.zip(self.register).is_some_and(|((_, binding), register)| register.number != binding)
    }

    /// The type of the whole buffer.
    pub fn layout(&self) -> Layout {
        let Elements { header, element, len, stride, is_array, .. } = self.elements.clone();
        match is_array {
            true if header.is_empty() => Layout::Array { element: Box::new(element), len, stride },
            true => Layout::Struct(self.block.members.clone()),
            false => element,
        }
    }
}

/// `set 0 binding 2 (Weights): read-only array<f32>`
impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.place, self.register) {
            (Some((0, _)), Some(register)) if self.is_moved() => write!(f, "register {register}")?,
            (Some((set, _)), Some(register)) if self.is_moved() => write!(f, "space {set} register {register}")?,
            (Some((set, binding)), _) => write!(f, "set {set} binding {}", self.indexed(binding))?,
            (None, _) => write!(f, "push constants")?,
        }
        let mut names = self.names()[..3].concat();
        names.dedup();
        if !names.is_empty() {
            write!(f, " ({})", names.join(", "))?;
        }
        let role = match self.role {
            Role::Push => "",
            Role::Uniform => "uniform ",
            Role::ReadOnly => "read-only ",
            Role::WriteOnly => "write-only ",
            Role::ReadWrite => "read-write ",
        };
        write!(f, ": {role}{}", self.layout())
    }
}
