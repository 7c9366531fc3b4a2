//! A server's tree, behind the same traits as a local one.

mod link;

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use gpufs_ninep::{Dir, NO_FID, Payload, Reply, Request, Socket, open_mode};
use gpufs_tree::{Cancel, Error, File, Node, OpenMode, Result, Shared, Sharing, Stat};

use self::link::{Link, unexpected};
use crate::Address;

/// Bytes of a directory asked for at a time.
const LISTING_STEP: usize = 64 << 10;

pub fn attach(address: &Address, device: &str) -> Result<Arc<dyn Node>> {
    let link = dial(address).map_err(describe_dial_error).and_then(Link::negotiate);
    let link = link.map_err(|error| Error::new(error.errno, format!("cannot connect to {address}: {error}")))?;
    let root = Fid::create(&link, |fid| Request::Attach { fid, afid: NO_FID, user: "none", name: device, uid: None })?;
    Ok(Arc::new(root))
}

fn dial(address: &Address) -> io::Result<Socket> {
    match address {
        Address::Unix(path) => Ok(UnixStream::connect(path)?.into()),
        Address::Tcp { host, port } => TcpStream::connect((host.as_str(), *port))?.try_into(),
    }
}

fn describe_dial_error(error: io::Error) -> Error {
    let message = match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => "no server is listening; `gpufs serve` starts one".into(),
        _ => error.to_string(),
    };
    Error::new(error.raw_os_error().unwrap_or(libc::EIO), message)
}

/// A node on the server. Dropping it waits until the server has let go too.
struct Fid {
    link: Arc<Link>,
    number: u32,
}

struct OpenFid(Fid);

impl Fid {
    /// `request` is an attach, or a walk of at most one name, which has no partial success.
    fn create<'a>(link: &Arc<Link>, request: impl FnOnce(u32) -> Request<'a>) -> Result<Self> {
        let number = link.take_fid();
        link.call(&request(number), &Cancel::new(), |_| Some(())).inspect_err(|_| link.return_fid(number))?;
        Ok(Self { link: link.clone(), number })
    }

    fn walk_names(&self, names: Vec<&str>) -> Result<Self> {
        Self::create(&self.link, |new_fid| Request::Walk { fid: self.number, new_fid, names })
    }

    fn call(&self, request: &Request) -> Result<()> {
        self.link.call(request, &Cancel::new(), |_| Some(()))
    }

    fn open_copy(&self, mode: u8) -> Result<OpenFid> {
        let copy = self.walk_names(Vec::new())?;
        copy.call(&Request::Open { fid: copy.number, mode })?;
        Ok(OpenFid(copy))
    }
}

impl Drop for Fid {
    fn drop(&mut self) {
        // Even a clunk that fails frees its fid.
        let _ = self.call(&Request::Clunk { fid: self.number });
        self.link.return_fid(self.number);
    }
}

impl Node for Fid {
    fn stat(&self) -> Result<Stat> {
        self.link.call(&Request::Stat { fid: self.number }, &Cancel::new(), |reply| match reply {
            Reply::Stat { dir, .. } => Some(dir.to_stat()),
            _ => None,
        })
    }

    fn walk(&self, name: &str) -> Result<Arc<dyn Node>> {
        Ok(Arc::new(self.walk_names(vec![name])?))
    }

    fn list(&self) -> Result<Vec<Stat>> {
        if self.stat()?.kind != gpufs_tree::Kind::Directory {
            return Err(Error::new(libc::ENOTDIR, "not a directory"));
        }
        let directory = self.open_copy(open_mode::READ)?;
        let (mut entries, mut bytes, mut offset) = (Vec::new(), vec![0; LISTING_STEP], 0);
        loop {
            let count = directory.read_once(offset, &mut bytes, &Cancel::new())?;
            if count == 0 {
                return Ok(entries);
            }
            for dir in Dir::decode_all(&bytes[..count]) {
                entries.push(dir?.to_stat());
            }
            offset += count as u64;
        }
    }

    fn truncate(&self, len: u64) -> Result<()> {
        let dir = Dir::with_length(len);
        self.call(&Request::WriteStat { fid: self.number, len: dir.encoded_len(), dir })
    }

    fn open(&self, mode: OpenMode) -> Result<Box<dyn File>> {
        let access = match (mode.read, mode.write) {
            (true, true) => open_mode::READ_WRITE,
            (false, true) => open_mode::WRITE,
            (_, false) => open_mode::READ,
        };
        Ok(Box::new(self.open_copy(access | if mode.truncate { open_mode::TRUNCATE } else { 0 })?))
    }

    fn lost(&self) -> Result<Cancel> {
        self.link.lost()
    }
}

impl OpenFid {
    fn read_once(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let len = into.len().min(self.0.link.iounit());
        self.0.link.read(self.0.number, offset, &mut into[..len], cancel)
    }
}

impl File for OpenFid {
    fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let mut filled = 0;
        for piece in into.chunks_mut(self.0.link.iounit()) {
            let count = self.read_once(offset.saturating_add(filled as u64), piece, cancel)?;
            filled += count;
            if count < piece.len() {
                break;
            }
        }
        Ok(filled)
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        self.0.link.share(self.0.number, how)
    }

    fn write(&self, mut offset: u64, mut data: &[u8], cancel: &Cancel) -> Result<()> {
        let Fid { link, number } = &self.0;
        loop {
            let piece = &data[..data.len().min(link.iounit())];
            let request = Request::Write { fid: *number, offset, data: Payload(piece) };
            let count = link.call(&request, cancel, |reply| match reply {
                Reply::Write { count } => Some(count as usize).filter(|&count| count <= piece.len()),
                _ => None,
            })?;
            (offset, data) = (offset.saturating_add(count as u64), &data[count..]);
            match (data.is_empty(), count) {
                (true, _) => return Ok(()),
                (false, 0) => return Err(unexpected()),
                (false, _) => {}
            }
        }
    }
}
