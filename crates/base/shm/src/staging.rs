//! Long copies by way of a few slots of memory, which this process fills or empties while a device works on the others.

use std::collections::VecDeque;
use std::{io, panic, thread};

use crate::without_signals;

/// One thread copies at a third of the speed of a GPU's bus.
const MAX_THREADS: usize = 4;
const MIN_BYTES_A_THREAD: usize = 8 << 20;

pub struct CopyPipeline {
    pub slot_bytes: usize,
    pub threads: usize,
    slots_a_thread: usize,
}

impl CopyPipeline {
    pub fn new(slot_bytes: usize, slots_a_thread: usize, cores: usize) -> Self {
        Self { slot_bytes, slots_a_thread, threads: cores.clamp(1, MAX_THREADS) }
    }

    pub fn slots(&self) -> usize {
        self.threads * self.slots_a_thread
    }

    /// `parts` are the bytes, in chunks of `slot_bytes`. `start` gets a free slot's number, a part's offset and the part.
    /// The slot is free again once `finish` has had the result. The outer error is that of starting a thread.
    pub fn run<P: Send, C, E: Send>(
        &self,
        parts: impl ExactSizeIterator<Item = P>,
        start: impl Fn(usize, usize, P) -> Result<C, E> + Sync,
        finish: impl Fn(C) -> Result<(), E> + Sync,
    ) -> io::Result<Result<(), E>> {
        let work = &|thread: usize, parts: &mut dyn Iterator<Item = (usize, P)>| {
            let mut under_way = VecDeque::new();
            for (index, part) in parts {
                if under_way.len() == self.slots_a_thread {
                    under_way.pop_front().map_or(Ok(()), &finish)?;
                }
                let slot = thread * self.slots_a_thread + index % self.slots_a_thread;
                under_way.push_back(start(slot, index * self.slot_bytes, part)?);
            }
            under_way.into_iter().try_for_each(&finish)
        };
        let threads = (parts.len() * self.slot_bytes / MIN_BYTES_A_THREAD).clamp(1, self.threads);
        let (share, mut parts) = (parts.len().div_ceil(threads), parts.enumerate());
        if threads == 1 {
            return Ok(work(0, &mut parts));
        }
        thread::scope(|scope| {
            let spawn = |thread| {
                let mut share = Vec::from_iter(parts.by_ref().take(share)).into_iter();
                thread::Builder::new()
                    .name("gpufs-staging".into())
                    .spawn_scoped(scope, move || work(thread, &mut share))
            };
            let others = without_signals(|| (1..threads).map(spawn).collect::<io::Result<Vec<_>>>())?;
            let join =
                |other: thread::ScopedJoinHandle<_>| other.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            Ok(work(0, &mut parts).and_then(|()| others.into_iter().try_for_each(join)))
        })
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn each_part_passes_once_through_a_slot_that_is_free() {
        let pipeline = CopyPipeline::new(2 << 20, 3, 64);
        for count in [0, 1, 4, 8, 13, 17, 50] {
            let (slots, done) = (Mutex::new(vec![None; pipeline.slots()]), Mutex::new(Vec::new()));
            let start = |slot: usize, offset, part: usize| {
                assert_eq!((slots.lock()[slot].replace(part), offset), (None, part << 21));
                Ok::<_, ()>(slot)
            };
            let finish = |slot: usize| slots.lock()[slot].take().map(|part| done.lock().push(part)).ok_or(());
            pipeline.run(0..count, start, finish).unwrap().unwrap();
            let mut done = done.into_inner();
            done.sort();
            assert_eq!(done, Vec::from_iter(0..count));
        }
    }

    #[test]
    fn a_failure_on_any_thread_is_the_result() {
        let pipeline = CopyPipeline::new(2 << 20, 2, 4);
        for bad in 0..20 {
            let finish = |part| if part == bad { Err(part) } else { Ok(()) };
            assert_eq!(pipeline.run(0..20, |_, _, part| Ok(part), finish).unwrap(), Err(bad));
        }
    }
}
