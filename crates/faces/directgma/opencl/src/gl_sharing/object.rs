//! The buffers and images that stand for GL's objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::context::{gl_context, is_copying};
use super::gl::{Enum, Gl, GlContext};
use super::store::{Name, Outcome, Store, Texels};
use crate::abi::*;
use crate::command::idle;
use crate::driver::{self, Owned, Queue, entries, entry, hooks};
use crate::event::Record;
use crate::submit::Call;

struct Object {
    handle: Handle,
    context: Handle,
    gl_context: GlContext,
    store: Store,
    /// While OpenCL has it, what it held when it was acquired.
    acquired: Mutex<Option<Vec<u8>>>,
}

static OBJECTS: Mutex<BTreeMap<Handle, Arc<Object>>> = Mutex::new(BTreeMap::new());

entries! {
    clGetMemObjectInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code;
    clCreateImage(context: Handle, flags: u64, format: &[u32; 2], description: &cl_image_desc, host: Pointer,
        code: Out<Code>) -> Handle;
}

fn find(handle: Handle) -> Option<Arc<Object>> {
    OBJECTS.lock().get(&handle).cloned()
}

extern "C" fn forget(handle: Handle, _: Pointer) {
    OBJECTS.lock().remove(&handle);
}

fn explained<T>(function: &str, outcome: Outcome<T>) -> Result<T> {
    outcome.map_err(|(code, cause)| refusal(function, code, cause))
}

fn description(texels: &Texels) -> cl_image_desc {
    let [image_width, image_height, image_depth] = texels.sides.map(|side| side as usize);
    let image_type = texels.kind.image_type;
    cl_image_desc {
        image_type,
        image_width,
        image_height,
        image_depth,
        image_array_size: if image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY { image_height } else { image_depth },
        // SAFETY: the rest are numbers and a pointer.
        ..unsafe { std::mem::zeroed() }
    }
}

fn create(function: &str, context: Handle, flags: u64, name: Name) -> Result<Handle> {
    if ![0, CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY, CL_MEM_READ_ONLY].contains(&flags) {
        return Err(CL_INVALID_VALUE);
    }
    let gl_context = gl_context(context)?;
    let store = explained(function, Store::of(gl_context.functions(function)?, name))?;
    let (code, handle) = stored(|code| match &store.texels {
        Some(texels) => clCreateImage(context, flags, &texels.format.image, &description(texels), Pointer::NULL, code),
        None => driver::clCreateBuffer(context, flags, store.size, Pointer::NULL, code),
    });
    check(code)?;
    driver::clSetMemObjectDestructorCallback(handle, forget, Pointer::NULL);
    OBJECTS.lock().insert(handle, Arc::new(Object { handle, context, gl_context, store, acquired: Mutex::default() }));
    Ok(handle)
}

impl Object {
    /// Writes all of OpenCL's object, or reads it, after `waits`. `host` has the store's size. It returns when that is over.
    fn transfer(&self, queue: Handle, waits: &[Handle], host: &mut [u8], writes: bool) -> Result {
        type Triple<'a> = &'a [usize; 3];
        // They pass through the layer's hooks, so they do not run behind a failed wait.
        macro_rules! either {
            ($write:ident, $read:ident: $($type:ty),*) => {
                if writes {
                    entry!($write(Handle, Handle, u32, $($type,)* Pointer, u32, Pointer, Out<Handle>) -> Code, in install::BELOW)
                } else {
                    entry!($read(Handle, Handle, u32, $($type,)* Pointer, u32, Pointer, Out<Handle>) -> Code, in install::BELOW)
                }
            };
        }
        // SAFETY: it has the object's size, and the call blocks.
        let (mem, size, host) = (self.handle, host.len(), unsafe { Pointer::to(host.as_mut_ptr()) });
        let (count, waits) = (waits.len() as u32, list_of(waits));
        let done = Owned::event(|event| match self.store.texels.map(|texels| texels.sides.map(|side| side as usize)) {
            Some(region) => {
                let enqueue = either!(clEnqueueWriteImage, clEnqueueReadImage: Triple, Triple, usize, usize);
                enqueue(queue, mem, CL_TRUE, &[0; 3], &region, 0, 0, host, count, waits, event)
            }
            None => {
                let enqueue = either!(clEnqueueWriteBuffer, clEnqueueReadBuffer: usize, usize);
                enqueue(queue, mem, CL_TRUE, 0, size, host, count, waits, event)
            }
        });
        done?.wait()
    }

    fn acquire(&self, function: &str, gl: &Gl, queue: Handle, waits: &[Handle]) -> Result {
        let mut acquired = self.acquired.lock();
        if acquired.is_none() {
            let mut bytes = explained(function, self.store.read(gl, 0..self.store.size))?;
            self.transfer(queue, waits, &mut bytes, true)?;
            *acquired = Some(bytes);
        }
        Ok(())
    }

    fn release(&self, function: &str, gl: &Gl, queue: Handle, waits: &[Handle]) -> Result {
        let Some(before) = self.acquired.lock().take() else { return Ok(()) };
        let mut now = vec![0; before.len()];
        self.transfer(queue, waits, &mut now, false)?;
        if before == now {
            return Ok(());
        }
        let sameness = || before.iter().zip(&now).map(|(before, now)| before == now);
        let [head, tail] =
            [sameness().take_while(|&same| same).count(), sameness().rev().take_while(|&same| same).count()];
        let changed = head..now.len() - tail;
        // A peer may have written a buffer meanwhile, between the bytes that OpenCL has changed.
        if self.store.texels.is_none() {
            let latest = explained(function, self.store.read(gl, changed.clone()))?;
            let others = before[changed.clone()].iter().zip(&latest);
            for (now, (before, latest)) in now[changed.clone()].iter_mut().zip(others) {
                *now = if now == before { *latest } else { *now };
            }
        }
        explained(function, self.store.write(gl, &now, changed))
    }
}

type Enqueue = extern "C" fn(Handle, u32, Pointer, u32, Pointer, Out<Handle>) -> Code;

/// Acquires or releases, as `command` says. The objects that are not the layer's go to `below`.
///
/// # Safety
/// Each count goes with its list.
unsafe fn exchange(command: u32, call: Call, mem_count: u32, mems: Pointer, below: Enqueue) -> Result {
    let Call { queue, count, waits: list, event, .. } = call;
    // SAFETY: as promised.
    let (given, waits) = unsafe { (mems.items::<Handle>(mem_count as usize), wait_list(count, list)?) };
    let own = Vec::from_iter(given.iter().filter_map(|&mem| find(mem)));
    let others = Vec::from_iter(given.iter().copied().filter(|&mem| find(mem).is_none()));
    let about = Queue::of(queue)?;
    let is_copying = is_copying(about.context);
    if own.is_empty() && !is_copying {
        return check(below(queue, mem_count, mems, count, list, event));
    }
    if (mem_count == 0) != mems.is_null() {
        return Err(CL_INVALID_VALUE);
    }
    if is_copying && !others.is_empty() {
        return Err(if others.contains(&Handle::NULL) { CL_INVALID_MEM_OBJECT } else { CL_INVALID_GL_OBJECT });
    }
    if own.iter().any(|object| object.context != about.context) {
        return Err(CL_INVALID_CONTEXT);
    }
    for object in own {
        if command == CL_COMMAND_ACQUIRE_GL_OBJECTS {
            let function = "clEnqueueAcquireGLObjects";
            object.acquire(function, object.gl_context.functions(function)?, queue, &waits)?;
        } else {
            let function = "clEnqueueReleaseGLObjects";
            object.release(function, object.gl_context.functions(function)?, queue, &waits)?;
        }
    }
    if !others.is_empty() {
        return check(below(queue, others.len() as u32, list_of(&others), count, list, event));
    }
    Record::new(command, None).publish(idle(&about, &waits)?, event);
    Ok(())
}

/// The three functions that make an image of a texture, and the two that pass objects between GL and OpenCL.
macro_rules! alike {
    (textures: $($texture:ident)*; commands: $($enqueue:ident $command:ident)*;) => {
        hooks! { install_alike, below;
            $(fn $texture(context: Handle, flags: u64, target: Enum, level: i32, name: u32, code: Out<Code>) -> Handle {
                if !is_copying(context) {
                    return below(context, flags, target, level, name, code);
                }
                created(create(stringify!($texture), context, flags, Name::Texture { name, target, level }), code)
            })*

            $(fn $enqueue(queue: Handle, mem_count: u32, mems: Pointer, count: u32, waits: Pointer,
                event: Out<Handle>) -> Code
            {
                let call = Call { queue, blocking: CL_FALSE, count, waits, event };
                // SAFETY: each count goes with its list.
                code(|| unsafe { exchange($command, call, mem_count, mems, below) })
            })*
        }
    };
}

alike! {
    textures: clCreateFromGLTexture clCreateFromGLTexture2D clCreateFromGLTexture3D;
    commands: clEnqueueAcquireGLObjects CL_COMMAND_ACQUIRE_GL_OBJECTS
        clEnqueueReleaseGLObjects CL_COMMAND_RELEASE_GL_OBJECTS;
}

pub fn function(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"clCreateFromGLBuffer" => clCreateFromGLBuffer as *const (),
        b"clCreateFromGLTexture" => clCreateFromGLTexture as *const (),
        b"clCreateFromGLTexture2D" => clCreateFromGLTexture2D as *const (),
        b"clCreateFromGLTexture3D" => clCreateFromGLTexture3D as *const (),
        b"clCreateFromGLRenderbuffer" => clCreateFromGLRenderbuffer as *const (),
        b"clGetGLObjectInfo" => clGetGLObjectInfo as *const (),
        b"clGetGLTextureInfo" => clGetGLTextureInfo as *const (),
        b"clEnqueueAcquireGLObjects" => clEnqueueAcquireGLObjects as *const (),
        b"clEnqueueReleaseGLObjects" => clEnqueueReleaseGLObjects as *const (),
        _ => return None,
    })
}

/// Whether it is of a context whose driver must not be asked about GL.
fn is_unknown_to_driver(mem: Handle) -> bool {
    ask(clGetMemObjectInfo, mem, CL_MEM_CONTEXT).is_ok_and(is_copying)
}

hooks! { install, below;
    // A driver may refuse a buffer whose store is not its own, such as one on the bus.
    fn clCreateFromGLBuffer(context: Handle, flags: u64, name: u32, code: Out<Code>) -> Handle {
        let copy = || create("clCreateFromGLBuffer", context, flags, Name::Buffer(name));
        let result = if is_copying(context) {
            copy()
        } else {
            let (drivers, mem) = stored(|code| below(context, flags, name, code));
            check(drivers).map(|()| mem).or_else(|_| copy().or(Err(drivers)))
        };
        created(result, code)
    }

    fn clCreateFromGLRenderbuffer(context: Handle, flags: u64, name: u32, code: Out<Code>) -> Handle {
        if !is_copying(context) {
            return below(context, flags, name, code);
        }
        let cause = "a renderbuffer cannot be shared by copies; draw to a texture";
        created(Err(refusal("clCreateFromGLRenderbuffer", CL_INVALID_OPERATION, cause)), code)
    }

    fn clGetGLObjectInfo(of: Handle, kind: Out<u32>, name: Out<u32>) -> Code {
        let Some(object) = find(of) else {
            return if is_unknown_to_driver(of) { CL_INVALID_GL_OBJECT } else { below(of, kind, name) };
        };
        let (Name::Buffer(known) | Name::Texture { name: known, .. }) = object.store.name;
        store(kind, object.store.texels.map_or(CL_GL_OBJECT_BUFFER, |texels| texels.kind.object_type));
        store(name, known);
        CL_SUCCESS
    }

    fn clGetGLTextureInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        let Some(object) = find(of) else {
            return if is_unknown_to_driver(of) { CL_INVALID_GL_OBJECT } else { below(of, name, room, value, size) };
        };
        // SAFETY: they are this query's.
        let answer = unsafe { Answer::new(room, value, size) };
        match (object.store.name, name) {
            (Name::Buffer(_), _) => CL_INVALID_GL_OBJECT,
            (Name::Texture { target, .. }, CL_GL_TEXTURE_TARGET) => answer.give(&[target]),
            (Name::Texture { level, .. }, CL_GL_MIPMAP_LEVEL) => answer.give(&[level]),
            _ => CL_INVALID_VALUE,
        }
    }
}
