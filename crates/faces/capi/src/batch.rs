//! `gpufs_batch`.

use std::ffi::c_int;

use gpufs_library::{Batch, Kernel, Marker};

use crate::abi::{Array, In, New, Result, call, destructor, functions, given, make};
use crate::buffer::{Buffer, slice};
use crate::marker::condition;

/// # Safety
/// `count` goes with `markers`.
unsafe fn all_given<'a>(markers: &'a Array<In<Marker>>, count: usize) -> Result<&'a [&'a Marker]> {
    // SAFETY: the caller vouches for it.
    let markers = unsafe { markers.items(count, "markers") }?;
    markers.iter().try_for_each(|&marker| given(marker, "a marker").map(drop))?;
    // SAFETY: none is `None`, and `Some` of a reference has the reference's own layout.
    Ok(unsafe { std::slice::from_raw_parts(markers.as_ptr().cast(), count) })
}

functions! {
    gpufs_batch_create(; out: New<Batch>) = make(Ok(Batch::new()));
    gpufs_batch_clear(batch: &mut Batch) = call(Ok(batch.clear()));
    gpufs_batch_overlap(batch: &mut Batch) = call(Ok(batch.overlap()));

    gpufs_batch_dispatch(batch: &mut Batch, kernel: &Kernel, x: u32, y: u32, z: u32) =
        call(batch.dispatch(kernel, [x, y, z]));
    gpufs_batch_dispatch_items(batch: &mut Batch, kernel: &Kernel, x: u32, y: u32, z: u32) =
        call(batch.dispatch_items(kernel, [x, y, z]));
    gpufs_batch_dispatch_indirect(batch: &mut Batch, kernel: &Kernel, counts: &Buffer, offset: u64) =
        call(batch.dispatch_indirect(kernel, slice(counts, offset, 12)?));

    gpufs_batch_copy(batch: &mut Batch, from: &Buffer, from_offset: u64, to: &Buffer, to_offset: u64, size: u64) =
        call(batch.copy(slice(from, from_offset, size)?, slice(to, to_offset, size)?));
    gpufs_batch_fill(batch: &mut Batch, to: &Buffer, offset: u64, size: u64, pattern: u32) =
        call(batch.fill(slice(to, offset, size)?, pattern));

    gpufs_batch_set(batch: &mut Batch, marker: &Marker, value: i64) = call(Ok(batch.set(marker, value)));
    gpufs_batch_decrement(batch: &mut Batch, marker: &Marker) = call(Ok(batch.decrement(marker)));
    gpufs_batch_wait(batch: &mut Batch, marker: &Marker, code: c_int, value: i64) =
        call(Ok(batch.wait(marker, condition(code, value)?)));
    gpufs_batch_wait_all(batch: &mut Batch, markers: Array<In<Marker>>, count: usize) =
        // SAFETY: `count` goes with `markers`.
        call(Ok(batch.wait_all(unsafe { all_given(&markers, count) }?)));
    gpufs_batch_wait_any(batch: &mut Batch, markers: Array<In<Marker>>, count: usize) =
        // SAFETY: `count` goes with `markers`.
        call(batch.wait_any(unsafe { all_given(&markers, count) }?));
}

destructor!(gpufs_batch_free(Batch));
