//! The real server, as our own client and as bare 9P messages see it.

mod client;
mod protocol;
mod sharing;
mod support;
