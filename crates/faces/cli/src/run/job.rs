//! Runs a job on a device, through the library.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use gpufs_languages::Shader;
use gpufs_library::binder::{Grid, Role};
use gpufs_library::{Batch, CompileOptions, Device, Kernel, Options};
use gpufs_texture::Image;

use super::args::{Images, Run};
use super::failure::{Failure, Kind, Result, counted};
use super::{image, shader};
use crate::say;

/// How long a job gets to stop when its time is up. A run needs far less, but a compile or a dead server never does.
const GRACE: Duration = Duration::from_secs(1);

pub struct Job<'a> {
    pub shader: &'a Shader,
    pub options: CompileOptions,
    pub grid: Grid,
    pub images: &'a Images,
    /// One for each of the shader's slots.
    pub buffers: Vec<Buffer<'a>>,
}

pub struct Buffer<'a> {
    pub size: u64,
    /// Its first bytes. The rest are zero.
    pub contents: &'a [u8],
    pub read_back: bool,
    pub image: Option<Image>,
}

/// Also prints the device's warning, if it has one.
pub fn open(options: &Options) -> Result<Device> {
    let device = options.open()?;
    crate::devices::warn(device.capabilities());
    Ok(device)
}

/// Does `work` on a device, with the time by which it must be done.
///
/// Ctrl-C ends the process, and a server cancels and frees the job of a client that hangs up.
pub fn with_device<T>(args: &Run, name: &str, work: impl FnOnce(&Device, Option<Instant>) -> Result<T>) -> Result<T> {
    let options = args.connection.options().map_err(Failure::other)?.device(name);
    let deadline = args.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let attempt = || work(&open(&options)?, deadline);
    let Some((timeout, deadline)) = args.timeout.zip(deadline) else { return attempt() };
    let timed_out = || Failure::new(Kind::Timeout, format!("timed out after {timeout:?}"));
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if finished.recv_timeout(timeout.saturating_add(GRACE)) == Err(RecvTimeoutError::Timeout) {
                abandon(&timed_out().message, Kind::Timeout as u8);
            }
        });
        let result = attempt();
        drop(running);
        if Instant::now() >= deadline { Err(timed_out()) } else { result }
    })
}

impl Job<'_> {
    /// Each buffer's bytes after the run, or none where they were not asked for.
    pub fn run(&self, device: &Device, deadline: Option<Instant>) -> Result<Vec<Vec<u8>>> {
        let mut kernel = shader::compile(device, self.shader, &self.options, Some(self.grid))?;
        self.images.set_samplers(&self.shader.signature, &mut kernel);
        let mut made = Vec::new();
        for (index, (slot, buffer)) in self.shader.signature.slots.iter().zip(&self.buffers).enumerate() {
            let Buffer { size, contents, .. } = *buffer;
            if slot.role == Role::Push {
                shader::set_push(&mut kernel, slot, contents)?;
                continue;
            } else if slot.is_opaque() {
                made.push(
                    buffer.image.map(|image| image::bind(device, &mut kernel, slot, image, contents)).transpose()?,
                );
                continue;
            }
            let size = if slot.role == Role::Uniform { size.max(slot.padded_size()) } else { size } as usize;
            // An empty buffer would have no address.
            let new = device.buffer::<u8>(size.max(4)).map_err(|error| Failure::from(error).about(&slot.name))?;
            new.write(0, contents)?;
            kernel.bind_nth(index, new.slice(..size)?);
            made.push(Some(new));
        }
        let (queue, batch) = (device.queue()?, self.batch(device, &kernel)?);
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let outcome = queue.wait(queue.submit(&batch)?, left).inspect_err(|_| _ = queue.stop());
        let findings = kernel.log().map(|log| show_log(&log));
        let summary = |count| format!("{}: {}", self.shader.binary.name, counted(count, "finding"));
        outcome.map_err(|error| Failure::from(error).summarize(findings.clone().unwrap_or(0), summary))?;
        findings?;
        let results = self.buffers.iter().zip(&made).zip(&self.shader.signature.slots).map(|((buffer, made), slot)| {
            let Some(made) = made.as_ref().filter(|_| buffer.read_back) else { return Ok(Vec::new()) };
            if let Some((ty, image)) = slot.image.zip(buffer.image) {
                return image::read(made, slot, &ty, &image);
            }
            let mut bytes = super::format::zeroed(buffer.size)?;
            made.read(0, &mut bytes)?;
            Ok(bytes)
        });
        results.collect()
    }

    fn batch(&self, device: &Device, kernel: &Kernel) -> Result<Batch> {
        let (mut batch, size) = (Batch::new(), kernel.workgroup_size());
        match self.grid {
            // A packet counts invocations in 32 bits, and an indirect one workgroups.
            Grid::Workgroups(groups) if (0..3).any(|axis| groups[axis].checked_mul(size[axis]).is_none()) => {
                batch.dispatch_indirect(kernel, &device.upload(&groups)?)?
            }
            grid => batch.dispatch_grid(kernel, grid)?,
        };
        Ok(batch)
    }
}

/// Shows what a shader's runs printed, and what was found wrong with them. Gives the number of findings that are no
/// warnings.
pub fn show_log(log: &str) -> u64 {
    let mut findings = 0;
    for line in log.lines() {
        if let Some(printed) = line.strip_prefix("printf: ") {
            _ = writeln!(io::stderr(), "{printed}");
        } else if let Some(finding) = line.strip_prefix("error: ") {
            say(finding);
            findings += 1;
        } else if line.starts_with("warning: ") {
            say(line);
        }
    }
    findings
}

/// Ends the process while other threads are at work.
pub fn abandon(message: &str, status: u8) -> ! {
    say(message);
    // SAFETY: `_exit` takes no memory. Unlike `exit`, it runs no destructor of libLLVM under a thread that is in it.
    unsafe { libc::_exit(status.into()) }
}
