//! 9P2000 and 9P2000.L: the messages, and the sockets that carry them, in clear or as encrypted `records` after a `handshake`.

mod codec;
mod dialect;
pub mod handshake;
mod message;
mod records;
mod socket;
mod stat;

pub use codec::{DecodeError, Frame, Header, Payload, clip};
pub use dialect::Dialect;
pub use message::*;
pub use records::CipherStates;
pub use socket::Socket;
pub use stat::{Attributes, Dir, Qid, linux_entry, plan9_entry};
