//! Making machine code in a child of the server. A question names a kernel, and the answer is its object.

use std::cell::LazyCell;
use std::io;
use std::path::Path;
use std::sync::Arc;

use gpufs_compiler::llvm::Llvm;
use gpufs_device::child::{self, Child};
use gpufs_device::unwind::{self, bug};
use gpufs_device::{Account, Cancel, Order, Result};
use gpufs_host::refused;

use crate::native::Object;
use crate::recipe::{Recipe, Source};
use crate::stopwatch::Stopwatch;
use crate::{Backend, Cpu, Options};

/// The child's task, which its libLLVM's path follows.
pub const TASK: &str = "machine-code";

/// The child for one module. It starts when the cache first lacks a kernel.
pub struct Helper<'a> {
    pub account: &'a Account,
    cancel: &'a Cancel,
    child: Option<Child<'a>>,
}

impl<'a> Helper<'a> {
    pub fn new(account: &'a Account, cancel: &'a Cancel) -> Self {
        Self { account, cancel, child: None }
    }

    /// `None` if this server compiles by itself.
    pub fn compile(&mut self, recipe: &Recipe, llvm: &Llvm, watch: &mut Stopwatch) -> Result<Option<Object>> {
        if self.child.is_none() {
            let Source { spirv, specialization, .. } = &*recipe.source;
            let order = Order { spirv, specialization, subgroup_size: None, cancel: self.cancel };
            self.child = Child::start(self.account, &[TASK.as_ref(), llvm.file().as_os_str()], &order)?;
        }
        let Some(child) = &mut self.child else { return Ok(None) };
        let flags = [recipe.guarded, recipe.large_buffers].map(u8::from);
        let answer = child.ask(&[&flags[..], &recipe.entry.to_le_bytes()].concat())?;
        watch.lap("child");
        Object::decode(&answer).map(Some).ok_or_else(|| bug("the compiler's process gave a damaged answer"))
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
        move |question: &[u8]| {
            let ([guarded, large, entry @ ..], module) = (question, module.as_ref().map_err(refused)?) else {
                return Err(bug("the server's question is too short"));
            };
            let recipe = Recipe {
                settings: settings.clone(),
                account: account.clone(),
                source: source.clone(),
                entry: usize::from_le_bytes(entry.try_into().map_err(bug)?),
                guarded: *guarded != 0,
                large_buffers: *large != 0,
            };
            unwind::catch(|| Ok(recipe.object(module, &mut Stopwatch::start())?.encode()))
        }
    })
}
