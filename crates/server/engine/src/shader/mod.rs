//! Shaders: a module, what it compiled to, and the pool and push constants for its next run.

mod bytes;
mod checks;
mod push;

use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Cancel, Descriptor, Groups, Purpose};
use gpufs_limits::Charge;
use gpufs_spirv::Binding;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::push::Push;
use crate::Port;
use crate::activity::{Activity, child_of};
use crate::argument::Argument;
use crate::buffer::{Buffer, Span};
use crate::error::{Error, Result, check_alignment};
use crate::kernel::{Entry, Kernel};
use crate::limits::MAX_VALUE_BYTES;
use crate::log::Log;
use crate::object::Header;
use crate::pool::Pool;
use crate::run::Batch;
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
    /// For the module, the values of its constants, its rules, and `push`.
    charge: Charge,
}

enum Code {
    Missing,
    /// Says what changed.
    Stale(&'static str),
    Ready(Vec<Arc<Entry>>),
}

/// How many workgroups to run.
pub enum Grid {
    Direct([u32; 3]),
    /// Three `u32` counts, at an offset in a buffer.
    Indirect(Arc<Buffer>, u64),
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

impl Code {
    fn entry(&self, name: &str) -> Result<Arc<Entry>> {
        let entries = match self {
            Code::Missing => return Err(Error::NotCompiled),
            Code::Stale(what) => return Err(Error::Stale(what)),
            Code::Ready(entries) => entries,
        };
        let known = || entries.iter().map(|entry| entry.point().name.clone()).collect();
        let found = entries.iter().find(|entry| entry.point().name == name);
        found.cloned().ok_or_else(|| Error::NoEntry { name: name.into(), known: known() })
    }
}

impl State {
    /// Charges for what it holds, and for `more` that it is about to.
    fn recharge(&mut self, more: usize) -> Result<()> {
        self.charge_with(self.source.bytes().len() + more, self.push.footprint(self.push.bytes().len()))
    }

    fn charge_with(&mut self, module_bytes: usize, push_bytes: usize) -> Result<()> {
        let settings = self.source.value_count() * MAX_VALUE_BYTES + self.source.checks.bytes();
        Ok(self.charge.set((module_bytes + settings + push_bytes) as u64)?)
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
            compiled: matches!(state.code, Code::Ready(_)),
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

    pub(crate) fn log_since(&self, seen: &mut u64) -> Result<Vec<String>> {
        Ok(self.state()?.log.since(seen))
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

    /// A success starts the log afresh; a failure is added to it. The success of a dry run changes nothing.
    pub fn compile(&self, purpose: Purpose, cancel: &Cancel) -> Result<()> {
        let (call, account) = (self.compiling.begin(cancel), &self.port.account);
        let source = self.source()?;
        let result = source.compile(&self.port, purpose, &call.cancel).map_err(|error| match error {
            Error::Device(gpufs_device::Error::Cancelled) if cancel.is_cancelled() => Error::CompileInterrupted,
            error => error,
        });
        let mut state = self.state()?;
        if !Arc::ptr_eq(&source, &state.source) {
            return Err(Error::ChangedDuringCompile);
        }
        let (interface, compiled) = result.inspect_err(|error| state.log.push(&format!("error: {error}"), account))?;
        if purpose == Purpose::DryRun {
            return Ok(());
        }
        state.log = Log::new(account);
        compiled.log.iter().for_each(|line| state.log.push(line, account));
        let entry = |(index, code)| Arc::new(Entry::new(interface.clone(), index, code));
        state.code = Code::Ready(compiled.kernels.into_iter().enumerate().map(entry).collect());
        Ok(())
    }

    /// Runs an entry point with the pool's bindings and the push constants as they are now, and returns when it has ended.
    /// `cancel` ends it early, as does stopping or deleting the shader.
    pub fn run(self: &Arc<Self>, name: &str, grid: Grid, cancel: &Cancel) -> Result<()> {
        let state = self.state()?;
        let (entry, pool, push) = (state.code.entry(name)?, state.pool.clone(), state.push.for_entry(name));
        drop(state);
        let groups = match grid {
            Grid::Direct(counts) => Groups::Direct(counts),
            Grid::Indirect(buffer, offset) => {
                check_alignment(offset, align_of::<u32>() as u64)?;
                Groups::Indirect(buffer.range(Some(Span { offset, len: size_of::<[u32; 3]>() as u64 }))?)
            }
        };
        let ((own, _watch), resolve) = (child_of(cancel), pool.as_ref().map(|pool| pool.resolver()));
        let bind = move |_, used: &Binding, descriptor: &mut Descriptor| {
            let resolve = resolve.as_ref().ok_or_else(|| Error::NoPoolChosen(used.into()))?;
            Ok(Argument { range: resolve(used, descriptor)?, address: None })
        };
        let work = Arc::new(Kernel { shader: self.clone(), entry }).dispatch(bind, push, groups, &own);
        work.and_then(|work| Batch::run(work, crate::clock::Subject::new(self.header.id), &self.port, &own)).map_err(
            |error| match error {
                Error::Stopped if cancel.is_cancelled() => Error::Interrupted,
                error => error,
            },
        )
    }

    pub(crate) fn compiled_entry(&self, name: &str) -> Result<Arc<Entry>> {
        self.state()?.code.entry(name)
    }

    pub(crate) fn record_run(&self, time: Duration) {
        if let Ok(mut state) = self.state() {
            let Timings { runs, total, .. } = state.timings;
            state.timings = Timings { runs: runs + 1, last: time, total: total.saturating_add(time) };
        }
    }

    /// After a run, however it ended.
    pub(crate) fn collect_log(&self, kernel: &dyn gpufs_device::Kernel) {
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
