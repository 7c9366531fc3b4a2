//! The nodes that the kernel knows, by the numbers that it knows them by.

use std::collections::HashMap;
use std::sync::Arc;

use fuser::{Errno, INodeNo};
use gpufs_wire::{Kind, Node, Stat};

/// A file as reached by one name. The kernel allows a directory only one name, so its other names get other inodes.
/// The tree's id is part of it, so a name that passes to a new object does too.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Link {
    parent: INodeNo,
    name: String,
    id: u64,
}

#[derive(Clone)]
pub struct Inode {
    pub node: Arc<dyn Node>,
    pub kind: Kind,
    /// Whether a write may block for any time, as one to a queue or to an object's ctl file may.
    pub may_block: bool,
    /// The tree's id of the directory above.
    pub parent_id: Option<u64>,
    /// The tree's id, which is what `stat` shows. The root's is not known in advance.
    pub id: Option<u64>,
}

struct Entry {
    inode: Inode,
    link: Option<Link>,
    lookups: u64,
}

pub struct Inodes {
    entries: HashMap<INodeNo, Entry>,
    numbers: HashMap<Link, INodeNo>,
    last: INodeNo,
}

impl Inodes {
    pub fn new(root: Arc<dyn Node>) -> Self {
        let id = root.stat().ok().map(|stat| stat.id);
        let inode = Inode { node: root, kind: Kind::Directory, may_block: false, parent_id: None, id };
        let entries = HashMap::from([(INodeNo::ROOT, Entry { inode, link: None, lookups: 1 })]);
        Self { entries, numbers: HashMap::new(), last: INodeNo::ROOT }
    }

    pub fn get(&self, number: INodeNo) -> Result<Inode, Errno> {
        self.entries.get(&number).map(|entry| entry.inode.clone()).ok_or(Errno::ESTALE)
    }

    /// Counts one lookup.
    ///
    /// A ctl file gets a new inode every time. The kernel holds an inode's lock for the whole of a write, so with a
    /// shared one a blocked run would keep everyone else from opening or writing that file.
    pub fn remember(&mut self, parent: INodeNo, name: &str, node: &Arc<dyn Node>, stat: &Stat) -> INodeNo {
        let link = (!stat.kind.is_stream()).then(|| Link { parent, name: name.into(), id: stat.id });
        let number = link.as_ref().and_then(|link| self.numbers.get(link).copied()).unwrap_or_else(|| {
            self.last.0 += 1;
            self.numbers.extend(link.clone().map(|link| (link, self.last)));
            self.last
        });
        let parent_id = self.entries.get(&parent).and_then(|parent| parent.inode.id);
        let may_block = stat.kind.is_stream() && parent != INodeNo::ROOT;
        let inode = Inode { node: node.clone(), kind: stat.kind, may_block, parent_id, id: Some(stat.id) };
        self.entries.entry(number).or_insert(Entry { inode, link, lookups: 0 }).lookups += 1;
        number
    }

    /// Returns an inode that the kernel has now forgotten. Dropping it may wait for a server, so hold no lock then.
    pub fn forget(&mut self, number: INodeNo, lookups: u64) -> Option<Inode> {
        let entry = self.entries.get_mut(&number)?;
        entry.lookups = entry.lookups.saturating_sub(lookups);
        if entry.lookups > 0 {
            return None;
        }
        let entry = self.entries.remove(&number)?;
        entry.link.and_then(|link| self.numbers.remove(&link));
        Some(entry.inode)
    }
}
