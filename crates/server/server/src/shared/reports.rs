//! `stats` and `ps`, over users who may or may not have a worker.

use std::sync::Arc;

use gpufs_limits::{Charge, Limit};
use gpufs_tree::runs::Runs;
use gpufs_tree::stats::{self, Metric, Samples, Series};

use super::workers::{User, Worker, ask_all};
use crate::link::{self, ToWorker};

/// Far more than a worker has. It is not trusted.
const MAX_SERIES: usize = 1024;
const MAX_DEVICE_BYTES: usize = 32;

/// Keeps what a worker has said of itself.
pub fn keep(worker: &Worker, samples: Samples) {
    let is_plain =
        |(series, _): &(Series, u64)| series.device.as_ref().is_none_or(|name| name.len() <= MAX_DEVICE_BYTES);
    let samples = samples.into_iter().filter(is_plain).take(MAX_SERIES);
    if let Some(holdings) = &mut *worker.holdings.lock() {
        holdings.samples = samples.collect();
    }
}

/// Counters go on from one worker to the next.
pub fn add_ended(totals: &mut Samples, last: &Samples) {
    for (series, &value) in last.iter().filter(|(series, _)| series.metric != Metric::Limit) {
        if totals.len() < MAX_SERIES || totals.contains_key(series) {
            let total = totals.entry(series.clone()).or_default();
            *total = total.saturating_add(if series.metric.is_counter() { value } else { 0 });
        }
    }
}

fn workers_of(users: &[Arc<User>]) -> Vec<Arc<Worker>> {
    users.iter().filter_map(|user| user.worker()).collect()
}

/// A worker that does not answer shows what it last said.
pub fn samples(users: &[Arc<User>]) -> Vec<(String, Samples)> {
    let workers = workers_of(users);
    for (worker, answer) in workers.iter().zip(ask_all(&workers, &ToWorker::Samples)) {
        answer.into_iter().for_each(|samples| keep(worker, samples));
    }
    users.iter().map(|user| (user.name().into(), samples_of(user))).collect()
}

fn samples_of(user: &User) -> Samples {
    let (state, mut samples) = (user.state.lock(), stats::samples(&user.account, &[]));
    samples.iter_mut().filter(|(series, _)| series.metric != Metric::Limit).for_each(|(_, value)| *value = 0);
    let holdings = state.worker.as_ref().map(|worker| worker.holdings.lock());
    let holdings = holdings.as_ref().and_then(|holdings| holdings.as_ref());
    samples.extend(holdings.into_iter().flat_map(|holdings| holdings.samples.clone()));
    let leased: u64 = holdings.and_then(|it| it.leases.get(&None)).into_iter().flatten().map(Charge::amount).sum();
    let mapped = user.account.meter(Limit::Memory).used().saturating_sub(leased);
    let memory = Series { metric: Metric::Memory, limit: None, device: None };
    for (series, &more) in state.totals.iter().chain([(&memory, &mapped)]) {
        let value = samples.entry(series.clone()).or_default();
        *value = value.saturating_add(more);
    }
    samples
}

pub fn runs(users: &[Arc<User>]) -> Vec<(String, Option<Runs>)> {
    let workers = workers_of(users);
    let answers = workers.iter().zip(ask_all(&workers, &ToWorker::Runs));
    let has_ended = |runs: &gpufs_wire::Result<Runs>| runs.as_ref().is_err_and(|error| error.errno == link::CLOSED);
    answers.filter(|(_, runs)| !has_ended(runs)).map(|(worker, runs)| (worker.user.name().into(), runs.ok())).collect()
}
