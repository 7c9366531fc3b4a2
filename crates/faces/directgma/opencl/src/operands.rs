//! Which copies a command reaches: directly, through an image, or as a kernel's arguments.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::abi::*;
use crate::buffer::{self, Buffer};
use crate::copy::{self, Access, Effect};
use crate::driver::{self, hooks};

/// Those whose store is a copy.
static IMAGES: Mutex<BTreeMap<Handle, Weak<Buffer>>> = Mutex::new(BTreeMap::new());
/// Each kernel's arguments that are copies, by index.
static KERNELS: Mutex<BTreeMap<Handle, BTreeMap<u32, Weak<Buffer>>>> = Mutex::new(BTreeMap::new());

/// The buffer with a copy that this is, or that is this image's store.
pub fn store_of(mem: Handle) -> Option<Arc<Buffer>> {
    if !copy::IS_USED.load(Relaxed) {
        return None;
    }
    buffer::find(mem).filter(|buffer| buffer.copy.is_some()).or_else(|| IMAGES.lock().get(&mem)?.upgrade())
}

pub fn part(mem: Handle, effect: Effect, offset: usize, size: usize) -> Option<Access> {
    Access::new(store_of(mem)?, effect, offset..offset.saturating_add(size))
}

pub fn whole(mem: Handle, effect: Effect) -> Option<Access> {
    part(mem, effect, 0, usize::MAX)
}

pub fn arguments(kernel: Handle) -> Vec<Option<Access>> {
    if !copy::IS_USED.load(Relaxed) {
        return Vec::new();
    }
    let access = |buffer: Arc<Buffer>| {
        let effect = if buffer.flags & CL_MEM_READ_ONLY != 0 { Effect::Reads } else { Effect::Updates };
        Access::new(buffer, effect, 0..usize::MAX)
    };
    KERNELS.lock().get(&kernel).into_iter().flat_map(BTreeMap::values).map(|it| access(it.upgrade()?)).collect()
}

/// `make` calls the driver, with a description and a place for its code.
fn create_image(
    description: Option<&cl_image_desc>,
    make: impl FnOnce(Option<&cl_image_desc>, Out<Code>) -> Handle,
) -> Result<Handle> {
    extern "C" fn forget(image: Handle, _: Pointer) {
        IMAGES.lock().remove(&image);
    }
    let given = description.map_or(Handle::NULL, |description| Handle(description.buffer.addr()));
    let store = buffer::find(given).map_or(Ok(given), |buffer| buffer.store_for_image())?;
    let description =
        description.map(|rest| cl_image_desc { buffer: std::ptr::without_provenance_mut(store.0), ..*rest });
    let (code, image) = stored(|code| make(description.as_ref(), code));
    check(code)?;
    if let Some(buffer) = store_of(store) {
        IMAGES.lock().insert(image, Arc::downgrade(&buffer));
        driver::clSetMemObjectDestructorCallback(image, forget, Pointer::NULL);
    }
    Ok(image)
}

/// A new kernel may have the address of an old one.
fn fresh(kernel: Handle) -> Handle {
    KERNELS.lock().remove(&kernel);
    kernel
}

hooks! { install, below;
    fn clSetKernelArg(kernel: Handle, index: u32, size: usize, value: Pointer) -> Code {
        let code = below(kernel, index, size, value);
        if code == CL_SUCCESS && size == size_of::<Handle>() && copy::IS_USED.load(Relaxed) {
            // SAFETY: `size` goes with `value`.
            match unsafe { value.items(1) }.pop().and_then(store_of) {
                Some(buffer) => _ = KERNELS.lock().entry(kernel).or_default().insert(index, Arc::downgrade(&buffer)),
                None => _ = KERNELS.lock().get_mut(&kernel).map(|arguments| arguments.remove(&index)),
            }
        }
        code
    }

    fn clCreateKernel(program: Handle, name: Pointer, code: Out<Code>) -> Handle {
        fresh(below(program, name, code))
    }

    fn clCreateKernelsInProgram(program: Handle, room: u32, kernels: Pointer, count: Out<u32>) -> Code {
        code(|| {
            let (made, code) = stored(|made| below(program, room, kernels, made));
            check(code)?;
            store(count, made);
            // SAFETY: the driver has stored that many.
            unsafe { kernels.items(made as usize) }.into_iter().for_each(|kernel| _ = fresh(kernel));
            Ok(())
        })
    }

    fn clCloneKernel(source: Handle, code: Out<Code>) -> Handle {
        let (kernel, mut kernels) = (fresh(below(source, code)), KERNELS.lock());
        kernels.get(&source).cloned().map(|arguments| kernels.insert(kernel, arguments));
        kernel
    }

    fn clCreateImage(context: Handle, flags: u64, format: Pointer, description: Option<&cl_image_desc>,
        host: Pointer, code: Out<Code>) -> Handle
    {
        created(create_image(description, |description, code| below(context, flags, format, description, host, code)), code)
    }

    fn clCreateImageWithProperties(context: Handle, properties: Pointer, flags: u64, format: Pointer,
        description: Option<&cl_image_desc>, host: Pointer, code: Out<Code>) -> Handle
    {
        let make = |description: Option<&_>, code: Out<Code>| below(context, properties, flags, format, description, host, code);
        created(create_image(description, make), code)
    }
}
