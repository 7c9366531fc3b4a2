//! A tree and the objects made in it: all that the rest of the library knows of files.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::{fmt, io};

use crate::client::{Cancel, Client, Ctl, File, OpenMode, Shared, Sharing, Step};
use gpufs_shm::{Region, without_signals};
use parking_lot::Mutex;

use crate::embedded::OwnServer;
use crate::error::{Error, Outcome, Result};

pub struct Session {
    root: Directory,
    /// Cancelled when the server goes away, to end the waits that sleep on shared memory.
    pub gone: Cancel,
    pub own_server: Option<OwnServer>,
}

/// A buffer, shader or queue, which is deleted when this is dropped or the process dies.
pub struct Object {
    pub id: u32,
    pub directory: Directory,
    /// An `autofree` file of its own. Unlike `d ID`, closing it cannot hit the id's next owner.
    _owner: Ctl,
    pub session: Arc<Session>,
}

pub struct Directory {
    files: Client,
    /// Commands may block, so each one under way has an open ctl file to itself.
    idle: Mutex<Vec<Ctl>>,
}

impl Session {
    pub fn new(client: Client, own_server: Option<OwnServer>) -> Result<Arc<Self>> {
        let gone = without_signals(|| client.root().lost()).lift()?;
        Ok(Arc::new(Self { root: Directory::new(client), gone, own_server }))
    }

    pub fn root(&self) -> &Directory {
        &self.root
    }

    /// `arguments` are those of the command `n`.
    pub fn create(self: &Arc<Self>, arguments: fmt::Arguments) -> Result<Arc<Object>> {
        let owner = self.root.files.ctl("ctl").lift()?;
        let reply = owner.command(&format!("autofree\nn {arguments}"), &Cancel::new()).lift()?;
        let id = reply.parse().map_err(|_| unexpected(&reply))?;
        let directory = Directory::new(Client::embedded(self.root.files.walk(&reply).lift()?));
        Ok(Arc::new(Object { id, directory, _owner: owner, session: self.clone() }))
    }

    #[inline]
    pub fn check_alive(&self) -> Result<()> {
        if self.gone.is_cancelled() { Err(self.explain(Error::disconnected())) } else { Ok(()) }
    }

    /// Adds what the server said, to the error of a wait that `gone` has ended.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        match self.gone.reason().filter(|_| error.kind() == crate::ErrorKind::Disconnected) {
            Some(why) => error.reworded(why.into()),
            None => error,
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.id.fmt(f)
    }
}

impl Directory {
    fn new(files: Client) -> Self {
        Self { files, idle: Mutex::default() }
    }

    pub fn command(&self, command: &str) -> Result<String> {
        self.command_after(&[], command, &Cancel::new())
    }

    pub fn command_after(&self, steps: &[Step], command: &str, cancel: &Cancel) -> Result<String> {
        let idle = self.idle.lock().pop();
        let ctl = idle.map_or_else(|| self.files.ctl("ctl"), Ok).lift()?;
        let reply = ctl.command_after(steps, command, cancel);
        self.idle.lock().push(ctl);
        reply.lift()
    }

    pub fn open(&self, name: &str) -> Result<Box<dyn File>> {
        self.files.open(name, OpenMode { read: true, write: true, truncate: false }).lift()
    }

    pub fn read(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.files.read(name).lift()?).into_owned())
    }

    pub fn write(&self, name: &str, data: &[u8]) -> Result<()> {
        self.files.write(name, data).lift()
    }

    pub fn info(&self, key: &str) -> Result<Option<String>> {
        Ok(self.read("info")?.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(' ')?.into())))
    }
}

/// Maps the memory behind a file, if it has any and the connection can pass it. Also returns the file's offset in it.
pub fn map<T>(file: &dyn File, map: impl FnOnce(OwnedFd) -> io::Result<T>) -> Result<Option<(T, u64)>> {
    let Some(Shared { descriptors, offset, .. }) = file.share(Sharing::Map).lift()? else { return Ok(None) };
    descriptors.into_iter().next().map(|descriptor| Ok((map(descriptor).lift()?, offset))).transpose()
}

/// As `map`, for a buffer or a marker. It keeps no descriptor, and of a server in this process it takes none.
pub fn region(file: &dyn File) -> Result<Option<(Arc<Region>, u64)>> {
    match file.share(Sharing::InProcess).lift()? {
        Some(Shared { region: Some(region), offset, .. }) => Ok(Some((region, offset))),
        _ => map(file, |descriptor| Ok(Arc::new(Region::from_fd(descriptor)?.without_descriptor()))),
    }
}

/// Keeps the caller's text from becoming more words, or another command.
pub fn word<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(Error::invalid(format_args!("the {what} {text:?} is not one word")));
    }
    Ok(text)
}

pub fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

pub fn unexpected(reply: &str) -> Error {
    Error::new(libc::EPROTO, format!("the server gave the unexpected reply {reply:?}"))
}
