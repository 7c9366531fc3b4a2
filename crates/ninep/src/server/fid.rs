//! A client's handle on a file.

use std::sync::Arc;

use gpufs_tree::{Error, File, Kind, Node, OpenMode, Result, Stat};

use crate::stat::{linux_entry, plan9_entry};

pub struct Fid {
    pub node: Arc<dyn Node>,
    /// The directories above it, from the root down.
    ancestors: Vec<Arc<dyn Node>>,
    open: Option<Open>,
}

enum Open {
    File { file: Arc<dyn File>, mode: OpenMode },
    Directory(Listing),
}

/// A directory as it was when it was last read from its start.
#[derive(Default)]
struct Listing {
    entries: Vec<Stat>,
    /// How many entries, and how many bytes, 9P2000 reads have taken.
    taken: (usize, u64),
}

fn not_open(purpose: &str) -> Error {
    Error::new(libc::EBADF, format!("the file is not open for {purpose}"))
}

impl Fid {
    pub fn root(node: Arc<dyn Node>) -> Self {
        Self { node, ancestors: Vec::new(), open: None }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The same place, not open.
    pub fn duplicate(&self) -> Self {
        Self { node: self.node.clone(), ancestors: self.ancestors.clone(), open: None }
    }

    pub fn walk(&mut self, name: &str) -> Result<Stat> {
        match name {
            "." | ".." if self.node.stat()?.kind != Kind::Directory => {
                return Err(Error::new(libc::ENOTDIR, "not a directory"));
            }
            "." => {}
            ".." => self.node = self.ancestors.pop().unwrap_or_else(|| self.node.clone()),
            _ => {
                let child = self.node.walk(name)?;
                self.ancestors.push(std::mem::replace(&mut self.node, child));
            }
        }
        self.node.stat()
    }

    pub fn open(&mut self, mode: OpenMode) -> Result<Stat> {
        if self.is_open() {
            return Err(Error::new(libc::EBADF, "the fid is already open"));
        }
        let stat = self.node.stat()?;
        self.open = Some(match stat.kind {
            Kind::Directory if mode.write || mode.truncate => return Err(Error::new(libc::EISDIR, "is a directory")),
            Kind::Directory => Open::Directory(Listing::default()),
            _ => Open::File { file: self.node.open(mode)?.into(), mode },
        });
        Ok(stat)
    }

    pub fn is_open_directory(&self) -> bool {
        matches!(self.open, Some(Open::Directory(_)))
    }

    pub fn file(&self) -> Result<Arc<dyn File>> {
        match &self.open {
            Some(Open::File { file, .. }) => Ok(file.clone()),
            _ => Err(not_open("sharing")),
        }
    }

    pub fn reader(&self) -> Result<Arc<dyn File>> {
        match &self.open {
            Some(Open::File { file, mode }) if mode.read => Ok(file.clone()),
            _ => Err(not_open("reading")),
        }
    }

    pub fn writer(&self) -> Result<Arc<dyn File>> {
        match &self.open {
            Some(Open::File { file, mode }) if mode.write => Ok(file.clone()),
            _ => Err(not_open("writing")),
        }
    }

    /// 9P2000: the offset counts bytes, and is 0 or where the last read ended.
    pub fn read_directory(&mut self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let Some(Open::Directory(listing)) = &mut self.open else { return Err(not_open("listing")) };
        if offset == 0 {
            *listing = Listing { entries: self.node.list()?, taken: (0, 0) };
        } else if offset != listing.taken.1 {
            return Err(Error::new(libc::EINVAL, "a directory must be read in order"));
        }
        let (entries, bytes) = pack(listing.entries.iter().skip(listing.taken.0).map(plan9_entry), count)?;
        listing.taken = (listing.taken.0 + entries, offset + bytes.len() as u64);
        Ok(bytes)
    }

    /// 9P2000.L: the offset counts entries, and `.` and `..` are among them.
    pub fn read_linux_directory(&mut self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let Some(Open::Directory(listing)) = &mut self.open else { return Err(not_open("listing")) };
        if offset == 0 || listing.entries.is_empty() {
            let dot = Stat { name: ".".into(), ..self.node.stat()? };
            let dot_dot = Stat { name: "..".into(), ..self.ancestors.last().unwrap_or(&self.node).stat()? };
            listing.entries = [dot, dot_dot].into_iter().chain(self.node.list()?).collect();
        }
        let rest = listing.entries.iter().enumerate().skip(usize::try_from(offset).unwrap_or(usize::MAX));
        Ok(pack(rest.map(|(index, stat)| linux_entry(stat, index as u64 + 1)), count)?.1)
    }
}

/// As many whole entries as fit in `count` bytes, and their number.
fn pack(entries: impl Iterator<Item = Vec<u8>>, count: usize) -> Result<(usize, Vec<u8>)> {
    let (mut packed, mut bytes) = (0, Vec::new());
    for entry in entries {
        if bytes.len() + entry.len() > count {
            if packed == 0 && count > 0 {
                return Err(Error::new(libc::EINVAL, "the read is too small for a directory entry"));
            }
            break;
        }
        bytes.extend(entry);
        packed += 1;
    }
    Ok((packed, bytes))
}
