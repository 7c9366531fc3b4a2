//! `gpufs_batch`.

use std::ffi::c_int;

use gpufs_api::{Batch, Kernel, Marker};

use crate::abi::{Array, Exclusive, In, New, Owned, Result, call, free, given, make};
use crate::buffer::{Buffer, slice};
use crate::marker::condition;

#[inline]
fn add<'a>(batch: Exclusive<'a, Batch>, body: impl FnOnce(&'a mut Batch) -> Result<&'a mut Batch>) -> c_int {
    call(|| body(given(batch, "batch")?).map(drop))
}

/// # Safety
/// `count` goes with `markers`.
unsafe fn all_given<'a>(markers: &'a Array<In<Marker>>, count: usize) -> Result<&'a [&'a Marker]> {
    // SAFETY: the caller vouches for it.
    let markers = unsafe { markers.items(count, "markers") }?;
    markers.iter().try_for_each(|&marker| given(marker, "a marker").map(drop))?;
    // SAFETY: none is `None`, and `Some` of a reference has the reference's own layout.
    Ok(unsafe { std::slice::from_raw_parts(markers.as_ptr().cast(), count) })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_create(out: New<Batch>) -> c_int {
    make(out, || Ok(Batch::new()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_clear(batch: Exclusive<Batch>) -> c_int {
    add(batch, |batch| Ok(batch.clear()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_dispatch(batch: Exclusive<Batch>, kernel: In<Kernel>, x: u32, y: u32, z: u32) -> c_int {
    add(batch, |batch| Ok(batch.dispatch(given(kernel, "kernel")?, [x, y, z])?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_dispatch_items(batch: Exclusive<Batch>, kernel: In<Kernel>, x: u32, y: u32, z: u32) -> c_int {
    add(batch, |batch| Ok(batch.dispatch_items(given(kernel, "kernel")?, [x, y, z])?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_dispatch_indirect(
    batch: Exclusive<Batch>,
    kernel: In<Kernel>,
    counts: In<Buffer>,
    offset: u64,
) -> c_int {
    add(batch, |batch| Ok(batch.dispatch_indirect(given(kernel, "kernel")?, slice(counts, "counts", offset, 12)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_copy(
    batch: Exclusive<Batch>,
    from: In<Buffer>,
    from_offset: u64,
    to: In<Buffer>,
    to_offset: u64,
    size: u64,
) -> c_int {
    add(batch, |batch| Ok(batch.copy(slice(from, "from", from_offset, size)?, slice(to, "to", to_offset, size)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_fill(batch: Exclusive<Batch>, to: In<Buffer>, offset: u64, size: u64, pattern: u32) -> c_int {
    add(batch, |batch| Ok(batch.fill(slice(to, "to", offset, size)?, pattern)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_wait(batch: Exclusive<Batch>, marker: In<Marker>, code: c_int, value: i64) -> c_int {
    add(batch, |batch| Ok(batch.wait(given(marker, "marker")?, condition(code, value)?)))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_wait_all(batch: Exclusive<Batch>, markers: Array<In<Marker>>, count: usize) -> c_int {
    // SAFETY: `count` goes with `markers`.
    add(batch, |batch| Ok(batch.wait_all(unsafe { all_given(&markers, count) }?)))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_wait_any(batch: Exclusive<Batch>, markers: Array<In<Marker>>, count: usize) -> c_int {
    // SAFETY: `count` goes with `markers`.
    add(batch, |batch| Ok(batch.wait_any(unsafe { all_given(&markers, count) }?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_set(batch: Exclusive<Batch>, marker: In<Marker>, value: i64) -> c_int {
    add(batch, |batch| Ok(batch.set(given(marker, "marker")?, value)))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_decrement(batch: Exclusive<Batch>, marker: In<Marker>) -> c_int {
    add(batch, |batch| Ok(batch.decrement(given(marker, "marker")?)))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_overlap(batch: Exclusive<Batch>) -> c_int {
    add(batch, |batch| Ok(batch.overlap()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_batch_free(batch: Owned<Batch>) {
    free(batch);
}
