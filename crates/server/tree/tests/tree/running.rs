//! What happens while a run or a compile is under way.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Barrier, LazyLock};
use std::time::{Duration, Instant};

use gpufs_device::{Capabilities, Command, Compiled, Context, Device, Memory, Submission};
use gpufs_wire::{Cancel, Result};
use libc::{EBUSY, ECANCELED, EIO};

use crate::support::*;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Counts itself in word 1. If `spin` is set, waits until word 0 is not 0. Then adds `gift` to word 2.
static SPIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    glsl(
        "layout(binding = 0) buffer Data { int go; int started; int result; };
        layout(push_constant) uniform Push { int spin; int gift; };
        void main() {
            atomicAdd(started, 1);
            while (spin != 0 && atomicOr(go, 0) == 0) {}
            atomicAdd(result, gift);
        }",
    )
});

/// A write that blocks on another thread.
struct Blocked {
    cancel: Cancel,
    outcome: Receiver<Result<()>>,
}

impl Blocked {
    fn on(ctl: Arc<Open>, commands: &'static str) -> Self {
        let (cancel, (sender, outcome)) = (Cancel::new(), channel());
        let theirs = cancel.clone();
        std::thread::spawn(move || sender.send(ctl.say_until(commands, &theirs)));
        Self { cancel, outcome }
    }

    /// Returns once shader 1 is spinning on buffer 0.
    fn spinning(sh: &Shell, commands: &'static str) -> Self {
        let (before, deadline) = (sh.words("0/buffer")[1], Instant::now() + PATIENCE);
        sh.ok("1/ctl", "set spin 1");
        let run = Self::on(Arc::new(sh.hold("1/ctl")), commands);
        while sh.words("0/buffer")[1] == before {
            assert!(Instant::now() < deadline, "the run did not start: {}", sh.cat("error"));
            std::thread::sleep(Duration::from_millis(1));
        }
        run
    }

    fn outcome(&self) -> Result<()> {
        self.outcome.recv_timeout(PATIENCE).expect("the write did not return")
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

fn spinner() -> Shell {
    Shell::on(cpu()).loaded(&SPIN, &[0; 3])
}

#[test]
fn stop_ends_every_run_of_the_shader_and_the_next_one_works() {
    let sh = spinner();
    let runs = [(); 2].map(|()| Blocked::spinning(&sh, "r main\nname never"));
    sh.ok("ctl", "n s\nstop 2\nstop 0");
    assert_eq!([sh.value("info", "running"), sh.value("1/info", "running")], ["2", "2"]);
    sh.ok("ctl", "stop 1");
    for run in runs {
        fails(run.outcome(), ECANCELED, "the run was stopped");
        assert!(!run.cancel.is_cancelled());
    }
    sh.put("0/buffer", &[0; 12]).unwrap();
    sh.ok("1/ctl", "set Push 0 5\nr main");
    assert_eq!(sh.words("0/buffer"), [0, 1, 5]);
    assert_eq!([sh.value("1/info", "runs"), sh.value("1/info", "running"), sh.ls("named")], ["1", "0", ""]);
}

#[test]
fn buffers_are_free_as_soon_as_stop_or_a_run_returns() {
    let sh = spinner();
    for _ in 0..20 {
        let _run = Blocked::spinning(&sh, "r main 1000");
        sh.ok("ctl", "stop 1");
        sh.put("0/buffer", &[0; 12]).unwrap();
        sh.ok("1/ctl", "set spin 0\nr main 20000");
        sh.put("0/buffer", &[0; 12]).unwrap();
    }
}

#[test]
fn an_interrupted_write_ends_only_its_own_run() {
    let sh = spinner();
    let [first, second] = [(); 2].map(|()| Blocked::spinning(&sh, "r main"));
    first.cancel.cancel();
    fails(first.outcome(), ECANCELED, "the run was interrupted");
    fails(sh.hold("1/ctl").say_until("r main", &first.cancel), ECANCELED, "the run was interrupted");
    assert_eq!(sh.words("0/buffer")[1], 2);
    sh.hold("0/buffer").write(0, &[1]).unwrap();
    second.outcome().unwrap();
}

#[test]
fn deleting_a_shader_ends_its_runs() {
    let sh = spinner();
    let run = Blocked::spinning(&sh, "r main");
    sh.ok("ctl", "d 1");
    sh.ok("0/ctl", "size 4");
    fails(run.outcome(), ECANCELED, "the run was stopped");
}

#[test]
fn autofree_ends_runs() {
    let sh = Shell::on(cpu());
    let ctl = sh.hold("ctl");
    ctl.say("autofree\nn b 12\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0").unwrap();
    sh.put("1/shader", &SPIN).unwrap();
    sh.ok("1/ctl", "b 0\nc");
    let run = Blocked::spinning(&sh, "r main");
    drop(ctl);
    fails(run.outcome(), ECANCELED, "the run was stopped");
    assert_eq!(sh.ls(""), "ctl info desc error named bus stats ps kill");
}

#[test]
fn a_buffer_in_use_keeps_its_size() {
    let sh = spinner();
    sh.ok("ctl", "n b");
    sh.put("2/buffer", &bytes(&[1; 3])).unwrap();
    let run = Blocked::spinning(&sh, "r main @2");
    let busy = "buffer 0 cannot be resized while a run uses it";
    fails(sh.echo("0/ctl", "size 16"), EBUSY, busy);
    fails(sh.open("0/buffer", REPLACE), EBUSY, busy);
    fails(sh.hold("0/buffer").write(10, b"abc"), EBUSY, busy);
    assert_eq!((sh.words("0/buffer"), sh.value("0/info", "fixed")), (vec![0, 1, 0], "no".into()));
    sh.ok("0/ctl", "size 12");
    sh.hold("0/buffer").write(0, &[1]).unwrap();
    run.outcome().unwrap();
    sh.ok("0/ctl", "size 16");
}

#[test]
fn a_run_keeps_what_it_started_with_and_holds_up_nothing() {
    let sh = spinner();
    sh.ok("1/ctl", "set gift 7");
    let run = Blocked::spinning(&sh, "r main");
    sh.ok("ctl", "n b 12\nb 2 0 0 0");
    sh.ok("1/ctl", "set Push 0 100\nr main");
    assert_eq!(sh.words("2/buffer"), [0, 1, 100]);
    sh.put("1/shader", &COUNT).unwrap();
    sh.ok("1/ctl", "c\nr main");
    sh.ok("ctl", "d p 0");
    sh.hold("0/buffer").write(0, &[1]).unwrap();
    run.outcome().unwrap();
    assert_eq!([sh.words("0/buffer"), sh.words("2/buffer")], [[1, 1, 7], [1, 1, 100]]);
}

#[test]
fn a_run_outlives_its_deleted_buffer() {
    let sh = spinner();
    let run = Blocked::spinning(&sh, "r main");
    sh.ok("ctl", "d 0\nn b");
    sh.put("0/buffer", &bytes(&[1, 0, 0])).unwrap();
    assert_eq!(sh.value("1/info", "running"), "1");
    sh.ok("ctl", "stop 1");
    fails(run.outcome(), ECANCELED, "the run was stopped");
    assert_eq!(sh.words("0/buffer"), [1, 0, 0]);
}

#[test]
fn an_open_file_answers_while_its_own_write_is_blocked() {
    let sh = spinner();
    let ctl = Arc::new(sh.hold("1/ctl"));
    let run = Blocked::on(ctl.clone(), "set spin 1\nr main");
    let _other = Blocked::spinning(&sh, "r main");
    while sh.value("1/info", "running") != "2" {
        std::thread::yield_now();
    }
    assert!(ctl.say("b 9").is_err());
    assert_eq!(ctl.text(), "error: no pool 9\n");
    run.cancel.cancel();
    assert!(run.outcome().is_err());
    assert_eq!(ctl.text(), "error: the run was interrupted\n");
}

/// A device, with a call before each compile.
#[derive(Clone)]
struct Hooked<T>(T, Arc<dyn Fn() + Send + Sync>);

impl Device for Hooked<Arc<dyn Device>> {
    fn info(&self) -> &Capabilities {
        self.0.info()
    }

    fn open(&self, account: &Arc<gpufs_device::Account>) -> gpufs_device::Result<Arc<dyn Context>> {
        Ok(Arc::new(Hooked(self.0.open(account)?, self.1.clone())))
    }
}

impl Context for Hooked<Arc<dyn Context>> {
    fn allocate(&self, len: u64) -> gpufs_device::Result<Arc<dyn Memory>> {
        self.0.allocate(len)
    }

    fn import(&self, region: Arc<gpufs_device::Region>, len: u64) -> gpufs_device::Result<Option<Arc<dyn Memory>>> {
        self.0.import(region, len)
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> gpufs_device::Result<Option<Arc<dyn Memory>>> {
        self.0.reach(foreign)
    }

    fn build(&self, request: &gpufs_device::BuildRequest) -> gpufs_device::Result<Compiled> {
        self.1();
        self.0.build(request)
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> gpufs_device::Result<Box<dyn Submission>> {
        self.0.submit(batch, cancel)
    }
}

fn hooked(hook: impl Fn() + Send + Sync + 'static) -> Shell {
    let sh = Shell::on(Arc::new(Hooked(device(), Arc::new(hook))));
    sh.ok("ctl", "n s");
    sh.put("0/shader", &AFFINE).unwrap();
    sh
}

#[test]
fn a_compile_holds_up_nothing_and_is_dropped_if_overtaken() {
    let gate = Arc::new(Barrier::new(2));
    let theirs = gate.clone();
    let sh = hooked(move || _ = [theirs.wait(), theirs.wait()]);
    let compile_during = |commands| {
        let compile = Blocked::on(Arc::new(sh.hold("0/ctl")), "c");
        gate.wait();
        assert_eq!([sh.value("0/info", "compiled"), sh.value("info", "shaders")], ["no", "1"]);
        sh.ok("0/ctl", commands);
        gate.wait();
        compile.outcome()
    };
    fails(compile_during("spec BIAS 1"), EBUSY, "the shader changed while it was being compiled");
    compile_during("set gain 1").unwrap();
    assert_eq!(sh.value("0/info", "compiled"), "yes");
}

#[test]
fn a_panic_in_the_compiler_costs_one_error() {
    let sh = hooked(|| panic!("no such block"));
    fails(sh.echo("0/ctl", "c"), EIO, "a bug in gpufs, not in the shader: no such block");
    sh.ok("0/ctl", "set gain 1");
}
