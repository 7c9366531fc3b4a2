//! From the engine's commands to steps that are within the device's limits.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use gpufs_device::{Command, Dispatch, Error, Groups, Range, Result};
use gpufs_spirv::{Binding, BindingKind};

use super::slate::MAX_TICKS;
use super::{Counts, Launch, Step};
use crate::gpu::Gpu;
use crate::memory::Span;
use crate::shader::{self, Pipeline, VulkanKernel};

/// A multiple of every device's alignment for bindings.
const NOTE_BYTES: u64 = 256;
const NOTES_A_PAGE: u64 = 64;
const COUNTS_BYTES: u64 = 12;

/// What is needed to tell how a batch went.
pub struct Plan {
    /// For each command, the lap of the clock that it runs in, unless it does nothing.
    laps: Vec<Option<usize>>,
    /// Where the checks on indirect dispatches leave the counts that they saw.
    checked_counts: Vec<Span>,
    max_counts: [u32; 3],
}

impl Plan {
    /// With an error, the steps are those of the commands before the one that is refused.
    ///
    /// Reading the clock costs as much as a small dispatch, so runs of one kernel, or of transfers, share a lap.
    pub fn new(gpu: &Gpu, commands: &[Command]) -> (Plan, Vec<Step>, Option<Error>) {
        let max_counts = gpu.device.adapter.limits.max_compute_work_group_count;
        let plan = Plan { laps: Vec::with_capacity(commands.len()), checked_counts: Vec::new(), max_counts };
        let mut planner = Planner { gpu, plan, steps: Vec::with_capacity(commands.len() + 2), page: None };
        let (mut ticks, mut timed, mut refusal) = (0, None, None);
        for command in commands {
            let first = planner.steps.len();
            if let Err(error) = planner.add(command) {
                refusal = Some(error);
                break;
            }
            let works = planner.steps.len() > first;
            let subject = match command {
                Command::Dispatch(dispatch) => Arc::as_ptr(&dispatch.kernel).addr(),
                _ => 0,
            };
            if works && timed.replace(subject) != Some(subject) && ticks + 1 < MAX_TICKS as usize {
                planner.steps.insert(first, Step::Tick);
                ticks += 1;
            }
            planner.plan.laps.push(works.then(|| ticks - 1));
        }
        planner.steps.extend((ticks > 0).then_some(Step::Tick));
        (planner.plan, planner.steps, refusal)
    }

    /// Each command's share of its lap. With no `laps`, they share `elapsed`.
    pub fn outcome(self, laps: Option<Vec<Duration>>, elapsed: Duration) -> Result<Vec<Duration>> {
        for note in &self.checked_counts {
            let mut counts = [[0; 4]; 3];
            note.storage.load(note.offset + COUNTS_BYTES, counts.as_flattened_mut());
            check_counts(counts.map(u32::from_le_bytes), self.max_counts)?;
        }
        let laps = laps.unwrap_or_else(|| vec![elapsed]);
        let lap = |index: usize| index.min(laps.len() - 1);
        let mut sharers = vec![0; laps.len()];
        self.laps.iter().flatten().for_each(|&index| sharers[lap(index)] += 1);
        Ok(self
            .laps
            .iter()
            .map(|index| index.map(lap).map_or(Duration::ZERO, |lap| laps[lap] / sharers[lap]))
            .collect())
    }
}

fn check_counts(counts: [u32; 3], limits: [u32; 3]) -> Result<()> {
    let over = "xyz".chars().zip(counts).zip(limits).find(|&((_, count), limit)| count > limit);
    over.filter(|_| !counts.contains(&0)).map_or(Ok(()), |((axis, count), limit)| {
        Err(Error::Refused(format!("the run has {count} workgroups along {axis}, and the device's limit is {limit}")))
    })
}

struct Planner<'a> {
    gpu: &'a Gpu,
    plan: Plan,
    steps: Vec<Step>,
    /// What is left of the page that notes are taken from.
    page: Option<Span>,
}

impl Planner<'_> {
    fn add(&mut self, command: &Command) -> Result<()> {
        match command {
            Command::Dispatch(dispatch) => self.dispatch(dispatch),
            Command::Copy { from, to } => self.copy(from, to),
            Command::Fill { to, .. } if !(to.offset | to.len).is_multiple_of(4) => {
                Err(Error::Failed(format!("{} bytes at {} are not whole words", to.len, to.offset)))
            }
            &Command::Fill { ref to, word } => {
                self.steps.extend(Span::of(self.gpu, to)?.map(|to| Step::Fill { to, word }));
                Ok(())
            }
        }
    }

    /// Vulkan forbids overlap, so the bytes that are in both ranges stay as they are.
    fn copy(&mut self, from: &Range, to: &Range) -> Result<()> {
        if from.len != to.len {
            return Err(Error::Failed(format!("cannot copy {} bytes to a range of {}", from.len, to.len)));
        }
        let Some((from, to)) = Span::of(self.gpu, from)?.zip(Span::of(self.gpu, to)?) else { return Ok(()) };
        let is_same = from.storage.identity == to.storage.identity;
        let len = if is_same { to.len.min(from.offset.abs_diff(to.offset)) } else { to.len };
        let skip = if to.offset > from.offset { to.len - len } else { 0 };
        let [from, to] = [from, to].map(|span| Span { offset: span.offset + skip, len, ..span });
        self.steps.extend((len > 0).then_some(Step::Copy { from, to }));
        Ok(())
    }

    fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let kernel: &VulkanKernel = (&*dispatch.kernel as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| Error::Failed("the kernel belongs to another device".into()))?;
        let (wanted, given, size) = (&kernel.entry.bindings, &dispatch.bindings, kernel.entry.workgroup_size);
        if given.len() != wanted.len() {
            return Err(Error::Failed(format!("the kernel takes {} buffers, not {}", wanted.len(), given.len())));
        }
        let bindings = wanted.iter().zip(given).map(|(binding, range)| self.binding(binding, range));
        let mut bindings = bindings.collect::<Result<Vec<_>>>()?;
        let pipeline = match dispatch.groups {
            Groups::Direct(counts) | Groups::Items(counts) if counts.contains(&0) => return Ok(()),
            Groups::Items(items) if (0..3).any(|axis| items[axis] % size[axis] != 0) => {
                let note = self.note()?;
                note.storage.store(note.offset, items.map(u32::to_le_bytes).as_flattened());
                bindings.push(Some(note));
                kernel.guarded_pipeline(self.gpu)?
            }
            _ => kernel.pipeline(self.gpu)?,
        };
        let counts = match &dispatch.groups {
            Groups::Direct(counts) => Counts::Direct(*counts),
            Groups::Items(items) => Counts::Direct(std::array::from_fn(|axis| items[axis].div_ceil(size[axis]))),
            Groups::Indirect(range) => Counts::Indirect(self.checked(range)?),
        };
        if let Counts::Direct(counts) = counts {
            check_counts(counts, self.plan.max_counts)?;
        }
        self.launch(pipeline, bindings, &dispatch.push, counts);
        Ok(())
    }

    fn launch(&mut self, pipeline: Arc<Pipeline>, bindings: Vec<Option<Span>>, push: &[u8], counts: Counts) {
        let push = push.iter().copied().chain(std::iter::repeat(0)).take(pipeline.recipe.push_bytes as usize).collect();
        self.steps.push(Step::Dispatch(Launch { pipeline, bindings, push, counts }));
    }

    fn binding(&mut self, binding: &Binding, range: &Range) -> Result<Option<Span>> {
        let adapter = &self.gpu.device.adapter;
        let Some(mut span) = Span::of(self.gpu, range)? else {
            // Where nothing cannot be bound, a byte stands in. It holds no whole element of most arrays.
            let binds_nothing = adapter.features.robustness2.null_descriptor == vk::TRUE;
            return (!binds_nothing).then(|| self.blank()).transpose();
        };
        let limits = &adapter.limits;
        let alignment = match binding.kind {
            BindingKind::Storage => limits.min_storage_buffer_offset_alignment,
            BindingKind::Uniform => {
                // The block fits, so the shader cannot look further.
                span.len = span.len.min(limits.max_uniform_buffer_range.into());
                limits.min_uniform_buffer_offset_alignment
            }
        };
        let fault = if !span.offset.is_multiple_of(alignment) {
            format!("starts at offset {}, and the device needs a multiple of {alignment}", span.offset)
        } else if span.len > limits.max_storage_buffer_range.into() {
            format!(
                "has {} bytes, and the device's limit for a binding is {}",
                span.len, limits.max_storage_buffer_range
            )
        } else {
            return Ok(Some(span));
        };
        let name = binding.block.name().map_or(String::new(), |name| format!(" ({})", name.escape_debug()));
        Err(Error::Refused(format!("set {} binding {}{name} {fault}", binding.set, binding.binding)))
    }

    /// Adds the check of an indirect dispatch, and gives the counts that it lets through.
    fn checked(&mut self, range: &Range) -> Result<Span> {
        let counts =
            Span::of(self.gpu, range)?.filter(|span| span.len >= COUNTS_BYTES && span.offset.is_multiple_of(4));
        let counts = counts.ok_or_else(|| {
            Error::Failed(format!("three workgroup counts do not fit in {} bytes at {}", range.len, range.offset))
        })?;
        let skipped = counts.offset % self.gpu.device.adapter.limits.min_storage_buffer_offset_alignment;
        let from = Span::new(&counts.storage, counts.offset - skipped, skipped + COUNTS_BYTES);
        let (note, index) = (self.note()?, skipped as u32 / 4);
        let bindings = vec![Some(from), Some(note.clone())];
        self.launch(shader::counts_pipeline(self.gpu)?, bindings, &index.to_le_bytes(), Counts::Direct([1; 3]));
        self.plan.checked_counts.push(note.clone());
        Ok(note)
    }

    fn blank(&mut self) -> Result<Span> {
        Ok(Span { len: 1, ..self.note()? })
    }

    /// A few zeroed bytes that both the host and the device can use, for this batch.
    fn note(&mut self) -> Result<Span> {
        let page = match self.page.take().filter(|page| page.len > 0) {
            Some(page) => page,
            None => {
                let len = NOTES_A_PAGE * NOTE_BYTES;
                Span { storage: Arc::new(self.gpu.notes.allocate(len)?), offset: 0, len }
            }
        };
        let note = Span::new(&page.storage, page.offset, NOTE_BYTES);
        note.storage.clear(note.offset, note.len);
        self.page = Some(Span { offset: note.end(), len: page.len - NOTE_BYTES, ..page });
        Ok(note)
    }
}
