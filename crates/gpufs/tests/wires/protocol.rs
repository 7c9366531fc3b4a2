use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use gpufs_wire::ninep::{Frame, Header, NO_FID, NO_TAG, Payload, Reply, Request, open_mode};

use crate::support::{PATIENCE, Server, await_runs, command, until};

const MSIZE: u32 = 1024;

struct Wire {
    stream: UnixStream,
    body: Vec<u8>,
}

impl Wire {
    fn connect(server: &Server) -> Self {
        let stream = UnixStream::connect(server.socket()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream, body: Vec::new() }
    }

    /// The root is fid 0.
    fn attach(server: &Server, version: &str) -> Self {
        let mut wire = Self::connect(server);
        wire.call(Request::Version { msize: MSIZE, version });
        let root = wire.call(Request::Attach { fid: 0, afid: NO_FID, user: "", name: "/", uid: None });
        assert!(matches!(root, Reply::Attach { .. }));
        wire
    }

    fn send(&mut self, frame: &Frame) {
        self.stream.write_all(&[&frame.head, frame.tail].concat()).unwrap();
    }

    fn receive(&mut self) -> (u16, Reply<'_>) {
        let mut header = [0; Header::LEN];
        self.stream.read_exact(&mut header).unwrap();
        let header = Header::parse(header);
        assert!(header.size <= MSIZE);
        self.body.resize(header.body_len(), 0);
        self.stream.read_exact(&mut self.body).unwrap();
        (header.tag, Reply::decode(header.kind, &self.body).unwrap())
    }

    fn call(&mut self, request: Request) -> Reply<'_> {
        self.send(&request.encode(NO_TAG - 1));
        self.receive().1
    }

    fn open(&mut self, fid: u32, path: &str, mode: u8) {
        self.call(Request::Walk { fid: 0, new_fid: fid, names: path.split_terminator('/').collect() });
        assert!(matches!(self.call(Request::Open { fid, mode }), Reply::Open { .. }));
    }

    fn start_run(&mut self, tag: u16) {
        self.send(&Request::Write { fid: 1, offset: 0, data: Payload(b"r main") }.encode(tag));
    }
}

fn errno(errno: i32) -> Reply<'static> {
    Reply::LinuxError { errno: errno as u32 }
}

#[test]
fn versions_are_negotiated() {
    let server = Server::start();
    let mut wire = Wire::connect(&server);
    assert!(matches!(wire.call(Request::Clunk { fid: 0 }), Reply::Error { .. }));
    for (offer, version) in [("9P2000.u", "9P2000"), ("9P2000.L", "9P2000.L"), ("9P2000x", "unknown"), ("", "unknown")]
    {
        assert_eq!(
            wire.call(Request::Version { msize: MSIZE, version: offer }),
            Reply::Version { msize: MSIZE, version }
        );
    }
    assert!(matches!(wire.call(Request::Version { msize: 8, version: "9P2000" }), Reply::Error { .. }));
}

#[test]
fn fids_follow_the_rules() {
    let server = Server::start();
    let mut wire = Wire::attach(&server, "9P2000.L");
    let walk = |new_fid, names: &[&'static str]| Request::Walk { fid: 0, new_fid, names: names.into() };
    assert_eq!(wire.call(walk(1, &["nosuch"])), errno(libc::ENOENT));
    assert!(matches!(wire.call(walk(1, &["..", "ctl", ".."])), Reply::Walk { qids } if qids.len() == 2));
    assert_eq!(wire.call(Request::Clunk { fid: 1 }), errno(libc::EBADF));
    assert_eq!(wire.call(walk(1, &[".."; 17])), errno(libc::EINVAL));
    assert_eq!(wire.call(Request::Read { fid: 0, offset: 0, count: 100 }), errno(libc::EBADF));

    wire.open(1, "ctl", open_mode::READ);
    assert_eq!(wire.call(walk(1, &[])), errno(libc::EBADF));
    assert_eq!(wire.call(Request::Open { fid: 1, mode: open_mode::WRITE }), errno(libc::EBADF));
    assert_eq!(wire.call(Request::Write { fid: 1, offset: 0, data: Payload(b"n b") }), errno(libc::EBADF));
    assert_eq!(wire.call(Request::Remove { fid: 1 }), errno(libc::EPERM));
    assert_eq!(wire.call(Request::Clunk { fid: 1 }), errno(libc::EBADF));
}

#[test]
fn fids_are_capped() {
    const MAX_FIDS: u32 = 1 << 18;
    let server = Server::start();
    let mut wire = Wire::attach(&server, "9P2000.L");
    let walk = |new_fid| Request::Walk { fid: 0, new_fid, names: Vec::new() };
    let requests: Vec<u8> = (1..MAX_FIDS).flat_map(|fid| walk(fid).encode(0).head).collect();
    let mut replies = vec![0; (MAX_FIDS as usize - 1) * Reply::Walk { qids: Vec::new() }.encode(0).size()];
    std::thread::scope(|scope| {
        scope.spawn(|| (&wire.stream).write_all(&requests).unwrap());
        (&wire.stream).read_exact(&mut replies).unwrap();
    });
    assert_eq!(wire.call(walk(MAX_FIDS)), errno(libc::EMFILE));
    assert_eq!(wire.call(Request::Clunk { fid: MAX_FIDS - 1 }), Reply::Clunk);
    assert!(matches!(wire.call(walk(MAX_FIDS)), Reply::Walk { .. }));
}

#[test]
fn every_flush_is_answered_after_its_request() {
    let server = Server::start();
    let client = server.load_spinner();
    let mut wire = Wire::attach(&server, "9P2000.L");
    wire.open(1, "1/ctl", open_mode::WRITE);
    wire.start_run(1);
    await_runs(&client, 1);
    for (tag, old_tag) in [(2, 1), (3, 1), (4, 2)] {
        wire.send(&Request::Flush { old_tag }.encode(tag));
    }
    assert_eq!(wire.receive(), (1, errno(libc::ECANCELED)));
    for tag in 2..=4 {
        assert_eq!(wire.receive(), (tag, Reply::Flush));
    }
    assert_eq!(wire.call(Request::Flush { old_tag: 77 }), Reply::Flush);
}

#[test]
fn a_new_version_ends_runs_and_fids() {
    let server = Server::start();
    let client = server.load_spinner();
    let mut wire = Wire::attach(&server, "9P2000.L");
    wire.open(1, "1/ctl", open_mode::WRITE);
    wire.start_run(1);
    await_runs(&client, 1);
    wire.start_run(1);
    assert_eq!(wire.receive(), (1, errno(libc::EPROTO)));
    assert_eq!(wire.call(Request::Version { msize: MSIZE, version: "9P2000.L" }), errno(libc::ECANCELED));
    assert!(matches!(wire.receive().1, Reply::Version { .. }));
    assert_eq!(wire.call(Request::Clunk { fid: 0 }), errno(libc::EBADF));
}

#[test]
fn garbage_gets_errors_and_leaves_nothing_behind() {
    let server = Server::start();
    let client = server.client();
    command(&client, "ctl", "n b 4K");
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().count();
    let before = descriptors();
    let mut rng = fastrand::Rng::with_seed(3);
    for round in 0..40 {
        let mut wire = Wire::attach(&server, ["9P2000", "9P2000.L"][round % 2]);
        wire.open(1, "0/buffer", open_mode::READ_WRITE);
        wire.open(2, "", open_mode::READ);
        wire.open(3, "ctl", open_mode::READ_WRITE);
        for tag in 0..100 {
            let mut frame = mutated_request(&mut rng, tag);
            if frame.head[4] == 100 {
                // A new version would end the round's fids.
                frame.head[4] = 0;
            }
            wire.send(&frame);
            let (answered, reply) = wire.receive();
            assert_eq!(answered, tag);
            assert!(reply != errno(libc::EIO) && !format!("{reply:?}").contains("internal error"), "{frame:?}");
        }
        // A size that no message can have ends the connection.
        let size = [0, 6, MSIZE + 1, u32::MAX][round % 4];
        wire.stream.write_all(&[&size.to_le_bytes()[..], &[120, 0, 0]].concat()).unwrap();
        assert_eq!(wire.stream.read(&mut [0]).unwrap(), 0);
    }
    until(|| descriptors() == before);
    assert_eq!(client.read("0/buffer").unwrap().len(), 4096);
}

fn mutated_request(rng: &mut fastrand::Rng, tag: u16) -> Frame<'static> {
    let (fid, count) = (rng.u32(..5), rng.u32(..) >> rng.u32(..32));
    let offset = [0, rng.u64(..5000), u64::MAX - rng.u64(..4)][rng.usize(..3)];
    let requests = [
        Request::Read { fid, offset, count },
        Request::ReadDir { fid, offset, count },
        Request::Write { fid, offset, data: Payload(&[b'?'; 990]) },
        Request::Walk { fid, new_fid: rng.u32(..9), names: vec!["..", "0", "info"] },
        Request::SetAttr { fid, valid: count, mode: 0, uid: 0, gid: 0, size: offset, times: [0; 4] },
        Request::LinuxOpen { fid, flags: count },
        Request::Stat { fid },
    ];
    let mut frame = requests[rng.usize(..requests.len())].encode(tag);
    for _ in 0..rng.usize(..3) {
        // Any byte but those of the size and the tag.
        let at = rng.usize(6..frame.head.len());
        frame.head[if at == 6 { 4 } else { at }] = rng.u8(..);
    }
    frame
}
