//! A client's socket, which never waits for long on a server that has gone silent.
//!
//! A run may take hours, so no request has a deadline. Instead a quiet server is asked something that it answers at
//! once, and is given up when it has not done so for a while. Time is counted in ticks of the socket, so a client that
//! was itself suspended does not blame the server.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gpufs_wire::ninep::{Frame, Header, NO_TAG, Request, Socket};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, VsockAddr};
use parking_lot::Mutex;

use crate::client::{Address, timeout_from_env};

const USUAL_TIMEOUT: Duration = Duration::from_secs(15);
/// In a timeout. The first ends with the question.
const TICKS: u32 = 8;
/// A flush of nothing. No other request has its tag, and nobody waits for its reply.
pub const PING: Request = Request::Flush { old_tag: NO_TAG };
pub const PING_TAG: u16 = NO_TAG - 1;

pub struct Wire {
    pub socket: Socket,
    /// `None` for no limit.
    timeout: Option<Duration>,
    sending: Mutex<()>,
}

fn dial_tcp(host: &str, port: u16, timeout: Option<Duration>) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| match timeout {
            Some(timeout) => TcpStream::connect_timeout(&address, timeout),
            None => TcpStream::connect(address),
        });
    }
    outcome
}

impl Wire {
    pub fn dial(address: &Address) -> io::Result<Self> {
        let timeout = timeout_from_env("GPUFS_TIMEOUT", Some(USUAL_TIMEOUT))?;
        let timeout = timeout.map(|time| time.clamp(Duration::from_millis(100), Duration::from_secs(1 << 20)));
        let socket: Socket = match address {
            Address::Unix(path) => UnixStream::connect(path)?.into(),
            Address::Tcp { host, port } => dial_tcp(host, *port, timeout)?.try_into()?,
            Address::Vsock { cid, port } => {
                let fd = socket::socket(AddressFamily::Vsock, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
                socket::connect(fd.as_raw_fd(), &VsockAddr::new(*cid, *port))?;
                fd.into()
            }
        };
        timeout.map(|timeout| socket.set_tick(timeout / TICKS)).transpose()?;
        Ok(Self { socket, timeout, sending: Mutex::default() })
    }

    pub fn send(&self, frame: &Frame) -> io::Result<()> {
        let _sending = self.sending.lock();
        self.socket.send_with(frame, &[], &mut |ticks| self.check(ticks))
    }

    /// Before a version is agreed, the server may not be asked anything else.
    pub fn receive_header(&self, msize: u32, may_ping: bool) -> io::Result<(Header, Vec<OwnedFd>)> {
        let (mut since, mut unsent, mut has_pinged) = (0, None, !may_ping);
        let mut on_tick = |ticks: u32| {
            // Whoever is sending keeps an eye on the server. And on a slow link the question may have to queue.
            let Some(_sending) = self.sending.try_lock() else {
                since = ticks;
                return Ok(());
            };
            let earlier = std::mem::replace(&mut unsent, self.socket.unsent());
            if unsent.zip(earlier).is_some_and(|(now, earlier)| now < earlier) {
                since = ticks - 1;
            }
            if !std::mem::replace(&mut has_pinged, true) {
                self.socket.send_with(&PING.encode(PING_TAG), &[], &mut |ticks| self.check(ticks))?;
            }
            self.check(ticks.saturating_sub(since))
        };
        self.socket.receive_header_with(msize, &mut on_tick)
    }

    /// For the rest of a message.
    pub fn receive(&self, into: &mut [u8]) -> io::Result<()> {
        self.socket.receive_with(into, &mut |ticks| self.check(ticks))
    }

    fn check(&self, ticks: u32) -> io::Result<()> {
        match self.timeout {
            Some(timeout) if ticks >= TICKS => {
                Err(io::Error::new(ErrorKind::TimedOut, format!("it has not answered for {timeout:?} (GPUFS_TIMEOUT)")))
            }
            _ => Ok(()),
        }
    }

    /// Whether either end hangs up before it is time to ask again.
    pub fn await_hang_up(&self) -> bool {
        self.socket.await_hang_up(self.timeout.map_or(Duration::MAX, |timeout| timeout / 3))
    }
}
