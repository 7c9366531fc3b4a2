//! A client's handle on a file.

use std::sync::Arc;

use gpufs_limits::{Account, Charge, Limit};
use gpufs_wire::ninep::{Dialect, linux_entry, plan9_entry};
use gpufs_wire::{Error, File, Kind, Node, OpenMode, Result, Stat};

/// Chains of posts that have failed on one fid, and whose ends are still to come.
const MAX_FAILURES: usize = 64;
/// A listing of so many entries costs its user nothing.
const FREE_ENTRIES: usize = 32;

pub struct Fid {
    pub node: Arc<dyn Node>,
    /// The directories above it, from the root down.
    ancestors: Vec<Arc<dyn Node>>,
    open: Option<Open>,
    /// Of posts, by chain.
    failures: Vec<(u32, Error)>,
    account: Arc<Account>,
    _charge: Charge,
}

enum Open {
    File { file: Arc<dyn File>, mode: OpenMode },
    Directory(Listing),
}

/// A directory as it was when it was last read from its start.
struct Listing {
    entries: Vec<Stat>,
    /// How many entries, and how many bytes, 9P2000 reads have taken.
    taken: (usize, u64),
    charge: Charge,
}

impl Listing {
    fn fill(&mut self, entries: Vec<Stat>) -> Result<()> {
        let bytes = entries.iter().skip(FREE_ENTRIES).map(|stat| (2 * size_of::<Stat>() + stat.name.len()) as u64);
        self.charge.set(bytes.sum())?;
        (self.entries, self.taken) = (entries, (0, 0));
        Ok(())
    }
}

fn not_open(purpose: &str) -> Error {
    Error::new(libc::EBADF, format!("the file is not open for {purpose}"))
}

impl Fid {
    pub fn root(node: Arc<dyn Node>, account: &Arc<Account>) -> Result<Self> {
        let (_charge, account) = (account.charge(Limit::Fids, 1)?, account.clone());
        Ok(Self { node, ancestors: Vec::new(), open: None, failures: Vec::new(), account, _charge })
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The same place, not open.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self { ancestors: self.ancestors.clone(), ..Self::root(self.node.clone(), &self.account)? })
    }

    /// What an earlier post of that chain failed with.
    pub fn check_chain(&self, chain: u32) -> Result<()> {
        self.failures.iter().find(|(known, _)| *known == chain).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// As `check_chain`, and forgets it unless the chain is 0.
    pub fn end_chain(&mut self, chain: u32) -> Result<()> {
        let outcome = self.check_chain(chain);
        self.failures.retain(|(known, _)| *known != chain || chain == 0);
        outcome
    }

    /// With no room left, every chain on this fid fails from now on.
    pub fn fail_chain(&mut self, chain: u32, error: Error) {
        let chain = if self.failures.len() < MAX_FAILURES { chain } else { 0 };
        if self.check_chain(chain).is_ok() {
            self.failures.push((chain, error));
        }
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
            Kind::Directory => {
                Open::Directory(Listing { entries: Vec::new(), taken: (0, 0), charge: self.account.no_overhead() })
            }
            _ => Open::File { file: self.node.open(mode)?.into(), mode },
        });
        Ok(stat)
    }

    pub fn is_open_directory(&self) -> bool {
        matches!(self.open, Some(Open::Directory(_)))
    }

    pub fn open_for(&self, purpose: &str, allows: fn(OpenMode) -> bool) -> Result<Arc<dyn File>> {
        match &self.open {
            Some(Open::File { file, mode }) if allows(*mode) => Ok(file.clone()),
            _ => Err(not_open(purpose)),
        }
    }

    pub fn reader(&self) -> Result<Arc<dyn File>> {
        self.open_for("reading", |mode| mode.read)
    }

    pub fn writer(&self) -> Result<Arc<dyn File>> {
        self.open_for("writing", |mode| mode.write)
    }

    /// 9P2000: the offset counts bytes, and is 0 or where the last read ended. A read that no entry fits in gets none:
    /// Linux goes on asking for whatever room is left in its buffer, and would fail the listing on an error.
    pub fn read_directory(&mut self, offset: u64, count: usize, dialect: Dialect) -> Result<Vec<u8>> {
        let Some(Open::Directory(listing)) = &mut self.open else { return Err(not_open("listing")) };
        if offset == 0 {
            listing.fill(self.node.list()?)?;
        } else if offset != listing.taken.1 {
            return Err(Error::new(libc::EINVAL, "a directory must be read in order"));
        }
        let (entries, bytes) =
            pack(listing.entries.iter().skip(listing.taken.0).map(|stat| plan9_entry(stat, dialect)), count);
        listing.taken = (listing.taken.0 + entries, offset + bytes.len() as u64);
        Ok(bytes)
    }

    /// 9P2000.L: the offset counts entries, and `.` and `..` are among them.
    pub fn read_linux_directory(&mut self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let Some(Open::Directory(listing)) = &mut self.open else { return Err(not_open("listing")) };
        if offset == 0 || listing.entries.is_empty() {
            let dot = Stat { name: ".".into(), ..self.node.stat()? };
            let dot_dot = Stat { name: "..".into(), ..self.ancestors.last().unwrap_or(&self.node).stat()? };
            listing.fill([dot, dot_dot].into_iter().chain(self.node.list()?).collect())?;
        }
        let rest = listing.entries.iter().enumerate().skip(usize::try_from(offset).unwrap_or(usize::MAX));
        match pack(rest.clone().map(|(index, stat)| linux_entry(stat, index as u64 + 1)), count) {
            // Here an empty reply always means the end.
            (0, _) if count > 0 && rest.len() > 0 => {
                Err(Error::new(libc::EINVAL, "the read is too small for a directory entry"))
            }
            (_, bytes) => Ok(bytes),
        }
    }
}

/// As many whole entries as fit in `count` bytes, and their number.
fn pack(entries: impl Iterator<Item = Vec<u8>>, count: usize) -> (usize, Vec<u8>) {
    let (mut packed, mut bytes) = (0, Vec::new());
    for entry in entries {
        if bytes.len() + entry.len() > count {
            break;
        }
        bytes.extend(entry);
        packed += 1;
    }
    (packed, bytes)
}
