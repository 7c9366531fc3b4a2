//! A buffer, or a member of one, as arrays and files see it: a header, and then an array of elements.

use gpufs_spirv::{Layout, Member, Scalar};

#[derive(Clone, Debug)]
pub struct Elements {
    /// The members before an array with no length. Offsets count from the buffer's start.
    pub header: Vec<Member>,
    /// The array's name, if it follows a header.
    pub name: String,
    pub offset: u64,
    pub element: Layout,
    pub stride: u64,
    /// `None` if the array fills the buffer.
    pub len: Option<u64>,
    /// What is no array counts as one element.
    pub is_array: bool,
}

impl Elements {
    pub(crate) fn of(mut offset: u64, mut layout: &Layout) -> Self {
        let (mut header, mut name) = (Vec::new(), String::new());
        if let Layout::Struct(members) = layout
            && let [first @ .., last @ Member { layout: Layout::Array { len: None, .. }, .. }] = members.as_slice()
        {
            header = first.iter().map(|member| Member { offset: offset + member.offset, ..member.clone() }).collect();
            (name, offset, layout) = (last.label(first.len()).into(), offset + last.offset, &last.layout);
        }
        let (stride, element, len, is_array) = match layout {
            Layout::Array { element, len, stride } => (*stride, &**element, *len, true),
            other => (other.size(), other, Some(1), false),
        };
        Self { header, name, offset, element: element.clone(), stride: stride.max(1), len, is_array }
    }

    /// The same, but an array goes on to the end of its buffer, whatever length the shader declares.
    pub fn unbounded(&self) -> Self {
        Self { len: self.len.filter(|_| !self.is_array), ..self.clone() }
    }

    /// Whether it is an array that goes on to the end of its buffer. By an old custom, an array of one does.
    pub fn is_open(&self) -> bool {
        self.is_array && self.len.is_none_or(|len| len == 1)
    }

    /// The size of the buffer, where the type gives one.
    pub fn fixed_size(&self) -> Option<u64> {
        self.len.map(|len| self.offset.saturating_add(len.saturating_mul(self.stride)))
    }

    /// The bytes that an array of these dimensions takes, with the header, if a buffer could hold so many.
    pub fn size_of(&self, dimensions: &[u64]) -> Option<u64> {
        product(dimensions)?.checked_mul(self.stride)?.checked_add(self.offset)
    }

    /// How many of the shader's elements lie whole in a buffer of `size` bytes.
    pub fn count(&self, size: u64) -> u64 {
        let after_first = size.checked_sub(self.offset.saturating_add(self.element.size()));
        after_first.map_or(0, |rest| rest / self.stride + 1).min(self.len.unwrap_or(u64::MAX))
    }

    pub fn start_of(&self, index: u64) -> u64 {
        self.offset + index * self.stride
    }

    pub fn numbers_in_header(&self) -> u64 {
        Layout::Struct(self.header.clone()).scalar_count()
    }

    /// Visits the offset and type of each number in a buffer of `size` bytes, in the shader's order.
    pub fn for_each_number(&self, size: u64, mut visit: impl FnMut(usize, Scalar)) {
        let mut within = |offset: u64, scalar: Scalar| {
            if offset.saturating_add(scalar.size()) <= size {
                visit(offset as usize, scalar);
            }
        };
        self.header.iter().for_each(|member| member.layout.for_each_scalar(member.offset, &mut within));
        let count = if self.is_array { self.count(size) } else { 1 };
        (0..count).for_each(|index| self.element.for_each_scalar(self.start_of(index), &mut within));
    }

    /// The type of all its numbers, if they have one.
    pub fn only_scalar(&self) -> Option<Scalar> {
        let scalar = self.element.only_scalar()?;
        self.header.iter().all(|member| member.layout.only_scalar() == Some(scalar)).then_some(scalar)
    }

    /// The shader's name for the number at `offset`, to follow the buffer's name: `[3].pos[1]`.
    pub fn path_to(&self, offset: u64) -> String {
        if offset < self.offset {
            return path_in(&Layout::Struct(self.header.clone()), offset);
        }
        let (index, rest) = ((offset - self.offset) / self.stride, (offset - self.offset) % self.stride);
        let dot = if self.name.is_empty() { "" } else { "." };
        let array = if self.is_array { format!("{dot}{}[{index}]", self.name) } else { String::new() };
        array + &path_in(&self.element, rest)
    }

    /// The same for each number of an element, with its offset there and its type: `.pos[1]`.
    pub fn numbers_in_element(&self) -> Vec<(String, u64, Scalar)> {
        let mut numbers = Vec::new();
        self.element.for_each_scalar(0, &mut |at, scalar| numbers.push((path_in(&self.element, at), at, scalar)));
        numbers
    }
}

pub fn product(dimensions: &[u64]) -> Option<u64> {
    dimensions.iter().try_fold(1, |product: u64, &side| product.checked_mul(side))
}

fn path_in(layout: &Layout, offset: u64) -> String {
    match layout {
        Layout::Scalar(_) => String::new(),
        Layout::Vector { scalar, .. } => format!("[{}]", offset / scalar.size()),
        Layout::Matrix { scalar, stride, row_major, .. } => {
            let stride = (*stride).max(1);
            let (major, minor) = (offset / stride, offset % stride / scalar.size());
            if *row_major { format!("[{minor}][{major}]") } else { format!("[{major}][{minor}]") }
        }
        Layout::Array { element, stride, .. } => format!("[{}]{}", offset / stride, path_in(element, offset % stride)),
        Layout::Struct(members) => {
            let before = members.iter().enumerate().filter(|(_, member)| member.offset <= offset);
            before.max_by_key(|(_, member)| member.offset).map_or_else(String::new, |(position, member)| {
                format!(".{}{}", member.label(position), path_in(&member.layout, offset - member.offset))
            })
        }
    }
}
