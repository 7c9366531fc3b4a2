//! The `gpufs` command.

mod assembly;
mod bench;
mod completions;
mod connection;
mod devices;
mod directgma;
mod draw;
mod exec;
mod files;
mod foreign;
mod launch;
mod list_devices;
mod missing;
mod mount;
mod new_user;
mod place;
mod run;
mod runs;
mod serve;
mod signals;
mod stream;

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

/// For the fuzzers.
pub use stream::{Video, Y4M_MAGIC};

const EXAMPLES: &str = "\
Examples:
  gpufs exec -- PROGRAM                        a Vulkan or WebGPU program, unchanged
  gpufs run SHADER -i 0=in.bin -o 0=out.bin    one job, with no server
  gpufs run SHADER --device check ...          the same, looking for races and other bugs
  gpufs mount /mnt/gpu                         the tree, for any program
  gpufs serve &                                the tree, over 9P
  gpufs ctl ctl n b 4K                         a new buffer on that server

`gpufs COMMAND --help` says more.";

/// Compute shaders with or without a GPU, and a GPU as a file tree
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Exec(exec::Exec),
    Directgma(directgma::Directgma),
    Run(Box<run::Run>),
    Stream(Box<stream::Stream>),
    Draw(draw::Draw),
    Grab(draw::Grab),
    Serve(serve::Serve),
    Mount(mount::Mount),
    Devices(list_devices::Devices),
    Ls(files::Ls),
    Read(files::Read),
    Write(files::Write),
    Ctl(files::Ctl),
    Ps(runs::Ps),
    Kill(runs::Kill),
    Asm(assembly::Asm),
    Dis(assembly::Dis),
    Bench(bench::Bench),
    Completions(completions::Completions),
    /// What a server starts for each user
    #[command(name = gpufs_server::link::COMMAND, hide = true)]
    Worker,
    /// What a worker starts to compile a shader in
    #[command(name = gpufs_device::child::COMMAND, hide = true)]
    CompileForServer {
        max_bytes: u64,
        task: Vec<std::ffi::OsString>,
    },
}

/// People take `check` for a command.
fn with_device_tip(mut error: clap::Error) -> clap::Error {
    if matches!(error.get(ContextKind::InvalidSubcommand), Some(ContextValue::String(word)) if word == "check") {
        let tip = "check is a device: give --device check to `gpufs run` or `gpufs exec`";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Exec(command) => return Ok(command.run()),
        Command::Directgma(command) => return Ok(command.run()),
        Command::Run(command) => return Ok(command.run()),
        Command::Stream(command) => return Ok(command.run()),
        Command::Asm(command) => return Ok(run::finish(command.run())),
        Command::Dis(command) => return Ok(run::finish(command.run())),
        Command::Draw(command) => command.run()?,
        Command::Grab(command) => command.run()?,
        Command::Serve(command) => command.run()?,
        Command::Mount(command) => command.run()?,
        Command::Devices(command) => command.run()?,
        Command::Ls(command) => command.run()?,
        Command::Read(command) => command.run()?,
        Command::Write(command) => command.run()?,
        Command::Ctl(command) => command.run()?,
        Command::Ps(command) => command.run()?,
        Command::Kill(command) => command.run()?,
        Command::Worker => gpufs_server::worker::run()?,
        Command::Bench(command) => command.run()?,
        Command::Completions(command) => command.run(Cli::command())?,
        Command::CompileForServer { max_bytes, task } => gpufs_server::devices::compile_for_server(&task, max_bytes)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A line on standard error. A server outlives whoever was reading that.
fn say(message: impl fmt::Display) {
    let _ = io::stderr().write_all(format!("gpufs: {message}\n").as_bytes());
}

/// As flags and rings spell it.
fn name_of(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().into()
}

pub fn main() -> ExitCode {
    gpufs_limits::address_space::share_heaps();
    let parse = || Cli::try_parse().unwrap_or_else(|error| with_device_tip(error).exit());
    // A preloaded library may have changed the mode, and every thread would inherit that.
    gpufs_spirv::with_default_float_mode(|| dispatch(parse().command)).unwrap_or_else(|error| {
        // Whoever read our output has all that they wanted, as with `| head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
