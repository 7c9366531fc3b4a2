//! A compiled entry point, and its variants.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::host::{Arguments, Signature};
use gpufs_device::{Account, BuildRequest, Cancel, Compiled, Error, Kernel, Purpose, Result, child, unwind};
use gpufs_ir::launch::LARGE_BUFFER_BYTES;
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
        for entry in 0..request.program.interface().entries.len() {
            let (settings, account, source) = (settings.clone(), account.clone(), source.clone());
            let recipe = Recipe { settings, account, source, entry, guarded: is_partial, large_buffers: false };
            // A server that compiles in a child must not lower a shader by itself.
            if request.purpose == Purpose::DryRun
                && recipe.account.sharing().is_none_or(|sharing| sharing.compiler.is_none())
            {
                unwind::on_deep_stack(|| {
                    crate::host::check_footprint(&*recipe.lower(request.program, None, &mut Stopwatch::start())?)
                })?;
                continue;
            }
            let (signature, program, line) = build(&recipe, request, &mut child)?;
            let guarded = is_partial && !signature.has_barriers;
            let (variants, compiling, log, may_log, step_nanos) = Default::default();
            let kernel = CpuKernel { recipe, signature, variants, compiling, log, may_log, step_nanos };
            kernel.variant(guarded, false).get_or_init(|| Arc::new(program));
            compiled.kernels.push(Arc::new(kernel));
            compiled.log.push(line);
        }
        Ok(compiled)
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

pub struct CpuKernel {
    recipe: Recipe,
    pub signature: Signature,
    /// Few kernels meet both whole and partial workgroups, or a large buffer, so each is compiled when a run needs it.
    variants: [[OnceLock<Arc<Program>>; 2]; 2],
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
    pub fn program(&self, arguments: &Arguments, cancel: &Cancel) -> Result<&Arc<Program>> {
        let Recipe { settings, account, source, .. } = &self.recipe;
        let is_native = !matches!(settings.backend, Backend::Interpreter);
        let large_buffers = is_native && arguments.spans().iter().any(|span| span.len >= LARGE_BUFFER_BYTES);
        let variant = self.variant(arguments.is_partial(), large_buffers);
        if let Some(program) = variant.get() {
            return Ok(program);
        }
        let _alone = self.compiling.lock();
        if let Some(program) = variant.get() {
            return Ok(program);
        }
        let _permit = account.compiling.acquire(cancel).ok_or(Error::Cancelled)?;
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
            let recipe = Recipe { guarded: arguments.is_partial(), large_buffers, ..self.recipe.clone() };
            build(&recipe, &request, &mut ChildCompiler::new(account, &request))
        })?;
        self.log(line);
        Ok(variant.get_or_init(|| Arc::new(program)))
    }

    fn variant(&self, guarded: bool, large_buffers: bool) -> &OnceLock<Arc<Program>> {
        &self.variants[usize::from(guarded)][usize::from(large_buffers)]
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
