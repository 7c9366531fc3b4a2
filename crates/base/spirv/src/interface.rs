//! What a shader looks like from outside: entry points, bindings, push constants and specialization constants.

use std::collections::BTreeMap;

use gpufs_texture::{Descriptor, ImageType};

/// The bits chosen for specialization constants, by constant id. Booleans are 0 or 1.
pub type Specialization = BTreeMap<u32, u64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    /// The compute entry points, in the module's order.
    pub entries: Vec<EntryPoint>,
    pub constants: Vec<SpecConstant>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EntryPoint {
    pub name: String,
    pub workgroup_size: [u32; 3],
    /// The slots that its call tree mentions, each once, ordered by set, binding and element.
    pub bindings: Vec<Binding>,
    pub push: Option<Block>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    /// Its place in an array of buffers. The block's names then end in `[ELEMENT]`.
    pub element: Option<u32>,
    pub kind: BindingKind,
    pub readable: bool,
    pub writable: bool,
    pub block: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingKind {
    Storage,
    Uniform,
    /// Also a texel buffer.
    Image(ImageType),
    Sampler,
    /// An image with a sampler.
    Combined(ImageType),
}

/// A buffer or the push constants; an image or a sampler is one with no members. Either name is empty where the module gives none.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub variable_name: String,
    pub type_name: String,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    /// Bytes from the start of the enclosing block or struct.
    pub offset: u64,
    pub layout: Layout,
}

/// How a value lies in a buffer.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Scalar(Scalar),
    Vector {
        scalar: Scalar,
        len: u32,
    },
    /// `stride` is the distance between columns, or between rows if `row_major`.
    Matrix {
        scalar: Scalar,
        columns: u32,
        rows: u32,
        stride: u64,
        row_major: bool,
    },
    /// An array with no `len` fills the rest of its buffer.
    Array {
        element: Box<Layout>,
        len: Option<u64>,
        stride: u64,
    },
    Struct(Vec<Member>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    Unsigned { bits: u8 },
    Signed { bits: u8 },
    Float { bits: u8 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpecConstant {
    pub id: u32,
    /// Empty where the module gives none.
    pub name: String,
    pub scalar: Scalar,
    /// Its bits after specialization.
    pub value: u64,
}

/// The most buffers in an array. An index that is not constant costs a test for each.
pub const MAX_ARRAY_BUFFERS: u32 = 256;

impl BindingKind {
    pub fn image(self) -> Option<ImageType> {
        match self {
            Self::Image(image) | Self::Combined(image) => Some(image),
            _ => None,
        }
    }

    pub fn has_sampler(self) -> bool {
        matches!(self, Self::Sampler | Self::Combined(_))
    }

    /// Whether it is given a descriptor, as images and samplers are.
    pub fn is_opaque(self) -> bool {
        !matches!(self, Self::Storage | Self::Uniform)
    }
}

impl EntryPoint {
    pub fn has_descriptors(&self) -> bool {
        self.bindings.iter().any(|used| used.kind.is_opaque())
    }

    /// One for each binding, or none if all are buffers.
    pub fn likely_descriptors(&self) -> Vec<Descriptor> {
        let all = self.bindings.iter().map(|used| Descriptor::likely(used.kind.image()));
        if self.has_descriptors() { all.collect() } else { Vec::new() }
    }
}

impl Binding {
    /// What bindings are ordered by. A buffer that is in no array shares the place of element 0.
    pub fn place(&self) -> (u32, u32, u32) {
        (self.set, self.binding, self.element.unwrap_or(0))
    }

    /// `BINDING` or `BINDING[ELEMENT]`, as the `b` command takes it.
    pub fn label(&self) -> String {
        self.element.map_or_else(|| self.binding.to_string(), |element| format!("{}[{element}]", self.binding))
    }
}

impl SpecConstant {
    /// Its name, if it has one, and its id.
    pub fn names(&self) -> Vec<String> {
        [self.name.clone(), self.id.to_string()].into_iter().filter(|name| !name.is_empty()).collect()
    }
}

impl Block {
    /// The name to show in messages, if the module has any.
    pub fn name(&self) -> Option<&str> {
        let only_member = match self.members.as_slice() {
            [member] => member.name.as_str(),
            _ => "",
        };
        [self.variable_name.as_str(), self.type_name.as_str(), only_member].into_iter().find(|name| !name.is_empty())
    }
}
