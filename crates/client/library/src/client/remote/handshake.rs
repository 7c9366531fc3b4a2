//! The client's side of the start of an encrypted link.
//!
//! Whatever goes wrong, the link is not used. Nothing that the peer says here is proven, so none of its words are shown.

use std::io::{self, ErrorKind};

use gpufs_wire::ninep::handshake::{Key, MIN_TOKEN_BYTES, REPLY};
use gpufs_wire::ninep::{MAX_MSIZE, NO_TAG, Reply, Request};
use gpufs_wire::{Error, Result};

use super::wire::Wire;

/// No refusal is longer.
const MAX_REFUSAL: usize = 512;

pub fn key_of(token: &str) -> Result<Key> {
    Key::derive(token.as_bytes()).ok_or_else(|| {
        let problem = format!(
            "a token of under {MIN_TOKEN_BYTES} bytes could be guessed from a recording of the link, so it is not used \
             over a network; on the server, `gpufs ctl users add NAME` makes a good one. GPUFS_TOKEN holds the token \
             itself, and not the name of its file"
        );
        Error::new(libc::EACCES, problem)
    })
}

fn declined() -> Error {
    let problem = "the other end did not agree to encrypt the link, so the token was not used; it is an older gpufs or \
                   another kind of server, or the handshake was changed on its way";
    Error::new(libc::EPROTO, problem)
}

fn failed(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::InvalidData => declined(),
        _ => Error::new(libc::ECONNRESET, format!("the handshake for an encrypted link failed: {cause}")),
    }
}

pub fn encrypt(wire: &Wire, key: &Key) -> Result<()> {
    let (initiator, noise) = key.initiate().map_err(failed)?;
    wire.send(&Request::Handshake { key_id: key.id, noise }.encode(NO_TAG)).map_err(failed)?;
    let (header, _) = wire.receive_header(MAX_MSIZE, false).map_err(failed)?;
    if header != REPLY && (header.kind == REPLY.kind || header.body_len() > MAX_REFUSAL) {
        return Err(declined());
    }
    let mut body = vec![0; header.body_len()];
    wire.receive(&mut body).map_err(failed)?;
    let refusal = match Reply::decode(header.kind, &body) {
        Ok(Reply::Handshake { noise }) => match initiator.finish(&noise) {
            Some(states) => {
                wire.socket.encrypt(states, true);
                return Ok(());
            }
            None => {
                "the other end does not know the token: it is not the server, or the handshake was changed on its way"
            }
        },
        Ok(Reply::Error { errno: Some(errno), .. }) if errno == libc::EACCES as u32 => {
            "the token is not valid here, or the handshake was changed on its way"
        }
        _ => return Err(declined()),
    };
    Err(Error::new(libc::EACCES, refusal))
}
