//! What can be wrong with a run.

use std::mem::{Discriminant, discriminant};

use gpufs_ir::ir::{Cause, Kernel, Location, MemoryId, Value};
use gpufs_wire::{Checks, FindingKind};
use rustc_hash::FxHashSet;

use crate::webgpu::Excess;

/// Of one run. It may have as many warnings again.
pub const MAX_FINDINGS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Invocation {
    /// Workgroups count from 1, in the order in which they run; x counts fastest.
    pub group: u32,
    pub local: u32,
}

/// A line's accesses to one memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub memory: MemoryId,
    pub line: Option<Location>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

#[derive(Clone, Copy)]
pub struct Event {
    pub by: Invocation,
    pub access: Access,
    pub site: Site,
}

/// Where an undefined value came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// One of the kernel's uninitialised values, for a variable that was never written or for `OpUndef`.
    Unwritten(Value),
    /// One of those values, for an operation that has no result.
    Operation(Value),
    /// A load of what was never written.
    Load(Site),
    /// A read out of bounds, in a language where that matters only if its value does.
    Stray { site: Site, access: Access, is_defined: bool },
}

impl Source {
    /// Only such a value may be copied about as a composite's padding.
    pub fn is_unwritten(self) -> bool {
        matches!(self, Source::Unwritten(_) | Source::Load(_))
    }
}

/// What makes an undefined value matter.
#[derive(Clone, Copy)]
pub enum Use {
    Branch,
    Index(MemoryId),
    Output(MemoryId),
}

#[derive(Clone, Copy)]
pub enum Stray {
    Index {
        index: i64,
        count: u32,
    },
    /// Negative if a 32-bit index seems to be.
    Offset(i64),
    /// In an image: x, y, z and the level.
    Texel([i32; 4]),
}

/// How an operation on cooperative matrices is misused.
#[derive(Clone, Copy)]
pub enum Misuse {
    /// Only this many lanes take part.
    Absent {
        present: u32,
    },
    /// That invocation has another pointer, or another stride.
    Differs {
        operand: &'static str,
        other: Invocation,
    },
    Misaligned {
        operand: &'static str,
        bytes: u64,
        alignment: u32,
    },
}

pub enum Finding {
    /// `is_defined` says that the program has robust buffer access, and that this covers it.
    OutOfBounds {
        event: Event,
        stray: Stray,
        is_defined: bool,
    },
    /// `offset` is in the later one's memory. `waited` says that a barrier lay between the two.
    Race {
        earlier: Event,
        later: Event,
        offset: u64,
        waited: bool,
    },
    Barrier {
        line: Option<Location>,
        present: Invocation,
        absent: Invocation,
        arrived: u32,
    },
    Undefined {
        by: Invocation,
        line: Option<Location>,
        source: Source,
        usage: Use,
        /// The read, for a `Source::Stray`.
        read: Option<(Event, Stray)>,
    },
    Matrix {
        by: Invocation,
        line: Option<Location>,
        misuse: Misuse,
    },
    Limit(Excess),
}

/// Findings with one key are repeats of each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    OutOfBounds(Site, Access, bool),
    Race(Site, Site),
    Barrier(Option<Location>),
    Undefined(Source),
    Matrix(Option<Location>, Discriminant<Misuse>),
    Limit(&'static str, usize),
}

impl Finding {
    pub fn key(&self) -> Key {
        match *self {
            Finding::OutOfBounds { event, is_defined, .. } => Key::OutOfBounds(event.site, event.access, is_defined),
            Finding::Race { earlier, later, .. } => {
                Key::Race(earlier.site.min(later.site), earlier.site.max(later.site))
            }
            Finding::Barrier { line, .. } => Key::Barrier(line),
            Finding::Undefined { source, .. } => Key::Undefined(source),
            Finding::Matrix { line, ref misuse, .. } => Key::Matrix(line, discriminant(misuse)),
            Finding::Limit(Excess { limit, index, .. }) => Key::Limit(limit, index),
        }
    }

    /// Its kind, and the line that it is reported at.
    pub fn heading(&self, kernel: &Kernel) -> (FindingKind, Option<Location>) {
        match *self {
            Finding::OutOfBounds { event: Event { site, .. }, .. }
            | Finding::Undefined { source: Source::Stray { site, .. }, .. } => (FindingKind::OutOfBounds, site.line),
            Finding::Race { later, .. } => (FindingKind::Race, later.site.line),
            Finding::Barrier { line, .. } => (FindingKind::Barrier, line),
            Finding::Undefined { source: Source::Load(site), .. } => (FindingKind::Uninitialised, site.line),
            Finding::Undefined { source: Source::Unwritten(value) | Source::Operation(value), line, .. } => {
                match cause(kernel, value) {
                    Some(Cause::Arithmetic(_, line)) => (FindingKind::UndefinedArithmetic, *line),
                    Some(Cause::Component(_, line)) => (FindingKind::OutOfBounds, *line),
                    Some(Cause::Unwritten { .. }) | None => (FindingKind::Uninitialised, line),
                }
            }
            Finding::Matrix { line, .. } => (FindingKind::Matrix, line),
            Finding::Limit(_) => (FindingKind::Limit, None),
        }
    }

    /// The workgroup that was running, or 0.
    fn group(&self) -> u32 {
        match *self {
            Finding::OutOfBounds { event, .. } | Finding::Race { later: event, .. } => event.by.group,
            Finding::Barrier { present: by, .. } | Finding::Undefined { by, .. } | Finding::Matrix { by, .. } => {
                by.group
            }
            Finding::Limit(_) => 0,
        }
    }
}

pub fn cause(kernel: &Kernel, value: Value) -> Option<&Cause> {
    kernel.values.causes().find(|(known, _)| *known == value).map(|(_, cause)| cause)
}

/// A file's name, and a line in it.
pub fn file_and_line(kernel: &Kernel, Location { file, line }: Location) -> (&str, u32) {
    (&kernel.files[file as usize], line)
}

/// Only an error fails a run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Severity {
    Error,
    Warning,
}

pub struct Findings<'a> {
    kernel: &'a Kernel,
    checks: &'a Checks,
    list: Vec<(Severity, Finding)>,
    /// By `Severity`.
    keys: [FxHashSet<Key>; 2],
    /// The keys again, each with the lines at which its value was used, since a rule may allow only some of those.
    judged: FxHashSet<(Key, Option<Location>)>,
}

impl<'a> Findings<'a> {
    pub fn new(kernel: &'a Kernel, checks: &'a Checks) -> Self {
        Self { kernel, checks, list: Vec::new(), keys: Default::default(), judged: FxHashSet::default() }
    }

    #[cold]
    pub fn add(&mut self, finding: Finding) {
        let key = finding.key();
        let line = if let Finding::Undefined { line, .. } = finding { line } else { None };
        if self.keys[Severity::Error as usize].len() == MAX_FINDINGS || self.judged.contains(&(key, line)) {
            return;
        }
        let severity = self.severity(&finding);
        let keys = &mut self.keys[severity as usize];
        if keys.len() < MAX_FINDINGS && keys.insert(key) {
            self.list.push((severity, finding));
        }
        if keys.contains(&key) {
            self.judged.insert((key, line));
        }
    }

    /// A race has two lines, and a rule for either allows it.
    fn severity(&self, finding: &Finding) -> Severity {
        let (kind, line) = finding.heading(self.kernel);
        let other_line = match *finding {
            Finding::OutOfBounds { is_defined: true, .. }
            | Finding::Undefined { source: Source::Stray { is_defined: true, .. }, .. } => return Severity::Warning,
            Finding::Race { earlier, .. } => earlier.site.line,
            _ => None,
        };
        let places = [line, other_line].map(|line| line.map(|line| file_and_line(self.kernel, line)));
        let is_allowed = self.checks.allowed.iter().any(|rule| places.iter().any(|&place| rule.allows(kind, place)));
        if is_allowed { Severity::Warning } else { Severity::Error }
    }

    /// Whether a value from this source would be only a warning, wherever it were used.
    pub fn excuses(&self, source: Source) -> bool {
        let by = Invocation { group: 0, local: 0 };
        self.severity(&Finding::Undefined { by, line: None, source, usage: Use::Branch, read: None })
            == Severity::Warning
    }

    /// With those of several threads, as if one had run all their workgroups in order.
    pub fn merged(mut self, others: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Vec::from_iter(others.into_iter().flat_map(|other| other.list));
        all.sort_by_key(|(_, finding)| finding.group());
        all.into_iter().for_each(|(_, finding)| self.add(finding));
        self
    }

    pub fn is_full(&self) -> bool {
        self.keys.iter().any(|keys| keys.len() == MAX_FINDINGS)
    }

    /// In the order in which they were found. A read that came too early for its write counts only as a race.
    pub fn into_list(mut self) -> Vec<(Severity, Finding)> {
        let racing = self.list.iter().filter_map(|(_, finding)| match finding {
            Finding::Race { earlier, .. } if matches!(earlier.access, Access::Read | Access::AtomicRead) => {
                Some(Key::Undefined(Source::Load(earlier.site)))
            }
            _ => None,
        });
        let racing: FxHashSet<Key> = racing.collect();
        self.list.retain(|(_, finding)| !racing.contains(&finding.key()));
        self.list
    }
}
