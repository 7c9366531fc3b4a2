use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpufs_library::client::{Address, Cancel, Client};
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Server {
    pub process: Child,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpufs"));
        let process =
            command.arg("serve").env("XDG_RUNTIME_DIR", folder.path()).stderr(Stdio::piped()).spawn().unwrap();
        let mut server = Self { process, folder };
        let mut said = BufReader::new(server.process.stderr.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().contains("listening on")));
        server
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("gpufs.sock")
    }

    pub fn client(&self) -> Client {
        Client::connect(&Address::Unix(self.socket()), "", None).unwrap()
    }

    /// Makes shader 1, which runs until the first word of buffer 0 is not 0.
    pub fn load_spinner(&self) -> Client {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/shaders/spin.comp");
        let module = self.folder.path().join("spin.spv");
        let compiled = Command::new("glslangValidator").args(["--quiet", "-V", source, "-o"]).arg(&module).status();
        assert!(compiled.expect("this test needs glslangValidator").success());
        let client = self.client();
        command(&client, "ctl", "n b 4\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0");
        client.write("1/shader", &fs::read(module).unwrap()).unwrap();
        command(&client, "1/ctl", "b 0\nc");
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn command(client: &Client, path: &str, command: &str) -> String {
    client.ctl(path).unwrap().command(command, &Cancel::new()).unwrap()
}

pub fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out");
        thread::sleep(Duration::from_millis(2));
    }
}

pub fn await_runs(client: &Client, count: usize) {
    until(|| String::from_utf8(client.read("1/info").unwrap()).unwrap().contains(&format!("running {count}\n")));
}
