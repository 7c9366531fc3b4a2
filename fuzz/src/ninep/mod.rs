//! 9P: any requests to our server, and any replies to our client.
//!
//! A record is a byte of flags, and then a message without its size. If the first has an odd type, all are replies.

mod replies;
mod requests;

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use gpufs_server::ninep::{Origin, Peer, Server};
use gpufs_wire::ninep::{Frame, Header, MAX_MSIZE, Reply, Request};

use crate::mutator::records;
use crate::world::{TIMEOUT, World};
use crate::{Mutator, Target};

pub const TARGET: Target = Target { run, seeds, mutate };

/// The next request does not wait for this one's reply. A reply keeps its own tag, and is the last.
const HASTY: u8 = 1;
/// With these flags, the record brings its own size, and is the last.
const RAW: u8 = 0xff;
const WRITE: u8 = 118;

thread_local!(static WORLD: World = World::interpreting());

fn run(input: &[u8]) {
    let records = Vec::from_iter(records(input).filter(|record| record.len() >= 4));
    records.iter().for_each(|record| check_codec(record[1], &record[4..]));
    if records.first().is_some_and(|first| first[1] % 2 == 1) {
        replies::run(&records);
    } else {
        with_server(|stream| requests::run(stream, &records));
    }
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    [requests::seeds(), replies::seeds()].concat()
}

/// What can be decoded is encoded to the same bytes.
fn check_codec(kind: u8, body: &[u8]) {
    let request = Request::decode(kind, body).map(|request| request.encode(0));
    if let Ok(frame) = request.or_else(|_| Reply::decode(kind, body).map(|reply| reply.encode(0))) {
        assert_eq!(record(&frame)[4..], *body);
    }
}

fn record(frame: &Frame) -> Vec<u8> {
    [&[0], &frame.head[4..], frame.tail].concat()
}

fn message(record: &[u8]) -> Vec<u8> {
    match record {
        [RAW, rest @ ..] => rest.to_vec(),
        _ => [&(record.len() as u32 + 3).to_le_bytes(), &record[1..]].concat(),
    }
}

/// A message from our own code, as a record.
fn receive(mut stream: &UnixStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let size = u32::from_le_bytes(size);
    assert!((Header::LEN as u32..=MAX_MSIZE).contains(&size), "a message of {size} bytes");
    let mut record = vec![0; size as usize - 3];
    stream.read_exact(&mut record[1..]).map(|()| record)
}

fn with_server(work: impl FnOnce(&UnixStream)) {
    WORLD.with(|world| {
        world.visit(|ann| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            let peer = Peer { origin: Origin::Uid(1), number: 1 };
            Server::new(1).start(0, theirs.into(), peer, Box::new(ann.clone())).unwrap();
            ours.set_read_timeout(Some(TIMEOUT)).unwrap();
            work(&ours);
        });
    });
}

fn mutate(input: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    mutator.record(input, |mutator, record, _| {
        let count_at = match record.get(1) {
            Some(&WRITE) => Some(16),
            Some(&Reply::READ) => Some(4),
            _ => None,
        };
        let (how, len) = (mutator.random.u8(..16), record.len());
        match count_at.filter(|at| at + 4 <= len) {
            _ if len < 4 || how == 0 => mutator.bytes(record),
            _ if how == 1 => record[0] ^= HASTY,
            _ if how == 2 && mutator.one_in(4) => *record = [vec![RAW], message(record)].concat(),
            // Fids, tags and modes are small, and come early.
            _ if how < 6 => record[[2, 4, 8, 12][mutator.random.usize(..4)].min(len - 1)] = mutator.random.u8(..8),
            Some(at) if how < 11 => {
                let (mut data, donor) = (record.split_off(at + 4), b"n b s q d stop wait resident autofree name 0 1");
                if record[1] == WRITE {
                    mutator.text(&mut data, donor)
                } else {
                    mutator.bytes(&mut data)
                }
                record.splice(at.., (data.len() as u32).to_le_bytes().into_iter().chain(data));
            }
            _ => mutator.overwrite(&mut record[4..], false),
        }
    })
}
