//! GLSL shaders, compiled by glslang, run through the `Device` trait on the interpreter and at each vector width.

use std::num::NonZeroUsize;
use std::process;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpufs_codegen::llvm::Llvm;
use gpufs_codegen::target::Target;
use gpufs_cpu::{Backend, Cpu, Options};
use gpufs_device::{Cancel, Command, Context, Device, Dispatch, Error, Groups, Kernel, Memory, Range, Region, Result};
use gpufs_spirv::Specialization;

fn spirv(local_size: u32, declarations: &str, body: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let source = format!(
        "#version 450\nlayout(local_size_x = {local_size}) in;
        layout(binding = 0) coherent buffer Data {{ uint data[]; }};
        {declarations}\nvoid main() {{ {body} }}"
    );
    fs::write(folder.path().join("a.comp"), source).unwrap();
    let mut glslang = process::Command::new("glslangValidator");
    let output = glslang.args(["-V", "a.comp", "-o", "a.spv"]).current_dir(&folder).output().expect("glslangValidator");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    fs::read(folder.path().join("a.spv")).unwrap()
}

fn backends() -> Vec<Backend> {
    let llvm = Llvm::from_toolchain().expect("the toolchain's libLLVM");
    let compilers =
        Target::all_on_host().into_iter().map(|target| Backend::Llvm { llvm: llvm.clone(), target, parts: None });
    compilers.chain([Backend::Interpreter]).collect()
}

fn open(backend: Backend) -> Arc<dyn Context> {
    let options = Options { threads: NonZeroUsize::new(4), backend: Some(backend), ..Options::default() };
    Cpu::new(options).unwrap().open(&gpufs_device::Account::private()).unwrap()
}

struct Shader {
    context: Arc<dyn Context>,
    kernel: Arc<dyn Kernel>,
}

/// The shader on each backend.
fn shaders(local_size: u32, declarations: &str, body: &str) -> impl Iterator<Item = Shader> {
    let spirv = spirv(local_size, declarations, body);
    backends().into_iter().map(open).map(move |context| {
        let kernel = context.compile(&spirv, &Specialization::new()).unwrap().kernels.remove(0);
        Shader { context, kernel }
    })
}

impl Shader {
    fn buffer(&self, words: u64) -> Range {
        Range { memory: self.context.allocate(words * 4).unwrap(), offset: 0, len: words * 4 }
    }

    fn command(&self, data: &Range, push: &[u8], groups: Groups) -> Command {
        let (kernel, bindings) = (self.kernel.clone(), vec![data.clone()]);
        Command::Dispatch(Dispatch {
            kernel,
            bindings,
            descriptors: Vec::new(),
            bus: Default::default(),
            push: push.to_vec(),
            groups,
            order: Default::default(),
        })
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Vec<Duration>> {
        self.context.submit(batch, cancel)?.wait()
    }

    fn run(&self, data: &Range, push: &[u8], groups: [u32; 3]) -> Result<Vec<Duration>> {
        self.submit(vec![self.command(data, push, Groups::Direct(groups))], &Cancel::new())
    }
}

fn words(range: &Range) -> Vec<u32> {
    let mut words = vec![[0; 4]; range.len as usize / 4];
    range.memory.read(range.offset, words.as_flattened_mut()).unwrap();
    words.into_iter().map(u32::from_le_bytes).collect()
}

fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn every_workgroup_runs_once() {
    let body = "uvec3 id = gl_WorkGroupID, n = gl_NumWorkGroups; atomicAdd(data[(id.z * n.y + id.y) * n.x + id.x], 1);";
    for shader in shaders(3, "", body) {
        for groups in [[1, 1, 1], [0, 5, 5], [1001, 1, 1], [1, 1, 70], [13, 7, 5], [2, 1, 1]] {
            let count = groups.iter().product::<u32>() as usize;
            let mut data = shader.buffer(count as u64 + 1);
            shader.run(&data, &[], groups).unwrap();
            assert_eq!(words(&data), [vec![3; count], vec![0]].concat(), "{groups:?}");
            assert!(Arc::get_mut(&mut data.memory).is_some(), "the run has let go of its memory");
        }
    }
}

#[test]
fn many_short_runs_at_once_lose_nothing() {
    for shader in shaders(1, "", "atomicAdd(data[0], 1);") {
        let client = |seed| {
            let (mut random, data, mut total) = (fastrand::Rng::with_seed(seed), shader.buffer(1), 0);
            for _ in 0..300 {
                let groups = 1 << random.u32(0..10);
                shader.run(&data, &[], [1, groups, 1]).unwrap();
                total += groups;
                assert_eq!(words(&data), [total]);
            }
        };
        thread::scope(|scope| (0..6).for_each(|seed| drop(scope.spawn(move || client(seed)))));
    }
}

/// With this thread's MXCSR set to `bits`. Gives what it is afterwards.
#[cfg(target_arch = "x86_64")]
fn in_float_mode(mut bits: u32, work: impl FnOnce()) -> u32 {
    // SAFETY: `work` does no float arithmetic but in the code under test.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &bits) };
    work();
    // SAFETY: it writes `bits`, and sets the default mode.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut bits, in(reg) &0x1f80u32) };
    bits
}

/// The same with FPCR.
#[cfg(target_arch = "aarch64")]
fn in_float_mode(mut bits: u32, work: impl FnOnce()) -> u32 {
    // SAFETY: `work` does no float arithmetic but in the code under test.
    unsafe { std::arch::asm!("msr fpcr, {}", in(reg) u64::from(bits)) };
    work();
    // SAFETY: it sets the default mode.
    unsafe { std::arch::asm!("mrs {:x}, fpcr", "msr fpcr, xzr", out(reg) bits) };
    bits
}

/// Flushing and rounding down; then rounding towards zero, with every exception unmasked or, on Arm, another format of halves.
const FLOAT_MODES: [u32; 2] = if cfg!(target_arch = "x86_64") { [0xbfc0, 0x6000] } else { [0x0180_0000, 0x06c0_0000] };

#[test]
fn the_host_s_float_mode_neither_matters_nor_changes() {
    let declarations = "layout(constant_id = 0) const double WIDE = 1e-40LF; const float NARROWED = float(WIDE);";
    let body = "uint at = 6 * gl_GlobalInvocationID.x; float zero = float(data[at]), tiny = 3e-40;
        float y[6] = { (zero + 3e-40) * 2, 1 / (zero + 3), 1 / zero, tiny * 2, NARROWED, float(isnan(zero / zero)) };
        for (uint k = 0; k < 6; k++) data[at + k] = floatBitsToUint(y[k]);";
    let (spirv, groups) = (spirv(8, declarations, body), 1000);
    let wanted = [3e-40 * 2.0, 1.0 / 3.0, f32::INFINITY, 3e-40 * 2.0, 1e-40, 1.0].map(f32::to_bits).repeat(8 * groups);
    for (mode, backend) in FLOAT_MODES.into_iter().flat_map(|mode| backends().into_iter().map(move |it| (mode, it))) {
        let after = in_float_mode(mode, || {
            let context = open(backend);
            let kernel = context.compile(&spirv, &Specialization::new()).unwrap().kernels.remove(0);
            let shader = Shader { context, kernel };
            for groups in [groups, 1] {
                let data = shader.buffer(48 * groups as u64);
                shader.run(&data, &[], [groups as u32, 1, 1]).unwrap();
                assert!(words(&data) == wanted[..48 * groups]);
            }
        });
        assert_eq!(after, mode);
    }
}

#[test]
fn compiled_math_agrees_with_the_interpreter() {
    let calls = "exp(x), exp2(x), log(p), log2(p), sin(x * 1024), cos(x * 1024), tan(u), asin(u), acos(u), atan(x), \
        atan(x, u + 0.5), sinh(x), cosh(x), tanh(x), asinh(x), acosh(p + 1), atanh(u), pow(p, x)";
    let body = format!(
        "uint i = gl_GlobalInvocationID.x; float u = (i - 127.5) / 128, x = u * 8, p = u * 4 + 4;
        float y[18] = {{ {calls} }}; for (uint k = 0; k < 18; k++) data[i * 18 + k] = floatBitsToUint(y[k]);"
    );
    let run = |shader: Shader| {
        let data = shader.buffer(256 * 18);
        shader.run(&data, &[], [4, 1, 1]).unwrap();
        words(&data).into_iter().map(f32::from_bits).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = shaders(64, "", &body).map(run).collect();
    let interpreted = results.pop().unwrap();
    for (index, (got, exact)) in results.iter().flat_map(|compiled| compiled.iter().zip(&interpreted).enumerate()) {
        assert!((got - exact).abs() <= 1e-5 * exact.abs() + 1e-7, "call {}: {got}, not {exact}", index % 18);
    }
}

#[test]
fn an_indirect_command_sees_what_the_one_before_wrote() {
    for shader in shaders(
        1,
        "",
        "if (gl_WorkGroupID == uvec3(0)) { data[0] = 2; data[1] = 3; data[2] = 4; } atomicAdd(data[3], 1);",
    ) {
        let data = shader.buffer(4);
        let batch =
            [Groups::Direct([1; 3]), Groups::Indirect(data.clone())].map(|groups| shader.command(&data, &[], groups));
        assert_eq!(shader.submit(batch.into(), &Cancel::new()).unwrap().len(), 2);
        assert_eq!(words(&data), [2, 3, 4, 25]);
    }
}

#[test]
fn a_shader_sees_only_its_range_and_zeroes_past_its_push_constants() {
    let push = "layout(push_constant) uniform Push { uint a, b, c, d; };";
    for shader in shaders(8, push, "data[gl_LocalInvocationIndex] = a + b + d + data.length() + data[2];") {
        let whole = shader.buffer(6);
        shader.run(&Range { offset: 8, len: 8, ..whole.clone() }, &[10, 0, 0, 0, 100], [1; 3]).unwrap();
        shader.run(&Range { offset: 24, len: 0, ..whole.clone() }, &[], [1; 3]).unwrap();
        shader.run(&shader.buffer(0), &[], [1; 3]).unwrap();
        assert!(shader.run(&Range { offset: 8, len: 24, ..whole.clone() }, &[], [1; 3]).is_err());
        assert_eq!(words(&whole), [0, 0, 112, 112, 0, 0]);
    }
}

#[test]
fn buffers_may_pass_4_gib() {
    const LAST: u64 = (1 << 30) + 1;
    for shader in shaders(1, "", "data[data.length() - 1] = data.length();") {
        for len in [2, LAST + 1, 2] {
            let data = shader.buffer(len);
            shader.run(&data, &[], [1; 3]).unwrap();
            assert_eq!(words(&Range { offset: len * 4 - 4, len: 4, ..data }), [len as u32]);
        }
    }
}

#[test]
fn workgroup_memory_shows_nothing_of_another_job() {
    let body = "uint i = gl_LocalInvocationIndex; data[i] = tile[63 - i]; barrier(); tile[i] = 7; barrier(); data[64] = tile[data[64]];";
    for shader in shaders(64, "shared uint tile[64];", body) {
        for _ in 0..2 {
            let data = shader.buffer(65);
            shader.run(&data, &[], [1; 3]).unwrap();
            assert!(!words(&data)[..64].contains(&7));
            assert_eq!(words(&data)[64], 7);
        }
    }
}

/// Each workgroup waits until `wanted` of them have started. The barrier keeps two from sharing a step.
fn meetings() -> impl Iterator<Item = Shader> {
    let body =
        "if (gl_LocalInvocationIndex == 0) atomicAdd(data[0], 1); barrier(); while (atomicOr(data[0], 0) < wanted) {}";
    shaders(128, "layout(push_constant) uniform Push { uint wanted; };", body)
}

#[test]
fn a_few_long_workgroups_spread_on_the_first_run_and_after_short_ones() {
    for shader in meetings() {
        for wanted in [4, 0, 0, 0, 4] {
            let data = shader.buffer(1);
            shader.run(&data, &[wanted], [4, 1, 1]).unwrap();
            assert_eq!(words(&data), [4]);
        }
    }
}

/// Runs `meanwhile` once the command has written `ready` or more to its buffer, then cancels the command.
fn cancel_after(shader: &Shader, push: &[u8], groups: [u32; 3], ready: u32, meanwhile: impl FnOnce()) {
    let (data, cancel) = (shader.buffer(1), Cancel::new());
    thread::scope(|scope| {
        let run = scope.spawn(|| shader.submit(vec![shader.command(&data, push, Groups::Direct(groups))], &cancel));
        eventually(|| words(&data)[0] >= ready);
        meanwhile();
        cancel.cancel();
        assert!(matches!(run.join().unwrap(), Err(Error::Cancelled)));
    });
}

#[test]
fn an_endless_run_starves_no_other_and_can_be_cancelled() {
    for shader in meetings() {
        cancel_after(&shader, &[255], [100, 1, 1], 4, || drop(shader.run(&shader.buffer(1), &[4], [4, 1, 1]).unwrap()));
    }
}

#[test]
fn the_largest_grid_can_be_cancelled() {
    for shader in shaders(1, "", "data[0] = 1;") {
        cancel_after(&shader, &[], [u32::MAX; 3], 1, || {});
    }
}

#[test]
fn what_cannot_run_is_refused_with_the_cause() {
    let greedy =
        spirv(64, "uint big[1 << 26];", "big[data[0]] = data[gl_LocalInvocationIndex]; data[1] = big[data[2]];");
    let pushy = spirv(1, "layout(push_constant) uniform Push { uint many[2000]; };", "data[0] = many[data[1]];");
    for context in backends().into_iter().map(open) {
        for (module, cause) in [(&greedy[..], "bytes"), (&pushy, "8000 bytes"), (&pushy[..101], "")] {
            let error = context.compile(module, &Specialization::new()).err().unwrap();
            assert!(matches!(&error, Error::Refused(text) if text.contains(cause)), "{error}");
        }
    }
}

#[test]
fn a_compile_is_logged_and_can_be_dumped() {
    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("new");
    let cpu = Cpu::new(Options { backend: Some(backends().remove(0)), dump: Some(dump.clone()), ..Options::default() })
        .unwrap();
    let log = cpu
        .open(&gpufs_device::Account::private())
        .unwrap()
        .compile(&spirv(1, "", "data[0] = 1;"), &Specialization::new())
        .unwrap()
        .log;
    assert!(log[0].starts_with(&format!("compiled main for {} in ", cpu.info().backend)), "{log:?}");
    let names: Vec<_> =
        fs::read_dir(dump).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    for end in [".00-front.ir", ".01-simplify.ir", "-hoist.ir", ".ll", ".s"] {
        assert!(names.iter().any(|name| name.starts_with("main-") && name.ends_with(end)), "{end} {names:?}");
    }
}

#[test]
fn a_cached_kernel_runs_alike_and_a_damaged_one_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let declarations = "layout(constant_id = 0) const uint K = 1;";
    let module = spirv(3, declarations, "data[gl_GlobalInvocationID.x] = K + gl_WorkGroupID.x;");
    let is_cached = |backend: usize, k: u32| {
        let (backend, cache) = (Some(backends().remove(backend)), Some(folder.path().join("cache")));
        let context = Cpu::new(Options { backend, cache, ..Options::default() })
            .unwrap()
            .open(&gpufs_device::Account::private())
            .unwrap();
        let mut compiled = context.compile(&module, &Specialization::from([(0, k.into())])).unwrap();
        let shader = Shader { context, kernel: compiled.kernels.remove(0) };
        let data = shader.buffer(7);
        shader.submit(vec![shader.command(&data, &[], Groups::Items([5, 1, 1]))], &Cancel::new()).unwrap();
        assert_eq!(words(&data), [k, k, k, k + 1, k + 1, 0, 0]);
        shader.run(&data, &[], [2, 1, 1]).unwrap();
        assert_eq!(words(&data), [k, k, k, k + 1, k + 1, k + 1, 0]);
        compiled.log[0].contains("cache")
    };
    let runs = [(0, 7), (0, 7), (0, 9), (1, 7), (0, 9)];
    assert_eq!(runs.map(|(backend, k)| is_cached(backend, k)), [false, true, false, false, true]);
    for entry in fs::read_dir(folder.path().join("cache")).unwrap() {
        fs::File::options().write(true).open(entry.unwrap().path()).unwrap().set_len(2000).unwrap();
    }
    assert_eq!([is_cached(0, 7), is_cached(0, 7)], [false, true]);
}

#[test]
fn items_beyond_a_partial_workgroup_do_not_run() {
    let size = "layout(local_size_y = 2, local_size_z = 2) in;";
    let body = "uvec3 at = gl_GlobalInvocationID; data[(at.z * 8 + at.y) * 64 + at.x] += gl_NumWorkGroups.x;";
    for shader in shaders(8, size, body) {
        for items in [[1, 1, 1], [16, 4, 2], [43, 2, 2], [8, 5, 2], [8, 2, 3], [63, 7, 3], [0, 1, 1]] {
            let data = shader.buffer(64 * 8 * 4);
            shader.submit(vec![shader.command(&data, &[], Groups::Items(items))], &Cancel::new()).unwrap();
            let runs = |at: u32| at % 64 < items[0] && at / 64 % 8 < items[1] && at / 512 < items[2];
            let expected = (0..64 * 8 * 4).map(|at| u32::from(runs(at)) * items[0].div_ceil(8));
            assert!(words(&data).into_iter().eq(expected), "{items:?}");
        }
        assert!(!shader.kernel.has_barriers());
    }
}

#[test]
fn a_kernel_with_barriers_runs_only_whole_workgroups() {
    for shader in shaders(4, "", "barrier(); atomicAdd(data[0], 1);") {
        let data = shader.buffer(1);
        let run = |items| shader.submit(vec![shader.command(&data, &[], Groups::Items([items, 1, 1]))], &Cancel::new());
        assert!(shader.kernel.has_barriers() && run(8).is_ok() && matches!(run(7), Err(Error::Refused(_))));
        assert_eq!(words(&data), [8]);
    }
}

#[test]
fn fills_and_copies_keep_to_their_ranges_in_any_memory() {
    const WORDS: u64 = 10_007;
    let (context, other) = (open(Backend::Interpreter), open(Backend::Interpreter));
    let host = context.import(Arc::new(Region::create(64 << 10).unwrap()), WORDS * 4).unwrap().unwrap();
    let foreign = context.reach(&other.allocate(WORDS * 4).unwrap()).unwrap().unwrap();
    let part = |memory: &Arc<dyn Memory>, offset, len| Range { memory: memory.clone(), offset, len };
    let submit = |batch| context.submit(batch, &Cancel::new()).unwrap().wait();
    let batch = vec![
        Command::Fill { to: part(&host, 4, (WORDS - 2) * 4), word: 0x0403_0201 },
        Command::Fill { to: part(&host, 0, 0), word: 9 },
        Command::Copy { from: part(&host, 5, 6), to: part(&foreign, 1, 6) },
    ];
    assert_eq!(submit(batch).unwrap().len(), 3);
    for bad in [
        Command::Fill { to: part(&host, 2, 4), word: 9 },
        Command::Fill { to: part(&host, 4, WORDS * 4), word: 9 },
        Command::Copy { from: part(&host, 0, 8), to: part(&foreign, 0, 4) },
        Command::Copy { from: part(&host, u64::MAX, 4), to: part(&foreign, 0, 4) },
    ] {
        assert!(submit(vec![bad]).is_err());
    }
    assert!(words(&part(&host, 0, WORDS * 4)) == [&[0][..], &[0x0403_0201; WORDS as usize - 2], &[0]].concat());
    assert_eq!(words(&part(&foreign, 0, 12)), [0x0403_0200, 0x0003_0201, 0]);
}
