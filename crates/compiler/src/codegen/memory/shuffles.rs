//! Rearranging between the order of memory and one vector for each field.
//!
//! Halving an even number of fields at each level lets all the fields share the work, as in a transposition. With an
//! odd number, each element of a field lies in a different lane, so blends and one permutation do.

use super::super::text::{Reg, Writer};

pub fn reverse(w: &mut Writer, vector: Reg) -> Reg {
    w.shuffle(vector, vector, vector.ty.lanes, |lane| vector.ty.lanes - 1 - lane)
}

/// Of the elements of `n` vectors laid end to end, every `n`th from `first`.
///
/// Shuffles keep within runs of `run` lanes for as long as they can, and one at the end puts the lanes in order. AVX2
/// is quickest within 128 bits.
pub fn every_nth(w: &mut Writer, vectors: &[Reg], mut first: u32, run: u32) -> Reg {
    let lanes = vectors[0].ty.lanes;
    let mut vectors = vectors.to_vec();
    // The element that each lane holds, which is alike for all the vectors.
    let mut order: Vec<u32> = (0..lanes).collect();
    while vectors.len().is_multiple_of(2) {
        let element = |lane: u32| lane / lanes * lanes + order[(lane % lanes) as usize];
        let mut wanted: Vec<u32> = (0..2 * lanes).filter(|lane| element(*lane) % 2 == first % 2).collect();
        wanted.sort_by_key(|lane| lane % lanes / run);
        vectors = vectors.chunks(2).map(|two| w.shuffle(two[0], two[1], lanes, |lane| wanted[lane as usize])).collect();
        (order, first) = (wanted.iter().map(|lane| element(*lane) / 2).collect(), first / 2);
    }
    let lane_of = |element: u32| order.iter().position(|held| *held == element % lanes).unwrap_or(0) as u32;
    let n = vectors.len() as u32;
    let wanted = |lane| (0..lanes).map(|i| first + i * n).find(|element| lane_of(*element) == lane).unwrap_or(0);
    let blended = blend(w, &vectors, |lane| wanted(lane) / lanes);
    w.shuffle(blended, blended, lanes, |lane| lane_of(first + lane * n))
}

/// Lane 0 of each field, then lane 1 of each, and so on.
pub fn interleave(w: &mut Writer, fields: &[Reg]) -> Vec<Reg> {
    let (n, lanes) = (fields.len() as u32, fields[0].ty.lanes);
    if n % 2 == 1 {
        let place = |(field, vector): (u32, &Reg)| {
            w.shuffle(*vector, *vector, lanes, |lane| (0..lanes).find(|i| (i * n + field) % lanes == lane).unwrap_or(0))
        };
        let placed: Vec<_> = (0..).zip(fields).map(place).collect();
        return (0..n).map(|piece| blend(w, &placed, |lane| (piece * lanes + lane) % n)).collect();
    }
    let [even, odd] =
        [0, 1].map(|first| interleave(w, &fields[first..].iter().copied().step_by(2).collect::<Vec<_>>()));
    let halves = even.into_iter().zip(odd).flat_map(|pair| [(pair, 0), (pair, lanes / 2)]);
    halves.map(|((a, b), start)| w.shuffle(a, b, lanes, |lane| start + lane / 2 + lane % 2 * lanes)).collect()
}

/// Lane `i` of the result is lane `i` of vector `source(i)`.
fn blend(w: &mut Writer, vectors: &[Reg], source: impl Fn(u32) -> u32) -> Reg {
    let lanes = vectors[0].ty.lanes;
    (1..).zip(&vectors[1..]).fold(vectors[0], |result, (index, vector)| {
        w.shuffle(result, *vector, lanes, |lane| if source(lane) == index { lanes + lane } else { lane })
    })
}
