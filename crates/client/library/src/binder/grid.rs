//! How many invocations run, where the caller does not say.

use std::fmt;

use gpufs_spirv::{Layout, Member};

use crate::binder::usage::Writes;
use crate::binder::{Parameter, Signature, product, tuple};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    Workgroups([u32; 3]),
    /// The last workgroups may be partial.
    Invocations([u32; 3]),
}

/// An array in a storage buffer, as a call has it.
#[derive(Clone, Debug)]
pub struct Array {
    slot: usize,
    name: String,
    /// In elements, the slowest dimension first.
    shape: Vec<u64>,
    /// The dimensions of an element that is itself an array.
    inner: Vec<u64>,
    /// Whether the shader declares its length.
    is_fixed: bool,
}

/// A picture or a frame that a job makes, or else one that it reads.
#[derive(Clone, Copy, Debug)]
pub struct Picture {
    /// Its width and height.
    pub sides: [u32; 2],
    /// The elements of the array that holds it, if the job makes it.
    pub elements: Option<u64>,
}

/// The arrays do not say what to run.
#[derive(Debug)]
pub struct UnknownGrid {
    workgroup_size: [u32; 3],
    arrays: Vec<Array>,
}

const ONE_WORKGROUP: Grid = Grid::Workgroups([1; 3]);

impl Array {
    pub fn new(parameter: &Parameter, shape: Vec<u64>) -> Self {
        let Parameter { slot, name, elements, .. } = parameter;
        Self {
            slot: *slot,
            name: name.clone(),
            shape,
            inner: dimensions(&elements.element),
            is_fixed: !elements.is_open(),
        }
    }

    fn len(&self) -> u64 {
        product(&self.shape).unwrap_or(u64::MAX)
    }

    /// With the elements of its inner arrays as its own.
    fn unnested(&self) -> Self {
        Self { shape: [&self.shape[..], &self.inner].concat(), inner: Vec::new(), ..self.clone() }
    }

    /// Whether it is like `float m[20][30]`, which may want an invocation for each row or for each number.
    fn is_fixed_and_nested(&self) -> bool {
        self.is_fixed && !self.inner.is_empty()
    }
}

impl Signature {
    /// The members `width` and `height` that are one number each, with the axis of each: 0 for x.
    pub fn sides(&self) -> impl Iterator<Item = (Parameter, usize)> {
        (0..).zip(["width", "height"]).flat_map(|(axis, name)| self.numbers_named(name).map(move |side| (side, axis)))
    }

    /// The width and height of the array that decides the grid, if that has two dimensions.
    pub fn sides_of(&self, arrays: &[Array]) -> Option<[u32; 2]> {
        let &[height, width] = self.leading(&self.with_members(arrays))?.shape.as_slice() else { return None };
        Some([width.try_into().ok()?, height.try_into().ok()?])
    }

    /// Just so many invocations, or whole workgroups if the shader has barriers.
    pub fn exactly(&self, invocations: [u32; 3]) -> Grid {
        if self.dispatching.has_barriers { self.at_least(invocations) } else { Grid::Invocations(invocations) }
    }

    pub fn default_grid(&self, arrays: &[Array], picture: Option<Picture>) -> Result<Grid, UnknownGrid> {
        if !self.dispatching.tells_workgroups_apart {
            return Ok(ONE_WORKGROUP);
        }
        let arrays = self.with_members(arrays);
        let is_written_image = |array: &&Array| {
            let slot = &self.slots[array.slot];
            slot.writes == Writes::Plain && slot.image.is_some_and(|image| image.rank() > 1)
        };
        let images = Vec::from_iter(arrays.iter().filter(is_written_image));
        if !images.is_empty() {
            let grid = self.cover_images(&images, picture.is_some());
            return grid.ok_or(UnknownGrid { workgroup_size: self.workgroup_size, arrays });
        }
        let grid = match picture {
            Some(picture) if picture.elements.is_some() => self.cover_picture(picture),
            Some(picture) if self.workgroup_axes() > 1 || self.dispatching.axes[1] => {
                self.cover_picture(picture).filter(|_| !arrays.iter().any(|array| self.outgrows(array, picture)))
            }
            _ => self.leading(&arrays).and_then(|array| self.cover_array(array)),
        };
        grid.or_else(|| arrays.iter().all(|array| self.fits_one_workgroup(array)).then_some(ONE_WORKGROUP))
            .ok_or(UnknownGrid { workgroup_size: self.workgroup_size, arrays })
    }

    fn at_least(&self, invocations: [u32; 3]) -> Grid {
        Grid::Workgroups([0, 1, 2].map(|axis| invocations[axis].div_ceil(self.workgroup_size[axis].max(1))))
    }

    fn workgroup_axes(&self) -> usize {
        self.workgroup_size.iter().rposition(|&side| side > 1).map_or(1, |last| last + 1)
    }

    /// Whether workgroups that differ only along an axis that the shader ignores would do the same work again.
    fn repeats_work(&self, invocations: [u32; 3]) -> bool {
        let (axes, size) = (self.dispatching.axes, self.workgroup_size);
        axes.contains(&true) && (0..3).any(|axis| !axes[axis] && invocations[axis] > size[axis])
    }

    fn cover_picture(&self, Picture { sides: [width, height], elements }: Picture) -> Option<Grid> {
        let invocations = match (self.workgroup_axes(), self.dispatching.axes[1]) {
            (1, false) => [elements?.try_into().ok()?, 1, 1],
            // It may make one index of x and y, as is done to pass a GPU's limit along x. Rows must then have no gaps.
            (1, true) if self.dispatching.reads_workgroup_count && width % self.workgroup_size[0].max(1) != 0 => {
                return None;
            }
            _ => [width, height, 1],
        };
        (!self.repeats_work(invocations)).then(|| self.at_least(invocations))
    }

    /// An invocation for each texel, if the images agree and the shader's ids can count them.
    fn cover_images(&self, images: &[&Array], as_picture: bool) -> Option<Grid> {
        let (shape, dispatching) = (&images[0].shape, self.dispatching);
        let side = |axis: usize| u32::try_from(shape.iter().rev().nth(axis).copied().unwrap_or(1)).ok();
        let invocations = [side(0)?, side(1)?, side(2)?];
        let is_unclear = images.iter().any(|image| image.shape != *shape)
            || self.repeats_work(invocations)
            || dispatching.may_share_elements && self.workgroup_size != [1; 3];
        (!is_unclear).then(|| {
            if as_picture || dispatching.has_shuffles { self.at_least(invocations) } else { self.exactly(invocations) }
        })
    }

    /// Whether it is written, and has more than some numbers for each pixel of a picture that the job reads.
    fn outgrows(&self, array: &Array, Picture { sides: [width, height], .. }: Picture) -> bool {
        let sides = [height, width].map(u64::from);
        let has_channels = !self.dispatching.axes[2] && array.shape.windows(2).any(|pair| pair == sides);
        self.slots[array.slot].writes == Writes::Plain && array.len() > sides[0] * sides[1] && !has_channels
    }

    /// An invocation for each element. The last dimension is x.
    fn cover_array(&self, array: &Array) -> Option<Grid> {
        let (dispatching, axes) = (self.dispatching, self.workgroup_axes());
        let sides = match axes {
            _ if dispatching.may_share_elements && self.workgroup_size != [1; 3] => return None,
            1 if array.is_fixed_and_nested() => return None,
            // A shader that makes one index of x and y is right in one row. Any other that reads y wants rows.
            1 if dispatching.axes[1] && !(dispatching.reads_workgroup_count && array.shape.len() <= 1) => return None,
            1 => vec![array.len()],
            _ if array.shape.len() == axes => array.shape.iter().rev().copied().collect(),
            _ => return None,
        };
        let side = |axis: usize| u32::try_from(sides.get(axis).copied().unwrap_or(1)).ok();
        let invocations = [side(0)?, side(1)?, side(2)?];
        let grid = if dispatching.has_shuffles { self.at_least(invocations) } else { self.exactly(invocations) };
        (!self.repeats_work(invocations)).then_some(grid)
    }

    fn fits_one_workgroup(&self, array: &Array) -> bool {
        let [x, y, z] = self.workgroup_size.map(u64::from);
        let array = if array.is_fixed_and_nested() { &array.unnested() } else { array };
        match (array.shape.as_slice(), self.workgroup_axes()) {
            (&[height, width], _) if self.dispatching.axes[1] => width <= x && height <= y,
            (&[depth, height, width], 3) => width <= x && height <= y && depth <= z,
            // Its rows may have any length.
            (_, 2..) if self.sides().next().is_some() => array.len() <= x.min(y),
            _ => array.len() <= x.saturating_mul(y).saturating_mul(z),
        }
    }

    /// The largest array, unless the shader writes one of another size, as a reduction or a product may.
    ///
    /// Arrays of a fixed length lead only if there are no others: beside those they are tables or totals.
    fn leading<'a>(&self, arrays: &'a [Array]) -> Option<&'a Array> {
        let largest = |is_fixed| {
            let alike = arrays.iter().rev().filter(|array| array.is_fixed == is_fixed);
            alike.max_by_key(|array| (array.len(), array.shape.len()))
        };
        let Some(lead) = largest(false) else { return largest(true) };
        let has_output = arrays.iter().any(|array| !array.is_fixed && self.slots[array.slot].writes == Writes::Plain);
        let disagrees = |array: &Array| match (self.slots[array.slot].writes, array.is_fixed) {
            // It may be the data, and the other a table or the totals.
            (Writes::None, true) if !has_output => array.len() > lead.len(),
            (Writes::None, _) | (Writes::Atomic, true) => false,
            (_, true) => array.len() > lead.len(),
            (_, false) => array.len() < lead.len() || array.shape.len() == lead.shape.len() && self.differ(array, lead),
        };
        (!arrays.iter().any(disagrees)).then_some(lead)
    }

    /// Whether two arrays of as many elements would get different grids, as those of a transpose would.
    fn differ(&self, one: &Array, other: &Array) -> bool {
        self.workgroup_axes() > 1 && one.shape != other.shape
    }

    /// The arrays, and the longest among the other members of each storage buffer.
    ///
    /// An array of arrays gets their dimensions too, where the workgroup has as many.
    fn with_members(&self, arrays: &[Array]) -> Vec<Array> {
        let wholes = self.slots.iter().filter(|slot| !slot.role.is_parameters()).map(|slot| &slot.whole);
        let members = wholes.filter_map(|whole| {
            let mut sides = match &whole.layout {
                Layout::Struct(_) if whole.elements.is_array => longest_array(&whole.elements.header)?,
                Layout::Struct(members) if arrays.iter().all(|array| array.slot != whole.slot) => {
                    longest_array(members)?
                }
                _ => return None,
            };
            let inner = sides.split_off(1);
            Some(Array { slot: whole.slot, name: whole.name.clone(), shape: sides, inner, is_fixed: true })
        });
        let suits = |array: &Array| array.shape.len() + array.inner.len() <= self.workgroup_axes();
        arrays
            .iter()
            .cloned()
            .chain(members)
            .map(|array| if suits(&array) { array.unnested() } else { array })
            .collect()
    }
}

/// Those of an array of fixed length, and of the arrays in it. Anything else has none.
fn dimensions(layout: &Layout) -> Vec<u64> {
    match layout {
        Layout::Array { element, len: Some(len), .. } => [vec![*len], dimensions(element)].concat(),
        _ => Vec::new(),
    }
}

/// Its dimensions.
fn longest_array(members: &[Member]) -> Option<Vec<u64>> {
    let arrays = members.iter().filter_map(|member| match &member.layout {
        Layout::Struct(members) => longest_array(members),
        layout => Some(dimensions(layout)).filter(|sides| !sides.is_empty()),
    });
    arrays.max_by_key(|sides| product(sides))
}

impl UnknownGrid {
    /// Each array's name, and the workgroups along x that would give an invocation to each of its elements.
    pub fn suggestions(&self) -> impl Iterator<Item = (&str, u64)> {
        let each = self.workgroup_size.iter().fold(1, |each: u64, &side| each.saturating_mul(side.max(1).into()));
        self.arrays.iter().map(move |array| (array.name.as_str(), array.len().div_ceil(each)))
    }
}

impl fmt::Display for UnknownGrid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let arrays = Vec::from_iter(
            self.arrays.iter().map(|array| format!("{} {}", array.name, tuple(&array.unnested().shape))),
        );
        write!(
            f,
            "for workgroups of {}, their number does not follow from the arrays, whose elements are arranged as {}",
            tuple(&self.workgroup_size.map(u64::from)),
            arrays.join(", ")
        )
    }
}
