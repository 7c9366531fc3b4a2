//! The client's side. It connects to a socket in a temporary folder, where the input answers.

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::thread;

use gpufs_library::client::{Address, Cancel, Client, OpenMode, Sharing, Step};

use super::requests::POST;
use super::{HASTY, RAW, message, receive, with_server};
use crate::mutator::join;

/// Whatever the replies are, every call returns.
pub fn run(records: &[&[u8]]) {
    let mut records = records.iter();
    converse(|request| {
        let mut reply = records.next()?.to_vec();
        match reply[0] == RAW || reply[0] & HASTY != 0 {
            true => records = [].iter(),
            false => reply[2..4].copy_from_slice(&request[2..4]),
        }
        Some((reply, records.len() == 0))
    });
}

/// What our server says to the same calls.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut replies = Vec::new();
    with_server(|mut server| {
        converse(|request| {
            server.write_all(&message(request)).unwrap();
            replies.push(receive(server).unwrap());
            Some((replies.last()?.clone(), false))
        });
    });
    vec![join(replies); 4]
}

/// `answer` gives the reply to a request, and whether to hang up after it.
fn converse(mut answer: impl FnMut(&[u8]) -> Option<(Vec<u8>, bool)>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| Client::connect(&Address::Unix(path), "", Some("token".into())).map(|client| call(&client)));
        let (mut stream, _) = listener.accept().unwrap();
        // After a hang-up the client connects again to ask why, and must not wait for an answer.
        drop(listener);
        while let Ok(request) = receive(&stream) {
            if request[1] == POST {
                continue;
            }
            let Some((reply, is_last)) = answer(&request) else { break };
            if stream.write_all(&message(&reply)).is_err() || is_last {
                break;
            }
        }
    });
}

/// Each kind of call, whatever came of those before.
fn call(client: &Client) {
    let (cancel, ctl) = (Cancel::new(), client.ctl("ctl"));
    _ = ctl.as_ref().map(|ctl| ["n b 8 host", "?"].map(|command| ctl.command(command, &cancel)));
    _ = client.list("0");
    _ = client.read("0/marker");
    let Ok(node) = client.walk("0/buffer") else { return };
    _ = (node.stat(), node.truncate(4));
    let Ok(file) = node.open(OpenMode { read: true, write: true, truncate: false }) else { return };
    _ = file.write(0, b"data", &cancel);
    _ = file.read(0, &mut [0; 6], &cancel).inspect(|&count| assert!(count <= 6, "it read {count} of 6 bytes"));
    _ = file.share(Sharing::Map);
    _ = file.post(&[Step { file: &*file, offset: 0, data: b"post" }]);
    _ = ctl.map(|ctl| ctl.command("n s", &cancel));
}
