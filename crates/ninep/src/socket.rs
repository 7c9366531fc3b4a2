//! A connected stream socket of any family, as a carrier of messages.

use std::io::{self, ErrorKind, IoSlice};
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, Shutdown, recv, sendmsg, setsockopt, shutdown, sockopt};

use crate::{Frame, Header, MAX_MSIZE, rights};

/// Nothing is read ahead, so what the kernel reports as readable is all that there is.
///
/// One thread at a time may send, and one may receive.
pub struct Socket(OwnedFd);

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        // Only speed depends on this: a whole message then fits without waiting for the reader.
        let _ = setsockopt(&stream, sockopt::SndBuf, &(MAX_MSIZE as usize));
        Self(stream.into())
    }
}

impl TryFrom<TcpStream> for Socket {
    type Error = io::Error;

    fn try_from(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // A peer that vanishes is noticed within a minute of silence, and that cancels its runs.
        setsockopt(&stream, sockopt::KeepAlive, &true)?;
        setsockopt(&stream, sockopt::TcpKeepIdle, &30)?;
        setsockopt(&stream, sockopt::TcpKeepInterval, &5)?;
        setsockopt(&stream, sockopt::TcpKeepCount, &6)?;
        Ok(Self(stream.into()))
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn checked_header(bytes: [u8; Header::LEN], msize: u32) -> io::Result<Header> {
    let header = Header::parse(bytes);
    if !(Header::LEN as u32..=msize).contains(&header.size) {
        return Err(io::Error::new(ErrorKind::InvalidData, "the other end does not speak 9P"));
    }
    Ok(header)
}

impl Socket {
    pub fn send(&self, frame: &Frame) -> io::Result<()> {
        self.send_with(frame, &[])
    }

    /// Descriptors need a unix socket. If they are what the kernel refuses, nothing has been sent.
    pub fn send_with(&self, frame: &Frame, descriptors: &[OwnedFd]) -> io::Result<()> {
        let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let mut control = (!numbers.is_empty()).then_some(ControlMessage::ScmRights(&numbers));
        let mut slices = [IoSlice::new(&frame.head), IoSlice::new(frame.tail)];
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match sendmsg::<()>(self.0.as_raw_fd(), rest, control.as_slice(), MsgFlags::MSG_NOSIGNAL, None) {
                Ok(count) => {
                    IoSlice::advance_slices(&mut rest, count);
                    control = None;
                }
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Waits for the next message, whose body the caller must then `receive`. The kernel closes any descriptors.
    pub fn receive_header(&self, msize: u32) -> io::Result<Header> {
        let mut bytes = [0; Header::LEN];
        self.receive(&mut bytes)?;
        checked_header(bytes, msize)
    }

    /// As `receive_header`, with the descriptors that came with the message, as far as this process has room for them.
    pub fn receive_header_with(&self, msize: u32) -> io::Result<(Header, Vec<OwnedFd>)> {
        let (mut bytes, mut descriptors) = ([0; Header::LEN], Vec::new());
        let count = loop {
            match rights::receive(self.as_fd(), &mut bytes, &mut descriptors) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        self.receive(&mut bytes[count..])?;
        Ok((checked_header(bytes, msize)?, descriptors))
    }

    /// Fills `into`.
    pub fn receive(&self, mut into: &mut [u8]) -> io::Result<()> {
        while !into.is_empty() {
            match recv(self.0.as_raw_fd(), into, MsgFlags::empty()) {
                Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end hung up")),
                Ok(count) => into = &mut into[count..],
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Returns when either end has hung up. Messages do not wake it.
    pub fn await_hang_up(&self) {
        let mut events = [PollFd::new(self.as_fd(), PollFlags::from_bits_retain(libc::POLLRDHUP))];
        while poll(&mut events, PollTimeout::NONE) == Err(Errno::EINTR) {}
    }

    /// Wakes every thread that is blocked on the socket, at either end.
    pub fn hang_up(&self) {
        // This fails only if the connection has already ended.
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Both);
    }
}
