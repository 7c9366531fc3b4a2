//! NumPy's `.npy` files. They hold the shader's numbers in its order, with none of its padding.

use gpufs_spirv::{Layout, Scalar};
use npyz::{DType, Endianness, Field, NpyHeader, Order, TypeChar, TypeStr};

use super::{Data, Extent};
use crate::run::elements::{Elements, member_name, only_scalar, product, zeroed};
use crate::run::failure::{Failure, Result, counted};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

/// One number in an item of the file.
struct Number {
    offset: usize,
    scalar: Scalar,
    big_endian: bool,
}

pub fn decode(file: &[u8], elements: &Elements) -> Result<Data> {
    let mut body = file;
    let header = NpyHeader::from_reader(&mut body).map_err(|error| match error.kind() {
        std::io::ErrorKind::UnexpectedEof => Failure::other("it is cut off in its header"),
        _ if !file.starts_with(MAGIC) => Failure::other("it is not a .npy file; raw bytes need another extension"),
        _ => Failure::other(format!("its header is not valid: {error}")),
    })?;
    let (dtype, shape) = (header.dtype(), header.shape());
    let (numbers, extent) = match &dtype {
        DType::Plain(ty) => (vec![plain_number(ty, elements)?], extent(shape, elements)?),
        _ => (record_numbers(&dtype, elements)?, Extent::grid(shape.into(), elements)?),
    };
    let item_size = dtype.num_bytes().unwrap_or(usize::MAX);
    let needed = product(shape).and_then(|items| items.checked_mul(item_size as u64)).unwrap_or(u64::MAX);
    if needed > body.len() as u64 {
        let shape = tuple(shape);
        return Err(Failure::other(format!(
            "it is cut off: the shape {shape} needs {needed} bytes, and it has {}",
            body.len()
        )));
    }
    let mut bytes = zeroed(extent.size)?;
    let items = item_order(shape, header.order()).map(|index| &body[index * item_size..]);
    let mut source =
        items.flat_map(|item| numbers.iter().map(move |number| (&item[number.offset..], number.big_endian)));
    // A longer array than the shader declares is kept whole, as a longer raw file is.
    elements.unbounded().for_each_number(extent.size, |offset, scalar| {
        let Some((from, big_endian)) = source.next() else { return };
        let to = &mut bytes[offset..][..scalar.size() as usize];
        to.copy_from_slice(&from[..to.len()]);
        if big_endian {
            to.reverse();
        }
    });
    Ok(Data { bytes, extent })
}

/// The file's index of each item, in C's order.
fn item_order(shape: &[u64], order: Order) -> impl Iterator<Item = usize> {
    (0..product(shape).unwrap_or(0)).map(move |index| match order {
        Order::C => index as usize,
        Order::Fortran => {
            shape.iter().rev().fold((index, 0), |(rest, at), side| (rest / side, at * side + rest % side)).1 as usize
        }
    })
}

fn plain_number(ty: &TypeStr, elements: &Elements) -> Result<Number> {
    let Some(wanted) = elements.only_scalar() else { return Err(wrong_fields(elements)) };
    number(ty, 0).filter(|number| number.scalar == stored(wanted)).ok_or_else(|| {
        let given = number(ty, 0).map_or_else(|| format!("'{ty}'"), |number| numpy_name(number.scalar));
        Failure::usage(format!(
            "it holds {given}, and the shader's numbers are {wanted}; convert it with .astype(np.{}), \
             or save it with .tofile() to pass its bytes as they are",
            numpy_name(wanted)
        ))
    })
}

fn record_numbers(dtype: &DType, elements: &Elements) -> Result<Vec<Number>> {
    let (mut numbers, mut wanted) = (Vec::new(), Vec::new());
    let count = elements.element.scalar_count();
    let complete = dtype.num_bytes().and_then(|_| flatten(dtype, 0, count, &mut numbers)).is_some();
    if complete && elements.header.is_empty() && numbers.len() as u64 == count {
        elements.element.for_each_scalar(0, &mut |_, scalar| wanted.push(stored(scalar)));
        if numbers.iter().map(|number| number.scalar).eq(wanted) {
            return Ok(numbers);
        }
    }
    Err(wrong_fields(elements))
}

/// `None` if `dtype` holds more than `limit` numbers, or anything but numbers and padding.
fn flatten(dtype: &DType, mut offset: usize, limit: u64, numbers: &mut Vec<Number>) -> Option<()> {
    match dtype {
        DType::Plain(ty) if ty.type_char() == TypeChar::RawData => {}
        DType::Plain(ty) => numbers.push(number(ty, offset)?),
        DType::Array(len, _) if *len > limit => return None,
        DType::Array(len, inner) => {
            let size = inner.num_bytes()?;
            (0..*len as usize).try_for_each(|index| flatten(inner, offset + index * size, limit, numbers))?;
        }
        DType::Record(fields) => {
            for field in fields {
                flatten(&field.dtype, offset, limit, numbers)?;
                offset += field.dtype.num_bytes()?;
            }
        }
    }
    (numbers.len() as u64 <= limit).then_some(())
}

fn number(ty: &TypeStr, offset: usize) -> Option<Number> {
    let bits = ty.size_field().checked_mul(8)?.try_into().ok()?;
    let scalar = match ty.type_char() {
        TypeChar::Int => Scalar::Signed { bits },
        TypeChar::Uint => Scalar::Unsigned { bits },
        TypeChar::Float => Scalar::Float { bits },
        _ => return None,
    };
    Some(Number { offset, scalar, big_endian: ty.endianness() == Endianness::Big })
}

fn wrong_fields(elements: &Elements) -> Failure {
    match item_type(elements) {
        Ok(dtype) => Failure::usage(format!("its dtype does not match the shader's, which is {}", dtype.descr())),
        Err(failure) => failure,
    }
}

/// What a buffer holds when its file has this shape.
pub fn extent(shape: &[u64], elements: &Elements) -> Result<Extent> {
    if elements.only_scalar().is_none() {
        return Extent::grid(shape.into(), elements);
    }
    let (each, header) = (elements.element.scalar_count().max(1), elements.numbers_in_header());
    let misfit = || {
        let before =
            if header == 0 { String::new() } else { format!(", after {} of header", counted(header, "number")) };
        let (shape, element, each) = (tuple(shape), &elements.element, counted(each, "number"));
        Failure::usage(format!("the shape {shape} does not fit the shader, where each {element} is {each}{before}"))
    };
    let numbers = product(shape).and_then(|numbers| numbers.checked_sub(header)).ok_or_else(misfit)?;
    let split = (0..=shape.len()).rev().find(|&at| header == 0 && product(&shape[at..]) == Some(each));
    // Rows of four for elements of three and a gap would otherwise be read out of step.
    let padded = elements.only_scalar().is_some_and(|scalar| scalar.size().saturating_mul(each) != elements.stride);
    if numbers % each != 0 || (padded && shape.len() > 1 && split.is_none()) || (!elements.is_array && numbers != each)
    {
        return Err(misfit());
    }
    let grid = split.map(|at| shape[..at].into());
    Ok(Extent { size: elements.size_of(&[numbers / each])?, grid, shape: Some(shape.into()) })
}

pub fn encode(bytes: &[u8], extent: &Extent, elements: &Elements) -> Result<Vec<u8>> {
    let mut file = header(extent, elements)?;
    file.reserve(bytes.len());
    elements
        .unbounded()
        .for_each_number(extent.size, |offset, scalar| file.extend(&bytes[offset..][..scalar.size() as usize]));
    Ok(file)
}

pub fn header(extent: &Extent, elements: &Elements) -> Result<Vec<u8>> {
    let least = if elements.is_array { elements.offset } else { elements.fixed_size().unwrap_or(0) };
    if extent.size < least {
        return Err(Failure::usage(format!("the shader's type takes {least} bytes, not {}", extent.size)));
    }
    let (dtype, shape) = (item_type(elements)?.descr(), tuple(&shape(extent, elements)));
    let text = format!("{{'descr': {dtype}, 'fortran_order': False, 'shape': {shape}, }}");
    // Version 1 has a 16-bit length and is ASCII. Version 3 has a 32-bit length and is UTF-8.
    let (version, width) = if text.is_ascii() && text.len() < 0xff00 { (1, 2) } else { (3, 4) };
    let start = MAGIC.len() + 2 + width;
    let end = (start + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header = [MAGIC, &[version, 0], &(end - start).to_le_bytes()[..width], text.as_bytes()].concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

fn shape(extent: &Extent, elements: &Elements) -> Vec<u64> {
    let count = elements.unbounded().count(extent.size);
    let fitting = |shape: &Option<Vec<u64>>, count| shape.clone().filter(|shape| product(shape) == Some(count));
    let grid = fitting(&extent.grid, count).unwrap_or_else(|| if elements.is_array { vec![count] } else { vec![] });
    if elements.only_scalar().is_none() {
        return grid;
    }
    let numbers = elements.numbers_in_header().saturating_add(count.saturating_mul(elements.element.scalar_count()));
    let natural =
        if elements.header.is_empty() { [grid, dimensions(&elements.element)].concat() } else { vec![numbers] };
    fitting(&extent.shape, numbers).unwrap_or(natural)
}

fn dimensions(layout: &Layout) -> Vec<u64> {
    match layout {
        Layout::Scalar(_) => vec![],
        Layout::Matrix { columns, rows, .. } => vec![(*columns).into(), (*rows).into()],
        Layout::Array { element, len, .. } => [vec![len.unwrap_or(0)], dimensions(element)].concat(),
        Layout::Vector { .. } | Layout::Struct(_) => vec![layout.scalar_count()],
    }
}

fn item_type(elements: &Elements) -> Result<DType> {
    match elements.only_scalar() {
        Some(scalar) => Ok(plain(scalar)),
        None if elements.header.is_empty() => {
            let mut dtype = field_type(&elements.element);
            if let DType::Array(..) = dtype {
                dtype = DType::Record(vec![Field { name: "items".into(), dtype }]);
            }
            Ok(dtype)
        }
        None => Err(Failure::usage("a header and an array of different types are no one NumPy array; use a raw file")),
    }
}

fn field_type(layout: &Layout) -> DType {
    match (layout, only_scalar(layout)) {
        (Layout::Array { element, len, .. }, _) => DType::Array(len.unwrap_or(0), Box::new(field_type(element))),
        (Layout::Struct(members), _) => {
            let fields = members.iter().enumerate();
            DType::Record(
                fields
                    .map(|(at, member)| Field { name: member_name(member, at), dtype: field_type(&member.layout) })
                    .collect(),
            )
        }
        (_, scalar) => {
            let inner = plain(scalar.expect("only a struct can mix types"));
            dimensions(layout).into_iter().rev().fold(inner, |inner, len| DType::Array(len, Box::new(inner)))
        }
    }
}

fn plain(scalar: Scalar) -> DType {
    let order = if scalar.size() == 1 { '|' } else { '<' };
    let text = format!("{order}{}{}", &numpy_name(scalar)[..1], scalar.size());
    DType::Plain(text.parse().expect("NumPy has every type that a buffer can hold"))
}

/// A boolean in a buffer is a 32-bit word.
fn stored(scalar: Scalar) -> Scalar {
    if scalar == Scalar::Bool { Scalar::Unsigned { bits: 32 } } else { scalar }
}

fn numpy_name(scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => numpy_name(stored(scalar)),
        Scalar::Unsigned { bits } => format!("uint{bits}"),
        Scalar::Signed { bits } => format!("int{bits}"),
        Scalar::Float { bits } => format!("float{bits}"),
    }
}

/// As Python writes it.
fn tuple(shape: &[u64]) -> String {
    let sides: Vec<String> = shape.iter().map(u64::to_string).collect();
    format!("({}{})", sides.join(", "), if shape.len() == 1 { "," } else { "" })
}
