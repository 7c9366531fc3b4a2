//! Whose a connection is. Its first attach decides that, for good.

use std::sync::Arc;
use std::time::Duration;

use gpufs_limits::{Account, Charge, Limit};
use gpufs_wire::ninep::handshake::{KeyId, NoiseMessage};
use gpufs_wire::ninep::{CipherStates, Dialect, Qid, Socket};
use gpufs_wire::{Error, Node, Result, Watch};

use super::connection::COST;
use super::unattached::Waiting;
use super::{Caller, Host, Identified, Peer};

/// Far more than any token.
const MAX_TOKEN_BYTES: usize = 4096;
/// Follows a wrong token, to slow down guessing.
pub const PENALTY: Duration = Duration::from_millis(100);
pub const UNKNOWN_TOKEN: &str = "the token is not valid here";
const QID_AUTH: u8 = 0x08;

pub struct Identity {
    pub peer: Peer,
    pub socket: Arc<Socket>,
    /// The fid of a `Tauth`, and what has been written to it.
    pub auth: Option<(u32, Vec<u8>)>,
    /// On an encrypted link, the token whose key it has. It counts as given with every attach.
    pub link_token: Option<Vec<u8>>,
    state: State,
    pub caller: Box<dyn Caller>,
}

enum State {
    Unattached { _waiting: Option<Waiting> },
    Attached { account: Arc<Account>, _charges: Vec<Charge>, _watch: Watch },
}

impl Identity {
    pub fn new(peer: Peer, socket: Arc<Socket>, caller: Box<dyn Caller>, waiting: Option<Waiting>) -> Self {
        Self { peer, socket, auth: None, link_token: None, state: State::Unattached { _waiting: waiting }, caller }
    }

    pub fn account(&self) -> Option<&Arc<Account>> {
        if let State::Attached { account, .. } = &self.state { Some(account) } else { None }
    }

    pub fn is_auth(&self, fid: u32) -> bool {
        self.auth.as_ref().is_some_and(|(known, _)| *known == fid)
    }

    /// Answers a handshake. A stranger's costs no key exchange, and a recorded one costs one and leads nowhere.
    pub fn respond(&mut self, id: &KeyId, noise: &NoiseMessage) -> Result<(NoiseMessage, CipherStates)> {
        let failed = |cause: std::io::Error| Error::new(libc::EIO, cause.to_string());
        let (key, token) = self.caller.key(id).ok_or_else(|| self.refuse(UNKNOWN_TOKEN))?;
        let answer = key.respond(noise).map_err(failed)?.ok_or_else(|| self.refuse("the handshake is not valid"))?;
        self.link_token = Some(token);
        Ok(answer)
    }

    pub fn check_encryption(&mut self) -> Result<()> {
        let reason =
            "this server takes only encrypted links, which gpufs's own client makes when GPUFS_TOKEN holds a token";
        if self.socket.is_encrypted() || self.caller.may_be_plain() { Ok(()) } else { Err(self.refuse(reason)) }
    }

    pub fn refuse(&mut self, reason: &str) -> Error {
        self.caller.note_refusal(reason);
        self.socket.await_hang_up(PENALTY);
        Error::new(libc::EACCES, reason)
    }

    /// Other clients ask out of habit, and would go on with a protocol of their own. So they are refused if they can be.
    pub fn begin_auth(&mut self, fid: u32, name: &str, dialect: Dialect) -> Result<Qid> {
        let is_wanted = dialect == Dialect::Private || self.caller.needs_token();
        if !is_wanted || name.contains(':') {
            // 9P2000.L clients go on after this errno, and no other.
            return Err(Error::new(libc::ENOENT, "authentication not required"));
        }
        self.auth = Some((fid, Vec::new()));
        Ok(Qid { kind: QID_AUTH, ..Qid::default() })
    }

    pub fn add_to_token(&mut self, data: &[u8]) -> Result<()> {
        match &mut self.auth {
            Some((_, token)) if token.len() + data.len() <= MAX_TOKEN_BYTES => token.extend(data),
            _ => return Err(Error::new(libc::EINVAL, "that is too long for a token")),
        }
        Ok(())
    }

    pub fn end_auth(&mut self) {
        self.auth = None;
    }

    /// `name` is `DEVICE` or `DEVICE:TOKEN`. Also gives the device.
    pub fn identify<'a>(&mut self, name: &'a str, uses_auth: bool) -> Result<(Identified, &'a str)> {
        let written = self.auth.as_ref().filter(|_| uses_auth).map(|(_, token)| token.trim_ascii());
        let (device, token) =
            name.split_once(':').map_or((name, written), |(device, token)| (device, Some(token.as_bytes())));
        let identified = match written {
            Some(written) if token != Some(written) => {
                Err(Error::new(libc::EACCES, "the attach name and the auth fid hold different tokens"))
            }
            _ if token.zip(self.link_token.as_deref()).is_some_and(|(given, own)| given != own) => {
                Err(Error::new(libc::EACCES, "an encrypted link takes no token but its own"))
            }
            _ => self.caller.identify(token.or(self.link_token.as_deref())),
        };
        Ok((identified.inspect_err(|_| _ = self.socket.await_hang_up(PENALTY))?, device.trim_start_matches('/')))
    }

    /// Its caller gives only one user's hosts.
    pub fn attach(&mut self, host: &dyn Host, device: &str) -> Result<Arc<dyn Node>> {
        let account = host.account();
        if self.account().is_none() {
            self.state = self.admit(account).inspect_err(|error| account.report("limit", &error.message))?;
        }
        host.attach(device).inspect(|_| self.caller.note_attach())
    }

    fn admit(&self, account: &Arc<Account>) -> Result<State> {
        let mut charges = vec![account.charge(Limit::Connections, 1)?];
        for (limit, amount) in COST {
            charges.push(account.meter(limit).overhead().with(amount)?);
        }
        let socket = self.socket.clone();
        let _watch = account.closed.watch(move || socket.hang_up());
        Ok(State::Attached { account: account.clone(), _charges: charges, _watch })
    }
}
