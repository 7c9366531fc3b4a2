//! `completions`: what a shell needs to complete this command.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

/// Print a shell's completions for gpufs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(gpufs completions bash)\n  gpufs completions fish | source")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        // The generator panics if a write fails, as one into `| head` does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "gpufs", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
