//! A store in the GPU's memory, by `GL_EXT_memory_object_fd`.
//!
//! GL lets only the GPU reach such a store. So what the program writes, reads or maps goes by way of a staging buffer.
//! That has the same size, so the driver itself checks each call's arguments.

use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, IntoRawFd};

use gpufs_directgma::{Driver, Export, Gpu};
use parking_lot::{Mutex, MutexGuard};

use crate::context::{Context, Failure, Result, failure};
use crate::driver::{self, Enum, HANDLE_OPAQUE_FD, INVALID_OPERATION, Pointer};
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

/// A memory object, of which the driver has shown that it can make a store. It lasts for one call.
pub struct Memory {
    name: u32,
    offset: u64,
    size: usize,
}

/// The server's device on the context's GPU.
pub fn gpu(context: &Context) -> Option<Gpu> {
    Gpu::find(|| queries::gpu_uuid(context, c"GL_EXT_memory_object_fd"))
}

impl Driver for Context {
    type Memory = Memory;
    type Error = Failure;

    fn import(&self, export: Export, size: usize) -> Result<Memory> {
        let Export { descriptor, allocation_size, offset, .. } = export;
        let mut memory = Memory { name: 0, offset, size };
        driver::glCreateMemoryObjectsEXT(1, &mut memory.name);
        let number = descriptor.as_raw_fd();
        self.checked(|| driver::glImportMemoryFdEXT(memory.name, allocation_size, HANDLE_OPAQUE_FD, number))?;
        // The driver has taken it over.
        let _ = descriptor.into_raw_fd();
        // A buffer whose store is refused may be left immutable, and then could not even take a copy.
        let scrap = names::generate();
        let tried = memory.attach(self, scrap);
        names::delete(scrap);
        tried.map(|()| memory)
    }

    fn word_copy(&self, export: Export, size: usize) -> Result<impl Fn()> {
        let memory = self.import(export, size)?;
        Ok(move || {
            let name = names::generate();
            driver::glMemoryBarrier(ALL_BARRIERS);
            let _ = memory.attach(self, name).and_then(|()| copy(self, (name, 0), (name, 4), 4));
            driver::glFinish();
            names::delete(name);
        })
    }
}

impl Memory {
    fn attach(&self, context: &Context, buffer: u32) -> Result {
        let attach = || driver::glBufferStorageMemEXT(SPARE.0, self.size as isize, self.name, self.offset);
        context.checked(|| bound(SPARE, buffer, attach))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        driver::glDeleteMemoryObjectsEXT(1, &self.name);
    }
}

/// Each end is a buffer and an offset.
fn copy(context: &Context, from: (u32, isize), to: (u32, isize), size: isize) -> Result {
    let copy = || driver::glCopyBufferSubData(COPY_READ.0, COPY_WRITE.0, from.1, to.1, size);
    context.checked(|| bound(COPY_READ, from.0, || bound(COPY_WRITE, to.0, copy)))
}

impl Imported {
    /// Makes the memory the store of the buffer with that name.
    pub fn new(context: &Context, name: u32, memory: Memory) -> Result<Self> {
        memory.attach(context, name)?;
        let Memory { name: object, size, .. } = *ManuallyDrop::new(memory);
        let memory = queries::buffers_keep_their_memory().then_some(object);
        Ok(Self { name, size, memory, staging: Mutex::default() })
    }

    /// Goes before a marker, which could not speak for the bytes of a mapping: those are the staging buffer's.
    pub fn check_unmapped(&self) -> Result {
        match self.staging.lock().mapping {
            Some(_) => Err(failure(INVALID_OPERATION, format_args!("buffer {} is mapped", self.name))),
            None => Ok(()),
        }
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
