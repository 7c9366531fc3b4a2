//! Runs a job through the file tree, as any other client would.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use gpufs_client::{Cancel, Client, Ctl, Error};

use super::args::Run;
use super::failure::{Failure, Kind, Result, counted, say};
use super::shader::Shader;
use crate::connection::RootInfo;

/// How long a cancelled job gets to stop. A run needs far less, but a compile or a dead server may never notice.
const GRACE: Duration = Duration::from_secs(1);

pub struct Job<'a> {
    pub shader: &'a Shader,
    pub groups: [u32; 3],
    pub push: &'a [u8],
    pub buffers: Vec<Buffer<'a>>,
}

pub struct Buffer<'a> {
    pub name: &'a str,
    pub set: u32,
    pub binding: u32,
    pub element: u32,
    pub size: u64,
    /// Its first bytes. The rest are zero.
    pub contents: &'a [u8],
    pub read_back: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Does `work` on a tree, and frees all that it made there.
///
/// Ctrl-C ends the process, and a server cancels and frees the job of a client that hangs up.
pub fn with_tree<T>(args: &Run, device: &str, work: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
    let cancel = &Cancel::new();
    let attempt = || {
        let client = args.connection.client_of(device).map_err(|error| Failure::other(format!("{error:#}")))?;
        let tree = Tree { root: client.ctl("ctl")?, client, cancel };
        tree.command("autofree")?;
        work(&tree)
    };
    let Some(timeout) = args.timeout else { return attempt() };
    let timed_out = || Failure::new(Kind::Timeout, format!("timed out after {timeout:?}"));
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let outlasts = |time| finished.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if outlasts(timeout) {
                cancel.cancel();
                if outlasts(GRACE) {
                    abandon(&timed_out().message, Kind::Timeout as u8);
                }
            }
        });
        let result = attempt();
        drop(running);
        if cancel.is_cancelled() { Err(timed_out()) } else { result }
    })
}

impl Job<'_> {
    /// Each buffer's bytes after the run, or none where they were not asked for.
    pub fn run(&self, tree: &Tree) -> Result<Vec<Vec<u8>>> {
        let (id, shader) = tree.compile(self.shader)?;
        if !self.push.is_empty() {
            tree.client.write(&format!("{id}/push"), self.push)?;
        }
        let ids =
            self.buffers.iter().map(|buffer| tree.new_buffer(buffer).map_err(|failure| failure.about(buffer.name)));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        if let Some(pool) = self.bind(tree, &ids)? {
            shader.command(&format!("b {pool}"), tree.cancel)?;
        }
        let [x, y, z] = self.groups;
        let outcome = shader.command(&format!("r {} {x} {y} {z}", self.shader.entry), tree.cancel);
        let findings = tree.client.read(&format!("{id}/log")).map(|log| show_log(&String::from_utf8_lossy(&log)));
        match outcome {
            Err(error) if error.errno == libc::EUCLEAN => {
                let summary = findings.map(|count| format!("{}: {}", self.shader.name, counted(count, "finding")));
                return Err(Failure::new(Kind::Finding, summary.unwrap_or_else(|_| error.to_string())));
            }
            outcome => _ = (outcome?, findings?),
        }
        let results = self.buffers.iter().zip(&ids);
        results
            .map(|(buffer, id)| if buffer.read_back { tree.read_buffer(id, buffer.size) } else { Ok(Vec::new()) })
            .collect()
    }

    /// Makes a pool that holds every buffer, if there are any.
    fn bind(&self, tree: &Tree, ids: &[String]) -> Result<Option<String>> {
        let mut counts = BTreeMap::new();
        for buffer in &self.buffers {
            let count = counts.entry(buffer.set).or_insert(0);
            *count = (u64::from(buffer.binding) + 1).max(*count);
        }
        let Some((&last_set, _)) = counts.last_key_value() else { return Ok(None) };
        let pool = tree.command(&format!("n p {}", u64::from(last_set) + 1))?;
        for (set, count) in counts {
            tree.command(&format!("s {pool} {set} {count}"))?;
        }
        for (Buffer { set, binding, element, .. }, id) in self.buffers.iter().zip(ids) {
            tree.command(&format!("b {id} {pool} {set} {binding}[{element}]"))?;
        }
        Ok(Some(pool))
    }
}

/// A tree, and the open `ctl` file whose closing frees all that the job made.
pub struct Tree<'a> {
    root: Ctl,
    client: Client,
    cancel: &'a Cancel,
}

impl Tree<'_> {
    fn command(&self, command: &str) -> Result<String> {
        Ok(self.root.command(command, self.cancel)?)
    }

    pub fn device(&self) -> Result<String> {
        let info = RootInfo::read(&self.client).map_err(|error| Failure::other(format!("{error:#}")))?;
        Ok(info.get("device").unwrap_or_default().into())
    }

    /// The id and the ctl file of a new shader.
    pub fn compile(&self, shader: &Shader) -> Result<(String, Ctl)> {
        let Shader { name, spirv, specialization, entry, .. } = shader;
        // The name goes into a command line, where it must stay one word.
        if entry.is_empty() || entry.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Failure::refused(format!("{name}: the entry point's name, {entry:?}, is not one word")));
        }
        let id = self.command("n s")?;
        self.client.write(&format!("{id}/shader"), spirv)?;
        let ctl = self.client.ctl(&format!("{id}/ctl"))?;
        for (constant, bits) in specialization {
            ctl.command(&format!("spec {constant} {bits:#x}"), self.cancel)?;
        }
        if let Some(lanes) = shader.subgroup_size {
            ctl.command(&format!("subgroup {lanes}"), self.cancel)?;
        }
        match ctl.command("c", self.cancel) {
            Err(error) if error.errno == libc::EINVAL => Err(Failure::refused(error).about(name)),
            compiled => Ok(compiled.map(|_| (id, ctl))?),
        }
    }

    fn new_buffer(&self, buffer: &Buffer) -> Result<String> {
        let id = self.command(&if buffer.size == 0 { "n b".into() } else { format!("n b {}", buffer.size) })?;
        if !buffer.contents.is_empty() {
            self.client.write(&format!("{id}/buffer"), buffer.contents)?;
        }
        Ok(id)
    }

    fn read_buffer(&self, id: &str, size: u64) -> Result<Vec<u8>> {
        let bytes = self.client.read(&format!("{id}/buffer"))?;
        if bytes.len() as u64 != size {
            return Err(Failure::other(format!("buffer {id} came back with {} of its {size} bytes", bytes.len())));
        }
        Ok(bytes)
    }
}

/// Shows what a shader's runs printed, and what was found wrong with them. Gives the number of findings.
pub fn show_log(log: &str) -> u64 {
    let mut findings = 0;
    for line in log.lines() {
        if let Some(printed) = line.strip_prefix("printf: ") {
            _ = writeln!(io::stderr(), "{printed}");
        } else if let Some(finding) = line.strip_prefix("error: ") {
            say(finding);
            findings += 1;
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
