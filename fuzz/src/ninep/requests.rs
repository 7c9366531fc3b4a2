//! The server's side.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gpufs_wire::ninep::open_mode::{READ, READ_WRITE, TRUNCATE};
use gpufs_wire::ninep::{Dialect, Dir, MAX_MSIZE, NO_FID, NO_TAG, Payload, Reply, Request, ScriptStep};

use super::{HASTY, RAW, message, receive, record};
use crate::mutator::join;
use crate::world::{MOMENT, TIMEOUT, check_text};

pub const POST: u8 = 202;
const CONVERSE: u8 = 204;

/// The server sends only replies that were asked for, and at the end it still answers, or it has hung up.
pub fn run(mut stream: &UnixStream, records: &[&[u8]]) {
    let mut talk = Talk { stream, unanswered: Vec::new() };
    for &record in records {
        if stream.write_all(&message(record)).is_err() {
            return;
        } else if record[0] == RAW {
            _ = stream.shutdown(Shutdown::Write);
            let end = std::iter::repeat_with(|| receive(stream)).find_map(Result::err).unwrap();
            return assert_ne!(end.kind(), ErrorKind::WouldBlock, "the server keeps a connection that has ended");
        }
        talk.unanswered.push(record[1..4].try_into().unwrap());
        if record[0] & HASTY == 0 && record[1] != POST {
            talk.await_reply(&record[2..4], MOMENT);
        }
    }
    let is_free = |tag: &u16| talk.unanswered.iter().all(|asked| asked[1..] != tag.to_le_bytes());
    let last = record(&Request::Flush { old_tag: NO_TAG }.encode((0x7000..).find(is_free).unwrap()));
    talk.unanswered.push(last[1..4].try_into().unwrap());
    _ = stream.write_all(&message(&last));
    assert!(talk.await_reply(&last[2..4], TIMEOUT), "the server has stopped answering");
}

struct Talk<'a> {
    stream: &'a UnixStream,
    /// Each request's type and tag.
    unanswered: Vec<[u8; 3]>,
}

impl Talk<'_> {
    /// False if the time ran out, with the connection still open.
    fn await_reply(&mut self, tag: &[u8], time: Duration) -> bool {
        loop {
            if !is_readable(self.stream, time) {
                return false;
            }
            let Ok(record) = receive(self.stream) else { return true };
            let reply = Reply::decode(record[1], &record[4..]).unwrap();
            if let Reply::Error { message, .. } = reply {
                check_text(message);
            }
            let same_tag = |asked: &[u8; 3]| asked[1..] == record[2..4];
            if matches!(reply, Reply::Error { .. } | Reply::LinuxError { .. }) {
                // With a tag in use twice, there is no telling which request failed. So both stay.
                assert!(self.unanswered.iter().any(same_tag), "nothing asked for {reply:?}");
            } else {
                let is_its = |asked: &[u8; 3]| {
                    same_tag(asked)
                        && (asked[0].wrapping_add(1) == record[1] || (asked[0], record[1]) == (CONVERSE, Reply::READ))
                };
                let index = self.unanswered.iter().position(is_its);
                self.unanswered.remove(index.unwrap_or_else(|| panic!("nothing asked for {reply:?}")));
            }
            if record[2..4] == *tag {
                return true;
            }
        }
    }
}

fn is_readable(stream: &UnixStream, time: Duration) -> bool {
    let mut watched = libc::pollfd { fd: stream.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    loop {
        // SAFETY: it is given one `pollfd`, which outlives the call.
        if let count @ 0.. = unsafe { libc::poll(&mut watched, 1, time.as_millis() as i32) } {
            return count > 0;
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let handshake = join([record(&Request::Handshake { key_id: [1; 16], noise: [2; 48] }.encode(NO_TAG))]);
    [Dialect::Plan9, Dialect::Linux, Dialect::Private].into_iter().flat_map(sessions).chain([handshake]).collect()
}

fn sessions(dialect: Dialect) -> Vec<Vec<u8>> {
    let uid = (dialect == Dialect::Linux).then_some(0);
    let version = |msize| Request::Version { msize, version: dialect.version() };
    let attach = |fid, afid, name| Request::Attach { fid, afid, user: "ann", name, uid };
    let walk = |new_fid, names: &[&'static str]| Request::Walk { fid: 0, new_fid, names: names.into() };
    let open = |fid, mode: u8| match dialect {
        Dialect::Linux => Request::LinuxOpen { fid, flags: u32::from(mode & 3) | u32::from(mode & TRUNCATE) << 5 },
        _ => Request::Open { fid, mode },
    };
    let write = |fid, text: &'static str| Request::Write { fid, offset: 0, data: Payload(text.as_bytes()) };
    let read = |fid, offset| Request::Read { fid, offset, count: 200 };
    let step = |fid, len| ScriptStep { fid, offset: 0, len };
    let dir = Dir::with_length(9);
    let start = [
        version(if uid.is_some() { MAX_MSIZE } else { 8192 }),
        attach(0, NO_FID, ""),
        walk(1, &["ctl"]),
        open(1, READ_WRITE),
        write(1, "autofree\nn b\nn b 64 host\nn q 2"),
    ];
    let rests = [
        vec![walk(2, &["0", "buffer"]), open(2, READ_WRITE | TRUNCATE), write(2, "data"), read(2, 1), read(1, 0)],
        vec![walk(2, &[]), open(2, READ), read(2, 0), Request::ReadDir { fid: 2, offset: 0, count: 100 }, read(2, 0)],
        vec![
            walk(2, &["named", "..", "0", ".", "buffer"]),
            Request::Stat { fid: 2 },
            Request::WriteStat { fid: 2, len: dir.encoded_len(), dir },
            Request::GetAttr { fid: 2, mask: 0x7ff },
            Request::SetAttr { fid: 2, valid: 8, mode: 0, uid: 0, gid: 0, size: 5, times: [0; 4] },
            Request::StatFs { fid: 0 },
            Request::Fsync { fid: 1, data_only: None },
            Request::Remove { fid: 2 },
        ],
        vec![
            walk(2, &["1", "ctl"]),
            open(2, READ_WRITE),
            write(2, "wait 1"),
            Request::Flush { old_tag: 7 },
            write(2, "wait 2"),
            Request::Clunk { fid: 1 },
            version(256),
        ],
        vec![
            Request::Auth { afid: 3, user: "ann", name: "check", uid },
            write(3, "token"),
            attach(4, 3, "check"),
            Request::Clunk { fid: 3 },
            attach(5, NO_FID, "cpu:token"),
        ],
        vec![
            walk(2, &["1", "buffer"]),
            open(2, READ_WRITE),
            Request::Share { fid: 2, purpose: 0 },
            Request::Post { fid: 1, chain: 1, steps: vec![step(2, 2)], data: Payload(b"ab") },
            Request::Converse {
                fid: 1,
                chain: 1,
                count: 99,
                steps: vec![step(2, 1), step(1, 3)],
                data: Payload(b"cn s"),
            },
        ],
    ];
    let tagged = |(request, tag): (&Request, u16)| {
        let mut record = record(&request.encode(tag));
        record[0] = if record.windows(4).any(|word| word == b"wait") { HASTY } else { 0 };
        record
    };
    rests.iter().map(|rest| join(start.iter().chain(rest).zip(0..).map(tagged))).collect()
}
