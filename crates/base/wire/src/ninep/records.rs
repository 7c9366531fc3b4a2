//! The bytes of an encrypted link. A record is two of Noise's transport messages: a length, and then that many bytes
//! of one 9P message. As the length has a tag of its own, a changed one is noticed at once, and is never waited for.
//!
//! snow cannot hand its transport's state to another process, nor work in place, so this calls its cipher directly.

use std::io::{self, ErrorKind};
use std::ops::Range;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

use crate::ninep::Frame;

const TAG: usize = 16;
/// A record's first part.
const LENGTH: usize = size_of::<u16>() + TAG;
/// Noise's messages have at most 65,535 bytes.
const MAX_TEXT: usize = u16::MAX as usize - TAG;
/// What one system call moves of a long message. It stays in a core's cache, and the peer decrypts it while the next
/// is encrypted.
const BATCH: usize = 4 * (LENGTH + MAX_TEXT + TAG);
/// The room for receiving, until a longer message comes.
const FIRST_ROOM: usize = 4096;
/// Messages under one key. That is at most 32 GiB, well within what AES-GCM is good for.
pub(super) const REKEY_INTERVAL: u64 = 1 << 20;

/// The key and the next nonce for sending, and those for receiving. Whoever passes them on must use them no more.
pub type CipherStates = [([u8; 32], u64); 2];

/// Noise's `CipherState`, for AES-GCM.
struct Cipher {
    bytes: [u8; 32],
    key: LessSafeKey,
    nonce: u64,
}

fn encoded(nonce: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&nonce.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

impl Cipher {
    fn new((bytes, nonce): ([u8; 32], u64)) -> Self {
        Self { bytes, key: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).expect("it has 32 bytes")), nonce }
    }

    fn encrypt(&self, nonce: u64, text: &mut [u8]) -> ring::aead::Tag {
        self.key.seal_in_place_separate_tag(encoded(nonce), Aad::empty(), text).expect("it is far under 64 GiB")
    }

    fn advance(&mut self) {
        self.nonce += 1;
        if self.nonce.is_multiple_of(REKEY_INTERVAL) {
            // Noise's `REKEY`.
            let mut next = [0; 32];
            _ = self.encrypt(u64::MAX, &mut next);
            *self = Self::new((next, self.nonce));
        }
    }

    /// Appends a message that holds both parts.
    fn seal(&mut self, parts: [&[u8]; 2], out: &mut Vec<u8>) {
        let start = out.len();
        parts.iter().for_each(|part| out.extend_from_slice(part));
        let tag = self.encrypt(self.nonce, &mut out[start..]);
        out.extend_from_slice(tag.as_ref());
        self.advance();
    }

    /// Leaves the text at the message's start.
    fn open(&mut self, message: &mut [u8]) -> Result<(), Fault> {
        self.key.open_in_place(encoded(self.nonce), Aad::empty(), message).map_err(|_| Fault::Received)?;
        self.advance();
        Ok(())
    }
}

/// Why an encrypted link is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    #[error("encrypted data was changed on its way here")]
    Received,
    #[error("encrypted data was changed on its way to the other end")]
    Reported,
    #[error("an encrypted record holds parts of two messages")]
    Overlong,
    #[error("a child of fork cannot use its parent's encrypted link")]
    Forked,
    #[error("an encrypted record did not arrive")]
    Missing,
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::new(ErrorKind::InvalidData, fault)
    }
}

pub(super) struct Sender {
    cipher: Cipher,
    batch: Vec<u8>,
    /// A copy in a child would use the same nonces again.
    process: u32,
}

impl Sender {
    pub fn new(state: ([u8; 32], u64)) -> Self {
        Self { cipher: Cipher::new(state), batch: Vec::new(), process: std::process::id() }
    }

    pub fn state(&self) -> ([u8; 32], u64) {
        (self.cipher.bytes, self.cipher.nonce)
    }

    /// An empty frame makes an empty record, which tells the peer that a record of theirs was changed.
    pub fn send(&mut self, frame: &Frame, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.process != std::process::id() {
            return Err(Fault::Forked.into());
        }
        let (mut head, mut tail) = (&frame.head[..], frame.tail);
        self.batch.clear();
        loop {
            let len = MAX_TEXT.min(head.len() + tail.len());
            let (of_head, of_tail);
            (of_head, head) = head.split_at(len.min(head.len()));
            (of_tail, tail) = tail.split_at(len - of_head.len());
            self.batch.reserve_exact(LENGTH + len + TAG);
            self.cipher.seal([&(len as u16).to_le_bytes(), &[]], &mut self.batch);
            self.cipher.seal([of_head, of_tail], &mut self.batch);
            match head.len() + tail.len() {
                0 => return write(&self.batch),
                // A short end is not worth a call of its own.
                FIRST_ROOM.. if self.batch.len() >= BATCH => write(&self.batch).map(|()| self.batch.clear())?,
                _ => {}
            }
        }
    }
}

/// It puts at least one byte into the slice, and says how many.
type Read<'a> = &'a mut dyn FnMut(&mut [u8]) -> io::Result<usize>;

pub(super) struct Receiver {
    cipher: Cipher,
    room: Vec<u8>,
    /// The part of `room` that is decrypted and has not been taken.
    text: Range<usize>,
    /// The part after that, which is still encrypted.
    sealed: Range<usize>,
    /// If not, it reads nothing past the record that holds the last byte that was asked for.
    reads_ahead: bool,
    pub fault: Option<Fault>,
}

impl Receiver {
    pub fn new(state: ([u8; 32], u64), reads_ahead: bool) -> Self {
        Self { cipher: Cipher::new(state), room: Vec::new(), text: 0..0, sealed: 0..0, reads_ahead, fault: None }
    }

    pub fn state(&self) -> ([u8; 32], u64) {
        (self.cipher.bytes, self.cipher.nonce)
    }

    /// For when so many bytes of the message are left.
    pub fn check_rest(&mut self, len: usize) -> io::Result<()> {
        if self.text.len() > len { Err((*self.fault.insert(Fault::Overlong)).into()) } else { Ok(()) }
    }

    /// Fills `into`, with bytes whose tags have been checked.
    pub fn receive(&mut self, mut into: &mut [u8], read: Read) -> io::Result<()> {
        self.fault.map_or(Ok(()), Err)?;
        loop {
            let (part, rest) = into.split_at_mut(self.text.len().min(into.len()));
            part.copy_from_slice(&self.room[self.text.start..][..part.len()]);
            (self.text.start, into) = (self.text.start + part.len(), rest);
            if into.is_empty() {
                return Ok(());
            }
            // Half a record may have been taken, so nothing can follow a failure.
            self.next_record(into.len(), read).inspect_err(|_| _ = self.fault.get_or_insert(Fault::Missing))?;
        }
    }

    /// The records to come hold at least `wanted` bytes of text.
    fn next_record(&mut self, wanted: usize, read: Read) -> io::Result<()> {
        let certain = |text: usize| text + text.div_ceil(MAX_TEXT) * (LENGTH + TAG);
        let at = self.next_message(LENGTH, certain(wanted), read)?;
        let len = usize::from(u16::from_le_bytes([self.room[at], self.room[at + 1]]));
        if len == 0 {
            return Err((*self.fault.insert(Fault::Reported)).into());
        }
        let at = self.next_message(len + TAG, len + TAG + certain(wanted.saturating_sub(len)), read)?;
        self.text = at..at + len;
        Ok(())
    }

    /// Decrypts the next `len` bytes, and says where they are. At least `certain` are on their way, with those.
    fn next_message(&mut self, len: usize, certain: usize, read: Read) -> io::Result<usize> {
        if self.sealed.len() < len {
            let size = certain.clamp(FIRST_ROOM, BATCH);
            if self.sealed.is_empty() || self.sealed.start + len > self.room.len() {
                self.room.copy_within(self.sealed.clone(), 0);
                (self.text, self.sealed) = (0..0, 0..self.sealed.len());
            }
            self.room.resize(self.room.len().max(size), 0);
            let end = if self.reads_ahead { self.room.len() } else { self.room.len().min(self.sealed.start + certain) };
            while self.sealed.len() < len {
                self.sealed.end += read(&mut self.room[self.sealed.end..end])?;
            }
        }
        let at = self.sealed.start;
        self.sealed.start += len;
        self.cipher.open(&mut self.room[at..at + len]).inspect_err(|&fault| self.fault = Some(fault))?;
        Ok(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATE: ([u8; 32], u64) = ([9; 32], 0);

    /// Also gives the number of writes.
    fn sealed(sender: &mut Sender, text: &[u8]) -> (Vec<u8>, usize) {
        let ((head, tail), mut writes) = (text.split_at(text.len().min(11)), Vec::new());
        let write = |bytes: &[u8]| {
            writes.push(bytes.to_vec());
            Ok(())
        };
        sender.send(&Frame { head: head.into(), tail }, write).unwrap();
        (writes.concat(), writes.len())
    }

    fn receive(receiver: &mut Receiver, link: &mut &[u8], len: usize, most: usize) -> io::Result<Vec<u8>> {
        let mut text = vec![0; len];
        let mut read = |into: &mut [u8]| {
            let len = into.len().min(most);
            Some(io::Read::read(link, &mut into[..len])?)
                .filter(|&count| count > 0)
                .ok_or(ErrorKind::UnexpectedEof.into())
        };
        receiver.receive(&mut text, &mut read).map(|()| text)
    }

    #[test]
    fn messages_arrive_however_they_are_cut_and_a_server_reads_none_ahead() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noise = vec![0; 1 << 20];
        rng.fill(&mut noise);
        let edges = [7, 8, FIRST_ROOM, MAX_TEXT - 1, MAX_TEXT, MAX_TEXT + 1, 4 * MAX_TEXT, 4 * MAX_TEXT + 1, 1 << 20];
        for reads_ahead in [false, true].repeat(6) {
            let (mut sender, mut receiver) = (Sender::new(STATE), Receiver::new(STATE, reads_ahead));
            let mut lens = Vec::from_iter(edges.into_iter().chain((0..20).map(|_| rng.usize(7..9000))));
            rng.shuffle(&mut lens);
            let messages = Vec::from_iter(lens.iter().map(|&len| sealed(&mut sender, &noise[..len])));
            let stream = messages.iter().map(|(bytes, _)| &bytes[..]).collect::<Vec<_>>().concat();
            let (mut link, mut left) = (&stream[..], stream.len());
            for (&len, (bytes, writes)) in lens.iter().zip(&messages) {
                assert_eq!(*writes, if len == 1 << 20 { 4 } else { 1 });
                let most = [17, 5000, 100_000, usize::MAX][rng.usize(..4)].max(len / 100);
                let text = [7, len - 7].map(|len| receive(&mut receiver, &mut link, len, most).unwrap()).concat();
                assert!(text == noise[..len]);
                left -= bytes.len();
                assert!(reads_ahead || link.len() == left);
            }
        }
    }

    #[test]
    fn any_change_is_noticed_without_waiting_and_for_good() {
        let mut sender = Sender::new(STATE);
        let [first, second] = [b"the first", b"and next."].map(|text| sealed(&mut sender, text).0);
        let fault_of = |stream: &[u8]| {
            let (mut receiver, mut link) = (Receiver::new(STATE, true), stream);
            receive(&mut receiver, &mut link, 18, usize::MAX).unwrap_err();
            receive(&mut receiver, &mut link, 1, usize::MAX).unwrap_err();
            receiver.fault
        };
        let whole = [&first[..], &second].concat();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1 << (at % 8);
            assert_eq!(fault_of(&changed), Some(Fault::Received));
            assert_eq!(fault_of(&whole[..at]), Some(Fault::Missing));
        }
        for records in [[&first, &first], [&second, &first]] {
            assert_eq!(fault_of(&records.map(|record| &record[..]).concat()), Some(Fault::Received));
        }
        assert_eq!(fault_of(&sealed(&mut Sender::new(STATE), b"").0), Some(Fault::Reported));
    }

    #[test]
    fn a_copy_in_another_process_sends_nothing() {
        let mut sender = Sender { process: std::process::id() + 1, ..Sender::new(STATE) };
        assert!(sender.send(&Frame::default(), |_| panic!("it was sent")).unwrap_err().to_string().contains("fork"));
    }
}
