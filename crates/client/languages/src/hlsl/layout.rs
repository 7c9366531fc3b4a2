//! Lays buffers out as dxc does for Vulkan: by std140 or std430, but with a vector aligned only as its components are,
//! unless it would then cross a multiple of 16 bytes.

use std::collections::HashMap;

use gpufs_spirv::edit::Editor;
use gpufs_spirv::{Id, Target};
use spirv::{Decoration, Op, StorageClass};

use super::declarations::{Declarations, Offset, Type};
use super::slots::buffers;

/// The bytes of a constant register.
const ROW: u64 = 16;

/// The error is a cause, which names the buffer. Variables must have their names from the source.
pub fn correct(module: &mut Editor, declarations: &Declarations) -> Result<(), String> {
    let mut planner = Planner { module, plan: HashMap::new(), structs: HashMap::new(), least_alignment: 1 };
    for (variable, block) in buffers(module) {
        let name = module.name(variable);
        let declared = declarations.resource(name).map(|resource| resource.ty.clone()).unwrap_or_default();
        let is_uniform = module.global(variable).1[2] == StorageClass::Uniform as u32;
        if !is_settled(module, block, &declared, is_uniform) {
            planner.least_alignment = if is_uniform { ROW } else { 1 };
            planner.structure(block, &declared).map_err(|cause| format!("in {name}, {cause}"))?;
        }
    }
    for ((target, decoration), value) in planner.plan {
        if decoration == Decoration::ColMajor {
            let order = [Decoration::RowMajor, Decoration::ColMajor];
            module.annotations.remove(target, order[1 - value as usize]);
            module.annotations.set(target, order[value as usize], None);
        } else {
            module.annotations.set(target, decoration, Some(value));
        }
    }
    Ok(())
}

/// The distance between the elements of a structured buffer, whose variable or pointer has this type.
pub fn stride(module: &Editor, pointer: Id) -> Option<u32> {
    module.annotations.find((module.part(module.part(pointer, 0)?, 0)?, None), Decoration::ArrayStride)
}

/// Whether there is nothing to decide: the buffer is a plain array, or Slang was asked for another layout by name.
fn is_settled(module: &Editor, block: Id, declared: &Type, is_uniform: bool) -> bool {
    let array = module.part(block, 0).filter(|&member| module.global(member).0 == Op::TypeRuntimeArray);
    let content = array.map_or(block, |array| module.element(array));
    match module.global(content).0 {
        Op::TypeStruct => {
            let others = ["_natural", "_scalar", if is_uniform { "_std430" } else { "_std140" }];
            others.iter().any(|ending| module.name(content).ends_with(ending))
        }
        Op::TypeMatrix => declared.row_major.is_none(),
        _ => true,
    }
}

#[derive(Clone, Copy)]
struct Extent {
    alignment: u64,
    size: u64,
}

struct Planner<'a> {
    module: &'a Editor,
    /// The operand of each decoration. That of `ColMajor` says whether it holds.
    plan: HashMap<(Target, Decoration), u32>,
    structs: HashMap<(Id, u64), Extent>,
    /// Of arrays, matrices and structs: all that tells std140 from std430.
    least_alignment: u64,
}

impl Planner<'_> {
    fn structure(&mut self, id: Id, declared: &Type) -> Result<Extent, String> {
        if let Some(&extent) = self.structs.get(&(id, self.least_alignment)) {
            return Ok(extent);
        }
        let module = self.module;
        let mut members = Vec::new();
        for (index, &ty) in (0..).zip(&module.global(id).1[1..]) {
            let target = (id, Some(index));
            let name = module.annotations.member_name(id, index);
            let member = declared.members.iter().find(|member| member.name == name);
            let unknown = Type::default();
            let is_data = module.global(ty).0 == Op::TypeRuntimeArray;
            let declared = member.map_or(if is_data { declared } else { &unknown }, |member| &member.ty);
            let extent = self.extent(ty, target, declared).map_err(|cause| match is_data {
                true => cause,
                false => format!("{name}: {cause}"),
            })?;
            members.push((target, name, ty, extent, member.and_then(|member| member.offset)));
        }
        // slangc reorders the globals of namespaces. A struct that we know only in part keeps its order.
        let position = |name: &str| declared.members.iter().position(|member| member.name == name);
        if members.iter().all(|member| position(member.1).is_some()) {
            members.sort_by_key(|member| position(member.1));
        }
        members.sort_by_key(|member| match member.4 {
            Some(Offset::Register(offset)) => offset,
            _ => u64::MAX,
        });
        let mut taken: Vec<(u64, u64, &str)> = Vec::new();
        for &(target, name, ty, extent, offset) in &members {
            let start = match offset {
                Some(Offset::Bytes(start) | Offset::Register(start)) if self.align(start, ty, extent) == start => start,
                Some(Offset::Unknown) => return Err(format!("the offset of {name} is not a literal")),
                Some(_) => return Err(format!("the offset of {name} does not suit its type")),
                None => self.align(taken.last().map_or(0, |last| last.1), ty, extent),
            };
            self.set(target, Decoration::Offset, start)?;
            taken.push((start, start + extent.size, name));
        }
        taken.sort();
        if let Some(pair) = taken.windows(2).find(|pair| pair[0].1 > pair[1].0) {
            return Err(format!("{} and {} overlap", pair[0].2, pair[1].2));
        }
        let alignment = members.iter().map(|member| member.3.alignment).fold(self.least_alignment, u64::max);
        let extent = Extent { alignment, size: taken.last().map_or(0, |last| last.1).next_multiple_of(alignment) };
        self.structs.insert((id, self.least_alignment), extent);
        Ok(extent)
    }

    /// The first offset from `start` on at which a member may lie.
    fn align(&self, start: u64, ty: Id, extent: Extent) -> u64 {
        let (Op::TypeVector, &[_, _, count]) = self.module.global(ty) else {
            return start.next_multiple_of(extent.alignment);
        };
        let component = extent.size / u64::from(count);
        let start = start.next_multiple_of(if component <= 4 { component } else { extent.alignment });
        if start % ROW + extent.size > ROW { start.next_multiple_of(ROW) } else { start }
    }

    /// A matrix is laid out by the decorations of `owner`, the struct member that holds it.
    fn extent(&mut self, ty: Id, owner: Target, declared: &Type) -> Result<Extent, String> {
        let module = self.module;
        let component = module.scalar(ty).1.get(1).map_or(0, |&bits| u64::from(bits) / 8);
        let vector_alignment = |count: u32| component * u64::from(count.next_power_of_two());
        Ok(match module.global(ty) {
            (Op::TypeInt | Op::TypeFloat, _) => Extent { alignment: component, size: component },
            (Op::TypePointer, _) => Extent { alignment: 8, size: 8 },
            (Op::TypeVector, &[_, _, count]) => {
                Extent { alignment: vector_alignment(count), size: component * u64::from(count) }
            }
            (Op::TypeMatrix, _) if module.scalar(ty).0 != Op::TypeFloat => {
                return Err("glslang cannot put a matrix of integers in a buffer".into());
            }
            // HLSL's rows are SPIR-V's columns.
            (Op::TypeMatrix, &[_, row, rows]) => {
                let columns = module.global(row).1[2];
                let row_major =
                    declared.row_major.unwrap_or(module.annotations.find(owner, Decoration::ColMajor).is_some());
                let (count, length) = if row_major { (rows, columns) } else { (columns, rows) };
                let stride = vector_alignment(length).max(self.least_alignment);
                self.set(owner, Decoration::ColMajor, row_major.into())?;
                self.set(owner, Decoration::MatrixStride, stride)?;
                Extent { alignment: stride, size: stride * u64::from(count) }
            }
            (Op::TypeArray | Op::TypeRuntimeArray, &[_, element, ref length @ ..]) => {
                let element = self.extent(element, owner, declared)?;
                let alignment = element.alignment.max(self.least_alignment);
                let stride = element.size.next_multiple_of(alignment);
                self.set((ty, None), Decoration::ArrayStride, stride)?;
                let length = match length.first().map(|&length| module.global(length)) {
                    Some((Op::Constant | Op::SpecConstant, [_, _, length, ..])) => u64::from(*length),
                    Some(_) => return Err("its length is worked out from a specialization constant".into()),
                    None => 1,
                };
                Extent { alignment, size: stride * length }
            }
            // Older releases of slangc keep a matrix in a struct of their own.
            (Op::TypeStruct, _) if declared.row_major == Some(true) && module.name(ty).contains("_ColMajor") => {
                return Err("this slangc does not make it row_major".into());
            }
            (Op::TypeStruct, _) => self.structure(ty, declared)?,
            _ => return Err("its type cannot be in a buffer".into()),
        })
    }

    fn set(&mut self, target: Target, decoration: Decoration, value: u64) -> Result<(), String> {
        let value = u32::try_from(value).map_err(|_| "it is larger than 4 GiB")?;
        match self.plan.insert((target, decoration), value) {
            Some(other) if other != value => {
                Err("the compiler gave it one type with another, whose layout differs".into())
            }
            _ => Ok(()),
        }
    }
}
