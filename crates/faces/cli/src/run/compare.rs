//! Tells where a result differs from what was expected, in the shader's names.

use std::fmt::Write;

use gpufs_library::binder::Slot;
use gpufs_spirv::Scalar;

use super::failure::{Result, counted};
use super::format::{Data, Format, Pixel};

/// How many differences are shown.
const SHOWN: u64 = 8;

#[derive(Default)]
struct Tally {
    compared: u64,
    wrong: u64,
    lines: String,
}

impl Tally {
    fn add(&mut self, right: bool, describe: impl FnOnce() -> String) {
        self.compared += 1;
        self.wrong += u64::from(!right);
        if !right && self.wrong <= SHOWN {
            _ = write!(self.lines, "\n  {}", describe());
        }
    }

    fn report(self, noun: &str) -> Option<String> {
        let more = if self.wrong > SHOWN { "\n  ..." } else { "" };
        (self.wrong > 0).then(|| format!("in {} of {}:{}{more}", self.wrong, counted(self.compared, noun), self.lines))
    }
}

/// The end of a sentence that starts "it differs", or `None` if it does not.
pub fn differences(slot: &Slot, got: &[u8], format: Format, wanted: &Data, tolerance: f64) -> Result<Option<String>> {
    let elements = &slot.whole.elements;
    let (got_size, wanted_size) = (got.len() as u64, wanted.extent.size);
    // Only a raw file says anything of the padding at a buffer's end.
    let same_size = got_size == wanted_size || (format != Format::Raw && !elements.is_array && got_size > wanted_size);
    if !same_size {
        return Ok(Some(format!("in size: it has {}, not {wanted_size}", counted(got_size, "byte"))));
    }
    Ok(match wanted.extent.picture().filter(|_| format.is_picture()) {
        Some([width, _]) => pixels(slot, got, wanted, width.into(), tolerance)?,
        None => numbers(
            slot,
            wanted.extent.grid.as_deref().filter(|_| slot.image.is_some()),
            got,
            &wanted.bytes,
            tolerance,
            |got, wanted| format!("{got}, expected {wanted}"),
        ),
    })
}

/// Padding is not compared, but bytes after the last whole element are. `contrast` words two values. `shape` is that of
/// an image, whose texels go by their coordinates.
pub fn numbers(
    slot: &Slot,
    shape: Option<&[u64]>,
    got: &[u8],
    wanted: &[u8],
    tolerance: f64,
    contrast: impl Fn(String, String) -> String,
) -> Option<String> {
    let (name, elements, size) = (&slot.name, &slot.whole.elements, wanted.len() as u64);
    let mut tally = Tally::default();
    elements.for_each_number(size, |offset, scalar| {
        let (got, wanted) = (scalar.load(got, offset), scalar.load(wanted, offset));
        tally.add(is_close(scalar, got, wanted, tolerance), || {
            let path = shape
                .map_or_else(|| elements.path_to(offset as u64), |shape| texel(shape, elements.stride, offset as u64));
            format!("{name}{path} is {}", contrast(scalar.format(got), scalar.format(wanted)))
        });
    });
    let count = if elements.is_array { elements.count(size) } else { 1 };
    for at in elements.start_of(count) as usize..wanted.len() {
        let byte = |bytes: &[u8]| format!("{:#04x}", bytes[at]);
        tally.add(got[at] == wanted[at], || format!("byte {at} is {}", contrast(byte(got), byte(wanted))));
    }
    tally.report("number")
}

/// Such as `(26, 1).g`.
fn texel(shape: &[u64], stride: u64, offset: u64) -> String {
    let mut index = offset / stride;
    let coordinate = |&side: &u64| {
        let at = index % side;
        index /= side;
        at.to_string()
    };
    let channel = ["r", "g", "b", "a"][(offset % stride / 4) as usize];
    format!("({}).{channel}", Vec::from_iter(shape.iter().rev().map(coordinate)).join(", "))
}

fn is_close(scalar: Scalar, got: u64, wanted: u64, tolerance: f64) -> bool {
    let Scalar::Float { .. } = scalar else { return got == wanted };
    let (got, wanted) = (scalar.to_f64(got), scalar.to_f64(wanted));
    let near = wanted.is_finite() && (got - wanted).abs() <= tolerance * wanted.abs().max(1.0);
    near || got == wanted || (got.is_nan() && wanted.is_nan())
}

/// Compares the levels that a picture of each buffer would hold.
fn pixels(slot: &Slot, got: &[u8], wanted: &Data, width: u64, tolerance: f64) -> Result<Option<String>> {
    let elements = &slot.whole.elements;
    let (pixel, wanted) = (Pixel::of(slot, wanted.extent.has_16_bits)?, &wanted.bytes[..]);
    let slack = tolerance * f64::from(pixel.top_level());
    let mut tally = Tally::default();
    for index in 0..elements.count(wanted.len() as u64) {
        let levels = |bytes| pixel.levels(bytes, elements.start_of(index));
        let right = levels(got).zip(levels(wanted)).all(|(got, wanted)| f64::from(got.abs_diff(wanted)) <= slack);
        tally.add(right, || {
            let (got, wanted) = (Vec::from_iter(levels(got)), Vec::from_iter(levels(wanted)));
            format!("x {}, y {} is {got:?}, expected {wanted:?}", index % width, index / width)
        });
    }
    Ok(tally.report("pixel"))
}
