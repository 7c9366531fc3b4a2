//! Sockets that wait for clients.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, sockopt};
use nix::sys::stat::{Mode, fchmod};

use crate::Socket;

/// What the transport proves about a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Uid(u32),
    Unknown,
}

pub struct Listener(Transport);

enum Transport {
    Unix { listener: UnixListener, path: PathBuf, inode: u64 },
    Tcp(TcpListener),
}

impl Listener {
    /// Makes a socket that only its owner can connect to, in place of one that a dead server left.
    pub fn unix(path: &Path) -> io::Result<Self> {
        let address = UnixAddr::new(path).map_err(|_| io::Error::other("a socket's path has at most 107 bytes"))?;
        remove_stale(path)?;
        let fd = socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        // The file takes its mode from the socket. Scripts connect as soon as it appears, so `listen` comes right after.
        fchmod(&fd, Mode::S_IRUSR | Mode::S_IWUSR)?;
        socket::bind(fd.as_raw_fd(), &address)?;
        socket::listen(&fd, Backlog::MAXCONN)?;
        Ok(Self(Transport::Unix { listener: fd.into(), path: path.into(), inode: fs::symlink_metadata(path)?.ino() }))
    }

    pub fn tcp(host: &str, port: u16) -> io::Result<Self> {
        TcpListener::bind((host, port)).map(|listener| Self(Transport::Tcp(listener)))
    }

    /// Where a TCP listener is, with the port that the system chose for port 0.
    pub fn tcp_address(&self) -> Option<SocketAddr> {
        match &self.0 {
            Transport::Unix { .. } => None,
            Transport::Tcp(listener) => listener.local_addr().ok(),
        }
    }

    /// Removes a unix socket's file, unless another has taken its place.
    pub fn unlink(&self) {
        if let Transport::Unix { path, inode, .. } = &self.0
            && fs::symlink_metadata(path).is_ok_and(|found| found.ino() == *inode)
        {
            // The next server replaces a file that is left behind.
            let _ = fs::remove_file(path);
        }
    }

    pub(crate) fn accept(&self) -> io::Result<(Socket, Peer)> {
        match &self.0 {
            Transport::Unix { listener, .. } => {
                let (stream, _) = listener.accept()?;
                let uid = socket::getsockopt(&stream, sockopt::PeerCredentials)?.uid();
                Ok((stream.into(), Peer::Uid(uid)))
            }
            Transport::Tcp(listener) => Ok((listener.accept()?.0.try_into()?, Peer::Unknown)),
        }
    }
}

fn remove_stale(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(found) if !found.file_type().is_socket() => {
            Err(io::Error::new(ErrorKind::AlreadyExists, "the file exists and is not a socket"))
        }
        Ok(_) => match UnixStream::connect(path) {
            Ok(_) => Err(io::Error::new(ErrorKind::AddrInUse, "a server is already listening there")),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
            Err(error) => Err(error),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stale_socket_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let refusal = || Listener::unix(&path).err().map(|error| error.kind());

        let live = Listener::unix(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
        assert_eq!(refusal(), Some(ErrorKind::AddrInUse));
        drop(live);
        Listener::unix(&path).unwrap().unlink();
        assert!(!path.exists());

        fs::write(&path, "precious").unwrap();
        assert_eq!(refusal(), Some(ErrorKind::AlreadyExists));
        assert_eq!(fs::read(&path).unwrap(), b"precious");
    }
}
