use std::fmt::Debug;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpufs::{Device, ErrorKind, Kernel, Options};
use tempfile::TempDir;

pub type Result<T = ()> = gpufs::Result<T>;

pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
pub const MOMENT: Option<Duration> = Some(Duration::from_millis(20));

pub struct Server {
    process: Child,
    /// The unix socket's, and TCP's.
    pub addresses: [String; 2],
    _folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::of("cpu")
    }

    pub fn of(device: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpufs"));
        command.args(["serve", "--device", device, "--no-auth", "--listen"]).arg(folder.path().join("socket"));
        let mut process = command.arg("--listen=127.0.0.1:0").stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut ready = lines.filter_map(|line| Some(line.unwrap().split_once("listening on ")?.1.to_owned()));
        Self { addresses: std::array::from_fn(|_| ready.next().unwrap()), process, _folder: folder }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Way {
    pub device: Device,
    /// Another connection of the same user. Inside this process there is only one.
    pub other: Device,
    pub maps: bool,
}

pub fn embedded() -> Device {
    Options::new().device("cpu").open().unwrap()
}

pub fn on_every_connection(test: impl Fn(&Way) -> Result) {
    let (server, own) = (Server::start(), embedded());
    let remote = |index: usize| {
        let [device, other] = [(); 2].map(|()| Device::connect(&server.addresses[index]).unwrap());
        Way { device, other, maps: index == 0 }
    };
    let own = Way { device: own.clone(), other: own, maps: true };
    for (name, way) in [("embedded", own), ("unix", remote(0)), ("tcp", remote(1))] {
        eprintln!("connection: {name}");
        test(&way).unwrap();
        assert_eq!(objects(&way.device), 0, "the test's handles were dropped");
    }
}

/// How many buffers, shaders and queues the user has.
pub fn objects(device: &Device) -> usize {
    ["buffers", "shaders", "queues"].map(|key| device.info(key).unwrap().unwrap().parse().unwrap()).iter().sum()
}

pub fn spirv(name: &str) -> Vec<u8> {
    let source = format!("{}/../../tests/shaders/{name}.comp", env!("CARGO_MANIFEST_DIR"));
    let module = tempfile::NamedTempFile::new().unwrap();
    let compiled = Command::new("glslangValidator").args(["--quiet", "-V", &source, "-o"]).arg(module.path()).status();
    assert!(compiled.expect("this test needs glslangValidator").success());
    fs::read(module).unwrap()
}

pub fn kernel(device: &Device, spirv: &[u8]) -> Kernel {
    device.shader(spirv).unwrap().kernel("main").unwrap()
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, words: &str) {
    fails(result, ErrorKind::InvalidInput, words);
}

#[track_caller]
pub fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(Some(start.elapsed()) < PATIENCE, "timed out");
        thread::sleep(Duration::from_millis(1));
    }
}
