//! `gpufs run`: one job, from a shader and files to files.
//!
//! `shader` loads the shader; `contents` and `plan` match the flags to it; `job` runs it on a device; and
//! `print`, `compare` and `format` present the results. Whatever can be found wrong before the run is found before it.

pub mod args;
mod compare;
pub mod contents;
mod cross_check;
pub mod failure;
pub mod files;
pub mod format;
pub mod image;
pub mod job;
mod plan;
mod print;
pub mod shader;
pub mod temporary;

use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::process::ExitCode;

use gpufs_languages::Shader;
use gpufs_library::CompileOptions;
use gpufs_library::binder::Slot;
use gpufs_wire::Checks;

use self::args::Print;
pub use self::args::{Run, input_name, is_standard};
use self::failure::{Failure, Kind, Result, note};
use self::files::Staged;
use self::plan::{Expectation, Output, Plan};
use crate::say;

/// Ends a command that reads and writes files as `run` does.
pub fn finish(outcome: Result<()>) -> ExitCode {
    temporary::obey_signal();
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    say(failure.message);
    ExitCode::from(failure.kind as u8)
}

impl Run {
    pub fn run(&self) -> ExitCode {
        finish(self.try_run())
    }

    fn try_run(&self) -> Result<()> {
        self.check_standard_streams()?;
        if self.limits.is_some() && self.device() != "check" && self.compare.as_deref() != Some("check") {
            return Err(Failure::new(Kind::Usage, format!("--limits needs the device check, not {}", self.device())));
        }
        let mut shader = shader::load(&self.shader, &self.compiling, &self.settings)?;
        self.images.apply(&mut shader)?;
        let plan = Plan::new(&shader, self).map_err(|failure| self.prefer_refusal(failure, &shader))?;
        // A slot's index is also its result's.
        let results = match &self.compare {
            Some(other) => cross_check::run(self, &plan.job(), other)?,
            None => job::with_device(self, self.device(), |device, deadline| plan.job().run(device, deadline))?,
        };
        let slots = &shader.signature.slots;
        // A script may run a shader only to learn that it runs.
        if self.drops_results() && slots.iter().any(Slot::is_written) && stderr().is_terminal() {
            note("the results were not kept; -o NAME=FILE saves a buffer, and --print NAME shows it");
        }
        print_results(&self.prints, slots, &plan.outputs, &results)?;
        check_results(slots, &plan.expectations, &results, self.tolerance.unwrap_or(0.0))?;
        save_results(slots, &plan.outputs, &results)
    }

    /// Flags are not worth mending for a shader that cannot run.
    fn prefer_refusal(&self, failure: Failure, shader: &Shader) -> Failure {
        let compile = |device: &_, _| shader::compile(device, shader, &self.compile_options(), None).map(drop);
        let compiled = (failure.kind == Kind::Usage).then(|| job::with_device(self, self.device(), compile));
        compiled.and_then(Result::err).filter(|refusal| refusal.kind == Kind::Refused).unwrap_or(failure)
    }

    fn device(&self) -> &str {
        match self.connection.device() {
            "" if self.limits.is_some() => "check",
            chosen => chosen,
        }
    }

    fn drops_results(&self) -> bool {
        let is_checked = !self.expectations.is_empty() || self.compare.is_some() || self.device() == "check";
        self.outputs.is_empty() && self.prints.is_empty() && !is_checked
    }

    fn compile_options(&self) -> CompileOptions {
        let checks = Checks { allowed: self.allowed.clone(), is_robust: false, limits: self.limits };
        CompileOptions { subgroup_size: self.subgroup, checks }
    }

    fn check_standard_streams(&self) -> Result<()> {
        let inputs = self.inputs.iter().chain(&self.expectations).map(|input| &input.path).chain([&self.shader]);
        if inputs.filter(|path| is_standard(path)).count() > 1 {
            return Err(Failure::usage("standard input (-) can be only one of the files"));
        }
        let is_stdout = |path| ["-", "/dev/stdout", "/dev/fd/1"].map(Path::new).contains(&path);
        if !self.prints.is_empty() && self.outputs.iter().any(|output| is_stdout(output.path.as_path())) {
            return Err(Failure::usage("--print and -o SLOT=- would share standard output; use one of them"));
        }
        Ok(())
    }
}

fn print_results(prints: &[Print], slots: &[Slot], outputs: &[Output], results: &[Vec<u8>]) -> Result<()> {
    let printed = outputs.iter().filter(|output| output.file.is_none());
    files::to_stdout(|out| {
        prints.iter().zip(printed).try_for_each(|(flag, Output { slot, extent, .. })| {
            if prints.len() > 1 {
                writeln!(out, "# {}", flag.slot)?;
            }
            print::print(out, &results[*slot][..extent.size as usize], &slots[*slot].whole.elements)
        })
    })
}

fn check_results(slots: &[Slot], expectations: &[Expectation], results: &[Vec<u8>], tolerance: f64) -> Result<()> {
    let mut reports = Vec::new();
    for Expectation { slot, path, format, data } in expectations {
        let (got, slot) = (&results[*slot], &slots[*slot]);
        let differences = compare::differences(slot, got, *format, data, tolerance)?;
        reports.extend(differences.map(|how| format!("{} differs from {} {how}", slot.name, path.display())));
    }
    if reports.is_empty() { Ok(()) } else { Err(Failure::new(Kind::WrongResult, reports.join("\n"))) }
}

/// Plain files change last, once nothing else can fail.
fn save_results(slots: &[Slot], outputs: &[Output], results: &[Vec<u8>]) -> Result<()> {
    let mut encoded = Vec::new();
    for Output { slot, file, format, extent } in outputs {
        let Some((path, destination)) = file else { continue };
        let bytes = format.encode(&results[*slot], extent, &slots[*slot]);
        encoded.push((destination, bytes.map_err(|failure| failure.about(path.display()))?));
    }
    let mut staged = encoded.iter().map(|(destination, bytes)| destination.stage(bytes)).collect::<Result<Vec<_>>>()?;
    staged.sort_by_key(Staged::is_atomic);
    staged.into_iter().try_for_each(Staged::commit)
}
