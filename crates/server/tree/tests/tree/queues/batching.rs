//! Queues on a device that wants batches, as a GPU does.

use std::sync::Arc;

use gpufs_device::{Cancel, Capabilities, Command, Compiled, Context, Device, Memory, Region, Result, Submission};
use gpufs_shm::aql::{Condition, Operation, Packet};
use parking_lot::Mutex;

use super::rig::{Buffer, Kernel, ONE, Queue, TALLY, nothing};
use crate::support::{Shell, device};

/// The cpu device with the usual batch limit. It notes the length of each batch.
#[derive(Clone)]
struct Batching<T> {
    inner: T,
    imports: bool,
    lengths: Arc<Mutex<Vec<usize>>>,
}

impl Device for Batching<Arc<dyn Device>> {
    fn info(&self) -> &Capabilities {
        self.inner.info()
    }

    fn open(&self, account: &Arc<gpufs_device::Account>) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(Batching {
            inner: self.inner.open(account)?,
            imports: self.imports,
            lengths: self.lengths.clone(),
        }))
    }
}

impl Context for Batching<Arc<dyn Context>> {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        self.inner.allocate(len)
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        if self.imports { self.inner.import(region, len) } else { Ok(None) }
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        self.inner.reach(foreign)
    }

    fn build(&self, request: &gpufs_device::BuildRequest) -> Result<Compiled> {
        self.inner.build(request)
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        self.lengths.lock().push(batch.len());
        self.inner.submit(batch, cancel)
    }
}

struct Bench {
    shell: Shell,
    lengths: Arc<Mutex<Vec<usize>>>,
    queue: Queue,
    kernel: Kernel,
    tallies: Buffer,
    kernargs: Buffer,
}

impl Bench {
    fn new(imports: bool) -> Bench {
        let lengths = Arc::default();
        let shell = Shell::on(Arc::new(Batching { inner: device(), imports, lengths: Arc::clone(&lengths) }));
        let (queue, kernel, tallies) =
            (Queue::new(&shell, 2048), Kernel::new(&shell, &TALLY), Buffer::holding(&shell, &[0; 2]));
        Bench { kernargs: Buffer::kernargs(&shell, &[tallies.whole()], &[0]), shell, lengths, queue, kernel, tallies }
    }

    fn tally(&self) -> Packet {
        self.kernel.over(ONE, self.kernargs.surface)
    }

    /// Makes all the packets ready at the same moment.
    fn release(&self, packets: &[Packet]) {
        let gate = Buffer::signal(&self.shell, 1);
        self.queue.publish(&[&[Packet::new(Operation::BarrierAnd([gate.signal; 5]))], packets].concat());
        gate.marker.store(0);
    }

    fn batches(&self, packets: &[Packet]) -> Vec<usize> {
        self.release(packets);
        self.queue.run(&[]);
        std::mem::take(&mut self.lengths.lock())
    }
}

#[test]
fn ready_packets_share_a_batch_even_when_staged() {
    for bench in [true, false].map(Bench::new) {
        let done = Buffer::signal(&bench.shell, 1100);
        assert_eq!(bench.batches(&[bench.tally().with_completion(done.signal); 1100]), [256, 256, 256, 256, 76]);
        assert_eq!((done.marker.load(), bench.tallies.words()), (0, vec![1100, 0]));
    }
}

#[test]
fn a_batch_ends_at_a_signal_that_later_work_would_delay() {
    let bench = Bench::new(true);
    let (tally, [first, second]) = (bench.tally(), [1; 2].map(|value| Buffer::signal(&bench.shell, value)));
    let packets = [tally, tally.with_completion(first.signal), tally.with_completion(second.signal), tally];
    assert_eq!(bench.batches(&packets), [2, 1, 1]);
}

#[test]
fn kernargs_that_an_earlier_packet_writes_are_read_after_it() {
    let bench = Bench::new(true);
    let retarget = Packet::new(Operation::Fill { destination: bench.kernargs.surface + 16, pattern: 1, size: 4 });
    assert_eq!(bench.batches(&[bench.tally(), retarget, bench.tally(), bench.tally()]), [2, 2]);
    assert_eq!(bench.tallies.words(), [1, 2]);
}

#[test]
fn a_wait_that_is_already_met_splits_no_batch_unless_the_queue_will_undo_it() {
    let bench = Bench::new(true);
    let marker = bench.tallies.signal;
    let wait = Operation::WaitMarker { marker, condition: Condition::Eq, value: 0, mask: -1 };
    let wait = Packet { barrier: false, ..Packet::new(wait) };
    assert_eq!(bench.batches(&[bench.tally(), wait, bench.tally()]), [2]);
    bench.release(&[Packet::new(Operation::WriteMarker { marker, value: 1 }), wait]);
    assert_eq!(bench.tallies.wait_for(1), Ok(1));
    bench.queue.await_hold();
}

#[test]
fn packets_before_a_bad_one_complete() {
    let bench = Bench::new(true);
    let [before, after] = [1; 2].map(|value| Buffer::signal(&bench.shell, value));
    let bad = bench.kernel.over(ONE, 8);
    bench.release(&[bench.tally().with_completion(before.signal), bad, nothing().with_completion(after.signal)]);
    bench.queue.assert_stopped(after.wait_for(0), "packet 2: kernarg_address");
    assert_eq!((before.marker.load(), bench.tallies.words()), (0, vec![1, 0]));
}
