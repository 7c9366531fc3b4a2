//! An entry point, and its runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpufs_cpu::host::{Arguments, Signature, Variants, key_of};
use gpufs_device::{Account, BuildRequest, Cancel, Charge, Descriptor, Dispatch, Error, Kernel, Result, unwind};
use gpufs_ir::{front, ir};
use gpufs_spirv::{EntryPoint, Language, Program};
use gpufs_wire::{Checks, LimitSet};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::finding::{Finding, Findings, Key, MAX_FINDINGS, Severity};
use crate::report::Report;
use crate::run::{Resources, Run};
use crate::webgpu::{self, Excess};

/// A parsed module takes about this many times its own size.
const PARSED: usize = 4;

/// The IR for one choice of formats and samplers.
struct Variant {
    kernel: ir::Verified,
    _charge: Charge,
}

pub struct CheckKernel {
    /// By `key_of` their descriptors.
    variants: Variants<Variant>,
    /// What it takes to lower another, if it has images or samplers.
    source: Option<(Program, usize, front::Options)>,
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

impl Variant {
    fn new(
        program: &Program,
        index: usize,
        options: front::Options,
        descriptors: &[Descriptor],
        account: &Account,
    ) -> Result<Arc<Self>> {
        let kernel = gpufs_cpu::host::lower(program, index, options, descriptors)?;
        gpufs_cpu::host::check_footprint(&kernel)?;
        Ok(Arc::new(Self { _charge: account.overhead(kernel.bytes())?, kernel }))
    }
}

impl CheckKernel {
    /// Of the request's entry point number `index`.
    pub fn new(request: &BuildRequest, index: usize, options: front::Options, account: &Account) -> Result<Self> {
        let BuildRequest { program, checks, .. } = *request;
        let descriptors = program.interface().entries[index].likely_descriptors();
        let (first, has_more) =
            (Variant::new(program, index, options, &descriptors, account)?, !descriptors.is_empty());
        let variants = Variants::default();
        variants.insert(key_of(&descriptors), first.clone(), account)?;
        Ok(Self {
            _charge: account.overhead(checks.bytes() + if has_more { PARSED * request.spirv.len() } else { 0 })?,
            signature: Signature::of(&first.kernel),
            variants,
            source: has_more.then(|| (program.clone(), index, options)),
            entry: program.interface().entries[index].clone(),
            language: program.language(),
            checks: checks.clone(),
            excesses: checks.limits.map(|LimitSet::WebGpu| webgpu::of_shader(program, index)).unwrap_or_default(),
            log: Mutex::default(),
        })
    }

    fn variant(&self, descriptors: &[Descriptor], account: &Account, cancel: &Cancel) -> Result<Arc<Variant>> {
        let key = key_of(descriptors);
        if let Some(known) = self.variants.get(&key) {
            return Ok(known);
        }
        let _permit = account.compiling.acquire(cancel).ok_or(Error::Cancelled)?;
        let (program, index, options) =
            self.source.as_ref().ok_or_else(|| unwind::bug("the kernel takes no images"))?;
        let variant = Variant::new(program, *index, *options, descriptors, account)?;
        self.variants.insert(key, variant.clone(), account).map(|()| variant)
    }

    pub fn run(&self, dispatch: &Dispatch, resources: &Resources, cancel: &Cancel) -> Result<Duration> {
        let (descriptors, entry) = (&dispatch.descriptors[..], &self.entry);
        let variant = self.variant(descriptors, &resources.account, cancel)?;
        let whole = &variant.kernel;
        let start = Instant::now();
        let Some(arguments) = Arguments::new(dispatch, &self.signature)? else {
            let report = Report { kernel: whole, entry, descriptors, spans: &[], groups: [0; 3] };
            return self.log(self.past_limits(whole, dispatch, [0; 3]), &report, Vec::new()).map(|()| Duration::ZERO);
        };
        let guarded = arguments.is_partial().then(|| gpufs_cpu::host::guarded(whole.clone()));
        let (kernel, groups) = (guarded.as_ref().unwrap_or(whole), arguments.groups());
        let run = Run {
            kernel,
            language: self.language,
            checks: &self.checks,
            arguments: &arguments,
            descriptors,
            resources,
        };
        let (found, ended) = run.check(cancel);

        let findings = run.no_findings().merged([self.past_limits(whole, dispatch, groups), found]);
        let report = Report { kernel, entry, descriptors, spans: arguments.spans(), groups };
        // A run that was cut short must say so, whatever it found.
        ended.and(self.log(findings, &report, arguments.printed(&self.signature))).map(|()| start.elapsed())
    }

    fn past_limits<'a>(&'a self, kernel: &'a ir::Kernel, dispatch: &Dispatch, groups: [u32; 3]) -> Findings<'a> {
        let own = self.checks.limits.map(|LimitSet::WebGpu| webgpu::of_dispatch(&self.entry, dispatch, groups));
        let mut findings = Findings::new(kernel, &self.checks);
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
