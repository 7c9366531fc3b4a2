//! Runs a job through the file tree, as any other client would.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use gpufs_client::{Cancel, Client, Ctl, Error};
use gpufs_spirv::Specialization;

use super::failure::{Failure, Kind, Result, say};
use crate::connection::Connection;

/// How long a cancelled job gets to stop. A run needs far less, but a compile or a dead server may never notice.
const GRACE: Duration = Duration::from_secs(1);

pub struct Job<'a> {
    /// What messages call the shader.
    pub name: &'a str,
    pub spirv: &'a [u8],
    pub specialization: &'a Specialization,
    pub entry: &'a str,
    pub groups: [u32; 3],
    pub push: &'a [u8],
    pub buffers: Vec<Buffer<'a>>,
}

pub struct Buffer<'a> {
    pub name: &'a str,
    pub set: u32,
    pub binding: u32,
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

impl Job<'_> {
    /// Each buffer's bytes after the run, or none where they were not asked for.
    ///
    /// Ctrl-C needs no handler: it ends the process, and a server cancels and frees the job of a client that hangs up.
    pub fn run(&self, connection: &Connection, timeout: Option<Duration>) -> Result<Vec<Vec<u8>>> {
        let cancel = &Cancel::new();
        let attempt = || {
            let client = connection.client().map_err(|error| Failure::other(format!("{error:#}")))?;
            self.run_on(&client, cancel)
        };
        let Some(timeout) = timeout else { return attempt() };
        let timed_out = || Failure::new(Kind::Timeout, format!("{}: timed out after {timeout:?}", self.name));
        let (running, finished) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let outlasts = |time| finished.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
                if outlasts(timeout) {
                    cancel.cancel();
                    if outlasts(GRACE) {
                        abandon(&timed_out());
                    }
                }
            });
            let result = attempt();
            drop(running);
            if cancel.is_cancelled() { Err(timed_out()) } else { result }
        })
    }

    fn run_on(&self, client: &Client, cancel: &Cancel) -> Result<Vec<Vec<u8>>> {
        let tree = Tree { client, root: client.ctl("ctl")?, cancel };
        tree.command("autofree")?;
        let shader = self.compile(&tree)?;
        let ids =
            self.buffers.iter().map(|buffer| tree.new_buffer(buffer).map_err(|failure| failure.about(buffer.name)));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        if let Some(pool) = self.bind(&tree, &ids)? {
            shader.command(&format!("b {pool}"), cancel)?;
        }
        let [x, y, z] = self.groups;
        shader.command(&format!("r {} {x} {y} {z}", self.entry), cancel)?;
        let results = self.buffers.iter().zip(&ids);
        results
            .map(|(buffer, id)| if buffer.read_back { tree.read_buffer(id, buffer.size) } else { Ok(Vec::new()) })
            .collect()
    }

    fn compile(&self, tree: &Tree) -> Result<Ctl> {
        // The name goes into a command line, where it must stay one word.
        if self.entry.is_empty() || self.entry.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Failure::refused(format!(
                "{}: the entry point's name, {:?}, is not one word",
                self.name, self.entry
            )));
        }
        let id = tree.command("n s")?;
        tree.client.write(&format!("{id}/shader"), self.spirv)?;
        let shader = tree.client.ctl(&format!("{id}/ctl"))?;
        for (constant, bits) in self.specialization {
            shader.command(&format!("spec {constant} {bits:#x}"), tree.cancel)?;
        }
        shader.command("c", tree.cancel).map_err(|error| match error.errno {
            libc::EINVAL => Failure::refused(error).about(self.name),
            _ => error.into(),
        })?;
        if !self.push.is_empty() {
            tree.client.write(&format!("{id}/push"), self.push)?;
        }
        Ok(shader)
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
        for (Buffer { set, binding, .. }, id) in self.buffers.iter().zip(ids) {
            tree.command(&format!("b {id} {pool} {set} {binding}"))?;
        }
        Ok(Some(pool))
    }
}

/// A tree, and the open `ctl` file whose closing frees all that the job made.
struct Tree<'a> {
    client: &'a Client,
    root: Ctl,
    cancel: &'a Cancel,
}

impl Tree<'_> {
    fn command(&self, command: &str) -> Result<String> {
        Ok(self.root.command(command, self.cancel)?)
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

fn abandon(failure: &Failure) -> ! {
    say(&failure.message);
    // SAFETY: `_exit` takes no memory. Unlike `exit`, it runs no destructor of libLLVM under a thread that is in it.
    unsafe { libc::_exit(failure.kind as i32) }
}
