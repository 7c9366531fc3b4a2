//! Producers and a processor, each with a mapping of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use gpufs_shm::aql::{BadPacket, Condition, Fault, Operation, Packet, Processor, Producer, RawPacket, Ring};
use gpufs_shm::{Cancel, Marker, WaitError};

fn ends(size: u32) -> (Producer, Processor) {
    let ring = Arc::new(Ring::create(size, 0).unwrap());
    (Producer::from_fd(ring.fd().try_clone_to_owned().unwrap()).unwrap(), Processor::new(ring))
}

fn tagged(tag: u64) -> RawPacket {
    Packet::new(Operation::BarrierAnd([tag; 5])).encode()
}

fn next(processor: &mut Processor) -> Result<RawPacket, Fault> {
    processor.sleep(&Cancel::new())?;
    Ok(processor.take().unwrap().1)
}

#[test]
fn a_full_ring_takes_nothing_until_there_is_room() {
    let ((producer, mut processor), never) = (ends(4), Cancel::new());
    producer.publish(&[0, 1, 2].map(tagged), None, &never).unwrap();
    assert_eq!(producer.publish(&[9, 9].map(tagged), Some(Instant::now()), &never), Err(WaitError::TimedOut));
    thread::scope(|scope| {
        scope.spawn(|| producer.publish(&(3..100).map(tagged).collect::<Vec<_>>(), None, &never).unwrap());
        (0..100).for_each(|tag| assert_eq!(next(&mut processor), Ok(tagged(tag))));
    });
    assert_eq!(processor.take(), None);
}

#[test]
fn nothing_that_a_producer_does_leaves_a_hole() {
    let ((producer, mut processor), never) = (ends(4), Cancel::new());
    drop(producer.reserve(1, None, &never).unwrap());
    producer.publish(&[[1; 64]], None, &never).unwrap();
    assert_eq!(Packet::decode(&next(&mut processor).unwrap()).unwrap().operation, Operation::BarrierAnd([0; 5]));
    assert_eq!(Packet::decode(&next(&mut processor).unwrap()), Err(BadPacket::Invalid));
}

#[test]
fn a_stop_wakes_all_who_wait() {
    let ((producer, processor), never, marker) = (ends(1), Cancel::new(), Marker::create(None).unwrap());
    let stopped = Some(WaitError::Failed("because".into()));
    producer.publish(&[tagged(1)], None, &never).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(producer.publish(&[tagged(2)], None, &never).err(), stopped));
        scope.spawn(|| assert_eq!(producer.wait(&marker, Condition::Eq, 1, None, &never).err(), stopped));
        thread::sleep(Duration::from_millis(20));
        processor.stop(&WaitError::Failed("because".into()), |left| assert_eq!(left, [tagged(1)]));
    });
}

#[test]
fn a_forked_child_that_dies_is_not_taken_for_its_parent() {
    let (producer, mut processor) = ends(4);
    // SAFETY: the child takes no lock that another thread may hold but the allocator's, which the C library frees.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(producer.reserve(1, None, &Cancel::new()).map(std::mem::forget).is_err().into()),
            child => assert_eq!(libc::waitpid(child, std::ptr::null_mut(), 0), child),
        }
    }
    producer.publish(&[tagged(1)], None, &Cancel::new()).unwrap();
    assert_eq!(next(&mut processor), Err(Fault::ProducerDied(0)));
}

#[test]
fn slots_to_be_filled_in_place_have_an_owner_too() {
    let (producer, mut processor) = ends(4);
    let reserve = || producer.reserve(1, None, &Cancel::new()).and_then(|reservation| reservation.finish());
    // SAFETY: as above.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(reserve().and_then(|()| reserve()).is_err().into()),
            child => assert_eq!(libc::waitpid(child, std::ptr::null_mut(), 0), child),
        }
    }
    // Neither the parent nor a newcomer takes over the child's slots.
    let _newcomer = Producer::from_fd(producer.ring().fd().try_clone_to_owned().unwrap()).unwrap();
    reserve().unwrap();
    assert_eq!(next(&mut processor), Err(Fault::ProducerDied(0)));
}

#[test]
fn a_packet_that_stops_its_queue_has_still_been_published() {
    let (producer, mut processor) = ends(4);
    let mut reservation = producer.reserve(1, None, &Cancel::new()).unwrap();
    reservation.push(&tagged(1));
    assert_eq!(next(&mut processor), Ok(tagged(1)));
    processor.stop(&WaitError::Failed("because".into()), |left| assert!(left.is_empty()));
    assert_eq!(reservation.finish(), Ok(()));
    assert_eq!(producer.publish(&[tagged(2)], None, &Cancel::new()), Err(WaitError::Failed("because".into())));
}

#[test]
fn a_living_producer_outlasts_the_grace_that_an_unknown_one_gets() {
    let ((slow, mut patient), (unknown, mut strict)) = (ends(4), ends(4));
    let mut reservation = slow.reserve(1, None, &Cancel::new()).unwrap();
    let ((in_place, mut lenient), enough) = (ends(4), Cancel::new());
    in_place.reserve(1, None, &enough).unwrap().finish().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(lenient.sleep(&enough), Err(Fault::Cancelled)));
        scope.spawn(|| assert_eq!(next(&mut patient), Ok(tagged(7))));
        unknown.ring().write_index().fetch_add(1, SeqCst);
        assert_eq!(next(&mut strict), Err(Fault::NeverFilled(0)));
        thread::sleep(Duration::from_millis(300));
        enough.cancel();
        reservation.push(&tagged(7));
        reservation.finish().unwrap();
    });
}

#[test]
fn other_memory_is_not_taken_for_a_ring() {
    for len in [0, 4096, 8192 + 64] {
        let region = gpufs_shm::Region::create(len).unwrap();
        assert!(Ring::from_fd(region.fd().unwrap().try_clone_to_owned().unwrap()).is_err());
    }
}
