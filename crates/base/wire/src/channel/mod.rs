//! The messages of a channel, by which a Vulkan driver works a device across a network. `docs/remote.md` says why.
//!
//! A write to the `channel` file holds whole requests, and a read gives whole events, both in postcard's encoding. The
//! server carries out requests in order. The client names all that it makes, so it needs no reply to go on.

mod changes;

pub use changes::{Changes, differences, mask_of};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Both sides must have the same. The channel's `info` has the server's.
pub const VERSION: u32 = 1;
/// The most bytes of memory, or of a module, that one message has.
pub const PIECE_BYTES: usize = 256 << 10;
/// A read of events must have room for this many bytes.
pub const READ_BYTES: usize = 1 << 20;
/// How many reads a client keeps under way. The offset of each is the number of those before it.
pub const READS: usize = 4;
/// A client waits for `Event::Reached` once it has sent this many bytes since the last `Request::Report` that has had one.
pub const WINDOW_BYTES: usize = 6 << 20;
/// The addresses of buffers are multiples of this, and at least this much lies free between two.
pub const ADDRESS_STEP: u64 = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request<'a> {
    /// A buffer of zeroes, at an address within the channel's own. With `answer`, a failure does not stop the channel.
    Allocate {
        address: u64,
        len: u64,
        is_host: bool,
        answer: bool,
    },
    Free {
        address: u64,
    },
    /// More of a kernel's module.
    Module {
        kernel: u64,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    /// It goes on beside later requests. With no `answer`, a failure stops the channel when a packet names the kernel.
    Compile {
        kernel: u64,
        #[serde(borrow)]
        recipe: Recipe<'a>,
        answer: bool,
    },
    Release {
        kernel: u64,
    },
    /// A packet that neither waits nor signals. `data` is a dispatch's kernargs, or else a copy's source.
    Packet {
        #[serde(with = "serde_bytes")]
        packet: &'a [u8],
        #[serde(with = "serde_bytes")]
        data: &'a [u8],
    },
    /// Changes a host buffer, once the channel's first `after` packets have completed.
    Write {
        after: u64,
        #[serde(borrow)]
        changes: Changes<'a>,
    },
    /// From here on, the server keeps a copy of what the client knows of this host buffer.
    Track {
        address: u64,
    },
    /// The next report brings these bytes of a host buffer, or only those of them that the client does not know.
    Fetch {
        address: u64,
        len: u64,
        only_changes: bool,
    },
    /// Asks for `Event::Reached` when the packets so far have completed.
    Report,
}

/// All that a compile needs but the module.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recipe<'a> {
    /// What a failure calls it.
    pub name: &'a str,
    pub entry: &'a str,
    pub constants: Vec<(u32, u64)>,
    pub subgroup_size: Option<u32>,
    /// These three are for `check`, in the words of a shader's ctl.
    pub allowed: Vec<String>,
    pub is_robust: bool,
    pub limits: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event<'a> {
    /// What a `Fetch` has found.
    Changes(#[serde(borrow)] Changes<'a>),
    /// A line that a dispatch has left in its shader's log, on `check`.
    Log(&'a str),
    /// Ends the oldest report.
    Reached,
    /// To the oldest request that wanted one: nothing, or an errno and a sentence.
    Answer(#[serde(borrow)] Option<(i32, &'a str)>),
}

/// Appends a message.
pub fn encode(message: &impl Serialize, to: &mut Vec<u8>) {
    postcard::to_io(message, to).expect("a vector takes any message");
}

/// Takes the first message.
pub fn decode<'a, T: Deserialize<'a>>(from: &mut &'a [u8]) -> Result<T> {
    let malformed = |cause| Error::new(libc::EPROTO, format!("a message of the channel is malformed: {cause}"));
    let (message, rest) = postcard::take_from_bytes(from).map_err(malformed)?;
    *from = rest;
    Ok(message)
}
