//! A kernel as machine code: as an object that can be stored, and loaded.

use gpufs_compiler::launch::Entry;
use gpufs_compiler::llvm::{Code, Llvm};
use gpufs_compiler::target::Target;
use gpufs_compiler::{codegen, ir};
use gpufs_device::unwind::bug;
use gpufs_device::{Error, Result};
use gpufs_host::{Signature, refused};

use crate::dump::Dump;
use crate::perf;
use crate::stopwatch::Stopwatch;

pub struct Object {
    pub signature: Signature,
    /// For a profiler. It is the shader's text.
    name: String,
    scratch_bytes: u64,
    groups_per_step: [u32; 3],
    elf: Vec<u8>,
}

const HEADER_WORDS: usize = 11;

impl Object {
    pub fn compile(
        kernel: ir::Kernel,
        llvm: &Llvm,
        target: &Target,
        options: &codegen::Options,
        dump: Option<&Dump>,
        watch: &mut Stopwatch,
    ) -> Result<Object> {
        let signature = Signature::of(&kernel);
        let name =
            format!("shader {}{}", kernel.files.first().map_or(String::new(), |file| file.clone() + ":"), kernel.name);
        let mut stages = Vec::new();
        let mut observe = |pass: &str, kernel: &ir::Kernel| {
            stages.extend(dump.map(|dump| dump.write(&format!("{:02}-{pass}.ir", stages.len() + 1), kernel)));
        };
        let codegen::Generated { text, scratch_bytes, groups_per_step } =
            codegen::generate(kernel, options, &mut observe).map_err(refused)?;
        stages.into_iter().collect::<Result<()>>()?;
        watch.lap("generate");
        if let Some(dump) = dump {
            dump.write("ll", &text)?;
            dump.write("s", llvm.assembly(&text, codegen::PIPELINE, target).map_err(bug)?)?;
            watch.lap("dump");
        }
        let elf = llvm.compile(&text, codegen::PIPELINE, target).map_err(bug)?;
        watch.lap("llvm");
        dump.map(|dump| dump.write_bytes("o", &elf)).transpose()?;
        Ok(Object { signature, name, scratch_bytes, groups_per_step, elf })
    }

    /// For this build alone to read. A kernel that prints is being debugged, and is not stored.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let Signature { has_barriers, uses_bus, bindings, workgroup_size, prints: None } = self.signature else {
            return None;
        };
        let words = [has_barriers.into(), uses_bus.into(), bindings as u64, self.scratch_bytes, self.name.len() as u64];
        let words = words.into_iter().chain(workgroup_size.into_iter().chain(self.groups_per_step).map(u64::from));
        Some(words.flat_map(u64::to_le_bytes).chain(self.name.bytes()).chain(self.elf.iter().copied()).collect())
    }

    pub fn decode(bytes: &[u8]) -> Option<Object> {
        let (header, rest) = bytes.split_at_checked(8 * HEADER_WORDS)?;
        let word = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        let [workgroup_size, groups_per_step] = [5, 8].map(|first| [0, 1, 2].map(|axis| word(first + axis) as u32));
        let (has_barriers, uses_bus, bindings) = (word(0) != 0, word(1) != 0, word(2) as usize);
        let (name, elf) = rest.split_at_checked(word(4) as usize)?;
        Some(Object {
            signature: Signature { has_barriers, uses_bus, bindings, workgroup_size, prints: None },
            name: String::from_utf8(name.to_vec()).ok()?,
            scratch_bytes: word(3),
            groups_per_step,
            elf: elf.to_vec(),
        })
    }
}

pub struct Native {
    pub entry: Entry,
    pub scratch_bytes: u64,
    pub groups_per_step: [u32; 3],
    /// What `entry` points into, unless that stays for good.
    _code: Option<Code>,
}

impl Native {
    pub fn load(object: &Object, for_perf: bool) -> Result<Native> {
        let code = Code::load(&object.elf).map_err(|error| Error::Failed(error.to_string()))?;
        let entry = code.entry(codegen::SYMBOL).map_err(bug)?;
        let code = if for_perf {
            // perf knows one name for an address, so no later kernel may get this one's.
            perf::announce(Box::leak(Box::new(code)).image(), &object.name)?;
            None
        } else {
            Some(code)
        };
        Ok(Native { entry, scratch_bytes: object.scratch_bytes, groups_per_step: object.groups_per_step, _code: code })
    }
}
