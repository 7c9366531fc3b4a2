//! A connected stream socket of any family, as a carrier of messages.

use std::io::{self, ErrorKind, IoSlice};
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, Shutdown, recv, sendmsg, setsockopt, shutdown, sockopt};

use crate::{Frame, Header, MAX_MSIZE};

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

impl Socket {
    pub fn send(&self, frame: &Frame) -> io::Result<()> {
        let mut slices = [IoSlice::new(&frame.head), IoSlice::new(frame.tail)];
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match sendmsg::<()>(self.0.as_raw_fd(), rest, &[], MsgFlags::MSG_NOSIGNAL, None) {
                Ok(count) => IoSlice::advance_slices(&mut rest, count),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Waits for the next message, whose body the caller must then `receive`.
    pub fn receive_header(&self, msize: u32) -> io::Result<Header> {
        let mut bytes = [0; Header::LEN];
        self.receive(&mut bytes)?;
        let header = Header::parse(bytes);
        if !(Header::LEN as u32..=msize).contains(&header.size) {
            return Err(io::Error::new(ErrorKind::InvalidData, "the other end does not speak 9P"));
        }
        Ok(header)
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

    /// Wakes every thread that is blocked on the socket, at either end.
    pub fn hang_up(&self) {
        // This fails only if the connection has already ended.
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Both);
    }
}
