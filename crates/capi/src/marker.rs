//! `gpufs_marker` and `gpufs_watch`.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd};

use gpufs_api::{Condition, Device, Marker, Watch};

use crate::abi::{Failure, In, New, Out, Owned, Result, Status, call, free, get, given, make, timeout};

/// The codes are those of `hsa_signal_condition_t`.
#[inline]
pub fn condition(code: c_int, value: i64) -> Result<Condition> {
    match code {
        0 => Ok(Condition::Equal(value)),
        1 => Ok(Condition::NotEqual(value)),
        2 => Ok(Condition::Below(value)),
        3 => Ok(Condition::AtLeast(value)),
        _ => Err(Failure::invalid(format!("{code} is not a condition"))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_create(device: In<Device>, out: New<Marker>) -> c_int {
    make(out, || Ok(given(device, "device")?.marker()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_address(marker: In<Marker>, out: Out<u64>) -> c_int {
    get(out, || Ok(given(marker, "marker")?.address()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_get(marker: In<Marker>, out: Out<i64>) -> c_int {
    get(out, || Ok(given(marker, "marker")?.get()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_set(marker: In<Marker>, value: i64) -> c_int {
    call(|| Ok(given(marker, "marker")?.set(value)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_wait(marker: In<Marker>, code: c_int, value: i64, timeout_ns: u64) -> c_int {
    call(|| Ok(given(marker, "marker")?.wait(condition(code, value)?, timeout(timeout_ns))?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_watch(marker: In<Marker>, code: c_int, value: i64, out: New<Watch>) -> c_int {
    make(out, || Ok(given(marker, "marker")?.watch(condition(code, value)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_marker_free(marker: Owned<Marker>) {
    free(marker);
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_watch_fd(watch: In<Watch>, out: Out<c_int>) -> c_int {
    get(out, || Ok(given(watch, "watch")?.as_fd().as_raw_fd()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_watch_result(watch: In<Watch>) -> c_int {
    let pending = || Failure::Own(Status::TimedOut, "the wait has not ended yet".into());
    call(|| Ok(given(watch, "watch")?.result().ok_or_else(pending)??))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_watch_free(watch: Owned<Watch>) {
    free(watch);
}
