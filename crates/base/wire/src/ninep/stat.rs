//! A file's description, as each protocol has it.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::ninep::Dialect;
use crate::ninep::codec::{DecodeError, Frame, Input, record};
use crate::{Kind, Stat};

const QID_DIRECTORY: u8 = 0x80;
const MODE_DIRECTORY: u32 = 1 << 31;

/// `Dir::server_type` picks a group, and `Dir::device` a kind in it. The first of each stands for any that is unknown.
const KINDS: [&[Kind]; 3] = [Kind::DATA, Kind::TEXTS, Kind::STREAMS];

record! {
    /// A file's identity.
    Qid {
        kind: u8,
        /// Always 0, which tells clients to cache nothing.
        version: u32,
        path: u64,
    }
}

record! {
    /// A 9P2000 directory entry.
    Dir<'a> {
        /// Of the fields that follow, in bytes.
        size: u16,
        /// Other clients ignore this. With the next field, it tells ours the file's `Kind`.
        server_type: u16,
        /// Always 0 outside the private dialect.
        device: u32,
        qid: Qid,
        mode: u32,
        atime: u32,
        mtime: u32,
        length: u64,
        name: &'a str,
        owner: &'a str,
        group: &'a str,
        last_writer: &'a str,
    }
}

record! {
    /// A 9P2000.L `stat`.
    Attributes {
        valid: u64,
        qid: Qid,
        mode: u32,
        uid: u32,
        gid: u32,
        links: u64,
        device: u64,
        size: u64,
        block_size: u64,
        blocks: u64,
        /// Seconds and nanoseconds of the access, modification, change and birth times.
        times: [u64; 8],
        generation: u64,
        data_version: u64,
    }
}

impl From<&Stat> for Qid {
    fn from(stat: &Stat) -> Self {
        Self { kind: if stat.kind == Kind::Directory { QID_DIRECTORY } else { 0 }, version: 0, path: stat.id }
    }
}

/// The same for everyone: a connection reaches only its own user's tree, and a client's user names mean nothing here.
fn permissions(stat: &Stat) -> u32 {
    match (stat.kind, stat.writable) {
        (Kind::Directory, _) => 0o555,
        (_, true) => 0o666,
        (_, false) => 0o444,
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl<'a> Dir<'a> {
    /// An entry with empty strings.
    const FIXED_LEN: usize = 49;

    pub fn new(stat: &'a Stat, dialect: Dialect) -> Self {
        const OWNER: &str = "gpufs";
        let name = if stat.name.is_empty() { "/" } else { &stat.name };
        let time = now() as u32;
        let place = |(group, kinds): (u16, &[Kind])| Some((group, kinds.iter().position(|&kind| kind == stat.kind)?));
        let (server_type, index) = (0..).zip(KINDS).find_map(place).unwrap_or_default();
        Self {
            size: (Self::FIXED_LEN - 2 + name.len() + 3 * OWNER.len()) as u16,
            server_type,
            device: if dialect == Dialect::Private { index as u32 } else { 0 },
            qid: stat.into(),
            mode: permissions(stat) | if stat.kind == Kind::Directory { MODE_DIRECTORY } else { 0 },
            atime: time,
            mtime: time,
            length: stat.len,
            name,
            owner: OWNER,
            group: OWNER,
            last_writer: OWNER,
        }
    }

    /// What a `WriteStat` sends to change the length and nothing else.
    pub fn with_length(length: u64) -> Self {
        Self {
            size: Self::FIXED_LEN as u16 - 2,
            server_type: !0,
            device: !0,
            qid: Qid { kind: !0, version: !0, path: !0 },
            mode: !0,
            atime: !0,
            mtime: !0,
            length,
            ..Self::default()
        }
    }

    /// The count that precedes the entry in `Stat` and `WriteStat`.
    pub fn encoded_len(&self) -> u16 {
        self.size.saturating_add(2)
    }

    pub fn to_stat(&self) -> Stat {
        let group = KINDS.get(usize::from(self.server_type)).unwrap_or(&KINDS[0]);
        let kind = match self.mode & MODE_DIRECTORY {
            0 => *group.get(self.device as usize).unwrap_or(&group[0]),
            _ => Kind::Directory,
        };
        Stat { name: self.name.into(), id: self.qid.path, kind, len: self.length, writable: self.mode & 0o200 != 0 }
    }

    /// Decodes what a read of a directory returned.
    pub fn decode_all(bytes: &'a [u8]) -> impl Iterator<Item = Result<Self, DecodeError>> {
        let mut input = Input(bytes);
        std::iter::from_fn(move || (!input.0.is_empty()).then(|| input.get().inspect_err(|_| input.0 = &[])))
    }
}

impl Attributes {
    /// Every field up to `blocks`, and the first three times.
    const BASIC: u64 = 0x7ff;

    pub fn new(stat: &Stat, uid: u32, block_size: u32) -> Self {
        let time = now();
        Self {
            valid: Self::BASIC,
            qid: stat.into(),
            mode: permissions(stat) | if stat.kind == Kind::Directory { libc::S_IFDIR } else { libc::S_IFREG },
            uid,
            links: 1,
            size: stat.len,
            block_size: block_size.into(),
            blocks: stat.len.div_ceil(512),
            times: [time, 0, time, 0, time, 0, 0, 0],
            ..Self::default()
        }
    }
}

/// An entry as a 9P2000 read of a directory has it.
pub fn plan9_entry(stat: &Stat, dialect: Dialect) -> Vec<u8> {
    let mut frame = Frame::default();
    frame.put(&Dir::new(stat, dialect));
    frame.head
}

/// An entry as `ReadDir` has it. `next` is the offset that resumes after it.
pub fn linux_entry(stat: &Stat, next: u64) -> Vec<u8> {
    let kind = if stat.kind == Kind::Directory { libc::DT_DIR } else { libc::DT_REG };
    let mut frame = Frame::default();
    frame.put(&Qid::from(stat)).put(&next).put(&kind).put(&stat.name.as_str());
    frame.head
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_private_dialect_tells_the_kinds_of_a_group_apart() {
        use Kind::*;
        for (kind, server_type) in [(Data, 0), (Image, 0), (Text, 1), (Marker, 1), (Error, 1), (Ctl, 2), (Queue, 2)] {
            let stat = Stat { name: "any".into(), id: 7, kind, len: 0, writable: true };
            assert_eq!(Dir::new(&stat, Dialect::Private).to_stat(), stat);
            let plain = Dir::new(&stat, Dialect::Plan9);
            assert_eq!((plain.server_type, plain.device), (server_type, 0));
        }
    }
}
