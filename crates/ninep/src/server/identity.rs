//! Whose a connection is. Its first attach decides that, for good.

use std::sync::Arc;
use std::time::Duration;

use gpufs_quota::{Account, Charge, Limit};
use gpufs_tree::{Error, Node, Result, Watch};

use super::connection::COST;
use super::lobby::Place;
use super::{Caller, TokenUse};
use crate::{Dialect, Origin, Qid, Socket};

/// Far more than any token.
const MAX_TOKEN_BYTES: usize = 4096;
/// Follows a wrong token, to slow down guessing.
const PENALTY: Duration = Duration::from_millis(100);
const QID_AUTH: u8 = 0x08;

pub struct Identity {
    origin: Origin,
    socket: Arc<Socket>,
    /// The fid of a `Tauth`, and what has been written to it.
    auth: Option<(u32, Vec<u8>)>,
    standing: Standing,
    caller: Box<dyn Caller>,
}

enum Standing {
    Stranger { _place: Place },
    User { account: Arc<Account>, _charges: Vec<Charge>, _watch: Watch },
}

impl Identity {
    pub fn new(origin: Origin, socket: Arc<Socket>, caller: Box<dyn Caller>, place: Place) -> Self {
        Self { origin, socket, auth: None, standing: Standing::Stranger { _place: place }, caller }
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn account(&self) -> Option<&Arc<Account>> {
        if let Standing::User { account, .. } = &self.standing { Some(account) } else { None }
    }

    pub fn note_failure(&mut self, cause: &std::io::Error) {
        self.caller.note_failure(cause);
    }

    pub fn is_auth(&self, fid: u32) -> bool {
        self.auth.as_ref().is_some_and(|(known, _)| *known == fid)
    }

    /// Other clients ask out of habit, and would go on with a protocol of their own. So they are refused if they can be.
    pub fn begin_auth(&mut self, fid: u32, name: &str, dialect: Dialect) -> Result<Qid> {
        let is_wanted = dialect == Dialect::Private || self.caller.token_use() == TokenUse::Required;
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

    /// `name` is `DEVICE` or `DEVICE:TOKEN`.
    pub fn attach(&mut self, name: &str, uses_auth: bool) -> Result<(Arc<dyn Node>, Arc<Account>)> {
        let written = self.auth.as_ref().filter(|_| uses_auth).map(|(_, token)| token.trim_ascii());
        let (device, token) =
            name.split_once(':').map_or((name, written), |(device, token)| (device, Some(token.as_bytes())));
        let account = match written {
            Some(written) if token != Some(written) => {
                Err(Error::new(libc::EACCES, "the attach name and the auth fid hold different tokens"))
            }
            _ => self.caller.identify(token),
        };
        let account = account.inspect_err(|_| _ = self.socket.await_hang_up(PENALTY))?;
        match self.account() {
            Some(known) if Arc::ptr_eq(known, &account) => {}
            Some(_) => return Err(Error::new(libc::EACCES, "a connection is one user's; make another")),
            None => {
                self.standing = self.admit(&account).inspect_err(|error| account.report("limit", &error.message))?
            }
        }
        Ok((self.caller.attach(&account, device.trim_start_matches('/'))?, account))
    }

    fn admit(&self, account: &Arc<Account>) -> Result<Standing> {
        let mut charges = vec![account.charge(Limit::Connections, 1)?];
        for (limit, amount) in COST {
            charges.push(account.meter(limit).overhead().with(amount)?);
        }
        let socket = self.socket.clone();
        let _watch = account.closed.watch(move || socket.hang_up());
        Ok(Standing::User { account: account.clone(), _charges: charges, _watch })
    }
}
