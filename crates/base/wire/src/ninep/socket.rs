//! A connected stream socket of any family, as a carrier of messages.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, Shutdown, recv, send, sendmsg, setsockopt, shutdown, sockopt};
use nix::sys::time::TimeVal;
use parking_lot::Mutex;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::ninep::records::{Fault, Receiver, Sender};
use crate::ninep::{CipherStates, Frame, Header, MAX_MSIZE};

/// The most that one message carries. The kernel closes any more.
const MAX_DESCRIPTORS: usize = 8;

/// Nothing is read past a message, unless `encrypt` is told to. So what the kernel reports as readable is all that there is.
///
/// One thread at a time may send, and one may receive.
pub struct Socket {
    fd: OwnedFd,
    /// Once this side has hung up, with any failure that made it.
    ending: OnceLock<Option<ErrorKind>>,
    /// Whether another process has taken the connection.
    is_handed_over: AtomicBool,
    /// Once it is encrypted.
    records: OnceLock<Box<(Mutex<Sender>, Mutex<Receiver>)>>,
}

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        // Only speed depends on this: a whole message then fits without waiting for the reader.
        let _ = setsockopt(&stream, sockopt::SndBuf, &(MAX_MSIZE as usize));
        OwnedFd::from(stream).into()
    }
}

impl TryFrom<TcpStream> for Socket {
    type Error = io::Error;

    fn try_from(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // A peer that vanishes is noticed after fifteen seconds, if there is nothing to send.
        setsockopt(&stream, sockopt::KeepAlive, &true)?;
        setsockopt(&stream, sockopt::TcpKeepIdle, &5)?;
        setsockopt(&stream, sockopt::TcpKeepInterval, &2)?;
        setsockopt(&stream, sockopt::TcpKeepCount, &5)?;
        Ok(OwnedFd::from(stream).into())
    }
}

/// A vsock.
impl From<OwnedFd> for Socket {
    fn from(fd: OwnedFd) -> Self {
        Self { fd, ending: OnceLock::new(), is_handed_over: AtomicBool::new(false), records: OnceLock::new() }
    }
}

/// Called each time that a socket with a [tick](Socket::set_tick) has made no progress for that long, with the number of
/// such ticks in a row. An error ends the call.
type OnTick<'a> = &'a mut dyn FnMut(u32) -> io::Result<()>;

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn checked_header(bytes: [u8; Header::LEN], msize: u32) -> io::Result<Header> {
    let header = Header::parse(bytes);
    if !(Header::LEN as u32..=msize).contains(&header.size) {
        return Err(io::Error::new(ErrorKind::InvalidData, "the other end does not speak 9P"));
    }
    Ok(header)
}

/// Makes a system call until it succeeds or fails for good.
fn retry<T>(on_tick: OnTick, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut ticks = 0;
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ticks += 1;
                on_tick(ticks)?;
            }
            outcome => return outcome,
        }
    }
}

impl Socket {
    pub fn set_tick(&self, tick: Duration) -> io::Result<()> {
        let tick = TimeVal::new(tick.as_secs() as _, tick.subsec_micros().into());
        setsockopt(&self.fd, sockopt::ReceiveTimeout, &tick)?;
        Ok(setsockopt(&self.fd, sockopt::SendTimeout, &tick)?)
    }

    /// From now on all is encrypted, and no descriptors pass. With `reads_ahead`, one system call takes all that has
    /// arrived, so the socket may not be readable although a message waits.
    pub fn encrypt(&self, [sending, receiving]: CipherStates, reads_ahead: bool) {
        let halves = (Sender::new(sending).into(), Receiver::new(receiving, reads_ahead).into());
        assert!(self.records.set(Box::new(halves)).is_ok(), "a link has one handshake");
    }

    pub fn is_encrypted(&self) -> bool {
        self.records.get().is_some()
    }

    /// What another process needs to go on from here, between two messages, if it is encrypted.
    pub fn cipher_states(&self) -> Option<CipherStates> {
        self.records.get().map(|halves| [halves.0.lock().state(), halves.1.lock().state()])
    }

    /// If a changed record has come, tells the peer so, unless that would have to wait. The link must end next.
    pub fn report_change(&self) {
        if let Some((sender, receiver)) = self.records.get().map(|halves| &**halves)
            && receiver.lock().fault == Some(Fault::Received)
            && let Some(mut sender) = sender.try_lock()
        {
            let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
            let _ = sender.send(&Frame::default(), |bytes| Ok(send(self.fd.as_raw_fd(), bytes, flags).map(drop)?));
        }
    }

    pub fn send(&self, frame: &Frame) -> io::Result<()> {
        self.send_with(frame, &[], &mut |_| Ok(()))
    }

    /// Descriptors need a unix socket. If they are what the kernel refuses, nothing has been sent.
    pub fn send_with(&self, frame: &Frame, descriptors: &[OwnedFd], on_tick: OnTick) -> io::Result<()> {
        match self.records.get() {
            None => self.send_bytes([&frame.head, frame.tail], descriptors, on_tick),
            Some(halves) => halves.0.lock().send(frame, |bytes| self.send_bytes([bytes, &[]], &[], on_tick)),
        }
    }

    fn send_bytes(&self, parts: [&[u8]; 2], descriptors: &[OwnedFd], on_tick: OnTick) -> io::Result<()> {
        let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let mut control = (!numbers.is_empty()).then_some(ControlMessage::ScmRights(&numbers));
        let mut slices = parts.map(IoSlice::new);
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let send =
                || Ok(sendmsg::<()>(self.fd.as_raw_fd(), rest, control.as_slice(), MsgFlags::MSG_NOSIGNAL, None)?);
            let count = retry(on_tick, send)?;
            IoSlice::advance_slices(&mut rest, count);
            control = None;
        }
        Ok(())
    }

    /// Waits for the next message, whose body the caller must then `receive`. The kernel closes any descriptors.
    pub fn receive_header(&self, msize: u32) -> io::Result<Header> {
        self.receive_bare_header(msize, &mut |_| Ok(()))
    }

    fn receive_bare_header(&self, msize: u32, on_tick: OnTick) -> io::Result<Header> {
        let mut bytes = [0; Header::LEN];
        self.receive_with(&mut bytes, on_tick)?;
        let header = checked_header(bytes, msize)?;
        self.records.get().map_or(Ok(()), |halves| halves.1.lock().check_rest(header.body_len())).map(|()| header)
    }

    /// As `receive_header`, with the descriptors that came with the message, as far as this process has room for them.
    pub fn receive_header_with(&self, msize: u32, on_tick: OnTick) -> io::Result<(Header, Vec<OwnedFd>)> {
        if self.is_encrypted() {
            return Ok((self.receive_bare_header(msize, on_tick)?, Vec::new()));
        }
        let (mut bytes, mut room) =
            ([0; Header::LEN], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))]);
        // nix will not list a control message that was cut short, and what it holds would then stay open for good.
        let (into, mut control) = (&mut [IoSliceMut::new(&mut bytes)], RecvAncillaryBuffer::new(&mut room));
        let count = retry(on_tick, || Ok(recvmsg(self, into, &mut control, RecvFlags::CMSG_CLOEXEC)?))?.bytes;
        self.receive_with(&mut bytes[count..], on_tick)?;
        let descriptors = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
            _ => Vec::new(),
        };
        Ok((checked_header(bytes, msize)?, descriptors))
    }

    /// Fills `into`.
    pub fn receive(&self, into: &mut [u8]) -> io::Result<()> {
        self.receive_with(into, &mut |_| Ok(()))
    }

    pub fn receive_with(&self, mut into: &mut [u8], on_tick: OnTick) -> io::Result<()> {
        let mut read =
            |into: &mut [u8]| match retry(on_tick, || Ok(recv(self.fd.as_raw_fd(), into, MsgFlags::empty())?))? {
                0 => Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end hung up")),
                count => Ok(count),
            };
        if let Some(halves) = self.records.get() {
            return halves.1.lock().receive(into, &mut read);
        }
        while !into.is_empty() {
            let count = read(into)?;
            into = &mut into[count..];
        }
        Ok(())
    }

    /// The bytes that were sent and have not yet arrived, if the transport says.
    pub fn unsent(&self) -> Option<usize> {
        let mut count: libc::c_int = 0;
        // SAFETY: the request writes one integer.
        (unsafe { libc::ioctl(self.fd.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) } == 0).then_some(count as usize)
    }

    /// Whether either end hangs up within that time. Messages do not end the wait.
    pub fn await_hang_up(&self, time: Duration) -> bool {
        let mut events = [PollFd::new(self.as_fd(), PollFlags::from_bits_retain(libc::POLLRDHUP))];
        !matches!(poll(&mut events, PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX)), Ok(0) | Err(Errno::EINTR))
    }

    /// Wakes every thread that is blocked on the socket, at either end.
    pub fn hang_up(&self) {
        self.ending.get_or_init(|| None);
        if !self.is_handed_over.load(SeqCst) {
            // This fails only if the connection has already ended.
            let _ = shutdown(self.fd.as_raw_fd(), Shutdown::Both);
        }
    }

    /// Ends it for this process alone.
    pub fn hand_over(&self) {
        self.is_handed_over.store(true, SeqCst);
        self.hang_up();
    }

    /// Hangs up, and keeps the reason for `check_open`.
    pub fn fail(&self, reason: ErrorKind) {
        self.ending.get_or_init(|| Some(reason));
        self.hang_up();
    }

    /// Messages that came before a hang-up can still be received, so a reader has to ask.
    pub fn check_open(&self) -> io::Result<()> {
        self.ending.get().map_or(Ok(()), |reason| Err(reason.unwrap_or(ErrorKind::UnexpectedEof).into()))
    }
}
