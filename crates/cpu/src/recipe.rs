//! From one entry point to something that runs, by way of the cache.

use std::sync::Arc;

use gpufs_compiler::llvm::Llvm;
use gpufs_compiler::target::Target;
use gpufs_compiler::{codegen, front, ir};
use gpufs_device::unwind::{bug, on_deep_stack};
use gpufs_device::{Account, Charge, Result};
use gpufs_host::{Signature, refused};
use gpufs_spirv::{Module, Specialization};

use crate::Backend;
use crate::cache::Cache;
use crate::child::Helper;
use crate::dump::Dump;
use crate::native::{Native, Object};
use crate::program::{Interpreted, Program};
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
    /// For partial workgroups, as `gpufs_host::guarded` makes it.
    pub guarded: bool,
    pub large_buffers: bool,
}

impl Recipe {
    /// `module` is the source, parsed.
    pub fn build(
        &self,
        module: &gpufs_spirv::Program,
        helper: &mut Helper,
        watch: &mut Stopwatch,
    ) -> Result<(Signature, Program)> {
        let Settings { backend, cache, dump, perf, .. } = &*self.settings;
        let Backend::Llvm { llvm, target, parts } = backend else {
            return on_deep_stack(|| {
                let kernel = self.lower(module, self.dump(module).as_ref(), watch)?;
                Ok((Signature::of(&kernel), Program::Interpreted(Arc::new(Interpreted::new(kernel, &self.account)?))))
            });
        };
        let key = || self.key(llvm, target, &self.options(llvm, target, *parts));
        let cache = cache.as_ref().filter(|_| dump.is_none()).map(|cache| (cache, key()));
        let object = match cache.as_ref().and_then(|(cache, key)| Object::decode(&cache.get(key)?)) {
            Some(object) => {
                watch.lap("cache");
                object
            }
            None => {
                let object = helper.compile(self, llvm, watch)?.map_or_else(|| self.object(module, watch), Ok)?;
                cache.inspect(|(cache, key)| cache.put(key, &object.encode()));
                object
            }
        };
        let native = Native::load(&object, *perf, helper.account)?;
        watch.lap("load");
        Ok((object.signature, Program::Native(Arc::new(native))))
    }

    /// Compiles it in this process.
    pub fn object(&self, module: &gpufs_spirv::Program, watch: &mut Stopwatch) -> Result<Object> {
        let Backend::Llvm { llvm, target, parts } = &self.settings.backend else {
            return Err(bug("the interpreter makes no machine code"));
        };
        let dump = self.dump(module);
        let lower = |watch: &mut Stopwatch| self.lower(module, dump.as_ref(), watch);
        Object::compile(lower, llvm, target, &self.options(llvm, target, *parts), dump.as_ref(), watch)
    }

    fn dump(&self, module: &gpufs_spirv::Program) -> Option<Dump> {
        let identity = (&self.source.spirv, &self.source.specialization, self.entry, self.guarded, self.large_buffers);
        let name = &module.interface().entries[self.entry].name;
        self.settings.dump.as_ref().map(|folder| Dump::new(folder, name, identity))
    }

    fn options(&self, llvm: &Llvm, target: &Target, parts: Option<u32>) -> codegen::Options {
        codegen::Options {
            isa: target.isa,
            large_buffers: self.large_buffers,
            parts,
            avoids_odd_shuffles: llvm.is_faulty(),
            piece_size: self.settings.piece_size,
            cache_bytes: target.cache_bytes,
        }
    }

    fn lower(&self, module: &gpufs_spirv::Program, dump: Option<&Dump>, watch: &mut Stopwatch) -> Result<ir::Kernel> {
        let options = front::Options { subgroup_size: ir::SUBGROUP_SIZE, prints: true, remarks: false };
        let kernel = gpufs_host::lower(module, self.entry, options)?;
        let kernel = if self.guarded { gpufs_host::guarded(kernel) } else { kernel };
        if let Some(dump) = dump {
            dump.write("00-front.ir", &kernel)?;
        }
        ir::verify(&kernel).map_err(bug)?;
        watch.lap("lower");
        Ok(kernel)
    }

    /// All that the machine code depends on, but for the build of gpufs, which the cache adds.
    ///
    /// Also whose it is, or a quick compile would tell one user what another has run.
    fn key(&self, llvm: &Llvm, target: &Target, options: &codegen::Options) -> Vec<u8> {
        let (Source { spirv, specialization, .. }, llvm_stamp) = (&*self.source, self.settings.llvm_stamp);
        let guest = (!self.account.is_owner()).then(|| self.account.name());
        let settings = format!(
            "{guest:?} {llvm:?} {llvm_stamp:?} {target:?} {options:?} {specialization:?} {} {}\n",
            self.entry, self.guarded
        );
        [settings.as_bytes(), spirv].concat()
    }
}
