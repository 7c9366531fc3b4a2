//! What `/proc` says of the threads that make requests, and of their ancestors.

use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

/// Further ancestors than this are strangers.
const MAX_ANCESTORS: usize = 64;

/// A thread or a process, apart from all others that ever have its id. One that started later is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// In clock ticks since boot.
    start: u64,
    id: u32,
}

/// The fields of `/proc/ID/stat` that we need.
struct Status {
    task: Task,
    has_ended: bool,
    parent: u32,
    session: u32,
    leads_its_process: bool,
    exit_code: i32,
}

impl Status {
    fn read(id: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The second field is the program's name in brackets, which may hold any byte.
        let after_name = str::from_utf8(bytes.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_ascii_whitespace().collect();
        // As proc_pid_stat(5) numbers them.
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            task: Task { start: field(22)?.parse().ok()?, id },
            has_ended: matches!(field(3)?, "Z" | "X"),
            parent: field(4)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            leads_its_process: field(38)? != "-1",
            exit_code: field(52)?.parse().ok()?,
        })
    }

    fn of_process(self) -> Option<Self> {
        if self.leads_its_process {
            return Some(self);
        }
        let bytes = fs::read(format!("/proc/{}/status", self.task.id)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Self::read(text.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()?)
    }
}

impl Task {
    /// `None` if it is out of this process's sight, as in an outer pid namespace.
    pub fn find(id: u32) -> Option<Self> {
        Some(Status::read(id)?.task)
    }

    /// Not less than any task that has started, and less than those to come. Within a tick, ids give the order.
    pub fn now() -> Option<Self> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the first call fills in the struct that it is given, and the second takes no pointer.
        let rate = unsafe {
            libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time);
            libc::sysconf(libc::_SC_CLK_TCK)
        };
        let ticks = time.tv_sec * rate + time.tv_nsec * rate / 1_000_000_000;
        Some(Self { start: ticks as u64, id: last_id()? })
    }

    pub fn has_ended(self) -> bool {
        Status::read(self.id).is_none_or(|status| status.task != self || status.has_ended)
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
    Status::read(thread).is_some_and(|status| status.exit_code != 0)
}

/// Whether the thread is still there, and is not dying.
pub fn is_well(thread: u32) -> bool {
    Status::read(thread).is_some_and(|status| status.exit_code == 0)
}

pub fn are_one_process(thread: u32, other: u32) -> bool {
    fs::exists(format!("/proc/{thread}/task/{other}")).unwrap_or(false)
}

pub struct Lineage {
    pub thread: Task,
    /// Its process, that one's parent, and so on.
    pub processes: Vec<Task>,
    /// How many of those may have been waiting for it: the ones in its session, and the one that started the session.
    pub kin: usize,
}

impl Lineage {
    pub fn of(thread: Task) -> Option<Self> {
        let own = Status::read(thread.id)?.of_process()?;
        let session = own.session;
        let line: Vec<_> =
            std::iter::successors(Some(own), |child| Status::read(child.parent)).take(MAX_ANCESTORS).collect();
        let kin = line.iter().position(|status| status.session != session).map_or(line.len(), |first| first + 1);
        Some(Self { thread, processes: line.iter().map(|status| status.task).collect(), kin })
    }
}
