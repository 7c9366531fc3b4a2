//! `ls`, `read`, `write` and `ctl`: a server's tree with no mount.
//!
//! None of them handles signals. Ctrl-C ends the process, and the server cancels a run when its client hangs up.

use std::io::{self, BufRead, Read as _, Write as _};

use anyhow::{Context, Result};
use gpufs_library::client::{Cancel, Client, Kind, Node, OpenMode, Stat, token_from_env};

use crate::connection::Remote;
use crate::new_user;

/// Bytes moved at a time: several messages, which are in flight together.
const CHUNK: usize = 8 << 20;

/// List a directory of a server's tree
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gpufs ls\n  gpufs ls -l 0\n  gpufs ls --connect gpubox:5640 named")]
pub struct Ls {
    /// A path in the tree
    #[arg(default_value = "/")]
    path: String,

    /// Also show permissions and sizes
    #[arg(short)]
    long: bool,

    #[command(flatten)]
    remote: Remote,
}

/// Copy a file of a server's tree to standard output
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gpufs read info\n  gpufs read 0/buffer > result.bin")]
pub struct Read {
    /// A path in the tree
    path: String,

    #[command(flatten)]
    remote: Remote,
}

/// Replace a file of a server's tree with standard input
#[derive(clap::Args)]
#[command(after_help = "\
A ctl file takes one command a line, and its replies are printed.

Examples:
  gpufs write 1/shader < square.spv
  gpufs write ctl < commands.txt")]
pub struct Write {
    /// A path in the tree
    path: String,

    #[command(flatten)]
    remote: Remote,
}

/// Send a command to a ctl file of a server's tree, and print the reply
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gpufs ctl ctl n b 4K         make a buffer, and print its id
  gpufs ctl 1/ctl r main 64    run 64 workgroups of shader 1; Ctrl-C stops them
  gpufs ctl 1 c                a directory stands for its ctl file
  gpufs ctl users add ann      add a user, and say what their client needs")]
pub struct Ctl {
    /// A ctl file, or its directory
    path: String,

    /// The words of the command
    #[arg(required = true, allow_hyphen_values = true)]
    command: Vec<String>,

    #[command(flatten)]
    remote: Remote,
}

impl Ls {
    pub fn run(self) -> Result<()> {
        let entries = entries(&self.remote.client()?, &self.path).context(self.path)?;
        let mut out = io::BufWriter::new(io::stdout().lock());
        for entry in entries {
            if self.long {
                write!(out, "{} {:>12} ", permissions(&entry), entry.len)?;
            }
            writeln!(out, "{}", entry.name)?;
        }
        Ok(out.flush()?)
    }
}

fn entries(client: &Client, path: &str) -> gpufs_library::client::Result<Vec<Stat>> {
    let node = client.walk(path)?;
    let stat = node.stat()?;
    if stat.kind == Kind::Directory { node.list() } else { Ok(vec![stat]) }
}

fn permissions(stat: &Stat) -> &'static str {
    match (stat.kind, stat.writable) {
        (Kind::Directory, _) => "dr-x",
        (_, true) => "-rw-",
        (_, false) => "-r--",
    }
}

impl Read {
    pub fn run(self) -> Result<()> {
        copy_out(&self.remote.client()?, &self.path).context(self.path)
    }
}

fn copy_out(client: &Client, path: &str) -> Result<()> {
    let node = client.walk(path)?;
    anyhow::ensure!(node.stat()?.kind != Kind::Directory, "is a directory; `gpufs ls` lists it");
    let file = node.open(OpenMode { read: true, ..OpenMode::default() })?;
    let (mut out, mut chunk, mut offset) = (io::stdout().lock(), vec![0; CHUNK], 0);
    loop {
        let count = file.read(offset, &mut chunk, &Cancel::new())?;
        out.write_all(&chunk[..count]).and_then(|()| out.flush()).context("cannot write to standard output")?;
        if count == 0 {
            return Ok(());
        }
        offset += count as u64;
    }
}

impl Write {
    pub fn run(self) -> Result<()> {
        write(&self.remote.client()?, &self.path).context(self.path)
    }
}

fn write(client: &Client, path: &str) -> Result<()> {
    let node = client.walk(path)?;
    if node.stat()?.kind != Kind::Ctl {
        return copy_in(&*node);
    }
    let ctl = client.ctl(path)?;
    for (index, line) in io::stdin().lock().lines().enumerate() {
        let line = line.context("cannot read commands from standard input")?;
        print_reply(&ctl.command(&line, &Cancel::new()).with_context(|| format!("line {}", index + 1))?)?;
    }
    Ok(())
}

fn copy_in(node: &dyn Node) -> Result<()> {
    let mut input = io::stdin().lock();
    // Says whether the input has ended.
    let mut next_chunk = |chunk: &mut Vec<u8>| {
        chunk.clear();
        let count = input.by_ref().take(CHUNK as u64).read_to_end(chunk);
        count.and_then(|count| Ok(count < CHUNK || input.fill_buf()?.is_empty())).context("cannot read standard input")
    };
    // The old contents stay until there is input to replace them, for the input may be this file, through a filter.
    let (mut chunk, mut offset, cancel) = (Vec::with_capacity(CHUNK), 0, Cancel::new());
    let mut is_last = next_chunk(&mut chunk)?;
    let file = node.open(OpenMode { read: false, write: true, truncate: false })?;
    while !is_last {
        file.write(offset, &chunk, &cancel)?;
        offset += chunk.len() as u64;
        is_last = next_chunk(&mut chunk)?;
    }
    // Before the last write, since whoever sees that one may answer in the same file, or delete it.
    node.truncate(offset + chunk.len() as u64)?;
    file.write(offset, &chunk, &cancel)?;
    Ok(file.finish(&cancel)?)
}

impl Ctl {
    pub fn run(mut self) -> Result<()> {
        // So that `-1e-3` and `-inf` can be words, clap leaves us all that follows the first word, options included.
        let options = self.command.iter().position(|word| word.starts_with("--")).unwrap_or(self.command.len());
        self.remote.add_options(self.command.split_off(options))?;
        anyhow::ensure!(!self.command.is_empty(), "no command was given");
        let (client, line) = (self.remote.client()?, self.command.join(" "));
        let is_users = self.path.trim_matches('/') == "users";
        let reply = match command(&client, &self.path, &line) {
            Err(error) if is_users && error.errno == libc::ENOENT && client.walk(&self.path).is_err() => {
                let hint = token_from_env().map_or("", |_| "; with GPUFS_TOKEN set, you are that token's user");
                anyhow::bail!("users: only the server's owner has this file{hint}")
            }
            reply => reply.context(self.path)?,
        };
        print_reply(&reply)?;
        // The user has been added, whatever becomes of this.
        if is_users && let Ok(instructions) = new_user::instructions(&client, &line, &reply) {
            _ = io::stderr().write_all(instructions.as_bytes());
        }
        Ok(())
    }
}

fn command(client: &Client, path: &str, command: &str) -> gpufs_library::client::Result<String> {
    let is_directory = client.walk(path)?.stat()?.kind == Kind::Directory;
    let ctl = if is_directory { client.ctl(&format!("{path}/ctl")) } else { client.ctl(path) };
    ctl?.command(command, &Cancel::new())
}

fn print_reply(reply: &str) -> io::Result<()> {
    if reply.is_empty() { Ok(()) } else { writeln!(io::stdout(), "{reply}") }
}
