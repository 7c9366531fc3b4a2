use std::os::fd::{AsFd, AsRawFd};
use std::thread;
use std::time::Duration;

use gpufs::Condition::{AtLeast, Below, Equal, NotEqual};
use gpufs::{ErrorKind, Watch};

use crate::support::*;

pub fn is_readable(watch: &Watch, timeout: Option<Duration>) -> bool {
    let mut entry = libc::pollfd { fd: watch.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is one entry.
    unsafe { libc::poll(&mut entry, 1, timeout.unwrap().as_millis() as i32) == 1 }
}

#[test]
fn conditions_compare_signed_numbers() {
    on_every_connection(|Way { device, .. }| {
        let marker = device.marker()?;
        for value in [i64::MIN, i64::MAX, -2] {
            marker.set(value)?;
            assert_eq!(marker.get()?, value);
        }
        for condition in [AtLeast(-2), Below(-1), Equal(-2), NotEqual(0)] {
            marker.wait(condition, Some(Duration::ZERO))?;
            marker.wait(condition, Some(Duration::MAX))?;
        }
        for condition in [AtLeast(0), Below(-2), Equal(2), NotEqual(-2)] {
            fails(marker.wait(condition, Some(Duration::from_nanos(1))), ErrorKind::TimedOut, "");
        }
        Ok(())
    });
}

#[test]
fn two_sides_take_turns_with_a_frame() {
    on_every_connection(|Way { device, other, .. }| {
        let frame = device.host_buffer::<i64>(512)?;
        let window = other.window::<i64>(frame.bus_address())?;
        let play = |buffer: &gpufs::Buffer<i64>, first| {
            let marker = buffer.marker()?;
            (first..100).step_by(2).try_for_each(|turn| {
                marker.wait(AtLeast(turn), PATIENCE)?;
                assert_eq!(buffer.to_vec()?, [turn; 512]);
                buffer.write(0, &[turn + 1; 512])?;
                marker.set(turn + 1)
            })
        };
        thread::scope(|scope| {
            scope.spawn(|| play(&window, 1).unwrap());
            play(&frame, 0)
        })
    });
}

#[test]
fn a_watch_is_readable_once_its_wait_ends() {
    on_every_connection(|Way { device, other, .. }| {
        let buffer = device.buffer::<u8>(1)?;
        let marker = other.window::<u8>(buffer.bus_address())?.marker()?;
        let (soon, never, dropped) = (marker.watch(AtLeast(1))?, marker.watch(Below(0))?, marker.watch(Below(0))?);
        assert!(!is_readable(&soon, MOMENT) && soon.result().is_none());
        drop(dropped);

        buffer.marker()?.set(1)?;
        assert!(is_readable(&soon, PATIENCE) && is_readable(&soon, MOMENT) && never.result().is_none());
        soon.result().unwrap()?;

        drop(buffer);
        assert!(is_readable(&never, PATIENCE));
        fails(never.result().unwrap(), ErrorKind::Gone, "");
        Ok(())
    });
}
