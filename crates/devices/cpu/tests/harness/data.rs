//! The lists of typed numbers in a test's header.

use anyhow::{Context, Result, bail, ensure};
use gpufs_spirv::Scalar;

use super::case::Slot;

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Bits(u64),
    /// `_`: anything will do.
    Any,
    /// `~`: what the interpreter gives, within the tolerance.
    Near,
}

#[derive(Clone, Copy)]
pub struct Element {
    pub offset: u64,
    pub scalar: Scalar,
    pub item: Item,
}

/// Elements in the order of their offsets. There may be gaps between them.
pub struct Data {
    pub elements: Vec<Element>,
    pub len: u64,
    scalar: Scalar,
    seed: u64,
}

impl Data {
    pub fn new(seed: u64) -> Self {
        Self { elements: Vec::new(), len: 0, scalar: Scalar::Unsigned { bits: 32 }, seed }
    }

    pub fn zeroes(len: u64) -> Self {
        Self { len, ..Self::new(0) }
    }

    pub fn append(&mut self, text: &str) -> Result<()> {
        text.split_whitespace().try_for_each(|word| {
            let (item, count) = word.split_once('*').unwrap_or((word, "1"));
            (0..count.parse::<u32>()?).try_for_each(|_| self.word(item)).with_context(|| format!("at `{word}`"))
        })
    }

    fn word(&mut self, word: &str) -> Result<()> {
        if let Some(scalar) = scalar_named(word) {
            self.scalar = scalar;
        } else if let Some(offset) = word.strip_prefix('@') {
            let offset = Scalar::Unsigned { bits: 64 }.parse(offset)?;
            ensure!(offset >= self.len, "the list is already {} bytes long", self.len);
            self.len = offset;
        } else if let Some(place) = word.strip_prefix('&') {
            let (slot, offset) = place.find(['+', '-']).map_or((place, "0"), |at| place.split_at(at));
            let item = Item::Bits(slot.parse::<Slot>()?.address().wrapping_add_signed(offset.parse()?));
            self.elements.push(Element { offset: self.len, scalar: Scalar::Unsigned { bits: 64 }, item });
            self.len += 8;
        } else {
            for item in self.items(word)? {
                self.elements.push(Element { offset: self.len, scalar: self.scalar, item });
                self.len += self.scalar.size();
            }
        }
        Ok(())
    }

    fn items(&mut self, word: &str) -> Result<Vec<Item>> {
        let numbers = match (word, word.split_once("..")) {
            ("_", _) => return Ok(vec![Item::Any]),
            ("~", _) => return Ok(vec![Item::Near]),
            ("random", _) => return Ok(vec![Item::Bits(self.random_bits()?)]),
            ("edges", _) => edges(self.scalar),
            (_, Some((from, to))) => (from.parse::<i64>()?..to.parse()?).map(|number| number.to_string()).collect(),
            _ => vec![word.into()],
        };
        numbers.iter().map(|number| Ok(Item::Bits(self.scalar.parse(number)?))).collect()
    }

    /// SplitMix64, spelled out because the checksums in tests hold only while these numbers stay the same.
    fn random_bits(&mut self) -> Result<u64> {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.seed ^ self.seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        let bits = mixed ^ mixed >> 31;
        match self.scalar {
            Scalar::Float { .. } => self.scalar.parse(&(f64::from(bits as i8) / 16.0).to_string()).map_err(Into::into),
            scalar => Ok(bits >> (64 - 8 * scalar.size())),
        }
    }

    /// The stretches with no gap, each with its offset.
    pub fn stretches(&self) -> Result<Vec<(u64, Vec<u8>)>> {
        let mut stretches: Vec<(u64, Vec<u8>)> = Vec::new();
        for element in &self.elements {
            let Item::Bits(bits) = element.item else { bail!("`_` and `~` belong in `expect`") };
            let bytes = &bits.to_le_bytes()[..element.scalar.size() as usize];
            match stretches.last_mut() {
                Some((start, last)) if *start + last.len() as u64 == element.offset => last.extend(bytes),
                _ => stretches.push((element.offset, bytes.to_vec())),
            }
        }
        Ok(stretches)
    }

    /// With zeroes in the gaps.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len as usize];
        for (offset, stretch) in self.stretches()? {
            bytes[offset as usize..][..stretch.len()].copy_from_slice(&stretch);
        }
        Ok(bytes)
    }
}

fn scalar_named(word: &str) -> Option<Scalar> {
    match word.split_at_checked(1).and_then(|(kind, bits)| Some((kind, bits.parse().ok()?)))? {
        ("u", bits @ (8 | 16 | 32 | 64)) => Some(Scalar::Unsigned { bits }),
        ("i", bits @ (8 | 16 | 32 | 64)) => Some(Scalar::Signed { bits }),
        ("f", bits @ (16 | 32 | 64)) => Some(Scalar::Float { bits }),
        _ => None,
    }
}

/// Sixteen values at which arithmetic tends to go wrong.
fn edges(scalar: Scalar) -> Vec<String> {
    let bits = 8 * scalar.size();
    let (ones, sign) = (u64::MAX >> (64 - bits), 1u64 << (bits - 1));
    let hex = |bits: u64| format!("{:#x}", bits & ones);
    if let Scalar::Float { bits } = scalar {
        let least_normal = 1 << [10, 23, 52][bits.ilog2() as usize - 4];
        let greatest = sign - 1 - least_normal;
        let plain = ["0", "-0", "1", "-1", "0.5", "-1.5", "2.5", "0.1", "-7.75", "255.5", "inf", "-inf", "nan"];
        return plain.map(String::from).into_iter().chain([1, least_normal, greatest].map(hex)).collect();
    }
    let half = 1 << (bits / 2);
    let low = [0, 1, 2, 3, 7, bits - 1, half - 1, half, 0x5555_5555_5555_5555];
    low.into_iter()
        .chain([sign - 1, sign, sign + 1, 0x9e37_79b9_d1b5_4ac3, ones - 6, ones - 1, ones])
        .map(hex)
        .collect()
}
