//! How much of a batch goes into one submit, and what its end says of the commands in it.

use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Command, Error, Meter, Order, Result};

use super::objects::MAX_TICKS;
use super::planner::{Check, Planner, kernel_of};
use super::{Step, grid};
use crate::gpu::Gpu;
use crate::shader::VulkanKernel;

/// What a submit is meant to take at most. Watchdogs allow about 5 s, and a kernel may take longer than it last did.
pub const SUBMIT_TIME: Duration = Duration::from_millis(250);

/// A dispatch that may share a lap gets its own if it is expected to take this long. Reading the clock waits for all
/// earlier work, so it would end the overlap of shorter ones.
const WORTH_A_LAP: Duration = Duration::from_millis(2);

/// How far a batch has been planned.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub command: usize,
    /// The first workgroup that is left of it.
    pub origin: [u32; 3],
}

pub struct Plan {
    runs: Vec<Run>,
    checks: Vec<Check>,
    /// Whether it is the first run of a kernel, whose time the rest of the batch is to be planned by.
    pub is_trial: bool,
}

/// A command, or a part of one.
struct Run {
    command: usize,
    /// The lap of the clock that it runs in.
    lap: usize,
    groups: f64,
    /// What it is expected to take, if it shares its lap with any other commands.
    estimate: Option<Duration>,
}

/// What the commands of a lap have in common.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Kernel(*const VulkanKernel),
    Transfers,
    Mixed,
}

fn order_of(command: &Command) -> Order {
    if let Command::Dispatch(dispatch) = command { dispatch.order } else { Order::Serial }
}

impl Plan {
    /// Moves the cursor past what it takes. With an error, the steps are those of the commands before the one that is refused.
    ///
    /// Reading the clock costs as much as a small dispatch, so runs of one kernel, or of transfers, share a lap.
    pub fn new(
        gpu: &Gpu,
        meter: &Arc<Meter>,
        commands: &[Command],
        next: &mut Cursor,
    ) -> (Plan, Vec<Step>, Option<Error>) {
        let (mut planner, mut runs) = (Planner::new(gpu, meter), Vec::with_capacity(commands.len() - next.command));
        let (mut ticks, mut timed, mut refusal) = (0, None, None);
        let (mut expected, mut is_trial) = (Duration::ZERO, false);
        while let Some(command) = commands.get(next.command).filter(|_| !is_trial && !planner.is_full()) {
            let (part, first) = (planner.next_part(command, next.origin), planner.steps.len());
            expected = expected.saturating_add(part.time.unwrap_or(Duration::MAX));
            if expected > SUBMIT_TIME && first > 0 {
                break;
            }
            if let Err(error) = planner.add(command, &part) {
                planner.steps.truncate(first);
                refusal = Some(error);
                break;
            }
            if planner.steps.len() > first {
                let order = order_of(command);
                if let Some(Step::Dispatch(launch)) =
                    planner.steps[first..].iter_mut().rfind(|step| matches!(step, Step::Dispatch(_)))
                {
                    launch.order = order;
                }
                let may_share = kernel_of(command).map_or(timed == Some(Subject::Mixed), |_| order != Order::Serial);
                let estimate = part.time.filter(|&time| may_share && time < WORTH_A_LAP);
                let subject = match (estimate, kernel_of(command)) {
                    (Some(_), _) => Subject::Mixed,
                    (None, Some(kernel)) => Subject::Kernel(kernel),
                    (None, None) => Subject::Transfers,
                };
                if timed.replace(subject) != Some(subject) && ticks + 1 < MAX_TICKS as usize {
                    planner.steps.insert(first, Step::Tick);
                    ticks += 1;
                }
                runs.push(Run { command: next.command, lap: ticks - 1, groups: grid::volume(part.counts), estimate });
                is_trial = part.time.is_none();
            }
            *next = match part.rest {
                Some(origin) => Cursor { origin, ..*next },
                None => Cursor { command: next.command + 1, origin: [0; 3] },
            };
        }
        planner.steps.extend((ticks > 0).then_some(Step::Tick));
        (Plan { runs, checks: planner.checks, is_trial }, planner.steps, refusal)
    }

    /// Adds each command's share of its lap to its time, and tells the kernels. With one lap, all share that.
    pub fn finish(self, commands: &[Command], laps: Vec<Duration>, times: &mut [Duration]) -> Result<()> {
        let lap = |run: &Run| run.lap.min(laps.len() - 1);
        let kernel = |run: &Run| kernel_of(&commands[run.command]);
        for sharers in self.runs.chunk_by(|a, b| lap(a) == lap(b)) {
            let time = laps[lap(&sharers[0])];
            if let Some(expected) = sharers.iter().map(|run| run.estimate).sum::<Option<Duration>>() {
                let scale = time.as_secs_f64() / expected.as_secs_f64().max(1e-9);
                sharers.iter().for_each(|run| times[run.command] += run.estimate.unwrap_or_default().mul_f64(scale));
                // Any of them may have become slow, so each is timed by itself at its next run.
                if time > 2 * expected + WORTH_A_LAP {
                    sharers.iter().for_each(|run| _ = kernel(run).inspect(|it| it.timing.record(run.groups, time)));
                }
                continue;
            }
            let share = time / sharers.len() as u32;
            sharers.iter().for_each(|run| times[run.command] += share);
            for runs in sharers.chunk_by(|a, b| kernel(a).map(std::ptr::from_ref) == kernel(b).map(std::ptr::from_ref))
            {
                let groups = runs.iter().map(|run| run.groups).sum::<f64>() / runs.len() as f64;
                kernel(&runs[0]).inspect(|kernel| kernel.timing.record(groups, share));
            }
        }
        self.checks.iter().try_for_each(Check::verdict)
    }
}
