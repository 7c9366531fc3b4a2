//! A shared server in this process, on which each input is a new user.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use gpufs_check::Check;
use gpufs_cpu::{Backend, Cpu, Options};
use gpufs_engine::Engine;
use gpufs_library::client::Client;
use gpufs_limits::{Limit, Machine, Policy, Settings, Sharing};
use gpufs_server::Embedded;
use gpufs_tree::{Server, User};
use gpufs_wire::{Cancel, Error};
use tempfile::TempDir;

/// For what must happen. It is long enough for a machine that is very busy.
pub const TIMEOUT: Duration = Duration::from_secs(150);
/// For what may go on for ever, such as a wait or a run.
pub const MOMENT: Duration = Duration::from_millis(20);

const LIMITS: &str = "memory=32M objects=12 queues=3 queue_packets=1024 shader=1M log=4K files=24 fids=24 requests=4";
const SECRET: [u8; 256] = [0x5e; 256];

pub struct World {
    server: Arc<Server>,
    /// Another user, `bob`. His buffer 0 is resident as `secret`, for him alone. His buffer 1 is `gift`, for `ann` too.
    bob: Client,
    /// The surface and the marker of `secret`, and then those of `gift`.
    pub addresses: Vec<u64>,
    _cache: Option<TempDir>,
}

impl World {
    /// Its `cpu` interprets, which makes `c` quick.
    pub fn interpreting() -> Self {
        Self::new(Options { backend: Some(Backend::Interpreter), ..Options::default() }, None)
    }

    /// Its `cpu` compiles, and keeps what it has compiled.
    pub fn compiling() -> Self {
        let cache = tempfile::tempdir().unwrap();
        Self::new(Options { cache: Some(cache.path().join("cache")), ..Options::default() }, Some(cache))
    }

    fn new(options: Options, _cache: Option<TempDir>) -> Self {
        let cpu = Cpu::new(Options { threads: Some(NonZeroUsize::MIN), ..options }).unwrap();
        let sharing = Sharing { owner: "owner".into(), settings: limits(), compiler: None, report: Box::new(|_| ()) };
        let policy = Policy::shared(sharing, Machine::measure());
        let server = Server::new(Engine::shared(vec![Arc::new(cpu), Arc::new(Check::default())], policy).unwrap());
        let bob = Client::embedded(server.attach(&User::new("bob"), "").unwrap());
        ask(&bob, "ctl", "n b 256 host\nn b 256 host");
        bob.write("0/buffer", &SECRET).unwrap();
        let replies = ask(&bob, "0/ctl", "name secret\nresident") + " " + &ask(&bob, "1/ctl", "name gift\nresident");
        Self { server: Arc::new(server), bob, addresses: addresses_in(&replies).collect(), _cache }
    }

    /// Lets `ann` do something, and deletes her. Then bob's secret must be as it was, and all that she had must be free.
    pub fn visit(&self, work: impl FnOnce(&Embedded)) {
        let user = User::new("ann");
        let account = self.server.engine.account(&user);
        ask(&self.bob, "1/ctl", "resident ann");
        self.bob.write("1/marker", b"0").unwrap();
        work(&Embedded::new(self.server.clone(), &user));
        assert!(self.server.delete_user(&user));
        assert_eq!(self.bob.read("0/buffer").unwrap(), SECRET);
        assert_eq!(self.bob.read("0/marker").unwrap(), b"0\n");
        let held = || {
            account.collect();
            Limit::ALL.iter().map(|&limit| (limit, account.meter(limit).used())).find(|&(_, used)| used > 0)
        };
        assert!(within(TIMEOUT, || held().is_none()), "a deleted user still holds {:?}", held());
    }
}

pub fn limits() -> Settings {
    let mut settings = Settings::default();
    LIMITS.split(' ').for_each(|word| settings.parse(word).unwrap());
    settings
}

#[track_caller]
pub fn ask(client: &Client, path: &str, commands: &str) -> String {
    client.ctl(path).unwrap().command(commands, &Cancel::new()).unwrap()
}

pub fn addresses_in(replies: &str) -> impl Iterator<Item = u64> {
    replies.split_whitespace().filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
}

/// Whether the condition came to hold in that time.
pub fn within(time: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > time {
            return false;
        }
        thread::sleep(Duration::from_micros(50) + start.elapsed() / 4);
    }
    true
}

/// A token that is cancelled after that time, and no sooner than those that were made before it.
pub fn cancel_after(time: Duration) -> Cancel {
    static ALARMS: LazyLock<mpsc::Sender<(Instant, Cancel)>> = LazyLock::new(|| {
        let (sender, alarms) = mpsc::channel::<(Instant, Cancel)>();
        thread::spawn(move || {
            for (when, cancel) in alarms {
                thread::sleep(when.saturating_duration_since(Instant::now()));
                cancel.cancel();
            }
        });
        sender
    });
    let cancel = Cancel::new();
    ALARMS.send((Instant::now() + time, cancel.clone())).unwrap();
    cancel
}

/// Lines that cannot drive a terminal, and that own up to no bug.
#[track_caller]
pub fn check_text(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    assert!(!text.contains(crate::BUG_WORDS), "{text}");
}

#[track_caller]
pub fn check_error(Error { errno, message }: &Error) {
    check_text(message);
    assert!(*errno > 0 && (1..2100).contains(&message.len()) && !message.contains('\n'), "{errno}: {message:?}");
}
