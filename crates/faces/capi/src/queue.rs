//! `gpufs_queue`.

use std::ffi::c_int;
use std::time::Duration;

use gpufs_library::{Batch, Device, Packet, Queue, Ring, Ticket};

use crate::abi::*;

/// `gpufs_ticket`.
#[repr(C)]
pub struct RawTicket([u64; 2]);

#[inline]
fn ring(queue: &Queue) -> Result<Ring<'_>> {
    queue.ring().ok_or_else(|| unsupported("a queue cannot be mapped across a network; use gpufs_queue_submit_packets"))
}

functions! {
    gpufs_queue_create(device: &Device, packets: u32; out: New<Queue>) =
        make(if packets == 0 { device.queue() } else { device.queue_with_capacity(packets) });
    gpufs_queue_submit(queue: &Queue, batch: &Batch, out: Out<RawTicket>) = call({
        let ticket = queue.submit(batch)?;
        Ok(out.map(|out| out.write(RawTicket(ticket.to_raw()))))
    });
    gpufs_queue_wait(queue: &Queue, ticket: RawTicket, timeout: Option<Duration>) =
        call(queue.wait(Ticket::from_raw(ticket.0), timeout));
    gpufs_queue_run(queue: &Queue, batch: &Batch) = call(queue.run(batch));
    gpufs_queue_finish(queue: &Queue) = call(queue.finish());
    gpufs_queue_stop(queue: &Queue) = call(queue.stop());
    gpufs_queue_submit_packets(queue: &Queue, packets: Array<Packet>, count: usize) =
        // SAFETY: `count` goes with `packets`.
        call(queue.submit_packets(unsafe { packets.items(count, "packets") }?));

    gpufs_queue_reserve(queue: &Queue, count: u32, timeout: Option<Duration>; first: Out<u64>) =
        get(ring(queue)?.reserve(count, timeout));
    gpufs_queue_ring_doorbell(queue: &Queue, index: u64) = call(ring(queue)?.ring_doorbell(index));
    gpufs_queue_read_index(queue: &Queue; out: Out<u64>) = get(Ok(ring(queue)?.read_index()));
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_map(queue: In<Queue>, slots: New<Packet>, count: Out<u32>) -> c_int {
    point(slots, || {
        let ring = ring(given(queue, "queue")?)?;
        given(count, "count")?.write(ring.size());
        Ok(ring.base_address())
    })
}

destructor!(gpufs_queue_free(Queue));
