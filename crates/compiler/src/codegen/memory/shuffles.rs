//! Rearranging between the order of memory and one vector for each field.
//!
//! Halving an even number of fields at each level lets all the fields share the work, as in a transposition.

use super::super::text::{Reg, Writer};

pub fn reverse(w: &mut Writer, vector: Reg) -> Reg {
    w.shuffle(vector, vector, vector.ty.lanes, |lane| vector.ty.lanes - 1 - lane)
}

/// Of the elements of `n` vectors laid end to end, every `n`th from `first`.
pub fn every_nth(w: &mut Writer, vectors: &[Reg], first: u32) -> Reg {
    let (n, lanes) = (vectors.len() as u32, vectors[0].ty.lanes);
    if n % 2 == 1 {
        return pick(w, vectors, |lane| first + lane * n);
    }
    let half: Vec<_> =
        vectors.chunks(2).map(|two| w.shuffle(two[0], two[1], lanes, |lane| 2 * lane + first % 2)).collect();
    every_nth(w, &half, first / 2)
}

/// Lane 0 of each field, then lane 1 of each, and so on.
pub fn interleave(w: &mut Writer, fields: &[Reg]) -> Vec<Reg> {
    let (n, lanes) = (fields.len() as u32, fields[0].ty.lanes);
    if n % 2 == 1 {
        let source = |element: u32| element % n * lanes + element / n;
        return (0..n).map(|piece| pick(w, fields, |lane| source(piece * lanes + lane))).collect();
    }
    let [even, odd] =
        [0, 1].map(|first| interleave(w, &fields[first..].iter().copied().step_by(2).collect::<Vec<_>>()));
    let halves = even.into_iter().zip(odd).flat_map(|pair| [(pair, 0), (pair, lanes / 2)]);
    halves.map(|((a, b), start)| w.shuffle(a, b, lanes, |lane| start + lane / 2 + lane % 2 * lanes)).collect()
}

/// Lane `i` of the result is element `source(i)` of the vectors laid end to end.
fn pick(w: &mut Writer, vectors: &[Reg], source: impl Fn(u32) -> u32) -> Reg {
    let lanes = vectors[0].ty.lanes;
    let mut result = w.shuffle(vectors[0], vectors[0], lanes, |lane| source(lane) % lanes);
    for (index, vector) in (0..).zip(vectors).skip(1) {
        let from = |lane| if source(lane) / lanes == index { lanes + source(lane) % lanes } else { lane };
        result = w.shuffle(result, *vector, lanes, from);
    }
    result
}
