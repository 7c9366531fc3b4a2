//! Descriptors over the unix socket, and waits that cross it.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, thread};

use gpufs_library::client::{Address, Cancel, Client, OpenMode, Shared, Sharing};
use gpufs_shm::{Condition, Marker, Region, WaitError};
use gpufs_wire::ninep::{Dialect, MAX_MSIZE, NO_FID, Qid, Reply, Request, Socket, open_mode};
use nix::fcntl::{FcntlArg, fcntl};

use crate::support::{PATIENCE, Server, command, until};

const BOTH: OpenMode = OpenMode { read: true, write: true, truncate: false };

fn share(client: &Client, path: &str) -> gpufs_library::client::Result<Option<Shared>> {
    client.open(path, BOTH)?.share(Sharing::Map)
}

fn descriptor(client: &Client, path: &str) -> OwnedFd {
    share(client, path).unwrap().unwrap().descriptors.remove(0)
}

fn await_waits(client: &Client, count: usize) {
    until(|| String::from_utf8(client.read("0/info").unwrap()).unwrap().contains(&format!("waiting {count}\n")));
}

/// A descriptor to give away, and a call that returns once every copy of it is closed.
fn tracer() -> (OwnedFd, impl FnOnce()) {
    let (given, mut kept) = UnixStream::pair().unwrap();
    kept.set_read_timeout(Some(PATIENCE)).unwrap();
    (given.into(), move || assert_eq!(kept.read(&mut [0]).expect("a descriptor was left open"), 0))
}

fn copies(descriptor: &OwnedFd, count: usize) -> Vec<OwnedFd> {
    (0..count).map(|_| descriptor.try_clone().unwrap()).collect()
}

/// A client of whatever `serve` does with its connection.
fn client_of(serve: impl FnOnce(UnixStream) + Send + 'static) -> Client {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    thread::spawn(move || serve(listener.accept().unwrap().0));
    Client::connect(&Address::Unix(path), "", None).unwrap()
}

#[test]
fn a_client_maps_the_servers_own_memory() {
    let server = Server::start();
    let client = server.load_spinner();
    command(&client, "ctl", "n b 4 host\nb 2 0 0 0");
    let mut shared = share(&client, "2/buffer").unwrap().unwrap();
    assert_eq!((shared.descriptors.len(), shared.offset, shared.len), (1, 0, 4));
    assert_eq!(fcntl(&shared.descriptors[0], FcntlArg::F_GETFD), Ok(libc::FD_CLOEXEC));
    let region = Region::from_fd(shared.descriptors.remove(0)).unwrap();
    // SAFETY: the region is not empty.
    unsafe { region.as_ptr().write_volatile(7) };
    command(&client, "1/ctl", "r main");
    assert_eq!(client.read("2/buffer").unwrap(), [7, 0, 0, 0]);

    for path in ["0/buffer", "1/shader", "ctl", "bus"] {
        assert!(share(&client, path).unwrap().is_none(), "{path}");
    }
    let file = client.open("2/buffer", BOTH).unwrap();
    command(&client, "ctl", "d 2");
    assert_eq!(file.share(Sharing::Map).unwrap_err().errno, libc::ESTALE);
}

#[test]
fn threads_that_share_a_connection_get_their_own_descriptors_and_the_server_keeps_none() {
    let server = Server::start();
    let client = &server.client();
    let open = || fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().count();
    // This may count a few that starting the worker takes for a moment. A leak would be 120.
    let before = open();
    thread::scope(|scope| {
        for first in [0, 100, 200, 300] {
            scope.spawn(move || {
                for value in first..first + 30 {
                    let id = command(client, "ctl", "n b 64K host");
                    command(client, &format!("{id}/ctl"), "resident");
                    client.write(&format!("{id}/marker"), value.to_string().as_bytes()).unwrap();
                    assert_eq!(
                        Marker::in_region(
                            gpufs_shm::Region::from_fd(descriptor(client, &format!("{id}/marker"))).unwrap().into()
                        )
                        .unwrap()
                        .load(),
                        value
                    );
                    assert_eq!(client.read(&format!("{id}/buffer")).unwrap().len(), 64 << 10);
                    drop(descriptor(client, &format!("{id}/buffer")));
                    command(client, "ctl", &format!("d {id}"));
                }
            });
        }
    });
    until(|| open() <= before);
}

#[test]
fn mapped_and_written_waits_end_on_the_same_marker() {
    let server = Server::start();
    let client = server.client();
    command(&client, "ctl", "n b 4");
    let [waited, set] = [(); 2].map(|()| {
        Marker::in_region(gpufs_shm::Region::from_fd(descriptor(&client, "0/marker")).unwrap().into()).unwrap()
    });
    let mapped = thread::spawn(move || waited.wait(Condition::Ge, 1, None, &Cancel::new()));
    let give_up = Cancel::new();
    let [written, abandoned] = [("wait 2", Cancel::new()), ("wait 3", give_up.clone())].map(|(wait, cancel)| {
        let ctl = client.ctl("0/ctl").unwrap();
        thread::spawn(move || ctl.command(wait, &cancel))
    });
    await_waits(&client, 2);
    give_up.cancel();
    assert!(abandoned.join().unwrap().is_err());
    await_waits(&client, 1);
    assert!(!mapped.is_finished());

    client.write("0/marker", b"1").unwrap();
    assert_eq!(mapped.join().unwrap(), Ok(1));
    assert!(!written.is_finished());
    set.store(2);
    assert_eq!(written.join().unwrap(), Ok(String::new()));
}

#[test]
fn a_mapped_wait_ends_when_the_owner_or_the_server_goes() {
    let mut server = Server::start();
    let (owner, client) = (server.client(), server.client());
    let ctl = owner.ctl("ctl").unwrap();
    ctl.command("n b 4\nautofree\nn b 4", &Cancel::new()).unwrap();
    let [lasting, owned] = ["0/marker", "1/marker"].map(|path| {
        let (marker, lost) = (
            Marker::in_region(gpufs_shm::Region::from_fd(descriptor(&client, path)).unwrap().into()).unwrap(),
            client.root().lost().unwrap(),
        );
        thread::spawn(move || marker.wait(Condition::Ge, 1, None, &lost))
    });
    let owners_link = owner.root().lost().unwrap();
    drop((ctl, owner));
    assert!(matches!(owned.join().unwrap(), Err(WaitError::Closed(why)) if why.contains("deleted")));
    until(|| owners_link.is_cancelled());

    assert!(client.read("info").is_ok() && !lasting.is_finished());
    server.process.kill().unwrap();
    assert_eq!(lasting.join().unwrap(), Err(WaitError::Interrupted));
}

#[test]
fn the_server_closes_what_it_is_sent_and_shares_only_in_its_own_dialect() {
    let server = Server::start();
    command(&server.client(), "ctl", "n b 4 host");
    for (dialect, expected) in [(Dialect::Plan9, 0), (Dialect::Linux, 0), (Dialect::Private, 1)] {
        let socket = Socket::from(UnixStream::connect(server.socket()).unwrap());
        let (unasked, await_close) = tracer();
        let requests = [
            Request::Version { msize: 8192, version: dialect.version() },
            Request::Attach { fid: 0, afid: NO_FID, user: "", name: "", uid: None },
            Request::Walk { fid: 0, new_fid: 1, names: vec!["0", "buffer"] },
            Request::Share { fid: 1, purpose: 0 },
            Request::Open { fid: 1, mode: open_mode::READ_WRITE },
            Request::Share { fid: 1, purpose: 99 },
            Request::Share { fid: 1, purpose: 0 },
        ];
        let counts = requests.map(|request| {
            socket.send_with(&request.encode(1), &copies(&unasked, 3), &mut |_| Ok(())).unwrap();
            let (header, descriptors) = socket.receive_header_with(8192, &mut |_| Ok(())).unwrap();
            socket.receive(&mut vec![0; header.body_len()]).unwrap();
            descriptors.len()
        });
        assert_eq!(counts, [0, 0, 0, 0, 0, 0, expected]);
        drop(unasked);
        await_close();
    }
}

#[test]
fn a_client_closes_what_a_confused_server_sends() {
    let (unasked, await_close) = tracer();
    let client = client_of(move |stream| {
        let socket = Socket::from(stream);
        loop {
            let header = socket.receive_header(MAX_MSIZE).unwrap();
            let mut body = vec![0; header.body_len()];
            socket.receive(&mut body).unwrap();
            let reply = match Request::decode(header.kind, &body).unwrap() {
                Request::Version { msize, version } => Reply::Version { msize, version },
                Request::Share { .. } => Reply::Share { count: 1, offset: 0, len: 4, allocation_bytes: 0 },
                _ => Reply::Attach { qid: Qid::default() },
            };
            // More than the client has room for.
            socket.send_with(&reply.encode(header.tag), &copies(&unasked, 20), &mut |_| Ok(())).unwrap();
            if matches!(reply, Reply::Share { .. }) {
                return;
            }
        }
    });
    assert_eq!(share(&client, "").unwrap_err().errno, libc::EPROTO);
    await_close();
}

#[test]
fn a_relay_that_drops_descriptors_leaves_reads_and_writes() {
    let server = Server::start();
    let far = UnixStream::connect(server.socket()).unwrap();
    let client = client_of(move |near| {
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &near, &mut &far));
            let _ = io::copy(&mut &far, &mut &near);
        });
    });
    command(&client, "ctl", "n b 4 host");
    assert!(share(&client, "0/buffer").unwrap().is_none());
    assert_eq!(client.read("0/buffer").unwrap(), [0; 4]);
}
