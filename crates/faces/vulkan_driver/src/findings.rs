//! Running on `check`. Each dispatch goes by itself, so that its findings are printed before anything signals, with the
//! pipeline and the label that they belong to.

use std::fs::File;
use std::io::Write;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Once, OnceLock};
use std::thread;

use gpufs_library::raw::{Channel, Signalling};
use gpufs_library::{Batch, Error, ErrorKind, Queue, Result};

use crate::command::Submission;
use crate::error::say;
use crate::physical::PhysicalDevice;
use crate::pipeline::Pipeline;

/// Where a dispatch comes from.
#[derive(Clone)]
pub struct Site {
    pipeline: Arc<Pipeline>,
    labels: Vec<String>,
}

pub struct CheckedQueue {
    submissions: Sender<Submission>,
    failure: Arc<OnceLock<Error>>,
}

impl Site {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        Self { pipeline, labels: Vec::new() }
    }

    pub fn within(&self, labels: &[String]) -> Self {
        Self {
            pipeline: self.pipeline.clone(),
            labels: labels.iter().chain(&self.labels).filter(|label| !label.is_empty()).cloned().collect(),
        }
    }

    fn place(&self) -> String {
        let Pipeline { name, description, .. } = &*self.pipeline;
        let mut place = match &**name.lock() {
            "" => format!("pipeline {description}"),
            name => format!("pipeline \"{name}\""),
        };
        place.extend((!self.labels.is_empty()).then(|| format!(", in \"{}\"", self.labels.join(" / "))));
        place
    }

    fn report(&self, physical: &PhysicalDevice) -> Result<()> {
        let Pipeline { code, lines_reported, .. } = &*self.pipeline;
        code.log_since(&mut lines_reported.lock()).map(|lines| report(physical, &self.place(), lines))
    }
}

fn report(physical: &PhysicalDevice, place: &str, lines: Vec<String>) {
    for line in lines {
        match line.split_once(": ") {
            Some(("error", finding)) => {
                say(format_args!("{place}: {finding}"));
                record(physical, finding);
            }
            Some(("warning" | "printf", _)) => say(format_args!("{place}: {line}")),
            _ => {}
        }
    }
}

/// As `Channel::submit`, for a submission's dispatches on a `check` across a network.
pub fn send_dispatches(physical: &Arc<PhysicalDevice>, channel: &Channel, submission: &mut Submission) -> Result<bool> {
    static HAS_CHECKED: Once = Once::new();
    while let Some((batch, site)) = submission.dispatches.front_mut() {
        HAS_CHECKED.call_once(|| record(physical, ""));
        let (physical, place) = (physical.clone(), site.place());
        if !channel.submit(batch, Signalling::AfterLog(Box::new(move |lines| report(&physical, &place, lines))))? {
            return Ok(false);
        }
        submission.dispatches.pop_front();
    }
    Ok(true)
}

/// Tells `gpufs exec` of a finding. An empty line says only that something was checked.
fn record(physical: &PhysicalDevice, line: &str) {
    if let Some(path) = &physical.settings.findings {
        let _ =
            File::options().append(true).open(path).and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }
}

impl CheckedQueue {
    pub fn start(physical: Arc<PhysicalDevice>) -> Result<Self> {
        let (mut queue, (submissions, received)) = (physical.library.queue()?, mpsc::channel::<Submission>());
        let failure = Arc::<OnceLock<Error>>::default();
        let outcome = failure.clone();
        let work = move || {
            let mut has_checked = false;
            let run = |Submission { batch, dispatches, .. }| {
                if !dispatches.is_empty() && !std::mem::replace(&mut has_checked, true) {
                    record(&physical, "");
                }
                dispatches.iter().try_for_each(|(batch, site)| dispatch(&physical, &mut queue, batch, site))?;
                queue.run(&batch)
            };
            let _ = received.into_iter().try_for_each(run).map_err(|cause| outcome.set(cause));
        };
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-check".into()).spawn(work))
            .expect("a thread starts");
        Ok(Self { submissions, failure })
    }

    pub fn submit(&self, submission: Submission) {
        // If the thread has ended, `failure` says why.
        let _ = self.submissions.send(submission);
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }
}

/// A finding stops the library's queue once its dispatch has run to the end, so another takes its place.
fn dispatch(physical: &PhysicalDevice, queue: &mut Queue, batch: &Batch, site: &Site) -> Result<()> {
    match queue.run(batch) {
        Err(error) if error.kind() == ErrorKind::Finding => *queue = physical.library.queue()?,
        Err(error) => return site.report(physical).and(Err(error)),
        Ok(()) => {}
    }
    site.report(physical)
}
