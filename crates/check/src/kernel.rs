//! An entry point, and its runs.

use std::time::{Duration, Instant};

use gpufs_compiler::interp::Interpreter;
use gpufs_compiler::ir;
use gpufs_device::{Account, Cancel, Charge, Dispatch, Error, Kernel, Result};
use gpufs_host::{Arguments, Signature};
use gpufs_spirv::{EntryPoint, Language};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::checker::Checker;
use crate::finding::{Finding, Key, MAX_FINDINGS};
use crate::report::Report;

/// A variable or a register, with what the checker knows of it, takes about this many times its own size.
const SHADOWED: usize = 4;

pub struct CheckKernel {
    kernel: ir::Kernel,
    entry: EntryPoint,
    language: Option<Language>,
    signature: Signature,
    log: Mutex<Log>,
    _charge: Charge,
}

#[derive(Default)]
struct Log {
    unread: Vec<String>,
    /// The findings of all runs so far.
    known: FxHashSet<Key>,
}

impl Kernel for CheckKernel {
    fn has_barriers(&self) -> bool {
        self.signature.has_barriers
    }

    fn uses_bus(&self) -> bool {
        self.signature.uses_bus
    }

    fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unread)
    }
}

impl CheckKernel {
    pub fn new(kernel: ir::Kernel, entry: EntryPoint, language: Option<Language>, account: &Account) -> Result<Self> {
        gpufs_host::check_footprint(&kernel)?;
        let _charge = gpufs_host::charge_for(&kernel, account)?;
        Ok(Self { signature: Signature::of(&kernel), kernel, entry, language, log: Mutex::default(), _charge })
    }

    pub fn run(&self, dispatch: &Dispatch, account: &Account, cancel: &Cancel) -> Result<Duration> {
        let start = Instant::now();
        let Some(arguments) = Arguments::new(dispatch, &self.signature)? else { return Ok(Duration::ZERO) };
        let guarded = arguments.is_partial().then(|| gpufs_host::guarded(self.kernel.clone()));
        let kernel = guarded.as_ref().unwrap_or(&self.kernel);
        let _charge = account.overhead(SHADOWED * Interpreter::footprint(kernel) as usize + kernel.bytes())?;
        let (findings, ended) = check(kernel, self.language, &arguments, account, cancel);

        let report = Report { kernel, entry: &self.entry, spans: arguments.spans(), groups: arguments.groups() };
        let Log { unread, known } = &mut *self.log.lock();
        unread.extend(arguments.printed(&self.signature));
        let new = findings.iter().filter(|finding| known.insert(finding.key()));
        unread.extend(new.map(|finding| format!("error: {}", report.describe(finding))));
        if findings.len() == MAX_FINDINGS {
            unread.push(format!("a run reports no more than {MAX_FINDINGS} findings"));
        }
        match findings.first() {
            Some(first) if !cancel.is_cancelled() => Err(Error::Finding(report.describe(first))),
            _ => ended.map(|()| start.elapsed()),
        }
    }
}

/// What was found, and whether the run came to its end.
fn check(
    kernel: &ir::Kernel,
    language: Option<Language>,
    arguments: &Arguments,
    account: &Account,
    cancel: &Cancel,
) -> (Vec<Finding>, Result<()>) {
    let mut interpreter = Interpreter::new(kernel);
    let launch = arguments.launch(cancel);
    let mut checker = Checker::new(kernel, language, interpreter.code(), arguments, account.no_overhead());
    let [width, height, depth] = arguments.groups();
    let mut groups = (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
    let ended = groups.try_for_each(|group| {
        checker.start_workgroup();
        // SAFETY: the front end verified the kernel, and the arguments were checked against its signature.
        unsafe { interpreter.run_observed(&launch, group, &mut checker) };
        if cancel.is_cancelled() { Err(Error::Cancelled) } else { checker.has_room() }
    });
    (checker.into_findings(), ended)
}
