//! Making machine code in a child of the server. A question names a kernel, and the answer is its object.

use std::cell::LazyCell;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::host::refused;
use gpufs_codegen::llvm::Llvm;
use gpufs_device::child::{self, Child};
use gpufs_device::unwind;
use gpufs_device::{Account, BuildRequest, Result};

use crate::native::Object;
use crate::recipe::{Recipe, Source};
use crate::stopwatch::Stopwatch;
use crate::{Backend, Cpu, Options};

/// The child's task, which its libLLVM's path follows.
pub const TASK: &str = "machine-code";

/// The child for one module. It starts when the cache first lacks a kernel.
pub struct ChildCompiler<'a> {
    account: &'a Account,
    request: &'a BuildRequest<'a>,
    child: Option<Child<'a>>,
}

impl<'a> ChildCompiler<'a> {
    pub fn new(account: &'a Account, request: &'a BuildRequest) -> Self {
        Self { account, request, child: None }
    }

    /// `None` if this server compiles by itself.
    pub fn compile(&mut self, recipe: &Recipe, llvm: &Llvm, watch: &mut Stopwatch) -> Result<Option<Object>> {
        if self.child.is_none() {
            self.child = Child::start(self.account, &[TASK.as_ref(), llvm.file().as_os_str()], self.request)?;
        }
        let Some(child) = &mut self.child else { return Ok(None) };
        let object = child.ask((recipe.entry, recipe.guarded, recipe.large_buffers, &recipe.images))?;
        watch.lap("child");
        Ok(Some(object))
    }
}

/// The child's side. It has the server's environment, and so makes the same choices.
pub fn serve(libllvm: &Path, max_bytes: u64) -> io::Result<()> {
    let backend = Backend::with_llvm(Llvm::open(libllvm).map_err(io::Error::other)?).map_err(io::Error::other)?;
    let settings =
        Cpu::new(Options { backend: Some(backend), ..Options::default() }).map_err(io::Error::other)?.settings;
    child::serve(max_bytes, |spirv, specialization, _| {
        let account = Account::private();
        let source = Arc::new(Source { spirv, specialization, _charge: account.no_overhead() });
        let parsed = source.clone();
        let module = LazyCell::new(move || unwind::catch(|| parsed.parse()).map_err(|cause| cause.to_string()));
        move |(entry, guarded, large_buffers, images)| {
            let (settings, account, source) = (settings.clone(), account.clone(), source.clone());
            let recipe = Recipe { settings, account, source, entry, guarded, large_buffers, images };
            let module = module.as_ref().map_err(refused)?;
            unwind::catch(|| Object::compile(&recipe, module, &mut Stopwatch::start()))
        }
    })
}
