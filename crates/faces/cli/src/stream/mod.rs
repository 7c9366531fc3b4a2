//! `gpufs stream`: video through a shader.
//!
//! Capture, the filter and output are threads with rings between them, the same rings that join processes. `setup`
//! builds them. A thread that stops drops its ends, which stops its neighbours, downstream after the frames in between.

mod args;
mod coding;
mod control;
mod convert;
mod coverage;
mod filter;
mod image;
mod link;
mod pack;
mod pipe;
mod pixels;
mod program;
mod setup;
mod surface;
mod tearing;
mod unpack;
mod video;

pub use video::{Video, Y4M_MAGIC};

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

pub use self::args::Stream;
use self::control::{Control, Flow, Halt, TICK};
use self::program::Plan;
use self::setup::Stage;
use crate::run::failure::Failure;
use crate::run::{self, temporary};
use crate::say;
use crate::signals::cancel_on_signal;

const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// After Ctrl-C, how long the frames under way may stand still before they are given up.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const INTERRUPTED: u8 = 130;

impl Stream {
    pub fn run(&self) -> ExitCode {
        let plan =
            match self.check().and_then(|()| self.shader.as_deref().map(|path| Plan::new(path, self)).transpose()) {
                Ok(plan) => plan,
                Err(failure) => return run::finish(Err(failure)),
            };
        temporary::leave_signals();
        let control = Arc::new(Control::default());
        let halts = self.flow(plan, &control).unwrap_or_else(|halt| vec![halt]);
        let mut status = 0;
        for halt in halts {
            match halt {
                Halt::Failed(failure) => {
                    say(&failure.message);
                    status = status.max(failure.kind as u8);
                }
                Halt::Left(message) => say(message),
                Halt::Silent => {}
            }
        }
        if control.interrupted.get().is_some() {
            say("interrupted");
            status = INTERRUPTED;
        }
        if !self.quiet && control.started.get().is_some() {
            say(control.report(None));
        }
        ExitCode::from(status)
    }

    /// Returns when every stage has stopped, with the reasons.
    fn flow(&self, plan: Option<Plan>, control: &Arc<Control>) -> Flow<Vec<Halt>> {
        let signal =
            cancel_on_signal().map_err(|error| Failure::other(format!("cannot watch for signals: {error}")))?;
        let shared = control.clone();
        let _watch = signal.watch(move || match shared.started.get() {
            Some(_) => _ = shared.interrupted.set(Instant::now()),
            None => abandon("interrupted"),
        });
        let (stages, file) = self.stages(plan)?;
        control.started.get_or_init(Instant::now);
        let (done, outcomes) = mpsc::channel();
        let mut halts = thread::scope(|scope| {
            let spawn = |stage: Stage| {
                let done = done.clone();
                scope.spawn(move || done.send(stage(control)));
            };
            stages.into_iter().for_each(spawn);
            drop(done);
            self.supervise(&outcomes, control)
        });
        let is_cut_short = control.interrupted.get().is_some() || !halts.is_empty();
        let closed = file.map(|file| file.close(control.frames() == 0 && is_cut_short));
        halts.extend(closed.and_then(Result::err).map(Halt::from));
        Ok(halts)
    }

    fn supervise(&self, outcomes: &mpsc::Receiver<Flow>, control: &Control) -> Vec<Halt> {
        let (mut halts, mut reported, mut progress) = (Vec::new(), Instant::now(), (0, Instant::now()));
        loop {
            match outcomes.recv_timeout(TICK) {
                Ok(outcome) => halts.extend(outcome.err()),
                Err(RecvTimeoutError::Disconnected) => return halts,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if !self.quiet && reported.elapsed() >= REPORT_PERIOD {
                say(control.report(Some(std::mem::replace(&mut reported, Instant::now()).elapsed())));
            }
            if control.interrupted.get().is_none() || control.frames() != progress.0 {
                progress = (control.frames(), Instant::now());
            } else if progress.1.elapsed() > STALL_TIMEOUT {
                abandon("interrupted, and the frames under way are not getting through");
            }
        }
    }
}

/// Ends the process while its threads wait. A server frees what it had made.
fn abandon(message: &str) -> ! {
    run::job::abandon(message, INTERRUPTED)
}
