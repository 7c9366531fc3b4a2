//! A queue's files and commands.

use std::thread;

use gpufs_shm::WaitError;
use gpufs_shm::aql::{Operation, Packet};
use gpufs_wire::Cancel;

use super::rig::{Buffer, Queue, eventually, nothing};
use crate::support::{BOTH, COUNT, Shell, fails, fails_with};

#[test]
fn a_new_queue() {
    let shell = Shell::new();
    shell.ok("ctl", "n q");
    shell.ok("0/ctl", "name work");
    assert_eq!(shell.ls("named/work"), "ctl info queue");
    let info = "type queue\nid 0\nname work\npackets 1024\nstate running\nwrite_index 0\nread_index 0\ncompleted 0\n";
    assert_eq!((shell.cat("0/info").as_str(), shell.number("info", "queues")), (info, 1));
    for packets in [0, 100, 1 << 18] {
        fails_with(
            shell.echo("ctl", &format!("n q {packets}")),
            libc::EINVAL,
            "a power of two of packets, up to 131072",
        );
    }
    fails_with(shell.echo("0/ctl", "c"), libc::EINVAL, "this is a queue's ctl");
}

#[test]
fn a_handle_needs_a_compiled_entry_point() {
    let shell = Shell::ready(&COUNT, &[0]);
    fails(shell.echo("1/ctl", "kernel other"), libc::EINVAL, "no entry point 'other'; the shader has main");
    shell.put("1/shader", &COUNT).unwrap();
    fails_with(shell.echo("1/ctl", "kernel main"), libc::EINVAL, "changed since the last compile");
}

#[test]
fn a_write_may_be_longer_than_the_ring_and_cut_by_its_transport() {
    let shell = Shell::new();
    let (queue, done) = (Queue::new(&shell, 4), Buffer::signal(&shell, 101));
    let (file, packet) = (shell.hold("0/queue"), nothing().with_completion(done.signal).encode());
    fails(file.write(0, &packet[..63]), libc::EINVAL, "a queue takes whole packets of 64 bytes, not 63 bytes");
    packet.repeat(100).chunks(1000).for_each(|piece| file.write(0, piece).unwrap());
    let newline = Packet::new(Operation::WriteMarker { marker: done.signal, value: 10 }).encode();
    assert_eq!(done.wait_for(1), Ok(1));
    newline.split_inclusive(|&byte| byte == b'\n').for_each(|line| file.write(0, line).unwrap());
    assert_eq!((done.wait_for(10), queue.info("completed")), (Ok(10), "101".into()));
    file.write(0, b"oops\n").unwrap();
    drop(file);
    assert_eq!(shell.cat("error"), "a queue takes whole packets of 64 bytes, not 5 bytes\n");
}

#[test]
fn a_write_to_a_full_ring_can_be_interrupted_and_says_what_went_in() {
    let shell = Shell::new();
    let (queue, gate) = (Queue::new(&shell, 2), Buffer::signal(&shell, 1));
    queue.publish(&[Packet::new(Operation::BarrierAnd([gate.signal; 5]))]);
    queue.await_hold();
    let (file, cancel, packet) =
        (shell.node("0/queue").unwrap().open(BOTH).unwrap(), Cancel::new(), nothing().encode());
    cancel.cancel();
    fails(file.write(0, &packet.repeat(3), &cancel), libc::ECANCELED, "the write was interrupted after 2 packets");
    fails_with(file.write(0, &packet, &cancel), libc::EINTR, "interrupted");
    thread::scope(|scope| {
        scope
            .spawn(|| fails(file.write(0, &packet, &Cancel::new()), libc::EIO, "queue 0 stopped: by a 'stop' command"));
        shell.ok("ctl", "stop 0");
    });
    assert_eq!(queue.info("write_index"), "3");
}

#[test]
fn autofree_stops_a_queue_that_is_still_mapped() {
    let shell = Shell::new();
    let ctl = shell.hold("ctl");
    ctl.say("autofree\nn q").unwrap();
    let queue = Queue::map(&shell, 0);
    drop(ctl);
    eventually(|| queue.producer.ring().stop_reason().is_some());
    assert_eq!(queue.try_publish(&[nothing()]), Err(WaitError::Failed("queue 0 stopped: it was deleted".into())));
    assert_eq!(shell.number("info", "queues"), 0);
}
