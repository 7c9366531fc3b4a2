//! A batch that works on copies, or on bytes that another device may have a copy of.

use std::ops;
use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Cancel, Command, Error, Groups, Range, Result, Submission};
use gpufs_spirv::EntryPoint;

use super::replica::Replica;
use super::turns::{Claim, Turn};
use super::{Notice, Sharers, Staged, sharers};
use crate::Port;

/// A copy starts at a multiple of this, so that offsets keep their alignment.
const ALIGNMENT: u64 = 256;

/// Nothing else that its thread has submitted may be under way, from its `submit` to the end of its wait.
pub(crate) struct StagedBatch {
    claims: Vec<Claim>,
    /// Whether each of the commands' ranges may be written, in the order of `accesses`.
    writes: Vec<bool>,
}

impl StagedBatch {
    /// `None` if the commands can go straight to the device. Then the notice says what they write, and must be withdrawn
    /// when they have ended. `entry` gives the entry point of the dispatch with some index.
    pub fn of<'a>(
        commands: &mut [Command],
        entry: impl Fn(usize) -> Option<&'a EntryPoint>,
        notice: &Notice,
    ) -> Option<Self> {
        let mut has_copies = false;
        let all = accesses(commands, &entry).inspect(|(range, _)| has_copies |= is_staged(range));
        notice.post(all.filter_map(|(range, writes)| writes.then_some(&*range)));
        if !has_copies && !sharers::is_any_staged() {
            return None;
        }
        let mut batch = Self { claims: Vec::new(), writes: Vec::new() };
        for (range, writes) in accesses(commands, &entry) {
            let (is_staged, bytes) = (is_staged(range), range.offset..range.offset + range.len);
            let buffer = writes.then(|| Sharers::of(&range.memory)).flatten().filter(|buffer| buffer.is_staged());
            batch.claims.extend(buffer.map(|buffer| Claim { buffer, bytes, is_staged }));
            batch.writes.push(writes);
        }
        if !has_copies && batch.claims.is_empty() {
            return None;
        }
        notice.withdraw();
        let key = |claim: &Claim| (Arc::as_ptr(&claim.buffer).addr(), claim.bytes.start, claim.bytes.end);
        batch.claims.sort_unstable_by_key(key);
        batch.claims.dedup_by_key(|claim| key(claim));
        Some(batch)
    }

    pub fn submit(self, port: &Port, mut commands: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        let _turn = Turn::take(self.claims, cancel)?;
        let all = accesses(&mut commands, &|_| None).map(|(range, _)| range).zip(self.writes);
        let mut staged: Vec<_> = all.filter(|(range, _)| is_staged(range)).collect();
        let _in_use = staged.iter().map(|(range, _)| Range::clone(range)).collect();
        staged.sort_by_key(|(range, _)| (Arc::as_ptr(&range.memory).addr(), range.offset));
        let (mut replicas, mut rest) = (Vec::new(), &mut staged[..]);
        while !rest.is_empty() {
            let (bytes, count) = first_overlapping(rest);
            let ranges = rest.split_off_mut(..count).unwrap_or_default();
            replicas.push(substitute(port, bytes, ranges)?);
        }
        let copies = Copies { replicas, _in_use, _turn };
        match port.context.submit(commands, cancel) {
            Ok(submission) => Ok(Box::new(Submitted { submission, copies })),
            Err(error) => copies.write_back(Err(error)),
        }
    }
}

fn is_staged(range: &Range) -> bool {
    Staged::of(&range.memory).is_some()
}

/// Each range, and whether it may be written. All the bindings of a dispatch with no entry point may.
fn accesses<'a, 'b: 'a>(
    commands: &'a mut [Command],
    entry: &impl Fn(usize) -> Option<&'b EntryPoint>,
) -> impl Iterator<Item = (&'a mut Range, bool)> {
    commands.iter_mut().enumerate().flat_map(move |(index, command)| {
        let (bindings, bus, read, written) = match command {
            Command::Dispatch(dispatch) => {
                let counts = if let Groups::Indirect(counts) = &mut dispatch.groups { Some(counts) } else { None };
                (&mut dispatch.bindings[..], &mut dispatch.bus[..], counts, None)
            }
            Command::Copy { from, to } => (&mut [][..], &mut [][..], Some(from), Some(to)),
            Command::Fill { to, .. } => (&mut [][..], &mut [][..], None, Some(to)),
        };
        let entry = entry(index);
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
    _turn: Turn,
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
