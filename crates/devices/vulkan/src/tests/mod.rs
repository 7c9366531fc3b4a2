//! The device on this machine's first Vulkan driver, with every shortcut and with none. The tree's tests cover the rest.

mod addresses;
mod cutting;
mod failures;
mod memory;
mod overlap;
mod running;
mod shaders;

use std::process;
use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Cancel, Command, Context, Dispatch, Groups, Kernel, Memory, Range, Result};
use gpufs_spirv::Specialization;

use crate::context::VulkanContext;
use crate::driver::Adapter;
use crate::gpu::LazyGpu;
use crate::{Options, Shortcut};

/// Adds `gift` to one word for each work-item.
const ADD: &str = "layout(local_size_x = 4) in;
    layout(binding = 0) buffer Data { uint v[]; };
    layout(push_constant) uniform Push { uint gift; };
    void main() { v[gl_GlobalInvocationID.x] += gift; }";

pub fn adapter(without: Vec<Shortcut>) -> Adapter {
    let options = Options { without, ..Options::from_env().unwrap() };
    let all = Adapter::all(&options).unwrap_or_default().into_iter().flatten();
    all.min_by_key(Adapter::rank).expect("these tests need a Vulkan driver, such as lavapipe")
}

struct Rig(VulkanContext);

impl Rig {
    fn on(adapter: Adapter) -> Rig {
        Rig::sharing(Arc::new(adapter))
    }

    fn sharing(adapter: Arc<Adapter>) -> Rig {
        let lazy_gpu = Arc::new(LazyGpu::new(adapter, None));
        let account = gpufs_device::Account::private();
        let meter = account.meter(gpufs_device::Limit::Memory).clone();
        Rig(VulkanContext { lazy_gpu, name: "vulkan".into(), compiles: Default::default(), account, meter })
    }

    fn new() -> Rig {
        Rig::on(adapter(Vec::new()))
    }

    fn both() -> [Rig; 2] {
        [Rig::new(), Rig::on(adapter(Shortcut::all()))]
    }

    fn adapter(&self) -> &Adapter {
        &self.0.lazy_gpu.adapter
    }

    fn holding(&self, words: &[u32]) -> Arc<dyn Memory> {
        let memory = self.0.allocate(4 * words.len() as u64).unwrap();
        memory.write(0, &bytes(words)).unwrap();
        memory
    }

    fn compile(&self, spirv: &[u8]) -> Result<Arc<dyn Kernel>> {
        Ok(self.0.compile(spirv, &Specialization::new())?.kernels.swap_remove(0))
    }

    fn kernel(&self, source: &str) -> Arc<dyn Kernel> {
        self.compile(&glsl(source)).unwrap()
    }

    fn run(&self, batch: impl IntoIterator<Item = Command>) -> Result<Vec<Duration>> {
        self.0.submit(batch.into_iter().collect(), &Cancel::new())?.wait()
    }
}

fn dispatch(kernel: &Arc<dyn Kernel>, buffers: &[&Arc<dyn Memory>], push: &[u32], groups: Groups) -> Command {
    let bindings = buffers.iter().copied().map(whole).collect();
    Command::Dispatch(Dispatch {
        kernel: kernel.clone(),
        bindings,
        descriptors: Vec::new(),
        bus: Default::default(),
        push: bytes(push),
        groups,
        order: Default::default(),
    })
}

const ONE: Groups = Groups::Direct([1; 3]);

fn whole(memory: &Arc<dyn Memory>) -> Range {
    part(memory, 0, memory.len())
}

fn part(memory: &Arc<dyn Memory>, offset: u64, len: u64) -> Range {
    Range { memory: memory.clone(), offset, len }
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn contents(memory: &Arc<dyn Memory>) -> Vec<u8> {
    let mut bytes = vec![0xee; memory.len() as usize];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

fn words(memory: &Arc<dyn Memory>) -> Vec<u32> {
    contents(memory).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[track_caller]
fn fails_with<T>(result: Result<T>, part: &str) {
    let Err(error) = result else { panic!("expected an error with: {part}") };
    assert!(error.to_string().contains(part), "expected {part:?}, got: {error}");
}

pub fn glsl(body: &str) -> Vec<u8> {
    glsl_for("vulkan1.1", body)
}

fn glsl_for(target: &str, body: &str) -> Vec<u8> {
    build("glslangValidator", &["-V", "--target-env", target], &format!("#version 450\n{body}\n"))
}

pub fn assemble(text: &str) -> Vec<u8> {
    build("spirv-as", &["--target-env", "vulkan1.1"], text)
}

pub fn optimized(spirv: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, spirv).unwrap();
    let done = process::Command::new("spirv-opt").args(["-O", "-o", "-"]).arg(file.path()).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    done.stdout
}

fn build(tool: &str, flags: &[&str], source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.comp"), folder.path().join("out.spv"));
    std::fs::write(&input, source).unwrap();
    let done = process::Command::new(tool).args(flags).arg("-o").args([&output, &input]).output();
    let done = done.unwrap_or_else(|error| panic!("these tests need {tool}: {error}"));
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&[done.stdout, done.stderr].concat()));
    std::fs::read(output).unwrap()
}
