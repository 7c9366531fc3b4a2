//! Each thread's last reply from each ctl file, and its last error, so that `echo n b >ctl; cat ctl` is right for
//! several scripts at once.
//!
//! The tree remembers one for each user. A reader here gets the one of the nearest process that has one: itself, its
//! parent, and so on. A process also has those of the commands that it has waited for, as in `cat script >ctl`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use gpufs_wire::Result;
use parking_lot::Mutex;

use crate::fuse::process::{Ancestry, Task, are_one_process};

/// Stands for the `error` file. No file has this id.
pub const ERRORS: u64 = 0;
/// So many of the latest replies are always kept.
const KEPT: usize = 512;
/// And so many, of writers that are still there.
const KEPT_WHILE_RUNNING: usize = 4096;

#[derive(Default)]
pub struct Replies {
    state: Mutex<State>,
    writes_begun: AtomicU64,
    writes_ended: AtomicU64,
}

#[derive(Default)]
struct State {
    /// By file and thread.
    replies: HashMap<u64, HashMap<Task, Reply>>,
    /// Saves reading `/proc` for each request.
    ancestries: HashMap<Task, Arc<Ancestry>>,
    serial: u64,
    /// Of replies and ancestries, since the old ones were last forgotten.
    additions: usize,
}

struct Reply {
    text: String,
    writer: Caller,
    time: Task,
    serial: u64,
    was_read: bool,
}

#[derive(Clone)]
pub struct Caller {
    ancestry: Arc<Ancestry>,
    /// It uses a file that another thread opened. Such a program hands requests to any free thread, as Node does.
    is_pooled: bool,
}

/// Counts a write as under way, until it is dropped.
pub struct Writing<'a>(&'a Replies);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.writes_ended.fetch_add(1, SeqCst);
    }
}

impl Replies {
    /// `opener` is the thread that opened the file.
    pub fn caller(&self, thread: u32, opener: Option<u32>) -> Option<Caller> {
        let is_pooled = opener.is_some_and(|opener| opener != thread && are_one_process(opener, thread));
        let thread = Task::find(thread)?;
        let known = self.state.lock().ancestries.get(&thread).cloned();
        let ancestry = known.or_else(|| {
            let ancestry = Arc::new(Ancestry::of(thread)?);
            let mut state = self.state.lock();
            state.make_room();
            state.ancestries.insert(thread, ancestry.clone());
            Some(ancestry)
        })?;
        Some(Caller { ancestry, is_pooled })
    }

    pub fn writing(&self) -> Writing<'_> {
        self.writes_begun.fetch_add(1, SeqCst);
        Writing(self)
    }

    pub fn record(&self, file: u64, mut writer: Caller, text: String) {
        let Some(time) = Task::now() else { return };
        let mut state = self.state.lock();
        state.serial += 1;
        let (serial, thread) = (state.serial, writer.ancestry.thread);
        let replies = state.replies.entry(file).or_default();
        writer.is_pooled |= replies.get(&thread).is_some_and(|earlier| earlier.writer.is_pooled);
        if replies.insert(thread, Reply { text, writer, time, serial, was_read: false }).is_none() {
            state.make_room();
        }
    }

    /// Passes a result on, and keeps its sentence for that thread's `error` if it is a failure.
    pub fn noted<T>(&self, thread: u32, result: Result<T>) -> Result<T> {
        if let Err(error) = &result
            && let Some(caller) = self.caller(thread, None)
        {
            self.record(ERRORS, caller, format!("{error}\n"));
        }
        result
    }

    /// What a reader gets from a file, of which `ask_tree` gives the tree's own text.
    pub fn choose(&self, file: u64, reader: Option<Caller>, ask_tree: impl Fn() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let ended = self.writes_ended.load(SeqCst);
        let latest = ask_tree()?;
        let mut state = self.state.lock();
        let Some((reader, replies)) = reader.zip(state.replies.get_mut(&file)) else { return Ok(latest) };
        let came_another_way =
            self.writes_begun.load(SeqCst) == ended && replies.values().all(|reply| reply.text.as_bytes() != latest);
        let Some(own) = nearest(replies, &reader).and_then(|thread| replies.get_mut(&thread)) else {
            return Ok(latest);
        };
        // A script may have used `gpufs ctl` since it read its own.
        let is_outdated = std::mem::replace(&mut own.was_read, true) && came_another_way;
        Ok(if is_outdated { latest } else { own.text.clone().into() })
    }
}

/// The thread whose reply is the reader's.
fn nearest(replies: &HashMap<Task, Reply>, reader: &Caller) -> Option<Task> {
    let Ancestry { thread, processes, .. } = &*reader.ancestry;
    let is_pooled = |reply: &Reply| reply.writer.is_pooled && reply.writer.ancestry.processes[0] == processes[0];
    // Then its process's other threads are at work of their own.
    let awaits_its_own =
        replies.get(thread).is_some_and(|own| !own.was_read) && !reader.is_pooled && !replies.values().any(is_pooled);
    processes.iter().enumerate().find_map(|(level, process)| {
        // What the process did itself counts from when it was done. What it left to a child counts from the child's
        // start, and only once the child has ended: so a job in the background does not get in between.
        let claim = |reply: &Reply| {
            let writer = &reply.writer.ancestry;
            let child = match writer.processes[..writer.waiters].iter().position(|other| other == process)? {
                0 if level == 0 && awaits_its_own && writer.thread != *thread => Some(writer.thread),
                0 => None,
                generations => Some(writer.processes[generations - 1]),
            };
            Some(((child.unwrap_or(reply.time), child.is_none()), reply.serial, child, writer.thread))
        };
        let mut claims: Vec<_> = replies.values().filter_map(claim).collect();
        claims.sort_unstable();
        claims.into_iter().rev().find(|(_, _, child, _)| child.is_none_or(Task::has_ended)).map(|(.., thread)| thread)
    })
}

impl State {
    /// Counts an addition, and now and then forgets the old.
    fn make_room(&mut self) {
        self.additions += 1;
        if self.additions < 2 * KEPT {
            return;
        }
        let (mut has_ended, mut all) = (HashMap::new(), Vec::new());
        for (&file, replies) in &self.replies {
            all.extend(replies.iter().map(|(&thread, reply)| (reply.serial, file, thread)));
        }
        all.sort_unstable();
        let mut room = KEPT_WHILE_RUNNING;
        for (_, file, thread) in all.into_iter().rev().skip(KEPT) {
            if room > 0 && !*has_ended.entry(thread).or_insert_with(|| thread.has_ended()) {
                room -= 1;
            } else if let Some(replies) = self.replies.get_mut(&file) {
                replies.remove(&thread);
            }
        }
        self.replies.retain(|_, replies| !replies.is_empty());
        (self.ancestries, self.additions) = Default::default();
    }
}
