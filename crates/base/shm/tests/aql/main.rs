//! Packets, the ring between real threads and processes, and the ring under a model checker.

mod model;
mod packets;
mod ring;

// The product's own source, compiled a second time against `sys`, which is the model checker's machine.
#[allow(dead_code)]
#[path = "../../src/event.rs"]
mod event;
#[path = "../../src/aql/protocol.rs"]
mod protocol;
mod sys;
