//! Typed buffers.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use crate::client::{Cancel, File, Sharing};
use gpufs_shm::Region;

use crate::error::Outcome;
use crate::memory::{copy_in, copy_out};
use crate::session::{Object, Session, region, unexpected, word};
use crate::{BusAddress, Device, Error, Marker, Pod, Result, Shared, Texture};

/// A fixed number of `T` that shaders can use. It is always on the bus, at first for its own user alone.
///
/// Dropping it deletes it, once no kernel, batch, marker or unfinished work refers to it.
pub struct Buffer<T> {
    file: Box<dyn File>,
    /// With the offset of the first element.
    region: Option<(Arc<Region>, u64)>,
    marker: OnceLock<Marker>,
    address: BusAddress,
    len: usize,
    is_window: bool,
    /// Whose staging slots carry large reads and writes, if it is neither mapped nor a window.
    stager: Option<Device>,
    object: Arc<Object>,
    element: PhantomData<fn(T) -> T>,
}

/// Some bytes of a buffer, to bind, copy or fill. A `&Buffer` converts into one that covers it.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    pub(crate) object: &'a Arc<Object>,
    pub(crate) address: u64,
    pub(crate) size: u64,
}

/// A buffer's device memory, as Vulkan's `OPAQUE_FD` and CUDA's `OpaqueFd`. It is not a dedicated allocation.
#[derive(Debug)]
#[non_exhaustive]
pub struct Export {
    /// It cannot be mapped. A successful import takes it over.
    pub descriptor: OwnedFd,
    /// The size in bytes that the importer must state.
    pub allocation_size: u64,
    /// Where in the allocation the buffer starts.
    pub offset: u64,
}

impl<T: Pod> Buffer<T> {
    const ELEMENT_BYTES: u64 = {
        assert!(size_of::<T>() > 0 && align_of::<T>() <= 4096, "an element has a size, and at most a page's alignment");
        size_of::<T>() as u64
    };

    /// `placement` ends the command.
    pub(crate) fn create(device: &Device, len: usize, placement: &str) -> Result<Self> {
        let too_large = || Error::new(libc::EFBIG, format!("{len} elements are too many for a buffer"));
        let size = (len as u64).checked_mul(Self::ELEMENT_BYTES).ok_or_else(too_large)?;
        let object = device.session.create(format_args!("b {size}{placement}"))?;
        let address = make_resident(&object, size, &[])?;
        let buffer = Self::open(object, address, true)?;
        Ok(Self { stager: buffer.region.is_none().then(|| device.clone()), ..buffer })
    }

    pub(crate) fn window(session: &Arc<Session>, address: BusAddress, maps: bool) -> Result<Self> {
        let (size, each) = (address.size, Self::ELEMENT_BYTES);
        if !size.is_multiple_of(each) {
            return Err(Error::invalid(format_args!("{size} bytes are not a whole number of elements of {each}")));
        }
        if !address.surface.is_multiple_of(align_of::<T>() as u64) {
            return Err(Error::invalid(format_args!("{:#x} is not aligned for the elements", address.surface)));
        }
        Ok(Self { is_window: true, ..Self::open(session.create(format_args!("x {address}"))?, address, maps)? })
    }

    fn open(object: Arc<Object>, address: BusAddress, maps: bool) -> Result<Self> {
        let file = object.directory.open("buffer")?;
        let region = if maps { region(&*file)? } else { None };
        if region.as_ref().is_some_and(|(region, offset)| {
            offset.saturating_add(address.size) > region.len() as u64 || !offset.is_multiple_of(align_of::<T>() as u64)
        }) {
            return Err(unexpected("memory that does not hold its buffer"));
        }
        let len = (address.size / Self::ELEMENT_BYTES) as usize;
        Ok(Self {
            file,
            region,
            marker: OnceLock::new(),
            address,
            len,
            is_window: false,
            stager: None,
            object,
            element: PhantomData,
        })
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The name of its directory in the file tree.
    pub fn id(&self) -> u32 {
        self.object.id
    }

    /// The buffer's own memory, if it is a host buffer or a window on one, and the server is not across a network.
    #[inline]
    pub fn mapped(&self) -> Option<&[Shared<T>]> {
        let (region, offset) = self.region.as_ref()?;
        // SAFETY: `open` checked that they are aligned and in the region, which lives as long. `Shared` allows races.
        Some(unsafe { std::slice::from_raw_parts(region.as_ptr().add(*offset as usize).cast(), self.len) })
    }

    /// Stores `values` from element `start` on. It does not wait for work on a queue.
    #[inline]
    pub fn write(&self, start: usize, values: &[T]) -> Result<()> {
        let range = self.range(start, start.checked_add(values.len()))?;
        match self.mapped() {
            Some(cells) => copy_in(&cells[range], values),
            None => self.send(range, bytemuck::cast_slice(values))?,
        }
        Ok(())
    }

    /// Fills `values` from element `start` on. It does not wait for work on a queue.
    #[inline]
    pub fn read(&self, start: usize, values: &mut [T]) -> Result<()> {
        let range = self.range(start, start.checked_add(values.len()))?;
        match self.mapped() {
            Some(cells) => copy_out(&cells[range], values),
            None => self.fetch(range, bytemuck::cast_slice_mut(values))?,
        }
        Ok(())
    }

    /// A copy of all the elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.read(0, &mut values)?;
        Ok(values)
    }

    /// A range of the elements. To be bound, it must start at a multiple of 256 bytes.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.checked_add(1),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => Some(self.len),
        };
        let (size, offset) = (Self::bytes(self.range(start, end)?.len()), Self::bytes(start));
        Ok(Slice { object: &self.object, address: self.address.surface + offset, size })
    }

    /// The buffer's marker, which every window on it shares.
    pub fn marker(&self) -> Result<Marker> {
        if let Some(marker) = self.marker.get() {
            return Ok(marker.clone());
        }
        let marker = Marker::open(&self.object, self.address.marker)?;
        Ok(self.marker.get_or_init(|| marker).clone())
    }

    /// What [`Device::window`](crate::Device::window) needs to reach this buffer.
    pub fn bus_address(&self) -> BusAddress {
        self.address
    }

    /// Lets [`Device::lookup`](crate::Device::lookup) find it. This replaces an earlier name.
    pub fn set_name(&self, name: &str) -> Result<()> {
        self.object.directory.command(&format!("name {}", word("name", name)?)).map(drop)
    }

    /// Makes it an image: for [`Kernel::bind`](crate::Kernel::bind), for the file tree, and for every window on it.
    pub fn set_texture(&self, texture: &Texture) -> Result<()> {
        self.object.directory.command(&format!("texture {}", texture.0.texture)).map(drop)
    }

    /// Lets these users reach it too, in place of any named before. On a unix socket a user's name is their uid.
    pub fn share(&self, users: &[&str]) -> Result<()> {
        self.check_owned()?;
        make_resident(&self.object, self.address.size, users).map(drop)
    }

    /// Takes it off the bus, and puts it back at new addresses, for its own user alone.
    ///
    /// The contents and the marker's value stay. Windows, markers, bindings and batches from before no longer work, and
    /// waits on them fail. A process that has mapped the memory keeps it.
    pub fn evict(&mut self) -> Result<()> {
        self.check_owned()?;
        self.object.directory.command("evict")?;
        self.marker.take();
        self.address = make_resident(&self.object, self.address.size, &[])?;
        Ok(())
    }

    /// A descriptor by which CUDA or another Vulkan program imports the very memory of a buffer on a GPU.
    ///
    /// There is none for a host buffer, on `cpu`, or across a network. Whoever has it keeps the memory alive.
    pub fn export(&self) -> Result<Option<Export>> {
        let Some(mut shared) = self.file.share(Sharing::Export).lift()? else { return Ok(None) };
        let descriptor = shared.descriptors.pop().ok_or_else(|| unexpected("an export with no descriptor"))?;
        Ok(Some(Export { descriptor, allocation_size: shared.allocation_bytes, offset: shared.offset }))
    }

    /// For our own faces: a value of its `info` file.
    #[doc(hidden)]
    pub fn info(&self, key: &str) -> Result<Option<String>> {
        self.object.directory.info(key)
    }

    pub(crate) fn file(&self) -> &dyn File {
        &*self.file
    }

    fn send(&self, range: Range<usize>, bytes: &[u8]) -> Result<()> {
        let (offset, slice) = (Self::bytes(range.start), self.slice(range)?);
        if self.stager.as_ref().is_some_and(|device| device.staging.write(device, slice, bytes)) {
            return Ok(());
        }
        self.file.write(offset, bytes, &Cancel::new()).lift()
    }

    fn fetch(&self, range: Range<usize>, bytes: &mut [u8]) -> Result<()> {
        let (offset, slice) = (Self::bytes(range.start), self.slice(range)?);
        if self.stager.as_ref().is_some_and(|device| device.staging.read(device, slice, bytes))
            || self.file.read(offset, bytes, &Cancel::new()).lift()? == bytes.len()
        {
            return Ok(());
        }
        Err(Error::new(libc::ESTALE, format!("buffer {} has shrunk", self.id())))
    }

    fn check_owned(&self) -> Result<()> {
        if self.is_window { Err(Error::invalid("a window cannot decide who reaches its buffer")) } else { Ok(()) }
    }

    #[inline]
    fn range(&self, start: usize, end: Option<usize>) -> Result<Range<usize>> {
        match end {
            Some(end) if start <= end && end <= self.len => Ok(start..end),
            _ => {
                let (end, len) = (end.unwrap_or(usize::MAX), self.len);
                Err(Error::invalid(format_args!("the range {start}..{end} does not lie within a buffer of {len}")))
            }
        }
    }

    #[inline]
    fn bytes(elements: usize) -> u64 {
        elements as u64 * Self::ELEMENT_BYTES
    }
}

fn make_resident(object: &Object, size: u64, users: &[&str]) -> Result<BusAddress> {
    let users = users.iter().map(|user| word("user", user)).collect::<Result<Vec<_>>>()?;
    let reply = object.directory.command(&format!("resident {}", users.join(" ")))?;
    format!("{size} {reply}").parse().map_err(|_| unexpected(&reply))
}

impl<'a, T> From<&'a Buffer<T>> for Slice<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self { object: &buffer.object, address: buffer.address.surface, size: buffer.address.size }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Buffer").field("id", &self.object).field("len", &self.len).finish_non_exhaustive()
    }
}
