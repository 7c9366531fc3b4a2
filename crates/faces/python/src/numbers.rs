//! Python's numbers, and lists of them, as a shader's. A refusal says what would have been taken.

use gpufs_spirv::{Literal, Scalar, ValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyFloat, PyInt, PySequence, PyString};

/// As many as NumPy allows.
const MAX_DIMENSIONS: usize = 64;
const RAGGED: &str = "an array, or numbers in lists of equal length";

/// `None` for what is not one real number. A boolean is an integer, as it is to Python.
pub fn literal(value: &Bound<PyAny>) -> Option<Literal> {
    if let Ok(float) = value.cast::<PyFloat>() {
        return Some(Literal::Float(float.value()));
    } else if !value.is_instance_of::<PyInt>() {
        // NumPy's and PyTorch's numbers.
        let plain = value.call_method0(intern!(value.py(), "tolist")).ok()?;
        return (plain.is_instance_of::<PyInt>() || plain.is_instance_of::<PyFloat>()).then(|| literal(&plain))?;
    }
    let integer = value.extract::<i64>().map(i128::from).or_else(|_| value.extract());
    // A larger one fits no integer, but may fit a float.
    Some(integer.map_or_else(|_| Literal::Text(value.to_string()), Literal::Integer))
}

pub fn encode(value: &Bound<PyAny>, scalar: Scalar) -> Result<u64, String> {
    let is_float = matches!(scalar, Scalar::Float { .. });
    match literal(value).map(|literal| scalar.encode(&literal)) {
        Some(Ok(bits)) => Ok(bits),
        Some(Err(ValueError::Range { .. })) => Err(match scalar {
            Scalar::Float { bits: 16 } => "numbers up to 65504".into(),
            Scalar::Float { bits: 32 } => format!("numbers up to {:.5e}", f32::MAX),
            Scalar::Float { .. } => format!("numbers up to {:.5e}", f64::MAX),
            _ => format!("integers from {} to {}", scalar.integers().start(), scalar.integers().end()),
        }),
        _ if is_float || is_text(value) => Err("numbers".into()),
        _ => Err("integers".into()),
    }
}

/// The numbers' bytes in C order, and their shape.
pub fn convert(value: &Bound<PyAny>, scalar: Scalar) -> Result<(Vec<u8>, Vec<u64>), String> {
    let mut array = Converted { scalar, bytes: Vec::new(), shape: Vec::new(), is_shaped: false };
    array.add(value, 0)?;
    Ok((array.bytes, array.shape))
}

struct Converted {
    scalar: Scalar,
    bytes: Vec<u8>,
    shape: Vec<u64>,
    /// Whether a number has been reached, which settles how many dimensions there are.
    is_shaped: bool,
}

impl Converted {
    fn add(&mut self, value: &Bound<PyAny>, depth: usize) -> Result<(), String> {
        let Some(items) = items(value) else {
            if depth != self.shape.len() {
                return Err(RAGGED.into());
            }
            self.is_shaped = true;
            self.bytes.extend(&encode(value, self.scalar)?.to_le_bytes()[..self.scalar.size() as usize]);
            return Ok(());
        };
        if depth == self.shape.len() && !self.is_shaped && depth < MAX_DIMENSIONS {
            self.shape.push(items.len() as u64);
        }
        if self.shape.get(depth) != Some(&(items.len() as u64)) {
            return Err(RAGGED.into());
        }
        items.iter().try_for_each(|item| self.add(item, depth + 1))
    }
}

/// Those of a list, a tuple, a range or an array; or the two parts of a complex number.
fn items<'py>(value: &Bound<'py, PyAny>) -> Option<Vec<Bound<'py, PyAny>>> {
    if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() || is_text(value) {
        return None;
    }
    let plain = value.cast::<PySequence>().is_err().then(|| value.call_method0(intern!(value.py(), "tolist")));
    let plain = plain.and_then(Result::ok).unwrap_or_else(|| value.clone());
    if let Ok(complex) = plain.cast::<PyComplex>() {
        return Some([complex.real(), complex.imag()].map(|part| PyFloat::new(value.py(), part).into_any()).into());
    }
    let sequence = plain.cast_into::<PySequence>().ok()?;
    sequence.try_iter().ok()?.collect::<PyResult<_>>().ok().filter(|_| !is_text(&sequence))
}

fn is_text(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>()
}
