//! From one entry point to something that runs, by way of the cache.

use std::sync::Arc;

use crate::host::{Signature, refused};
use gpufs_codegen::codegen;
use gpufs_codegen::llvm::Llvm;
use gpufs_codegen::target::Target;
use gpufs_device::unwind::{bug, on_deep_stack};
use gpufs_device::{Account, Charge, Descriptor, Result};
use gpufs_ir::{front, ir};
use gpufs_spirv::{Module, Specialization};

use crate::Backend;
use crate::cache::Cache;
use crate::child::ChildCompiler;
use crate::dump::Dump;
use crate::native::Object;
use crate::program::Program;
use crate::stopwatch::Stopwatch;

pub struct Settings {
    pub backend: Backend,
    pub cache: Option<Cache>,
    pub dump: Option<std::path::PathBuf>,
    pub perf: bool,
    /// As it was when the library was loaded, since it may be upgraded under a running server.
    pub llvm_stamp: Option<(u64, std::time::SystemTime)>,
    pub piece_size: Option<usize>,
}

pub struct Source {
    pub spirv: Vec<u8>,
    pub specialization: Specialization,
    pub _charge: Charge,
}

impl Source {
    pub fn parse(&self) -> Result<gpufs_spirv::Program> {
        Module::parse(&self.spirv).and_then(|module| module.specialize(&self.specialization)).map_err(refused)
    }
}

/// All that it takes to compile one kernel, again if need be.
#[derive(Clone)]
pub struct Recipe {
    pub settings: Arc<Settings>,
    pub account: Arc<Account>,
    pub source: Arc<Source>,
    pub entry: usize,
    /// For partial workgroups, as `crate::host::guarded` makes it. A kernel with barriers has none, and ignores this.
    pub guarded: bool,
    pub large_buffers: bool,
    /// `key_of` its descriptors.
    pub images: Vec<u8>,
}

impl Recipe {
    /// `module` is the source, parsed.
    pub fn build(
        &self,
        module: &gpufs_spirv::Program,
        child: &mut ChildCompiler,
        watch: &mut Stopwatch,
    ) -> Result<(Signature, Program)> {
        let Settings { backend, cache, dump, perf, .. } = &*self.settings;
        let Backend::Llvm { llvm, target, parts } = backend else {
            return on_deep_stack(|| {
                let kernel = self.lower(module, self.dump(module).as_ref(), watch)?;
                Ok((Signature::of(&kernel), Program::interpreted(kernel, &self.account)?))
            });
        };
        let key = || self.key(llvm, target, &self.options(llvm, target, *parts));
        let cache = cache.as_ref().filter(|_| dump.is_none()).map(|cache| (cache, key()));
        let object = match cache.as_ref().and_then(|(cache, key)| postcard::from_bytes::<Object>(&cache.get(key)?).ok())
        {
            Some(object) => {
                watch.lap("cache");
                object
            }
            None => {
                let object =
                    child.compile(self, llvm, watch)?.map_or_else(|| Object::compile(self, module, watch), Ok)?;
                if let Some((cache, key)) = cache {
                    cache.put(&key, &postcard::to_stdvec(&object).map_err(bug)?);
                }
                object
            }
        };
        let program = Program::load(&object, *perf, &self.account)?;
        watch.lap("load");
        Ok((object.signature, program))
    }

    pub fn dump(&self, module: &gpufs_spirv::Program) -> Option<Dump> {
        let identity = (
            &self.source.spirv,
            &self.source.specialization,
            self.entry,
            self.guarded,
            self.large_buffers,
            &self.images,
        );
        let name = &module.interface().entries[self.entry].name;
        self.settings.dump.as_ref().map(|folder| Dump::new(folder, name, identity))
    }

    pub fn options(&self, llvm: &Llvm, target: &Target, parts: Option<u32>) -> codegen::Options {
        codegen::Options {
            isa: target.isa,
            has_dot_products: target.has_dot_products(),
            large_buffers: self.large_buffers,
            parts,
            avoids_odd_shuffles: llvm.is_faulty(),
            piece_size: self.settings.piece_size,
            cache_bytes: target.cache_bytes,
        }
    }

    pub fn lower(
        &self,
        module: &gpufs_spirv::Program,
        dump: Option<&Dump>,
        watch: &mut Stopwatch,
    ) -> Result<ir::Verified> {
        let options = front::Options { subgroup_size: ir::SUBGROUP_SIZE, prints: true, remarks: false };
        let descriptors = self.images.as_chunks().0.iter().map(|bytes| Descriptor::from_bytes(bytes).map_err(bug));
        let kernel = crate::host::lower(module, self.entry, options, &descriptors.collect::<Result<Vec<_>>>()?)?;
        let kernel = if self.guarded && !kernel.has_barriers() { crate::host::guarded(kernel) } else { kernel };
        if let Some(dump) = dump {
            dump.write("00-front.ir", &*kernel)?;
        }
        watch.lap("lower");
        Ok(kernel)
    }

    /// All that the machine code depends on, but for the build of gpufs, which the cache adds.
    fn key(&self, llvm: &Llvm, target: &Target, options: &codegen::Options) -> Vec<u8> {
        let (Source { spirv, specialization, .. }, llvm_stamp) = (&*self.source, self.settings.llvm_stamp);

        let settings = format!(
            "{llvm:?} {llvm_stamp:?} {target:?} {options:?} {specialization:?} {} {} {:?}\n",
            self.entry, self.guarded, self.images
        );
        [settings.as_bytes(), spirv].concat()
    }
}
