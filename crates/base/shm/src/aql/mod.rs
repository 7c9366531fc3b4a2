//! AQL packets, and the ring in shared memory that carries them.
//!
//! The server makes a [`Ring`] and takes packets from it with its one [`Processor`]. Any number of threads and
//! processes publish to it, each process through a [`Producer`].

mod cores;
mod lease;
mod packet;
mod processor;
mod producer;
mod protocol;
mod ring;

pub use crate::Condition;
pub use packet::{BadPacket, Operation, PACKET_BYTES, Packet, RawPacket, Scope};
pub use processor::{Fault, Processor};
pub use producer::{Producer, Reservation};
pub use ring::{MAX_PACKETS, Ring};

/// What the protocol is built on. The model checker has its own.
mod sys {
    pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub use crate::{Cancel, Event, Unmet, sleep_until, wait_watching};

    pub const SLOT_WORDS: usize = crate::aql::PACKET_BYTES / 8;
}
