//! A shell's view of a tree, and shaders for it.

use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gpufs_device::Device;
use gpufs_engine::Engine;
use gpufs_server::devices::Devices;
use gpufs_tree::{Server, User};
use gpufs_wire::{Cancel, File, Node, OpenMode, Result, Shared, Sharing};

pub const READ: OpenMode = OpenMode { read: true, write: false, truncate: false };
pub const BOTH: OpenMode = OpenMode { read: true, write: true, truncate: false };
pub const REPLACE: OpenMode = OpenMode { read: false, write: true, truncate: true };

/// Four words a workgroup: `v = v * gain + shift.x + shift.y + BIAS`.
pub static AFFINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    glsl(
        "layout(local_size_x = 4) in;
        layout(constant_id = 3) const int BIAS = -1;
        layout(binding = 0) buffer Data { int v[]; };
        layout(push_constant) uniform Push { int gain; ivec2 shift; };
        void main() { uint i = gl_GlobalInvocationID.x; v[i] = v[i] * gain + shift.x + shift.y + BIAS; }",
    )
});

/// Adds 1 to word 0 for each workgroup.
pub static COUNT: LazyLock<Vec<u8>> =
    LazyLock::new(|| glsl("layout(binding = 0) buffer Data { uint v[]; }; void main() { atomicAdd(v[0], 1); }"));

pub fn glsl(body: &str) -> Vec<u8> {
    build("glslangValidator", &["-V"], &format!("#version 450\n{body}\n"))
}

pub fn assemble(text: &str) -> Vec<u8> {
    build("spirv-as", &["--target-env", "vulkan1.1"], text)
}

fn build(tool: &str, flags: &[&str], source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.comp"), folder.path().join("out.spv"));
    std::fs::write(&input, source).unwrap();
    let done = Command::new(tool).args(flags).arg("-o").args([&output, &input]).output();
    let done = done.unwrap_or_else(|error| panic!("these tests need {tool}: {error}"));
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&[done.stdout, done.stderr].concat()));
    std::fs::read(output).unwrap()
}

/// Also for the tests that need a run to go on until they end it: lavapipe cuts every loop short.
pub fn cpu() -> Arc<dyn Device> {
    Devices::new(None).open("cpu").unwrap()
}

/// The device under test: `GPUFS_TEST_DEVICE`, else `cpu`.
pub fn device() -> Arc<dyn Device> {
    std::env::var("GPUFS_TEST_DEVICE").map_or_else(|_| cpu(), |name| Devices::new(None).open(&name).unwrap())
}

pub fn bytes(words: &[i32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[track_caller]
pub fn fails<T>(result: Result<T>, errno: i32, message: &str) {
    let Err(error) = result else { panic!("expected the error: {message}") };
    assert_eq!((error.errno, error.message.as_str()), (errno, message));
}

#[track_caller]
pub fn fails_with<T>(result: Result<T>, errno: i32, part: &str) {
    let Err(error) = result else { panic!("expected an error with: {part}") };
    assert!(error.errno == errno && error.message.contains(part), "expected {errno} and {part:?}, got {error:?}");
}

pub struct Open(Box<dyn File>);

impl Open {
    pub fn read(&self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let mut data = vec![0xee; count];
        let count = self.0.read(offset, &mut data, &Cancel::new())?;
        data.truncate(count);
        Ok(data)
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.0.write(offset, data, &Cancel::new())
    }

    pub fn finish(&self) -> Result<()> {
        self.0.finish(&Cancel::new())
    }

    pub fn all(&self) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        loop {
            match self.read(all.len() as u64, 1000)? {
                piece if piece.is_empty() => return Ok(all),
                piece => all.extend(piece),
            }
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.all().unwrap()).unwrap()
    }

    pub fn say(&self, commands: &str) -> Result<()> {
        self.say_until(commands, &Cancel::new())
    }

    pub fn say_until(&self, commands: &str, cancel: &Cancel) -> Result<()> {
        self.0.write(0, commands.as_bytes(), cancel)
    }
}

#[derive(Clone)]
pub struct Shell(pub Arc<dyn Node>);

impl Shell {
    pub fn new() -> Self {
        Self::on(device())
    }

    pub fn on(device: Arc<dyn Device>) -> Self {
        Self::attach(&Server::new(Engine::new(vec![device])), "glenda", "")
    }

    pub fn attach(server: &Server, user: &str, device: &str) -> Self {
        Self(server.attach(&User::new(user), device).unwrap())
    }

    /// Buffer 0 holds `words` and is at set 0, binding 0 of pool 0. Shader 1 uses that pool, and is compiled.
    pub fn ready(module: &[u8], words: &[i32]) -> Self {
        Self::new().loaded(module, words)
    }

    pub fn loaded(self, module: &[u8], words: &[i32]) -> Self {
        self.ok("ctl", "n b\nn s\nn p 1\ns 0 0 4\nb 0 0 0 0");
        self.put("0/buffer", &bytes(words)).unwrap();
        self.put("1/shader", module).unwrap();
        self.ok("1/ctl", "b 0\nc");
        self
    }

    pub fn node(&self, path: &str) -> Result<Arc<dyn Node>> {
        path.split('/').filter(|name| !name.is_empty()).try_fold(self.0.clone(), |node, name| node.walk(name))
    }

    pub fn open(&self, path: &str, mode: OpenMode) -> Result<Open> {
        self.node(path)?.open(mode).map(Open)
    }

    #[track_caller]
    pub fn hold(&self, path: &str) -> Open {
        self.open(path, BOTH).unwrap()
    }

    /// `cat >PATH`
    pub fn put(&self, path: &str, data: &[u8]) -> Result<()> {
        self.open(path, REPLACE)?.write(0, data)
    }

    /// `echo COMMANDS >PATH`
    pub fn echo(&self, path: &str, commands: &str) -> Result<()> {
        self.put(path, format!("{commands}\n").as_bytes())
    }

    #[track_caller]
    pub fn ok(&self, path: &str, commands: &str) {
        self.echo(path, commands).unwrap();
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Vec<u8> {
        self.open(path, READ).unwrap().all().unwrap()
    }

    #[track_caller]
    pub fn cat(&self, path: &str) -> String {
        String::from_utf8(self.get(path)).unwrap()
    }

    #[track_caller]
    pub fn words(&self, path: &str) -> Vec<i32> {
        self.get(path).chunks(4).map(|word| i32::from_le_bytes(word.try_into().unwrap())).collect()
    }

    #[track_caller]
    pub fn ls(&self, path: &str) -> String {
        let entries = self.node(path).unwrap().list().unwrap();
        entries.into_iter().map(|entry| entry.name).collect::<Vec<_>>().join(" ")
    }

    /// The value of a key of an `info` file.
    #[track_caller]
    pub fn value(&self, path: &str, key: &str) -> String {
        let text = self.cat(path);
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {key} in:\n{text}")).into()
    }

    #[track_caller]
    pub fn number(&self, path: &str, key: &str) -> u64 {
        self.value(path, key).parse().unwrap()
    }
}

/// The bus, as these tests use it.
impl Shell {
    /// The reply to a command, without its newline.
    pub fn ask(&self, path: &str, command: &str) -> Result<String> {
        let ctl = self.hold(path);
        ctl.say(command).map(|()| ctl.text().trim_end().into())
    }

    /// Puts a buffer on the bus, and gives the addresses of its surface and its marker.
    #[track_caller]
    pub fn resident(&self, id: u32, guests: &str) -> (u64, u64) {
        let reply = self.ask(&format!("{id}/ctl"), &format!("resident {guests}")).unwrap();
        let address = |word: &str| u64::from_str_radix(word.strip_prefix("0x").unwrap(), 16).unwrap();
        reply.split_once(' ').map(|(surface, marker)| (address(surface), address(marker))).unwrap()
    }

    pub fn window(&self, size: u64, (surface, marker): (u64, u64)) -> Result<String> {
        self.ask("ctl", &format!("n x {size} {surface:#x} {marker:#x}"))
    }

    /// Returns once the wait is under way.
    pub fn start_wait(&self, id: u32, arguments: &str, cancel: &Cancel) -> JoinHandle<Result<()>> {
        let waiting = || self.number(&format!("{id}/info"), "waiting");
        let (before, start) = (waiting(), Instant::now());
        let (ctl, command, cancel) = (self.hold(&format!("{id}/ctl")), format!("wait {arguments}"), cancel.clone());
        let waiter = thread::spawn(move || ctl.say_until(&command, &cancel));
        while waiting() == before {
            assert!(start.elapsed() < Duration::from_secs(30), "the wait never began");
            thread::sleep(Duration::from_millis(1));
        }
        waiter
    }

    pub fn share(&self, path: &str, how: Sharing) -> Result<Option<Shared>> {
        self.hold(path).0.share(how)
    }
}

/// The trees of ann, bob and eve on one server.
pub fn three_users() -> [Shell; 3] {
    let server = Server::new(Engine::new(vec![device()]));
    ["ann", "bob", "eve"].map(|user| Shell::attach(&server, user, ""))
}
