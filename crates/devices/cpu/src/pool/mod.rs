//! One user's threads.
//!
//! The thread that runs a task always works on it, and borrows workers for as long as it lasts. So a task that never
//! ends holds only its own workers: the next gets new ones, and the operating system shares the processors out.
//!
//! A task that is expected to be short borrows few workers or none. In case that was wrong, a watcher looks in every
//! tick while the pool is in use, and sends workers to a task that is still going. It also ends the idle threads.

mod worker;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use worker::Worker;
pub use worker::spin_then_park;

use crate::workspace::Workspace;

const TICK: Duration = Duration::from_millis(1);
/// How long the watcher goes on ticking after a task, so that a stream of small ones need not wake it.
const ALERT_FOR: Duration = Duration::from_millis(50);
const RETIRE_AFTER: Duration = Duration::from_secs(10);
/// How many tasks at once can have all the workers that they want.
const FULL_TEAMS: usize = 4;

pub trait Task: Send + Sync {
    /// Does parts of the task until none is left to start. It may be called late, when all is done.
    ///
    /// `rank` is 0 for the thread that runs it. A worker tends to have the same one from task to task.
    fn work(&self, workspace: &mut Workspace, rank: usize);

    fn has_parts_left(&self) -> bool;

    /// Returns when no other thread is in the middle of a part. Called by the thread that runs the task, after `work`.
    fn finish(&self);
}

/// How many workers a task wants, besides the thread that runs it.
#[derive(Clone, Copy)]
pub struct Helpers {
    pub at_once: usize,
    /// If it turns out to be long.
    pub at_most: usize,
}

pub struct Pool {
    shared: Arc<Shared>,
    pub threads: usize,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    watcher: Condvar,
}

#[derive(Default)]
struct State {
    teams: Vec<Team>,
    /// The last is the one most lately used.
    idle: Vec<Worker>,
    max_workers: usize,
    /// For the threads that run tasks.
    workspaces: Vec<Workspace>,
    last_used: Option<Instant>,
    watcher: Watcher,
    closed: bool,
}

#[derive(Default, PartialEq)]
enum Watcher {
    #[default]
    Absent,
    Ticking,
    Asleep,
}

struct Team {
    task: Arc<dyn Task>,
    workers: Vec<Worker>,
    at_most: usize,
    started: Instant,
}

impl Team {
    fn is_short(&self) -> bool {
        self.workers.len() < self.at_most && self.task.has_parts_left()
    }
}

impl Pool {
    /// Starts no thread yet. `threads` counts the one that runs a task.
    pub fn new(threads: usize) -> Pool {
        let shared = Arc::new(Shared::default());
        shared.state.lock().max_workers = (threads - 1).saturating_mul(FULL_TEAMS);
        Pool { shared, threads }
    }

    /// Returns when the task is done.
    pub fn run(&self, task: Arc<dyn Task>, helpers: Helpers) {
        let mut workspace = self.begin(&task, helpers);
        task.work(&mut workspace, 0);
        task.finish();
        self.shared.state.lock().end(&task, workspace);
    }

    /// Lends a workspace to work that no other thread could help with.
    pub fn run_alone<T>(&self, work: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace = self.shared.state.lock().workspaces.pop().unwrap_or_default();
        let result = work(&mut workspace);
        self.shared.state.lock().keep(workspace);
        result
    }

    fn begin(&self, task: &Arc<dyn Task>, helpers: Helpers) -> Workspace {
        let mut state = self.shared.state.lock();
        if helpers.at_most > 0 {
            let (started, team) = (Instant::now(), state.teams.len());
            state.teams.push(Team { task: task.clone(), workers: Vec::new(), at_most: helpers.at_most, started });
            state.last_used = Some(started);
            state.staff(team, helpers.at_once);
            match state.watcher {
                Watcher::Absent => state.watcher = self.start_watcher(),
                Watcher::Asleep if state.teams[team].is_short() => drop(self.shared.watcher.notify_one()),
                _ => {}
            }
        }
        state.workspaces.pop().unwrap_or_default()
    }

    /// If the system has no thread to spare, tasks still get done, and the next one tries again.
    fn start_watcher(&self) -> Watcher {
        let shared = self.shared.clone();
        let builder = thread::Builder::new().name("gpufs-watcher".into());
        let thread = gpufs_shm::without_signals(|| builder.spawn(move || shared.watch()));
        if thread.is_ok() { Watcher::Ticking } else { Watcher::Absent }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.shared.watcher.notify_one();
    }
}

impl State {
    /// Brings a team up to that many workers, as far as there are any.
    fn staff(&mut self, team: usize, wanted: usize) {
        let elsewhere: usize = self.teams.iter().map(|team| team.workers.len()).sum();
        let Team { task, workers, .. } = &mut self.teams[team];
        let wanted = wanted.min(workers.len() + (self.max_workers - elsewhere));
        while workers.len() < wanted && task.has_parts_left() {
            let Some(worker) = self.idle.pop().or_else(Worker::start) else { break };
            worker.offer(task.clone(), workers.len() + 1);
            workers.push(worker);
        }
    }

    fn end(&mut self, task: &Arc<dyn Task>, workspace: Workspace) {
        if let Some(team) = self.teams.iter().position(|team| Arc::ptr_eq(&team.task, task)) {
            self.idle.extend(self.teams.swap_remove(team).workers.into_iter().rev());
            self.last_used = Some(Instant::now());
        }
        self.keep(workspace);
    }

    fn keep(&mut self, workspace: Workspace) {
        if self.workspaces.len() < FULL_TEAMS {
            self.workspaces.push(workspace);
        }
    }
}

impl Shared {
    fn watch(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            for team in 0..state.teams.len() {
                let Team { started, at_most, .. } = state.teams[team];
                if started.elapsed() > TICK / 4 {
                    state.staff(team, at_most);
                }
            }
            let unused = state.last_used.map_or(Duration::MAX, |time| time.elapsed());
            let (watcher, pause) = if unused < ALERT_FOR || state.teams.iter().any(Team::is_short) {
                (Watcher::Ticking, TICK)
            } else if unused < RETIRE_AFTER || !state.teams.is_empty() {
                (Watcher::Asleep, RETIRE_AFTER)
            } else {
                break;
            };
            state.watcher = watcher;
            self.watcher.wait_for(&mut state, pause);
        }
        state.watcher = Watcher::Absent;
        state.idle.clear();
        state.workspaces.clear();
    }
}

#[cfg(test)]
mod tests;
