//! Compiled entry points, with their arguments.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gpufs_spirv::{Binding, EntryPoint, Scalar};

use crate::session::Object;
use crate::shader::missing;
use crate::value::to_bits;
use crate::{Error, Result, Slice, Value};

/// A binding's bus address and size.
const BINDING_BYTES: usize = 16;
const BINDING_ALIGNMENT: u64 = 256;
/// Half of a queue's kernarg memory.
pub(crate) const MAX_KERNARG_BYTES: usize = 512 << 10;

/// A compiled entry point, with the buffers and push constants for its next dispatch.
///
/// A [`Batch`](crate::Batch) takes a copy of those, so they can be changed at once. A clone shares the code, and has
/// arguments of its own.
#[derive(Clone)]
pub struct Kernel {
    code: Arc<Code>,
    kernarg: Vec<u8>,
    buffers: Vec<Option<Arc<Object>>>,
    /// The offset and type of each number of the push constants that have been set, which spares later calls a search.
    places: BTreeMap<String, Vec<(u64, Scalar)>>,
}

struct Code {
    shader: Arc<Object>,
    handle: u64,
    workgroup: [u16; 3],
    entry: EntryPoint,
}

/// Where a buffer is bound. It converts from a name, a binding in set 0, or a `(set, binding)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot<'a> {
    /// The shader's name for the buffer's variable, its block type or its only member. One of an array of buffers is
    /// `NAME[I]`, or `SET.BINDING[I]` if the module has no names.
    Name(&'a str),
    /// A set and a binding.
    At(u32, u32),
}

impl<'a> From<&'a str> for Slot<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<u32> for Slot<'_> {
    fn from(binding: u32) -> Self {
        Self::At(0, binding)
    }
}

impl From<(u32, u32)> for Slot<'_> {
    fn from((set, binding): (u32, u32)) -> Self {
        Self::At(set, binding)
    }
}

impl Kernel {
    pub(crate) fn new(shader: Arc<Object>, handle: u64, entry: EntryPoint) -> Result<Self> {
        let push_bytes = entry.push.as_ref().map_or(0, |block| block.size() as usize);
        let size = push_bytes.saturating_add(entry.bindings.len() * BINDING_BYTES);
        if size > MAX_KERNARG_BYTES || entry.workgroup_size.iter().any(|&size| size > u16::MAX.into()) {
            return Err(Error::new(libc::EFBIG, format!("{} does not fit in a packet", entry.name)));
        }
        let (buffers, workgroup) = (vec![None; entry.bindings.len()], entry.workgroup_size.map(|size| size as u16));
        let code = Arc::new(Code { shader, handle, workgroup, entry });
        Ok(Self { code, kernarg: vec![0; size], buffers, places: BTreeMap::new() })
    }

    /// Invocations in a workgroup, along x, y and z.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.code.entry.workgroup_size
    }

    /// Binds a buffer, or a slice of one, to a slot that the entry point uses.
    pub fn bind<'a>(&mut self, slot: impl Into<Slot<'a>>, buffer: impl Into<Slice<'a>>) -> Result<&mut Self> {
        let (index, slice) = (self.find(slot.into())?, buffer.into());
        if !slice.address.is_multiple_of(BINDING_ALIGNMENT) {
            return Err(Error::invalid("a binding must start at a multiple of 256 bytes"));
        }
        Ok(self.bind_nth(index, slice))
    }

    /// For our own bindings, which know the order of the slots, and the alignment that their device needs.
    #[doc(hidden)]
    pub fn bind_nth(&mut self, index: usize, Slice { object, address, size }: Slice) -> &mut Self {
        let words = [address, size].map(u64::to_le_bytes);
        self.kernarg[index * BINDING_BYTES..][..BINDING_BYTES].copy_from_slice(words.as_flattened());
        self.buffers[index] = Some(object.clone());
        self
    }

    /// Sets a push constant, by a path such as `gain`, `light.pos` or `light.pos[1]`. They start as zeroes.
    pub fn set(&mut self, path: &str, value: impl Value) -> Result<&mut Self> {
        if self.places.get(path).is_none_or(|places| places.len() != value.count()) {
            let block = self.code.entry.push.as_ref();
            let block = block.ok_or_else(|| Error::invalid(format_args!("{} has no push constants", self.name())))?;
            self.places.insert(path.into(), block.places(path, value.count()).map_err(Error::invalid)?);
        }
        let push_offset = self.push_offset();
        let push = &mut self.kernarg[push_offset..];
        // The first pass only checks, so that a refused value changes nothing.
        for store in [false, true] {
            let mut places = self.places[path].iter();
            value.each(&mut |number| {
                let &(offset, scalar) = places.next().expect("there is a place for each number");
                let bytes = &to_bits(path, number, scalar)?.to_le_bytes()[..scalar.size() as usize];
                let place = part(push, offset as usize, bytes.len())?;
                if store {
                    place.copy_from_slice(bytes);
                }
                Ok(())
            })?;
        }
        Ok(self)
    }

    /// Sets push constants as the bytes that the shader reads, from `offset` on.
    pub fn set_bytes(&mut self, offset: usize, bytes: &[u8]) -> Result<&mut Self> {
        let push_offset = self.push_offset();
        part(&mut self.kernarg[push_offset..], offset, bytes.len())?.copy_from_slice(bytes);
        Ok(self)
    }

    /// The `kernel_object` for a packet of your own. It is valid while this kernel, or a clone of it, lives.
    #[inline]
    pub fn handle(&self) -> u64 {
        self.code.handle
    }

    /// What the `kernarg_address` of such a packet must point at, in a host buffer. It fails if a slot is not bound.
    #[inline]
    pub fn kernarg(&self) -> Result<&[u8]> {
        match self.buffers.iter().position(Option::is_none) {
            Some(index) => {
                Err(Error::invalid(format_args!("{} is not bound", label(&self.code.entry.bindings[index]))))
            }
            None => Ok(&self.kernarg),
        }
    }

    #[inline]
    pub(crate) fn workgroup(&self) -> [u16; 3] {
        self.code.workgroup
    }

    /// All that must live until a dispatch has completed.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.buffers.iter().flatten().chain([&self.code.shader])
    }

    fn name(&self) -> &str {
        &self.code.entry.name
    }

    fn push_offset(&self) -> usize {
        self.buffers.len() * BINDING_BYTES
    }

    fn find(&self, slot: Slot) -> Result<usize> {
        let bindings = &self.code.entry.bindings;
        let unknown = |name: &dyn fmt::Debug| missing("the kernel uses no slot", name, bindings.iter().map(label));
        let name = match slot {
            Slot::Name(name) => name,
            Slot::At(set, binding) => {
                let index = bindings.iter().position(|used| (used.set, used.binding) == (set, binding));
                return index.ok_or_else(|| unknown(&(set, binding)));
            }
        };
        // A variable's name hides a type's, and that hides a member's.
        for rank in (0..3).filter(|_| !name.is_empty()) {
            let mut matches = (0..bindings.len()).filter(|&index| names(&bindings[index])[rank] == name);
            match (matches.next(), matches.next()) {
                (Some(index), None) => return Ok(index),
                (Some(first), Some(second)) => {
                    let [first, second] = [first, second].map(|index| label(&bindings[index]));
                    return Err(Error::invalid(format_args!("{name:?} could mean {first} or {second}")));
                }
                _ => {}
            }
        }
        Err(unknown(&name))
    }
}

fn part(push: &mut [u8], offset: usize, len: usize) -> Result<&mut [u8]> {
    let size = push.len();
    let part = push.get_mut(offset..).and_then(|rest| rest.get_mut(..len));
    part.ok_or_else(|| Error::invalid(format_args!("{len} bytes at {offset} pass the {size} bytes of push constants")))
}

fn names(Binding { block, .. }: &Binding) -> [&str; 3] {
    let only_member = if let [member] = block.members.as_slice() { &member.name } else { "" };
    // dxc calls the type of a cbuffer `type.NAME`.
    [&block.variable_name, block.type_name.strip_prefix("type.").unwrap_or(&block.type_name), only_member]
}

fn label(Binding { set, binding, block, .. }: &Binding) -> String {
    let name = block.name().map(|name| format!(" ({})", name.escape_debug())).unwrap_or_default();
    format!("set {set} binding {binding}{name}")
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Kernel").field("shader", &self.code.shader).field("entry", &self.name()).finish_non_exhaustive()
    }
}
