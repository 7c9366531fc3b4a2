//! A batch that works on copies, or on bytes that another device may have a copy of.

use std::ops;
use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Cancel, Command, Error, Groups, Range, Result, Submission};

use super::locks::{Claim, Claims, RangeLock};
use super::replica::Replica;
use super::{Sharers, Staged, WriteSet, sharers};
use crate::Port;
use crate::run::Run;

/// A copy starts at a multiple of this, so that offsets keep their alignment.
const ALIGNMENT: u64 = 256;

/// Nothing else that its thread has submitted may be under way, from its `submit` to the end of its wait.
pub(crate) struct StagedBatch {
    claims: Claims,
    /// Whether each of the commands' ranges may be written, in the order of `accesses`.
    writes: Vec<bool>,
}

impl StagedBatch {
    /// `None` if the commands can go straight to the device. Then `set` says what they write, and must be cleared when
    /// they have ended. `runs` has a place for each command.
    pub fn of(commands: &mut [Command], runs: &[Option<Run>], set: &WriteSet) -> Option<Self> {
        let mut has_copies = false;
        let tables = runs.iter().flatten().filter_map(|run| run.table.clone());
        let all = accesses(commands, runs).inspect(|(range, _)| has_copies |= is_staged(range));
        set.publish(all.filter_map(|(range, writes)| writes.then_some(&*range)), tables.clone());
        if !has_copies && !sharers::is_any_staged() {
            return None;
        }
        let (mut claims, mut writes) = (Claims { ranges: Vec::new(), tables: tables.collect() }, Vec::new());
        for (range, is_written) in accesses(commands, runs) {
            let (is_staged, bytes) = (is_staged(range), range.offset..range.offset + range.len);
            let buffer = is_written.then(|| Sharers::of(&range.memory)).flatten().filter(|buffer| buffer.is_staged());
            claims.ranges.extend(buffer.map(|buffer| Claim { buffer, bytes, is_staged }));
            writes.push(is_written);
        }
        if !has_copies && claims.ranges.is_empty() && claims.tables.is_empty() {
            return None;
        }
        set.clear();
        let key = |claim: &Claim| (Arc::as_ptr(&claim.buffer).addr(), claim.bytes.start, claim.bytes.end);
        claims.ranges.sort_unstable_by_key(key);
        claims.ranges.dedup_by_key(|claim| key(claim));
        Some(Self { claims, writes })
    }

    pub fn submit(self, port: &Port, mut commands: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        let _lock = RangeLock::take(self.claims, cancel)?;
        let all = accesses(&mut commands, &[]).map(|(range, _)| range).zip(self.writes);
        let mut staged: Vec<_> = all.filter(|(range, _)| is_staged(range)).collect();
        let _in_use = staged.iter().map(|(range, _)| Range::clone(range)).collect();
        staged.sort_by_key(|(range, _)| (Arc::as_ptr(&range.memory).addr(), range.offset));
        let (mut replicas, mut rest) = (Vec::new(), &mut staged[..]);
        while !rest.is_empty() {
            let (bytes, count) = first_overlapping(rest);
            let ranges = rest.split_off_mut(..count).unwrap_or_default();
            replicas.push(substitute(port, bytes, ranges)?);
        }
        let copies = Copies { replicas, _in_use, _lock };
        match port.context.submit(commands, cancel) {
            Ok(submission) => Ok(Box::new(Submitted { submission, copies })),
            Err(error) => copies.write_back(Err(error)),
        }
    }
}

fn is_staged(range: &Range) -> bool {
    Staged::of(&range.memory).is_some()
}

/// Each range, and whether it may be written. All the bindings of a dispatch with no run may.
fn accesses<'a>(commands: &'a mut [Command], runs: &'a [Option<Run>]) -> impl Iterator<Item = (&'a mut Range, bool)> {
    commands.iter_mut().enumerate().flat_map(move |(index, command)| {
        let (bindings, bus, read, written) = match command {
            Command::Dispatch(dispatch) => {
                let counts = if let Groups::Indirect(counts) = &mut dispatch.groups { Some(counts) } else { None };
                (&mut dispatch.bindings[..], &mut dispatch.bus.extra[..], counts, None)
            }
            Command::Copy { from, to } => (&mut [][..], &mut [][..], Some(from), Some(to)),
            Command::Fill { to, .. } => (&mut [][..], &mut [][..], None, Some(to)),
        };
        let entry = runs.get(index).and_then(Option::as_ref).map(|run| run.kernel.entry.point());
        let is_writable = move |at: usize| entry.is_none_or(|entry| entry.bindings[at].writable);
        let bindings = bindings.iter_mut().enumerate().map(move |(at, range)| (range, is_writable(at)));
        let written = bus.iter_mut().map(|resident| &mut resident.range).chain(written);
        bindings.chain(written.map(|range| (range, true))).chain(read.map(|range| (range, false)))
    })
}

/// How many of the sorted ranges must share a copy with the first, and the bytes of that copy.
fn first_overlapping(ranges: &[(&mut Range, bool)]) -> (ops::Range<u64>, usize) {
    let (first, mut end) = (&ranges[0].0, ranges[0].0.offset);
    let overlapping = ranges.iter().take_while(|(range, _)| {
        let overlaps = Arc::ptr_eq(&range.memory, &first.memory) && range.offset / ALIGNMENT * ALIGNMENT <= end;
        end = if overlaps { end.max(range.offset + range.len) } else { end };
        overlaps
    });
    let count = overlapping.count();
    (first.offset / ALIGNMENT * ALIGNMENT..end, count)
}

/// Copies the bytes to the device, and points the ranges at the copy.
fn substitute(port: &Port, bytes: ops::Range<u64>, ranges: &mut [(&mut Range, bool)]) -> Result<Replica> {
    let mut written = Vec::<ops::Range<u64>>::new();
    for (range, _) in ranges.iter().filter(|(range, writes)| *writes && range.len > 0) {
        match written.last_mut() {
            Some(last) if range.offset <= last.end => last.end = last.end.max(range.offset + range.len),
            _ => written.push(range.offset..range.offset + range.len),
        }
    }
    let Staged(original) = Staged::of(&ranges[0].0.memory).expect("only staged ranges are copied");
    let replica = Replica::new(port, original.clone(), bytes, &written)?;
    for (range, _) in ranges {
        (range.memory, range.offset) = (replica.local.clone(), range.offset - replica.offset);
    }
    Ok(replica)
}

struct Copies {
    replicas: Vec<Replica>,
    /// Held so that their buffers are not resized.
    _in_use: Vec<Range>,
    _lock: RangeLock,
}

impl Copies {
    /// A batch that failed keeps what it wrote, as it does in memory that is not staged. One that was cancelled may
    /// still be running.
    fn write_back<T>(self, outcome: Result<T>) -> Result<T> {
        if matches!(outcome, Err(Error::Cancelled)) {
            return outcome;
        }
        let written = self.replicas.iter().try_for_each(Replica::write_back);
        outcome.and_then(|value| written.map(|()| value))
    }
}

struct Submitted {
    submission: Box<dyn Submission>,
    copies: Copies,
}

impl Submission for Submitted {
    fn wait(self: Box<Self>) -> Result<Vec<Duration>> {
        self.copies.write_back(self.submission.wait())
    }
}
