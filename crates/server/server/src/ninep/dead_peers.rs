//! Hangs up on TCP clients whose machines have vanished while replies were on their way.
//!
//! Keep-alive covers only a link with nothing to send. `TCP_USER_TIMEOUT` would cover the rest, but it also ends a
//! client that is merely suspended, with its window full.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use gpufs_wire::ninep::Socket;
use parking_lot::Mutex;

const SILENCE_MS: u32 = 15_000;
const ROUND: Duration = Duration::from_secs(1);

pub struct DeadPeers(Arc<Mutex<Vec<Weak<Socket>>>>);

impl DeadPeers {
    pub fn start() -> io::Result<Self> {
        let sockets = Arc::<Mutex<Vec<Weak<Socket>>>>::default();
        let list = Arc::downgrade(&sockets);
        let look = |socket: Arc<Socket>| {
            if has_vanished(&socket) {
                socket.fail(io::ErrorKind::TimedOut);
            }
        };
        let watch = move || {
            while list.upgrade().map(|list| list.lock().retain(|socket| socket.upgrade().map(look).is_some())).is_some()
            {
                thread::sleep(ROUND);
            }
        };
        thread::Builder::new().name("dead_peers".into()).spawn(watch).map(|_| Self(sockets))
    }

    pub fn add(&self, socket: &Arc<Socket>) {
        self.0.lock().push(Arc::downgrade(socket));
    }
}

fn has_vanished(socket: &Socket) -> bool {
    let mut len = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: it is all integers, and the kernel writes at most `len` bytes of it. A failure leaves zeroes.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let fd = socket.as_fd().as_raw_fd();
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &raw mut len);
        info
    };
    // A full window is probed ever more seldom, so the last answer may be old while one probe is still on its way.
    (info.tcpi_retransmits > 0 || info.tcpi_probes > 1) && info.tcpi_last_ack_recv >= SILENCE_MS
}
