//! NumPy's `.npy` files. The binder matches their arrays to the shader's.

use std::borrow::Cow;

use gpufs_library::binder::{Dtype, Field, Fit, Misfit, Parameter, product, tuple};
use gpufs_spirv::Scalar;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{Data, Extent, the, zeroed};
use crate::foreign::NPY_MAGIC as MAGIC;
use crate::run::failure::{Failure, Result};
/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

/// A file's array, in C order.
pub struct Array<'a> {
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Array<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self> {
        Self::read_if(file, |_, _| Ok(())).map(|(array, ())| array)
    }

    /// `check` may refuse it by its header.
    fn read_if<T>(file: &'a [u8], check: impl FnOnce(&Dtype, &[u64]) -> Result<T>) -> Result<(Self, T)> {
        let mut body = file;
        let header = NpyHeader::from_reader(&mut body).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => Failure::other("it is cut off in its header"),
            _ if !file.starts_with(MAGIC) => {
                Failure::other("it is not a .npy file; raw bytes need raw: before its name")
            }
            _ => Failure::other(format!("its header is not valid: {error}")),
        })?;
        let (dtype, shape) = (from_npy(&header.dtype()), header.shape());
        let (checked, needed) =
            (check(&dtype, shape)?, product(shape).unwrap_or(u64::MAX).saturating_mul(dtype.size()));
        let Some(array) = usize::try_from(needed).ok().and_then(|size| body.get(..size)) else {
            let (shape, has) = (tuple(shape), body.len());
            return Err(Failure::other(format!(
                "it is cut off: the shape {shape} needs {needed} bytes, and it has {has}"
            )));
        };
        if body[array.len()..].starts_with(MAGIC) {
            return Err(Failure::usage("it holds several arrays, one after another; save each in a file of its own"));
        }
        let bytes = in_c_order(array, shape, dtype.size() as usize, header.order());
        Ok((Self { dtype, shape: shape.into(), bytes }, checked))
    }
}

pub fn decode(file: &[u8], whole: &Parameter) -> Result<Data> {
    let (array, (fit, extent)) = Array::read_if(file, |dtype, shape| fit(whole, dtype, shape))?;
    let mut bytes = zeroed(fit.size)?;
    fit.pack(&array.bytes, &mut bytes);
    Ok(Data { bytes, extent, left_out: the("field", fit.spare_fields()) })
}

fn in_c_order<'a>(array: &'a [u8], shape: &[u64], item_size: usize, order: Order) -> Cow<'a, [u8]> {
    if order == Order::C || array.is_empty() {
        return array.into();
    }
    let place =
        |index| shape.iter().rev().fold((index, 0), |(rest, at), side| (rest / side, at * side + rest % side)).1;
    let items = (0..product(shape).unwrap_or(0)).map(|index| &array[place(index) as usize * item_size..][..item_size]);
    items.flatten().copied().collect()
}

fn fit(whole: &Parameter, dtype: &Dtype, shape: &[u64]) -> Result<(Fit, Extent)> {
    let fit = Fit::new(whole, dtype, shape).map_err(|misfit| {
        Failure::usage(match &misfit {
            Misfit::Scalar(scalar) => format!(
                "it holds {dtype}, and the shader's numbers are {scalar}; convert it with .astype(np.{misfit}), \
                 or save it with .tofile() to pass its bytes as they are"
            ),
            Misfit::Shape(_) | Misfit::Texture(_) => {
                format!("the shape {} does not fit the shader, which takes {misfit}", tuple(shape))
            }
            Misfit::Fields(_) => {
                let own = to_npy(&Dtype::packed(&whole.elements.element)).descr();
                format!("it holds {dtype}, and the shader takes {misfit}; its dtype is {own}")
            }
            Misfit::Header(_) if whole.elements.only_scalar().is_none() => return mixed_header(),
            Misfit::Header(_) => {
                format!("the shape {} of {dtype} does not fit the shader, which takes {misfit}", tuple(shape))
            }
        })
    })?;
    let has_records = matches!(dtype, Dtype::Record { .. });
    let shape = (!has_records).then(|| shape.into());
    let extent = Extent { grid: fit.shape.clone(), shape, has_records, ..Extent::bytes(fit.size) };
    Ok((fit, extent))
}

fn mixed_header() -> Failure {
    Failure::usage("a header and an array of different types are no one NumPy array; use a raw file")
}

/// What a buffer holds when its file has this shape.
pub fn extent(shape: &[u64], whole: &Parameter) -> Result<Extent> {
    match whole.elements.only_scalar() {
        Some(scalar) => Ok(fit(whole, &Dtype::number(scalar), shape)?.1),
        None => Extent::grid(shape.into(), &whole.elements),
    }
}

/// The dtype and the shape of an output, and how it is filled.
pub fn array_of(extent: &Extent, whole: &Parameter) -> Result<(Dtype, Vec<u64>, Fit)> {
    let (elements, packed) = (&whole.elements, Dtype::packed(&whole.elements.element));
    let count = elements.count(extent.size);
    let grid = extent.grid.clone().filter(|grid| product(grid) == Some(count));
    let grid = grid.unwrap_or_else(|| if elements.is_array { vec![count] } else { vec![] });
    let (each, has_header) = (elements.element.scalar_count(), !elements.header.is_empty());
    let stays_records = extent.has_records && elements.element.holds_struct() && !has_header && extent.shape.is_none();
    let (dtype, shape) = match elements.only_scalar().filter(|_| !stays_records) {
        Some(scalar) => {
            let dtype = Dtype::number(scalar);
            let fits = |shape: &Vec<u64>| {
                Fit::new(whole, &dtype, shape).is_ok_and(|fit| Some(fit.size) == elements.size_of(&[count]))
            };
            let shape = extent.shape.clone().filter(fits).unwrap_or_else(|| match packed.split() {
                _ if has_header => vec![elements.numbers_in_header().saturating_add(count.saturating_mul(each))],
                (_, Dtype::Record { .. }) => [grid, dimensions(&packed, scalar)].concat(),
                (inner, _) => [&grid, inner].concat(),
            });
            (dtype, shape)
        }
        None if has_header => return Err(mixed_header()),
        None if matches!(packed, Dtype::Record { .. }) => (packed, grid),
        None => {
            let size = packed.size();
            (Dtype::Record { fields: vec![Field { name: "items".into(), offset: 0, dtype: packed }], size }, grid)
        }
    };
    let fit = fit(whole, &dtype, &shape)?.0;
    Ok((dtype, shape, fit))
}

/// Those of an element that holds structs of one type, whose numbers are then the last.
fn dimensions(packed: &Dtype, scalar: Scalar) -> Vec<u64> {
    let (outer, record) = packed.split();
    [outer, &[record.size() / scalar.size()]].concat()
}

pub fn encode(bytes: &[u8], extent: &Extent, whole: &Parameter) -> Result<Vec<u8>> {
    let (dtype, shape, fit) = array_of(extent, whole)?;
    let mut file = header(&dtype, &shape);
    let start = file.len();
    file.resize(start + fit.array_size as usize, 0);
    // A size in bytes may leave out the last element's padding.
    let mut bytes = Cow::from(bytes);
    if (bytes.len() as u64) < fit.size {
        bytes.to_mut().resize(fit.size as usize, 0);
    }
    fit.unpack(&bytes, &mut file[start..]);
    Ok(file)
}

pub fn header(dtype: &Dtype, shape: &[u64]) -> Vec<u8> {
    let text = format!("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", to_npy(dtype).descr(), tuple(shape));
    // Version 1 has a 16-bit length and is ASCII. Version 3 has a 32-bit length and is UTF-8.
    let (version, width) = if text.is_ascii() && text.len() < 0xff00 { (1, 2) } else { (3, 4) };
    let start = MAGIC.len() + 2 + width;
    let end = (start + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header = [MAGIC, &[version, 0], &(end - start).to_le_bytes()[..width], text.as_bytes()].concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    header
}

fn from_npy(dtype: &DType) -> Dtype {
    let size = dtype.num_bytes().unwrap_or(0) as u64;
    match dtype {
        DType::Plain(ty) if ty.type_char() == TypeChar::RawData && size == 1 => Dtype::Raw,
        DType::Plain(ty) => {
            let kind = ty.type_char().to_str().chars().next().unwrap_or_default();
            let number = Dtype::of_kind(kind, size, ty.endianness() == Endianness::Big);
            number.unwrap_or_else(|| Dtype::Other { name: format!("'{ty}'"), size })
        }
        DType::Array(len, item) => Dtype::array(&[*len], from_npy(item)),
        // NumPy pickles records that hold objects.
        DType::Record(_) if dtype.num_bytes().is_none() => Dtype::Other { name: "objects".into(), size },
        DType::Record(listed) => {
            let (mut fields, mut end) = (Vec::new(), 0u64);
            for npyz::Field { name, dtype } in listed {
                let (offset, dtype) = (end, from_npy(dtype));
                end = end.saturating_add(dtype.size());
                // Padding has no name.
                fields.extend((!name.is_empty()).then(|| Field { name: name.clone(), offset, dtype }));
            }
            Dtype::Record { fields, size: end }
        }
    }
}

/// `dtype` is a packed one, of a shader's.
fn to_npy(dtype: &Dtype) -> DType {
    match dtype {
        Dtype::Array { shape, item } => {
            shape.iter().rev().fold(to_npy(item), |item, &len| DType::Array(len, item.into()))
        }
        Dtype::Record { fields, .. } => {
            let field = |field: &Field| npyz::Field { name: field.name.clone(), dtype: to_npy(&field.dtype) };
            DType::Record(fields.iter().map(field).collect())
        }
        _ => DType::Plain(dtype.type_string().parse().expect("NumPy has every type that a buffer can hold")),
    }
}
