//! `exec`: a Vulkan or WebGPU program, unchanged, on our driver.

mod drivers;
mod manifest;
mod supervise;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use gpufs_library::Options;
use gpufs_wire::{BackendType, LimitSet, Rule};

use crate::connection::Remote;
use crate::{launch, say};

const FINDING: u8 = 6;

/// Run a Vulkan or WebGPU program on gpufs
#[derive(clap::Args)]
#[command(after_help = "\
The device is cpu, or with a server its default. The status is the command's. On check it is 6 if the command ended
with 0 and there was a finding. It is 125 if exec itself fails, and 126 or 127 if the command cannot be run or found.

Examples:
  gpufs exec -- llama-cli -m model.gguf            on the CPU, in place of lavapipe
  gpufs exec --device vulkan -- ./program          on this machine's GPU
  gpufs exec --device check -- pytest              find races in the shaders that tests run
  gpufs exec --limits webgpu -- node main.mjs      also what a browser would refuse")]
pub struct Exec {
    #[command(flatten)]
    remote: Remote,

    /// On check, make these findings warnings: a kind, or KIND:FILE:LINE; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,

    /// On check, which is then the default device, also find what passes these limits: webgpu
    #[arg(long, value_name = "NAME")]
    limits: Option<LimitSet>,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Exec {
    pub fn run(self) -> ExitCode {
        self.start().unwrap_or_else(launch::failed)
    }

    fn start(&self) -> Result<ExitCode> {
        let mut drivers = manifest::write()?.into_os_string();
        // Given one name alone, ncnn opens the library by itself, with no loader and no layers.
        drivers.push(":");
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env("VK_DRIVER_FILES", &drivers).env("VK_ICD_FILENAMES", &drivers);
        command.env(gpufs_wire::VULKAN_DRIVERS_VARIABLE, drivers::of_machine());
        command.env_remove("VK_LOADER_DRIVERS_SELECT").env_remove("VK_LOADER_DRIVERS_DISABLE");
        for (name, value) in [("GPUFS_CLAIM_GRAPHICS", "1"), ("GGML_VK_VISIBLE_DEVICES", "0")] {
            command.env(name, std::env::var_os(name).unwrap_or(value.into()));
        }
        if !self.choose_device(&mut command)? {
            let cause = command.exec();
            return Ok(launch::cannot_run(&command, &cause));
        }
        let findings = tempfile::NamedTempFile::new().context("cannot make a file for the findings")?;
        command.env("GPUFS_FINDINGS", std::path::absolute(findings.path())?);
        let status = match supervise::run(&mut command)? {
            Ok(status) => status,
            Err(cause) => return Ok(launch::cannot_run(&command, &cause)),
        };
        let record = std::fs::read(findings.path())?;
        drop(findings);
        let count = record.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).count();
        if record.is_empty() {
            say("no dispatch was checked");
        } else if count > 0 {
            say(format_args!("{count} finding{}", if count == 1 { "" } else { "s" }));
        }
        Ok(if count > 0 && status.success() { FINDING.into() } else { supervise::end_as(status) })
    }

    /// Says whether it is `check`. It is opened here first, as many programs fall back on the CPU without a word.
    fn choose_device(&self, command: &mut Command) -> Result<bool> {
        let address = self.remote.absolute_address()?;
        let from_env = std::env::var("GPUFS_DEVICE").ok().filter(|name| !name.is_empty());
        let usual = if self.limits.is_some() {
            "check"
        } else if address.is_some() {
            ""
        } else {
            "cpu"
        };
        let name = self.remote.device.as_deref().or(from_env.as_deref()).unwrap_or(usual);
        let options = address.iter().fold(Options::new(), |options, address| options.connect(address));
        let device = options.device(name).open()?;
        let backend = device.capabilities().backend_type;
        if backend != BackendType::Checker && self.limits.is_some() {
            bail!("--limits needs the device check, not {}", device.name());
        }
        // With no loader, GPUs may be listed in another order.
        let uuid = device.capabilities().gpu_uuid.as_ref().filter(|_| address.is_none());
        command.env("GPUFS_DEVICE", uuid.map_or_else(|| device.name().into(), |uuid| format!("vulkan-{uuid}")));
        command.envs(name.split_once(':').map(|(_, token)| ("GPUFS_TOKEN", token)));
        command.env("GPUFS", address.unwrap_or_default());
        command.env("GPUFS_ALLOW", Vec::from_iter(self.allow.iter().map(Rule::to_string)).join(" "));
        command.env("GPUFS_LIMITS", self.limits.map(|limits| limits.to_string()).unwrap_or_default());
        Ok(backend == BackendType::Checker)
    }
}
