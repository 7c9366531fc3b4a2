//! Timestamp queries. Each is two words of a host buffer: the time, and whether that is there yet.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use ash::vk::{self, QueryResultFlags as Flags};
use gpufs_library::Batch;
use gpufs_library::raw::Memory;
use gpufs_shm::aql::Operation;

use crate::abi::{Handle, Out, Unused, create};
use crate::device::Device;
use crate::error::{Result, fail};
use crate::sync::{Signal, wait_until};

const QUERY_BYTES: u64 = 16;

pub struct QueryPool {
    words: Memory,
    /// Whether each will be available once all that has been submitted has run.
    submitted: Vec<AtomicBool>,
    /// Is written after each timestamp, to wake those who wait.
    changed: Signal,
}

#[derive(Clone)]
pub enum QueryCommand {
    Reset(Range<u32>),
    Timestamp(u32),
    Copy { queries: Range<u32>, destination: u64, stride: u64, flags: Flags },
}

fn word_bytes(flags: Flags) -> usize {
    if flags.contains(Flags::TYPE_64) { size_of::<u64>() } else { size_of::<u32>() }
}

impl QueryPool {
    fn address(&self, query: u32) -> u64 {
        self.words.address() + u64::from(query) * QUERY_BYTES
    }

    fn note(&self, queries: Range<u32>, is_submitted: bool) {
        queries.for_each(|query| self.submitted[query as usize].store(is_submitted, Relaxed));
    }

    /// A batch that `is_deferred` may run after timestamps that have not been submitted yet.
    pub fn submit(&self, command: &QueryCommand, batch: &mut Batch, is_deferred: bool) {
        match command.clone() {
            QueryCommand::Reset(queries) => {
                let size = queries.len() as u64 * QUERY_BYTES;
                batch.raw(Operation::Fill { destination: self.address(queries.start), pattern: 0, size }, &[]);
                self.note(queries, false);
            }
            QueryCommand::Timestamp(query) => {
                batch.raw(Operation::Timestamp { destination: self.address(query) }, &[]);
                batch.raw(Operation::Fill { destination: self.address(query) + 8, pattern: 1, size: 4 }, &[]);
                batch.raw(self.changed.set_packet(0), &[]);
                self.note(query..query + 1, true);
            }
            QueryCommand::Copy { queries, destination, stride, flags } => {
                let size = word_bytes(flags) as u64;
                for (query, index) in queries.zip(0..) {
                    let (source, destination) = (self.address(query), destination + index * stride);
                    if flags.contains(Flags::WAIT) || is_deferred || self.submitted[query as usize].load(Relaxed) {
                        batch.raw(Operation::Copy { destination, source, size }, &[]);
                    }
                    if flags.contains(Flags::WITH_AVAILABILITY) {
                        batch.raw(Operation::Copy { destination: destination + size, source: source + 8, size }, &[]);
                    }
                }
            }
        }
    }

    fn time(&self, query: u32) -> Option<u64> {
        let word = |index: usize| {
            let mut word = [0; size_of::<u64>()];
            self.words.read(query as usize * QUERY_BYTES as usize + index * word.len(), &mut word);
            u64::from_le_bytes(word)
        };
        let is_available = word(1) != 0;
        std::sync::atomic::fence(Acquire);
        is_available.then(|| word(0))
    }
}

pub fn create_query_pool(
    device: Handle<Device>,
    info: &vk::QueryPoolCreateInfo,
    _: Unused,
    out: Out<Handle<QueryPool>>,
) -> Result {
    if info.query_type != vk::QueryType::TIMESTAMP {
        let problem =
            format_args!("vkCreateQueryPool: the driver has timestamps, and no {:?} queries", info.query_type);
        return Err(fail(vk::Result::ERROR_FEATURE_NOT_PRESENT, problem));
    }
    let words = device.context.allocate(info.query_count as usize * QUERY_BYTES as usize, true, false);
    let words = words.map_err(|cause| device.cannot("make a query pool", &cause))?;
    let changed = Signal::new(device.take_marker()?, 0, Arc::downgrade(&device.share()));
    create(
        out,
        QueryPool { words, submitted: (0..info.query_count).map(|_| AtomicBool::new(false)).collect(), changed },
    )
}

pub fn reset_query_pool(_: Unused, pool: &QueryPool, first: u32, count: u32) {
    pool.words.write(first as usize * QUERY_BYTES as usize, &vec![0; count as usize * QUERY_BYTES as usize]);
    pool.note(first..first + count, false);
}

#[expect(clippy::too_many_arguments, reason = "they are Vulkan's")]
pub fn get_query_pool_results(
    device: &Device,
    pool: &QueryPool,
    first: u32,
    count: u32,
    _size: usize,
    data: *mut u8,
    stride: u64,
    flags: Flags,
) -> Result {
    let (size, mut outcome) = (word_bytes(flags), Ok(()));
    for (query, index) in (first..first + count).zip(0..) {
        if flags.contains(Flags::WAIT) {
            wait_until(device, &[&pool.changed], None, Duration::from_millis(100), || pool.time(query).is_some())?;
        }
        let time = pool.time(query);
        if time.is_none() {
            outcome = device.check_alive().and(Err(vk::Result::NOT_READY));
        }
        let availability = flags.contains(Flags::WITH_AVAILABILITY).then_some(time.is_some().into());
        for (offset, word) in [(0, time), (size, availability)] {
            let place = data.wrapping_add(index * stride as usize + offset);
            // SAFETY: the program gives room for each query's words.
            word.inspect(|word| unsafe { place.copy_from_nonoverlapping(word.to_le_bytes().as_ptr(), size) });
        }
    }
    outcome
}
