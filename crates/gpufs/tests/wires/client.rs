use std::process::Command;
use std::thread;

use gpufs_library::client::{Address, Cancel, Client, Kind, on_demand};

use crate::support::{Server, await_runs, command};

#[test]
fn a_server_is_known_to_be_ready_whatever_it_prints() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let serve = |device: &str| {
        // More than a pipe holds, and all of it what a server says when it is ready.
        let noise = "yes 'gpufs: listening on nothing' | head -n 10000 >&2; exec \"$@\"";
        let mut command = Command::new("sh");
        command.args(["-c", noise, "sh", env!("CARGO_BIN_EXE_gpufs"), "serve", "--device", device, "--listen"]);
        on_demand::spawn_server(command.arg(&socket))
    };
    assert!(serve("abacus").unwrap_err().to_string().starts_with("there is no device \"abacus\""));
    let mut server = serve("check").unwrap();
    let info = Client::connect(&Address::Unix(socket.clone()), "", None).and_then(|client| client.root_info());
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!(info.unwrap().devices, ["check"]);
}

#[test]
fn kinds_errnos_and_sentences_cross_the_wire() {
    let server = Server::start();
    let client = server.client();
    command(&client, "ctl", "n b 4");
    let mut files: Vec<_> =
        client.list("0").unwrap().into_iter().map(|stat| (stat.name, stat.kind, stat.len)).collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    let expected = [
        ("buffer", Kind::Data, 4),
        ("ctl", Kind::Ctl, 0),
        ("image", Kind::Image, 0),
        ("info", Kind::Text, 0),
        ("marker", Kind::Marker, 0),
    ];
    assert_eq!(files, expected.map(|(name, kind, len)| (name.to_owned(), kind, len)));

    assert_eq!(client.write("0/buffer", &[0; 5]).unwrap_err().errno, libc::ENOSPC);
    assert_eq!(client.list("info").unwrap_err().errno, libc::ENOTDIR);
    let ctl = client.ctl("ctl").unwrap();
    let error = ctl.command("frobnicate", &Cancel::new()).unwrap_err();
    assert_eq!((error.errno, error.message.contains("frobnicate")), (libc::EINVAL, true));
    assert_eq!(ctl.command("n s", &Cancel::new()).unwrap(), "1");

    let queue = format!("{}/queue", command(&client, "ctl", "n q"));
    let kinds = ["error", &queue].map(|path| client.walk(path).unwrap().stat().unwrap().kind);
    assert_eq!(kinds, [Kind::Error, Kind::Queue]);
    assert_eq!(client.ctl(&queue).err().unwrap().errno, libc::EINVAL);
}

#[test]
fn threads_that_share_a_connection_get_their_own_data() {
    let server = Server::start();
    let client = &server.client();
    thread::scope(|scope| {
        for seed in 0..8 {
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                let path = format!("{}/buffer", command(client, "ctl", "n b"));
                for len in [0, 1 << 20, 2_500_000].into_iter().chain(1..40) {
                    let mut data = vec![0; len];
                    rng.fill(&mut data);
                    client.write(&path, &data).unwrap();
                    assert!(client.read(&path).unwrap() == data);
                }
            });
        }
    });
}

#[test]
fn cancelling_ends_only_its_own_call() {
    let server = Server::start();
    let client = server.load_spinner();
    let run = |cancel: &Cancel| {
        let (ctl, cancel) = (client.ctl("1/ctl").unwrap(), cancel.clone());
        thread::spawn(move || ctl.command("r main", &cancel).map_err(|error| error.errno))
    };
    let survivor = run(&Cancel::new());
    await_runs(&client, 1);
    // Cancel before, during and after the sending of the request.
    for round in 0..50 {
        let cancel = Cancel::new();
        let cancelled = run(&cancel);
        match round % 3 {
            0 => await_runs(&client, 2),
            1 => thread::yield_now(),
            _ => {}
        }
        cancel.cancel();
        // Only a run that was never sent may be tried again.
        let errno = cancelled.join().unwrap().unwrap_err();
        assert!(errno == libc::ECANCELED || errno == libc::EINTR && round % 3 != 0, "{errno}");
    }
    await_runs(&client, 1);
    client.write("0/buffer", &[1]).unwrap();
    assert_eq!(survivor.join().unwrap(), Ok(String::new()));
}

#[test]
fn calls_fail_when_the_server_dies() {
    let mut server = Server::start();
    let client = server.load_spinner();
    let ctl = client.ctl("1/ctl").unwrap();
    let run = thread::spawn(move || ctl.command("r main", &Cancel::new()));
    await_runs(&client, 1);
    server.process.kill().unwrap();
    assert_eq!(run.join().unwrap().unwrap_err().errno, libc::ECONNRESET);
    assert_eq!(client.read("info").unwrap_err().errno, libc::ECONNRESET);
}
