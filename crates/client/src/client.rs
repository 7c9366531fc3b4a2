//! A tree by path, wherever it is served.

use std::sync::Arc;

use gpufs_tree::{Cancel, Error, File, Kind, Node, OpenMode, Result, Stat};

use crate::Address;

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

    /// Attaches to a server's tree for `device`; the empty name is its default device.
    pub fn connect(address: &Address, device: &str) -> Result<Self> {
        Ok(Self { root: crate::remote::attach(address, device)? })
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
        read_to_end(&*file, usize::try_from(node.stat()?.len).unwrap_or(0), &Cancel::new())
    }

    /// Replaces a file's contents.
    pub fn write(&self, path: &str, data: &[u8]) -> Result<()> {
        self.open(path, OpenMode { read: false, write: true, truncate: true })?.write(0, data, &Cancel::new())
    }

    pub fn ctl(&self, path: &str) -> Result<Ctl> {
        let node = self.walk(path)?;
        // Commands written to any other file would replace the user's data.
        if node.stat()?.kind != Kind::Stream {
            return Err(Error::new(libc::EINVAL, "not a ctl file"));
        }
        Ok(Ctl { file: node.open(OpenMode { read: true, write: true, truncate: false })? })
    }
}

impl Ctl {
    /// Runs commands, one a line, and returns their replies without the last newline.
    pub fn command(&self, command: &str, cancel: &Cancel) -> Result<String> {
        let outcome = self.file.write(0, format!("{command}\n").as_bytes(), cancel);
        // A failure is also queued as a reply, which must not be left for the next command.
        let replies = read_to_end(&*self.file, 0, &Cancel::new());
        outcome?;
        Ok(String::from_utf8_lossy(&replies?).trim_end_matches('\n').to_owned())
    }
}

fn read_to_end(file: &dyn File, expected: usize, cancel: &Cancel) -> Result<Vec<u8>> {
    let mut bytes = vec![0; expected.saturating_add(READ_STEP)];
    let mut filled = 0;
    loop {
        match file.read(filled as u64, &mut bytes[filled..], cancel)? {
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
