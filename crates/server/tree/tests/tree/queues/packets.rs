//! What each packet does.

use std::thread;
use std::time::Duration;

use gpufs_shm::aql::{Condition, Operation, Packet};
use gpufs_wire::Cancel;

use super::rig::{Buffer, Kernel, ONE, Queue, SPIN, TALLY, ask, deadline, eventually, nothing};
use crate::support::{AFFINE, COUNT, Shell, bytes, cpu, device, glsl};

#[test]
fn kernargs_give_the_bindings_in_order_and_then_the_push_constants() {
    let shell = Shell::new();
    let module = glsl(
        "layout(set = 1, binding = 0) buffer C { int c[]; };
        layout(binding = 7) buffer B { int b[]; };
        layout(binding = 3) buffer Unused { int u[]; };
        layout(binding = 2) buffer A { int a[]; };
        layout(push_constant) uniform Push { int k; };
        void main() { c[0] = a[0] * k; c[1] = a.length(); c[2] = b.length(); }",
    );
    let (kernel, input, output) = (Kernel::new(&shell, &module), Buffer::new(&shell, "1K"), Buffer::new(&shell, "12"));
    let info = shell.cat(&format!("{}/info", kernel.id));
    assert!(info.ends_with(
        "kernarg_size 52\nkernarg 0 binding 0 2\nkernarg 16 binding 0 7\nkernarg 32 binding 1 0\nkernarg 48 push\n"
    ));
    input.write(256, &bytes(&[6]));
    let kernargs = Buffer::kernargs(&shell, &[(input.surface + 256, 20), (0, 0), output.whole()], &[7]);
    Queue::new(&shell, 4).run(&[kernel.over(ONE, kernargs.surface)]);
    assert_eq!(output.words(), [42, 5, 0]);
    assert_eq!(shell.number(&format!("{}/info", kernel.id), "runs"), 1);
}

#[test]
fn kernargs_and_data_can_be_packed_into_one_buffer() {
    let shell = Shell::new();
    let (kernel, all) = (Kernel::new(&shell, &TALLY), Buffer::holding(&shell, &[0; 20]));
    all.write(16, [all.surface + 64, 16, 1].map(u64::to_le_bytes).as_flattened());
    Queue::new(&shell, 4).run(&[kernel.over([3, 1, 1], all.surface + 16)]);
    assert_eq!(all.words()[16..], [0, 3, 0, 0]);
}

#[test]
fn nothing_runs_after_a_dispatch_that_the_device_refuses() {
    let shell = Shell::new();
    let (kernel, data) = (Kernel::new(&shell, &COUNT), Buffer::holding(&shell, &[0; 4]));
    let [odd, good] = [8, 0].map(|offset| Buffer::kernargs(&shell, &[(data.surface + offset, 4)], &[]));
    let (queue, first) = (Queue::new(&shell, 4), Buffer::signal(&shell, 1));
    // Only some devices need more alignment than this. The signal ends a batch.
    let packets = [kernel.over(ONE, odd.surface).with_completion(first.signal), kernel.over(ONE, good.surface)];
    match queue.try_run(&packets) {
        Ok(()) => assert_eq!(data.words(), [1, 0, 1, 0]),
        refused => {
            queue.assert_stopped(refused, "packet 0: set 0 binding 0 (Data) starts at offset 8");
            assert_eq!(data.words(), [0; 4]);
        }
    }
}

#[test]
fn a_handle_keeps_its_compile() {
    let shell = Shell::new();
    let (old, data) = (Kernel::new(&shell, &AFFINE), Buffer::holding(&shell, &[1; 4]));
    let ctl = format!("{}/ctl", old.id);
    assert_eq!(ask(&shell, &ctl, "kernel main"), [old.handle]);
    let new = Kernel { handle: ask(&shell, &ctl, "spec BIAS 100\nc\nkernel main")[0], ..old };
    let kernargs = Buffer::kernargs(&shell, &[data.whole()], &[10, 0, 0, 0]);
    Queue::new(&shell, 4).run(&[&old, &new].map(|kernel| kernel.over([4, 1, 1], kernargs.surface)));
    assert_eq!(data.words(), [190; 4]);
}

#[test]
fn the_extra_items_of_a_partial_workgroup_do_not_run() {
    let interpreter = gpufs_cpu::Options { backend: Some(gpufs_cpu::Backend::Interpreter), ..Default::default() };
    let mut random = fastrand::Rng::with_seed(1);
    for shell in [Shell::new(), Shell::on(std::sync::Arc::new(gpufs_cpu::Cpu::new(interpreter).unwrap()))] {
        for size in ["local_size_x = 64", "local_size_x = 3", "local_size_x = 4, local_size_y = 3, local_size_z = 2"] {
            let module = glsl(&format!(
                "layout({size}) in;
                layout(binding = 0) buffer Data {{ uint v[]; }};
                void main() {{ uvec3 id = gl_GlobalInvocationID; v[(id.z * 6 + id.y) * 128 + id.x] += 1; }}"
            ));
            let (kernel, queue) = (Kernel::new(&shell, &module), Queue::new(&shell, 4));
            for _ in 0..6 {
                let (grid, data) = ([100, 6, 4].map(|most| random.u32(1..most)), Buffer::new(&shell, "12K"));
                queue.run(&[kernel.over(grid, Buffer::kernargs(&shell, &[data.whole()], &[]).surface)]);
                let due =
                    (0..3072).map(|at| i32::from(at % 128 < grid[0] && at / 128 % 6 < grid[1] && at / 768 < grid[2]));
                assert!(data.words().into_iter().eq(due), "{size} over {grid:?}");
            }
        }
    }
}

#[test]
fn fill_copy_and_indirect_dispatch_make_a_chain() {
    let shell = Shell::new();
    let (kernel, counts, total) = (Kernel::new(&shell, &COUNT), Buffer::new(&shell, "20"), Buffer::new(&shell, "4"));
    let (kernargs, done) = (Buffer::kernargs(&shell, &[total.whole()], &[]), Buffer::holding(&shell, &[-1, -1]));
    let indirect = |counts| Operation::DispatchIndirect { counts, kernel: kernel.handle, kernarg: kernargs.surface };
    let chain = [
        Operation::Fill { destination: counts.surface + 4, pattern: 3, size: 12 },
        indirect(counts.surface + 4),
        indirect(counts.surface),
        Operation::Copy { destination: done.surface + 1, source: total.surface, size: 2 },
        Operation::WriteMarker { marker: done.signal, value: -9 },
    ];
    Queue::new(&shell, 2).publish(&chain.map(Packet::new));
    assert_eq!(done.wait_for(-9), Ok(-9));
    assert_eq!((counts.words(), done.words()), (vec![0, 3, 3, 3, 0], vec![0xff00_1bff_u32 as i32, -1]));
}

#[test]
fn a_barrier_holds_its_own_queue_and_kernargs_are_read_after_it() {
    let shell = Shell::new();
    let (kernel, data) = (Kernel::new(&shell, &TALLY), Buffer::holding(&shell, &[0; 2]));
    let kernargs = Buffer::kernargs(&shell, &[data.whole()], &[0]);
    let [first, second, done] = [1; 3].map(|value| Buffer::signal(&shell, value));
    let (held, free) = (Queue::new(&shell, 4), Queue::new(&shell, 4));
    let barrier = Packet::new(Operation::BarrierAnd([0, first.signal, 0, second.signal, 0]));
    held.publish(&[barrier, kernel.over(ONE, kernargs.surface).with_completion(done.signal)]);
    held.await_hold();
    free.run(&[nothing().with_completion(first.signal)]);
    eventually(|| held.info("waiting_for") == format!("{:#x}", second.signal));
    assert_eq!((held.info("completed"), done.marker.load()), ("0".into(), 1));
    // Each signal need only have been seen at 0 once.
    first.marker.store(1);
    kernargs.write(16, &bytes(&[1]));
    second.marker.store(0);
    assert_eq!((done.wait_for(0), data.words()), (Ok(0), vec![0, 1]));
}

#[test]
fn a_barrier_or_needs_only_one_signal() {
    let shell = Shell::new();
    let [gone, never, last, done] = [1; 4].map(|value| Buffer::signal(&shell, value));
    let queue = Queue::new(&shell, 4);
    let barrier = Packet::new(Operation::BarrierOr([0, gone.signal, never.signal, 0, last.signal]));
    queue.publish(&[barrier.with_completion(done.signal)]);
    queue.await_hold();
    shell.ok("ctl", &format!("d {}", gone.id));
    eventually(|| shell.cat(&format!("{}/info", queue.id)).matches("waiting_for").count() == 2);
    last.marker.store(0);
    assert_eq!(done.wait_for(0), Ok(0));
}

#[test]
fn a_wait_packet_compares_the_masked_marker() {
    let shell = Shell::new();
    let (queue, flag) = (Queue::new(&shell, 4), Buffer::signal(&shell, 0));
    for (condition, mask, before, after) in [
        (Condition::Eq, 0xf, 0x14, 0x15),
        (Condition::Ne, -1, 5, 5 + (1 << 40)),
        (Condition::Lt, -1, 5, -1),
        (Condition::Ge, -1, -6, 5),
    ] {
        let (wait, done) =
            (Operation::WaitMarker { marker: flag.signal, condition, value: 5, mask }, Buffer::signal(&shell, 1));
        flag.marker.store(before);
        queue.publish(&[Packet::new(wait).with_completion(done.signal)]);
        queue.await_hold();
        flag.marker.store(after);
        assert_eq!(done.wait_for(0), Ok(0));
    }
}

#[test]
fn a_long_kernel_delays_no_earlier_signal_and_no_other_queue() {
    let shell = Shell::on(cpu());
    let (spin, flag) = (Kernel::new(&shell, &SPIN), Buffer::holding(&shell, &[0; 2]));
    let (kernargs, queue) = (Buffer::kernargs(&shell, &[flag.whole()], &[]), Queue::new(&shell, 4));
    let [early, late] = [1; 2].map(|value| Buffer::signal(&shell, value));
    queue.publish(&[
        nothing().with_completion(early.signal),
        spin.over(ONE, kernargs.surface).with_completion(late.signal),
    ]);
    assert_eq!(early.wait_for(0), Ok(0));
    Queue::new(&shell, 4).run(&[Packet::new(Operation::Fill { destination: flag.surface, pattern: 1, size: 4 })]);
    assert_eq!(late.wait_for(0), Ok(0));
}

/// Ten million in an optimised build, which scripts/test.sh makes for this.
#[test]
fn packets_from_four_producers_each_run_exactly_once() {
    const EACH: usize = if cfg!(debug_assertions) { 20_000 } else { 2_500_000 };
    /// Each producer reuses this many kernargs, once their packets have completed.
    const ROUND: usize = 10_000;
    let shell = Shell::new();
    let (kernel, queue) = (Kernel::new(&shell, &TALLY), Queue::new(&shell, 1024));
    let produce = |seed| {
        let (queue, mut random) = (Queue::map(&shell, queue.id), fastrand::Rng::with_seed(seed));
        let [tallies, kernargs] = [EACH * 4, ROUND * 32].map(|size| Buffer::new(&shell, &format!("{size} host")));
        let packet = |at| kernel.over(ONE, kernargs.surface + 32 * at as u64).with_completion(tallies.signal).encode();
        let packets: Vec<_> = (0..ROUND).map(packet).collect();
        for first in (0..EACH as u64).step_by(ROUND) {
            let words = (first..).take(ROUND).flat_map(|at| [tallies.surface, tallies.size, at, 0]);
            kernargs.write(0, &words.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
            tallies.marker.store(ROUND as i64);
            for part in packets.chunks(1 << random.u32(0..8)) {
                // A long part may find no room until the other producers are done, which in an emulator takes minutes.
                let extra = Duration::from_secs(if cfg!(target_arch = "aarch64") { 900 } else { 60 });
                let deadline = deadline().map(|usual| usual + extra);
                queue.producer.publish(part, deadline, &Cancel::new()).unwrap();
            }
            assert_eq!(tallies.wait_for(0), Ok(0));
        }
        tallies
    };
    let all =
        thread::scope(|scope| [0, 1, 2, 3].map(|seed| scope.spawn(move || produce(seed))).map(|thread| thread.join()));
    assert_eq!([queue.info("write_index"), queue.info("completed")], [4 * EACH; 2].map(|count| count.to_string()));
    for tallies in all {
        assert_eq!(tallies.unwrap().words().iter().position(|&tally| tally != 1), None);
    }
}

#[test]
fn addresses_reach_past_a_packets_bindings() {
    let shell = Shell::on(device());
    let module = glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { int value; };
        layout(binding = 0) readonly buffer Data { int v[]; };
        layout(push_constant) uniform Push { Word word; };
        void main() { word.value += v[0]; }",
    );
    let (kernel, queue) = (Kernel::new(&shell, &module), Queue::new(&shell, 4));
    let (data, other) = (Buffer::holding(&shell, &[10, 1, 2]), Buffer::holding(&shell, &[3]));
    for address in [data.surface + 4, data.surface + 8, other.surface] {
        let kernargs = Buffer::kernargs(&shell, &[(data.surface, 8)], &[address as i32, (address >> 32) as i32]);
        queue.run(&[kernel.over(ONE, kernargs.surface)]);
    }
    assert_eq!((data.words(), other.words()), (vec![10, 11, 12], vec![13]));
}

#[test]
fn a_kernel_is_compiled_once_for_each_kind_of_grid_that_it_meets() {
    let shell = Shell::on(cpu()).loaded(&AFFINE, &[0; 8]);
    let compiles = || shell.cat("1/log").lines().filter(|line| line.starts_with("compiled main")).count();
    shell.ok("1/ctl", "r main\nr main 2");
    assert_eq!(compiles(), 1);

    let (data, queue) = (Buffer::holding(&shell, &[0; 8]), Queue::new(&shell, 8));
    let kernel = Kernel { id: 1, handle: ask(&shell, "1/ctl", "c partial\nkernel main")[0], workgroup: [4, 1, 1] };
    let kernargs = Buffer::kernargs(&shell, &[data.whole()], &[1, 0, 0, 0]).surface;
    for (items, expected) in [(3, 1), (6, 1), (4, 2), (8, 2), (1, 2)] {
        queue.run(&[kernel.over([items, 1, 1], kernargs)]);
        assert_eq!(compiles(), expected, "{items}");
    }
    assert_eq!(data.words(), [-5, -4, -4, -3, -2, -2, -1, -1]);
}

#[test]
fn a_dry_run_refuses_what_c_would_and_compiles_nothing() {
    let shell = Shell::on(cpu()).loaded(&AFFINE, &[0; 8]);
    let log = shell.cat("1/log");
    shell.ok("1/ctl", "c dry\nr main");
    assert_eq!(shell.cat("1/log"), log);
    shell.put("1/shader", &AFFINE).unwrap();
    shell.ok("1/ctl", "c dry");
    assert!(shell.echo("1/ctl", "r main").is_err());

    let painter =
        glsl("layout(binding = 0, r32f) uniform image2DMS i; void main() { imageStore(i, ivec2(0), 0, vec4(1)); }");
    shell.put("1/shader", &painter).unwrap();
    let [dry, real] = ["c dry", "c"].map(|command| shell.echo("1/ctl", command).unwrap_err().message);
    assert!(dry == real && dry.contains("multisampled"), "{dry}");
}

#[test]
fn a_shader_with_barriers_has_no_code_for_partial_workgroups() {
    let module = glsl(
        "layout(local_size_x = 2) in; layout(binding = 0) buffer Data { uint v[]; };
        void main() { barrier(); v[gl_GlobalInvocationID.x] = 5; }",
    );
    let shell = Shell::on(cpu()).loaded(&module, &[0; 2]);
    shell.ok("1/ctl", "c partial\nr main");
    assert_eq!((shell.words("0/buffer"), shell.cat("1/log").lines().count()), (vec![5, 5], 1));
}
