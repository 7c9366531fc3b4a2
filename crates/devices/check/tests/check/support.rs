use std::num::NonZeroUsize;
use std::process;
use std::sync::Arc;

use gpufs_check::Check;
use gpufs_device::{BuildRequest, Cancel, Checks, Command, Context, Device, Dispatch, Error, Groups, Kernel, Range};
use gpufs_spirv::{Module, Specialization};

/// `BUG(a, b)` is `a` in the planted shader and `b` in its twin.
const PRELUDE: &str = "
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_shader_subgroup_ballot : enable
#extension GL_KHR_shader_subgroup_shuffle_relative : enable
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_EXT_null_initializer : enable
layout(local_size_x = 64) in;
layout(binding = 0) coherent buffer Data { uint data[]; };
#define local gl_LocalInvocationIndex
#define global gl_GlobalInvocationID.x
#define group gl_WorkGroupID.x
#define lane gl_SubgroupInvocationID
#line 1
";
pub const GROUPS: Groups = Groups::Direct([4, 1, 1]);
const BUFFER_BYTES: u64 = 4096;

pub struct Shader {
    context: Arc<dyn Context>,
    kernel: Arc<dyn Kernel>,
    bindings: usize,
}

/// `source` is declarations, then `main:` and its body. `debug` is glslang's flag for what it says about the source.
pub fn spirv(source: &str, planted: bool, debug: &str) -> Vec<u8> {
    let (declarations, body) = source.split_once("main:").unwrap_or(("", source));
    let choice = if planted { "a" } else { "b" };
    compile(&format!("#version 450\n#define BUG(a, b) {choice}{PRELUDE}{declarations} void main() {{ {body} }}"), debug)
}

pub fn compile(text: &str, debug: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.comp"), text).unwrap();
    let mut glslang = process::Command::new("glslangValidator");
    glslang.args([debug, "--target-env", "vulkan1.2", "a.comp", "-o", "a.spv"]).current_dir(&folder);
    let output = glslang.output().expect("glslangValidator");
    assert!(output.status.success(), "{text}\n{}", String::from_utf8_lossy(&output.stdout));
    std::fs::read(folder.path().join("a.spv")).unwrap()
}

impl Shader {
    pub fn new(source: &str, planted: bool, subgroup_size: u32) -> Self {
        Self::of(&spirv(source, planted, "-g"), subgroup_size, 3, &Checks::default())
    }

    pub fn of(spirv: &[u8], subgroup_size: u32, threads: usize, checks: &Checks) -> Self {
        let (specialization, subgroup_size, cancel) = (&Specialization::new(), Some(subgroup_size), &Cancel::new());
        let program = &Module::parse(spirv).unwrap().specialize(specialization).unwrap();
        let context = Check::new(NonZeroUsize::new(threads)).open(&gpufs_device::Account::private()).unwrap();
        let request =
            BuildRequest { spirv, specialization, program, subgroup_size, checks, purpose: Default::default(), cancel };
        let kernel = context.build(&request).unwrap().kernels.remove(0);
        Self { context, kernel, bindings: program.interface().entries[0].bindings.len() }
    }

    pub fn buffer(&self) -> Range {
        self.buffer_of(BUFFER_BYTES)
    }

    pub fn buffer_of(&self, len: u64) -> Range {
        Range { memory: self.context.allocate(len).unwrap(), offset: 0, len }
    }

    /// The first finding, if any, and the new lines of the log.
    pub fn run_on(&self, bindings: Vec<Range>, groups: Groups) -> (Option<String>, Vec<String>) {
        let dispatch = Dispatch {
            kernel: self.kernel.clone(),
            bindings,
            descriptors: Vec::new(),
            bus: Default::default(),
            push: Vec::new(),
            groups,
            order: Default::default(),
        };
        let first = match self.context.submit(vec![Command::Dispatch(dispatch)], &Cancel::new()).unwrap().wait() {
            Ok(_) => None,
            Err(Error::Finding(first)) => Some(first),
            Err(other) => panic!("{other}"),
        };
        (first, self.kernel.take_log())
    }

    /// On zeroed buffers.
    pub fn run(&self) -> (Option<String>, Vec<String>) {
        self.run_on((0..self.bindings).map(|_| self.buffer()).collect(), GROUPS)
    }
}

#[track_caller]
pub fn clean(source: &str) {
    assert_eq!(Shader::new(source, false, 32).run(), (None, Vec::new()), "{source}");
}

/// The planted shader's first finding is of this kind and has `part`, and the twin has none.
#[track_caller]
pub fn finds(kind: &str, part: &str, source: &str) {
    let first = Shader::new(source, true, 32).run().0.unwrap_or_else(|| panic!("nothing was found in {source}"));
    assert!(first.starts_with(&format!("{kind}: ")) && first.contains(part), "{first}\n{source}");
    clean(source);
}
