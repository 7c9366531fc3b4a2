//! A server's dealings with the system: whatever started it, the processes that it starts, and memory.

use std::ffi::OsString;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{env, io, thread};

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

/// This very program, even if its file is replaced by another version.
pub fn own_program() -> Result<PathBuf> {
    let running = Path::new("/proc/self/exe");
    anyhow::ensure!(running.exists(), "a server needs /proc, to start its compiler");
    Ok(running.into())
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

/// Gives the system back the memory that clients have left, which the C library's allocator would keep.
pub struct Janitor(SyncSender<()>);

impl Janitor {
    pub fn start() -> io::Result<Self> {
        let (bell, calls) = mpsc::sync_channel(1);
        let tidy = |()| {
            thread::sleep(Duration::from_secs(1));
            #[cfg(target_env = "gnu")]
            // SAFETY: it touches only free memory.
            unsafe {
                libc::malloc_trim(0)
            };
        };
        thread::Builder::new().name("janitor".into()).spawn(move || calls.iter().for_each(tidy))?;
        Ok(Self(bell))
    }

    pub fn call(&self) {
        // If it has been called already, that will do.
        let _ = self.0.try_send(());
    }
}
