//! `--compare`: one job on two devices.

use gpufs_texture::{Encoding, FIXED_ONE, Format};

use super::args::Run;
use super::compare;
use super::failure::{Failure, Kind, Result, counted, note};
use super::job::{self, Job};

/// Vulkan lets devices round differently, so the last digits of floats rarely agree.
const DEFAULT_TOLERANCE: f64 = 1e-5;

/// How far apart the format's neighbouring values are, up to 1. A store may round to either.
fn step_of(format: Format) -> f64 {
    let bits = format.fields().iter().take(3).map(|field| field.bits as i32).min().unwrap_or(32);
    match format.encoding() {
        Encoding::Uint | Encoding::Sint => 0.0,
        Encoding::Fixed => 1.0 / f64::from(FIXED_ONE),
        Encoding::Float if bits == 32 => 0.0,
        Encoding::Float if bits == 16 => 2f64.powi(-10),
        Encoding::Float => 2f64.powi(5 - bits),
        Encoding::Snorm | Encoding::SharedExponent => 1.0 / (2f64.powi(bits - 1) - 1.0),
        Encoding::Unorm | Encoding::Srgb => 1.0 / (2f64.powi(bits) - 1.0),
    }
}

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

    let written =
        job.shader.signature.slots.iter().zip(ours.iter().zip(&theirs)).filter(|(slot, _)| slot.role.is_writable());
    let reports = written.clone().filter_map(|(slot, (ours, theirs))| {
        let contrast = |ours, theirs| format!("{ours} on {first}, {theirs} on {second}");
        let image = job.buffers[slot.whole.slot].image;
        let step = image.map_or(0.0, |image| step_of(image.texture.format));
        let tolerance = args.tolerance.unwrap_or(DEFAULT_TOLERANCE + step);
        let shape = slot.image.zip(image).map(|(ty, image)| ty.shape_of(&image));
        let how = compare::numbers(slot, shape.as_deref(), ours, theirs, tolerance, contrast)?;
        Some(format!("{} differs between {first} and {second} {how}", slot.name))
    });
    let reports: Vec<_> = reports.collect();
    if !reports.is_empty() {
        return Err(Failure::new(Kind::WrongResult, reports.join("\n")));
    }
    note(format_args!("{first} and {second} agree on {}", counted(written.count() as u64, "buffer")));
    Ok(ours)
}
