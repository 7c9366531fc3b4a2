//! Matches the command line to the shader, and settles every size, before anything runs.

use std::path::Path;

use gpufs_languages::Shader;
use gpufs_library::binder::{Array, Elements, Grid, Picture, Role, Signature, Slot, product};
use gpufs_texture::Image;

use super::args::{Run, Size, input_name};
use super::contents::{self, Contents};
use super::failure::{Failure, Result};
use super::files::Destination;
use super::format::{Data, Extent, Format};
use super::image;
use super::job::{self, Job};
use super::shader::{self, buffer_flags, set_flags};

pub struct Plan<'a> {
    args: &'a Run,
    shader: &'a Shader,
    signature: &'a Signature,
    /// One for each of the shader's slots.
    contents: Vec<Contents>,
    images: Vec<Option<Image>>,
    grid: Grid,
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
    pub format: Format,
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
        let signature = &*shader.signature;
        let requests = requests(signature, args)?;
        let contents = contents::gather(signature, &args.inputs, &args.settings)?;
        let expectations = expectations(signature, args)?;
        let grid = Grid::Workgroups(args.groups.unwrap_or_default());
        let mut plan =
            Self { args, shader, signature, contents, images: Vec::new(), grid, outputs: Vec::new(), expectations };
        for request in &requests {
            let output = plan.output(request, &requests)?;
            plan.outputs.push(output);
        }
        plan.fill_in_sides()?;
        plan.check_all_given()?;
        plan.images = (0..signature.slots.len()).map(|slot| plan.image(slot)).collect::<Result<_>>()?;
        for output in &mut plan.outputs {
            let format = plan.images[output.slot].map(|image| image.texture.format);
            output.extent.format = output
                .extent
                .format
                .filter(|_| signature.slots[output.slot].image.is_some_and(|ty| ty.format.is_none()))
                .or(format);
        }
        if args.groups.is_none() {
            plan.grid = plan.default_grid()?;
        }
        Ok(plan)
    }

    pub fn job(&self) -> Job<'_> {
        let buffers = self.signature.slots.iter().enumerate().map(|(index, slot)| job::Buffer {
            size: self.size(index),
            contents: &self.contents[index].values.bytes,
            image: self.images[index],
            read_back: self.is_result(index) || (self.args.compare.is_some() && slot.role.is_writable()),
        });
        Job {
            shader: self.shader,
            options: self.args.compile_options(),
            grid: self.grid,
            images: &self.args.images,
            buffers: buffers.collect(),
        }
    }

    /// With no format declared or chosen, it takes that of the slot's input, or else the one that its results need.
    fn image(&self, index: usize) -> Result<Option<Image>> {
        let (slot, contents) = (&self.signature.slots[index], &self.contents[index]);
        let Some(ty) = &slot.image else { return Ok(None) };
        let outputs = self.outputs.iter().filter(|it| it.slot == index).map(|it| (it.format, &it.extent));
        let expected = self.expectations.iter().filter(|it| it.slot == index).map(|it| (it.format, &it.data.extent));
        let needed = outputs.clone().chain(expected).map(|(file, extent)| {
            extent.format.or(file.is_picture().then(|| image::picture_format(ty, extent.has_16_bits)))
        });
        let format = contents.format(ty).or(agreed(needed).flatten()).unwrap_or(ty.class.widest());
        let extents = self.input_extent(index).into_iter().chain(self.result_extents(index));
        let extent = extents
            .min_by_key(|extent| extent.grid.as_ref().is_none_or(|grid| grid.len() < 2))
            .cloned()
            .unwrap_or_default();
        let image = self.args.images.image(self.signature, slot, ty, &extent, format)?;
        self.input_extent(index).map_or(Ok(()), |input| image::check_contents(slot, &image, input.size))?;
        let texels = product(&image.extent(0).map(u64::from));
        match outputs.map(|(_, extent)| slot.whole.elements.count(extent.size)).find(|&count| Some(count) != texels) {
            Some(count) => Err(Failure::usage(format!(
                "{} is the texture {}, and its output has {count} texels",
                slot.name, image.texture
            ))),
            None => Ok(Some(image)),
        }
    }

    fn elements(&self, slot: usize) -> &'a Elements {
        &self.signature.slots[slot].whole.elements
    }

    fn is_result(&self, slot: usize) -> bool {
        self.result_extents(slot).next().is_some()
    }

    /// Those of the slot's outputs, and then of what it is expected to hold.
    fn result_extents(&self, slot: usize) -> impl Iterator<Item = &Extent> {
        let outputs = self.outputs.iter().filter(move |output| output.slot == slot).map(|output| &output.extent);
        outputs.chain(self.expectations.iter().filter(move |other| other.slot == slot).map(|other| &other.data.extent))
    }

    fn output(&self, request: &Request<'a>, all: &[Request]) -> Result<Output<'a>> {
        let Request { slot, path, format, ref extent, ref flag } = *request;
        let mut extent = extent.clone().map_or_else(|| self.default_extent(request, all), Ok)?;
        let has_records = |(other, contents): (&Slot, &Contents)| {
            contents.extent.has_records && other.whole.elements.element == self.elements(slot).element
        };
        extent.has_records = self.signature.slots.iter().zip(&self.contents).any(has_records);
        extent.has_16_bits = self.contents.iter().any(|contents| contents.extent.has_16_bits);
        format.check(&extent, &self.signature.slots[slot]).map_err(|failure| failure.about(flag))?;
        let file = path.map(|path| self.destination(path, format, flag).map(|destination| (path, destination)));
        Ok(Output { slot, file: file.transpose()?, format, extent })
    }

    fn destination(&self, path: &Path, format: Format, flag: &str) -> Result<Destination> {
        let destination = if format.is_text() { Destination::check_for_text(path) } else { Destination::check(path) }?;
        for file in shader::files(&self.args.shader, self.shader) {
            destination.spare(&file, "the shader")?;
        }
        if self.outputs.iter().flat_map(|output| &output.file).any(|(_, old)| old.collides_with(&destination)) {
            return Err(Failure::usage("another -o already writes there").about(flag));
        }
        let mut replaced = self.contents.iter().filter_map(|contents| contents.file.as_ref());
        match replaced.find(|input| input.left_out.is_some() && destination.would_replace(&input.path)) {
            Some(contents::File { path, left_out: Some(what), .. }) => {
                let path = input_name(path);
                Err(Failure::usage(format!("{path} would lose {what}, which the shader has no place for")).about(flag))
            }
            _ => Ok(destination),
        }
    }

    /// The size of an output that has none: what else is said of its slot, its type's, or the other inputs'.
    fn default_extent(&self, request: &Request, all: &[Request]) -> Result<Extent> {
        let (name, elements) = (&self.signature.slots[request.slot].name, self.elements(request.slot));
        let is_picture = request.format.is_picture();
        let usable = |extent: &&Extent| !is_picture || extent.picture().is_some();
        let own_slot = &self.signature.slots[request.slot];
        if let Some(extent) = self.args.images.extent(self.signature, own_slot).filter(|extent| usable(&extent)) {
            return Ok(extent);
        }
        let sized = all.iter().filter(|other| other.slot == request.slot).filter_map(|other| other.extent.as_ref());
        let own =
            sized.chain(self.input_extent(request.slot)).filter(usable).min_by_key(|extent| u64::MAX - extent.size);
        let expected =
            self.expectations.iter().filter(|other| other.slot == request.slot).map(|other| &other.data.extent);
        if let Some(extent) = own.into_iter().chain(expected).find(usable) {
            return Ok(Extent { format: None, ..extent.clone() });
        }
        if let Some(size) = elements.fixed_size().filter(|_| !is_picture) {
            return Ok(Extent::bytes(size));
        }
        // An image takes after the inputs that have as many dimensions, and so not after a table.
        let rank = own_slot.image.map(|ty| ty.rank()).filter(|&rank| rank > 1);
        let is_alike = |extent: &&Extent| rank.is_none_or(|rank| extent.grid.as_ref().map(Vec::len) == Some(rank));
        let inputs = self
            .array_slots()
            .filter_map(|slot| Some((slot, self.input_extent(slot).filter(usable).filter(is_alike)?)));
        let inputs = Vec::from_iter(
            inputs.map(|(slot, extent)| (self.elements(slot).count(self.contents[slot].size()), extent)),
        );
        let Some(count) = agreed(inputs.iter().map(|input| input.0)) else {
            let flag = &request.flag;
            return Err(Failure::usage(match is_picture {
                true => format!("the picture's size is not known; add it, as in {flag}:640x480"),
                false if own_slot.image.is_some() => {
                    let shape = ["4x", "480x640", "6x480x640"][rank.unwrap_or(1) - 1];
                    format!("the size of {name} is not known; add its shape, as in {flag}:{shape}")
                }
                false => format!(
                    "the size of {name} is not known; add it in bytes, as in {flag}:{}, which is 256 of {}",
                    Extent::grid(vec![256], elements)?.size,
                    elements.element
                ),
            }));
        };
        let grid = agreed(inputs.iter().filter_map(|input| input.1.grid.clone()));
        let numbers =
            elements.numbers_in_header().saturating_add(count.saturating_mul(elements.element.scalar_count()));
        let shape = agreed(inputs.iter().filter_map(|input| input.1.shape.clone()));
        let shape = shape.filter(|shape| product(shape) == Some(numbers));
        Ok(Extent { grid, shape, ..Extent::grid(vec![count], elements)? })
    }

    /// The storage buffers that are arrays.
    fn array_slots(&self) -> impl Iterator<Item = usize> {
        let slots = self.signature.slots.iter().filter(|slot| !slot.role.is_parameters());
        slots.filter(|slot| slot.whole.elements.is_array).map(|slot| slot.whole.slot)
    }

    /// `None` if nothing is given, or only the header before an array.
    fn input_extent(&self, slot: usize) -> Option<&Extent> {
        let Contents { extent, file, .. } = &self.contents[slot];
        (file.is_some() || extent.size > self.elements(slot).offset).then_some(extent)
    }

    fn size(&self, slot: usize) -> u64 {
        let outputs = self.outputs.iter().filter(|output| output.slot == slot).map(|output| &output.extent);
        let expected = self.expectations.iter().filter(|other| other.slot == slot).map(|other| other.data.extent.size);
        let given = outputs.chain(self.input_extent(slot)).map(|extent| extent.size).max();
        let size = given.or(self.elements(slot).fixed_size().into_iter().chain(expected).max());
        size.unwrap_or(0).max(self.contents[slot].size())
    }

    /// The width and height of each picture that the job reads (`true`) or makes.
    fn pictures(&self) -> impl Iterator<Item = (bool, [u32; 2])> {
        let is_picture = |slot: usize, file: Format| match self.signature.slots[slot].image {
            Some(ty) => (ty.axes(), ty.rank()) == (2, 2) && !self.signature.slots[slot].has_only_atomics(),
            None => file.is_picture(),
        };
        let inputs = self
            .contents
            .iter()
            .enumerate()
            .filter(move |(slot, input)| input.file.as_ref().is_some_and(|file| is_picture(*slot, file.format)));
        let outputs = self
            .outputs
            .iter()
            .filter(move |output| is_picture(output.slot, output.format))
            .map(|output| &output.extent);
        let expected = self.expectations.iter().filter(move |other| is_picture(other.slot, other.format));
        let made = outputs.chain(expected.map(|other| &other.data.extent)).map(|extent| (false, extent));
        let all = inputs.map(|(_, contents)| (true, &contents.extent)).chain(made);
        all.filter_map(|(is_input, extent)| Some((is_input, extent.picture()?)))
    }

    fn arrays(&self) -> Vec<Array> {
        let array = |slot: usize| {
            let (whole, ty) = (&self.signature.slots[slot].whole, self.signature.slots[slot].image);
            if let Some((ty, image)) = ty.zip(self.images.get(slot).copied().flatten()) {
                return Array::new(whole, ty.shape_of(&image));
            }
            let count = self.elements(slot).unbounded().count(self.size(slot));
            let grids =
                self.input_extent(slot).into_iter().chain(self.result_extents(slot)).filter_map(|it| it.grid.as_ref());
            let shape = grids.filter(|grid| product(grid) == Some(count)).max_by_key(|grid| grid.len());
            Array::new(whole, shape.cloned().unwrap_or_else(|| vec![count]))
        };
        self.array_slots().map(array).collect()
    }

    /// `width` and `height` get the size that all of the job's pictures have, or with none the arrays'.
    fn fill_in_sides(&mut self) -> Result<()> {
        let sides = match self.pictures().next() {
            Some(_) => agreed(self.pictures().map(|(_, sides)| sides)),
            None => self.signature.sides_of(&self.arrays()),
        };
        let Some(sides) = sides else { return Ok(()) };
        self.signature
            .sides()
            .try_for_each(|(side, axis)| self.contents[side.slot].fill_in(&side, sides[axis]).map(drop))
    }

    fn check_all_given(&self) -> Result<()> {
        let mut slots = self.signature.slots.iter().zip(&self.contents);
        let missing = slots.clone().filter_map(|(slot, contents)| {
            let flags = match &contents.unset(slot)[..] {
                [] if self.args.images.extent(self.signature, slot).is_some() && slot.is_written() => return None,
                [] if slot.role.is_parameters() || contents.is_given() || self.is_result(slot.whole.slot) => {
                    return None;
                }
                [] => buffer_flags(slot),
                unset if contents.is_given() => set_flags(self.signature, unset),
                unset => format!("{}, or -i {}=FILE", set_flags(self.signature, unset), slot.name),
            };
            Some((slot, flags))
        });
        shader::check_bound(self.signature, missing)?;
        slots.try_for_each(|(slot, contents)| contents.check_long_enough(slot))
    }

    fn default_grid(&self) -> Result<Grid> {
        let made = agreed(self.pictures().filter(|(is_input, _)| !is_input).map(|(_, sides)| sides));
        let picture = made
            .or(agreed(self.pictures().map(|(_, sides)| sides)))
            .map(|sides| Picture { sides, elements: made.map(|[width, height]| u64::from(width) * u64::from(height)) });
        let size = self.signature.workgroup_size;
        match self.signature.default_grid(&self.arrays(), picture) {
            // The shader may count on all of a workgroup, and a lone one costs nothing.
            Ok(Grid::Invocations(items)) if (0..3).all(|axis| items[axis] <= size[axis]) => {
                Ok(Grid::Workgroups([1; 3]))
            }
            Ok(grid) => Ok(grid),
            Err(unknown) => {
                let has_rows = self.signature.slots.iter().any(|slot| slot.image.is_some_and(|ty| ty.rank() > 1));
                let choices = unknown.suggestions().filter(|_| size[1..] == [1, 1] && !has_rows);
                let choices = choices
                    .map(|(name, groups)| format!("\n  -g {groups} gives an invocation to each element of {name}"));
                Err(shader::unknown_grid(&unknown, &String::from_iter(choices)))
            }
        }
    }
}

fn requests<'a>(signature: &Signature, args: &'a Run) -> Result<Vec<Request<'a>>> {
    let request = |name: &str, path: Option<&'a Path>, format: Format, size: &Option<Size>, flag: String| {
        let slot = result_slot(signature, name)?;
        let extent = size.as_ref().map(|size| format.extent(size, slot).map_err(|failure| failure.about(&flag)));
        Ok(Request { slot: slot.whole.slot, path, format, extent: extent.transpose()?, flag })
    };
    let files = args.outputs.iter().map(|out| {
        let format = out.format.map_or_else(|| Format::of_output(&out.path), Ok)?;
        let prefix = out.format.map(|format| crate::name_of(format) + ":").unwrap_or_default();
        let flag = format!("-o {}={prefix}{}", out.slot, out.path.display());
        request(&out.slot, Some(&out.path), format, &out.size, flag)
    });
    let prints = (args.prints.iter())
        .map(|print| request(&print.slot, None, Format::Raw, &print.size, format!("--print {}", print.slot)));
    files.chain(prints).collect()
}

fn expectations<'a>(signature: &Signature, args: &'a Run) -> Result<Vec<Expectation<'a>>> {
    let expectations = args.expectations.iter().map(|expected| {
        let slot = result_slot(signature, &expected.slot)?;
        let (format, data) = contents::load(slot, expected, Format::decode_expected)?;
        Ok(Expectation { slot: slot.whole.slot, path: &expected.path, format, data })
    });
    expectations.collect()
}

fn result_slot<'a>(signature: &'a Signature, name: &str) -> Result<&'a Slot> {
    let slot = shader::data_slot(signature, name)?;
    if slot.role == Role::Push {
        return Err(Failure::usage(format!("{name} is the push constants, which a run does not change")));
    }
    Ok(slot)
}

/// The value that all have, if there is any.
fn agreed<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}
