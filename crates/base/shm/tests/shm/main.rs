//! Regions and markers, through second mappings such as another process would have.

mod plain;

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use gpufs_shm::{Cancel, Condition, Marker, Region, WaitError};

/// Long enough for a waiter to have gone to sleep.
const A_WHILE: Duration = Duration::from_millis(20);

fn copy(fd: BorrowedFd) -> OwnedFd {
    fd.try_clone_to_owned().unwrap()
}

/// How a sleeping wait for 5 or more ends, when `act` is done to another mapping of its marker.
fn outcome(act: impl FnOnce(&Marker, &Cancel)) -> Result<i64, WaitError> {
    let (ours, cancel) = (Marker::create(None).unwrap(), Cancel::new());
    let theirs = Marker::in_region(Region::from_fd(copy(ours.region().fd().unwrap())).unwrap().into()).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| theirs.wait(Condition::Ge, 5, None, &cancel));
        thread::sleep(A_WHILE);
        act(&ours, &cancel);
        waiter.join().unwrap()
    })
}

#[test]
fn a_region_is_shared_and_keeps_its_size() {
    for len in [0, 1, 5000] {
        let region = Region::create(len).unwrap();
        let file = File::from(copy(region.fd().unwrap()));
        assert!(file.set_len(len as u64 + 1).is_err() && (len == 0 || file.set_len(0).is_err()));
        file.write_all_at(&vec![7; len], 0).unwrap();
        let other = Region::from_fd(file.into()).unwrap();
        // SAFETY: it is that long, and nobody writes to it.
        assert_eq!(unsafe { std::slice::from_raw_parts(other.as_ptr(), other.len()) }, vec![7; len]);
        assert!(Marker::in_region(region.into()).is_err());
    }
    assert!(Region::from_fd(File::open("/dev/null").unwrap().into()).is_err());
}

#[test]
fn each_thing_that_can_end_a_wait_does() {
    assert_eq!(outcome(|marker, _| [4, 1 << 32].into_iter().for_each(|value| marker.store(value))), Ok(1 << 32));
    assert_eq!(outcome(|marker, _| marker.subtract(-5)), Ok(5));
    assert_eq!(outcome(|marker, _| marker.close("gone")), Err(WaitError::Closed("gone".into())));
    assert_eq!(
        outcome(|marker, _| marker.fail(&WaitError::Failed("a\nb".into()))),
        Err(WaitError::Failed("a b".into()))
    );
    assert_eq!(outcome(|_, cancel| cancel.cancel()), Err(WaitError::Interrupted));
    let (start, marker) = (Instant::now(), Marker::create(None).unwrap());
    assert_eq!(marker.wait(Condition::Ne, 0, Some(start + A_WHILE), &Cancel::new()), Err(WaitError::TimedOut));
    assert!(start.elapsed() >= A_WHILE);
}

#[test]
fn overwriting_a_marker_keeps_nobody_asleep() {
    for byte in [0, 0x80, 0xfe] {
        let overwrite =
            |marker: &Marker| File::from(copy(marker.region().fd().unwrap())).write_all_at(&[byte; 256], 0).unwrap();
        let cancelled = outcome(|marker, cancel| {
            overwrite(marker);
            cancel.cancel();
        });
        let closed = outcome(|marker, _| {
            overwrite(marker);
            marker.close("gone");
        });
        assert!(cancelled.is_err() && closed.is_err());
    }
}

#[test]
fn a_store_forgets_a_failure_but_not_a_close() {
    let marker = Marker::create(None).unwrap();
    marker.fail(&WaitError::Failed("first".into()));
    marker.fail(&WaitError::Failed("second".into()));
    assert_eq!(marker.poll(Condition::Eq, 1), Some(Err(WaitError::Failed("first".into()))));
    marker.store(-1);
    assert_eq!(marker.poll(Condition::Eq, 1), None);
    marker.close("gone");
    marker.store(-2);
    assert_eq!(marker.poll(Condition::Lt, 0), Some(Ok(-2)));
    assert_eq!(marker.poll(Condition::Eq, 1), Some(Err(WaitError::Closed("gone".into()))));
}

#[test]
fn no_wake_up_is_lost_between_spinning_and_sleeping() {
    let [ping, pong] = [(); 2].map(|()| Marker::create(None).unwrap());
    let wait = |marker: &Marker, turn| marker.wait(Condition::Eq, turn, None, &Cancel::new());
    thread::scope(|scope| {
        scope.spawn(|| (1..=1000).for_each(|turn| pong.store(wait(&ping, turn).unwrap())));
        for turn in 1..=1000 {
            thread::sleep(Duration::from_micros(turn as u64 % 200));
            ping.store(turn);
            assert_eq!(wait(&pong, turn), Ok(turn));
        }
    });
}
