//! The public Rust API, as its users see it. Most tests run on each kind of connection.

mod buffers;
mod gpu;
mod images;
mod kernels;
mod lifetimes;
mod markers;
mod queues;
mod support;
