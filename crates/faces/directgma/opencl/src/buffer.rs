//! Bus-addressable and external buffers: the driver's own, each tied to a surface.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gpufs_directgma::{Baseline, ErrorKind, Gpu, PAGE, Store, Surface};
use parking_lot::{Mutex, RwLock};

use crate::abi::*;
use crate::copy::BufferCopy;
use crate::driver::{self, Owned, hooks};
use crate::import::Importer;
use crate::probe::uses_host_memory;

const BUS_ADDRESSABLE: u64 = 1 << 30;
const EXTERNAL_PHYSICAL: u64 = 1 << 31;
const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;

pub struct Buffer {
    pub handle: Handle,
    pub context: Handle,
    pub size: usize,
    pub surface: Arc<Surface>,
    /// If the driver has memory of its own for it, and not the surface's.
    pub copy: Option<BufferCopy>,
    /// If it is in the GPU's memory: the store of its images, which is a second buffer on the surface, with a copy.
    stand_in: Option<Mutex<Option<Owned>>>,
    pub flags: u64,
    /// The program's. The driver may keep the buffer for longer.
    references: AtomicU32,
}

static BUFFERS: RwLock<BTreeMap<Handle, Arc<Buffer>>> = RwLock::new(BTreeMap::new());

pub fn find(handle: Handle) -> Option<Arc<Buffer>> {
    BUFFERS.read().get(&handle).cloned()
}

fn refuse<T>(code: Code, cause: impl std::fmt::Display) -> Result<T> {
    Err(refusal("clCreateBuffer", code, cause))
}

/// With the driver's buffer, if it is in the GPU's memory.
fn own_surface(
    gpu: Option<(Importer, Gpu)>,
    flags: u64,
    size: usize,
    host: Pointer,
) -> Result<(Surface, Option<Owned>)> {
    if flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) != 0 {
        return refuse(CL_INVALID_VALUE, "a bus-addressable buffer cannot use or allocate a host pointer");
    }
    if host.is_null() == (flags & CL_MEM_COPY_HOST_PTR != 0) {
        return refuse(CL_INVALID_HOST_PTR, "host_ptr and CL_MEM_COPY_HOST_PTR go together");
    }
    let in_gpu = gpu.and_then(|(driver, gpu)| gpu.create(&driver, size)).map(|(surface, own)| (surface, Some(own)));
    let created = in_gpu.map_or_else(|| Surface::create(size).map(|surface| (surface, None)), Ok);
    let surface = created.and_then(|(surface, own)| {
        if !host.is_null() {
            // SAFETY: the caller promises `size` bytes to copy.
            surface.write(0, unsafe { std::slice::from_raw_parts(host.raw(), size) })?;
        }
        Ok((surface, own))
    });
    surface.or_else(|error| refuse(CL_OUT_OF_HOST_MEMORY, error))
}

fn imported_surface(flags: u64, size: usize, host: Pointer) -> Result<Surface> {
    let host_pointers = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;
    if flags & (host_pointers | CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | BUS_ADDRESSABLE) != 0 {
        let cause = "an external buffer is write-only, has no host pointer and is not bus-addressable";
        return refuse(CL_INVALID_VALUE, cause);
    }
    // SAFETY: the caller promises a `cl_bus_address_amd`.
    let [surface, marker] = match unsafe { host.items::<u64>(2) }[..] {
        [surface, marker] if [surface, marker].iter().all(|&at| at != 0 && at.is_multiple_of(PAGE as u64)) => {
            [surface, marker]
        }
        _ => return refuse(CL_INVALID_HOST_PTR, "host_ptr must lead to two bus addresses, which are pages and not 0"),
    };
    let unmapped = |error: gpufs_directgma::Error| match error.kind() {
        ErrorKind::Exhausted => refusal("clCreateBuffer", CL_OUT_OF_RESOURCES, error),
        _ => refusal("clCreateBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE, error),
    };
    let is_duplicate = |other: &Arc<Buffer>| {
        other.surface.is_imported() && other.surface.addresses()[0] == surface && other.references.load(Relaxed) > 0
    };
    let has_duplicate = BUFFERS.read().values().any(is_duplicate);
    if has_duplicate || Surface::is_imported_elsewhere(surface, marker).map_err(unmapped)? {
        return refuse(CL_OUT_OF_RESOURCES, format_args!("the surface at {surface:#x} is imported already"));
    }
    Surface::import(size, surface, marker).map_err(unmapped)
}

fn create(context: Handle, flags: u64, size: usize, host: Pointer) -> Result<Handle> {
    let devices =
        ask_all(|room, value, size| driver::clGetContextInfo(context, CL_CONTEXT_DEVICES, room, value, size))?;
    if size == 0 {
        return refuse(CL_INVALID_BUFFER_SIZE, "the size is 0");
    }
    if [KERNEL_ACCESS, HOST_ACCESS].iter().any(|choices| (flags & choices).count_ones() > 1) {
        return refuse(CL_INVALID_VALUE, "the access flags contradict each other");
    }
    // Only known flags go on: AMD's `(1 << 31)` is a negative `int`, which sets all the bits above it.
    let access = flags & (KERNEL_ACCESS | HOST_ACCESS);
    let gpu = Importer::of(context, &devices, access);
    let (surface, imported) = if flags & EXTERNAL_PHYSICAL == 0 {
        own_surface(gpu, flags, size, host)?
    } else {
        let surface = imported_surface(flags, size, host)?;
        let own = gpu.and_then(|(driver, gpu)| gpu.import(&driver, &surface, size));
        (surface, own)
    };
    let shared = surface.memory().filter(|_| {
        !gpufs_directgma::copies_are_forced() && devices.iter().all(|&device| uses_host_memory(context, device))
    });
    let (own, copy, store) = match (imported, shared) {
        (Some(own), _) => (own, None, Store::GpuMemory),
        (None, Some(memory)) => {
            // SAFETY: it lasts for `size` bytes, until the driver calls `forget`.
            let memory = unsafe { Pointer::to(memory.as_ptr()) };
            (Owned::buffer(context, access | CL_MEM_USE_HOST_PTR, size, memory)?, None, Store::HostMemory)
        }
        (None, None) => new_copy(context, flags, size, &surface).map(|(own, copy)| (own, Some(copy), Store::Copy))?,
    };
    surface.report(store);
    let stand_in = matches!(store, Store::GpuMemory).then(Mutex::default);
    let (surface, references) = (Arc::new(surface), AtomicU32::new(1));
    Buffer { handle: own.handle, context, size, surface, copy, stand_in, flags, references }.register()?;
    Ok(own.hand_over())
}

/// The layer itself reads and writes it, so the host's access stays open.
fn new_copy(context: Handle, flags: u64, size: usize, surface: &Surface) -> Result<(Owned, BufferCopy)> {
    let baseline = Baseline::of(surface, size).or_else(|error| refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, error))?;
    // SAFETY: the driver copies `size` bytes during the call.
    let host = unsafe { Pointer::to(baseline.bytes().as_ptr()) };
    let own = Owned::buffer(context, flags & KERNEL_ACCESS | CL_MEM_COPY_HOST_PTR, size, host)?;
    Ok((own, BufferCopy::new(baseline)))
}

impl Buffer {
    /// It is known until the driver frees it.
    fn register(self) -> Result {
        check(driver::clSetMemObjectDestructorCallback(self.handle, forget, Pointer::NULL))?;
        BUFFERS.write().insert(self.handle, Arc::new(self));
        Ok(())
    }

    /// What the driver is to make an image of. NVIDIA's makes one of imported memory, but refuses every command on that.
    pub fn store_for_image(&self) -> Result<Handle> {
        let Self { context, size, flags, stand_in: Some(ref stand_in), .. } = *self else { return Ok(self.handle) };
        let mut stand_in = stand_in.lock();
        if let Some(known) = &*stand_in {
            return Ok(known.handle);
        }
        let (own, copy) = new_copy(context, flags, size, &self.surface)?;
        let (handle, surface, references) = (own.handle, self.surface.clone(), AtomicU32::new(0));
        surface.report(Store::Copy);
        Self { handle, context, size, surface, copy: Some(copy), stand_in: None, flags, references }.register()?;
        Ok(stand_in.insert(own).handle)
    }

    /// Itself or its stand-in, whichever has a copy.
    pub fn with_copy(self: &Arc<Self>) -> Option<Arc<Self>> {
        match &self.stand_in {
            Some(stand_in) => find(stand_in.lock().as_ref()?.handle),
            None => self.copy.is_some().then(|| self.clone()),
        }
    }
}

extern "C" fn forget(handle: Handle, _: Pointer) {
    // The surface is deleted once the lock is free.
    let _buffer = BUFFERS.write().remove(&handle);
}

hooks! { install, below;
    fn clCreateBuffer(context: Handle, flags: u64, size: usize, host: Pointer, code: Out<Code>) -> Handle {
        if flags & (BUS_ADDRESSABLE | EXTERNAL_PHYSICAL) == 0 {
            return below(context, flags, size, host, code);
        }
        created(create(context, flags, size, host), code)
    }

    fn clCreateBufferWithProperties(context: Handle, properties: Pointer, flags: u64, size: usize, host: Pointer,
        code: Out<Code>) -> Handle
    {
        if flags & (BUS_ADDRESSABLE | EXTERNAL_PHYSICAL) == 0 {
            return below(context, properties, flags, size, host, code);
        }
        // SAFETY: a list has at least its end.
        match unsafe { properties.items::<u64>(1) }[..] {
            [] | [0] => clCreateBuffer(context, flags, size, host, code),
            _ => created(refuse(CL_INVALID_PROPERTY, "a buffer on the bus takes no properties"), code),
        }
    }

    fn clCreateSubBuffer(mem: Handle, flags: u64, kind: u32, region: Pointer, code: Out<Code>) -> Handle {
        match find(mem) {
            Some(_) => created(Err(refusal("clCreateSubBuffer", CL_INVALID_VALUE, "the buffer is on the bus")), code),
            None => below(mem, flags, kind, region, code),
        }
    }

    fn clGetMemObjectInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        // SAFETY: they are this query's.
        let answer = |size| unsafe { Answer::new(room, value, size) };
        match (find(of), name) {
            (Some(buffer), CL_MEM_FLAGS) => answer(size).give(&[buffer.flags]),
            (Some(_), CL_MEM_HOST_PTR | CL_MEM_ASSOCIATED_MEMOBJECT | CL_MEM_OFFSET) => answer(size).give(&[0usize]),
            (Some(_), CL_MEM_PROPERTIES) => answer(size).give::<u64>(&[]),
            _ => below(of, name, room, value, size),
        }
    }

    fn clRetainMemObject(mem: Handle) -> Code {
        find(mem).map(|buffer| buffer.references.fetch_add(1, Relaxed));
        below(mem)
    }

    fn clReleaseMemObject(mem: Handle) -> Code {
        let released = find(mem).filter(|buffer| buffer.references.fetch_sub(1, Relaxed) == 1);
        // Its images keep the stand-in for as long as they need it.
        drop(released.and_then(|buffer| buffer.stand_in.as_ref()?.lock().take()));
        below(mem)
    }
}
