//! An address at which a server listens, and how it tells who a client there is.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use gpufs_wire::ninep::handshake::{Key, KeyId};
use gpufs_wire::{Address, ENDING_QUERY, Error};

use super::registry::Registry;
use super::workers::User;
use crate::link::{NEEDS_TOKEN, WithoutToken};
use crate::ninep::{Caller, Identified, Listener, Origin, Peer, UNKNOWN_TOKEN};

/// It closes when it is dropped.
pub struct Endpoint {
    listener: Arc<Listener>,
    pub address: Address,
    is_private: bool,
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
        Ok(Self { listener, address: bound.unwrap_or_else(|| address.clone()), is_private: false })
    }

    /// One that has no name, for this process and its user's.
    pub fn private() -> std::io::Result<Self> {
        let (listener, path) = Listener::nameless()?;
        Ok(Self { listener: Arc::new(listener), address: Address::Unix(path.into()), is_private: true })
    }

    /// As a client in any folder would give it.
    pub(super) fn public_address(&self) -> Option<Address> {
        match &self.address {
            _ if self.is_private => None,
            Address::Unix(path) => std::path::absolute(path).ok().map(Address::Unix),
            address => Some(address.clone()),
        }
    }

    /// If it is one user's own, then whoever comes is that user.
    pub(super) fn open(&self, registry: Arc<Registry>, user: Option<Arc<User>>) -> Result<(), super::Error> {
        let listener = self.listener.clone();
        let serve = move || {
            registry.ninep.serve(&listener, |peer| {
                *registry.connections.lock().as_mut()? += 1;
                let (registry, user) = (registry.clone(), user.clone());
                Some(Box::new(Client { registry, user, peer, failure: None }))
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

/// A connection, until it is handed over.
struct Client {
    registry: Arc<Registry>,
    /// Whose own endpoint it is, if anybody's.
    user: Option<Arc<User>>,
    peer: Peer,
    failure: Option<String>,
}

impl Client {
    /// Who they are with no token, if anybody.
    fn usual_name(&self) -> Option<String> {
        match (&self.user, self.peer.origin) {
            (Some(user), _) => Some(user.name().into()),
            (None, Origin::Uid(uid)) => Some(crate::local_user(uid).to_string()),
            (None, _) => self.registry.admits_anyone.then(|| "none".into()),
        }
    }

    /// The user's name, and the user unless there may be none of that name yet.
    fn user(&self, token: Option<&[u8]>) -> Result<(String, Option<Arc<User>>), &'static str> {
        let Self { registry, user, .. } = self;
        match token {
            None => Ok((self.usual_name().ok_or(NEEDS_TOKEN)?, user.clone())),
            Some(_) if !self.needs_token() && !registry.has_tokens() => Err(
                "the token is not valid here, as this server knows no tokens; to come in without one, unset GPUFS_TOKEN",
            ),
            Some(token) => (registry.holder_of(token))
                .filter(|holder| user.as_ref().is_none_or(|user| Arc::ptr_eq(user, holder)))
                .map(|holder| (holder.name().into(), Some(holder)))
                .ok_or(UNKNOWN_TOKEN),
        }
    }
}

impl Caller for Client {
    fn needs_token(&self) -> bool {
        self.usual_name().is_none()
    }

    fn identify(&mut self, token: Option<&[u8]>) -> Result<Identified, Error> {
        let (name, user) = self.user(token).map_err(|reason| {
            self.note_refusal(reason);
            Error::new(libc::EACCES, reason)
        })?;
        let without_token = match self.usual_name() {
            Some(usual) if usual == name => WithoutToken::SameUser,
            Some(_) => WithoutToken::OtherUser,
            None => WithoutToken::Nobody,
        };
        let workers = self.registry.workers.clone();
        Ok(Identified::Elsewhere(Box::new(move |socket, handover| {
            let Some(age) = handover.device.strip_prefix(ENDING_QUERY).and_then(|ms| ms.parse().ok()) else {
                return workers.hand_over(
                    &user.unwrap_or_else(|| workers.user(&name)),
                    socket,
                    handover,
                    without_token,
                );
            };
            let ending =
                user.or_else(|| workers.find(&name)).and_then(|user| user.ending_within(Duration::from_millis(age)));
            Err(ending.map_or_else(
                || Error::new(libc::ENOENT, "no worker has ended"),
                |why| Error::new(libc::EOWNERDEAD, why),
            ))
        })))
    }

    fn key(&self, id: &KeyId) -> Option<(Key, Vec<u8>)> {
        self.registry.key(id)
    }

    fn may_be_plain(&self) -> bool {
        !self.registry.requires_encryption || matches!(self.peer.origin, Origin::Uid(_))
    }

    fn note_refusal(&mut self, reason: &str) {
        self.registry.log.warn("refused", &[("peer", &self.peer.to_string()), ("message", reason)]);
    }

    fn note_failure(&mut self, cause: &std::io::Error) {
        self.failure = Some(cause.to_string());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let registry = &self.registry;
        if let Some(error) = &self.failure {
            registry.log.warn("disconnect", &[("peer", &self.peer.to_string()), ("error", error)]);
        }
        registry.trimmer.request();
        registry.connections.lock().iter_mut().for_each(|count| *count -= 1);
    }
}
