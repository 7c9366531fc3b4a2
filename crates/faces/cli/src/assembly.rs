//! `asm` and `dis`: between SPIR-V's binary and its text.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use gpufs_spirv::text::{self, AssemblyOptions, DisassemblyOptions, Version};

use crate::run::failure::{Failure, Result, note};
use crate::run::files::{self, Destination};
use crate::run::{input_name, is_standard};

/// Assemble SPIR-V text, in the syntax of spirv-as
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gpufs asm square.spvasm -o square.spv
  gpufs dis old.spv | sed 's/LocalSize 64/LocalSize 256/' | gpufs asm -o new.spv")]
pub struct Asm {
    #[command(flatten)]
    files: Files,

    /// The module's version: spv1.0 to spv1.6, or vulkan1.0 to vulkan1.4 [default: the text's `; Version:`, or spv1.6]
    #[arg(long, value_name = "ENV")]
    target_env: Option<Version>,

    /// Make %12 id 12, and number only the ids that have names
    #[arg(long)]
    preserve_numeric_ids: bool,
}

/// Disassemble a SPIR-V module, in the syntax of spirv-dis
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gpufs dis square.spv\n  gpufs dis --raw-id square.spv -o square.spvasm")]
pub struct Dis {
    #[command(flatten)]
    files: Files,

    /// Write ids as numbers, not as names
    #[arg(long)]
    raw_id: bool,

    /// Leave out the opening comment, and with it the version
    #[arg(long)]
    no_header: bool,

    /// Do not line up the opcodes
    #[arg(long)]
    no_indent: bool,
}

#[derive(clap::Args)]
struct Files {
    /// The input; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// The output; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
}

impl Asm {
    pub fn run(&self) -> Result<()> {
        let Files { file, output } = &self.files;
        if is_standard(output) && io::stdout().is_terminal() {
            return Err(Failure::usage("a binary would garble the terminal; redirect it, or add -o FILE"));
        }
        let (source, name) = (files::read(file)?, input_name(file));
        if gpufs_spirv::is_binary(&source) {
            return Err(Failure::other("it is a SPIR-V binary already; `gpufs dis` gives its text").about(name));
        }
        let options = AssemblyOptions { version: self.target_env, preserve_numeric_ids: self.preserve_numeric_ids };
        let assembled = text::assemble(&source, options).map_err(|error| Failure::other(error.report(&name)))?;
        if let Some(undefined) = assembled.undefined {
            note(undefined.report(&name));
        }
        self.files.save(&assembled.binary)
    }
}

impl Dis {
    pub fn run(&self) -> Result<()> {
        let file = &self.files.file;
        let options = DisassemblyOptions { raw_ids: self.raw_id, no_header: self.no_header, no_indent: self.no_indent };
        let text = text::disassemble(&files::read(file)?, options);
        self.files.save(text.map_err(|error| Failure::other(error).about(input_name(file)))?.as_bytes())
    }
}

impl Files {
    fn save(&self, bytes: &[u8]) -> Result<()> {
        let destination = Destination::check_for_text(&self.output)?;
        destination.spare(&self.file, "the input")?;
        destination.stage(bytes)?.commit()
    }
}
