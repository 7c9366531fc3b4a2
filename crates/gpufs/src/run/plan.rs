//! Matches the command line to the shader, and settles every size, before anything runs.

use std::fmt::Write;
use std::path::Path;

use super::args::{Run, Size};
use super::contents::{self, Contents};
use super::failure::{Failure, Result, counted, note};
use super::files::Destination;
use super::format::{Data, Extent, Format};
use super::job::{self, Job};
use super::shader::{Role, Shader, Slot};

pub struct Plan<'a> {
    shader: &'a Shader,
    /// One for each of the shader's slots.
    contents: Vec<Contents>,
    sizes: Vec<u64>,
    groups: [u32; 3],
    /// Whether all that the shader can write is wanted back.
    compares: bool,
    pub outputs: Vec<Output<'a>>,
    pub expectations: Vec<Expectation<'a>>,
}

/// A buffer to save or to print.
pub struct Output<'a> {
    pub slot: usize,
    /// `None` for `--print`.
    pub file: Option<(&'a Path, Destination)>,
    pub format: Format,
    pub extent: Extent,
}

pub struct Expectation<'a> {
    pub slot: usize,
    pub path: &'a Path,
    pub data: Data,
}

/// An `-o` or a `--print`, whose size may not be known yet.
struct Request<'a> {
    slot: usize,
    path: Option<&'a Path>,
    format: Format,
    extent: Option<Extent>,
    /// The flag as it was typed, without its size.
    flag: String,
}

impl<'a> Plan<'a> {
    pub fn new(shader: &'a Shader, args: &'a Run) -> Result<Self> {
        let requests = requests(shader, args)?;
        let contents = contents::gather(shader, &args.inputs, &args.settings)?;
        let expectations = expectations(shader, args)?;
        let mut plan = Self {
            shader,
            contents,
            sizes: Vec::new(),
            groups: [1; 3],
            compares: args.compare.is_some(),
            outputs: Vec::new(),
            expectations,
        };
        for request in &requests {
            let output = plan.output(request, &requests)?;
            plan.outputs.push(output);
        }
        let picture = plan.picture();
        for (slot, contents) in
            shader.slots.iter().zip(&mut plan.contents).filter(|(slot, _)| slot.role.is_parameters())
        {
            picture.map_or(Ok(()), |sides| contents.fill_in_picture(slot, sides))?;
        }
        plan.check_all_given()?;
        plan.sizes = (0..shader.slots.len()).map(|slot| plan.size(slot)).collect();
        plan.groups = args.groups.unwrap_or_else(|| plan.default_groups());
        Ok(plan)
    }

    pub fn job(&self) -> Job<'_> {
        let mut job = Job { shader: self.shader, groups: self.groups, push: &[], buffers: Vec::new() };
        for (index, slot) in self.shader.slots.iter().enumerate() {
            let (contents, size, read_back) = (
                &self.contents[index].data.bytes,
                self.sizes[index],
                self.is_result(index) || (self.compares && slot.role.is_written()),
            );
            match slot.place {
                Some((set, binding)) => {
                    let element = slot.element.unwrap_or(0);
                    job.buffers.push(job::Buffer { name: &slot.name, set, binding, element, size, contents, read_back })
                }
                None => job.push = contents,
            }
        }
        job
    }

    fn is_result(&self, slot: usize) -> bool {
        self.outputs.iter().any(|output| output.slot == slot)
            || self.expectations.iter().any(|other| other.slot == slot)
    }

    fn output(&self, request: &Request<'a>, all: &[Request]) -> Result<Output<'a>> {
        let Request { slot, path, format, ref extent, ref flag } = *request;
        let extent = match extent {
            Some(extent) => extent.clone(),
            None => self.default_extent(request, all)?,
        };
        format.check(&extent, &self.shader.slots[slot].elements).map_err(|failure| failure.about(flag))?;
        let file = path.map(|path| Destination::check(path).map(|destination| (path, destination))).transpose()?;
        let mut earlier = self.outputs.iter().filter_map(|output| output.file.as_ref());
        if file.as_ref().is_some_and(|(_, new)| earlier.any(|(_, old)| old.collides_with(new))) {
            return Err(Failure::usage("another -o already writes there").about(flag));
        }
        Ok(Output { slot, file, format, extent })
    }

    /// The size of an output that has none: what else is said of its slot, its type's, or the other inputs'.
    fn default_extent(&self, request: &Request, all: &[Request]) -> Result<Extent> {
        let Slot { elements, name, .. } = &self.shader.slots[request.slot];
        let is_picture = request.format.is_picture();
        let usable = |extent: &&Extent| !is_picture || extent.picture().is_some();
        let sized = all.iter().filter(|other| other.slot == request.slot).filter_map(|other| other.extent.as_ref());
        let own =
            sized.chain(self.input_extent(request.slot)).filter(usable).min_by_key(|extent| u64::MAX - extent.size);
        let expected =
            self.expectations.iter().filter(|other| other.slot == request.slot).map(|other| &other.data.extent);
        if let Some(extent) = own.into_iter().chain(expected).find(usable) {
            return Ok(extent.clone());
        }
        if let Some(size) = elements.fixed_size().filter(|_| !is_picture) {
            return Ok(Extent::bytes(size));
        }
        let arrays = self
            .shader
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| !slot.role.is_parameters() && slot.elements.is_array);
        let inputs = arrays.filter_map(|(index, slot)| Some((slot, self.input_extent(index).filter(usable)?)));
        let inputs: Vec<(u64, &Extent)> =
            inputs.map(|(slot, extent)| (slot.elements.count(extent.size), extent)).collect();
        let Some(count) = agreed(inputs.iter().map(|input| input.0)) else {
            let flag = &request.flag;
            return Err(Failure::usage(match request.format {
                Format::Png | Format::Bit => format!("the picture's size is not known; add it, as in {flag}:640x480"),
                _ => format!(
                    "the size of {name} is not known; add it in bytes, as in {flag}:{}, which is 256 of {}",
                    elements.size_of(&[256])?,
                    elements.element
                ),
            }));
        };
        let grid = agreed(inputs.iter().filter_map(|input| input.1.grid.clone()));
        let shape = agreed(inputs.iter().filter_map(|input| input.1.shape.clone()));
        Ok(Extent { size: elements.size_of(&[count])?, grid, shape })
    }

    /// `None` if nothing is given, or only the header before an array.
    fn input_extent(&self, slot: usize) -> Option<&Extent> {
        let Contents { data, file, .. } = &self.contents[slot];
        (file.is_some() || data.extent.size > self.shader.slots[slot].elements.offset).then_some(&data.extent)
    }

    fn size(&self, slot: usize) -> u64 {
        let outputs = self.outputs.iter().filter(|output| output.slot == slot).map(|output| &output.extent);
        let expected = self.expectations.iter().filter(|other| other.slot == slot).map(|other| other.data.extent.size);
        let given = outputs.chain(self.input_extent(slot)).map(|extent| extent.size).max();
        let size = given.or(self.shader.slots[slot].elements.fixed_size().into_iter().chain(expected).max());
        size.unwrap_or(0).max(self.contents[slot].data.extent.size)
    }

    /// The width and height of each picture that the job reads (`true`) or makes.
    fn pictures(&self) -> impl Iterator<Item = (bool, [u32; 2])> {
        let inputs = self.contents.iter().filter(|contents| contents.file.is_some_and(Format::is_picture));
        let outputs = self.outputs.iter().filter(|output| output.format.is_picture()).map(|output| &output.extent);
        let expected = self.expectations.iter().filter(|other| Format::of(other.path).is_picture());
        let made = outputs.chain(expected.map(|other| &other.data.extent)).map(|extent| (false, extent));
        let all = inputs.map(|contents| (true, &contents.data.extent)).chain(made);
        all.filter_map(|(is_input, extent)| Some((is_input, extent.picture()?)))
    }

    /// The size that all of the job's pictures have.
    fn picture(&self) -> Option<[u32; 2]> {
        agreed(self.pictures().map(|(_, sides)| sides))
    }

    fn check_all_given(&self) -> Result<()> {
        let mut missing = String::new();
        for (index, (slot, contents)) in self.shader.slots.iter().zip(&self.contents).enumerate() {
            if !contents.is_given() && !self.is_result(index) {
                _ = write!(missing, "\n  {slot}\n    add {}", remedy(slot, contents));
            }
        }
        if !missing.is_empty() {
            return Err(Failure::usage(format!("{} uses what is not bound:{missing}", self.shader.entry)));
        }
        for (slot, contents) in
            self.shader.slots.iter().zip(&self.contents).filter(|(slot, _)| slot.role.is_parameters())
        {
            let unset = contents.unset(slot);
            if !unset.is_empty() {
                note(format_args!("left at zero in {}: {}", slot.name, unset.join(", ")));
            }
        }
        Ok(())
    }

    /// A shader whose workgroups are tiles gets one invocation for each pixel. Any other gets one workgroup.
    fn default_groups(&self) -> [u32; 3] {
        let [x, y, z] = self.shader.workgroup_size.map(|side| side.max(1));
        let made = agreed(self.pictures().filter(|(is_input, _)| !is_input).map(|(_, sides)| sides));
        if let Some([width, height]) = made.or(self.picture()).filter(|_| y > 1) {
            return [width.div_ceil(x), height.div_ceil(y), 1];
        }
        let invocations = u64::from(x).saturating_mul(u64::from(y) * u64::from(z));
        let arrays = self.shader.slots.iter().zip(&self.sizes).filter(|(slot, _)| slot.elements.len.is_none());
        let longest = arrays.map(|(slot, &size)| (slot.elements.count(size), &slot.name)).max();
        if let Some((count, name)) = longest.filter(|(count, _)| *count > invocations) {
            let (one, groups) = (counted(invocations, "invocation"), count.div_ceil(invocations));
            note(format_args!(
                "with no -g, one workgroup of {one} runs; -g {groups} would give one to each element of {name}"
            ));
        }
        [1; 3]
    }
}

fn requests<'a>(shader: &Shader, args: &'a Run) -> Result<Vec<Request<'a>>> {
    let request = |name: &str, path: Option<&'a Path>, size: &Option<Size>, flag: String| {
        let (slot, format) = (result_slot(shader, name)?, path.map_or(Format::Raw, Format::of));
        let extent = size.as_ref().map(|size| format.extent(size, &shader.slots[slot].elements)).transpose();
        Ok(Request { slot, path, format, extent: extent.map_err(|failure| failure.about(&flag))?, flag })
    };
    let files = (args.outputs.iter())
        .map(|out| request(&out.slot, Some(&out.path), &out.size, format!("-o {}={}", out.slot, out.path.display())));
    let prints =
        args.prints.iter().map(|print| request(&print.slot, None, &print.size, format!("--print {}", print.slot)));
    files.chain(prints).collect()
}

fn expectations<'a>(shader: &Shader, args: &'a Run) -> Result<Vec<Expectation<'a>>> {
    let expectations = args.expectations.iter().map(|expected| {
        let slot = result_slot(shader, &expected.slot)?;
        Ok(Expectation { slot, path: &expected.path, data: contents::load(&shader.slots[slot], &expected.path)? })
    });
    expectations.collect()
}

fn result_slot(shader: &Shader, name: &str) -> Result<usize> {
    let index = shader.slot(name)?;
    if shader.slots[index].role == Role::Push {
        return Err(Failure::usage(format!("{name} is the push constants, which a run does not change")));
    }
    Ok(index)
}

/// The flags that would bind `slot`.
fn remedy(slot: &Slot, contents: &Contents) -> String {
    let name = &slot.name;
    let size = if slot.elements.len.is_some() { "" } else { ":SIZE" };
    let members = contents.unset(slot);
    match slot.role {
        Role::Push | Role::Uniform if !members.is_empty() => {
            let qualified =
                |member: &String| if slot.block.name().is_some() { member.clone() } else { format!("{name}.{member}") };
            let flags: Vec<String> =
                members.iter().map(|member| format!("--set {}=VALUE", qualified(member))).collect();
            format!("{}, or -i {name}=FILE", flags.join(" "))
        }
        Role::Push | Role::Uniform => {
            let member = slot.block.members.first().map(|member| member.name.as_str()).filter(|name| !name.is_empty());
            let fallback = if slot.block.name().is_some() { name.clone() } else { format!("{name}.0") };
            format!("--set {}=VALUE, or -i {name}=FILE", member.unwrap_or(&fallback))
        }
        Role::ReadOnly => format!("-i {name}=FILE"),
        Role::WriteOnly => format!("-o {name}=FILE{size}, or --print {name}{size}"),
        Role::ReadWrite => format!("-i {name}=FILE, -o {name}=FILE{size} or both"),
    }
}

/// The value that all have, if there is any.
fn agreed<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}
