//! The text of `stats`, in Prometheus's format. Scripts depend on every name and label.

use std::fmt::{Display, Write};
use std::sync::Arc;

use gpufs_engine::{Space, Usage};
use gpufs_limits::{Account, Limit};

use crate::tree::Tree;

/// Those whose use is counted over all devices, with their metrics.
const GAUGES: [(Limit, &str, &str); 7] = [
    (Limit::Memory, "memory_bytes", "Host memory that the user's buffers, shaders and runs take."),
    (Limit::Connections, "connections", "Connections that have attached."),
    (Limit::Requests, "requests", "Threads for requests, beyond one for each connection."),
    (Limit::Files, "files", "Open files."),
    (Limit::Fids, "fids", "9P fids."),
    (Limit::Descriptors, "descriptors", "The server's file descriptors that are held for the user."),
    (Limit::Mappings, "mappings", "The server's memory mappings that are held for the user."),
];

/// A sample is its labels and its value.
fn metric<V: Display>(text: &mut String, name: &str, help: &str, samples: impl Iterator<Item = (String, V)>) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    _ = writeln!(text, "# HELP gpufs_{name} {help}\n# TYPE gpufs_{name} {kind}");
    samples.for_each(|(labels, value)| _ = writeln!(text, "gpufs_{name}{{{labels}}} {value}"));
}

fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// The server's owner sees everybody's, and anybody else their own.
pub fn render(tree: &Tree) -> String {
    let reader = tree.space.account();
    let mut users = tree.engine.users();
    users.retain(|(account, _)| Arc::ptr_eq(account, reader) || reader.sharing().is_some() && reader.is_owner());
    let user = |account: &Account| label("user", account.name());
    let on_devices: Vec<(String, &Space, Usage)> = (users.iter().flat_map(|(_, spaces)| spaces))
        .map(|space| (user(space.account()) + "," + &label("device", &space.device().name), &**space, space.usage()))
        .collect();

    let mut text = String::new();
    let mut by_device = |name, help, value: &dyn Fn(&Space, &Usage) -> Option<String>| {
        let samples =
            on_devices.iter().filter_map(|(labels, space, usage)| Some((labels.clone(), value(space, usage)?)));
        metric(&mut text, name, help, samples);
    };
    by_device("device_seconds_total", "Time that the device has spent on the user's work.", &|space, _| {
        Some(format!("{:.9}", space.totals().1.as_secs_f64()))
    });
    by_device("runs_total", "Runs, copies and fills that have completed.", &|space, _| {
        Some(space.totals().0.to_string())
    });
    by_device("running", "Runs under way.", &|_, usage| Some(usage.running.to_string()));
    by_device("objects", "Buffers, shaders and queues.", &|_, usage| {
        Some((usage.buffers + usage.shaders + usage.queues).to_string())
    });
    by_device("buffer_bytes", "The sum of the buffers' sizes.", &|_, usage| Some(usage.buffer_bytes.to_string()));
    by_device("gpu_memory_bytes", "The GPU's own memory that the user takes.", &|space, _| {
        Some(space.own_memory()?.used().to_string())
    });
    for (limit, name, help) in GAUGES {
        metric(&mut text, name, help, users.iter().map(|(account, _)| (user(account), account.meter(limit).used())));
    }
    let meters = || {
        users.iter().flat_map(|(account, spaces)| {
            let on_gpus = spaces.iter().filter_map(|space| Some((space.own_memory()?, Some(&space.device().name))));
            let general = Limit::ALL.iter().filter(|limit| **limit != Limit::GpuMemory);
            general.map(|&limit| (&**account.meter(limit), None)).chain(on_gpus).map(move |(meter, device)| {
                let labels = [Some(user(account)), Some(label("limit", meter.kind.name()))];
                let labels = labels.into_iter().chain([device.map(|name| label("device", name))]).flatten();
                (labels.collect::<Vec<_>>().join(","), meter)
            })
        })
    };
    metric(&mut text, "limit", "The value of each limit.", meters().map(|(labels, meter)| (labels, meter.limit())));
    let refusals = meters().map(|(labels, meter)| (labels, meter.refusals()));
    metric(&mut text, "refusals_total", "How often each limit has refused the user or ended their work.", refusals);
    text
}
