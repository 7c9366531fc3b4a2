//! The types that a module declares.

use gpufs_texture::ImageType;
use rustc_hash::FxHashMap;
use spirv::{CooperativeMatrixUse, Op, Scope, StorageClass};

use crate::binary::{Id, Instruction};
use crate::error::{Error, Result};
use crate::interface::Scalar;

/// How deep types may nest, which bounds all recursion over types and constants.
pub const MAX_TYPE_DEPTH: u32 = 64;

/// What `OpTypeForwardPointer` declares, until `OpTypePointer` gives the pointee. No type has the id 0.
const FORWARD: Type = Type::Pointer { class: StorageClass::PhysicalStorageBuffer, pointee: 0 };

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Scalar(Scalar),
    /// Of scalars.
    Vector {
        element: Id,
        len: u32,
    },
    /// Of vectors of floats.
    Matrix {
        column: Id,
        columns: u32,
    },
    /// A runtime array has no `len`.
    Array {
        element: Id,
        len: Option<u64>,
    },
    Struct(Vec<Id>),
    /// One of the class `PhysicalStorageBuffer` may point at a type that holds it.
    Pointer {
        class: StorageClass,
        pointee: Id,
    },
    Function,
    Image(ImageType),
    Sampler,
    SampledImage(ImageType),
    CooperativeMatrix(CooperativeMatrix),
}

/// A matrix whose components are spread over the invocations of a subgroup. Its sides are powers of two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CooperativeMatrix {
    /// An integer or a float.
    pub component: Id,
    pub rows: u32,
    pub columns: u32,
    pub usage: CooperativeMatrixUse,
}

impl CooperativeMatrix {
    pub const MAX_SIDE: u32 = 256;

    /// Whether it may have this many rows, or columns.
    pub fn allows_side(side: u32) -> bool {
        side.is_power_of_two() && side <= Self::MAX_SIDE
    }
}

impl Type {
    /// Whether it is a buffer device address: a pointer that is a 64-bit number.
    pub fn is_address(&self) -> bool {
        matches!(self, Type::Pointer { class: StorageClass::PhysicalStorageBuffer, .. })
    }

    /// How many parts a composite has. For a cooperative matrix, that depends on the device.
    pub fn parts(&self) -> Option<u64> {
        match self {
            Type::Vector { len, .. } | Type::Matrix { columns: len, .. } => Some((*len).into()),
            Type::Array { len, .. } => *len,
            Type::Struct(members) => Some(members.len() as u64),
            _ => None,
        }
    }

    /// The type of a composite's part. Only a struct checks `index`.
    pub fn part(&self, index: u64) -> Option<Id> {
        match self {
            Type::Vector { element, .. } | Type::Matrix { column: element, .. } | Type::Array { element, .. } => {
                Some(*element)
            }
            Type::Struct(members) => members.get(usize::try_from(index).ok()?).copied(),
            Type::CooperativeMatrix(matrix) => Some(matrix.component),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Types {
    /// Each with its depth. A type that is not supported is an error only once something needs it.
    entries: FxHashMap<Id, (Result<Type>, u32)>,
}

impl Types {
    pub fn get(&self, id: Id) -> Result<&Type> {
        let entry = self.entries.get(&id).ok_or_else(|| Error::Invalid(format!("%{id} is not a type")))?;
        entry.0.as_ref().map_err(Error::clone)
    }

    pub fn depth(&self, id: Id) -> u32 {
        self.entries.get(&id).map_or(0, |entry| entry.1)
    }

    pub fn scalar(&self, id: Id) -> Result<Scalar> {
        match self.get(id)? {
            Type::Scalar(scalar) => Ok(*scalar),
            _ => Err(Error::Invalid(format!("%{id} is not a scalar type"))),
        }
    }

    pub fn declare(&mut self, inst: &Instruction, ty: Result<Type>) -> Result<()> {
        let id = inst.word(0)?;
        match self.entries.get(&id) {
            None => {}
            Some((Ok(FORWARD), _)) if inst.op == Op::TypePointer && ty.as_ref().map_or(true, Type::is_address) => {}
            Some((Err(_), _)) if inst.op == Op::TypePointer => return Ok(()),
            Some(_) => return Err(inst.invalid("repeats an id")),
        }
        let inner = match &ty {
            Ok(address) if address.is_address() => None,
            Ok(Type::Struct(members)) => members.iter().map(|&member| self.depth(member)).max(),
            Ok(Type::Pointer { pointee, .. }) => Some(self.depth(*pointee)),
            Ok(other) => other.part(0).map(|part| self.depth(part)),
            Err(_) => None,
        };
        let depth = inner.unwrap_or(0) + 1;
        if depth > MAX_TYPE_DEPTH {
            return Err(Error::TooLarge(format!("its types nest more than {MAX_TYPE_DEPTH} deep")));
        }
        self.entries.insert(id, (ty, depth));
        Ok(())
    }

    /// `length` gives the value of the constant that sizes an array or a matrix.
    pub fn read(&self, inst: &Instruction, length: impl Fn(Id) -> Result<u64>) -> Result<Type> {
        let known = |id: Id| self.get(id).map(|_| id);
        let width = |allowed: &[u32]| match inst.word(1)? {
            bits if allowed.contains(&bits) => Ok(bits as u8),
            bits => Err(Error::Unsupported(format!("Op{:?} of {bits} bits", inst.op))),
        };
        let count = || match inst.word(2)? {
            count @ 2..=4 => Ok(count),
            count => Err(Error::Unsupported(format!("Op{:?} of {count} components", inst.op))),
        };
        Ok(match inst.op {
            Op::TypeVoid => Type::Void,
            Op::TypeBool => Type::Scalar(Scalar::Bool),
            Op::TypeInt if inst.word(2)? == 0 => Type::Scalar(Scalar::Unsigned { bits: width(&[8, 16, 32, 64])? }),
            Op::TypeInt => Type::Scalar(Scalar::Signed { bits: width(&[8, 16, 32, 64])? }),
            Op::TypeFloat if inst.words.len() > 2 => {
                return Err(Error::Unsupported(format!("{:?}", inst.decode(2, spirv::FPEncoding::from_u32)?)));
            }
            Op::TypeFloat => Type::Scalar(Scalar::Float { bits: width(&[16, 32, 64])? }),
            Op::TypeVector => {
                self.scalar(inst.word(1)?)?;
                Type::Vector { element: inst.word(1)?, len: count()? }
            }
            Op::TypeMatrix => match self.get(inst.word(1)?)? {
                Type::Vector { element, .. } if matches!(self.scalar(*element)?, Scalar::Float { .. }) => {
                    Type::Matrix { column: inst.word(1)?, columns: count()? }
                }
                _ => return Err(inst.invalid("has columns that are not vectors of floats")),
            },
            Op::TypeArray => Type::Array { element: known(inst.word(1)?)?, len: Some(length(inst.word(2)?)?) },
            Op::TypeRuntimeArray => Type::Array { element: known(inst.word(1)?)?, len: None },
            Op::TypeStruct => Type::Struct(inst.rest(1).iter().copied().map(known).collect::<Result<_>>()?),
            Op::TypeForwardPointer => match inst.decode(1, StorageClass::from_u32)? {
                StorageClass::PhysicalStorageBuffer => FORWARD,
                class => return Err(Error::Unsupported(format!("a forward pointer into the storage class {class:?}"))),
            },
            Op::TypePointer => match inst.decode(1, StorageClass::from_u32)? {
                class @ StorageClass::PhysicalStorageBuffer => Type::Pointer { class, pointee: inst.word(2)? },
                class => Type::Pointer { class, pointee: known(inst.word(2)?)? },
            },
            Op::TypeFunction => Type::Function,
            Op::TypeImage => Type::Image(crate::image::read(inst, self.scalar(inst.word(1)?)?)?),
            Op::TypeSampler => Type::Sampler,
            Op::TypeSampledImage => match *self.get(inst.word(1)?)? {
                Type::Image(image) => Type::SampledImage(image),
                _ => return Err(inst.invalid("is not given the type of an image")),
            },
            Op::TypeCooperativeMatrixKHR => Type::CooperativeMatrix(self.read_cooperative_matrix(inst, length)?),
            op => return Err(Error::unsupported(op)),
        })
    }

    fn read_cooperative_matrix(
        &self,
        inst: &Instruction,
        value: impl Fn(Id) -> Result<u64>,
    ) -> Result<CooperativeMatrix> {
        let number = |at| Ok::<_, Error>(u32::try_from(value(inst.word(at)?)?).unwrap_or(u32::MAX));
        let (component, rows, columns) = (inst.word(1)?, number(3)?, number(4)?);
        let usage = CooperativeMatrixUse::from_u32(number(5)?).ok_or_else(|| inst.invalid("has an unknown use"))?;
        if self.scalar(component)? == Scalar::Bool {
            Err(inst.invalid("has components that are not numbers"))
        } else if number(2)? != Scope::Subgroup as u32 {
            Err(Error::Unsupported("a cooperative matrix whose scope is not the subgroup".into()))
        } else if ![rows, columns].into_iter().all(CooperativeMatrix::allows_side) {
            let limit = CooperativeMatrix::MAX_SIDE;
            Err(Error::Unsupported(format!(
                "a cooperative matrix of {rows}x{columns} (its sides must be powers of two, up to {limit})"
            )))
        } else {
            Ok(CooperativeMatrix { component, rows, columns, usage })
        }
    }
}
