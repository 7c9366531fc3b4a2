//! Channels, as a client other than our driver might use them.

use gpufs_shm::aql::{Operation, Packet};
use gpufs_wire::channel::{ADDRESS_STEP, Changes, Event, READ_BYTES, Recipe, Request, WINDOW_BYTES, decode, encode};
use gpufs_wire::number::unsigned;

use crate::support::{COUNT, Open, Shell, fails_with};

struct Channel {
    shell: Shell,
    id: String,
    file: Open,
    start: u64,
    turn: u64,
}

fn encoded(requests: &[Request]) -> Vec<u8> {
    let mut bytes = Vec::new();
    requests.iter().for_each(|request| encode(request, &mut bytes));
    bytes
}

fn allocate(address: u64, len: u64) -> Request<'static> {
    Request::Allocate { address, len, is_host: true, answer: false }
}

fn compile(kernel: u64, answer: bool) -> Request<'static> {
    let (constants, subgroup_size, allowed, is_robust, limits) = Default::default();
    let recipe = Recipe { name: "counter", entry: "main", constants, subgroup_size, allowed, is_robust, limits };
    Request::Compile { kernel, recipe, answer }
}

fn dispatch(kernel: u64, groups: u32) -> [u8; 64] {
    Packet::new(Operation::dispatch(kernel, 0, [1; 3], [groups, 1, 1])).encode()
}

impl Channel {
    fn new(shell: &Shell) -> Self {
        let id = shell.ask("ctl", "n c 1G").unwrap().trim().to_owned();
        let start = unsigned(shell.value(&format!("{id}/info"), "addresses").split(' ').next().unwrap()).unwrap();
        Self { shell: shell.clone(), file: shell.hold(&format!("{id}/channel")), id, start, turn: 0 }
    }

    /// Sends the bytes and a report. Gives the events before the first report's end.
    fn run(&mut self, requests: &[u8]) -> gpufs_wire::Result<Vec<String>> {
        self.file.write(0, &[requests, &encoded(&[Request::Report])].concat())?;
        let mut seen = Vec::new();
        loop {
            let events = self.file.read(self.turn, READ_BYTES)?;
            let mut rest = &events[..];
            self.turn += 1;
            while !rest.is_empty() {
                match decode(&mut rest).unwrap() {
                    Event::Reached => return Ok(seen),
                    Event::Changes(it) => seen.push(format!("{} {:?} {:?}", it.address - self.start, it.data, it.mask)),
                    other => seen.push(format!("{other:?}")),
                }
            }
        }
    }

    /// Counts 3 workgroups in a word that starts at 256, at the channel's first address.
    fn counting(&self) -> Vec<u8> {
        let address = self.start;
        encoded(&[
            allocate(address, 64),
            Request::Module { kernel: 1, bytes: &COUNT[..40] },
            Request::Module { kernel: 1, bytes: &COUNT[40..] },
            compile(1, false),
            Request::Write { after: 0, changes: Changes { address, data: &[9, 1], mask: &[0b10] } },
            Request::Track { address },
            Request::Packet { packet: &dispatch(1, 3), data: &(64 << 64 | u128::from(address)).to_le_bytes() },
            Request::Fetch { address, len: 64, only_changes: true },
            Request::Fetch { address, len: 2, only_changes: false },
        ])
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.shell.ok("ctl", &format!("d {}", self.id));
    }
}

fn holdings(shell: &Shell) -> [u64; 3] {
    ["buffers", "shaders", "queues"].map(|key| shell.number("info", key))
}

#[test]
fn a_channel_makes_and_runs_what_its_client_names_and_frees_it_all() {
    let shell = Shell::new();
    let mut channel = Channel::new(&shell);
    assert_eq!(channel.run(&channel.counting()).unwrap(), ["0 [3] [1]", "0 [3, 1] []"]);
    assert_eq!((holdings(&shell), shell.number("0/info", "completed")), ([1, 1, 1], 1));
    shell.ok("ctl", "stop 0");
    assert_eq!((holdings(&shell), shell.value("0/info", "state")), ([0, 0, 1], "stopped".into()));
    fails_with(channel.file.read(channel.turn, READ_BYTES), libc::EIO, "stopped: by a 'stop' command");
}

#[test]
fn channels_have_addresses_of_their_own_until_they_go() {
    let shell = Shell::new();
    let (first, mut second) = (Channel::new(&shell), Channel::new(&shell));
    assert!(second.start > first.start + (1 << 30));
    fails_with(second.run(&encoded(&[allocate(first.start, 4)])), libc::EIO, "has no room for 4 bytes");
    fails_with(shell.ask("ctl", "n c 0xffffffffffffffff"), libc::ENOMEM, "no room for a channel");
    let start = first.start;
    drop(first);
    assert_eq!(Channel::new(&shell).start, start);
}

#[test]
fn a_channel_is_charged_for_what_it_holds() {
    let shell = Shell::new();
    let used = || {
        let stats = shell.cat("stats");
        let line = stats.lines().find(|line| line.starts_with("gpufs_memory_bytes{")).unwrap();
        line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()
    };
    let (before, mut channel) = (used(), Channel::new(&shell));
    channel.run(&encoded(&[allocate(channel.start, 100 << 20)])).unwrap();
    assert!(used() - before >= 200 << 20);
    drop(channel);
    assert_eq!(used(), before);
}

#[test]
fn a_refusal_that_is_answered_stops_nothing() {
    let mut channel = Channel::new(&Shell::new());
    let too_much = Request::Allocate { address: channel.start, len: 2 << 30, is_host: false, answer: true };
    let seen = channel.run(&encoded(&[too_much, Request::Module { kernel: 2, bytes: b"text" }, compile(2, true)]));
    assert!(seen.as_ref().unwrap().iter().map(|it| it.starts_with("Answer(Some((22, ")).eq([true; 2]), "{seen:?}");
    assert_eq!(channel.run(&channel.counting()).unwrap().len(), 2);
}

#[test]
fn a_bad_request_stops_its_channel_and_names_the_cause() {
    let shell = Shell::new();
    let at = Channel::new(&shell).start;
    let (nothing, signal) = (dispatch(5, 1), Packet::new(Operation::WriteMarker { marker: at, value: 1 }).encode());
    let copy = Packet::new(Operation::Copy { destination: at, source: 0, size: 8 }).encode();
    let stray = Changes { address: at + 3, data: b"ab", mask: &[] };
    let packet = |packet| Request::Packet { packet, data: b"four" };
    let cases: [(&[Request], &str); 10] = [
        (&[allocate(at + 8, 4)], "has no room"),
        (&[allocate(at, ADDRESS_STEP), allocate(at + ADDRESS_STEP, 4)], "has no room"),
        (&[Request::Free { address: at }], "nothing that this user may reach"),
        (&[allocate(at, 4), Request::Write { after: u64::MAX, changes: stray }], "nothing that this user may reach"),
        (&[allocate(at, 4), Request::Fetch { address: at, len: u64::MAX, only_changes: true }], "nothing that"),
        (&[packet(&nothing)], "0x5 is not a handle"),
        (&[Request::Module { kernel: 5, bytes: b"text" }, compile(5, false), packet(&nothing)], "pipeline of counter"),
        (&[packet(&signal)], "takes only dispatches"),
        (&[packet(&signal[..60])], "takes only dispatches"),
        (&[allocate(at, 8), packet(&copy)], "too many bytes in a copy"),
    ];
    for (requests, words) in cases {
        fails_with(Channel::new(&shell).run(&encoded(requests)), libc::EIO, words);
    }
    fails_with(Channel::new(&shell).run(&[200]), libc::EIO, "malformed");
    fails_with(Channel::new(&shell).run(&vec![0; 2 * WINDOW_BYTES]), libc::EFBIG, "a channel's backlog");
    fails_with(Channel::new(&shell).file.read(0, 4096), libc::EINVAL, "has room for");
    assert_eq!(holdings(&shell), [0; 3]);
}

#[test]
fn damaged_requests_end_in_an_answer_or_a_refusal() {
    let (shell, mut random, mut refusals) = (Shell::new(), fastrand::Rng::with_seed(19), 0);
    for _ in 0..60 {
        let mut channel = Channel::new(&shell);
        let mut requests = channel.counting();
        // The module is the fuzzers' business.
        let index = (random.usize(..requests.len() - COUNT.len() - 20) + COUNT.len() + 30) % requests.len();
        requests[index] ^= 1 << random.u8(..7);
        // The report goes in a write of its own, where no damaged length can swallow it.
        channel.file.write(0, &requests).unwrap();
        if let Err(refusal) = channel.run(&[]) {
            assert!(!refusal.message.contains("a bug in gpufs"));
            refusals += 1;
        }
    }
    assert!((10..60).contains(&refusals) && holdings(&shell) == [0; 3], "{refusals}");
}
