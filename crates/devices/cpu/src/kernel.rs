//! A compiled entry point, and its variants.

use std::borrow::Cow;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::host::{Arguments, Signature, Variants, key_of};
use gpufs_device::{
    Account, BuildRequest, Cancel, Compiled, Descriptor, Error, Kernel, Purpose, Result, child, unwind,
};
use gpufs_ir::launch::LARGE_BUFFER_BYTES;
use gpufs_spirv::Binding;
use parking_lot::Mutex;

use crate::Backend;
use crate::child::ChildCompiler;
use crate::program::Program;
use crate::recipe::{Recipe, Settings, Source};
use crate::stopwatch::Stopwatch;

pub fn compile(settings: &Arc<Settings>, account: &Arc<Account>, request: &BuildRequest) -> Result<Compiled> {
    let _charge = account.overhead(request.spirv.len())?;
    let source =
        Arc::new(Source { spirv: request.spirv.to_vec(), specialization: request.specialization.clone(), _charge });
    if matches!(settings.backend, Backend::Interpreter) {
        child::trial_compile(account, "cpu", request)?;
    }
    let is_partial = request.purpose == Purpose::RunPartial;
    unwind::catch(|| {
        let mut child = ChildCompiler::new(account, request);
        let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
        for (entry, point) in request.program.interface().entries.iter().enumerate() {
            let (settings, account, source) = (settings.clone(), account.clone(), source.clone());
            let images = key_of(&point.likely_descriptors());
            let recipe = Recipe { settings, account, source, entry, guarded: is_partial, large_buffers: false, images };
            // A server that compiles in a child must not lower a shader by itself.
            let may_lower = recipe.account.sharing().is_none_or(|sharing| sharing.compiler.is_none());
            let is_open =
                |used: &Binding| used.kind.is_opaque() && used.kind.image().is_none_or(|image| image.format.is_none());
            let (signature, program, line) =
                if may_lower && (request.purpose == Purpose::DryRun || point.bindings.iter().any(is_open)) {
                    let line = format!(
                        "checked {}; its first run with each format and sampler compiles it",
                        point.name.escape_debug()
                    );
                    (check(&recipe, request)?, None, line)
                } else {
                    let (signature, program, line) = build(&recipe, request, &mut child)?;
                    (signature, Some(Arc::new(program)), line)
                };
            let guarded = is_partial && !signature.has_barriers;
            let (variants, for_images, compiling, log, may_log, step_nanos) = Default::default();
            let kernel = CpuKernel { recipe, signature, variants, for_images, compiling, log, may_log, step_nanos };
            program.map_or(Ok(()), |program| kernel.keep(&Recipe { guarded, ..kernel.recipe.clone() }, &program))?;
            compiled.kernels.push(Arc::new(kernel));
            compiled.log.push(line);
        }
        Ok(compiled)
    })
}

/// Refuses what `build` would, and makes no machine code.
fn check(recipe: &Recipe, request: &BuildRequest) -> Result<Signature> {
    unwind::on_deep_stack(|| {
        let kernel =
            Recipe { guarded: false, ..recipe.clone() }.lower(request.program, None, &mut Stopwatch::start())?;
        crate::host::check_footprint(&kernel).map(|()| Signature::of(&kernel))
    })
}

/// One variant, with the signature of the kernel as the shader has it, and a line for the log.
fn build(recipe: &Recipe, request: &BuildRequest, child: &mut ChildCompiler) -> Result<(Signature, Program, String)> {
    let mut watch = Stopwatch::start();
    let (mut signature, program) = recipe.build(request.program, child, &mut watch)?;
    let guarded = recipe.guarded && !signature.has_barriers;
    signature.bindings -= usize::from(guarded);
    let name = request.program.interface().entries[recipe.entry].name.escape_debug();
    let mut line = format!("compiled {name} for {} in {}", recipe.settings.backend, watch.report());
    line.extend(guarded.then_some(", for partial workgroups"));
    line.extend(recipe.large_buffers.then_some(", for large buffers"));
    Ok((signature, program, line))
}

/// As in `Recipe`: `guarded`, `large_buffers` and `images`.
type Variant = (bool, bool, Vec<u8>);

fn key(guarded: bool, large_buffers: bool, images: &[u8]) -> Vec<u8> {
    [&[guarded.into(), large_buffers.into()], images].concat()
}

pub struct CpuKernel {
    recipe: Recipe,
    pub signature: Signature,
    /// Few kernels meet both whole and partial workgroups, or a large buffer, so each is compiled when a run needs it.
    variants: [[OnceLock<Arc<Program>>; 2]; 2],
    /// Those of a kernel with images or samplers, which has more.
    for_images: Variants<Program>,
    compiling: Mutex<()>,
    /// What its runs have printed and compiled.
    log: Mutex<Vec<String>>,
    /// Whether it ever has, which spares most runs the lock.
    may_log: AtomicBool,
    /// What a step took in the last run, or 0 before the first.
    step_nanos: AtomicU64,
}

impl Kernel for CpuKernel {
    fn has_barriers(&self) -> bool {
        self.signature.has_barriers
    }

    fn uses_bus(&self) -> bool {
        self.signature.uses_bus
    }

    fn max_statements(&self) -> Option<u64> {
        self.signature.statements
    }

    fn take_log(&self) -> Vec<String> {
        if !self.may_log.load(Ordering::Relaxed) {
            return Vec::new();
        }
        std::mem::take(&mut self.log.lock())
    }
}

impl CpuKernel {
    pub fn log_prints(&self, arguments: &Arguments) {
        arguments.printed(&self.signature).into_iter().for_each(|line| self.log(line));
    }

    fn log(&self, line: String) {
        self.may_log.store(true, Ordering::Relaxed);
        self.log.lock().push(line);
    }

    /// The variant that can take these arguments.
    pub fn program(
        &self,
        arguments: &Arguments,
        descriptors: &[Descriptor],
        cancel: &Cancel,
    ) -> Result<Cow<'_, Arc<Program>>> {
        let Recipe { settings, account, source, .. } = &self.recipe;
        let is_native = !matches!(settings.backend, Backend::Interpreter);
        let large_buffers = is_native && arguments.spans().iter().any(|span| span.len >= LARGE_BUFFER_BYTES);
        let variant = (arguments.is_partial(), large_buffers, key_of(descriptors));
        if let Some(program) = self.find(&variant) {
            return Ok(program);
        }
        let _alone = self.compiling.lock();
        if let Some(program) = self.find(&variant) {
            return Ok(program);
        }
        let _permit = account.compiling.acquire(cancel).ok_or(Error::Cancelled)?;
        let recipe = Recipe { guarded: variant.0, large_buffers, images: variant.2, ..self.recipe.clone() };
        let (_, program, line) = unwind::catch(|| {
            let (Source { spirv, specialization, .. }, program) = (&**source, &source.parse()?);
            let checks = &Default::default();
            let request = BuildRequest {
                spirv,
                specialization,
                program,
                subgroup_size: None,
                checks,
                purpose: Purpose::Run,
                cancel,
            };
            build(&recipe, &request, &mut ChildCompiler::new(account, &request))
        })?;
        let program = Arc::new(program);
        self.log(line);
        self.keep(&recipe, &program)?;
        Ok(Cow::Owned(program))
    }

    fn find(&self, &(guarded, large_buffers, ref images): &Variant) -> Option<Cow<'_, Arc<Program>>> {
        if images.is_empty() {
            return self.variants[usize::from(guarded)][usize::from(large_buffers)].get().map(Cow::Borrowed);
        }
        self.for_images.get(&key(guarded, large_buffers, images)).map(Cow::Owned)
    }

    fn keep(&self, &Recipe { guarded, large_buffers, ref images, .. }: &Recipe, program: &Arc<Program>) -> Result<()> {
        if images.is_empty() {
            self.variants[usize::from(guarded)][usize::from(large_buffers)].get_or_init(|| program.clone());
            return Ok(());
        }
        self.for_images.insert(key(guarded, large_buffers, images), program.clone(), &self.recipe.account)
    }

    /// How long one thread would take over that many steps, going by the last run.
    pub fn expected_time(&self, steps: u64) -> Option<Duration> {
        let nanos = self.step_nanos.load(Ordering::Relaxed);
        (nanos > 0).then(|| Duration::from_nanos(nanos.saturating_mul(steps)))
    }

    pub fn record_time(&self, steps: u64, time: Duration) {
        self.step_nanos.store((time.as_nanos() as u64 / steps).max(1), Ordering::Relaxed);
    }
}
