//! Changes to memory that both ends of a channel write. They are exact to the byte, since two buffers can share any word.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Equal bytes end a difference only if they fill a block of this size.
const BLOCK_BYTES: usize = 256;
/// Most memory has not changed, so blocks are first compared this many bytes at a time.
const STRIDE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Changes<'a> {
    pub address: u64,
    #[serde(with = "serde_bytes")]
    pub data: &'a [u8],
    /// A bit for each byte of `data`, the lowest first, that says whether to store it. If it is empty, all are stored.
    #[serde(with = "serde_bytes")]
    pub mask: &'a [u8],
}

impl<'a> Changes<'a> {
    /// The bytes to store, each run with its offset in `data`.
    pub fn runs(self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(end, true);
            end = self.find(start, false);
            (start < end).then(|| (start, &self.data[start..end]))
        })
    }

    /// The first byte from `start` on that is to be stored, or is not; else the end.
    fn find(&self, start: usize, is_stored: bool) -> usize {
        if self.mask.is_empty() {
            return if is_stored { start } else { self.data.len() };
        }
        let (mut index, flip) = (start, if is_stored { 0 } else { u8::MAX });
        while index < self.data.len() {
            match (self.mask.get(index / 8).unwrap_or(&0) ^ flip) >> (index % 8) {
                0 => index += 8 - index % 8,
                bits => return (index + bits.trailing_zeros() as usize).min(self.data.len()),
            }
        }
        self.data.len()
    }
}

/// Ranges, in order, that cover every byte in which two slices of one length differ. Each starts and ends with such a byte.
pub fn differences(now: &[u8], known: &[u8]) -> Vec<Range<usize>> {
    let differs = |bytes: &Range<usize>| now[bytes.clone()] != known[bytes.clone()];
    let cut = |whole: Range<usize>, step| whole.clone().step_by(step).map(move |at| at..whole.end.min(at + step));
    let mut found = Vec::<Range<usize>>::new();
    let strides = cut(0..now.len(), STRIDE_BYTES).filter(differs);
    for block in strides.flat_map(|stride| cut(stride, BLOCK_BYTES)).filter(differs) {
        match found.last_mut() {
            Some(last) if last.end == block.start => last.end = block.end,
            _ => found.push(block),
        }
    }
    for bytes in &mut found {
        bytes.start = bytes.clone().find(|&at| now[at] != known[at]).unwrap_or(bytes.start);
        bytes.end = bytes.clone().rfind(|&at| now[at] != known[at]).map_or(bytes.end, |last| last + 1);
    }
    found
}

/// The mask that stores just the bytes that differ.
pub fn mask_of(now: &[u8], known: &[u8]) -> Vec<u8> {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    /// Multiplying by this moves the top bit of each byte into the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let bits = |(now, known): (&[u8; 8], &[u8; 8])| {
        let flipped = u64::from_le_bytes(*now) ^ u64::from_le_bytes(*known);
        (((((flipped & LOW_BITS) + LOW_BITS) | flipped) & !LOW_BITS).wrapping_mul(GATHER) >> 56) as u8
    };
    let ((now, now_rest), (known, known_rest)) = (now.as_chunks(), known.as_chunks());
    let rest = now_rest.iter().zip(known_rest).rfold(0, |bits, (now, known)| bits << 1 | u8::from(now != known));
    now.iter().zip(known).map(bits).chain((!now_rest.is_empty()).then_some(rest)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_bytes_that_differ_are_stored() {
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..200 {
            let known = Vec::from_iter((0..random.usize(1..40_000)).map(|_| random.u8(..)));
            let mut now = known.clone();
            for _ in 0..random.usize(..6) {
                let (start, most) = (random.usize(..now.len()), 1 << random.usize(..12));
                now.iter_mut().skip(start).take(random.usize(..=most)).for_each(|byte| *byte ^= random.u8(..4) << 6);
            }
            let mut stored = vec![None; now.len()];
            for bytes in differences(&now, &known) {
                let (data, old) = (&now[bytes.clone()], &known[bytes.clone()]);
                assert!(data.first() != old.first() && data.last() != old.last());
                for (offset, run) in (Changes { address: 0, data, mask: &mask_of(data, old) }).runs() {
                    run.iter().zip(&mut stored[bytes.start + offset..]).for_each(|(byte, to)| *to = Some(*byte));
                }
            }
            assert!(stored.into_iter().eq(now.iter().zip(&known).map(|(now, known)| (now != known).then_some(*now))));
        }
    }

    #[test]
    fn no_mask_stores_all_and_a_short_one_only_what_it_covers() {
        let runs = |mask| Vec::from_iter(Changes { address: 0, data: b"0123456789", mask }.runs());
        assert_eq!(runs(&[]), [(0, &b"0123456789"[..])]);
        assert_eq!(runs(&[0b1100_0010]), [(1, &b"1"[..]), (6, b"67")]);
        assert_eq!(runs(&[0x80, 0xff, 0xff]), [(7, &b"789"[..])]);
    }
}
