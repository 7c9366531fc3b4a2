use std::process;
use std::sync::Arc;

use gpufs_check::Check;
use gpufs_device::{Cancel, Command, Context, Device, Dispatch, Error, Groups, Kernel, Range};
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

impl Shader {
    /// `source` is declarations, then `main:` and its body.
    pub fn new(source: &str, planted: bool, subgroup_size: u32) -> Self {
        let (declarations, body) = source.split_once("main:").unwrap_or(("", source));
        let choice = if planted { "a" } else { "b" };
        let text = format!("#version 450\n#define BUG(a, b) {choice}{PRELUDE}{declarations} void main() {{ {body} }}");
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.comp"), text).unwrap();
        let mut glslang = process::Command::new("glslangValidator");
        glslang.args(["-g", "--target-env", "vulkan1.2", "a.comp", "-o", "a.spv"]).current_dir(&folder);
        let output = glslang.output().expect("glslangValidator");
        assert!(output.status.success(), "{source}\n{}", String::from_utf8_lossy(&output.stdout));
        let (spirv, constants) = (std::fs::read(folder.path().join("a.spv")).unwrap(), Specialization::new());
        let bindings =
            Module::parse(&spirv).unwrap().specialize(&constants).unwrap().interface().entries[0].bindings.len();
        let context = Check::default().open(&gpufs_device::Account::private()).unwrap();
        let kernel = context
            .build(&gpufs_device::Order {
                spirv: &spirv,
                specialization: &constants,
                subgroup_size: Some(subgroup_size),
                cancel: &Cancel::new(),
            })
            .unwrap()
            .kernels
            .remove(0);
        Self { context, kernel, bindings }
    }

    pub fn buffer(&self) -> Range {
        Range { memory: self.context.allocate(BUFFER_BYTES).unwrap(), offset: 0, len: BUFFER_BYTES }
    }

    /// The first finding, if any, and the new lines of the log.
    pub fn run_on(&self, bindings: Vec<Range>, groups: Groups) -> (Option<String>, Vec<String>) {
        let dispatch = Dispatch { kernel: self.kernel.clone(), bindings, bus: Vec::new(), push: Vec::new(), groups };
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
