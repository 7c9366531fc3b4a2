//! Shaders: a module, what it compiled to, and the pool and push constants for its next run.

mod bytes;
mod push;

use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Cancel, Dispatch, Kernel};
use gpufs_quota::Charge;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::push::Push;
use crate::Port;
use crate::activity::Activity;
use crate::error::{Error, Result};
use crate::job::{Grid, Job};
use crate::limits::MAX_VALUE_BYTES;
use crate::log::Log;
use crate::object::Header;
use crate::pool::Pool;
use crate::source::{Constant, Reflection, Source};

pub struct Shader {
    pub(crate) header: Header,
    pub(crate) port: Arc<Port>,
    /// Its compiles, which are stopped with its runs and do not count among them.
    pub(crate) compiling: Activity,
    /// `None` once deleted.
    state: Mutex<Option<State>>,
}

struct State {
    source: Arc<Source>,
    code: Code,
    pool: Option<Arc<Pool>>,
    push: Push,
    log: Log,
    timings: Timings,
    /// For the module, the values of its constants, and `push`.
    charge: Charge,
}

enum Code {
    Missing,
    /// Says what changed.
    Stale(&'static str),
    Ready {
        interface: Arc<Reflection>,
        kernels: Vec<Arc<dyn Kernel>>,
    },
}

/// Of the runs that completed, in the device's own time.
#[derive(Clone, Copy, Default)]
pub struct Timings {
    pub runs: u64,
    pub last: Duration,
    pub total: Duration,
}

pub struct ShaderStatus {
    pub size: u64,
    pub compiled: bool,
    pub pool: Option<u32>,
    pub running: usize,
    pub timings: Timings,
}

/// A module's interface, the index of one of its entry points, and that one's code.
type CompiledEntry = (Arc<Reflection>, usize, Arc<dyn Kernel>);

impl Code {
    fn entry(&self, name: &str) -> Result<CompiledEntry> {
        let (interface, kernels) = match self {
            Code::Missing => return Err(Error::NotCompiled),
            Code::Stale(what) => return Err(Error::Stale(what)),
            Code::Ready { interface, kernels } => (interface, kernels),
        };
        let names = || interface.entries.iter().map(|known| &known.name);
        let index = names().position(|known| known == name);
        let index = index.ok_or_else(|| Error::NoEntry { name: name.into(), known: names().cloned().collect() })?;
        Ok((interface.clone(), index, kernels[index].clone()))
    }
}

impl State {
    /// Charges for what it holds, and for `more` that it is about to.
    fn recharge(&mut self, more: usize) -> Result<()> {
        self.charge_with(self.source.bytes().len() + more, self.push.footprint(self.push.bytes().len()))
    }

    fn charge_with(&mut self, module_bytes: usize, push_bytes: usize) -> Result<()> {
        Ok(self.charge.set((module_bytes + self.source.value_count() * MAX_VALUE_BYTES + push_bytes) as u64)?)
    }

    fn edit_source(&mut self, what: &'static str) -> &mut Source {
        if !matches!(self.code, Code::Missing) {
            self.code = Code::Stale(what);
        }
        Arc::make_mut(&mut self.source)
    }
}

impl Shader {
    pub(crate) fn new(header: Header, port: Arc<Port>) -> Self {
        let (source, pool, push, timings) = Default::default();
        let (log, charge) = (Log::new(&port.account), port.account.no_overhead());
        let state = State { source, code: Code::Missing, pool, push, log, timings, charge };
        Self { header, port, compiling: Activity::default(), state: Mutex::new(Some(state)) }
    }

    pub fn status(&self) -> Result<ShaderStatus> {
        let state = self.state()?;
        Ok(ShaderStatus {
            size: state.source.bytes().len() as u64,
            compiled: matches!(state.code, Code::Ready { .. }),
            pool: state.pool.as_ref().filter(|pool| !pool.is_deleted()).map(|pool| pool.id()),
            running: self.header.activity.count(),
            timings: state.timings,
        })
    }

    /// The interface of the module as it is now, compiled or not.
    pub fn interface(&self) -> Result<Arc<Reflection>> {
        self.source()?.interface(&self.port.account)
    }

    /// The module, disassembled.
    pub fn text(&self) -> Result<String> {
        self.source()?.text(&self.port.account)
    }

    pub fn log(&self) -> Result<Vec<String>> {
        Ok(self.state()?.log.lines())
    }

    /// Gives a specialization constant a value. One given by id while there is no whole module is checked by `compile`.
    pub fn specialize(&self, constant: &Constant, value: &str) -> Result<()> {
        let id = self.source()?.check_value(&self.port.account, constant, value)?;
        let mut state = self.state()?;
        state.source.check_room_for(id)?;
        state.recharge(MAX_VALUE_BYTES)?;
        state.edit_source("a specialization constant").set_value(id, value);
        Ok(())
    }

    /// Whether the device has subgroups of that size shows at `compile`.
    pub fn set_subgroup_size(&self, lanes: u32) -> Result<()> {
        if !(lanes.is_power_of_two() && (4..=64).contains(&lanes)) {
            return Err(Error::BadSubgroupSize(lanes));
        }
        self.state()?.edit_source("the subgroup size").subgroup_size = Some(lanes);
        Ok(())
    }

    /// Sets the push constant at `path`, such as `light.pos[1]`.
    pub fn set_push_constant(&self, path: &str, values: &[&str]) -> Result<()> {
        let interface = self.interface()?;
        let mut state = self.state()?;
        let push = state.push.clone().with_value(&interface, path, values, self.port.device.max_push_bytes)?;
        let module_bytes = state.source.bytes().len();
        state.charge_with(module_bytes, push.footprint(push.bytes().len()))?;
        state.push = push;
        Ok(())
    }

    pub fn use_pool(&self, pool: Arc<Pool>) -> Result<()> {
        self.state()?.pool = Some(pool);
        Ok(())
    }

    /// A success starts the log afresh; a failure is added to it.
    pub fn compile(&self, cancel: &Cancel) -> Result<()> {
        let (call, account) = (self.compiling.begin(cancel), &self.port.account);
        let source = self.source()?;
        let compile = |interface| Ok((interface, source.compile(&self.port, &call.cancel)?));
        let result = source.interface(account).and_then(compile).map_err(|error| match error {
            Error::Device(gpufs_device::Error::Cancelled) if cancel.is_cancelled() => Error::CompileInterrupted,
            error => error,
        });
        let mut state = self.state()?;
        if !Arc::ptr_eq(&source, &state.source) {
            return Err(Error::ChangedDuringCompile);
        }
        let (interface, compiled) = result.inspect_err(|error| state.log.push(&format!("error: {error}"), account))?;
        state.log = Log::new(account);
        compiled.log.iter().for_each(|line| state.log.push(line, account));
        state.code = Code::Ready { interface, kernels: compiled.kernels };
        Ok(())
    }

    /// Takes the code, the pool's bindings and the push constants as they are now.
    pub fn job(&self, entry: &str, grid: &Grid) -> Result<Job<'_>> {
        let state = self.state()?;
        let (interface, index, kernel) = state.code.entry(entry)?;
        let found = &interface.entries[index];
        let bindings = match (&state.pool, found.bindings.first()) {
            (_, None) => Vec::new(),
            (None, Some(first)) => return Err(Error::NoPoolChosen(first.into())),
            (Some(pool), _) => pool.resolve(&found.bindings)?,
        };
        let bus = state.pool.as_ref().filter(|_| kernel.uses_bus()).map_or_else(Vec::new, |pool| pool.residents());
        let dispatch = Dispatch { kernel, bindings, bus, push: state.push.for_entry(entry), groups: grid.resolve()? };
        Ok(Job { shader: self, entry: (interface, index), dispatch })
    }

    pub(crate) fn compiled_entry(&self, name: &str) -> Result<CompiledEntry> {
        self.state()?.code.entry(name)
    }

    pub(crate) fn record_run(&self, time: Duration) {
        if let Ok(mut state) = self.state() {
            let Timings { runs, total, .. } = state.timings;
            state.timings = Timings { runs: runs + 1, last: time, total: total.saturating_add(time) };
        }
    }

    /// After a run, however it ended.
    pub(crate) fn collect_log(&self, kernel: &dyn Kernel) {
        let lines = kernel.take_log();
        if !lines.is_empty()
            && let Ok(mut state) = self.state()
        {
            lines.iter().for_each(|line| state.log.push(line, &self.port.account));
        }
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.state.lock().is_none()
    }

    pub(crate) fn destroy(&self) {
        let _freed_after_unlocking = self.state.lock().take();
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, State>> {
        MutexGuard::try_map(self.state.lock(), Option::as_mut).map_err(|_| self.header.deleted())
    }

    fn source(&self) -> Result<Arc<Source>> {
        Ok(self.state()?.source.clone())
    }
}
