//! 9P2000 and 9P2000.L: the messages, the sockets that carry them, and a server for any tree.

mod codec;
mod dialect;
mod listener;
mod message;
mod rights;
mod server;
mod socket;
mod stat;

pub use codec::{DecodeError, Frame, Header, Payload};
pub use dialect::Dialect;
pub use listener::{Listener, Origin, Peer};
pub use message::{IO_HEADER, MAX_MSIZE, NO_FID, NO_TAG, Reply, Request, SCRIPTS, SHARINGS, ScriptStep, open_mode};
pub use server::{Caller, Export, Server, TokenUse};
pub use socket::{Patience, Socket};
pub use stat::{Attributes, Dir, Qid};
