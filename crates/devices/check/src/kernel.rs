//! An entry point, and its runs.

use std::time::{Duration, Instant};

use gpufs_cpu::host::{Arguments, Signature};
use gpufs_device::{Account, BuildRequest, Cancel, Charge, Dispatch, Error, Kernel, Result};
use gpufs_ir::ir;
use gpufs_spirv::{EntryPoint, Language};
use gpufs_wire::{Checks, LimitSet};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::finding::{Finding, Findings, Key, MAX_FINDINGS, Severity};
use crate::report::Report;
use crate::run::{Resources, Run};
use crate::webgpu::{self, Excess};

pub struct CheckKernel {
    kernel: ir::Verified,
    entry: EntryPoint,
    language: Option<Language>,
    signature: Signature,
    checks: Checks,
    /// The limits that the shader passes in every run.
    excesses: Vec<Excess>,
    log: Mutex<Log>,
    _charge: Charge,
}

#[derive(Default)]
struct Log {
    unread: Vec<String>,
    /// The findings of all runs so far.
    known: FxHashSet<(Severity, Key)>,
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
    /// `kernel` is the request's entry point number `index`.
    pub fn new(kernel: ir::Verified, request: &BuildRequest, index: usize, account: &Account) -> Result<Self> {
        let BuildRequest { program, checks, .. } = *request;
        gpufs_cpu::host::check_footprint(&kernel)?;
        Ok(Self {
            _charge: account.overhead(kernel.bytes() + checks.bytes())?,
            signature: Signature::of(&kernel),
            kernel,
            entry: program.interface().entries[index].clone(),
            language: program.language(),
            checks: checks.clone(),
            excesses: checks.limits.map(|LimitSet::WebGpu| webgpu::of_shader(program, index)).unwrap_or_default(),
            log: Mutex::default(),
        })
    }

    pub fn run(&self, dispatch: &Dispatch, resources: &Resources, cancel: &Cancel) -> Result<Duration> {
        let start = Instant::now();
        let Some(arguments) = Arguments::new(dispatch, &self.signature)? else {
            let report = Report { kernel: &self.kernel, entry: &self.entry, spans: &[], groups: [0; 3] };
            return self.log(self.past_limits(dispatch, [0; 3]), &report, Vec::new()).map(|()| Duration::ZERO);
        };
        let guarded = arguments.is_partial().then(|| gpufs_cpu::host::guarded(self.kernel.clone()));
        let (kernel, groups) = (guarded.as_ref().unwrap_or(&self.kernel), arguments.groups());
        let run = Run { kernel, language: self.language, checks: &self.checks, arguments: &arguments, resources };
        let (found, ended) = run.check(cancel);

        let findings = run.no_findings().merged([self.past_limits(dispatch, groups), found]);
        let report = Report { kernel, entry: &self.entry, spans: arguments.spans(), groups };
        // A run that was cut short must say so, whatever it found.
        ended.and(self.log(findings, &report, arguments.printed(&self.signature))).map(|()| start.elapsed())
    }

    fn past_limits(&self, dispatch: &Dispatch, groups: [u32; 3]) -> Findings<'_> {
        let own =
            self.checks.limits.map(|LimitSet::WebGpu| webgpu::of_dispatch(&self.entry, &dispatch.bindings, groups));
        let mut findings = Findings::new(&self.kernel, &self.checks);
        self.excesses.iter().chain(own.iter().flatten()).for_each(|it| findings.add(Finding::Limit(it.clone())));
        findings
    }

    /// Logs what a run printed, and those of its findings that are new. The error is the first that is no warning.
    fn log(&self, findings: Findings, report: &Report, printed: Vec<String>) -> Result<()> {
        let (is_full, findings) = (findings.is_full(), findings.into_list());
        let Log { unread, known } = &mut *self.log.lock();
        unread.extend(printed);
        for (severity, finding) in findings.iter().filter(|(severity, it)| known.insert((*severity, it.key()))) {
            let word = if *severity == Severity::Error { "error" } else { "warning" };
            unread.push(format!("{word}: {}", report.describe(finding)));
        }
        if is_full {
            unread.push(format!("a run reports no more than {MAX_FINDINGS} findings"));
        }
        let first = findings.iter().find(|(severity, _)| *severity == Severity::Error);
        first.map_or(Ok(()), |(_, finding)| Err(Error::Finding(report.describe(finding))))
    }
}
