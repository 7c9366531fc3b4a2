//! The messages of both protocols, whose type numbers do not clash. Those of 9P2000.L alone are below 100, and
//! those of our private dialect are from [`FIRST_PRIVATE`]. Its `Finish`, `Abandon` and `LastReply` are the methods of
//! `File` that have those names, and a list of one text or none stands for an `Option`.

use crate::Sharing;
use crate::ninep::codec::{Payload, messages, record};
use crate::ninep::handshake::{KeyId, NoiseMessage};
use crate::ninep::stat::{Attributes, Dir, Qid};

pub const FIRST_PRIVATE: u8 = 200;
pub const NO_TAG: u16 = u16::MAX;
pub const NO_FID: u32 = u32::MAX;

/// What a read or write needs of a message besides its data.
pub const IO_HEADER: u32 = 24;

/// A megabyte of data: enough to hide the cost of a request, and small enough to stay in cache.
pub const MAX_MSIZE: u32 = (1 << 20) + IO_HEADER;

/// The `purpose` of a `Request::Share` is an index into these. Its reply's `count` descriptors, which may be none, come
/// with the reply's first byte.
pub const SHARINGS: [Sharing; 2] = [Sharing::Map, Sharing::Export];

/// In the private dialect, the version in an attach's qid says that the server takes `Post` and `Converse`. In
/// an open's, it says that no write to the file blocks.
///
/// Both hold writes, which are done in order up to the first that fails. A `Post` is done before the next request is
/// read, must not block, and has no reply. Its failure is kept with its `fid` and `chain`, and fails the later ones of
/// that chain in their turn. A `Converse` takes that failure, or else does its writes; and then it reads up to `count`
/// bytes of replies from its `fid`. The failure of chain 0 stays, and also fails every step on that fid.
pub const SCRIPTS: u32 = 1;

record! {
    /// A write of the next `len` bytes of its message's data.
    ScriptStep {
        fid: u32,
        offset: u64,
        len: u32,
    }
}

/// The mode of a `Request::Open`.
pub mod open_mode {
    pub const READ: u8 = 0;
    pub const WRITE: u8 = 1;
    pub const READ_WRITE: u8 = 2;
    pub const ACCESS: u8 = 3;
    pub const TRUNCATE: u8 = 0x10;
    pub const REMOVE_ON_CLOSE: u8 = 0x40;
}

messages! {
    /// A T-message.
    Request {
        8 StatFs { fid: u32 },
        12 LinuxOpen { fid: u32, flags: u32 },
        24 GetAttr { fid: u32, mask: u64 },
        26 SetAttr { fid: u32, valid: u32, mode: u32, uid: u32, gid: u32, size: u64, times: [u64; 4] },
        40 ReadDir { fid: u32, offset: u64, count: u32 },
        50 Fsync { fid: u32, data_only: Option<u32> },
        100 Version { msize: u32, version: &'a str },
        102 Auth { afid: u32, user: &'a str, name: &'a str, uid: Option<u32> },
        104 Attach { fid: u32, afid: u32, user: &'a str, name: &'a str, uid: Option<u32> },
        108 Flush { old_tag: u16 },
        110 Walk { fid: u32, new_fid: u32, names: Vec<&'a str> },
        112 Open { fid: u32, mode: u8 },
        116 Read { fid: u32, offset: u64, count: u32 },
        118 Write { fid: u32, offset: u64, data: Payload<'a> },
        120 Clunk { fid: u32 },
        122 Remove { fid: u32 },
        124 Stat { fid: u32 },
        126 WriteStat { fid: u32, len: u16, dir: Dir<'a> },
        200 Share { fid: u32, purpose: u8 },
        202 Post { fid: u32, chain: u32, steps: Vec<ScriptStep>, data: Payload<'a> },
        204 Converse { fid: u32, chain: u32, count: u32, steps: Vec<ScriptStep>, data: Payload<'a> },
        206 Finish { fid: u32 },
        208 Abandon { fid: u32 },
        210 LastReply { fid: u32 },
        212 Handshake { key_id: KeyId, noise: NoiseMessage },
    }
}

messages! {
    /// An R-message.
    Reply {
        7 LinuxError { errno: u32 },
        9 StatFs { magic: u32, block_size: u32, counts: [u64; 6], name_len: u32 },
        13 LinuxOpen { qid: Qid, iounit: u32 },
        25 GetAttr { attributes: Attributes },
        27 SetAttr,
        41 ReadDir { data: Payload<'a> },
        51 Fsync,
        101 Version { msize: u32, version: &'a str },
        103 Auth { qid: Qid },
        105 Attach { qid: Qid },
        107 Error { message: &'a str, errno: Option<u32> },
        109 Flush,
        111 Walk { qids: Vec<Qid> },
        113 Open { qid: Qid, iounit: u32 },
        117 Read { data: Payload<'a> },
        119 Write { count: u32 },
        121 Clunk,
        125 Stat { len: u16, dir: Dir<'a> },
        127 WriteStat,
        201 Share { count: u8, offset: u64, len: u64, allocation_bytes: u64 },
        207 Finish,
        209 Abandon,
        211 LastReply { text: Vec<&'a str> },
        213 Handshake { noise: NoiseMessage },
    }
}

/// Whether a request of this type would create, remove or rename a file. No tree allows that, so none is decoded.
pub fn changes_names(kind: u8) -> bool {
    // Tlcreate, Tsymlink, Tmknod, Trename, Tlink, Tmkdir, Trenameat, Tunlinkat and Tcreate.
    matches!(kind, 14 | 16 | 18 | 20 | 70 | 72 | 74 | 76 | 114)
}

impl Reply<'_> {
    /// The type number of `Read`, for a client that puts the data straight where it belongs.
    pub const READ: u8 = 117;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ninep::{DecodeError, Frame, Header};

    fn bytes(frame: &Frame) -> Vec<u8> {
        [&frame.head, frame.tail].concat()
    }

    #[test]
    fn messages_have_the_layout_of_the_manual() {
        let version = Request::Version { msize: 8192, version: "9P2000" };
        assert_eq!(bytes(&version.encode(NO_TAG)), b"\x13\0\0\0\x64\xff\xff\0\x20\0\0\x06\09P2000");
        let read = Reply::Read { data: Payload(b"hi") };
        assert_eq!(bytes(&read.encode(3)), [13, 0, 0, 0, Reply::READ, 3, 0, 2, 0, 0, 0, b'h', b'i']);
        assert_eq!(Reply::GetAttr { attributes: Attributes::default() }.encode(0).size(), 160);
        assert_eq!(Reply::Stat { len: 0, dir: Dir::default() }.encode(0).size(), 58);
    }

    #[test]
    fn requests_survive_a_round_trip_and_every_cut_is_noticed() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let text: String = (0..rng.usize(..40)).map(|_| rng.char(..)).collect();
            let (fid, offset) = (rng.u32(..), rng.u64(..));
            for request in [
                Request::Walk { fid, new_fid: rng.u32(..), names: vec![&text; rng.usize(..4)] },
                Request::Write { fid, offset, data: Payload(text.as_bytes()) },
                Request::WriteStat { fid, len: 1, dir: Dir { name: &text, length: offset, ..Dir::default() } },
            ] {
                let tag = rng.u16(..);
                let encoded = bytes(&request.encode(tag));
                let (header, body) = encoded.split_first_chunk().unwrap();
                let header = Header::parse(*header);
                assert_eq!((header.tag, header.body_len()), (tag, body.len()));
                assert_eq!(Request::decode(header.kind, body), Ok(request));
                assert_eq!(Request::decode(header.kind, &body[..rng.usize(..body.len())]), Err(DecodeError::Short));
                assert_eq!(Request::decode(header.kind, &[body, &[0]].concat()), Err(DecodeError::Long));
            }
        }
    }

    #[test]
    fn garbage_is_refused_or_encodes_back_to_itself() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut accepted = std::collections::HashSet::new();
        for _ in 0..2000 {
            // Mostly zeroes, so that counts often fit.
            let longest = [24, 160][rng.usize(..2)];
            let body: Vec<u8> =
                (0..rng.usize(..longest)).map(|_| if rng.u8(..8) == 0 { rng.u8(..) } else { 0 }).collect();
            for kind in 0..=u8::MAX {
                let request = Request::decode(kind, &body).map(|request| request.encode(0));
                if let Ok(frame) = request.or_else(|_| Reply::decode(kind, &body).map(|reply| reply.encode(0))) {
                    assert_eq!(bytes(&frame)[Header::LEN..], body);
                    accepted.insert(kind);
                }
            }
        }
        assert!(accepted.len() >= 30, "only {accepted:?} were tried");
    }
}
