use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

pub const OTHER: i32 = 1;
pub const USAGE: i32 = 2;
pub const REFUSED: i32 = 3;
pub const WRONG: i32 = 4;
pub const TIMEOUT: i32 = 5;
pub const FINDING: i32 = 6;

/// `result[i] = 2 * source[i]`
pub const DOUBLE: &str = "
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(1) @binding(2) var<storage, read_write> result: array<u32>;
@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&result) { result[id.x] = 2 * source[id.x]; }
}";

pub fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A folder to run in. It starts with `double.wgsl`, and `in.bin` with 1, 2, 3 and 4.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap()).with("double.wgsl", DOUBLE).with("in.bin", words(&[1, 2, 3, 4]))
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(
            self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name().display().to_string()),
        );
        names.sort();
        names
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpufs"));
        command.arg("run").args(line.split_whitespace()).current_dir(&self.0).env_remove("GPUFS");
        command
    }

    pub fn pipe(&self, line: &str, input: &[u8]) -> Output {
        let mut command = self.command(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn prints(&self, line: &str, expected: &str) {
        assert_eq!(printed(self.command(line).output().unwrap()), expected, "{line}");
    }

    /// Checks the exit status, and that standard error has each of `parts`.
    #[track_caller]
    pub fn ends(&self, line: &str, status: i32, parts: &[&str]) {
        ended(self.command(line).output().unwrap(), status, parts);
    }
}

/// What a successful run printed, with `; ` between lines.
#[track_caller]
pub fn printed(output: Output) -> String {
    let text = String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>().join("; ");
    ended(output, 0, &[]);
    text
}

#[track_caller]
pub fn ended(output: Output, status: i32, parts: &[&str]) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{said}");
    for part in parts {
        assert!(said.contains(part), "{part:?} is not in:\n{said}");
    }
}
