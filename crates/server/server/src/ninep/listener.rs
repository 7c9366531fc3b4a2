//! Sockets that wait for clients.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gpufs_wire::ninep::Socket;
use nix::sys::socket::{self, AddressFamily, Backlog, Shutdown, SockFlag, SockType, UnixAddr, VsockAddr, sockopt};
use nix::sys::stat::{Mode, fchmod};

/// Where a connection comes from. Only a uid is proof of anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Origin {
    Uid(u32),
    Ip(IpAddr),
    Cid(u32),
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Peer {
    pub origin: Origin,
    /// The process on a unix socket, and else the port.
    pub number: u32,
}

impl Peer {
    pub fn pid(self) -> Option<u32> {
        matches!(self.origin, Origin::Uid(_)).then_some(self.number)
    }
}

impl std::fmt::Display for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.origin {
            Origin::Uid(uid) => write!(f, "uid {uid} pid {}", self.number),
            Origin::Ip(ip) => write!(f, "tcp!{ip}!{}", self.number),
            Origin::Cid(cid) => write!(f, "vsock!{cid}!{}", self.number),
        }
    }
}

pub struct Listener {
    transport: Transport,
    pub(super) closed: AtomicBool,
}

enum Transport {
    Unix { listener: UnixListener, path: PathBuf, inode: u64 },
    Tcp(TcpListener),
    Vsock(OwnedFd),
}

impl Listener {
    /// Makes a socket whose file has that mode, in place of one that a dead server left.
    pub fn unix(path: &Path, mode: u32) -> io::Result<Self> {
        let address = UnixAddr::new(path).map_err(|_| io::Error::other("a socket's path has at most 107 bytes"))?;
        remove_stale(path)?;
        let fd = socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        // The file takes its mode from the socket. Scripts connect as soon as it appears, so `listen` comes right after.
        fchmod(&fd, Mode::from_bits_truncate(mode))?;
        socket::bind(fd.as_raw_fd(), &address)?;
        socket::listen(&fd, Backlog::MAXCONN)?;
        let made = fs::symlink_metadata(path)?;
        if made.file_type().is_socket() && made.mode() & 0o777 != mode {
            // The umask took some bits away.
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        Ok(Self::new(Transport::Unix { listener: fd.into(), path: path.into(), inode: made.ino() }))
    }

    /// One that only this user's processes can reach, for as long as this one lives. Also gives the path that they connect to.
    ///
    /// The socket's name is removed at once, so a killed process leaves nothing behind. It is reached through `/proc`.
    pub fn nameless() -> io::Result<(Self, String)> {
        let through_proc = |fd: i32| format!("/proc/{}/fd/{fd}", std::process::id());
        let folder = tempfile::tempdir()?;
        // The folder's own path may be too long for a socket's.
        let handle = File::open(folder.path())?;
        let path = PathBuf::from(through_proc(handle.as_raw_fd())).join("socket");
        let listener = Self::unix(&path, 0o600)?;
        let socket = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
        Ok((listener, through_proc(socket.into_raw_fd())))
    }

    pub fn tcp(host: &str, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((host, port))?;
        socket::listen(&listener, Backlog::MAXCONN)?;
        Ok(Self::new(Transport::Tcp(listener)))
    }

    pub fn vsock(cid: u32, port: u32) -> io::Result<Self> {
        let fd = socket::socket(AddressFamily::Vsock, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        socket::bind(fd.as_raw_fd(), &VsockAddr::new(cid, port))?;
        socket::listen(&fd, Backlog::MAXCONN)?;
        Ok(Self::new(Transport::Vsock(fd)))
    }

    fn new(transport: Transport) -> Self {
        Self { transport, closed: AtomicBool::new(false) }
    }

    /// Where a TCP listener is, with the port that the system chose for port 0.
    pub fn tcp_address(&self) -> Option<SocketAddr> {
        if let Transport::Tcp(listener) = &self.transport { listener.local_addr().ok() } else { None }
    }

    /// Takes no more clients, and removes a unix socket's file unless another has taken its place.
    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        let fd = match &self.transport {
            Transport::Unix { listener, path, inode } => {
                if fs::symlink_metadata(path).is_ok_and(|found| found.ino() == *inode) {
                    // The next server replaces a file that is left behind.
                    let _ = fs::remove_file(path);
                }
                listener.as_fd()
            }
            Transport::Tcp(listener) => listener.as_fd(),
            Transport::Vsock(fd) => fd.as_fd(),
        };
        // This wakes `accept`, but for vsock, which is closed only as the server ends.
        let _ = socket::shutdown(fd.as_raw_fd(), Shutdown::Both);
    }

    pub(crate) fn accept(&self) -> io::Result<(Socket, Peer)> {
        match &self.transport {
            Transport::Unix { listener, .. } => {
                let (stream, _) = listener.accept()?;
                let who = socket::getsockopt(&stream, sockopt::PeerCredentials)?;
                Ok((stream.into(), Peer { origin: Origin::Uid(who.uid()), number: who.pid() as u32 }))
            }
            Transport::Tcp(listener) => {
                let (stream, from) = listener.accept()?;
                Ok((stream.try_into()?, Peer { origin: Origin::Ip(from.ip()), number: from.port().into() }))
            }
            Transport::Vsock(listener) => {
                let fd = socket::accept4(listener, SockFlag::SOCK_CLOEXEC)?;
                let from: VsockAddr = socket::getpeername(fd.as_raw_fd())?;
                Ok((fd.into(), Peer { origin: Origin::Cid(from.cid()), number: from.port() }))
            }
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
        let refusal = || Listener::unix(&path, 0o600).err().map(|error| error.kind());

        let live = Listener::unix(&path, 0o600).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
        assert_eq!(refusal(), Some(ErrorKind::AddrInUse));
        drop(live);
        Listener::unix(&path, 0o600).unwrap().close();
        assert!(!path.exists());

        fs::write(&path, "precious").unwrap();
        assert_eq!(refusal(), Some(ErrorKind::AlreadyExists));
        assert_eq!(fs::read(&path).unwrap(), b"precious");
    }
}
