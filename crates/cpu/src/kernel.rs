//! A compiled entry point, and its variants.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpufs_device::{Account, Cancel, Compiled, Error, Kernel, Order, Result, child, unwind};
use gpufs_host::{Arguments, Signature};
use parking_lot::Mutex;

use crate::Backend;
use crate::child::Helper;
use crate::program::Program;
use crate::recipe::{Recipe, Settings, Source};
use crate::stopwatch::Stopwatch;

pub fn compile(settings: &Arc<Settings>, account: &Arc<Account>, order: &Order) -> Result<Compiled> {
    let _charge = account.overhead(order.spirv.len())?;
    let source =
        Arc::new(Source { spirv: order.spirv.to_vec(), specialization: order.specialization.clone(), _charge });
    if matches!(settings.backend, Backend::Interpreter) {
        child::rehearse(account, "cpu", order)?;
    }
    unwind::catch(|| {
        let mut watch = Stopwatch::start();
        let (module, mut helper) = (source.parse()?, Helper::new(account, order.cancel));
        watch.lap("parse");
        let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
        for (entry, about) in module.interface().entries.iter().enumerate() {
            let recipe = Recipe {
                settings: settings.clone(),
                account: account.clone(),
                source: source.clone(),
                entry,
                guarded: false,
                large_buffers: false,
            };
            compiled.kernels.push(Arc::new(CpuKernel::new(recipe, &module, &mut helper, &mut watch)?));
            let name = about.name.escape_debug();
            compiled.log.push(format!("compiled {name} for {} in {}", settings.backend, watch.report()));
        }
        Ok(compiled)
    })
}

pub struct CpuKernel {
    recipe: Recipe,
    signature: Signature,
    program: Program,
    /// What its runs have printed.
    log: Mutex<Vec<String>>,
    /// Few kernels ever meet a partial workgroup or a large buffer, so these variants are compiled when one does.
    guarded: Mutex<Option<Arc<CpuKernel>>>,
    large: Mutex<Option<Arc<CpuKernel>>>,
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
        std::mem::take(&mut self.log.lock())
    }
}

impl CpuKernel {
    fn new(
        recipe: Recipe,
        module: &gpufs_spirv::Program,
        helper: &mut Helper,
        watch: &mut Stopwatch,
    ) -> Result<CpuKernel> {
        let (signature, program) = recipe.build(module, helper, watch)?;
        let (log, guarded, large, step_nanos) = Default::default();
        Ok(CpuKernel { recipe, signature, program, log, guarded, large, step_nanos })
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub fn log_prints(&self, arguments: &Arguments) {
        self.log.lock().extend(arguments.printed(&self.signature));
    }

    /// This kernel as `gpufs_host::guarded` leaves it.
    pub fn guarded(&self, cancel: &Cancel) -> Result<Arc<CpuKernel>> {
        variant(&self.guarded, cancel, || Recipe { guarded: true, ..self.recipe.clone() })
    }

    pub fn program(&self, large_buffers: bool, cancel: &Cancel) -> Result<Program> {
        if large_buffers && matches!(self.program, Program::Native(_)) {
            let recipe = || Recipe { large_buffers, ..self.recipe.clone() };
            return Ok(variant(&self.large, cancel, recipe)?.program.clone());
        }
        Ok(self.program.clone())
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

fn variant(
    kept: &Mutex<Option<Arc<CpuKernel>>>,
    cancel: &Cancel,
    recipe: impl Fn() -> Recipe,
) -> Result<Arc<CpuKernel>> {
    let build = || {
        let recipe = recipe();
        let account = recipe.account.clone();
        let _pass = account.compiling.enter(cancel).ok_or(Error::Cancelled)?;
        let module = recipe.source.parse()?;
        CpuKernel::new(recipe, &module, &mut Helper::new(&account, cancel), &mut Stopwatch::start())
    };
    match &mut *kept.lock() {
        Some(kernel) => Ok(kernel.clone()),
        none => Ok(none.insert(Arc::new(unwind::catch(build)?)).clone()),
    }
}
