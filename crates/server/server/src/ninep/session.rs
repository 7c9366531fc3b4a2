//! What each request means.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use gpufs_wire::ninep::{
    Attributes, CipherStates, DecodeError, Dialect, Dir, FIRST_PRIVATE, Frame, Header, IO_HEADER, MAX_MSIZE, NO_FID,
    Payload, Qid, Reply, Request, SCRIPTS, SHARINGS, ScriptStep, changes_names, clip, handshake, open_mode,
};
use gpufs_wire::{Error, OpenMode, Result, Shared};

use super::fid::Fid;
use super::identity::Identity;
use super::replies::Replies;
use super::transfer::{Script, Transfer};
use super::{Host, Identified, Origin, Peer};

/// A mount keeps a fid for each file that its kernel remembers.
const MAX_FIDS: usize = 1 << 18;

/// The protocol's limit on the names in one walk.
const MAX_WALK: usize = 16;

/// Every reply but a read's fits in this.
const MIN_MSIZE: u32 = 512;

/// 9P2000.L's own numbers, which are not those of every host.
const LINUX_TRUNCATE: u32 = 0o1000;
const SET_SIZE: u32 = 0x8;
const V9FS_MAGIC: u32 = 0x0102_1997;

/// What the two ends agreed on.
#[derive(Clone, Copy)]
pub struct Terms {
    /// `None` before a version is agreed.
    dialect: Option<Dialect>,
    pub msize: u32,
}

impl Terms {
    const NONE: Self = Self { dialect: None, msize: 8192 };

    fn dialect(self) -> Dialect {
        self.dialect.unwrap_or(Dialect::Plan9)
    }

    fn iounit(self) -> u32 {
        self.msize - IO_HEADER
    }

    /// How much of a read of `count` bytes fits in a reply.
    fn readable(self, count: u32) -> usize {
        (count as usize).min(self.msize as usize - Header::LEN - size_of::<u32>())
    }

    pub fn error(self, tag: u16, error: &Error) -> Frame<'_> {
        self.dialect().error(error, self.msize).encode(tag)
    }
}

/// All that there is to a connection at its first attach, but for the socket. Nothing has been read ahead from that.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Handover {
    pub peer: Peer,
    version: String,
    msize: u32,
    auth: Option<(u32, Vec<u8>)>,
    /// With the link's token, which is the same user's.
    pub encryption: Option<(CipherStates, Vec<u8>)>,
    /// Those of the attach.
    tag: u16,
    fid: u32,
    pub device: String,
}

pub struct Session {
    replies: Arc<Replies>,
    pub terms: Terms,
    fids: HashMap<u32, Fid>,
    /// Whether no request has come, so that a handshake may.
    is_new: bool,
    /// After the fids, so that the connection counts until all that it held has gone.
    pub identity: Identity,
}

fn fixed_names() -> Error {
    Error::new(libc::EPERM, "files are made and deleted by commands to ctl")
}

fn unknown_fid(fid: u32) -> Error {
    Error::new(libc::EBADF, format!("unknown fid {fid}"))
}

fn mode(access: u8, truncate: bool) -> OpenMode {
    let access = access & open_mode::ACCESS;
    let write = matches!(access, open_mode::WRITE | open_mode::READ_WRITE);
    OpenMode { read: access != open_mode::WRITE, write, truncate }
}

impl Session {
    pub fn new(identity: Identity, replies: Arc<Replies>) -> Self {
        Self { identity, replies, terms: Terms::NONE, fids: HashMap::new(), is_new: true }
    }

    /// Answers a request, unless it is a transfer or it fails: the caller answers those.
    pub fn handle<'a>(&mut self, header: Header, body: &'a [u8]) -> Result<Option<Transfer<'a>>> {
        let is_first = std::mem::take(&mut self.is_new);
        if changes_names(header.kind) {
            return Err(fixed_names());
        }
        let (tag, terms) = (header.tag, self.terms);
        let (entries, text, stat);
        let reply = match Request::decode(header.kind, body)? {
            Request::Handshake { key_id, noise } if is_first => {
                match self.identity.respond(&key_id, &noise) {
                    Ok((noise, states)) => {
                        self.replies.send(&Reply::Handshake { noise }.encode(tag));
                        self.identity.socket.encrypt(states, false);
                    }
                    Err(refusal) => self.turn_away(tag, Dialect::Private, &refusal),
                }
                return Ok(None);
            }
            Request::Version { msize, version } => match self.identity.check_encryption() {
                Ok(()) => self.version(msize, version)?,
                Err(refusal) => {
                    self.turn_away(tag, Dialect::from_version(version).unwrap_or(Dialect::Plan9), &refusal);
                    return Ok(None);
                }
            },
            _ if terms.dialect.is_none() => return Err(Error::new(libc::EPROTO, "no version has been agreed")),
            Request::Flush { old_tag } => return self.replies.flush(tag, old_tag).map(|()| None),
            Request::Write { fid, data, .. } if self.identity.is_auth(fid) => {
                self.identity.add_to_token(data.0)?;
                Reply::Write { count: data.0.len() as u32 }
            }
            Request::Read { fid, .. } if self.identity.is_auth(fid) => Reply::Read { data: Payload(&[]) },
            Request::Clunk { fid } if self.identity.is_auth(fid) => {
                self.identity.end_auth();
                Reply::Clunk
            }
            Request::Read { fid, offset, count } if self.fid(fid)?.is_open_directory() => {
                entries = self.fid(fid)?.read_directory(offset, terms.readable(count), terms.dialect())?;
                Reply::Read { data: Payload(&entries) }
            }
            Request::Read { fid, offset, count } => {
                let file = self.fid(fid)?.reader()?;
                return Ok(Some(Transfer::Read { file, offset, count: terms.readable(count) }));
            }
            Request::Write { fid, offset, data } => {
                return Ok(Some(Transfer::Write { file: self.fid(fid)?.writer()?, offset, data: data.0 }));
            }
            Request::ReadDir { fid, offset, count } => {
                entries = self.fid(fid)?.read_linux_directory(offset, terms.readable(count))?;
                Reply::ReadDir { data: Payload(&entries) }
            }
            Request::Stat { fid } => {
                stat = self.fid(fid)?.node.stat().map_err(|error| terms.dialect().path_error(error))?;
                let dir = Dir::new(&stat, self.terms.dialect());
                Reply::Stat { len: dir.encoded_len(), dir }
            }
            Request::Attach { fid, afid, name, .. } => match self.identify(fid, afid, name)? {
                (Identified::Here(host), device) => Reply::Attach { qid: self.attach(fid, &*host, device)? },
                (Identified::Elsewhere(hand_over), device) => {
                    let Identity { peer, auth, socket, link_token, .. } = &self.identity;
                    let (peer, auth, encryption) =
                        (*peer, auth.clone(), socket.cipher_states().zip(link_token.clone()));
                    let (version, msize, device) = (terms.dialect().version().into(), terms.msize, device.into());
                    hand_over(socket, Handover { peer, version, msize, auth, encryption, tag, fid, device })?;
                    socket.hand_over();
                    return Ok(None);
                }
            },
            Request::Auth { afid, name, .. } => {
                self.check_unused(afid)?;
                Reply::Auth { qid: self.identity.begin_auth(afid, name, terms.dialect())? }
            }
            // Our own client sends `Finish` for a writer that has closed the file, and only clunks for one that was killed.
            Request::Clunk { fid } => {
                let file = self.fids.remove(&fid).ok_or_else(|| unknown_fid(fid))?.writer().ok();
                match file.filter(|file| terms.dialect() != Dialect::Private && file.is_unfinished()) {
                    Some(file) => return Ok(Some(Transfer::Finish { file, reply: Reply::Clunk })),
                    None => Reply::Clunk,
                }
            }
            _ if header.kind >= FIRST_PRIVATE && terms.dialect() != Dialect::Private => {
                return Err(DecodeError::UnknownType(header.kind).into());
            }
            Request::Share { fid, purpose } => return self.share(tag, fid, purpose).map(|()| None),
            Request::Finish { fid } => {
                return Ok(Some(Transfer::Finish { file: self.fid(fid)?.writer()?, reply: Reply::Finish }));
            }
            Request::Abandon { fid } => {
                self.fid(fid)?.writer()?.abandon()?;
                Reply::Abandon
            }
            Request::LastReply { fid } => {
                text = self.fid(fid)?.writer()?.last_reply()?;
                let fitting = text.as_deref().map(|text| clip(text, terms.iounit() as usize));
                Reply::LastReply { text: fitting.into_iter().collect() }
            }
            Request::Post { fid, chain, steps, data } => {
                let script = self.fid(fid)?.check_chain(chain).and_then(|()| self.script(&steps, data.0));
                if let Err(error) = script.and_then(|script| script.run_at_once()) {
                    self.fid(fid)?.fail_chain(chain, error);
                }
                return Ok(None);
            }
            Request::Converse { fid, chain, count, steps, data } => {
                self.fid(fid)?.end_chain(chain)?;
                let (script, count) = (self.script(&steps, data.0)?, terms.readable(count));
                let replies = (count > 0).then(|| self.fid(fid)?.reader()).transpose()?;
                return Ok(Some(Transfer::Converse { script, replies, count }));
            }
            request => self.on_fid(request).map_err(|error| terms.dialect().path_error(error))?,
        };
        self.replies.send(&reply.encode(tag));
        Ok(None)
    }

    /// Ends the connection at the header of a damaged handshake, whose size may promise bytes that never come.
    pub fn check_header(&mut self, header: Header) -> io::Result<()> {
        if self.is_new && header.kind == handshake::REQUEST.kind && header != handshake::REQUEST {
            let refusal = self.identity.refuse("the handshake is not valid");
            self.turn_away(header.tag, Dialect::Private, &refusal);
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn turn_away(&self, tag: u16, dialect: Dialect, refusal: &Error) {
        self.replies.send(&dialect.error(refusal, MIN_MSIZE).encode(tag));
        self.identity.socket.hang_up();
    }

    /// The requests whose replies borrow nothing.
    fn on_fid(&mut self, request: Request) -> Result<Reply<'static>> {
        let iounit = self.terms.iounit();
        Ok(match request {
            Request::Walk { fid, new_fid, names } => Reply::Walk { qids: self.walk(fid, new_fid, &names)? },
            Request::Open { mode, .. } if mode & open_mode::REMOVE_ON_CLOSE != 0 => return Err(fixed_names()),
            Request::Open { fid, mode: bits } => {
                let stat = self.fid(fid)?.open(mode(bits, bits & open_mode::TRUNCATE != 0))?;
                let takes_posts = self.terms.dialect() == Dialect::Private && stat.kind.is_data();
                Reply::Open { qid: Qid { version: if takes_posts { SCRIPTS } else { 0 }, ..Qid::from(&stat) }, iounit }
            }
            Request::LinuxOpen { fid, flags } => {
                let stat = self.fid(fid)?.open(mode(flags as u8, flags & LINUX_TRUNCATE != 0))?;
                Reply::LinuxOpen { qid: Qid::from(&stat), iounit }
            }
            Request::Remove { fid } => return Err(self.fids.remove(&fid).map_or(unknown_fid(fid), |_| fixed_names())),
            Request::GetAttr { fid, .. } => {
                let uid = if let Origin::Uid(uid) = self.identity.peer.origin { uid } else { 0 };
                Reply::GetAttr { attributes: Attributes::new(&self.fid(fid)?.node.stat()?, uid, iounit) }
            }
            Request::WriteStat { fid, dir, .. } => {
                if !dir.name.is_empty() && dir.name != self.fid(fid)?.node.stat()?.name {
                    return Err(fixed_names());
                }
                self.resize(fid, (dir.length != u64::MAX).then_some(dir.length)).map(|()| Reply::WriteStat)?
            }
            Request::SetAttr { fid, valid, size, .. } => {
                self.resize(fid, (valid & SET_SIZE != 0).then_some(size)).map(|()| Reply::SetAttr)?
            }
            Request::Fsync { fid, .. } => self.fid(fid).map(|_| Reply::Fsync)?,
            Request::StatFs { .. } => {
                Reply::StatFs { magic: V9FS_MAGIC, block_size: 4096, counts: [0; 6], name_len: 255 }
            }
            _ => return Err(Error::new(libc::EPROTO, "unexpected request")),
        })
    }

    fn fid(&mut self, fid: u32) -> Result<&mut Fid> {
        self.fids.get_mut(&fid).ok_or_else(|| unknown_fid(fid))
    }

    fn check_unused(&self, fid: u32) -> Result<()> {
        if fid == NO_FID || self.fids.contains_key(&fid) || self.identity.is_auth(fid) {
            return Err(Error::new(libc::EBADF, format!("fid {fid} is in use")));
        }
        if self.fids.len() >= MAX_FIDS {
            return Err(Error::new(libc::EMFILE, format!("a connection may have {MAX_FIDS} fids")));
        }
        Ok(())
    }

    /// Starts the session afresh.
    fn version(&mut self, msize: u32, version: &str) -> Result<Reply<'static>> {
        if msize < MIN_MSIZE {
            return Err(Error::new(libc::EINVAL, format!("msize must be at least {MIN_MSIZE}")));
        }
        self.replies.cancel_all();
        self.replies.drain();
        self.fids.clear();
        self.identity.end_auth();
        self.terms = Terms { dialect: Dialect::from_version(version), msize: msize.min(MAX_MSIZE) };
        Ok(Reply::Version { msize: self.terms.msize, version: self.terms.dialect.map_or("unknown", Dialect::version) })
    }

    /// Goes on from another process's session.
    pub fn resume(&mut self, handover: Handover, host: &dyn Host) {
        let Handover { version, msize, auth, encryption, tag, fid, device, .. } = handover;
        (self.is_new, self.identity.link_token) = (false, encryption.map(|(_, token)| token));
        (self.terms, self.identity.auth) = (Terms { dialect: Dialect::from_version(&version), msize }, auth);
        match self.attach(fid, host, &device) {
            Ok(qid) => self.replies.send(&Reply::Attach { qid }.encode(tag)),
            Err(error) => self.replies.send(&self.terms.error(tag, &error)),
        }
        // Nobody would count it.
        if self.identity.account().is_none() {
            self.identity.socket.hang_up();
        }
    }

    fn identify<'a>(&mut self, fid: u32, afid: u32, name: &'a str) -> Result<(Identified, &'a str)> {
        if afid != NO_FID && !self.identity.is_auth(afid) {
            return Err(unknown_fid(afid));
        }
        self.check_unused(fid)?;
        self.identity.identify(name, afid != NO_FID)
    }

    fn attach(&mut self, fid: u32, host: &dyn Host, device: &str) -> Result<Qid> {
        let (dialect, root) = (self.terms.dialect(), self.identity.attach(host, device)?);
        let qid = Qid { version: if dialect == Dialect::Private { SCRIPTS } else { 0 }, ..Qid::from(&root.stat()?) };
        self.fids.insert(fid, Fid::root(root, host.account())?);
        Ok(qid)
    }

    fn script<'a>(&mut self, steps: &[ScriptStep], mut data: &'a [u8]) -> Result<Script<'a>> {
        let write = |&ScriptStep { fid, offset, len }| {
            let fid = self.fid(fid)?;
            fid.check_chain(0)?;
            Ok((fid.writer()?, offset, data.split_off(..len as usize).ok_or(DecodeError::Short)?))
        };
        steps.iter().map(write).collect::<Result<_>>().map(Script)
    }

    /// A walk that fails after its first name succeeds with fewer qids, and makes no fid.
    fn walk(&mut self, fid: u32, new_fid: u32, names: &[&str]) -> Result<Vec<Qid>> {
        if names.len() > MAX_WALK {
            return Err(Error::new(libc::EINVAL, format!("a walk may have {MAX_WALK} names")));
        }
        // 9P2000.L clients walk from open fids. Only moving one is refused.
        if new_fid != fid || self.fid(fid)?.is_open() {
            self.check_unused(new_fid)?;
        }
        let mut place = self.fid(fid)?.duplicate()?;
        let mut qids = Vec::new();
        for name in names {
            match place.walk(name) {
                Ok(stat) => qids.push(Qid::from(&stat)),
                Err(error) if qids.is_empty() => return Err(error),
                Err(_) => return Ok(qids),
            }
        }
        self.fids.insert(new_fid, place);
        Ok(qids)
    }

    fn share(&mut self, tag: u16, fid: u32, purpose: u8) -> Result<()> {
        let file = self.fid(fid)?.open_for("sharing", |_| true)?;
        // Only a unix socket knows its peer's uid, and only a plain one carries descriptors.
        let shared = match (SHARINGS.get(usize::from(purpose)), self.identity.peer.origin) {
            (Some(how), Origin::Uid(_)) if !self.identity.socket.is_encrypted() => file.share(*how)?,
            _ => None,
        };
        let Shared { descriptors, offset, len, allocation_bytes, .. } = shared.unwrap_or_default();
        let reply = Reply::Share { count: descriptors.len() as u8, offset, len, allocation_bytes };
        let none = Reply::Share { count: 0, offset: 0, len: 0, allocation_bytes: 0 };
        self.replies.send_with(&reply.encode(tag), &descriptors, &none.encode(tag));
        Ok(())
    }

    /// Modes, owners and times are accepted and ignored: `>` and `cp` set them along with the length.
    fn resize(&mut self, fid: u32, len: Option<u64>) -> Result<()> {
        let fid = self.fid(fid)?;
        len.map_or(Ok(()), |len| fid.node.truncate(len))
    }
}
