//! The text of `stats`, in Prometheus's format. Scripts depend on every name and label.

use std::fmt::Write;
use std::sync::Arc;

use gpufs_engine::Space;
use gpufs_limits::{Account, Limit, Meter};
use serde::{Deserialize, Serialize};

macro_rules! metrics {
    ($($variant:ident $name:literal $help:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Metric { $($variant,)* }

        const METRICS: &[(Metric, &str, &str)] = &[$((Metric::$variant, $name, $help)),*];
    };
}

metrics! {
    DeviceNanos "device_seconds_total" "Time that the device has spent on the user's work.",
    Runs "runs_total" "Runs, copies and fills that have completed.",
    Running "running" "Runs under way.",
    Objects "objects" "Buffers, shaders and queues.",
    BufferBytes "buffer_bytes" "The sum of the buffers' sizes.",
    GpuMemory "gpu_memory_bytes" "The GPU's own memory that the user takes.",
    Memory "memory_bytes" "Host memory that the user's buffers, shaders and runs take.",
    Connections "connections" "Connections that have attached.",
    Requests "requests" "Threads for requests, beyond one for each connection.",
    Files "files" "Open files.",
    Fids "fids" "9P fids.",
    Descriptors "descriptors" "The server's file descriptors that are held for the user.",
    Mappings "mappings" "The server's memory mappings that are held for the user.",
    Limit "limit" "The value of each limit.",
    Refusals "refusals_total" "How often each limit has refused the user or ended their work.",
}

impl Metric {
    pub fn is_counter(self) -> bool {
        matches!(self, Self::DeviceNanos | Self::Runs | Self::Refusals)
    }
}

/// A metric, with its labels besides the user.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series {
    pub metric: Metric,
    pub limit: Option<Limit>,
    pub device: Option<String>,
}

pub type Samples = std::collections::BTreeMap<Series, u64>;

/// `spaces` are the account's.
pub fn samples(account: &Account, spaces: &[Arc<Space>]) -> Samples {
    let mut samples = Samples::new();
    let mut add = |metric, limit, device: Option<&String>, value| {
        samples.insert(Series { metric, limit, device: device.cloned() }, value);
    };
    for space in spaces {
        let (usage, (runs, time)) = (space.usage(), space.totals());
        let values = [
            (Metric::DeviceNanos, time.as_nanos() as u64),
            (Metric::Runs, runs),
            (Metric::Running, usage.running as u64),
            (Metric::Objects, (usage.buffers + usage.shaders + usage.queues) as u64),
            (Metric::BufferBytes, usage.buffer_bytes),
        ];
        for (metric, value) in values.into_iter().chain(space.own_memory().map(|it| (Metric::GpuMemory, it.used()))) {
            add(metric, None, Some(&space.device().name), value);
        }
    }
    let gauges = [
        (Metric::Memory, Limit::Memory),
        (Metric::Connections, Limit::Connections),
        (Metric::Requests, Limit::Requests),
        (Metric::Files, Limit::Files),
        (Metric::Fids, Limit::Fids),
        (Metric::Descriptors, Limit::Descriptors),
        (Metric::Mappings, Limit::Mappings),
    ];
    gauges.into_iter().for_each(|(metric, limit)| add(metric, None, None, account.meter(limit).used()));
    let general = Limit::ALL.iter().filter(|limit| **limit != Limit::GpuMemory);
    let general = general.map(|&limit| -> (&Meter, _) { (account.meter(limit), None) });
    let on_gpus = spaces.iter().filter_map(|space| Some((space.own_memory()?, Some(&space.device().name))));
    for (meter, device) in general.chain(on_gpus) {
        add(Metric::Limit, Some(meter.kind), device, meter.limit());
        add(Metric::Refusals, Some(meter.kind), device, meter.refusals());
    }
    samples
}

fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// Each user's name and samples.
pub fn render(users: &[(String, Samples)]) -> String {
    let mut text = String::new();
    for &(metric, name, help) in METRICS {
        let kind = if metric.is_counter() { "counter" } else { "gauge" };
        _ = writeln!(text, "# HELP gpufs_{name} {help}\n# TYPE gpufs_{name} {kind}");
        for (user, samples) in users {
            for (Series { limit, device, .. }, &value) in samples.iter().filter(|(series, _)| series.metric == metric) {
                let labels =
                    [("user", Some(&**user)), ("limit", limit.map(Limit::name)), ("device", device.as_deref())];
                let labels = Vec::from_iter(labels.into_iter().filter_map(|(key, value)| Some(label(key, value?))));
                let value = match metric {
                    Metric::DeviceNanos => format!("{}.{:09}", value / 1_000_000_000, value % 1_000_000_000),
                    _ => value.to_string(),
                };
                _ = writeln!(text, "gpufs_{name}{{{}}} {value}", labels.join(","));
            }
        }
    }
    text
}
