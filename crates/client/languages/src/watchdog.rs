//! Ends a compiler, and all that it has started, when this process ends in any way.
//!
//! The kernel's parent-death signal would reach only the child itself, which may be a script around the real compiler.
//! So the compiler joins the process group of a shell, which waits for the end of a pipe that only we write to.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub const SHELL: &str = "/bin/sh";
/// A stopped member, or the end of a terminal, may bring the group `SIGHUP`.
const SCRIPT: &str = r#"trap '' HUP; read -r _; command -p rm -rf -- "$1"; kill -s KILL 0"#;

/// Does nothing more once it is dropped.
pub struct Watchdog(Child);

impl Watchdog {
    /// It also removes `scratch`, the compiler's private folder.
    pub fn start(scratch: &Path) -> io::Result<Self> {
        let mut shell = Command::new(SHELL);
        shell.args(["-c", SCRIPT, "gpufs-watchdog"]).arg(scratch).env_clear().process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub fn group(&self) -> i32 {
        self.0.id() as i32
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
