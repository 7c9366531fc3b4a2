//! Puts vectors together from the lanes of others, with shuffles of two at a time.
//!
//! Each round halves the registers that a vector draws on. What several vectors want of one pair goes into one register,
//! as far as it fits, so they share the work: a transposition of `n` registers takes `n log n` shuffles.

use crate::vector::{Builder, Reg};

/// A register and one of its lanes, or `None` where anything will do.
pub type Lane = Option<(Reg, u32)>;

/// Lanes of two registers that are to make a third. It has a list of `Builder::shuffle`'s picks for each group.
struct Merge {
    pair: [Reg; 2],
    picks: Vec<Vec<u32>>,
}

fn sources(lanes: &[Lane]) -> Vec<Reg> {
    let mut all = Vec::new();
    lanes.iter().flatten().for_each(|(reg, _)| all.extend((!all.contains(reg)).then_some(*reg)));
    all
}

fn pick(pair: [Reg; 2], lane: Lane) -> Option<u32> {
    let (reg, lane) = lane?;
    Some(pair.iter().position(|source| *source == reg)? as u32 * reg.ty.lanes + lane)
}

/// All the sources are of one type. Until the last shuffle, no lane leaves its run of `group` lanes.
pub fn arrange(w: &mut Builder, mut wanted: Vec<Vec<Lane>>, group: u32) -> Vec<Reg> {
    loop {
        let (mut merges, mut chosen) = (Vec::new(), Vec::new());
        for (vector, lanes) in wanted.iter().enumerate() {
            let sources = Some(sources(lanes)).filter(|sources| sources.len() > 2).unwrap_or_default();
            chosen
                .extend(sources.as_chunks().0.iter().map(|pair| (vector, merge_for(&mut merges, *pair, lanes, group))));
        }
        if merges.is_empty() {
            return wanted.iter().map(|lanes| finish(w, lanes)).collect();
        }
        let merged = Vec::from_iter(merges.iter().map(|Merge { pair: [a, b], picks }| {
            w.shuffle(*a, *b, a.ty.lanes, |lane| {
                *picks[(lane / group) as usize].get((lane % group) as usize).unwrap_or(&lane)
            })
        }));
        let before = wanted.clone();
        for (vector, merge) in chosen {
            let Merge { pair, picks } = &merges[merge];
            for (lane, old) in wanted[vector].iter_mut().zip(&before[vector]) {
                if let Some(pick) = pick(*pair, *old) {
                    let run = pick % pair[0].ty.lanes / group;
                    let at = picks[run as usize].iter().position(|taken| *taken == pick).expect("the merge has it");
                    *lane = Some((merged[merge], run * group + at as u32));
                }
            }
        }
    }
}

/// The number of a merge that has all that `lanes` wants of a pair: the pair's last, if that has room.
fn merge_for(merges: &mut Vec<Merge>, pair: [Reg; 2], lanes: &[Lane], group: u32) -> usize {
    let (have, runs) = (pair[0].ty.lanes, (pair[0].ty.lanes / group) as usize);
    let extended = |mut picks: Vec<Vec<u32>>| {
        for pick in lanes.iter().filter_map(|lane| pick(pair, *lane)) {
            let run = &mut picks[(pick % have / group) as usize];
            run.extend((!run.contains(&pick)).then_some(pick));
        }
        picks
    };
    if let Some(last) = merges.iter().rposition(|merge| merge.pair == pair) {
        let picks = extended(merges[last].picks.clone());
        if picks.iter().all(|run| run.len() <= group as usize) {
            merges[last].picks = picks;
            return last;
        }
    }
    merges.push(Merge { pair, picks: extended(vec![Vec::new(); runs]) });
    merges.len() - 1
}

fn finish(w: &mut Builder, lanes: &[Lane]) -> Reg {
    let sources = sources(lanes);
    let pair = [sources[0], sources[sources.len() - 1]];
    w.shuffle(pair[0], pair[1], lanes.len() as u32, |lane| {
        pick(pair, lanes[lane as usize]).unwrap_or(lane % pair[0].ty.lanes)
    })
}
