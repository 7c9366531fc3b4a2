//! `gpufs_marker` and `gpufs_watch`.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use gpufs_library::{Condition, Device, Marker, Watch, failure};

use crate::abi::{New, Out, Result, call, destructor, functions, get, invalid, make};

/// The codes are those of `hsa_signal_condition_t`.
#[inline]
pub fn condition(code: c_int, value: i64) -> Result<Condition> {
    match code {
        0 => Ok(Condition::Equal(value)),
        1 => Ok(Condition::NotEqual(value)),
        2 => Ok(Condition::Below(value)),
        3 => Ok(Condition::AtLeast(value)),
        _ => invalid(format!("{code} is not a condition")),
    }
}

functions! {
    gpufs_marker_create(device: &Device; out: New<Marker>) = make(device.marker());
    gpufs_marker_address(marker: &Marker; out: Out<u64>) = get(Ok(marker.address()));
    gpufs_marker_get(marker: &Marker; out: Out<i64>) = get(marker.get());
    gpufs_marker_set(marker: &Marker, value: i64) = call(marker.set(value));
    gpufs_marker_wait(marker: &Marker, code: c_int, value: i64, timeout: Option<Duration>) =
        call(marker.wait(condition(code, value)?, timeout));
    gpufs_marker_watch(marker: &Marker, code: c_int, value: i64; out: New<Watch>) =
        make(marker.watch(condition(code, value)?));

    gpufs_watch_fd(watch: &Watch; out: Out<c_int>) = get(Ok(watch.as_fd().as_raw_fd()));
    gpufs_watch_result(watch: &Watch) =
        call(watch.result().ok_or_else(|| failure(libc::ETIMEDOUT, "the wait has not ended yet"))?);
}

destructor!(gpufs_marker_free(Marker));
destructor!(gpufs_watch_free(Watch));
