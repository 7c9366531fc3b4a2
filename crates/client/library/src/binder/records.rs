//! Pairs the numbers of an array's item with those of a shader's element: the fields of a record by their names.

use gpufs_spirv::{Layout, Member};

use crate::binder::reads::{ANY, Reads};
use crate::binder::{Dtype, Field, Misfit, Parameter};

/// Bytes that lie together both in the array's item and in the shader's element.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub in_array: u64,
    pub in_buffer: u64,
    pub len: u64,
    /// Whether it is one number, whose bytes the array has in reverse.
    pub is_swapped: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pairing {
    pub runs: Vec<Run>,
    /// Whether the records lack a member, which is padding or is never read.
    pub omits_members: bool,
    /// Push constants and uniforms need just what is read. Data needs all but padding, which a copy of a struct reads.
    is_parameters: bool,
    /// The fields that the shader has no member for.
    pub spare_fields: Vec<String>,
}

/// Where a part starts in the array's item and in the shader's element.
type Offsets = (u64, u64);

impl Pairing {
    pub fn new(parameter: &Parameter) -> Self {
        Self { is_parameters: parameter.role.is_parameters(), ..Self::default() }
    }

    pub fn add(&mut self, (in_array, in_buffer): Offsets, len: u64, is_swapped: bool) {
        match self.runs.last_mut() {
            Some(last)
                if !is_swapped
                    && !last.is_swapped
                    && (last.in_array + last.len, last.in_buffer + last.len) == (in_array, in_buffer) =>
            {
                last.len += len;
            }
            _ => self.runs.push(Run { in_array, in_buffer, len, is_swapped }),
        }
    }

    /// The array has the layout's numbers in order, with no padding.
    pub fn add_packed(&mut self, layout: &Layout, (mut in_array, in_buffer): Offsets, is_swapped: bool) {
        layout.for_each_scalar(in_buffer, &mut |in_buffer, scalar| {
            self.add((in_array, in_buffer), scalar.size(), is_swapped);
            in_array += scalar.size();
        });
    }

    /// `path` names the part in a refusal.
    pub fn pair(
        &mut self,
        layout: &Layout,
        reads: &Reads,
        dtype: &Dtype,
        at: Offsets,
        path: &str,
    ) -> Result<(), Misfit> {
        let (wanted, (shape, item)) = (Dtype::packed(layout), dtype.split());
        let components = named_components(layout, dtype);
        match (layout, dtype) {
            _ if *dtype == Dtype::padded(layout, dtype.size()) => self.add(at, layout.size(), false),
            (Layout::Struct(members), Dtype::Record { fields, .. }) => {
                self.pair_fields(members, reads, fields, at, path)?
            }
            (_, Dtype::Record { fields, .. }) if !components.is_empty() => {
                self.pair_fields(&components, reads, fields, at, path)?;
            }
            // With one field, there is nothing to mix up.
            (_, Dtype::Record { fields, .. }) if fields.len() == 1 => {
                self.pair(layout, reads, &fields[0].dtype, (at.0 + fields[0].offset, at.1), path)?;
            }
            (Layout::Array { element, len, stride }, _) if element.holds_struct() && shape.first() == len.as_ref() => {
                let (item, reads) = (Dtype::array(&shape[1.min(shape.len())..], item.clone()), reads.part(ANY));
                (0..len.unwrap_or(0)).try_for_each(|index| {
                    self.pair(element, &reads, &item, (at.0 + index * item.size(), at.1 + index * stride), path)
                })?;
            }
            _ => match *item {
                Dtype::Number { scalar, is_big_endian } if Dtype::array(shape, Dtype::number(scalar)) == wanted => {
                    self.add_packed(layout, at, is_big_endian);
                }
                _ if path.is_empty() => return Err(Misfit::of_type(layout)),
                _ => {
                    return Err(Misfit::Fields(format!(
                        "records with the field {path}: {wanted}, not {path}: {dtype}"
                    )));
                }
            },
        }
        Ok(())
    }

    pub fn pair_fields(
        &mut self,
        members: &[Member],
        reads: &Reads,
        fields: &[Field],
        at: Offsets,
        path: &str,
    ) -> Result<(), Misfit> {
        let within = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let by_position = members.iter().all(|member| member.name.is_empty()) && members.len() == fields.len();
        let mut spare = Vec::from_iter(fields.iter().map(|field| field.name.as_str()));
        for (position, member) in members.iter().enumerate() {
            let (name, reads) = (member.label(position), reads.part(position as u32));
            let named = fields.iter().find(|field| field.name == name);
            let may_lack = match self.is_parameters {
                true => reads.is_empty(),
                false => is_padding(&name) || name.starts_with('_') && reads.is_empty(),
            };
            match named.or(fields.get(position).filter(|_| by_position)) {
                Some(field) => {
                    let at = (at.0 + field.offset, at.1 + member.offset);
                    self.pair(&member.layout, &reads, &field.dtype, at, &within(&name))?;
                    spare.retain(|name| *name != field.name);
                }
                None if may_lack => self.omits_members = true,
                None => {
                    let (name, wanted) = (within(&name), Dtype::packed(&member.layout));
                    return Err(Misfit::Fields(format!("records with the field {name}: {wanted}")));
                }
            }
        }
        for name in spare.into_iter().map(within) {
            if !self.spare_fields.contains(&name) {
                self.spare_fields.push(name);
            }
        }
        Ok(())
    }
}

/// A vector as a struct, if the record has a field for each of its components: `x` and `y`, or `r` and `g`.
fn named_components(layout: &Layout, dtype: &Dtype) -> Vec<Member> {
    let (&Layout::Vector { scalar, len }, Dtype::Record { fields, .. }) = (layout, dtype) else { return Vec::new() };
    let component = |(index, name): (u64, char)| Member {
        name: name.into(),
        offset: index * scalar.size(),
        layout: Layout::Scalar(scalar),
    };
    let mut choices =
        ["xyzw", "rgba"].into_iter().map(|letters| Vec::from_iter((0..len.into()).zip(letters.chars()).map(component)));
    let is_field = |member: &Member| fields.iter().any(|field| field.name == member.name);
    choices.find(|members| members.iter().all(is_field)).unwrap_or_default()
}

/// Whether a member's name is like `_pad0`, `padding` or `_unused`.
pub fn is_padding(name: &str) -> bool {
    matches!(name.trim_matches(|c: char| c == '_' || c.is_ascii_digit()), "pad" | "padding" | "unused")
}
