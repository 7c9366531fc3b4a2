//! Holds a run's buffers against the header, and against the interpreter's.

use anyhow::{Context, Result, bail, ensure};
use gpufs_device::Range;
use gpufs_spirv::Scalar;

use super::case::{Case, Ending};
use super::data::{Element, Item};
use super::job::Buffers;

/// A longer buffer is mostly untouched pages, and only what `expect` lists is read from it.
pub const SPARSE_BYTES: u64 = 64 << 20;

pub fn judge(case: &Case, buffers: &Buffers, reference: &Buffers) -> Result<()> {
    buffers.iter().try_for_each(|(slot, buffer)| {
        let elements = case.expected.get(slot).map_or(&[][..], |data| &data.elements);
        let check = || {
            elements.iter().try_for_each(|&each| element(each, buffer, &reference[slot], case.tolerance))?;
            if buffer.len <= SPARSE_BYTES && matches!(case.ending, Ending::Finishes) {
                the_rest(elements, buffer, &reference[slot])?;
            }
            case.checksums.get(slot).map_or(Ok(()), |&wanted| checksum(buffer, wanted))
        };
        check().with_context(|| format!("buffer {slot}"))
    })
}

fn element(Element { offset, scalar, item }: Element, buffer: &Range, reference: &Range, tolerance: f64) -> Result<()> {
    let bits = |buffer| read(buffer, offset, scalar.size()).map(|bytes| little_endian(&bytes));
    let (wanted, source) = match item {
        Item::Any => return Ok(()),
        Item::Bits(bits) => (bits, "the header expects"),
        Item::Near => (bits(reference)?, "the interpreter has"),
    };
    let got = bits(buffer)?;
    ensure!(
        agree(scalar, got, wanted, tolerance),
        "{scalar} {} (byte {offset}) is {}, but {source} {}",
        offset / scalar.size(),
        show(scalar, got),
        show(scalar, wanted)
    );
    Ok(())
}

/// The tolerance is relative above 1, and absolute below. Any NaN is as good as another.
fn agree(scalar: Scalar, got: u64, wanted: u64, tolerance: f64) -> bool {
    if got == wanted || !matches!(scalar, Scalar::Float { .. }) {
        return got == wanted;
    }
    let (got, wanted) = (scalar.to_f64(got), scalar.to_f64(wanted));
    let near = tolerance > 0.0 && wanted.is_finite() && (got - wanted).abs() <= tolerance * wanted.abs().max(1.0);
    near || got.is_nan() && wanted.is_nan()
}

/// What `elements` leave out must be exactly the interpreter's.
fn the_rest(elements: &[Element], buffer: &Range, reference: &Range) -> Result<()> {
    let (mut got, mut wanted) = (read(buffer, 0, buffer.len)?, read(reference, 0, buffer.len)?);
    for element in elements {
        let bytes = element.offset as usize..(element.offset + element.scalar.size()) as usize;
        got[bytes.clone()].fill(0);
        wanted[bytes].fill(0);
    }
    let words = got.chunks(4).zip(wanted.chunks(4)).enumerate();
    let mut differing = words.filter(|(_, (got, wanted))| got != wanted);
    let Some((index, (got, wanted))) = differing.next() else { return Ok(()) };
    let [got, wanted] = [got, wanted].map(|word| show(Scalar::Unsigned { bits: 32 }, little_endian(word)));
    bail!(
        "word {index} (byte {}) is {got}, but the interpreter has {wanted}; {} more differ",
        4 * index,
        differing.count()
    )
}

fn checksum(buffer: &Range, wanted: u32) -> Result<()> {
    let got = crc32fast::hash(&read(buffer, 0, buffer.len)?);
    ensure!(got == wanted, "its CRC-32 is {got:#010x}, but the header expects {wanted:#010x}");
    Ok(())
}

pub fn read(buffer: &Range, offset: u64, len: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len as usize];
    buffer.memory.read(buffer.offset + offset, &mut bytes)?;
    Ok(bytes)
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn show(scalar: Scalar, bits: u64) -> String {
    format!("{} ({bits:#x})", scalar.format(bits))
}
