//! A kernel as machine code, in an object that can be stored.

use gpufs_codegen::{codegen, llvm};
use gpufs_device::unwind::{bug, no_thread, on_deep_stack};
use gpufs_device::{Error, Result};

use crate::Backend;
use crate::host::{Signature, refused};
use crate::recipe::Recipe;
use crate::stopwatch::Stopwatch;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Object {
    pub signature: Signature,
    /// For a profiler. It is the shader's text.
    pub name: String,
    pub scratch_bytes: u64,
    pub groups_per_step: [u32; 3],
    pub waits: bool,
    #[serde(with = "serde_bytes")]
    pub elf: Vec<u8>,
}

impl Object {
    /// Compiles it in this process. `module` is the recipe's source, parsed.
    pub fn compile(recipe: &Recipe, module: &gpufs_spirv::Program, watch: &mut Stopwatch) -> Result<Object> {
        let Backend::Llvm { llvm, target, parts } = &recipe.settings.backend else {
            return Err(bug("the interpreter makes no machine code"));
        };
        let (options, dump) = (recipe.options(llvm, target, *parts), recipe.dump(module));
        let dump = dump.as_ref();
        // Our own passes share a deep stack, which is gone before LLVM takes one.
        let (object, text) = on_deep_stack(|| {
            let kernel = recipe.lower(module, dump, watch)?;
            let signature = Signature::of(&kernel);
            let file = kernel.files.first().map_or(String::new(), |file| file.clone() + ":");
            let name = format!("shader {file}{}", dump.map_or(&kernel.name, |dump| &dump.stem));
            let mut stages = Vec::new();
            let mut observe = |pass: &str, kernel: &dyn std::fmt::Display| {
                stages.extend(dump.map(|dump| dump.write(&format!("{:02}-{pass}.ir", stages.len() + 1), kernel)));
            };
            let generated = codegen::generate(kernel, &options, &mut observe).map_err(|error| match error {
                codegen::Error::Unguarded(_) => bug(error),
                codegen::Error::TooMuchMemory(_) => refused(error),
            });
            stages.into_iter().collect::<Result<()>>()?;
            let codegen::Generated { function, groups_per_step, waits } = generated?;
            let scratch_bytes = function.scratch_bytes;
            Ok((
                Object { signature, name, scratch_bytes, groups_per_step, waits, elf: Vec::new() },
                llvm::print(&function),
            ))
        })?;
        watch.lap("generate");
        if let Some(dump) = dump {
            dump.write("ll", &text)?;
            dump.write("s", llvm.assembly(&text, llvm::PIPELINE, target).map_err(failure)?)?;
            watch.lap("dump");
        }
        let elf = llvm.compile(&text, llvm::PIPELINE, target).map_err(failure)?;
        watch.lap("llvm");
        dump.map(|dump| dump.write_bytes("o", &elf)).transpose()?;
        Ok(Object { elf, ..object })
    }
}

fn failure(error: llvm::Error) -> Error {
    match error {
        llvm::Error::Thread(cause) => no_thread(cause),
        other => bug(other),
    }
}
