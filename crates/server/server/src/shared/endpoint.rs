//! An address at which a server listens, and how it tells who a client there is.

use std::sync::Arc;
use std::thread;

use gpufs_limits::Account;
use gpufs_tree::User;
use gpufs_wire::{Address, Error, Node};

use super::registry::Registry;
use crate::ninep::{Caller, Listener, Origin, Peer};

/// It closes when it is dropped.
pub struct Endpoint {
    listener: Arc<Listener>,
    pub address: Address,
}

impl Endpoint {
    pub fn bind(address: &Address, mode: u32) -> Result<Self, super::Error> {
        let listener = match address {
            Address::Unix(path) => Listener::unix(path, mode),
            Address::Tcp { host, port } => Listener::tcp(host, *port),
            Address::Vsock { cid, port } => Listener::vsock(*cid, *port),
        };
        let listener = Arc::new(listener.map_err(|cause| super::Error::Listen { address: address.clone(), cause })?);
        let bound =
            listener.tcp_address().map(|bound| Address::Tcp { host: bound.ip().to_string(), port: bound.port() });
        Ok(Self { listener, address: bound.unwrap_or_else(|| address.clone()) })
    }

    /// If it is one user's own, then whoever comes is that user.
    pub(super) fn open(&self, registry: Arc<Registry>, user: Option<Arc<Account>>) -> Result<(), super::Error> {
        let listener = self.listener.clone();
        let serve = move || {
            registry.ninep.serve(&listener, |peer| {
                *registry.connections.lock().as_mut()? += 1;
                let (registry, user) = (registry.clone(), user.clone());
                Some(Box::new(Client { registry, user, peer, name: None, failure: None }))
            });
        };
        thread::Builder::new().name("listen".into()).spawn(serve).map(drop).map_err(super::Error::Thread)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.listener.close();
    }
}

struct Client {
    registry: Arc<Registry>,
    /// Whose own endpoint it is, if anybody's.
    user: Option<Arc<Account>>,
    peer: Peer,
    /// Once they have attached.
    name: Option<String>,
    failure: Option<String>,
}

impl Client {
    /// Who they are with no token, if anybody.
    fn usual_user(&self) -> Option<User> {
        match self.peer.origin {
            Origin::Uid(uid) => Some(crate::local_user(uid)),
            _ => self.registry.admits_anyone.then(|| User::new("none")),
        }
    }

    fn account(&self, token: Option<&[u8]>) -> Result<Arc<Account>, &'static str> {
        let Self { registry, user, .. } = self;
        match (token, user) {
            (None, Some(account)) => Ok(account.clone()),
            (None, None) => (self.usual_user().map(|user| registry.server.engine.account(&user)))
                .ok_or("this server needs a token: set GPUFS_TOKEN, or attach with DEVICE:TOKEN"),
            (Some(_), _) if !self.needs_token() && !registry.has_tokens() => Err(
                "the token is not valid here, as this server knows no tokens; to come in without one, unset GPUFS_TOKEN",
            ),
            (Some(token), _) => (registry.holder_of(token))
                .filter(|holder| user.as_ref().is_none_or(|user| Arc::ptr_eq(user, holder)))
                .ok_or("the token is not valid here"),
        }
    }
}

impl Caller for Client {
    fn needs_token(&self) -> bool {
        self.user.is_none() && self.usual_user().is_none()
    }

    fn identify(&mut self, token: Option<&[u8]>) -> Result<Arc<Account>, Error> {
        self.account(token).map_err(|reason| {
            self.registry.log.warn("refused", &[("peer", &self.peer.to_string()), ("message", reason)]);
            Error::new(libc::EACCES, reason)
        })
    }

    fn attach(&mut self, account: &Arc<Account>, device: &str) -> Result<Arc<dyn Node>, Error> {
        let root = self.registry.server.attach_as(account, device)?;
        if self.name.replace(account.name().into()).is_none() {
            self.registry.log.note("connect", &[("user", account.name()), ("peer", &self.peer.to_string())]);
        }
        Ok(root)
    }

    fn note_failure(&mut self, cause: &std::io::Error) {
        self.failure = Some(cause.to_string());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let registry = &self.registry;
        let fields =
            [("user", self.name.take()), ("peer", Some(self.peer.to_string())), ("error", self.failure.take())];
        let fields: Vec<_> = fields.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))).collect();
        match fields[..] {
            [.., ("error", _)] => registry.log.warn("disconnect", &fields),
            [("user", _), ..] => registry.log.note("disconnect", &fields),
            _ => {}
        }
        registry.trimmer.request();
        registry.connections.lock().iter_mut().for_each(|count| *count -= 1);
    }
}
