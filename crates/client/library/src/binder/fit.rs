//! Whether an array holds a shader's type, and how its numbers get from one layout to the other.

use gpufs_spirv::{Layout, Scalar};

use crate::binder::records::{Pairing, Run};
use crate::binder::{Dtype, Elements, Parameter, product};

/// How an array in C order goes into a slot.
#[derive(Clone, Debug)]
pub struct Fit {
    /// How the shader's elements are arranged, or `None` if the type is no array.
    pub shape: Option<Vec<u64>>,
    /// Where it ends in the slot.
    pub size: u64,
    pub array_size: u64,
    /// The strides with which an array of this shape would lie as the shader wants it, as a view of a padded one does.
    pub strides: Option<Vec<u64>>,
    segments: Vec<Segment>,
}

/// Items that are all paired alike. Each pair of numbers is for the array, and then for the slot.
#[derive(Clone, Debug)]
struct Segment {
    count: u64,
    starts: [u64; 2],
    strides: [u64; 2],
    pairing: Pairing,
}

/// Each says what the parameter takes.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum Misfit {
    #[error("{}", Dtype::number(*.0))]
    Scalar(Scalar),
    Shape(String),
    Fields(String),
    /// There are members before the array.
    Header(String),
    /// This one is a whole sentence.
    Texture(String),
}

/// How the elements are arranged, how one is paired, and its bytes in the array.
type Items = (Vec<u64>, Pairing, u64);

impl Fit {
    pub fn new(parameter: &Parameter, dtype: &Dtype, shape: &[u64]) -> Result<Self, Misfit> {
        let (elements, (inner, dtype)) = (&parameter.elements, dtype.split());
        let shape = &[shape, inner].concat();
        let array_size = product(shape).and_then(|items| items.checked_mul(dtype.size())).ok_or_else(too_large)?;
        let (mut segments, mut start) = (Vec::new(), 0);
        let (arrangement, pairing, item_size) = match dtype {
            Dtype::Raw => return Self::raw(parameter, array_size),
            _ if elements.header.is_empty() => items(parameter, dtype, shape)?,
            _ => {
                let (header, tail);
                (header, start, tail) = after_header(parameter, dtype, shape)?;
                segments.push(Segment { count: 1, starts: [0, 0], strides: [0, 0], pairing: header });
                tail
            }
        };
        let count = product(&arrangement).ok_or_else(too_large)?;
        if let Some(len) = elements.len.filter(|&len| count != len && !(elements.is_open() && count > 0)) {
            return Err(Misfit::Shape(format!("{len} element{}, not {count}", if len == 1 { "" } else { "s" })));
        }
        segments.push(Segment {
            count,
            starts: [start, elements.offset],
            strides: [item_size, elements.stride],
            pairing,
        });
        Ok(Self {
            size: elements.size_of(&[count]).ok_or_else(too_large)?,
            strides: strides(elements, dtype, shape, &arrangement),
            shape: elements.is_array.then_some(arrangement),
            array_size,
            segments,
        })
    }

    /// Bytes are taken as they are. A last number that they end within is filled up with zeroes.
    fn raw(parameter: &Parameter, len: u64) -> Result<Self, Misfit> {
        let Parameter { layout, reads, role, is_whole, .. } = parameter;
        let least = if *is_whole && role.is_parameters() { reads.end(layout) } else { layout.size() };
        let elements = parameter.elements.unbounded();
        if len < least {
            return Err(Misfit::Shape(format!("at least {least} bytes, not {len}")));
        }
        let mut size = parameter.offset.checked_add(len).ok_or_else(too_large)?;
        if parameter.elements.len.is_none() && size > elements.start_of(elements.count(size)) {
            let Elements { element, stride, offset, .. } = &elements;
            if element.scalar_count() > 1 {
                let after = if *offset == 0 { String::new() } else { format!(", after {offset} of header") };
                return Err(Misfit::Shape(format!("{stride} bytes for each {element}{after}, not {len} in all")));
            }
            size = elements.start_of(elements.count(size) + 1);
        }
        let mut pairing = Pairing::default();
        pairing.add((0, 0), len, false);
        let segments = vec![Segment { count: 1, starts: [0, parameter.offset], strides: [0, 0], pairing }];
        let counted = if parameter.elements.is_open() { &elements } else { &parameter.elements };
        let shape = elements.is_array.then(|| vec![counted.count(size)]);
        Ok(Self { shape, size, array_size: len, strides: None, segments })
    }

    /// Whether the array's bytes are the slot's.
    pub fn is_identity(&self) -> bool {
        let is_alike = |Segment { count, starts, strides, pairing }: &Segment| {
            let is_same = |run: &Run| !run.is_swapped && starts[0] + run.in_array == starts[1] + run.in_buffer;
            (*count <= 1 || strides[0] == strides[1]) && !pairing.omits_members && pairing.runs.iter().all(is_same)
        };
        self.size == self.array_size && self.segments.iter().all(is_alike)
    }

    /// The array's fields that the shader has no member for.
    pub fn spare_fields(&self) -> impl Iterator<Item = &String> {
        self.segments.iter().flat_map(|segment| &segment.pairing.spare_fields)
    }

    /// # Panics
    /// If either is shorter than its size here. So does `unpack`.
    pub fn pack(&self, array: &[u8], buffer: &mut [u8]) {
        self.for_each_run(|run| copy(array, run.in_array, buffer, run.in_buffer, run));
    }

    pub fn unpack(&self, buffer: &[u8], array: &mut [u8]) {
        self.for_each_run(|run| copy(buffer, run.in_buffer, array, run.in_array, run));
    }

    fn for_each_run(&self, mut visit: impl FnMut(Run)) {
        for Segment { count, starts, strides, pairing } in self.segments.iter().filter(|segment| segment.count > 0) {
            let (count, runs) = match pairing.runs[..] {
                [] => continue,
                [only] if !only.is_swapped && *strides == [only.len; 2] => {
                    (1, &[Run { len: only.len * count, ..only }][..])
                }
                ref runs => (*count, runs),
            };
            for index in 0..count {
                let [in_array, in_buffer] = [0, 1].map(|side| starts[side] + index * strides[side]);
                for run in runs {
                    visit(Run { in_array: in_array + run.in_array, in_buffer: in_buffer + run.in_buffer, ..*run });
                }
            }
        }
    }
}

fn copy(source: &[u8], from: u64, target: &mut [u8], to: u64, run: Run) {
    let target = &mut target[to as usize..][..run.len as usize];
    target.copy_from_slice(&source[from as usize..][..run.len as usize]);
    if run.is_swapped {
        target.reverse();
    }
}

fn items(parameter: &Parameter, dtype: &Dtype, shape: &[u64]) -> Result<Items, Misfit> {
    let (Elements { element, stride, .. }, mut pairing) = (&parameter.elements, Pairing::new(parameter));
    let (scalar, is_swapped) = match *dtype {
        Dtype::Number { scalar, is_big_endian } => (scalar, is_big_endian),
        Dtype::Record { .. } => {
            pairing.pair(element, &parameter.element_reads(), dtype, (0, 0), "")?;
            return Ok((shape.into(), pairing, dtype.size()));
        }
        _ => return Err(Misfit::of_type(element)),
    };
    let as_it_lies = |arrangement: &[u64], mut pairing: Pairing| {
        pairing.add((0, 0), *stride, false);
        Ok((arrangement.into(), pairing, *stride))
    };
    // Pixels.
    if let (Scalar::Unsigned { bits: 8 }, [arrangement @ .., 4]) = (scalar, shape)
        && (element, *stride) == (&Layout::Scalar(Scalar::Unsigned { bits: 32 }), 4)
    {
        return as_it_lies(arrangement, pairing);
    }
    if element.only_scalar().map(Dtype::number) != Some(Dtype::number(scalar)) {
        return Err(Misfit::of_type(element));
    }
    let (each, with_padding) = (element.scalar_count().max(1), stride / scalar.size());
    let arrangement = match (without_last(shape, each), shape, without_last(shape, with_padding)) {
        (Some(arrangement), ..) => arrangement.into(),
        (_, &[flat], _) if flat % each == 0 => vec![flat / each],
        (.., Some(arrangement)) if !is_swapped => return as_it_lies(arrangement, pairing),
        _ => {
            let packed = Dtype::packed(element);
            let sides = if element.holds_struct() { &[each] } else { packed.split().0 };
            let sides = Vec::from_iter(sides.iter().map(u64::to_string)).join(", ");
            let padding = format!(", or {with_padding} with its padding, as its stride is {stride} bytes");
            let padding = if with_padding == each { "" } else { &padding };
            return Err(Misfit::Shape(format!(
                "{each} numbers for each {element}, as in the shape (..., {sides}){padding}"
            )));
        }
    };
    pairing.add_packed(element, (0, 0), is_swapped);
    Ok((arrangement, pairing, each * scalar.size()))
}

/// How the header is paired, where the elements start in the array, and those.
fn after_header(parameter: &Parameter, dtype: &Dtype, shape: &[u64]) -> Result<(Pairing, u64, Items), Misfit> {
    let (elements, mut pairing) = (&parameter.elements, Pairing::new(parameter));
    let (numbers, each) = (elements.numbers_in_header(), elements.element.scalar_count().max(1));
    if let Dtype::Record { fields, .. } = dtype
        && product(shape) == Some(1)
        && let Some(tail) = fields.iter().find(|field| field.name == elements.name)
        && let (shape @ [_, ..], item) = tail.dtype.split()
    {
        let others = Vec::from_iter(fields.iter().filter(|field| field.name != tail.name).cloned());
        pairing.pair_fields(&elements.header, &parameter.reads, &others, (0, 0), "")?;
        return Ok((pairing, tail.offset, items(parameter, item, shape)?));
    }
    match (dtype, shape) {
        (&Dtype::Number { scalar, is_big_endian }, &[flat])
            if elements.only_scalar().map(Dtype::number) == Some(Dtype::number(scalar))
                && flat.checked_sub(numbers).is_some_and(|rest| rest % each == 0) =>
        {
            pairing.add_packed(&Layout::Struct(elements.header.clone()), (0, 0), is_big_endian);
            Ok((pairing, numbers * scalar.size(), items(parameter, dtype, &[flat - numbers])?))
        }
        _ => {
            let names = elements.header.iter().enumerate().map(|(position, member)| member.label(position));
            let names = Vec::from_iter(names.chain([elements.name.as_str().into()])).join(", ");
            let flat = elements.only_scalar().map(|scalar| Dtype::number(scalar).to_string());
            let flat = flat.map(|dtype| format!(", or a flat {dtype} array of all its numbers")).unwrap_or_default();
            Err(Misfit::Header(format!("its members by name ({names}){flat}")))
        }
    }
}

/// The shape less the last dimensions, if those hold just so many numbers.
fn without_last(shape: &[u64], numbers: u64) -> Option<&[u64]> {
    (0..=shape.len()).rev().find(|&at| product(&shape[at..]) == Some(numbers)).map(|at| &shape[..at])
}

fn strides(elements: &Elements, dtype: &Dtype, shape: &[u64], arrangement: &[u64]) -> Option<Vec<u64>> {
    let (mut layout, mut strides) = (elements.element.clone(), Vec::new());
    let whole = Dtype::array(arrangement, Dtype::packed(&layout));
    if layout.holds_struct() || elements.offset > 0 || whole != Dtype::array(shape, dtype.clone()) {
        return None;
    }
    strides
        .extend((1..=arrangement.len()).filter_map(|axis| product(&arrangement[axis..])?.checked_mul(elements.stride)));
    while let Some(parts) = layout.parts() {
        strides.push(parts.stride);
        layout = parts.layout.into_owned();
    }
    Some(strides)
}

fn too_large() -> Misfit {
    Misfit::Shape("no more bytes than a buffer can hold".into())
}

impl Misfit {
    pub(crate) fn of_type(layout: &Layout) -> Self {
        match (layout.only_scalar(), Dtype::packed(layout)) {
            (Some(scalar), _) => Self::Scalar(scalar),
            (None, Dtype::Record { fields, .. }) => {
                let fields = Vec::from_iter(fields.iter().map(ToString::to_string));
                Self::Fields(format!("records with the fields {}", fields.join(", ")))
            }
            (None, other) => Self::Fields(format!("records with one field, of {other}")),
        }
    }
}
