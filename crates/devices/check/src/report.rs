//! Findings as sentences: the kind, the source line, who did what, and the rule that would allow it.

use gpufs_ir::ir::{Cause, Kernel, Location, Memory, MemoryId, Space};
use gpufs_ir::launch::Span;
use gpufs_spirv::{Binding, EntryPoint, Layout, Member};
use gpufs_texture::{Descriptor, Image};
use gpufs_wire::Rule;

use crate::finding::{Access, Event, Finding, Invocation, Misuse, Source, Stray, Use, cause, file_and_line};

pub struct Report<'a> {
    pub kernel: &'a Kernel,
    pub entry: &'a EntryPoint,
    pub descriptors: &'a [Descriptor],
    pub spans: &'a [Span],
    pub groups: [u32; 3],
}

impl Report<'_> {
    pub fn describe(&self, finding: &Finding) -> String {
        let text = match *finding {
            Finding::OutOfBounds { event, stray, .. } => self.stray(event, stray),
            Finding::Race { earlier, later, offset, waited } => self.race(earlier, later, offset, waited),
            Finding::Barrier { present, absent, arrived, .. } => {
                let (present, absent, all) = (self.who(present), self.local(absent), self.kernel.invocations());
                format!("{present} waits here, and invocation {absent} does not; {arrived} of {all} arrive")
            }
            Finding::Undefined { by, line, source, usage, read } => self.undefined(by, line, source, usage, read),
            Finding::Matrix { by, misuse, .. } => self.misuse(by, misuse),
            Finding::Limit(ref excess) => excess.text.clone(),
        };
        let (kind, line) = finding.heading(self.kernel);
        let rule = Rule::narrowest(kind, line.map(|line| file_and_line(self.kernel, line)));
        let line = line.map(|line| format!("{}: ", self.line(line))).unwrap_or_default();
        format!("{}: {line}{text} (--allow {rule})", kind.word().replace('-', " "))
    }

    fn misuse(&self, by: Invocation, misuse: Misuse) -> String {
        let what = match misuse {
            Misuse::Absent { present } => {
                format!("with {present} of the {} lanes of its subgroup, and needs all", self.kernel.subgroup_size)
            }
            Misuse::Differs { operand, other } => {
                format!("with another {operand} than invocation {}, of the same subgroup", self.local(other))
            }
            Misuse::Misaligned { operand, bytes, alignment } => {
                format!("whose {operand} is {bytes} bytes, which is not a multiple of {alignment}")
            }
        };
        format!("{} uses a cooperative matrix {what}", self.who(by))
    }

    fn stray(&self, Event { by, access, site }: Event, stray: Stray) -> String {
        let (who, verb, name) = (self.who(by), verb(access), self.name(site.memory));
        match stray {
            Stray::Index { index, count } => format!("{who} {verb} {name} with index {index}, in an array of {count}"),
            Stray::Texel(at @ [.., level]) => {
                let image = image_in(self.kernel, self.descriptors, site.memory);
                let size = image.map_or(String::new(), |image| {
                    match u32::try_from(level).ok().filter(|&level| level < image.levels) {
                        Some(level) => {
                            let sides = image.extent(level).map(|side| side.to_string());
                            let sides = Vec::from_iter(self.axes(site.memory).map(|axis| &*sides[axis])).join("x");
                            format!("{} is {sides}", if image.levels > 1 { "that level" } else { &name })
                        }
                        None => format!("{name} has {} level{}", image.levels, if image.levels > 1 { "s" } else { "" }),
                    }
                });
                format!("{who} {verb} {}, but {size}", self.texel(site.memory, at))
            }
            Stray::Offset(address) if self.kernel.is_bus(site.memory) => {
                format!("{who} {verb} the address {address:#x}, which is misaligned or in none of the shader's buffers")
            }
            Stray::Offset(offset) => {
                let len = match self.kernel.memory(site.memory).space {
                    Space::Buffer { index, .. } => self.spans[index as usize].len,
                    ref space => space.fixed_bytes().unwrap_or(0),
                };
                format!("{who} {verb} {}, but {name} has {len} bytes", self.place(site.memory, offset))
            }
        }
    }

    fn race(&self, earlier: Event, later: Event, offset: u64, waited: bool) -> String {
        let (place, at) = (self.place(later.site.memory, offset as i64), self.at(earlier.site.line));
        let mut text = format!("{} {} {place}, and ", self.who(later.by), verb(later.access));
        text += &format!("{} {} it{at}", self.who(earlier.by), verb(earlier.access));
        if earlier.site.memory != later.site.memory {
            text += &format!(" through {}", self.name(earlier.site.memory));
        }
        text + match self.kernel.memory(later.site.memory).space {
            Space::Buffer { .. } | Space::Bus if waited => {
                if image_in(self.kernel, self.descriptors, later.site.memory).is_some() {
                    "; they wait for each other, but with no fence for images before that"
                } else {
                    "; they wait for each other, but with no fence for buffers before that"
                }
            }
            _ if waited => "; they wait for each other, but with no fence for workgroup memory before that",
            _ => ", with nothing to order the two",
        }
    }

    fn undefined(
        &self,
        by: Invocation,
        line: Option<Location>,
        source: Source,
        usage: Use,
        read: Option<(Event, Stray)>,
    ) -> String {
        let uses = match usage {
            Use::Branch => format!("{} branches on", self.who(by)),
            Use::Index(memory) => format!("{} indexes {} with", self.who(by), self.name(memory)),
            Use::Output(memory) => format!("{} writes to {}", self.who(by), self.name(memory)),
        };
        let result = |what: &str| format!("{what}; {uses} the result{}", self.at(line));
        let value = match source {
            Source::Unwritten(value) | Source::Operation(value) => value,
            Source::Stray { .. } => {
                return result(&read.map(|(event, stray)| self.stray(event, stray)).unwrap_or_default());
            }
            Source::Load(site) => {
                let (name, at) = (self.name(site.memory), self.at(line));
                return format!("{name} is read where nothing was written; {uses} a value from there{at}");
            }
        };
        match cause(self.kernel, value) {
            Some(Cause::Arithmetic(what, _)) => result(what),
            Some(Cause::Component(name, _)) => result(&format!("an index past the end of {name}")),
            Some(Cause::Unwritten { name, .. }) => format!("{uses} a value from {name}, where nothing was written"),
            None => format!("{uses} a value from OpUndef"),
        }
    }

    fn who(&self, invocation: Invocation) -> String {
        format!("invocation {} of workgroup {}", self.local(invocation), position(invocation.group - 1, self.groups))
    }

    fn local(&self, invocation: Invocation) -> String {
        position(invocation.local, self.kernel.workgroup_size)
    }

    fn line(&self, Location { file, line }: Location) -> String {
        match self.kernel.files[file as usize].as_str() {
            "" => format!("line {line}"),
            file => format!("{file}:{line}"),
        }
    }

    fn at(&self, line: Option<Location>) -> String {
        line.map(|line| format!(" at {}", self.line(line))).unwrap_or_default()
    }

    /// Those of a buffer's block, unless the shader has several views of the binding, of which the interface has one.
    fn members(&self, memory: MemoryId) -> &[Member] {
        let (own, all) = (binding_of(self.kernel, memory), 0..self.kernel.memories.len() as u32);
        let views = all.filter(|&other| binding_of(self.kernel, MemoryId(other)) == own).count();
        let binding = own.filter(|_| views == 1).and_then(|index| self.entry.bindings.get(index));
        binding.map_or(&[], |binding| &binding.block.members)
    }

    /// What to call a memory that the module gives no name, and the front end only its id.
    fn nameless(&self, memory: MemoryId) -> Option<String> {
        let Memory { name, space } = self.kernel.memory(memory);
        match *space {
            _ if !name.starts_with('%') => None,
            Space::Buffer { index, .. } => {
                let used = self.entry.bindings.get(index as usize)?;
                Some(format!("the {} at {}", if used.kind.is_opaque() { "image" } else { "buffer" }, slot(used)))
            }
            Space::Workgroup { .. } => Some(format!("the workgroup variable {name}")),
            Space::Push => Some("the push constants".into()),
            Space::Private { .. } | Space::Constant(_) | Space::Bus => Some(format!("the variable {name}")),
        }
    }

    /// A buffer's only member is often all that the source calls it.
    fn name(&self, memory: MemoryId) -> String {
        if let Some(description) = self.nameless(memory) {
            return description;
        }
        match (&self.kernel.memory(memory).name, self.members(memory)) {
            (name, [only]) if !only.name.is_empty() && only.name != *name => format!("{name}.{}", only.name),
            (name, _) => name.clone(),
        }
    }

    /// Which of x, y and z an image's texels have.
    fn axes(&self, memory: MemoryId) -> impl Iterator<Item = usize> {
        let ty = binding_of(self.kernel, memory).and_then(|index| self.entry.bindings.get(index)?.kind.image());
        (0..3).filter(move |&axis| ty.is_some_and(|ty| axis < ty.axes() || axis == 2 && ty.has_layers()))
    }

    fn texel(&self, memory: MemoryId, at: [i32; 4]) -> String {
        let place = Vec::from_iter(self.axes(memory).map(|axis| at[axis].to_string())).join(", ");
        let level = if at[3] == 0 { String::new() } else { format!("level {} of ", at[3]) };
        format!("texel ({place}) of {level}{}", self.name(memory))
    }

    fn place(&self, memory: MemoryId, offset: i64) -> String {
        if let Some(at) =
            image_in(self.kernel, self.descriptors, memory).and_then(|image| image.texel_at(offset as u64))
        {
            return self.texel(memory, at.map(|part| part as i32));
        }
        let (name, members) = (&self.kernel.memory(memory).name, self.members(memory));
        match path(members, offset) {
            _ if self.kernel.is_bus(memory) => format!("the address {offset:#x}"),
            _ if self.nameless(memory).is_some() => format!("byte {offset} of {}", self.name(memory)),
            path if path.is_empty() => format!("byte {offset} of {name}"),
            path => format!("{name}{path} (byte {offset})"),
        }
    }
}

fn binding_of(kernel: &Kernel, memory: MemoryId) -> Option<usize> {
    if let Space::Buffer { index, .. } = kernel.memory(memory).space { Some(index as usize) } else { None }
}

pub fn image_in(kernel: &Kernel, descriptors: &[Descriptor], memory: MemoryId) -> Option<Image> {
    descriptors.get(binding_of(kernel, memory)?)?.image
}

pub fn slot(used: &Binding) -> String {
    format!("set {} binding {}", used.set, used.label())
}

fn verb(access: Access) -> &'static str {
    match access {
        Access::Read => "reads",
        Access::Write => "writes",
        Access::AtomicRead => "atomically reads",
        Access::AtomicWrite => "atomically writes",
    }
}

/// The ids of the place with this number, in a grid of that size. Trailing axes of size 1 are left out.
fn position(number: u32, size: [u32; 3]) -> String {
    let (x, y, z) = (number % size[0], number / size[0] % size[1], number / size[0] / size[1]);
    match size {
        [_, 1, 1] => x.to_string(),
        [_, _, 1] => format!("({x}, {y})"),
        _ => format!("({x}, {y}, {z})"),
    }
}

/// Such as `.lights[2].colour`.
fn path(members: &[Member], offset: i64) -> String {
    let before = members.iter().filter(|member| members.len() == 1 || member.offset as i64 <= offset);
    let Some(member) = before.max_by_key(|member| member.offset) else { return String::new() };
    let mut text = match (member.name.as_str(), members) {
        ("", [_]) => String::new(),
        ("", _) => return String::new(),
        (name, _) => format!(".{name}"),
    };
    let (mut layout, mut offset) = (&member.layout, offset.wrapping_sub(member.offset as i64));
    while let Layout::Array { element, stride: stride @ 1.., .. } = layout {
        text += &format!("[{}]", offset.div_euclid(*stride as i64));
        (layout, offset) = (element, offset.rem_euclid(*stride as i64));
    }
    match layout {
        Layout::Struct(members) => text + &path(members, offset),
        _ => text,
    }
}
