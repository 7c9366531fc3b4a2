//! Whatever goes wrong stops one queue, and its waiters learn why.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread;

use gpufs_engine::Engine;
use gpufs_shm::WaitError;
use gpufs_shm::aql::{Condition, Operation, Packet};
use gpufs_tree::Server;
use gpufs_wire::Cancel;

use super::rig::{Buffer, Kernel, ONE, Queue, SPIN, TALLY, deadline, descriptor, eventually, nothing};
use crate::support::{Shell, cpu, device, fails_with, glsl};

#[test]
pub fn a_bad_packet_stops_its_own_queue() {
    let server = Server::new(Engine::new(vec![device()]));
    let [shell, stranger] = ["glenda", "stranger"].map(|user| Shell::attach(&server, user, ""));
    let (tally, data, foreign) =
        (Kernel::new(&shell, &TALLY), Buffer::new(&shell, "512"), Buffer::holding(&stranger, &[0; 8]));
    let barriers = Kernel::new(&shell, &glsl("layout(local_size_x = 4) in; void main() { barrier(); }"));
    let (deleted, foreign_kernel) = (Kernel::new(&shell, &TALLY), Kernel::new(&stranger, &TALLY));
    shell.ok("ctl", &format!("d {}", deleted.id));
    let good = Buffer::kernargs(&shell, &[data.whole()], &[0]).surface;
    let bound = |address, size| tally.over(ONE, Buffer::kernargs(&shell, &[(address, size)], &[0]).surface);
    let copy = |destination, source, size| Packet::new(Operation::Copy { destination, source, size });
    let fill = |destination, size| Packet::new(Operation::Fill { destination, pattern: 1, size });
    let indirect = |counts| Packet::new(Operation::DispatchIndirect { counts, kernel: tally.handle, kernarg: good });
    let at = data.surface;
    let cases = [
        (tally.over([0, 1, 1], good), "grid size along x is 0"),
        (Kernel { handle: 0, ..tally }.over(ONE, good), "kernel_object 0x0"),
        (deleted.over(ONE, good), "kernel_object"),
        (foreign_kernel.over(ONE, good), "kernel_object"),
        (Kernel { workgroup: [2, 1, 1], ..tally }.over(ONE, good), "is 2x1x1, and the shader's is 1x1x1"),
        (barriers.over([6, 1, 1], 0), "the shader has barriers"),
        (barriers.over([4, 1, 1], 16), "kernarg_address: nothing"),
        (tally.over(ONE, 0), "kernarg_address: nothing"),
        (tally.over(ONE, u64::MAX), "kernarg_address: nothing"),
        (tally.over(ONE, good + 4), "kernarg_address: 20 bytes"),
        (tally.over(ONE, at), "not in a host buffer"),
        (tally.over(ONE, foreign.surface), "kernarg_address: nothing"),
        (bound(foreign.surface, 4), "set 0 binding 0 (Data): nothing"),
        (bound(at + 256, u64::MAX), "pass the end"),
        (bound(at + 4, 4), "not a multiple of 8"),
        (bound(data.signal, 8), "is a marker's"),
        (indirect(at + 504), "counts: 12 bytes"),
        (indirect(at + 2), "counts: offset 2"),
        (nothing().with_completion(at), "completion_signal: bus address"),
        (nothing().with_completion(foreign.signal), "completion_signal: nothing"),
        (Packet::new(Operation::BarrierAnd([0, data.signal + 8, 0, 0, 0])), "dep_signal"),
        (Packet::new(Operation::BarrierOr([data.signal, 1, 0, 0, 0])), "dep_signal"),
        (Packet::new(Operation::BarrierOr([0; 5])), "could never complete"),
        (
            Packet::new(Operation::WaitMarker { marker: 0, condition: Condition::Eq, value: 0, mask: 0 }),
            "marker: nothing",
        ),
        (Packet::new(Operation::WriteMarker { marker: foreign.signal, value: 1 }), "marker: nothing"),
        (copy(at, foreign.surface, 4), "source: nothing"),
        (copy(at + 510, at, 4), "destination: 4 bytes"),
        (copy(at + 3, at, 4), "overlap"),
        (fill(at, 6), "multiple of 4, not 6"),
        (fill(at + 1, 4), "destination: offset 1"),
        (fill(foreign.surface, 4), "destination: nothing"),
    ];
    let (bystander, count) = (Queue::new(&shell, 4), cases.len() as i32);
    for (bad, part) in cases {
        let queue = Queue::new(&shell, 4);
        queue.assert_stopped(queue.try_run(&[tally.over(ONE, good), bad, fill(at, 512)]), part);
        assert!(queue.info("reason").starts_with("packet 1: ") && queue.info("completed") == "1");
        queue.assert_stopped(queue.try_publish(&[nothing()]), part);
        bystander.run(&[tally.over(ONE, good)]);
    }
    assert_eq!(data.words()[..2], [2 * count, 0]);
    assert_eq!((foreign.marker.poll(Condition::Ne, 0), foreign.words()), (None, vec![0; 8]));
}

#[test]
pub fn a_failure_reaches_all_who_depend_on_the_queue() {
    let shell = Shell::new();
    let [gate, link, written, done] = [1; 4].map(|value| Buffer::signal(&shell, value));
    let [first, second] = [4; 2].map(|packets| Queue::new(&shell, packets));
    let after = |buffer: &Buffer| Packet::new(Operation::BarrierAnd([buffer.signal, 0, 0, 0, 0]));
    let write = Packet::new(Operation::WriteMarker { marker: written.signal, value: 0 });
    first.publish(&[after(&gate).with_completion(link.signal), write]);
    second.publish(&[after(&link).with_completion(done.signal)]);
    [&first, &second].into_iter().for_each(Queue::await_hold);
    thread::scope(|scope| {
        scope.spawn(|| fails_with(shell.echo(&format!("{}/ctl", written.id), "wait eq 0"), libc::EIO, "was evicted"));
        shell.ok(&format!("{}/ctl", gate.id), "evict");
    });
    second.assert_stopped(done.wait_for(0), &format!("queue {} stopped: packet 0", first.id));
    // A marker that is set anew serves again.
    done.marker.store(1);
    Queue::new(&shell, 4).publish(&[nothing().with_completion(done.signal)]);
    assert_eq!(done.wait_for(0), Ok(0));
}

#[test]
fn a_withdrawn_grant_ends_a_wait_and_is_not_remembered() {
    let server = Server::new(Engine::new(vec![device()]));
    let [shell, owner] = ["glenda", "owner"].map(|user| Shell::attach(&server, user, ""));
    let (lent, gate, done) = (Buffer::holding(&owner, &[0]), Buffer::signal(&shell, 1), Buffer::signal(&shell, 1));
    owner.ok("0/ctl", "resident glenda");
    let [waiter, writer] = [4; 2].map(|packets| Queue::new(&shell, packets));
    let fill = |pattern| Packet::new(Operation::Fill { destination: lent.surface, pattern, size: 4 });
    let wait = Operation::WaitMarker { marker: lent.signal, condition: Condition::Ge, value: 1, mask: -1 };
    waiter.publish(&[Packet::new(wait).with_completion(done.signal)]);
    writer.publish(&[fill(1), Packet::new(Operation::BarrierAnd([gate.signal; 5])), fill(2)]);
    [&waiter, &writer].into_iter().for_each(Queue::await_hold);
    owner.ok("0/ctl", "resident");
    gate.marker.store(0);
    waiter.assert_stopped(done.wait_for(0), "closed to this user");
    writer.assert_stopped(writer.try_run(&[]), "packet 2: destination: nothing");
    assert_eq!(lent.words(), [1]);
}

#[test]
pub fn an_endless_kernel_ends_with_its_queue_or_its_shader() {
    let shell = Shell::on(cpu());
    for (command, of_queue, reason) in [
        ("stop", true, "by a 'stop' command"),
        ("d", true, "it was deleted"),
        ("stop", false, "packet 0: the run was stopped"),
        ("d", false, "packet 0: the run was stopped"),
    ] {
        let (spin, flag, queue) = (Kernel::new(&shell, &SPIN), Buffer::holding(&shell, &[0; 2]), Queue::new(&shell, 4));
        queue.publish(&[spin
            .over(ONE, Buffer::kernargs(&shell, &[flag.whole()], &[]).surface)
            .with_completion(flag.signal)]);
        eventually(|| flag.words()[1] == 1);
        assert_eq!(shell.number("info", "running"), 1);
        shell.ok("ctl", &format!("{command} {}", if of_queue { queue.id } else { spin.id }));
        assert_eq!(flag.wait_for(-1), Err(WaitError::Failed(format!("queue {} stopped: {reason}", queue.id))));
        assert_eq!(shell.number("info", "running"), 0);
    }
}

#[test]
fn deleting_a_shader_whose_packets_have_completed_leaves_the_queue_running() {
    let shell = Shell::new();
    let (kernel, queue) = (Kernel::new(&shell, &glsl("void main() {}")), Queue::new(&shell, 4));
    queue.run(&[kernel.over(ONE, 0)]);
    shell.ok("ctl", &format!("d {}", kernel.id));
    queue.run(&[]);
    queue.assert_stopped(queue.try_run(&[kernel.over(ONE, 0)]), "its shader was deleted");
}

#[test]
pub fn a_client_that_dies_holding_a_slot_stops_the_queue() {
    let shell = Shell::new();
    let (queue, victim) = (Queue::new(&shell, 4), Buffer::signal(&shell, 1));
    let client = Queue::map(&shell, queue.id);
    std::mem::forget(client.producer.reserve(1, None, &Cancel::new()).unwrap());
    queue.publish(&[nothing().with_completion(victim.signal)]);
    // This closes its descriptors, which is all that the server can see of a death.
    drop(client);
    queue.assert_stopped(victim.wait_for(0), "packet 0 was reserved by a client that died");
}

#[test]
pub fn a_scribbled_ring_harms_nothing_else() {
    let shell = Shell::new();
    let (bystander, never) = (Queue::new(&shell, 4), Buffer::signal(&shell, 1));
    for seed in 0..200 {
        let (queue, mut random) = (Queue::new(&shell, 8), fastrand::Rng::with_seed(seed));
        queue.run(&[nothing(); 11][..random.usize(..12)]);
        let ring = File::from(descriptor(&shell, &format!("{}/queue", queue.id)));
        let len = ring.metadata().unwrap().len();
        // The indices, the words that sleepers use, the slots, everything, and anything.
        let places = [40..64, 128..136, 384..400, len - 512..len, 0..len, random.u64(..len - 512)..len];
        let place = places[seed as usize % 6].clone();
        let noise = place.clone().map(|_| if seed % 4 == 0 { 0 } else { random.u8(2..) }).collect::<Vec<_>>();
        ring.write_all_at(&noise, place.start).unwrap();
        eventually(|| queue.info("state") == "stopped");
        let reason = queue.info("reason");
        assert!(reason.starts_with("packet ") || reason.contains("overwritten"), "seed {seed}: {reason}");
        let outcome = queue.producer.wait(&never.marker, Condition::Eq, 0, deadline(), &Cancel::new());
        assert!(matches!(outcome, Err(WaitError::Failed(_))), "seed {seed}: {outcome:?}");
        fails_with(shell.put(&format!("{}/queue", queue.id), &nothing().encode()), libc::EIO, &reason);
        shell.ok("ctl", &format!("d {}", queue.id));
        bystander.run(&[]);
    }
}

#[test]
fn packets_with_flipped_bits_run_or_are_refused() {
    let shell = Shell::new();
    let (tally, data, mut random) =
        (Kernel::new(&shell, &TALLY), Buffer::new(&shell, "1K"), fastrand::Rng::with_seed(1));
    let kernarg = Buffer::kernargs(&shell, &[data.whole()], &[0]).surface;
    let good = [
        Operation::dispatch(tally.handle, kernarg, [1; 3], ONE),
        Operation::DispatchIndirect { counts: data.surface + 512, kernel: tally.handle, kernarg },
        Operation::Copy { destination: data.surface, source: data.surface + 64, size: 16 },
        Operation::Fill { destination: data.surface, pattern: 0, size: 16 },
        Operation::WriteMarker { marker: data.signal, value: 0 },
    ];
    for _ in 0..300 {
        let mut raw = Packet::new(good[random.usize(..good.len())]).with_completion(data.signal).encode();
        raw[random.usize(..64)] ^= 1 << random.u32(..8);
        let queue = Queue::new(&shell, 4);
        let _may_be_refused = queue.producer.publish(&[raw], None, &Cancel::new());
        eventually(|| queue.info("read_index") == "1");
        shell.ok("ctl", &format!("stop {}", queue.id));
        assert!(!queue.info("reason").contains("bug"), "{raw:?}");
        shell.ok("ctl", &format!("d {}", queue.id));
    }
}

#[test]
fn a_finding_stops_the_queue_and_reaches_the_log_after_the_prints() {
    let shell = crate::check::check();
    let module = glsl(
        r#"#extension GL_EXT_debug_printf : enable
        layout(local_size_x = 4) in; layout(binding = 0) buffer Data { uint v[]; };
        void main() { debugPrintfEXT("item %u", gl_GlobalInvocationID.x); v[gl_GlobalInvocationID.x] = 1; }"#,
    );
    let (kernel, data, queue) = (Kernel::new(&shell, &module), Buffer::holding(&shell, &[0; 2]), Queue::new(&shell, 8));
    let kernargs = Buffer::kernargs(&shell, &[data.whole()], &[]).surface;
    queue.run(&[kernel.over([2, 1, 1], kernargs)]);
    assert_eq!(data.words(), [1, 1]);
    assert!(shell.cat(&format!("{}/log", kernel.id)).ends_with("printf: item 0\nprintf: item 1\n"));
    let outcome = queue.try_run(&[kernel.over([3, 1, 1], kernargs)]);
    let cause = queue.info("cause");
    assert!(cause.starts_with("out of bounds: invocation 2") && queue.info("reason") == format!("packet 2: {cause}"));
    assert_eq!(outcome, Err(WaitError::Finding(format!("queue {} stopped: packet 2: {cause}", queue.id))));
    assert!(shell.cat(&format!("{}/log", kernel.id)).contains("printf: item 2\nerror: out of bounds: "));
}
