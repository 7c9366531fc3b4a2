//! The places at which a server listens, and who those that come there are.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use gpufs_client::{Address, Error, Node, Result};
use gpufs_ninep::{Caller, Export, Listener, Origin, Peer, TokenUse};
use gpufs_quota::Account;
use gpufs_tree::User;

use super::roster::Roster;
use crate::devices;

/// It closes when it is dropped.
pub struct Door {
    listener: Arc<Listener>,
    pub address: Address,
}

impl Door {
    pub fn bind(address: &Address, mode: u32) -> anyhow::Result<Self> {
        let listener = match address {
            Address::Unix(path) => Listener::unix(path, mode),
            Address::Tcp { host, port } => Listener::tcp(host, *port),
            Address::Vsock { cid, port } => Listener::vsock(*cid, *port),
        };
        let listener = Arc::new(listener.with_context(|| format!("cannot listen on {address}"))?);
        let bound =
            listener.tcp_address().map(|bound| Address::Tcp { host: bound.ip().to_string(), port: bound.port() });
        Ok(Self { listener, address: bound.unwrap_or_else(|| address.clone()) })
    }

    /// If it is one user's own, then whoever comes is that user.
    pub fn open(&self, roster: &Arc<Roster>, user: Option<Arc<Account>>) -> anyhow::Result<()> {
        let (listener, entrance) = (self.listener.clone(), Entrance { roster: roster.clone(), user });
        thread::Builder::new()
            .name("listen".into())
            .spawn(move || entrance.roster.ninep.serve(&listener, &entrance))?;
        Ok(())
    }

    pub fn path(&self) -> Option<&Path> {
        if let Address::Unix(path) = &self.address { Some(path) } else { None }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.listener.close();
    }
}

#[derive(Clone)]
struct Entrance {
    roster: Arc<Roster>,
    user: Option<Arc<Account>>,
}

struct Visitor {
    entrance: Entrance,
    peer: Peer,
    /// Once they have attached.
    name: Option<String>,
    failure: Option<String>,
}

impl Export for Entrance {
    fn greet(&self, peer: Peer) -> Option<Box<dyn Caller>> {
        *self.roster.connections.lock().as_mut()? += 1;
        Some(Box::new(Visitor { entrance: self.clone(), peer, name: None, failure: None }))
    }
}

impl Visitor {
    /// Who they are with no token, if anybody.
    fn usual_user(&self) -> Option<User> {
        match self.peer.origin {
            Origin::Uid(uid) => Some(devices::local_user(uid)),
            _ => self.entrance.roster.admits_anyone.then(|| User::new("none")),
        }
    }

    fn account(&self, token: Option<&[u8]>) -> std::result::Result<Arc<Account>, &'static str> {
        let Entrance { roster, user } = &self.entrance;
        match (token, user) {
            (None, Some(account)) => Ok(account.clone()),
            (None, None) => (self.usual_user().map(|user| roster.server.engine().account(&user)))
                .ok_or("this server needs a token: set GPUFS_TOKEN, or attach with DEVICE:TOKEN"),
            (Some(_), _) if self.token_use() == TokenUse::None && !roster.has_tokens() => Err(
                "the token is not valid here, as this server knows no tokens; to come in without one, unset GPUFS_TOKEN",
            ),
            (Some(token), _) => (roster.holder_of(token))
                .filter(|holder| user.as_ref().is_none_or(|user| Arc::ptr_eq(user, holder)))
                .ok_or("the token is not valid here"),
        }
    }
}

impl Caller for Visitor {
    fn token_use(&self) -> TokenUse {
        match (&self.entrance.user, self.usual_user()) {
            (None, None) => TokenUse::Required,
            _ => TokenUse::None,
        }
    }

    fn identify(&mut self, token: Option<&[u8]>) -> Result<Arc<Account>> {
        self.account(token).map_err(|reason| {
            self.entrance.roster.log.warn("refused", &[("peer", &self.peer.to_string()), ("message", reason)]);
            Error::new(libc::EACCES, reason)
        })
    }

    fn attach(&mut self, account: &Arc<Account>, device: &str) -> Result<Arc<dyn Node>> {
        let roster = &self.entrance.roster;
        let root = roster.server.attach_as(account, device)?;
        if self.name.replace(account.name().into()).is_none() {
            roster.log.note("connect", &[("user", account.name()), ("peer", &self.peer.to_string())]);
        }
        Ok(root)
    }

    fn note_failure(&mut self, cause: &std::io::Error) {
        self.failure = Some(cause.to_string());
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        let roster = &self.entrance.roster;
        let fields =
            [("user", self.name.take()), ("peer", Some(self.peer.to_string())), ("error", self.failure.take())];
        let fields: Vec<_> = fields.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))).collect();
        match fields[..] {
            [.., ("error", _)] => roster.log.warn("disconnect", &fields),
            [("user", _), ..] => roster.log.note("disconnect", &fields),
            _ => {}
        }
        roster.janitor.call();
        roster.connections.lock().iter_mut().for_each(|count| *count -= 1);
    }
}
