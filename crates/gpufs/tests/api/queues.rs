use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;
use std::time::Duration;

use gpufs::Condition::{AtLeast, Equal};
use gpufs::{Batch, Device, ErrorKind};

use crate::support::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator, with a count that needs no memory.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn commands_run_in_order_and_a_batch_can_run_again() {
    let module = spirv("tally");
    on_every_connection(|Way { device, .. }| {
        let (queue, mut tally, mut batch) = (device.queue()?, kernel(device, &module), Batch::new());
        let (counts, groups) = (device.buffer::<u32>(3)?, device.buffer::<u32>(4)?);
        tally.bind(0, &counts)?.set("index", 0)?;
        batch.fill(&groups, 1)?.dispatch(&tally, [1, 0, 1])?.dispatch_items(&tally, [3, 1, 1])?;
        batch.copy(counts.slice(..1)?, groups.slice(1..2)?)?;
        batch.dispatch_indirect(tally.set("index", 1)?, groups.slice(1..)?)?;
        batch.overlap().dispatch(tally.set("index", 2)?, [1, 2, 3])?;
        queue.run(&batch)?;
        assert_eq!(counts.to_vec()?, [3, 6, 12]);
        queue.submit(&batch)?;
        queue.finish()?;
        assert_eq!(counts.to_vec()?, [6, 18, 24]);
        Ok(())
    });
}

#[test]
fn queues_wait_for_each_other() {
    on_every_connection(|Way { device, .. }| {
        let [all, any, worker] = [(); 3].map(|()| device.queue().unwrap());
        let markers = [(); 7].map(|()| device.marker().unwrap());
        markers.iter().try_for_each(|marker| marker.set(1))?;
        let all_done = all.submit(Batch::new().wait_all(&markers.each_ref()))?;
        let any_done = any.submit(Batch::new().wait_any(&[&markers[6], &markers[0]])?)?;
        fails(any.wait(any_done, MOMENT), ErrorKind::TimedOut, "");
        refused(any.wait(all_done, None), "not one of this queue's");

        markers[..6].iter().try_for_each(|marker| worker.run(Batch::new().decrement(marker)))?;
        any.wait(any_done, PATIENCE)?;
        fails(all.wait(all_done, MOMENT), ErrorKind::TimedOut, "");
        worker.run(Batch::new().set(&markers[6], 0))?;
        all.wait(all_done, PATIENCE)?;
        markers.iter().try_for_each(|marker| marker.wait(Equal(0), Some(Duration::ZERO)))
    });
}

/// The kernargs are several times the queue's memory for them, and the large ring would hold all of their packets.
#[test]
fn each_dispatch_of_many_producers_runs_once_with_its_own_arguments() {
    let module = spirv("tally");
    on_every_connection(|Way { device, .. }| {
        for (packets, each) in [(1, 50), (16, 500), (1 << 15, 5000)] {
            let (queue, counts) = (device.queue_with_capacity(packets)?, device.buffer::<u32>(4 * each)?);
            let mut tally = kernel(device, &module);
            tally.bind(0, &counts)?;
            let produce = |producer: usize| {
                let (mut tally, mut batch) = (tally.clone(), Batch::new());
                for index in producer * each..(producer + 1) * each {
                    batch.dispatch(tally.set("index", index)?, [1, 1, 1])?;
                    if producer > 0 && index % (37 * producer) == 0 {
                        queue.submit(&batch)?;
                        batch.clear();
                    }
                }
                queue.run(&batch)
            };
            thread::scope(|scope| (0..4).for_each(|producer| _ = scope.spawn(move || produce(producer).unwrap())));
            assert!(counts.to_vec()?.iter().all(|&count| count == 2));
        }
        Ok(())
    });
}

#[test]
fn a_bad_packet_stops_its_queue_alone_and_says_why() {
    on_every_connection(|Way { device, maps, .. }| {
        let (queue, gate, after) = (device.queue()?, device.marker()?, device.marker()?);
        assert_eq!(queue.ring().is_some(), *maps);
        let first = queue.submit(Batch::new().wait(&gate, AtLeast(1)))?;
        queue.submit_packets(&[[9; 64]])?;
        let last = queue.submit(Batch::new().set(&after, 1))?;
        gate.set(1)?;
        fails(queue.wait(last, PATIENCE), ErrorKind::Stopped, "type 9");
        fails(after.wait(AtLeast(1), PATIENCE), ErrorKind::Stopped, "type 9");
        fails(queue.finish(), ErrorKind::Stopped, "type 9");
        queue.wait(first, PATIENCE)?;

        let other = device.queue()?;
        let held = other.submit(Batch::new().wait(&gate, AtLeast(2)))?;
        fails(other.wait(held, MOMENT), ErrorKind::TimedOut, "");
        other.stop()?;
        fails(other.wait(held, PATIENCE), ErrorKind::Stopped, "stopped");
        Ok(())
    });
}

#[test]
fn a_busy_queue_costs_no_allocation() -> Result {
    let server = Server::start();
    let device = Device::connect(&server.addresses[0])?;
    let (queue, gate, counts) = (device.queue()?, device.marker()?, device.host_buffer::<u32>(500)?);
    let (mut tally, mut batch) = (kernel(&device, &spirv("tally")), Batch::new());
    let mut launch = |index: usize| {
        tally.bind("counts", &counts)?.set("index", index)?;
        queue.submit(batch.clear().wait(&gate, AtLeast(1)).dispatch(&tally, [1, 1, 1])?)
    };
    // The first of each takes its memory. No later call has to sleep, however slow the server is.
    fails(queue.wait(launch(0)?, Some(Duration::ZERO)), ErrorKind::TimedOut, "");

    let before = ALLOCATIONS.get();
    let last = (1..499).try_for_each(|index| launch(index).map(drop)).and_then(|()| launch(499))?;
    gate.set(1)?;
    while let Err(error) = queue.wait(last, Some(Duration::ZERO)) {
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
    assert_eq!(ALLOCATIONS.get(), before);
    assert_eq!(counts.to_vec()?, [2; 500]);
    Ok(())
}

#[test]
fn a_finding_has_its_own_kind_in_every_wait_that_it_ends() -> Result {
    let (server, module) = (Server::of("check"), spirv("affine"));
    let [unix, tcp] = server.addresses.each_ref().map(|address| Device::connect(address).unwrap());
    for device in [gpufs::Options::new().device("check").open()?, unix, tcp] {
        let (mut kernel, data, after) = (kernel(&device, &module), device.buffer::<i32>(1)?, device.marker()?);
        kernel.bind("source", &data)?.bind("result", &data)?.set("gain", 1)?.set("shift", [0, 0])?;
        let (queue, next, gate) = (device.queue()?, device.queue()?, device.marker()?);
        let waiting = next.submit(Batch::new().wait(&after, AtLeast(1)))?;
        let ticket = queue.submit(Batch::new().wait(&gate, AtLeast(1)).dispatch(&kernel, [1, 1, 1])?.set(&after, 1))?;
        gate.set(1)?;
        fails(queue.wait(ticket, PATIENCE), ErrorKind::Finding, "packet 1: out of bounds");
        fails(queue.finish(), ErrorKind::Finding, "out of bounds");
        fails(after.wait(AtLeast(1), PATIENCE), ErrorKind::Finding, "out of bounds");
        fails(next.wait(waiting, PATIENCE), ErrorKind::Finding, "waiting for marker");
    }
    Ok(())
}
