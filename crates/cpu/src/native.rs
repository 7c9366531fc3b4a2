//! A kernel as machine code: as an object that can be stored, and loaded.

use gpufs_compiler::launch::Entry;
use gpufs_compiler::llvm::{self, Code, Llvm};
use gpufs_compiler::target::Target;
use gpufs_compiler::{codegen, ir};
use gpufs_device::unwind::{bug, no_thread, on_deep_stack};
use gpufs_device::{Account, Charge, Error, Limit, Result};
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
    waits: bool,
    elf: Vec<u8>,
}

impl Object {
    /// `lower` gives the kernel. It shares a deep stack with our own passes, which is gone before LLVM takes one.
    pub fn compile(
        lower: impl FnOnce(&mut Stopwatch) -> Result<ir::Kernel> + Send,
        llvm: &Llvm,
        target: &Target,
        options: &codegen::Options,
        dump: Option<&Dump>,
        watch: &mut Stopwatch,
    ) -> Result<Object> {
        let (signature, name, generated) = on_deep_stack(|| {
            let kernel = lower(watch)?;
            let signature = Signature::of(&kernel);
            let name = format!(
                "shader {}{}",
                kernel.files.first().map_or(String::new(), |file| file.clone() + ":"),
                kernel.name
            );
            let mut stages = Vec::new();
            let mut observe = |pass: &str, kernel: &ir::Kernel| {
                stages.extend(dump.map(|dump| dump.write(&format!("{:02}-{pass}.ir", stages.len() + 1), kernel)));
            };
            let generated = codegen::generate(kernel, options, &mut observe).map_err(refused)?;
            stages.into_iter().collect::<Result<()>>()?;
            Ok((signature, name, generated))
        })?;
        let codegen::Generated { text, scratch_bytes, groups_per_step, waits } = generated;
        watch.lap("generate");
        if let Some(dump) = dump {
            dump.write("ll", &text)?;
            dump.write("s", llvm.assembly(&text, codegen::PIPELINE, target).map_err(failure)?)?;
            watch.lap("dump");
        }
        let elf = llvm.compile(&text, codegen::PIPELINE, target).map_err(failure)?;
        watch.lap("llvm");
        dump.map(|dump| dump.write_bytes("o", &elf)).transpose()?;
        Ok(Object { signature, name, scratch_bytes, groups_per_step, waits, elf })
    }

    /// For this build alone to read: numbers of eight bytes, and strings of bytes after their lengths.
    pub fn encode(&self) -> Vec<u8> {
        let Signature { has_barriers, uses_bus, bindings, workgroup_size, prints } = &self.signature;
        let number = |number: u64| number.to_le_bytes().to_vec();
        let string = |bytes: &[u8]| [&number(bytes.len() as u64), bytes].concat();
        let formats = prints.as_ref().map(|prints| &prints.formats);
        let head =
            [(*has_barriers).into(), (*uses_bus).into(), *bindings as u64, self.scratch_bytes, self.waits.into()];
        let sizes = workgroup_size.iter().chain(&self.groups_per_step).map(|&size| size.into());
        let mut parts: Vec<_> = head.into_iter().chain(sizes).map(number).collect();
        parts.extend([string(self.name.as_bytes()), string(&self.elf)]);
        parts.push(number(formats.map_or(0, |formats| formats.len() as u64 + 1)));
        for ir::Format { text, arguments } in formats.into_iter().flatten() {
            parts.extend([string(text.as_bytes()), number(arguments.len() as u64)]);
            parts.extend(arguments.iter().map(|types| string(&Vec::from_iter(types.iter().map(|&ty| ty as u8)))));
        }
        parts.concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Object> {
        let mut input = Input(bytes);
        let [has_barriers, uses_bus, bindings, scratch_bytes, waits] = input.numbers()?;
        let [workgroup_size, groups_per_step] =
            [input.numbers()?, input.numbers()?].map(|sizes| sizes.map(|n| n as u32));
        let (name, elf, [formats]) = (input.text()?, input.string()?.to_vec(), input.numbers()?);
        let prints = match formats {
            0 => None,
            _ => Some(ir::Prints { formats: (1..formats).map(|_| input.format()).collect::<Option<_>>()? }),
        };
        let (has_barriers, uses_bus, bindings) = (has_barriers != 0, uses_bus != 0, bindings as usize);
        let signature = Signature { has_barriers, uses_bus, bindings, workgroup_size, prints };
        Some(Object { signature, name, scratch_bytes, groups_per_step, waits: waits != 0, elf })
    }
}

fn failure(error: llvm::Error) -> Error {
    match error {
        llvm::Error::Thread(cause) => no_thread(cause),
        other => bug(other),
    }
}

/// What is left of an encoded object.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let words: [_; N] = self.0.split_off(..8 * N)?.as_chunks().0.try_into().ok()?;
        Some(words.map(u64::from_le_bytes))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let [len] = self.numbers()?;
        self.0.split_off(..len as usize)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.string()?.to_vec()).ok()
    }

    fn format(&mut self) -> Option<ir::Format> {
        let (text, [count]) = (self.text()?, self.numbers()?);
        let mut types = || self.string()?.iter().map(|&ty| ir::Type::ALL.get(usize::from(ty)).copied()).collect();
        Some(ir::Format { text, arguments: (0..count).map(|_| types()).collect::<Option<_>>()? })
    }
}

pub struct Native {
    pub entry: Entry,
    pub scratch_bytes: u64,
    pub groups_per_step: [u32; 3],
    pub waits: bool,
    /// The length of the object that it was loaded from.
    pub code_bytes: u64,
    /// What `entry` points into, unless that stays for good.
    _code: Option<Code>,
    _charges: [Charge; 2],
}

impl Native {
    pub fn load(object: &Object, for_perf: bool, account: &Account) -> Result<Native> {
        // The code and its constants are a mapping each, of a page at least.
        let _charges = [account.overhead(object.elf.len() + (8 << 10))?, account.charge(Limit::Mappings, 2)?];
        let code = Code::load(&object.elf).map_err(|error| Error::Failed(error.to_string()))?;
        let entry = code.entry(codegen::SYMBOL).map_err(bug)?;
        let code = if for_perf {
            // perf knows one name for an address, so no later kernel may get this one's.
            perf::announce(Box::leak(Box::new(code)).image(), &object.name)?;
            None
        } else {
            Some(code)
        };
        let &Object { scratch_bytes, groups_per_step, waits, .. } = object;
        Ok(Native {
            entry,
            scratch_bytes,
            groups_per_step,
            waits,
            code_bytes: object.elf.len() as u64,
            _code: code,
            _charges,
        })
    }
}
