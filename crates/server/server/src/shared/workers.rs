//! The users, and the start and the end of their workers.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use gpufs_engine::{Change, Ending};
use gpufs_limits::{Account, Charge, Policy};
use gpufs_tree::stats::Samples;
use gpufs_wire::ninep::Socket;
use gpufs_wire::{Capabilities, Error, Result, text};
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;

use super::mapped::{MappedMemory, Watches};
use super::process::{self, Process};
use super::{Log, paths};
use crate::link::{self, Assignment, Link, Setup, Start, ToWorker, WithoutToken};
use crate::ninep::Handover;

/// A worker's slice of the bus is the addresses with the same bits from this one up.
const SLICE_SHIFT: u32 = 47;
/// The first and the last are left out, as on any bus.
const SLICES: Range<u64> = 1..(1 << (63 - SLICE_SHIFT)) - 1;
/// What a worker may take before it holds anything: of the machine's memory, and of the supervisor's descriptors.
const WORKER_BYTES: u64 = 8 << 20;
const WORKER_DESCRIPTORS: u64 = 3;
/// A worker that takes none holds up no more of the supervisor's threads than this.
const MAX_HANDOVERS: u64 = 8;
/// How long a worker has to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// It has the calls that a worker makes, and returns when that has made its last.
pub trait Answerer: Send + Sync {
    fn answer_all(self: Arc<Self>, worker: Arc<Worker>);
}

pub struct Workers {
    pub setup: Setup,
    pub log: Arc<Log>,
    pub mapped: Option<Arc<MappedMemory>>,
    policy: Arc<Policy>,
    cache_root: Option<PathBuf>,
    answerer: Weak<dyn Answerer>,
    users: Mutex<BTreeMap<String, Arc<User>>>,
    /// By the number of their slice.
    running: Mutex<HashMap<u64, Arc<Worker>>>,
}

pub struct User {
    /// It has their limits, their workers' leases, and the memory that outlives those.
    pub account: Arc<Account>,
    pub state: Mutex<UserState>,
    changed: Condvar,
    handovers: AtomicU64,
    pub watches: Arc<Watches>,
}

#[derive(Default)]
pub struct UserState {
    pub worker: Option<Arc<Worker>>,
    /// When and why the last one ended, unless that was for lack of work.
    last_ending: Option<(Instant, String)>,
    /// The sums of the counters of those that have ended, and zeroes for their gauges.
    pub totals: Samples,
}

pub struct Worker {
    pub user: Arc<User>,
    pub link: Link,
    pub slice: Range<u64>,
    pub process: Process,
    /// The connections that it was sent.
    pub handed: AtomicU64,
    pub has_lent: AtomicBool,
    /// If it was killed for one, the cause.
    pub fault: OnceLock<String>,
    /// `None` once it has ended.
    pub holdings: Mutex<Option<Holdings>>,
}

#[derive(Default)]
pub struct Holdings {
    /// By GPU, as `Lessor` has them.
    pub leases: HashMap<Option<String>, [Charge; 2]>,
    /// The watches on the memory that it has shared, by its keys.
    pub shared: HashMap<u64, i32>,
    /// The last that it gave.
    pub samples: Samples,
}

pub enum End {
    Idle,
    Deleted,
    /// It continues "the worker".
    Fault(String),
}

impl User {
    pub fn name(&self) -> &str {
        self.account.name()
    }

    pub fn worker(&self) -> Option<Arc<Worker>> {
        self.state.lock().worker.clone()
    }

    /// For a worker whose link has closed.
    fn await_end(&self, worker: &Arc<Worker>) {
        let is_current = |state: &mut UserState| state.worker.as_ref().is_some_and(|it| Arc::ptr_eq(it, worker));
        self.changed.wait_while_for(&mut self.state.lock(), is_current, PATIENCE);
    }

    /// Why their worker ended, if it did within that time.
    pub fn ending_within(&self, time: Duration) -> Option<String> {
        let asked = Instant::now();
        if let Some(worker) = self.worker()
            && worker.ask::<link::Status>(&ToWorker::Status).is_err_and(|error| error.errno == link::CLOSED)
        {
            self.await_end(&worker);
        }
        self.state
            .lock()
            .last_ending
            .clone()
            .filter(|(when, _)| asked.duration_since(*when) <= time)
            .map(|(_, why)| why)
    }
}

impl Worker {
    pub fn ask<T: DeserializeOwned>(&self, request: &ToWorker) -> Result<T> {
        self.link.call(request, deadline())
    }
}

pub fn deadline() -> Option<Instant> {
    Some(Instant::now() + PATIENCE)
}

/// Asks them all at once, so that one who is slow costs its time only once.
pub fn ask_all<T: DeserializeOwned>(workers: &[Arc<Worker>], request: &ToWorker) -> Vec<Result<T>> {
    let (calls, deadline) = (Vec::from_iter(workers.iter().map(|worker| worker.link.start(request, &[]))), deadline());
    calls.into_iter().map(|call| Ok(call?.wait(deadline)?.0)).collect()
}

impl Workers {
    pub fn new(
        setup: Setup,
        policy: Policy,
        cache_root: Option<PathBuf>,
        mapped: Option<Arc<MappedMemory>>,
        log: Arc<Log>,
        answerer: Weak<dyn Answerer>,
    ) -> Arc<Self> {
        let (policy, (users, running)) = (Arc::new(policy), Default::default());
        Arc::new(Self { setup, log, mapped, policy, cache_root, answerer, users, running })
    }

    /// The first call makes them.
    pub fn user(&self, name: &str) -> Arc<User> {
        let new = || User {
            account: Account::new(name, self.policy.clone()),
            state: Mutex::default(),
            changed: Condvar::new(),
            handovers: AtomicU64::new(0),
            watches: Arc::default(),
        };
        self.users.lock().entry(name.into()).or_insert_with(|| Arc::new(new())).clone()
    }

    pub fn find(&self, name: &str) -> Option<Arc<User>> {
        self.users.lock().get(name).cloned()
    }

    /// In the order of their names.
    pub fn users(&self) -> Vec<Arc<User>> {
        self.users.lock().values().cloned().collect()
    }

    pub fn running(&self) -> Vec<Arc<Worker>> {
        self.running.lock().values().cloned().collect()
    }

    /// The one whose slice of the bus has the address.
    pub fn at(&self, address: u64) -> Option<Arc<Worker>> {
        self.running.lock().get(&(address >> SLICE_SHIFT)).cloned()
    }

    /// Gives a connection to the user's worker, which is started if need be.
    pub fn hand_over(
        self: &Arc<Self>,
        user: &Arc<User>,
        socket: &Socket,
        handover: Handover,
        without_token: WithoutToken,
    ) -> Result<()> {
        while user.handovers.fetch_update(SeqCst, SeqCst, |count| (count < MAX_HANDOVERS).then_some(count + 1)).is_err()
        {
            // Making room for newer connections hangs up, too.
            if socket.await_hang_up(Duration::from_millis(5)) {
                return Err(Error::new(libc::EAGAIN, "this user's worker takes no connections"));
            }
        }
        let outcome = self.have_adopted(user, socket, ToWorker::Adopt(handover, without_token));
        user.handovers.fetch_sub(1, SeqCst);
        outcome
    }

    fn have_adopted(self: &Arc<Self>, user: &Arc<User>, socket: &Socket, request: ToWorker) -> Result<()> {
        let cannot = |cause: io::Error| Error::new(libc::EAGAIN, format!("cannot start a worker: {cause}"));
        let socket = [socket.as_fd().try_clone_to_owned().map_err(cannot)?];
        // One may be dying, and its successor be killed at once.
        for _ in 0..3 {
            let mut state = user.state.lock();
            if user.account.closed.is_cancelled() {
                return Err(gpufs_engine::Error::UserDeleted.into());
            }
            let worker = state.worker.clone().map_or_else(|| self.start(user, &state), Ok).map_err(cannot)?;
            state.worker = Some(worker.clone());
            worker.handed.fetch_add(1, SeqCst);
            drop(state);
            let call = worker.link.start(&request, &socket).inspect_err(|_| _ = worker.handed.fetch_sub(1, SeqCst));
            // With no deadline: a worker that is slow would still take it, and the client gives up by itself.
            match call.and_then(|call| call.wait::<()>(None)) {
                Err(error) if error.errno == link::CLOSED => user.await_end(&worker),
                outcome => return outcome.map(drop),
            }
        }
        let why = user.state.lock().last_ending.clone().map(|(_, why)| why);
        Err(Error::new(libc::EIO, why.unwrap_or_else(|| "this user's worker has ended".into())))
    }

    fn start(self: &Arc<Self>, user: &Arc<User>, state: &UserState) -> io::Result<Arc<Worker>> {
        let cache = self.cache_root.as_ref().map(|root| paths::cache_of(root, user.name()));
        let cache = cache.filter(|folder| gpufs_cpu::make_cache_folder(folder).is_ok());
        let (mut command, link) = process::command()?;
        let has_gpu = self.setup.survey.devices.iter().any(|text| Capabilities::parse(text).gpu_uuid.is_some());
        let runtime = has_gpu.then(|| paths::runtime_of(user.name()).ok()).flatten();
        command.env_clear().envs(paths::environment(cache.as_deref(), runtime));
        let mut running = self.running.lock();
        let machine = self.setup.machine;
        let most =
            (machine.memory_bytes / WORKER_BYTES).min(machine.descriptors / WORKER_DESCRIPTORS).min(SLICES.end / 2);
        if running.len() as u64 >= most && !user.account.is_owner() {
            return Err(io::Error::other(format!("the server has room for {most}, and has that many")));
        }
        let number = loop {
            let number = getrandom::u64().map_err(io::Error::other)? % SLICES.end;
            if SLICES.contains(&number) && !running.contains_key(&number) {
                break number;
            }
        };
        let slice = number << SLICE_SHIFT..(number + 1) << SLICE_SHIFT;
        let assignment = Assignment {
            setup: self.setup.clone(),
            user: user.name().into(),
            settings: user.account.settings(),
            slice: slice.clone(),
            cache,
            last_ending: state.last_ending.clone().map(|(_, why)| why),
        };
        let (process, handed, has_lent, fault) = Default::default();
        let holdings = Mutex::new(Some(Holdings::default()));
        let worker = Arc::new(Worker { user: user.clone(), link, slice, process, handed, has_lent, fault, holdings });
        // It goes before any other message, and waits in the socket.
        worker.link.notify(&Start::Serve(Box::new(assignment)), &[])?;
        let (this, own) = (self.clone(), worker.clone());
        thread::Builder::new().name("worker".into()).spawn(move || this.supervise(&own, command))?;
        running.insert(number, worker.clone());
        Ok(worker)
    }

    /// A worker's whole life.
    fn supervise(&self, worker: &Arc<Worker>, command: std::process::Command) {
        let ((read_all, has_read_all), mut first_words) = (mpsc::channel::<()>(), None);
        let (answerer, own) = (self.answerer.upgrade(), worker.clone());
        let read = move || {
            answerer.into_iter().for_each(|answerer| answerer.answer_all(own.clone()));
            drop(read_all);
        };
        let started = || {
            let reader = thread::Builder::new().name("link".into()).spawn(read);
            if reader.is_err() || worker.holdings.lock().is_none() {
                worker.process.kill();
            }
        };
        let said = |line: &str| {
            if !line.is_empty() {
                self.log.warn("worker_output", &[("user", worker.user.name()), ("message", line)]);
                first_words.get_or_insert_with(|| format!(" (it said: {line:.200})"));
            }
        };
        let outcome = worker.process.run(command, started, said);
        // Its last messages may say why.
        worker.link.close();
        _ = has_read_all.recv();
        worker.link.drain();
        if worker.link.has_timed_out() {
            worker.fault.get_or_init(|| "was ended, as it had stopped reading what the server sent it".into());
        }

        let how = worker
            .fault
            .get()
            .cloned()
            .unwrap_or_else(|| process::describe(outcome) + &first_words.unwrap_or_default());
        self.end(worker, &End::Fault(how), || true);
    }

    /// Ends a worker, unless it has ended or `is_due` says no. No connection is handed to it between the two.
    pub fn end(&self, worker: &Arc<Worker>, end: &End, is_due: impl FnOnce() -> bool) {
        let (user, mut state) = (&worker.user, worker.user.state.lock());
        let Some(Holdings { leases, shared, samples }) = worker.holdings.lock().take_if(|_| is_due()) else { return };
        worker.process.kill();
        self.running.lock().remove(&(worker.slice.start >> SLICE_SHIFT));
        drop(leases);
        self.mapped
            .iter()
            .for_each(|mapped| shared.values().for_each(|&watch| mapped.charge(watch, &user.account, None)));
        super::reports::add_ended(&mut state.totals, &samples);
        (state.worker, state.last_ending) = (None, None);
        if let End::Fault(how) = end {
            let why = text::sentence(&format!("this user's worker {how}, so all their objects are gone"));
            self.log.warn("worker_ended", &[("user", user.name()), ("message", &format!("the worker {how}"))]);
            state.last_ending = Some((Instant::now(), why));
        }
        drop(state);
        user.changed.notify_all();
        if worker.has_lent.load(SeqCst) && !matches!(end, End::Idle) {
            let ending = if matches!(end, End::Deleted) { Ending::Deleted } else { Ending::Lost };
            ask_all::<()>(&self.running(), &ToWorker::Apply(worker.slice.clone(), Change::Ended(ending)));
        }
    }

    /// Frees all that the user has, and takes back what others gave them. False if there is no such user.
    pub fn delete(&self, name: &str) -> bool {
        let Some(user) = self.find(name) else { return false };
        // Until it is forgotten, nobody can come in under its name.
        user.account.closed.cancel();
        user.worker().inspect(|worker| self.end(worker, &End::Deleted, || true));
        ask_all::<()>(&self.running(), &ToWorker::Forget { guest: name.into() });
        self.cache_root.iter().for_each(|root| _ = fs::remove_dir_all(paths::cache_of(root, name)));
        self.users.lock().remove(name);
        true
    }
}
