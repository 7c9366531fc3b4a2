//! How far the server has got, and the markers that change when it gets further.

use std::collections::VecDeque;
use std::sync::OnceLock;

use gpufs_shm::Marker;
use gpufs_wire::channel::WINDOW_BYTES;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::client::stats::Round;
use crate::{Error, Result};

/// A program may believe this many submits complete that are not known to be.
pub const MAX_SUBMITS_AHEAD: usize = 128;

/// Gets the lines that dispatches have logged.
pub type LogReader = Box<dyn FnOnce(Vec<String>) + Send>;

#[derive(Default)]
pub struct Progress {
    state: Mutex<State>,
    changed: Condvar,
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct State {
    /// Those that the server has not ended yet, the oldest first.
    reports: VecDeque<Report>,
    /// The first packets of the channel, which are known to have completed.
    packets: u64,
    log: Vec<String>,
    answer: Option<Result<()>>,
}

/// A `Request::Report`, with all that was sent since the one before.
#[derive(Default)]
pub struct Report {
    /// The number of packets so far. With 0 it says nothing of them.
    pub packets: u64,
    pub bytes: usize,
    pub submits: usize,
    /// Whether the program could tell if later markers changed before it ends.
    pub is_visible: bool,
    pub log_reader: Option<LogReader>,
    stores: Vec<Store>,
    round: Option<Round>,
}

pub struct Store {
    pub address: u64,
    pub marker: Marker,
    pub value: i64,
}

impl Progress {
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    pub fn check_alive(&self) -> Result<()> {
        self.failure().map_or(Ok(()), Err)
    }

    pub fn completed_packets(&self) -> u64 {
        self.state.lock().packets
    }

    /// It comes before the request is sent.
    pub fn expect(&self, report: Report) {
        self.state.lock().reports.push_back(Report { round: Some(Round::now()), ..report });
    }

    /// Changes markers as soon as the program cannot tell that from the end of all that has been sent.
    pub fn store(&self, stores: Vec<Store>) -> Result<()> {
        let reports = &mut self.state.lock().reports;
        self.check_alive()?;
        let is_far_ahead = reports.iter().map(|report| report.submits).sum::<usize>() >= MAX_SUBMITS_AHEAD;
        match reports.iter().rposition(|report| report.is_visible).or(is_far_ahead.then_some(0)) {
            Some(index) => {
                reports[index].is_visible = true;
                reports[index].stores.extend(stores);
            }
            None => stores.iter().for_each(|store| store.marker.store(store.value)),
        }
        Ok(())
    }

    /// What a marker will hold when all that has been sent has completed.
    pub fn last_value(&self, address: u64, marker: &Marker) -> i64 {
        let state = self.state.lock();
        let mut stores = state.reports.iter().flat_map(|report| &report.stores);
        stores.rfind(|store| store.address == address).map_or_else(|| marker.load(), |store| store.value)
    }

    pub fn note_wait(&self) {
        self.state
            .lock()
            .reports
            .iter()
            .filter(|it| it.is_visible)
            .filter_map(|it| it.round)
            .for_each(Round::note_wait);
    }

    /// Returns when the server has room for more.
    pub fn await_window(&self) -> Result<()> {
        let is_full = |state: &State| state.reports.iter().map(|report| report.bytes).sum::<usize>() >= WINDOW_BYTES;
        self.wait_while(is_full).map(drop)
    }

    pub fn await_answer(&self) -> Result<()> {
        Round::now().note_wait();
        self.wait_while(|state| state.answer.is_none())?.answer.take().expect("it has come")
    }

    pub fn answer(&self, answer: Result<()>) {
        self.state.lock().answer = Some(answer);
        self.changed.notify_all();
    }

    pub fn log(&self, line: &str) {
        self.state.lock().log.push(line.into());
    }

    /// Ends the oldest report.
    pub fn reach(&self) {
        let State { reports, packets, log, .. } = &mut *self.state.lock();
        if let Some(report) = reports.pop_front() {
            *packets = report.packets.max(*packets);
            report.log_reader.into_iter().for_each(|read| read(std::mem::take(log)));
            report.stores.iter().for_each(|store| store.marker.store(store.value));
        }
        self.changed.notify_all();
    }

    /// Ends all waits. The first cause stays.
    pub fn fail(&self, cause: Error) -> Error {
        let cause = self.failure.get_or_init(|| cause);
        let State { reports, log, .. } = &mut *self.state.lock();
        for report in reports.drain(..) {
            report.log_reader.into_iter().for_each(|read| read(std::mem::take(log)));
            report.stores.iter().for_each(|store| store.marker.close(&cause.to_string()));
        }
        self.changed.notify_all();
        cause.clone()
    }

    fn wait_while(&self, condition: impl Fn(&State) -> bool) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| condition(state) && self.failure.get().is_none());
        self.check_alive().map(|()| state)
    }
}
