//! A server's events, one a line on standard error.
//!
//! Clients cause most of them, so their rate is limited, and written by a thread of their own: neither a flood nor a reader
//! that has stopped holds anybody up.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// Of one event and user, in a second.
const MAX_LINES: u32 = 50;
const BACKLOG: usize = 1024;
/// How long the server's end waits for the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// KEY=VALUE pairs
    Text,
    /// One object a line
    Json,
    Off,
}

type Fields<'a> = &'a [(&'a str, &'a str)];

pub struct Log {
    format: LogFormat,
    /// A line, and what to drop once it is written.
    lines: SyncSender<(String, Option<mpsc::Sender<()>>)>,
    rate: Mutex<RateLimit>,
}

struct RateLimit {
    since: Instant,
    used: HashMap<(&'static str, String), u32>,
    dropped: u64,
}

impl Log {
    pub fn start(format: LogFormat) -> io::Result<Arc<Self>> {
        let (lines, backlog) = mpsc::sync_channel::<(String, _)>(BACKLOG);
        // Not `io::stderr`, whose lock a stuck write would hold.
        let mut out = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let write = move || backlog.iter().for_each(|(line, _written)| _ = out.write_all(line.as_bytes()));
        thread::Builder::new().name("log".into()).spawn(write)?;
        let rate = Mutex::new(RateLimit { since: Instant::now(), used: HashMap::new(), dropped: 0 });
        Ok(Arc::new(Self { format, lines, rate }))
    }

    pub fn note(&self, event: &'static str, fields: Fields) {
        self.add("info", event, fields);
    }

    pub fn warn(&self, event: &'static str, fields: Fields) {
        self.add("warn", event, fields);
    }

    /// What scripts wait for. It is written whatever the format, and is plain but for JSON.
    pub fn announce(&self, event: &str, message: &str) {
        let line = match self.format {
            LogFormat::Json => self.line("info", event, &[("message", message)]),
            LogFormat::Text | LogFormat::Off => format!("gpufs: {message}\n"),
        };
        self.write_and_wait(line);
    }

    pub fn finish(&self) {
        self.note("stop", &[]);
        self.write_and_wait(String::new());
    }

    fn write_and_wait(&self, line: String) {
        let (written, wait) = mpsc::channel();
        if self.lines.try_send((line, Some(written))).is_ok() {
            let _ = wait.recv_timeout(FLUSH_TIMEOUT);
        }
    }

    fn add(&self, level: &str, event: &'static str, fields: Fields) {
        if self.format == LogFormat::Off {
            return;
        }
        let mut rate = self.rate.lock();
        if rate.since.elapsed() >= Duration::from_secs(1) {
            (rate.since, rate.used) = (Instant::now(), HashMap::new());
        }
        let user = fields.iter().find(|(key, _)| *key == "user").map_or("", |(_, user)| user);
        let used = rate.used.entry((event, user.into())).or_default();
        *used = used.saturating_add(1);
        let send = |dropped: u64| {
            let dropped = dropped.to_string();
            let fields = [fields, &[("dropped", &*dropped)][..usize::from(dropped != "0")]].concat();
            self.lines.try_send((self.line(level, event, &fields), None)).is_ok()
        };
        rate.dropped = if *used <= MAX_LINES && send(rate.dropped) { 0 } else { rate.dropped + 1 };
    }

    fn line(&self, level: &str, event: &str, fields: Fields) -> String {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let is_bare =
            |value: &str| !value.is_empty() && value.bytes().all(|c| c.is_ascii_graphic() && !b"\"=\\".contains(&c));
        let pair = |&(key, value): &(&str, &str)| match self.format {
            LogFormat::Json => format!("\"{key}\":\"{}\"", escape8259::escape(value)),
            _ if is_bare(value) => format!("{key}={value}"),
            _ => format!("{key}=\"{}\"", escape8259::escape(value)),
        };
        let pairs: Vec<_> =
            [("time", &*time), ("level", level), ("event", event)].iter().chain(fields).map(pair).collect();
        if self.format == LogFormat::Json { format!("{{{}}}\n", pairs.join(",")) } else { pairs.join(" ") + "\n" }
    }
}
