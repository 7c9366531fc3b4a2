//! A store in the GPU's memory, by `GL_EXT_memory_object_fd`.
//!
//! GL lets only the GPU reach such a store. So what the program writes, reads or maps goes by way of a staging buffer.
//! That has the same size, so the driver itself checks each call's arguments.

use std::os::fd::{AsRawFd, IntoRawFd};

use gpufs_directgma::{Export, Gpu, Surface};
use parking_lot::{Mutex, MutexGuard};

use crate::context::{Context, Result};
use crate::driver::{self, Enum, HANDLE_OPAQUE_FD, Pointer};
use crate::names::{self, COPY_READ, COPY_WRITE, SPARE, bound};
use crate::queries;

pub const MAP_READ: u32 = 0x01;
pub const MAP_WRITE: u32 = 0x02;
/// Of a range, or of the buffer.
const MAP_INVALIDATE: u32 = 0x04 | 0x08;
const MAP_FLUSH_EXPLICIT: u32 = 0x10;
const MAP_UNSYNCHRONIZED: u32 = 0x20;
const STREAM_COPY: Enum = 0x88e2;
const ALL_BARRIERS: u32 = !0;

/// An offset and a size, as the program gave them.
type Span = (isize, isize);

pub struct Imported {
    name: u32,
    size: usize,
    /// `None` if it must be left to go with the context.
    memory: Option<u32>,
    staging: Mutex<Staging>,
}

#[derive(Default)]
struct Staging {
    /// 0 until it is needed.
    name: u32,
    mapping: Option<Mapping>,
}

struct Mapping {
    offset: isize,
    written: Vec<Span>,
}

fn gpu(context: &Context) -> Option<Gpu> {
    Gpu::find(|| queries::gpu_uuid(context, c"GL_EXT_memory_object_fd"))
}

/// A new surface in the memory of the context's GPU.
pub fn create(context: &Context, size: usize) -> Option<(Surface, Export)> {
    gpu(context)?.create(size, &|export, size| trial(context, export, size))
}

/// The memory of another's surface, if it is in the context's GPU.
pub fn export(context: &Context, surface: &Surface, size: usize) -> Option<Export> {
    gpu(context)?.export(surface, size, &|export, size| trial(context, export, size))
}

fn trial(context: &Context, export: Export, size: usize) -> Option<Box<dyn Fn() + '_>> {
    struct Scrap(Imported);
    impl Drop for Scrap {
        fn drop(&mut self) {
            names::delete(self.0.name);
            self.0.delete();
        }
    }
    let name = names::generate();
    let scrap = Scrap(Imported::new(context, name, export, size).inspect_err(|_| names::delete(name)).ok()?);
    Some(Box::new(move || {
        let Scrap(store) = &scrap;
        store.see_writes_of_others();
        let _ = copy(context, (store.name, 0), (store.name, 4), 4);
        driver::glFinish();
    }))
}

/// Each end is a buffer and an offset.
fn copy(context: &Context, from: (u32, isize), to: (u32, isize), size: isize) -> Result {
    let copy = || driver::glCopyBufferSubData(COPY_READ.0, COPY_WRITE.0, from.1, to.1, size);
    context.checked(|| bound(COPY_READ, from.0, || bound(COPY_WRITE, to.0, copy)))
}

impl Imported {
    /// Makes the memory the store of the buffer with that name.
    pub fn new(context: &Context, name: u32, export: Export, size: usize) -> Result<Self> {
        let (Export { descriptor, allocation_size, offset, .. }, mut memory) = (export, 0);
        driver::glCreateMemoryObjectsEXT(1, &mut memory);
        let import = || driver::glImportMemoryFdEXT(memory, allocation_size, HANDLE_OPAQUE_FD, descriptor.as_raw_fd());
        let attached = context.checked(import).and_then(|()| {
            // The driver has taken it over.
            let _ = descriptor.into_raw_fd();
            let attach = || driver::glBufferStorageMemEXT(SPARE.0, size as isize, memory, offset);
            // A buffer whose store is refused may be left immutable, and then could not even take a copy.
            let scrap = names::generate();
            let tried = context.checked(|| bound(SPARE, scrap, attach));
            names::delete(scrap);
            tried.and_then(|()| context.checked(|| bound(SPARE, name, attach)))
        });
        let memory = Some(memory).filter(|_| attached.is_err() || queries::buffers_keep_their_memory());
        let store = Self { name, size, memory, staging: Mutex::default() };
        attached.inspect_err(|_| store.delete()).map(|()| store)
    }

    /// Deletes all but the buffer itself. A context of its share group must be current.
    pub fn delete(&self) {
        names::delete(std::mem::take(&mut *self.staging.lock()).name);
        self.memory.iter().for_each(|memory| driver::glDeleteMemoryObjectsEXT(1, memory));
    }

    /// Goes after a wait of the thread's, of which the driver knows nothing.
    pub fn see_writes_of_others(&self) {
        driver::glMemoryBarrier(ALL_BARRIERS);
    }

    /// `data` has that many bytes.
    pub fn write(&self, context: &Context, (offset, size): Span, data: Pointer) -> Result {
        let staging = self.staging(context)?;
        staging.call(context, |target| driver::glBufferSubData(target, offset, size, data))?;
        copy(context, (staging.name, offset), (self.name, offset), size)
    }

    /// `read` reads the span from the buffer at a target.
    pub fn read(&self, context: &Context, (offset, size): Span, read: impl FnOnce(Enum)) -> Result {
        let staging = self.staging(context)?;
        copy(context, (self.name, offset), (staging.name, offset), size)?;
        staging.call(context, read)
    }

    pub fn map_whole(&self, context: &Context, access: u32) -> Result<Pointer> {
        self.map(context, (0, self.size as isize), access)
    }

    pub fn map(&self, context: &Context, (offset, size): Span, access: u32) -> Result<Pointer> {
        let mut staging = self.staging(context)?;
        if access & MAP_INVALIDATE == 0 {
            copy(context, (self.name, offset), (staging.name, offset), size)?;
        }
        // The copies to and from the staging buffer must be waited for.
        let map = |target| driver::glMapBufferRange(target, offset, size, access & !MAP_UNSYNCHRONIZED);
        let start = staging.call(context, map)?;
        let is_written = access & (MAP_WRITE | MAP_FLUSH_EXPLICIT) == MAP_WRITE;
        staging.mapping = Some(Mapping { offset, written: Vec::from_iter(is_written.then_some((offset, size))) });
        Ok(start)
    }

    /// The span is within the mapping.
    pub fn flush(&self, context: &Context, (offset, size): Span) -> Result {
        let mut staging = self.staging(context)?;
        staging.call(context, |target| driver::glFlushMappedBufferRange(target, offset, size))?;
        staging.mapping.iter_mut().for_each(|mapping| mapping.written.push((mapping.offset + offset, size)));
        Ok(())
    }

    pub fn unmap(&self, context: &Context) -> Result<u8> {
        let mut staging = self.staging(context)?;
        let is_intact = staging.call(context, driver::glUnmapBuffer)?;
        for (offset, size) in staging.mapping.take().into_iter().flat_map(|mapping| mapping.written) {
            copy(context, (staging.name, offset), (self.name, offset), size)?;
        }
        Ok(is_intact)
    }

    /// Asks the buffer that has the state of a mapping.
    pub fn query(&self, context: &Context, ask: impl FnOnce(Enum)) -> Result {
        let staging = self.staging.lock();
        let name = if staging.mapping.is_some() { staging.name } else { self.name };
        context.checked(|| bound(SPARE, name, || ask(SPARE.0)))
    }

    fn staging(&self, context: &Context) -> Result<MutexGuard<'_, Staging>> {
        let mut staging = self.staging.lock();
        if staging.name == 0 {
            let new = Staging { name: names::generate(), mapping: None };
            let allocate = |target| driver::glBufferData(target, self.size as isize, Pointer::NULL, STREAM_COPY);
            new.call(context, allocate).inspect_err(|_| names::delete(new.name))?;
            *staging = new;
        }
        Ok(staging)
    }
}

impl Staging {
    fn call<T>(&self, context: &Context, call: impl FnOnce(Enum) -> T) -> Result<T> {
        context.checked(|| bound(SPARE, self.name, || call(SPARE.0)))
    }
}
