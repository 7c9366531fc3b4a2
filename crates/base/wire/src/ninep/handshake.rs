//! How an encrypted link starts: a Noise handshake, whose pre-shared key comes from the token. docs/encryption.md has
//! the protocol.

use std::io;
use std::num::NonZeroU32;

use ring::{hmac, pbkdf2};
use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use snow::{Builder, HandshakeState};

use crate::ninep::{CipherStates, Header, NO_TAG};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// It salts the key, and starts the prologue.
const LABEL: &[u8] = b"gpufs link 1";
/// Each guess at a token costs this many HMACs. A client pays for them once, and a server once for each token.
const ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// A recording lets its owner try tokens without the server, so a shorter one gives no key.
pub const MIN_TOKEN_BYTES: usize = 16;

/// The header of a `Request::Handshake`. With a fixed size, neither side waits for bytes that a damaged one promises.
pub const REQUEST: Header =
    Header { size: (Header::LEN + size_of::<(KeyId, NoiseMessage)>()) as u32, kind: 212, tag: NO_TAG };
pub const REPLY: Header = Header { size: (Header::LEN + size_of::<NoiseMessage>()) as u32, kind: 213, tag: NO_TAG };

/// It tells the server which key to use, and is no secret.
pub type KeyId = [u8; 16];
/// An ephemeral public key, and the tag of an empty payload.
pub type NoiseMessage = [u8; 48];

/// What both ends derive from a token.
#[derive(Clone)]
pub struct Key {
    pub id: KeyId,
    secret: [u8; 32],
}

/// A client's handshake, between its request and the reply.
pub struct Initiator(HandshakeState);

fn failed(cause: snow::Error) -> io::Error {
    io::Error::other(format!("cannot start an encrypted link: {cause}"))
}

fn write(state: &mut HandshakeState) -> io::Result<NoiseMessage> {
    let mut message = [0; size_of::<NoiseMessage>()];
    state.write_message(&[], &mut message).map(|_| message).map_err(failed)
}

impl Key {
    /// `None` if the token is too short. It takes about a millisecond.
    pub fn derive(token: &[u8]) -> Option<Self> {
        (token.len() >= MIN_TOKEN_BYTES).then(|| {
            let mut stretched = [0; 32];
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, LABEL, token, &mut stretched);
            let part = |name: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &stretched), name);
            let (id, secret) = (part(b"id"), part(b"psk"));
            Self {
                id: std::array::from_fn(|at| id.as_ref()[at]),
                secret: std::array::from_fn(|at| secret.as_ref()[at]),
            }
        })
    }

    fn start(&self, build: fn(Builder) -> Result<HandshakeState, snow::Error>) -> Result<HandshakeState, snow::Error> {
        let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
        let prologue = [LABEL, &self.id].concat();
        build(Builder::with_resolver(PROTOCOL.parse()?, Box::new(resolver)).prologue(&prologue)?.psk(0, &self.secret)?)
    }

    /// Also gives the message for the server.
    pub fn initiate(&self) -> io::Result<(Initiator, NoiseMessage)> {
        let mut state = self.start(|builder| builder.build_initiator()).map_err(failed)?;
        write(&mut state).map(|message| (Initiator(state), message))
    }

    /// The server's reply and its ciphers, or `None` if the message was not made with this key. It may be a recorded
    /// one: only the client's first record proves who is there.
    pub fn respond(&self, message: &NoiseMessage) -> io::Result<Option<(NoiseMessage, CipherStates)>> {
        let mut state = self.start(|builder| builder.build_responder()).map_err(failed)?;
        if state.read_message(message, &mut []).is_err() {
            return Ok(None);
        }
        let reply = write(&mut state)?;
        let (clients, servers) = state.dangerously_get_raw_split();
        Ok(Some((reply, [(servers, 0), (clients, 0)])))
    }
}

impl Initiator {
    /// The client's ciphers, or `None` if this is not the reply of a server that has the key.
    pub fn finish(mut self, reply: &NoiseMessage) -> Option<CipherStates> {
        self.0.read_message(reply, &mut []).ok()?;
        let (clients, servers) = self.0.dangerously_get_raw_split();
        Some([(clients, 0), (servers, 0)])
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::ninep::records::REKEY_INTERVAL;
    use crate::ninep::{Reply, Request, Socket};

    fn key() -> Key {
        Key::derive(b"0123456789abcdef").unwrap()
    }

    #[test]
    fn keys_and_headers_are_those_of_the_manual() {
        // From Python's hashlib and hmac.
        assert_eq!(u128::from_be_bytes(key().id), 0x8308d8b947edc761a011d8188fc6c9c9);
        assert!(Key::derive(b"0123456789abcde").is_none());
        let (key_id, noise) = ([0; 16], [0; 48]);
        for (frame, header) in [
            (Request::Handshake { key_id, noise }.encode(NO_TAG), REQUEST),
            (Reply::Handshake { noise }.encode(NO_TAG), REPLY),
        ] {
            assert_eq!(Header::parse(*frame.head.first_chunk().unwrap()), header);
        }
    }

    #[test]
    fn each_side_needs_the_key_and_a_reply_suits_one_request() {
        let (key, other) = (key(), Key { secret: [7; 32], ..key() });
        let ((first, request), (second, _)) = (key.initiate().unwrap(), key.initiate().unwrap());
        assert!(other.respond(&request).unwrap().is_none());
        let (reply, [sends, receives]) = key.respond(&request).unwrap().unwrap();
        assert_eq!(second.finish(&reply), None);
        assert_eq!(first.finish(&reply), Some([receives, sends]));
        assert_ne!(sends, receives);
    }

    /// The other end is snow's own transport, and they go past a change of keys.
    #[test]
    fn records_are_noises_transport_messages() {
        let (Initiator(mut client), request) = key().initiate().unwrap();
        let (reply, states) = key().respond(&request).unwrap().unwrap();
        client.read_message(&reply, &mut []).unwrap();
        let mut client = client.into_stateless_transport_mode().unwrap();
        let ((ours, mut theirs), first) = (UnixStream::pair().unwrap(), REKEY_INTERVAL - 2);
        let server = Socket::from(ours);
        server.encrypt(states.map(|(key, _)| (key, first)), false);
        let (frame, mut record, mut text) = (Reply::Clunk.encode(5), [0; 18 + 7 + 16], [0; 7]);
        for nonce in [first, first + 2, first + 4] {
            if nonce == REKEY_INTERVAL {
                client.rekey_incoming();
                client.rekey_outgoing();
            }
            client.write_message(nonce, &[7, 0], &mut record).unwrap();
            client.write_message(nonce + 1, &frame.head, &mut record[18..]).unwrap();
            theirs.write_all(&record).unwrap();
            assert_eq!(server.receive_header(7).unwrap().tag, 5);

            server.send(&frame).unwrap();
            theirs.read_exact(&mut record).unwrap();
            assert_eq!((client.read_message(nonce, &record[..18], &mut text), &text[..2]), (Ok(2), &[7, 0][..]));
            assert_eq!((client.read_message(nonce + 1, &record[18..], &mut text), &text[..]), (Ok(7), &frame.head[..]));
        }
    }
}
