//! What `/proc` says of the threads that make requests, and of their ancestors.

use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};
use procfs_core::{FromRead, process::Stat};

/// Ancestors beyond these are ignored.
const MAX_ANCESTORS: usize = 64;

/// A thread or a process, apart from all others that ever have its id. One that started later is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// In clock ticks since boot.
    start: u64,
    id: u32,
}

fn stat(id: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{id}/stat")).ok()
}

/// The values of these keys of `/proc/ID/status`, which has the program's name too, and so may hold any byte.
pub fn status<const N: usize>(id: u32, keys: [&str; N], radix: u32) -> [Option<u64>; N] {
    let bytes = fs::read(format!("/proc/{id}/status")).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    keys.map(|key| u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(key))?.trim(), radix).ok())
}

impl Task {
    fn of(stat: &Stat) -> Self {
        Self { start: stat.starttime, id: stat.pid as u32 }
    }

    /// `None` if it is out of this process's sight, as in an outer pid namespace.
    pub fn find(id: u32) -> Option<Self> {
        stat(id).as_ref().map(Self::of)
    }

    /// Not less than any task that has started, and less than those to come. Within a tick, ids give the order.
    pub fn now() -> Option<Self> {
        let time = clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?;
        let rate = sysconf(SysconfVar::CLK_TCK).ok()??;
        let ticks = time.tv_sec() * rate + time.tv_nsec() * rate / 1_000_000_000;
        Some(Self { start: ticks as u64, id: last_id()? })
    }

    pub fn has_ended(self) -> bool {
        stat(self.id).is_none_or(|stat| Self::of(&stat) != self || matches!(stat.state, 'Z' | 'X'))
    }
}

/// The id that was given out last.
fn last_id() -> Option<u32> {
    // Kept open, as every command asks.
    static LOAD: LazyLock<Option<fs::File>> = LazyLock::new(|| fs::File::open("/proc/loadavg").ok());
    let mut line = [0; 128];
    let len = LOAD.as_ref()?.read_at(&mut line, 0).ok()?;
    str::from_utf8(&line[..len]).ok()?.split_ascii_whitespace().nth(4)?.parse().ok()
}

/// Whether the thread is on its way out, after a signal or with a status other than 0.
pub fn is_dying(thread: u32) -> bool {
    stat(thread).and_then(|stat| stat.exit_code).is_some_and(|code| code != 0)
}

/// Whether the thread is still there, and is not dying.
pub fn is_well(thread: u32) -> bool {
    stat(thread).and_then(|stat| stat.exit_code) == Some(0)
}

pub fn are_one_process(thread: u32, other: u32) -> bool {
    fs::exists(format!("/proc/{thread}/task/{other}")).unwrap_or(false)
}

pub struct Ancestry {
    pub thread: Task,
    /// Its process, that one's parent, and so on.
    pub processes: Vec<Task>,
    /// How many of those may have been waiting for it: the ones in its session, and the one that started the session.
    pub waiters: usize,
}

impl Ancestry {
    pub fn of(thread: Task) -> Option<Self> {
        let own = stat(thread.id)?;
        // Only the first thread of a process has an exit signal.
        let process =
            if own.exit_signal == Some(-1) { stat(status(thread.id, ["Tgid:"], 10)[0]? as u32)? } else { own };
        let session = process.session;
        let ancestors = std::iter::successors(Some(process), |child| stat(child.ppid as u32));
        let line = Vec::from_iter(ancestors.take(MAX_ANCESTORS));
        let waiters = line.iter().position(|stat| stat.session != session).map_or(line.len(), |first| first + 1);
        Some(Self { thread, processes: line.iter().map(Task::of).collect(), waiters })
    }
}
