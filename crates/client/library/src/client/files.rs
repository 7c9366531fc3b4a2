//! A tree by path, wherever it is served.

use std::sync::Arc;

use gpufs_wire::{Cancel, Error, File, Kind, Node, OpenMode, Result, RootInfo, Stat, Step};

use crate::client::Address;
use crate::client::remote::{Redial, Target};

/// The least that one read asks for.
const READ_STEP: usize = 8 << 10;

/// One user's tree on one device. Paths are relative to its root, with `/` between names.
#[derive(Clone)]
pub struct Client {
    root: Arc<dyn Node>,
}

/// An open ctl file.
pub struct Ctl {
    file: Box<dyn File>,
}

impl Client {
    /// Uses a tree of this process.
    pub fn embedded(root: Arc<dyn Node>) -> Self {
        Self { root }
    }

    /// Attaches to a server's tree for `device`; the empty name is its default device. A token may follow the name after
    /// a colon, and then takes the place of `token`. Over TCP and vsock, a token encrypts the link and is not sent.
    pub fn connect(address: &Address, device: &str, token: Option<String>) -> Result<Self> {
        Ok(Self { root: Target::new(address, device, token).attach(0)? })
    }

    /// As `connect`, but after a failure of the link, the next walk from the root connects again.
    pub fn connect_for_long(address: &Address, device: &str, token: Option<String>) -> Result<Self> {
        Ok(Self { root: Arc::new(Redial::new(Target::new(address, device, token))?) })
    }

    pub fn root(&self) -> Arc<dyn Node> {
        self.root.clone()
    }

    pub fn walk(&self, path: &str) -> Result<Arc<dyn Node>> {
        let mut trail = Vec::new();
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(trail.pop()),
                _ => trail.push(trail.last().unwrap_or(&self.root).walk(name)?),
            }
        }
        Ok(trail.pop().unwrap_or_else(|| self.root()))
    }

    pub fn list(&self, path: &str) -> Result<Vec<Stat>> {
        self.walk(path)?.list()
    }

    pub fn open(&self, path: &str, mode: OpenMode) -> Result<Box<dyn File>> {
        self.walk(path)?.open(mode)
    }

    /// The whole of a file.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let node = self.walk(path)?;
        let file = node.open(OpenMode { read: true, ..OpenMode::default() })?;
        let mut bytes = vec![0; usize::try_from(node.stat()?.len).unwrap_or(0).saturating_add(READ_STEP)];
        let (mut filled, cancel) = (0, Cancel::new());
        loop {
            match file.read(filled as u64, &mut bytes[filled..], &cancel)? {
                0 => break,
                count => filled += count,
            }
            if filled == bytes.len() {
                bytes.resize(2 * filled, 0);
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub fn root_info(&self) -> Result<RootInfo> {
        Ok(RootInfo::parse(&String::from_utf8_lossy(&self.read("info")?)))
    }

    /// Replaces a file's contents.
    pub fn write(&self, path: &str, data: &[u8]) -> Result<()> {
        let file = self.open(path, OpenMode { read: false, write: true, truncate: true })?;
        file.write(0, data, &Cancel::new()).and_then(|()| file.finish(&Cancel::new()))
    }

    pub fn ctl(&self, path: &str) -> Result<Ctl> {
        let node = self.walk(path)?;
        // Commands written to any other file would replace the user's data.
        if node.stat()?.kind != Kind::Ctl {
            return Err(Error::new(libc::EINVAL, "not a ctl file"));
        }
        Ok(Ctl { file: node.open(OpenMode { read: true, write: true, truncate: false })? })
    }
}

impl Ctl {
    /// Runs commands, one a line, and returns their replies without the last newline.
    pub fn command(&self, command: &str, cancel: &Cancel) -> Result<String> {
        self.command_after(&[], command, cancel)
    }

    /// As `command`, if some writes to other files succeed first. It is all one round trip.
    pub fn command_after(&self, steps: &[Step], command: &str, cancel: &Cancel) -> Result<String> {
        let line = format!("{command}\n");
        let last = Step { file: &*self.file, offset: 0, data: line.as_bytes() };
        let replies = self.file.converse(&[steps, &[last]].concat(), cancel)?;
        Ok(String::from_utf8_lossy(&replies).trim_end_matches('\n').to_owned())
    }
}
