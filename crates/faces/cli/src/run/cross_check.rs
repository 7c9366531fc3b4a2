//! `--compare`: one job on two devices.

use super::args::Run;
use super::compare;
use super::failure::{Failure, Kind, Result, counted, note};
use super::job::{self, Job};

/// Vulkan lets devices round differently, so the last digits of floats rarely agree.
const DEFAULT_TOLERANCE: f64 = 1e-5;

/// The results of the chosen device, if those of `other` are the same.
pub fn run(args: &Run, job: &Job, other: &str) -> Result<Vec<Vec<u8>>> {
    let run_on = |device: &str| {
        job::with_device(args, device, |device, deadline| {
            let name = device.name().to_owned();
            let results = job.run(device, deadline).map_err(|failure| failure.about(format_args!("on {name}")))?;
            Ok((name, results))
        })
    };
    let ((first, ours), (second, theirs)) = (run_on(args.device())?, run_on(other)?);
    let tolerance = args.tolerance.unwrap_or(DEFAULT_TOLERANCE);
    let written =
        job.shader.signature.slots.iter().zip(ours.iter().zip(&theirs)).filter(|(slot, _)| slot.role.is_writable());
    let reports = written.clone().filter_map(|(slot, (ours, theirs))| {
        let contrast = |ours, theirs| format!("{ours} on {first}, {theirs} on {second}");
        let how = compare::numbers(slot, ours, theirs, tolerance, contrast)?;
        Some(format!("{} differs between {first} and {second} {how}", slot.name))
    });
    let reports: Vec<_> = reports.collect();
    if !reports.is_empty() {
        return Err(Failure::new(Kind::WrongResult, reports.join("\n")));
    }
    note(format_args!("{first} and {second} agree on {}", counted(written.count() as u64, "buffer")));
    Ok(ours)
}
