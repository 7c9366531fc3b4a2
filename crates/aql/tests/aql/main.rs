//! Packets, the ring between real threads and processes, and the ring under a model checker.

mod model;
mod packets;
mod ring;

// The product's own source, compiled a second time against `sys`, which is the model checker's machine.
#[allow(dead_code)]
#[path = "../../../shm/src/event.rs"]
mod event;
#[path = "../../src/protocol.rs"]
mod protocol;
mod sys;
