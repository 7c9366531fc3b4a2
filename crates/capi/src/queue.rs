//! `gpufs_queue`.

use std::ffi::c_int;

use gpufs_api::{Batch, Device, Packet, Queue, Ring, Ticket};

use crate::abi::{Array, Failure, In, New, Out, Owned, Result, Status, call, free, get, given, make, point, timeout};

/// `gpufs_ticket`.
#[repr(C)]
struct RawTicket([u64; 2]);

#[inline]
fn ring(queue: In<Queue>) -> Result<Ring> {
    let problem = "a queue cannot be mapped across a network; use gpufs_queue_submit_packets";
    given(queue, "queue")?.ring().ok_or_else(|| Failure::Own(Status::Unsupported, problem.into()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_create(device: In<Device>, packets: u32, out: New<Queue>) -> c_int {
    make(out, || match packets {
        0 => Ok(given(device, "device")?.queue()?),
        _ => Ok(given(device, "device")?.queue_with_capacity(packets)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_submit(queue: In<Queue>, batch: In<Batch>, out: Out<RawTicket>) -> c_int {
    call(|| {
        let ticket = given(queue, "queue")?.submit(given(batch, "batch")?)?;
        if let Some(out) = out {
            out.write(RawTicket(ticket.to_raw()));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_wait(queue: In<Queue>, ticket: RawTicket, timeout_ns: u64) -> c_int {
    call(|| Ok(given(queue, "queue")?.wait(Ticket::from_raw(ticket.0), timeout(timeout_ns))?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_run(queue: In<Queue>, batch: In<Batch>) -> c_int {
    call(|| Ok(given(queue, "queue")?.run(given(batch, "batch")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_finish(queue: In<Queue>) -> c_int {
    call(|| Ok(given(queue, "queue")?.finish()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_stop(queue: In<Queue>) -> c_int {
    call(|| Ok(given(queue, "queue")?.stop()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_submit_packets(queue: In<Queue>, packets: Array<Packet>, count: usize) -> c_int {
    // SAFETY: `count` goes with `packets`.
    call(|| Ok(given(queue, "queue")?.submit_packets(unsafe { packets.items(count, "packets") }?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_map(queue: In<Queue>, slots: New<Packet>, count: Out<u32>) -> c_int {
    point(slots, || {
        let ring = ring(queue)?;
        given(count, "count")?.write(ring.size());
        Ok(ring.base_address())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_reserve(queue: In<Queue>, count: u32, timeout_ns: u64, first: Out<u64>) -> c_int {
    get(first, || Ok(ring(queue)?.reserve(count, timeout(timeout_ns))?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_ring_doorbell(queue: In<Queue>, index: u64) -> c_int {
    call(|| Ok(ring(queue)?.ring_doorbell(index)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_read_index(queue: In<Queue>, out: Out<u64>) -> c_int {
    get(out, || Ok(ring(queue)?.read_index()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_queue_free(queue: Owned<Queue>) {
    free(queue);
}
