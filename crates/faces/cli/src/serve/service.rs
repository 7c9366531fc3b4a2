//! A server's dealings with whatever started it.

use std::ffi::OsString;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::{env, io};

use anyhow::{Context, Result};

/// Tells systemd, if that is waiting to hear.
pub fn notify(state: &str) {
    let send = |name: OsString| {
        let address = match name.as_encoded_bytes() {
            [b'@', rest @ ..] => SocketAddr::from_abstract_name(rest),
            _ => SocketAddr::from_pathname(&name),
        };
        UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address?)
    };
    // If this fails, systemd says that the server did not start.
    let _ = env::var_os("NOTIFY_SOCKET").map(send);
}

/// Goes on in a child that has no terminal, and none of the files of whoever started it but the standard three.
pub fn detach() -> Result<()> {
    // SAFETY: no thread has been started yet, and nothing here owns a descriptor yet.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()).context("cannot go to the background"),
            0 => _ = (libc::setsid(), libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0)),
            _ => libc::_exit(0),
        }
    }
    Ok(())
}
