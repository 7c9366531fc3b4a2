//! How a SPIR-V type breaks into scalars, and how it lies in memory that has no layout of its own.

use std::rc::Rc;

use gpufs_spirv::{CooperativeMatrix, Id, Program, Scalar, Type as Declared};
use rustc_hash::FxHashMap;

use super::{Error, MAX_OPERATIONS, Result, invalid};
use crate::ir::Type;

/// A pointer that is used as a value: which memory, and the offset in it.
const POINTER: [Type; 2] = [Type::I64; 2];

/// Sizes saturate, and a runtime array's are the greatest.
#[derive(Default)]
pub struct Shape {
    pub scalars: u64,
    /// With each scalar aligned to its own size.
    pub bytes: u64,
    alignment: u64,
    /// Where each member of a struct starts.
    pub members: Vec<Start>,
    /// Whether it is or holds a cooperative matrix.
    pub has_matrices: bool,
}

#[derive(Clone, Copy)]
pub struct Start {
    pub scalar: u64,
    pub byte: u64,
}

pub struct Shapes<'a> {
    program: &'a Program,
    lanes: u32,
    shapes: FxHashMap<Id, Rc<Shape>>,
    scalar_types: FxHashMap<Id, Rc<[Type]>>,
    /// The length of all of `scalar_types`.
    listed: u64,
}

pub fn scalar_type(scalar: Scalar) -> Type {
    match scalar {
        Scalar::Bool => Type::Bool,
        Scalar::Float { bits: 16 } => Type::F16,
        Scalar::Float { bits: 32 } => Type::F32,
        Scalar::Float { .. } => Type::F64,
        Scalar::Signed { bits } | Scalar::Unsigned { bits } => match bits {
            8 => Type::I8,
            16 => Type::I16,
            32 => Type::I32,
            _ => Type::I64,
        },
    }
}

/// The type that holds a `ty` in memory.
pub fn stored(ty: Type) -> Type {
    if ty == Type::Bool { Type::I32 } else { ty }
}

impl<'a> Shapes<'a> {
    pub fn new(program: &'a Program, lanes: u32) -> Self {
        Self { program, lanes, shapes: FxHashMap::default(), scalar_types: FxHashMap::default(), listed: 0 }
    }

    /// How many parts of a composite one invocation has.
    pub fn parts(&self, ty: &Declared) -> Option<u64> {
        match ty {
            Declared::CooperativeMatrix(matrix) => Some((matrix.rows * matrix.columns).div_ceil(self.lanes).into()),
            _ => ty.parts(),
        }
    }

    pub fn get(&mut self, id: Id) -> Result<Rc<Shape>> {
        if let Some(shape) = self.shapes.get(&id) {
            return Ok(shape.clone());
        }
        let ty = self.program.ty(id)?;
        let flat = |scalars, size| Shape { scalars, bytes: scalars * size, alignment: size, ..Shape::default() };
        let shape = Rc::new(match ty {
            Declared::Void => flat(0, 1),
            Declared::Image(_) | Declared::Sampler => flat(1, 4),
            Declared::SampledImage(_) => flat(2, 4),
            Declared::Scalar(scalar) => flat(1, stored(scalar_type(*scalar)).bytes().into()),
            Declared::Pointer { .. } => flat(if ty.is_address() { 1 } else { 2 }, 8),
            Declared::Struct(members) => self.record(members)?,
            Declared::Vector { element, .. }
            | Declared::Matrix { column: element, .. }
            | Declared::CooperativeMatrix(CooperativeMatrix { component: element, .. })
            | Declared::Array { element, .. } => {
                let (element, len) = (self.get(*element)?, self.parts(ty).unwrap_or(u64::MAX));
                Shape {
                    scalars: element.scalars.saturating_mul(len),
                    bytes: element.bytes.saturating_mul(len),
                    has_matrices: element.has_matrices || matches!(ty, Declared::CooperativeMatrix(_)),
                    ..flat(0, element.alignment)
                }
            }
            Declared::Function => return Err(invalid(format!("the function type %{id} is used for a value"))),
        });
        self.shapes.insert(id, shape.clone());
        Ok(shape)
    }

    fn record(&mut self, members: &[Id]) -> Result<Shape> {
        let align = |bytes: u64, alignment| bytes.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
        let mut shape = Shape { alignment: 1, ..Shape::default() };
        for &member in members {
            let member = self.get(member)?;
            let start = Start { scalar: shape.scalars, byte: align(shape.bytes, member.alignment) };
            shape.members.push(start);
            shape.scalars = start.scalar.saturating_add(member.scalars);
            shape.bytes = start.byte.saturating_add(member.bytes);
            shape.alignment = shape.alignment.max(member.alignment);
            shape.has_matrices |= member.has_matrices;
        }
        shape.bytes = align(shape.bytes, shape.alignment);
        Ok(shape)
    }

    /// The type of each scalar in a value of this type.
    pub fn scalar_types(&mut self, id: Id) -> Result<Rc<[Type]>> {
        if let Some(types) = self.scalar_types.get(&id) {
            return Ok(types.clone());
        }
        let count = self.get(id)?.scalars;
        self.listed = self.listed.saturating_add(count);
        if self.listed > 4 * MAX_OPERATIONS as u64 {
            return Err(Error::TooLarge);
        }
        let mut types = Vec::new();
        match self.program.ty(id)? {
            Declared::Scalar(scalar) => types.push(scalar_type(*scalar)),
            address if address.is_address() => types.push(Type::I64),
            Declared::Pointer { .. } => types.extend(POINTER),
            Declared::Image(_) | Declared::Sampler | Declared::SampledImage(_) => {
                types.resize(count as usize, Type::I32)
            }
            Declared::Struct(members) => {
                for &member in members {
                    types.extend_from_slice(&self.scalar_types(member)?);
                }
            }
            other => {
                if let Some(element) = other.part(0) {
                    types.extend(self.scalar_types(element)?.iter().cycle().take(count as usize));
                }
            }
        }
        let types: Rc<[Type]> = types.into();
        self.scalar_types.insert(id, types.clone());
        Ok(types)
    }
}
