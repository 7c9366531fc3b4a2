//! From the engine's commands to steps that are within the device's limits.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use gpufs_device::{Command, Dispatch, Error, Groups, Kernel, Meter, Range, Result};
use gpufs_spirv::{Binding, BindingKind};

use super::images::Images;
use super::plan::SUBMIT_TIME;
use super::{Counts, Launch, Opaque, Step, grid};
use crate::gpu::Gpu;
use crate::memory::{AddressTable, Span};
use crate::shader::{self, Pipeline, VulkanKernel, counts, loop_limit};

/// A multiple of every device's alignment for bindings.
const NOTE_BYTES: u64 = 256;
const NOTES_A_PAGE: u64 = 64;
const COUNTS_BYTES: u64 = 12;
/// A dispatch that is expected to take longer is cut up. That takes a second pipeline, so it is not done lightly.
const LONG_DISPATCH: Duration = Duration::from_secs(1);
/// A grid can be cut into any number of dispatches.
const MAX_STEPS: usize = 1024;
/// Less than any GPU copies or fills.
const BYTES_A_NANOSECOND: u64 = 2;

/// As much of a command as one Vulkan command does. Only a dispatch can have more than one.
#[derive(Default)]
pub struct Part {
    origin: [u32; 3],
    /// Its workgroups, and those of the whole grid. An indirect dispatch counts as one.
    pub counts: [u32; 3],
    whole: [u32; 3],
    /// Where the next part starts.
    pub rest: Option<[u32; 3]>,
    /// What it is expected to take. `None` if its kernel has never been timed.
    pub time: Option<Duration>,
}

/// A note in which the device says whether a dispatch could be run in full.
pub enum Check {
    /// With the limits on a dispatch.
    Counts(Span, [u32; 3]),
    Loops(Span),
}

impl Check {
    pub fn verdict(&self) -> Result<()> {
        let word = |note: &Span, index: u32| {
            let mut bytes = [0; 4];
            note.storage.load(note.offset + 4 * u64::from(index), &mut bytes);
            u32::from_le_bytes(bytes)
        };
        match self {
            Check::Counts(note, limits) => {
                let counts @ [x, y, z] = [0, 1, 2].map(|axis| word(note, shader::grid::COUNTS_WORD + axis));
                let (max, is_over) = (counts::max_folded(*limits), (0..3).any(|axis| counts[axis] > limits[axis]));
                if is_over && grid::volume(counts) > max.into() {
                    return Err(Error::Refused(format!(
                        "the indirect run has {x}x{y}x{z} workgroups, and the device's limit is {max} in all"
                    )));
                }
            }
            Check::Loops(note) if word(note, 0) != loop_limit::TEST_TURNS => {
                return Err(Error::Refused(format!(
                    "the run was cut short: its loops together reached this lavapipe's limit of {} turns; the cpu device \
                     has no such limit",
                    loop_limit::MAX_TURNS
                )));
            }
            Check::Loops(_) => {}
        }
        Ok(())
    }
}

/// `None` for a transfer, and for a kernel of another device.
pub fn kernel_of(command: &Command) -> Option<&VulkanKernel> {
    let Command::Dispatch(dispatch) = command else { return None };
    (&*dispatch.kernel as &dyn Any).downcast_ref()
}

fn label(binding: &Binding) -> String {
    let name = binding.block.name().map_or(String::new(), |name| format!(" ({})", name.escape_debug()));
    format!("set {} binding {}{name}", binding.set, binding.binding)
}

pub struct Planner<'a> {
    gpu: &'a Gpu,
    pub steps: Vec<Step>,
    pub checks: Vec<Check>,
    /// What is left of the page that notes are taken from.
    page: Option<Span>,
    images: Images<'a>,
}

impl<'a> Planner<'a> {
    pub fn new(gpu: &'a Gpu, meter: &'a Arc<Meter>) -> Self {
        Self { gpu, steps: Vec::new(), checks: Vec::new(), page: None, images: Images::new(gpu, meter) }
    }

    pub fn is_full(&self) -> bool {
        self.steps.len() >= MAX_STEPS || self.images.is_full()
    }

    fn max_counts(&self) -> [u32; 3] {
        self.gpu.device.adapter.limits.max_compute_work_group_count
    }

    pub fn next_part(&self, command: &Command, origin: [u32; 3]) -> Part {
        let moving =
            |bytes: u64| Part { time: Some(Duration::from_nanos(bytes / BYTES_A_NANOSECOND)), ..Part::default() };
        let (groups, kernel) = match (command, kernel_of(command)) {
            (Command::Dispatch(dispatch), Some(kernel)) => (&dispatch.groups, kernel),
            (Command::Dispatch(_), None) => return moving(0),
            (Command::Copy { to, .. } | Command::Fill { to, .. }, _) => return moving(to.len),
        };
        let whole = match *groups {
            Groups::Direct(counts) => counts,
            Groups::Items(items) => std::array::from_fn(|axis| items[axis].div_ceil(kernel.entry.workgroup_size[axis])),
            Groups::Indirect(_) => [1; 3],
        };
        if whole.contains(&0) {
            return moving(0);
        }
        let time = kernel.timing.expect(grid::volume(whole));
        let most = if time > Some(LONG_DISPATCH) { kernel.timing.groups_within(SUBMIT_TIME) } else { u64::MAX };
        let counts = grid::next_part(whole, origin, self.max_counts(), most);
        let time = if counts == whole { time } else { kernel.timing.expect(grid::volume(counts)) };
        Part { origin, counts, whole, rest: grid::after(whole, origin, counts), time }
    }

    pub fn add(&mut self, command: &Command, part: &Part) -> Result<()> {
        let first = self.steps.len();
        self.command(command, part)?;
        self.images.finish_command(&mut self.steps, first)
    }

    fn command(&mut self, command: &Command, part: &Part) -> Result<()> {
        match command {
            Command::Dispatch(dispatch) => {
                let foreign = || Error::Failed("the kernel belongs to another device".into());
                self.dispatch(kernel_of(command).ok_or_else(foreign)?, dispatch, part)
            }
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

    fn dispatch(&mut self, kernel: &VulkanKernel, dispatch: &Dispatch, part: &Part) -> Result<()> {
        let (wanted, given, size) = (&kernel.entry.bindings, &dispatch.bindings, kernel.entry.workgroup_size);
        if given.len() != wanted.len() {
            return Err(Error::Failed(format!("the kernel takes {} buffers, not {}", wanted.len(), given.len())));
        }
        let bindings = wanted.iter().zip(given).map(|(binding, range)| self.binding(binding, range));
        let mut bindings = bindings.collect::<Result<Vec<_>>>()?;
        if part.whole.contains(&0) {
            return Ok(());
        }
        let (is_plain, last_item) = match dispatch.groups {
            Groups::Direct(_) => (true, [u32::MAX; 3]),
            Groups::Items(items) => {
                let is_whole = (0..3).all(|axis| items[axis].is_multiple_of(size[axis]));
                if !is_whole && kernel.has_barriers() {
                    return Err(Error::Refused("a shader with barriers cannot run a partial workgroup".into()));
                }
                (is_whole, std::array::from_fn(|axis| items[axis] - 1 - part.origin[axis] * size[axis]))
            }
            Groups::Indirect(_) => (false, [u32::MAX; 3]),
        };
        let opaque = (0..dispatch.descriptors.len()).map(|index| {
            let opaque = self.images.bind(kernel, dispatch, index, &mut bindings[index], &mut self.steps);
            opaque.map_err(|error| match error {
                Error::Refused(cause) => Error::Refused(format!("{}: {cause}", label(&wanted[index]))),
                error => error,
            })
        });
        let opaque = opaque.collect::<Result<_>>()?;
        let addresses = kernel.takes_addresses.then(|| AddressTable::of(self.gpu, &dispatch.bus)).transpose()?;
        bindings.extend(addresses.iter().map(|table| Some(table.rows.clone())));
        if kernel.tests_loops {
            let note = self.note(&loop_limit::TEST_TURNS.to_le_bytes())?;
            self.checks.push(Check::Loops(note.clone()));
            bindings.push(Some(note));
        }
        let mut counts = Counts::Direct(part.counts);
        let pipeline = if is_plain && part.counts == part.whole {
            kernel.pipeline(self.gpu)?
        } else {
            let pipeline = kernel.part_pipeline(self.gpu)?;
            let note = self.note(&shader::grid::Part { origin: part.origin, counts: part.whole, last_item }.bytes())?;
            if let Groups::Indirect(range) = &dispatch.groups {
                counts = Counts::Indirect(self.read_counts(range, &note)?);
            }
            bindings.push(Some(note));
            pipeline
        };
        self.launch(pipeline, (bindings, opaque, addresses), &dispatch.push, counts);
        Ok(())
    }

    fn launch(
        &mut self,
        pipeline: Arc<Pipeline>,
        (bindings, opaque, addresses): (Vec<Option<Span>>, Vec<Opaque>, Option<Arc<AddressTable>>),
        push: &[u8],
        counts: Counts,
    ) {
        let push = push.iter().copied().chain(std::iter::repeat(0)).take(pipeline.recipe.push_bytes as usize).collect();
        let order = Default::default();
        self.steps.push(Step::Dispatch(Launch { pipeline, bindings, opaque, addresses, push, counts, order }));
    }

    fn binding(&mut self, binding: &Binding, range: &Range) -> Result<Option<Span>> {
        let adapter = &self.gpu.device.adapter;
        let Some(mut span) = Span::of(self.gpu, range)? else {
            if let Some(slot) = binding.kind.image() {
                return Ok(Some(Span { len: slot.stand_in().texture.bytes(), ..self.note(&[])? }));
            }
            // Where nothing cannot be bound, a byte stands in. It holds no whole element of most arrays.
            let binds_nothing = adapter.features.robustness2.null_descriptor == vk::TRUE;
            return Ok(if binds_nothing { None } else { Some(Span { len: 1, ..self.note(&[])? }) });
        };
        let limits = &adapter.limits;
        let alignment = match binding.kind {
            BindingKind::Image(_) | BindingKind::Sampler | BindingKind::Combined(_) => return Ok(Some(span)),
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
        Err(Error::Refused(format!("{} {fault}", label(binding))))
    }

    /// Has the device complete the note of an indirect dispatch. Gives the counts that the driver is to run.
    fn read_counts(&mut self, range: &Range, note: &Span) -> Result<Span> {
        let counts =
            Span::of(self.gpu, range)?.filter(|span| span.len >= COUNTS_BYTES && span.offset.is_multiple_of(4));
        let counts = counts.ok_or_else(|| {
            Error::Failed(format!("three workgroup counts do not fit in {} bytes at {}", range.len, range.offset))
        })?;
        let skipped = counts.offset % self.gpu.device.adapter.limits.min_storage_buffer_offset_alignment;
        let from = Span::new(&counts.storage, counts.offset - skipped, skipped + COUNTS_BYTES);
        let (bindings, index) = (vec![Some(from), Some(note.clone())], skipped as u32 / 4);
        self.launch(
            shader::counts_pipeline(self.gpu)?,
            (bindings, Vec::new(), None),
            &index.to_le_bytes(),
            Counts::Direct([1; 3]),
        );
        self.checks.push(Check::Counts(note.clone(), self.max_counts()));
        Ok(Span::new(&note.storage, note.offset + 4 * u64::from(counts::DISPATCH_WORD), COUNTS_BYTES))
    }

    /// A few bytes that both the host and the device can use, for this submit. They are zeroes after `start`.
    fn note(&mut self, start: &[u8]) -> Result<Span> {
        let page = match self.page.take().filter(|page| page.len > 0) {
            Some(page) => page,
            None => {
                let len = NOTES_A_PAGE * NOTE_BYTES;
                Span { storage: Arc::new(self.gpu.notes.allocate(len)?), offset: 0, len }
            }
        };
        let note = Span::new(&page.storage, page.offset, NOTE_BYTES);
        note.storage.clear(note.offset, note.len);
        note.storage.store(note.offset, start);
        self.page = Some(Span { offset: note.end(), len: page.len - NOTE_BYTES, ..page });
        Ok(note)
    }
}
