//! The `marker` file and `wait`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use gpufs_shm::{Condition, Marker, WaitError};
use gpufs_wire::{Cancel, Sharing};
use libc::{ECANCELED, EINTR, EINVAL, ESTALE, ETIMEDOUT};

use crate::support::*;

fn with_buffer() -> Shell {
    let sh = Shell::new();
    sh.ok("ctl", "n b 4");
    sh
}

fn mapped(sh: &Shell) -> Marker {
    Marker::in_region(
        gpufs_shm::Region::from_fd(sh.share("0/marker", Sharing::Map).unwrap().unwrap().descriptors.remove(0))
            .unwrap()
            .into(),
    )
    .unwrap()
}

#[test]
fn a_marker_is_a_signed_number() {
    let sh = with_buffer();
    assert_eq!(sh.cat("0/marker"), "0\n");
    for (text, value) in [("7", 7), ("\u{feff} 0x10\r\n", 16), ("-9223372036854775808\n", i64::MIN), ("-0x1", -1)] {
        sh.put("0/marker", text.as_bytes()).unwrap();
        assert_eq!(sh.cat("0/marker"), format!("{value}\n"));
    }
    for text in [&b"\n"[..], b"x", b"1 2", b"1.5", b"--1", b"1K", b"9223372036854775808", b"\x01\0\0\0", b"\xff"] {
        fails_with(sh.put("0/marker", text), EINVAL, "a marker's value must be a whole number");
    }
    assert_eq!(sh.cat("0/marker"), "-1\n");

    let file = sh.hold("0/marker");
    [(0, "1\n"), (2, "23"), (4, "\n")].iter().for_each(|(offset, text)| file.write(*offset, text.as_bytes()).unwrap());
    sh.ok("0/ctl", "resident\nevict");
    assert_eq!(file.text(), "23\n");
    sh.ok("0/ctl", "resident\nwait eq 23 0");
    sh.ok("ctl", "d 0\nn b");
    fails(file.write(0, b"1"), ESTALE, "buffer 0 was deleted");
    assert_eq!(sh.cat("0/marker"), "0\n");
}

#[test]
fn conditions_compare_signed_numbers() {
    let sh = with_buffer();
    sh.ok("0/marker", "-1");
    let table = [("", "yyn"), ("ge", "yyn"), ("lt", "nny"), ("eq", "nyn"), ("ne", "yny")];
    for (condition, answers) in table {
        for (value, answer) in [-2, -1, 0].into_iter().zip(answers.chars()) {
            match sh.echo("0/ctl", &format!("wait {condition} {value} 0")) {
                outcome if answer == 'y' => outcome.unwrap(),
                outcome => fails(outcome, ETIMEDOUT, "the wait timed out; the marker is -1"),
            }
        }
    }
    sh.ok("0/ctl", "wait -1 0xffffffffffffffff");
    for arguments in ["", "ge", "gt 1", "1 2 3", "1 -1", "1 1s", "eq lt 1"] {
        fails_with(sh.echo("0/ctl", &format!("wait {arguments}")), EINVAL, "usage: wait [ge|lt|eq|ne] VALUE [MS]");
    }
}

#[test]
fn a_timeout_is_never_early() {
    let (sh, start) = (with_buffer(), Instant::now());
    fails_with(sh.echo("0/ctl", "wait 1 30"), ETIMEDOUT, "timed out");
    assert!(start.elapsed() >= Duration::from_millis(30));
}

#[test]
fn every_way_to_set_a_marker_wakes_those_whom_it_suits() {
    let sh = with_buffer();
    let mut waiters: Vec<_> = (1..=4).map(|value| sh.start_wait(0, &format!("{value}"), &Cancel::new())).collect();
    let addresses = sh.resident(0, "");
    sh.window(4, addresses).unwrap();
    let ways: [&dyn Fn(); 4] = [
        &|| sh.ok("0/marker", "1"),
        &|| sh.ok("1/marker", "2"),
        &|| sh.hold("bus").write(addresses.1, &bytes(&[3])).unwrap(),
        &|| mapped(&sh).store(4),
    ];
    for way in ways {
        way();
        waiters.remove(0).join().unwrap().unwrap();
        assert_eq!(sh.number("0/info", "waiting"), waiters.len() as u64);
    }
}

#[test]
fn a_wait_can_be_interrupted_stopped_or_left_behind() {
    let (sh, cancel) = (with_buffer(), Cancel::new());
    let [interrupted, stopped] = [&cancel, &Cancel::new()].map(|cancel| sh.start_wait(0, "1", cancel));
    cancel.cancel();
    fails(interrupted.join().unwrap(), EINTR, "the wait was interrupted");
    sh.ok("ctl", "stop 0");
    fails(stopped.join().unwrap(), ECANCELED, "the wait was stopped");

    let (waiter, marker) = (sh.start_wait(0, "1", &Cancel::new()), mapped(&sh));
    sh.ok("ctl", "d 0");
    fails(waiter.join().unwrap(), ESTALE, "buffer 0 was deleted");
    assert!(matches!(marker.poll(Condition::Ge, 1), Some(Err(WaitError::Closed(_)))));
}

#[test]
fn a_guests_wait_ends_when_the_buffer_leaves() {
    for ending in ["evicted", "deleted", "closed to this user"] {
        let [ann, bob, _] = three_users();
        let owner = ann.hold("ctl");
        owner.say("autofree\nn b 4").unwrap();
        let addresses = ann.resident(0, "bob");
        bob.window(4, addresses).unwrap();
        let waiter = bob.start_wait(0, "1", &Cancel::new());
        match ending {
            "evicted" => ann.ok("0/ctl", "evict"),
            "deleted" => drop(owner),
            _ => ann.ok("0/ctl", "resident"),
        }
        let message = format!("the buffer at {:#x} was {ending}", addresses.0);
        fails(waiter.join().unwrap(), ESTALE, &message);
        fails(bob.echo("0/ctl", "wait 1"), ESTALE, &message);
    }
}

#[test]
fn the_last_value_of_a_buffer_that_left_still_counts() {
    let sh = with_buffer();
    sh.window(4, sh.resident(0, "")).unwrap();
    let waiter = sh.start_wait(1, "5", &Cancel::new());
    sh.ok("0/marker", "5");
    sh.ok("ctl", "d 0");
    waiter.join().unwrap().unwrap();
    sh.ok("1/ctl", "wait 5");
}

#[test]
fn eviction_parts_a_marker_from_those_who_mapped_it() {
    let sh = with_buffer();
    sh.resident(0, "");
    let (old, waiter) = (mapped(&sh), sh.start_wait(0, "1", &Cancel::new()));
    sh.ok("0/ctl", "evict");
    fails_with(waiter.join().unwrap(), ESTALE, "was evicted");
    assert!(matches!(old.poll(Condition::Ge, 1), Some(Err(WaitError::Closed(why))) if why.contains("evicted")));
    old.store(9);
    assert_eq!((mapped(&sh).load(), &*sh.cat("0/marker")), (0, "0\n"));
}

#[test]
fn a_scribbled_marker_fails_its_waits_and_nothing_else() {
    let sh = with_buffer();
    let page = File::from(sh.share("0/marker", Sharing::Map).unwrap().unwrap().descriptors.remove(0));
    page.write_all_at(&vec![0x9b; page.metadata().unwrap().len() as usize], 0).unwrap();
    fails_with(sh.echo("0/ctl", "wait 1"), libc::EIO, "overwritten");
    sh.ok("0/ctl", "resident\nevict");
    sh.ok("0/marker", "1");
    fails_with(sh.echo("0/ctl", "wait 2 0"), ETIMEDOUT, "the marker is 1");
}

#[test]
fn data_written_before_a_marker_is_there_after_the_wait() {
    let [ann, bob, _] = three_users();
    ann.ok("ctl", "n b 4K");
    let (surface, marker) = ann.resident(0, "bob");
    bob.window(0, (surface, marker)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for frame in 1..=300 {
                bob.hold("bus").write(surface, &bytes(&[frame; 1024])).unwrap();
                bob.hold("bus").write(marker, &bytes(&[frame])).unwrap();
                bob.ok("0/ctl", "wait lt 0 30000");
            }
        });
        for frame in 1..=300 {
            ann.ok("0/ctl", &format!("wait eq {frame} 30000"));
            assert!(ann.words("0/buffer") == [frame; 1024]);
            ann.ok("0/marker", "-1");
        }
    });
}
