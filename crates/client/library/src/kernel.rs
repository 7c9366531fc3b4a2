//! Compiled entry points, with their arguments.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::binder::{Given, NameError, Role, Signature};
use gpufs_spirv::Scalar;
use gpufs_texture::{Descriptor, Image};

use crate::session::Object;
use crate::shader::missing;
use crate::value::to_bits;
use crate::{Error, Result, Sampler, Slice, Texture, Value};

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
    /// What has been set of the push constants, for as long as that is not all that the shader reads.
    partly_set: Option<Given>,
}

struct Code {
    shader: Arc<Object>,
    handle: u64,
    workgroup: [u16; 3],
    push_offset: usize,
    signature: Arc<Signature>,
}

/// Where a buffer is bound. It converts from a name, a binding in set 0, or a `(set, binding)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot<'a> {
    /// The shader's name for the buffer's variable, its block type or its only member; or `SET.BINDING`. One of an
    /// array of buffers is `NAME[I]` or `SET.BINDING[I]`.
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

impl Signature {
    /// If not, making its kernel fails with `Exhausted`, and would on any device.
    pub fn fits_in_packet(&self) -> bool {
        self.kernarg_layout().2 <= MAX_KERNARG_BYTES && self.workgroup_size.iter().all(|&size| size <= u16::MAX.into())
    }

    /// The number of bindings, where the push constants start, and where they end.
    fn kernarg_layout(&self) -> (usize, usize, usize) {
        let bindings = self.slots.iter().filter(|slot| slot.role != Role::Push).count();
        let push_bytes = self.slots.get(bindings).map_or(0, |push| push.size() as usize);
        let start =
            bindings * BINDING_BYTES + self.slots.iter().filter(|slot| slot.is_opaque()).count() * Descriptor::BYTES;
        (bindings, start, push_bytes.saturating_add(start))
    }
}

impl Kernel {
    pub(crate) fn new(shader: Arc<Object>, handle: u64, signature: Arc<Signature>) -> Result<Self> {
        if !signature.fits_in_packet() {
            return Err(Error::new(libc::EFBIG, format!("{} does not fit in a packet", signature.entry)));
        }
        let (bindings, push_offset, size) = signature.kernarg_layout();
        let workgroup = signature.workgroup_size.map(|size| size as u16);
        let mut kernel = Self {
            code: Arc::new(Code { shader, handle, workgroup, push_offset, signature }),
            kernarg: vec![0; size],
            buffers: vec![None; bindings],
            places: BTreeMap::new(),
            partly_set: Some(Given::default()),
        };
        kernel.note_set(0..0);
        Ok(kernel)
    }

    /// Invocations in a workgroup, along x, y and z.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.code.signature.workgroup_size
    }

    /// Binds a buffer, or a slice of one, to a slot that the entry point uses.
    ///
    /// A uniform buffer must hold every member that the entry point reads. An image takes the buffer's own
    /// [texture](crate::Buffer::set_texture).
    pub fn bind<'a>(&mut self, slot: impl Into<Slot<'a>>, buffer: impl Into<Slice<'a>>) -> Result<&mut Self> {
        let (index, slice) = (self.find(slot.into())?, buffer.into());
        self.bind_checked(index, slice, None)
    }

    /// Binds a buffer, or a slice of one, to an image or a texel buffer that the entry point uses.
    pub fn bind_image<'a>(
        &mut self,
        slot: impl Into<Slot<'a>>,
        buffer: impl Into<Slice<'a>>,
        texture: &Texture,
    ) -> Result<&mut Self> {
        let (index, slice, image) = (self.find(slot.into())?, buffer.into(), texture.0);
        let slot = &self.code.signature.slots[index];
        let refuse = |cause: &dyn fmt::Display| Error::invalid(format_args!("{}: {cause}", slot.label()));
        image.fitted(&slot.image.ok_or_else(|| refuse(&"it is no image"))?).map_err(|misfit| refuse(&misfit))?;
        if slice.size < image.texture.bytes() {
            return Err(refuse(&format_args!(
                "the texture {} needs {} bytes, not {}",
                image.texture,
                texture.size(),
                slice.size
            )));
        }
        self.bind_checked(index, slice, Some(image))
    }

    /// Sets a sampler that the entry point uses, or that of a combined image and sampler.
    pub fn set_sampler<'a>(&mut self, slot: impl Into<Slot<'a>>, sampler: &Sampler) -> Result<&mut Self> {
        let index = self.find(slot.into())?;
        let slot = &self.code.signature.slots[index];
        if !slot.has_sampler {
            return Err(Error::invalid(format_args!("{} has no sampler", slot.label())));
        }
        Ok(self.describe_nth(index, |descriptor| descriptor.sampler = sampler.0))
    }

    /// For our own bindings: changes the descriptor of a slot that has one.
    #[doc(hidden)]
    pub fn describe_nth(&mut self, index: usize, change: impl FnOnce(&mut Descriptor)) -> &mut Self {
        let slots = &self.code.signature.slots;
        if slots[index].is_opaque() {
            let before = slots[..index].iter().filter(|slot| slot.is_opaque()).count();
            let bytes = &mut self.kernarg[self.buffers.len() * BINDING_BYTES..].as_chunks_mut().0[before];
            let mut descriptor = Descriptor::from_bytes(bytes).unwrap_or_default();
            change(&mut descriptor);
            *bytes = descriptor.to_bytes();
        }
        self
    }

    fn bind_checked(&mut self, index: usize, slice: Slice, image: Option<Image>) -> Result<&mut Self> {
        if !slice.address.is_multiple_of(BINDING_ALIGNMENT) {
            return Err(Error::invalid("a binding must start at a multiple of 256 bytes"));
        }
        let slot = &self.code.signature.slots[index];
        if slot.role == Role::Uniform && slice.size < slot.bytes_read {
            let (label, read, size) = (slot.label(), slot.bytes_read, slice.size);
            return Err(Error::invalid(format_args!("{} reads {read} bytes of {label}, not {size}", self.name())));
        }
        if slot.role == Role::Sampler {
            return Err(Error::invalid(format_args!("{} is a sampler, which takes no buffer", slot.label())));
        }
        Ok(self.describe_nth(index, |descriptor| descriptor.image = image).bind_nth(index, slice))
    }

    /// For our own bindings, which know the order of the slots, and the alignment that their device needs.
    #[doc(hidden)]
    pub fn bind_nth(&mut self, index: usize, Slice { object, address, size }: Slice) -> &mut Self {
        let words = [address, size].map(u64::to_le_bytes);
        self.kernarg[index * BINDING_BYTES..][..BINDING_BYTES].copy_from_slice(words.as_flattened());
        self.buffers[index] = Some(object.clone());
        self
    }

    /// Sets a push constant, by a path such as `gain`, `light.pos` or `light.pos[1]`.
    ///
    /// Each that the entry point reads must be set before a dispatch. What is left of a vector or an array is zero.
    pub fn set(&mut self, path: &str, value: impl Value) -> Result<&mut Self> {
        let mut newly_set = 0..0;
        if self.partly_set.is_some() || self.places.get(path).is_none_or(|places| places.len() != value.count()) {
            let push =
                self.push().ok_or_else(|| Error::invalid(format_args!("{} has no push constants", self.name())))?;
            let member = push.member(path).map_err(Error::invalid)?;
            let places = member.layout.places(member.offset, value.count(), path).map_err(Error::invalid)?;
            self.places.insert(path.into(), places);
            newly_set = member.range();
        }
        let push_offset = self.push_offset();
        let push = &mut self.kernarg[push_offset..];
        // The first pass only checks, so that a refused value changes nothing.
        for store in [false, true] {
            let mut places = self.places[path].iter();
            value.each(&mut |literal| {
                let &(offset, scalar) = places.next().expect("there is a place for each number");
                let bytes = &to_bits(path, &literal, scalar)?.to_le_bytes()[..scalar.size() as usize];
                let place = part(push, offset as usize, bytes.len())?;
                if store {
                    place.copy_from_slice(bytes);
                }
                Ok(())
            })?;
        }
        Ok(self.note_set(newly_set))
    }

    /// Sets push constants as the bytes that the shader reads, from `offset` on.
    pub fn set_bytes(&mut self, offset: usize, bytes: &[u8]) -> Result<&mut Self> {
        let push_offset = self.push_offset();
        part(&mut self.kernarg[push_offset..], offset, bytes.len())?.copy_from_slice(bytes);
        Ok(self.note_set(offset as u64..(offset + bytes.len()) as u64))
    }

    /// For our own command and bindings: its shader's log.
    #[doc(hidden)]
    pub fn log(&self) -> Result<String> {
        self.code.shader.directory.read("log")
    }

    /// The `kernel_object` for a packet of your own. It is valid while this kernel, or a clone of it, lives.
    #[inline]
    pub fn handle(&self) -> u64 {
        self.code.handle
    }

    /// What the `kernarg_address` of such a packet must point at, in a host buffer.
    ///
    /// It fails if a slot is not bound, or a push constant that the entry point reads is not set.
    #[inline]
    pub fn kernarg(&self) -> Result<&[u8]> {
        let is_missing =
            |index: &usize| self.buffers[*index].is_none() && self.code.signature.slots[*index].role != Role::Sampler;
        if let Some(index) = (0..self.buffers.len()).find(is_missing) {
            return Err(Error::invalid(format_args!("{} is not bound", self.code.signature.slots[index].label())));
        }
        if let Some((given, push)) = self.partly_set.as_ref().zip(self.push()) {
            let unset = Vec::from_iter(given.unset(push).into_iter().map(|member| member.name)).join(", ");
            return Err(Error::invalid(format_args!("{} reads push constants that are not set: {unset}", self.name())));
        }
        Ok(&self.kernarg)
    }

    #[inline]
    pub(crate) fn workgroup(&self) -> [u16; 3] {
        self.code.workgroup
    }

    pub(crate) fn invocations_in(&self, groups: [u32; 3]) -> Result<[u32; 3]> {
        let size = self.workgroup_size();
        match std::array::from_fn(|axis| groups[axis].checked_mul(size[axis])) {
            [Some(x), Some(y), Some(z)] => Ok([x, y, z]),
            _ => Err(Error::invalid(format_args!("{groups:?} workgroups have 2^32 or more invocations along an axis"))),
        }
    }

    #[cfg(feature = "embedded")]
    pub(crate) fn writes_nth(&self, index: usize) -> bool {
        self.code.signature.slots.get(index).is_some_and(|slot| slot.role.is_writable())
    }

    /// All that must live until a dispatch has completed.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.buffers.iter().flatten().chain([&self.code.shader])
    }

    fn name(&self) -> &str {
        &self.code.signature.entry
    }

    fn push(&self) -> Option<&crate::binder::Slot> {
        self.code.signature.slots.get(self.buffers.len())
    }

    fn note_set(&mut self, bytes: Range<u64>) -> &mut Self {
        // Bindings set all at once for each launch, which needs no look at what the shader reads.
        let is_all = bytes.start == 0 && bytes.end as usize == self.kernarg.len() - self.push_offset();
        if let Some(mut given) = self.partly_set.take().filter(|_| !is_all) {
            given.add(bytes);
            self.partly_set = Some(given).filter(|given| self.push().is_some_and(|push| !given.unset(push).is_empty()));
        }
        self
    }

    fn push_offset(&self) -> usize {
        self.code.push_offset
    }

    fn find(&self, slot: Slot) -> Result<usize> {
        let signature = &self.code.signature;
        let bindings = &signature.slots[..self.buffers.len()];
        let unknown =
            |name: &dyn fmt::Debug| missing("the kernel uses no slot", name, bindings.iter().map(|s| s.label()));
        match slot {
            Slot::At(set, binding) => {
                let index = bindings.iter().position(|used| used.place == Some((set, binding)));
                index.ok_or_else(|| unknown(&(set, binding)))
            }
            Slot::Name(name) => match signature.slot(name) {
                Ok(index) if index < bindings.len() => Ok(index),
                Err(NameError::Ambiguous(wholes)) => {
                    let labels = Vec::from_iter(wholes.iter().map(|whole| signature.slots[whole.slot].label()));
                    Err(Error::invalid(format_args!("{name:?} could mean {}", labels.join(" or "))))
                }
                _ => Err(unknown(&name)),
            },
        }
    }
}

fn part(push: &mut [u8], offset: usize, len: usize) -> Result<&mut [u8]> {
    let size = push.len();
    let part = push.get_mut(offset..).and_then(|rest| rest.get_mut(..len));
    part.ok_or_else(|| Error::invalid(format_args!("{len} bytes at {offset} pass the {size} bytes of push constants")))
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Kernel").field("shader", &self.code.shader).field("entry", &self.name()).finish_non_exhaustive()
    }
}
