//! A server's tree, behind the same traits as a local one.

mod calls;
mod file;
mod handshake;
mod link;
mod redial;
mod wire;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpufs_wire::ninep::handshake::Key;
use gpufs_wire::ninep::{Dir, NO_FID, Payload, Qid, Reply, Request, SCRIPTS, open_mode};
use gpufs_wire::{Cancel, ENDING_QUERY, Error, File, Node, OpenMode, Result, Stat};

use self::file::OpenFid;
use self::link::Link;
pub use self::redial::Redial;
use self::wire::Wire;
use crate::client::Address;

/// What asking takes, which makes a connection's start seem later to the server.
const QUERY_TIME: Duration = Duration::from_millis(500);
/// Bytes of a directory asked for at a time.
const LISTING_STEP: usize = 64 << 10;

/// All that it takes to reach a tree.
#[derive(Clone)]
pub struct Target {
    address: Address,
    /// `DEVICE` or `DEVICE:TOKEN`.
    name: String,
    /// For a name that has none. A server that does not accept it is not used: it would show another user's tree.
    token: Option<String>,
    /// Over a network, the token is only ever used as this. If it gives none, the server is not dialled.
    key: Option<Result<Key>>,
}

impl Target {
    /// The token may be as it was saved in a file.
    pub fn new(address: &Address, name: &str, token: Option<String>) -> Self {
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned());
        let token = token.filter(|token| !token.is_empty());
        let (device, chosen) =
            name.split_once(':').map_or((name, token.as_deref()), |(device, own)| (device, Some(own)));
        match chosen.filter(|_| !matches!(address, Address::Unix(_))).map(handshake::key_of) {
            None => Self { address: address.clone(), name: name.into(), token, key: None },
            key => Self { address: address.clone(), name: device.into(), token: None, key },
        }
    }

    /// `epoch` goes into the ids of its files.
    pub fn attach(&self, epoch: u16) -> Result<Arc<dyn Node>> {
        let (start, root) = (Instant::now(), self.root(epoch, None)?);
        if root.link.is_private {
            root.link.origin.get_or_init(|| (self.clone(), start));
        }
        Ok(Arc::new(root))
    }

    /// Why the user's worker has ended since then, if it has.
    fn ending_since(&self, start: Instant) -> Option<String> {
        let refusal =
            self.root(0, Some(&format!("{ENDING_QUERY}{}", (start.elapsed() + QUERY_TIME).as_millis()))).err()?;
        (refusal.errno == libc::EOWNERDEAD).then_some(refusal.message)
    }

    fn connect(&self, epoch: u16) -> Result<Arc<Link>> {
        let key = self.key.clone().transpose()?;
        let wire = Wire::dial(&self.address).map_err(describe_dial_error)?;
        key.map(|key| handshake::encrypt(&wire, &key)).transpose()?;
        Link::negotiate(wire, epoch)
    }

    /// A `query` takes the place of the device.
    fn root(&self, epoch: u16, query: Option<&str>) -> Result<Fid> {
        let link = self.connect(epoch);
        let link =
            link.map_err(|error| Error::new(error.errno, format!("cannot connect to {}: {error}", self.address)))?;
        let (device, token) = match self.name.split_once(':') {
            Some((device, token)) => (device, Some(token)),
            None => (&*self.name, self.token.as_deref()),
        };
        // On a unix socket, any 9P server can be given a token as part of the name.
        let by_auth = token.filter(|_| link.is_private || device == self.name);
        let auth = by_auth.map(|token| authenticate(&link, device, token)).transpose()?;
        let (afid, name) = auth.as_ref().map_or((NO_FID, &*self.name), |auth| (auth.number, device));
        Fid::create(&link, |fid| Request::Attach { fid, afid, user: "none", name: query.unwrap_or(name), uid: None })
    }
}

/// A fid that holds the token. An attach name would show in a mount table.
fn authenticate(link: &Arc<Link>, name: &str, token: &str) -> Result<Fid> {
    let unchecked =
        || Error::new(libc::EACCES, "this server takes no token; to come in without one, unset GPUFS_TOKEN");
    if !link.is_private {
        return Err(unchecked());
    }
    let auth = Fid::create(link, |afid| Request::Auth { afid, user: "none", name, uid: None })
        .map_err(|error| if error.errno == libc::ENOENT { unchecked() } else { error })?;
    auth.call(&Request::Write { fid: auth.number, offset: 0, data: Payload(token.as_bytes()) })?;
    Ok(auth)
}

fn describe_dial_error(error: io::Error) -> Error {
    let message = match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => "no server is listening; `gpufs serve` starts one".into(),
        _ => error.to_string(),
    };
    Error::new(error.raw_os_error().unwrap_or(libc::EIO), message)
}

/// A node on the server.
struct Fid {
    link: Arc<Link>,
    number: u32,
    /// If so, dropping it waits until the server has let go too, since that may delete objects.
    is_open: bool,
}

fn qid_of(reply: Reply) -> Option<Qid> {
    match reply {
        Reply::Attach { qid } | Reply::Auth { qid } | Reply::Open { qid, .. } => Some(qid),
        Reply::Walk { mut qids } => Some(qids.pop().unwrap_or_default()),
        _ => None,
    }
}

impl Fid {
    /// `request` is an attach, an auth, or a walk of at most one name, which has no partial success.
    fn create<'a>(link: &Arc<Link>, request: impl FnOnce(u32) -> Request<'a>) -> Result<Self> {
        let number = link.take_fid();
        link.call(&request(number), &Cancel::new(), qid_of).inspect_err(|_| link.return_fid(number))?;
        Ok(Self { link: link.clone(), number, is_open: false })
    }

    fn call(&self, request: &Request) -> Result<()> {
        self.link.call(request, &Cancel::new(), |_| Some(()))
    }

    fn open_copy(&self, mode: u8) -> Result<OpenFid> {
        let (link, cancel) = (&self.link, &Cancel::new());
        let mut fid = Self { link: link.clone(), number: link.take_fid(), is_open: false };
        let open = Request::Open { fid: fid.number, mode };
        let walking =
            link.start(&Request::Walk { fid: self.number, new_fid: fid.number, names: Vec::new() }, cancel)?;
        // Our server answers in order, so it need not be waited for in between.
        let opening = link.is_private.then(|| link.start(&open, cancel)).transpose()?;
        walking.finish(qid_of)?;
        let qid = opening.map_or_else(|| link.start(&open, cancel), Ok)?.finish(qid_of)?;
        fid.is_open = true;
        Ok(OpenFid { fid, takes_posts: link.is_private && qid.version == SCRIPTS })
    }
}

impl Drop for Fid {
    fn drop(&mut self) {
        // Even a clunk that fails frees its fid.
        if let Ok(clunk) = self.link.start(&Request::Clunk { fid: self.number }, &Cancel::new())
            && (self.is_open || !self.link.is_private)
        {
            let _ = clunk.finish(|_| Some(()));
        }
        self.link.return_fid(self.number);
    }
}

impl Node for Fid {
    fn stat(&self) -> Result<Stat> {
        self.link.call(&Request::Stat { fid: self.number }, &Cancel::new(), |reply| match reply {
            Reply::Stat { dir, .. } => Some(self.link.stat_of(&dir)),
            _ => None,
        })
    }

    fn walk(&self, name: &str) -> Result<Arc<dyn Node>> {
        let walk = |new_fid| Request::Walk { fid: self.number, new_fid, names: vec![name] };
        Ok(Arc::new(Self::create(&self.link, walk)?))
    }

    fn list(&self) -> Result<Vec<Stat>> {
        if self.stat()?.kind != gpufs_wire::Kind::Directory {
            return Err(Error::new(libc::ENOTDIR, "not a directory"));
        }
        let directory = self.open_copy(open_mode::READ)?;
        let (mut entries, mut bytes, mut offset) = (Vec::new(), vec![0; LISTING_STEP.min(self.link.iounit())], 0);
        loop {
            let count = directory.read(offset, &mut bytes, &Cancel::new())?;
            if count == 0 {
                return Ok(entries);
            }
            for dir in Dir::decode_all(&bytes[..count]) {
                entries.push(self.link.stat_of(&dir?));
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
