//! Every interleaving, up to a bound on preemptions, and every stale read that the memory model allows.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::thread::{self, JoinHandle};

use crate::protocol::{EMPTY, RUNNING, STOPPED, Shared, Signals, Slot};
use crate::sys::{self, AtomicU32, AtomicU64, Cancel, Event, wait_until};

/// `LOOM_MAX_PREEMPTIONS` overrides the bound.
fn check(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        sys::boot();
        test();
    });
}

fn spawn<S: 'static, T: 'static>(state: &Arc<S>, work: impl FnOnce(&S) -> T + 'static) -> JoinHandle<T> {
    let state = state.clone();
    thread::spawn(move || work(&state))
}

#[derive(Default)]
struct Marker {
    value: AtomicU64,
    event: Event,
}

impl Marker {
    fn add(&self) {
        self.value.fetch_add(1, Release);
        self.event.notify();
    }

    fn wait_for(&self, value: u64) {
        wait_until(&[&self.event], None, &Cancel, || (self.value.load(Acquire) >= value).then_some(())).unwrap();
    }
}

struct Ring {
    write_index: AtomicU64,
    read_index: AtomicU64,
    known_read: AtomicU64,
    signals: Signals,
    slots: Vec<Slot>,
}

impl Ring {
    fn new(size: usize) -> Arc<Ring> {
        let [doorbell, room, stopped] = Default::default();
        let [write_index, read_index, known_read] = Default::default();
        let signals = Signals { doorbell, room, stopped, state: AtomicU32::new(RUNNING) };
        let slots = (0..size).map(|_| Slot([EMPTY, 0].map(AtomicU64::new))).collect();
        Arc::new(Ring { write_index, read_index, known_read, signals, slots })
    }

    fn shared(&self) -> Shared<'_> {
        let Ring { write_index, read_index, signals, slots, .. } = self;
        Shared { write_index, read_index, signals, slots }
    }

    /// As `Producer::publish` does.
    fn publish(&self, tag: u64) -> bool {
        let shared = self.shared();
        while shared.is_running() {
            if let Some(index) = shared.try_reserve(1, &self.known_read) {
                shared.fill(index, [tag << 8, tag]);
                return shared.ring_doorbell();
            }
            shared.wait_for_room(1, None, &Cancel).unwrap();
        }
        false
    }

    /// As a `Processor` is used.
    fn consume(&self, count: u64) -> Vec<u64> {
        let shared = self.shared();
        let next = |index| {
            shared.sleep_for_packet(index, &Cancel, || false).unwrap();
            let [header, body] = shared.take(index).unwrap();
            assert_eq!(header, body << 8, "a torn packet");
            shared.release(index + 1);
            body
        };
        (0..count).map(next).collect()
    }
}

#[test]
fn no_sleeper_misses_a_change() {
    check(3, || {
        let marker = Arc::new(Marker::default());
        let waiters = [1, 2].map(|value| spawn(&marker, move |marker| marker.wait_for(value)));
        marker.add();
        marker.add();
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    });
}

#[test]
fn racing_notifiers_leave_nobody_asleep() {
    check(3, || {
        let marker = Arc::new(Marker::default());
        let notifiers = [(); 2].map(|()| spawn(&marker, Marker::add));
        marker.wait_for(2);
        notifiers.into_iter().for_each(|notifier| notifier.join().unwrap());
    });
}

#[test]
fn a_wait_for_any_is_woken_by_its_last_event() {
    check(4, || {
        let markers = Arc::new([Marker::default(), Marker::default()]);
        let notifier = spawn(&markers, |markers| markers[1].add());
        let first_set = || markers.iter().position(|marker| marker.value.load(Acquire) != 0);
        assert_eq!(wait_until(&[&markers[0].event, &markers[1].event], None, &Cancel, first_set), Ok(1));
        notifier.join().unwrap();
    });
}

#[test]
fn packets_wrap_around_in_order() {
    check(2, || {
        let ring = Ring::new(2);
        let producer = spawn(&ring, |ring| assert!((1..=3).all(|tag| ring.publish(tag))));
        assert_eq!(ring.consume(3), [1, 2, 3]);
        producer.join().unwrap();
    });
}

#[test]
fn two_producers_share_a_ring() {
    for size in [1, 2] {
        check(2, move || {
            let ring = Ring::new(size);
            let producers = [1, 2].map(|tag| spawn(&ring, move |ring| assert!(ring.publish(tag))));
            assert!(matches!(ring.consume(2)[..], [1, 2] | [2, 1]));
            producers.into_iter().for_each(|producer| producer.join().unwrap());
        });
    }
}

#[test]
fn a_stop_finds_each_packet_or_its_producer_is_told() {
    check(3, || {
        let ring = Ring::new(1);
        let producer = spawn(&ring, |ring| [1, 2].map(|tag| ring.publish(tag)));
        let mut left = Vec::new();
        ring.shared().stop(|packets| left = packets);
        let [first, second] = producer.join().unwrap();
        assert!(!second && (!first || left == [[1 << 8, 1]]));
        assert_eq!(ring.signals.state.load(Relaxed), STOPPED);
    });
}
