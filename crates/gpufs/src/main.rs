//! The `gpufs` command.

#[allow(dead_code)]
mod connection;
mod devices;
mod files;
#[allow(dead_code)]
mod signals;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  gpufs run square.comp -i 0=in.bin -o 0=out.bin    one job, with no server
  gpufs mount /mnt/gpu                              the tree, for any program
  gpufs serve &                                     the tree, over 9P
  gpufs ctl ctl n b 4K                              a new buffer on that server

`gpufs COMMAND --help` says more.";

/// A GPU as a file tree
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Ls(files::Ls),
    Read(files::Read),
    Write(files::Write),
    Ctl(files::Ctl),
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Ls(command) => command.run()?,
        Command::Read(command) => command.run()?,
        Command::Write(command) => command.run()?,
        Command::Ctl(command) => command.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    dispatch(Cli::parse().command).unwrap_or_else(|error| {
        // Whoever read our output has all that they wanted, as with `| head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("gpufs: {error:#}");
        ExitCode::FAILURE
    })
}
