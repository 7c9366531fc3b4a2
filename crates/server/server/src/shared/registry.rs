//! A server's users, their tokens and their sockets; and the `users` file, which changes them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use gpufs_wire::ninep::handshake::{Key, KeyId};
use gpufs_wire::text::{sentence, word};
use gpufs_wire::{Address, Error, Result};
use parking_lot::Mutex;
use subtle::{Choice, ConditionallySelectable};

use super::endpoint::Endpoint;
use super::entry::{Entry, Token, Verb};
use super::log::Log;
use super::workers::{User, Workers};
use crate::heap::HeapTrimmer;
use crate::link::ToWorker;

pub struct Registry {
    pub workers: Arc<Workers>,
    pub ninep: crate::ninep::Server,
    pub log: Arc<Log>,
    pub trimmer: HeapTrimmer,
    /// Whether a caller with no token and no uid is the user `none`.
    pub admits_anyone: bool,
    /// Whether a caller over TCP or vsock must start with a handshake.
    pub requires_encryption: bool,
    /// Where any user may connect.
    pub addresses: Mutex<Vec<Address>>,
    /// How many have not been handed over, or `None` once the server takes no more.
    pub connections: Mutex<Option<usize>>,
    /// Those who were enrolled. A uid needs no entry.
    pub members: Mutex<BTreeMap<String, Member>>,
    pub me: Weak<Self>,
}

type Tokens = Vec<(Token, Option<Key>)>;

pub struct Member {
    user: Arc<User>,
    /// Each with its key, unless it is too short to have one.
    tokens: Tokens,
    endpoint: Option<Endpoint>,
}

fn invalid(problem: impl Into<String>) -> Error {
    Error::new(libc::EINVAL, problem)
}

impl Registry {
    pub fn has_tokens(&self) -> bool {
        self.members.lock().values().any(|member| !member.tokens.is_empty())
    }

    /// It looks at every token, so its time tells nothing of them.
    pub fn holder_of(&self, token: &[u8]) -> Option<Arc<User>> {
        holder_of(&self.members.lock(), &Token::new(token)?)
    }

    /// With its token. An id is no secret.
    pub fn key(&self, id: &KeyId) -> Option<(Key, Vec<u8>)> {
        self.members.lock().values().flat_map(|member| &member.tokens).find_map(|(token, key)| {
            key.as_ref().filter(|key| key.id == *id).map(|key| (key.clone(), token.bytes().into()))
        })
    }

    /// `prepare` gets the user's tokens if they are a member. If it succeeds, so does the rest.
    pub fn change(&self, entry: Entry, prepare: impl FnOnce(Option<&mut Tokens>) -> Result<()>) -> Result<()> {
        let Entry { name, token, socket, settings } = entry;
        let key = token.as_ref().and_then(|token| Key::derive(token.bytes()));
        let (mut members, registry) = (self.members.lock(), self.me.upgrade().expect("the caller holds one"));
        if token.as_ref().and_then(|token| holder_of(&members, token)).is_some_and(|holder| holder.name() != name) {
            return Err(Error::new(libc::EEXIST, "another user has that token"));
        }
        let failed = |error: super::Error| Error::new(libc::EIO, sentence(&error.to_string()));
        let endpoint =
            socket.map(|(path, mode)| Endpoint::bind(&Address::Unix(path), mode)).transpose().map_err(failed)?;
        prepare(members.get_mut(&name).map(|member| &mut member.tokens))?;
        let user = self.workers.user(&name);
        user.account.change(&settings);
        let member = members.entry(name).or_insert(Member { user: user.clone(), tokens: Vec::new(), endpoint: None });
        member.tokens.extend(token.map(|token| (token, key)));
        let opened =
            endpoint.map_or(Ok(()), |endpoint| member.endpoint.insert(endpoint).open(registry, Some(user.clone())));
        drop(members);
        // One that is slow to answer still gets them.
        user.worker().map(|worker| worker.ask::<()>(&ToWorker::Limits(settings)));
        opened.map_err(failed)
    }

    fn add(&self, mut entry: Entry, reply_is_read: bool) -> Result<String> {
        let mut reply = String::new();
        if entry.token.is_none() && entry.socket.is_none() {
            if !reply_is_read {
                return Err(invalid("the new token would be lost, as this open file cannot be read; give token=TOKEN"));
            }
            reply =
                Token::generate().map_err(|cause| Error::new(libc::EIO, format!("cannot make a token: {cause}")))?;
            entry.token = Token::new(reply.as_bytes());
            reply.push('\n');
        }
        let taken = Error::new(libc::EEXIST, format!("there is a user {} already; 'set' changes them", entry.name));
        self.change(entry, |known| known.map_or(Ok(()), |_| Err(taken))).map(|()| reply)
    }

    /// A new token replaces the old ones. A uid, or `none`, need not have been added.
    fn set(&self, entry: Entry) -> Result<()> {
        let (name, has_token) = (entry.name.clone(), entry.token.is_some());
        self.change(entry, |known| {
            match known {
                Some(tokens) if has_token => tokens.clear(),
                None if name != "none" && name.parse::<u32>().is_err() => return Err(unknown(&name)),
                _ => {}
            }
            Ok(())
        })
    }

    fn delete(&self, name: &str) -> Result<()> {
        if name == crate::own_user().to_string() {
            return Err(Error::new(libc::EPERM, "the server's own user cannot be deleted"));
        }
        let member = self.members.lock().remove(name);
        drop(member);
        if self.workers.delete(name) { Ok(()) } else { Err(unknown(name)) }
    }
}

fn unknown(name: &str) -> Error {
    Error::new(libc::ENOENT, format!("there is no user {name}"))
}

fn holder_of(members: &BTreeMap<String, Member>, token: &Token) -> Option<Arc<User>> {
    let mut found = u64::MAX;
    for (index, member) in (0..).zip(members.values()) {
        let matches = member.tokens.iter().fold(Choice::from(0), |any, (known, _)| any | known.matches(token));
        found.conditional_assign(&index, matches);
    }
    members.values().nth(usize::try_from(found).ok()?).map(|member| member.user.clone())
}

/// The `users` file.
impl Registry {
    pub fn listing(&self) -> String {
        let members = self.members.lock();
        let line = |User { account, .. }: &User| {
            let member = members.get(account.name());
            let token = member.filter(|member| !member.tokens.is_empty()).map(|_| "token".to_owned());
            let socket = member.and_then(|member| match &member.endpoint.as_ref()?.address {
                Address::Unix(path) => Some(format!("socket={}", word(&path.to_string_lossy()))),
                _ => None,
            });
            let settings = account.settings();
            let words = [word(account.name())].into_iter().chain(token).chain(socket).chain(settings.words());
            words.collect::<Vec<_>>().join(" ") + "\n"
        };
        self.workers.users().iter().map(|user| line(user)).collect()
    }

    /// Gives the reply: whole lines, or nothing. Neither `words` nor the reply may reach a log or an error.
    pub fn execute(&self, words: &[&str], reply_is_read: bool) -> Result<String> {
        if words == ["addresses"] {
            return Ok(Vec::from_iter(self.addresses.lock().iter().map(|address| format!("{address}\n"))).concat());
        }
        let (verb, entry) = Entry::parse_command(words).map_err(invalid)?;
        let name = entry.name.clone();
        let (event, reply) = match verb {
            Verb::Add => ("user_added", self.add(entry, reply_is_read)?),
            Verb::Set => self.set(entry).map(|()| ("user_changed", String::new()))?,
            Verb::Delete => self.delete(&name).map(|()| ("user_deleted", String::new()))?,
        };
        self.log.note(event, &[("user", &name)]);
        Ok(reply)
    }
}
