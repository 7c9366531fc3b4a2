//! What a caller has given of a slot, and what the shader reads of the rest.

use std::ops::Range;

use gpufs_spirv::{Layout, Literal, ValueError};

use crate::binder::reads::Reads;
use crate::binder::{Parameter, Slot};

/// The most members that are reported as unset, of one slot.
const MAX_UNSET: usize = 32;

/// Bytes of a slot that have values.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// In order, and with gaps between them.
    ranges: Vec<Range<u64>>,
}

/// A slot's contents, as far as they are known. The rest is zero.
#[derive(Clone, Debug, Default)]
pub struct Values {
    pub bytes: Vec<u8>,
    pub given: Given,
}

impl Given {
    pub fn add(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.ranges.partition_point(|known| known.end < range.start);
        let end = self.ranges.partition_point(|known| known.start <= range.end);
        if first < end {
            range = range.start.min(self.ranges[first].start)..range.end.max(self.ranges[end - 1].end);
        }
        self.ranges.splice(first..end, [range]);
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.reaching_past(range.start).is_some_and(|known| known.start < range.end)
    }

    fn contains(&self, range: &Range<u64>) -> bool {
        self.reaching_past(range.start).is_some_and(|known| known.start <= range.start && range.end <= known.end)
    }

    fn reaching_past(&self, offset: u64) -> Option<&Range<u64>> {
        self.ranges.get(self.ranges.partition_point(|known| known.end <= offset))
    }

    /// The members that the shader reads and that have no value. A part of a vector, a matrix or an array of those stands
    /// for all of it.
    pub fn unset(&self, slot: &Slot) -> Vec<Parameter> {
        let (whole, mut unset) = (&slot.whole, Vec::new());
        match whole.layout {
            _ if self.contains(&whole.range()) => {}
            Layout::Struct(_) => self.unset_parts(whole, &mut unset),
            _ => self.unset_in(whole, &mut unset),
        }
        unset
    }

    fn unset_in(&self, parameter: &Parameter, unset: &mut Vec<Parameter>) {
        let range = parameter.range();
        if !parameter.is_read() || range.is_empty() || self.contains(&range) || unset.len() >= MAX_UNSET {
            return;
        }
        if self.overlaps(&range) { self.unset_parts(parameter, unset) } else { unset.push(parameter.clone()) }
    }

    fn unset_parts(&self, parameter: &Parameter, unset: &mut Vec<Parameter>) {
        let Parameter { slot, name, offset, layout, reads, is_whole, role, .. } = parameter;
        let part = |name, at: u64, layout, reads: Reads| Parameter::new(*slot, *role, name, offset + at, layout, reads);
        match layout {
            Layout::Struct(members) => {
                for (position, member) in members.iter().enumerate() {
                    let label = member.label(position);
                    let name =
                        if *is_whole && !member.name.is_empty() { label.into() } else { format!("{name}.{label}") };
                    self.unset_in(&part(name, member.offset, &member.layout, reads.part(position as u32)), unset);
                }
            }
            // A shader that picks elements as it runs may well be told how many there are.
            Layout::Array { element, len: Some(len), stride } if element.holds_struct() => {
                let given = self.ranges.last().map_or(0, |last| last.end.saturating_sub(*offset).div_ceil(*stride));
                for index in 0..given.min(*len).max(u64::from(reads.last(*len)) + 1) {
                    let at = index * stride;
                    if unset.len() >= MAX_UNSET {
                        break;
                    } else if reads.names(index as u32) || self.overlaps(&(offset + at..offset + at + stride)) {
                        self.unset_in(&part(format!("{name}[{index}]"), at, element, reads.part(index as u32)), unset);
                    }
                }
            }
            _ => {}
        }
    }
}

impl Values {
    /// Stores one literal for each number of the parameter. On error nothing changes.
    pub fn set(&mut self, parameter: &Parameter, literals: &[Literal]) -> Result<(), ValueError> {
        let places = parameter.layout.places(parameter.offset, literals.len(), &parameter.name)?;
        let bits = places.iter().zip(literals).map(|((_, scalar), literal)| scalar.encode(literal));
        let bits = bits.collect::<Result<Vec<_>, _>>()?;
        for ((offset, scalar), bits) in places.into_iter().zip(bits) {
            self.bytes.resize(self.bytes.len().max((offset + scalar.size()) as usize), 0);
            scalar.store(&mut self.bytes, offset as usize, bits);
        }
        self.given.add(parameter.range());
        Ok(())
    }

    /// Sets a number unless it has a value, and says whether it did.
    pub fn fill_in(&mut self, parameter: &Parameter, literal: Literal) -> Result<bool, ValueError> {
        let is_free = !self.given.overlaps(&parameter.range());
        if is_free {
            self.set(parameter, &[literal])?;
        }
        Ok(is_free)
    }
}

impl From<Vec<u8>> for Values {
    fn from(bytes: Vec<u8>) -> Self {
        let mut given = Given::default();
        given.add(0..bytes.len() as u64);
        Self { bytes, given }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_agree_with_a_set_of_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut given, mut bytes) = (Given::default(), [false; 80]);
            let mut range = || (random.u64(0..70), random.u64(1..10));
            for _ in 0..12 {
                let (start, len) = range();
                given.add(start..start + len);
                bytes[start as usize..][..len as usize].fill(true);
                let (start, len) = range();
                let part = &bytes[start as usize..][..len as usize];
                assert_eq!(given.overlaps(&(start..start + len)), part.contains(&true));
                assert_eq!(given.contains(&(start..start + len)), !part.contains(&false));
            }
        }
    }
}
