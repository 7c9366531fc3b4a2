//! Contexts that share with GL. The driver is tried first, and otherwise gets a context that knows nothing of GL.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::EXTENSION;
use super::gl::GlContext;
use crate::abi::*;
use crate::driver::{self, hooks};
use crate::platform::{POSES_AS_AMD, has_word};

/// A context's properties: names and values, without the zero that ends them.
#[derive(Clone)]
struct Properties(Vec<[isize; 2]>);

/// The contexts whose sharing is the layer's, with the properties that the program gave.
static COPYING: Mutex<BTreeMap<Handle, Properties>> = Mutex::new(BTreeMap::new());

impl Properties {
    /// # Safety
    /// It is null, or a list that ends in a zero.
    unsafe fn read(list: Pointer) -> Self {
        // SAFETY: nothing is read past the first name that is zero.
        let word = |index| unsafe { list.raw::<isize>().add(index).read_unaligned() };
        let names = (0..).step_by(2).take_while(|&index| !list.is_null() && word(index) != 0);
        Self(names.map(|index| [word(index), word(index + 1)]).collect())
    }

    fn get(&self, name: isize) -> Option<usize> {
        self.0.iter().find(|[known, value]| *known == name && *value != 0).map(|&[_, value]| value as usize)
    }

    fn list(&self) -> Vec<isize> {
        [self.0.as_flattened(), &[0]].concat()
    }

    fn without_gl(&self) -> Self {
        let of_gl = [CL_GL_CONTEXT_KHR, CL_GLX_DISPLAY_KHR, CL_EGL_DISPLAY_KHR];
        Self(self.0.iter().filter(|[name, _]| !of_gl.contains(name)).copied().collect())
    }

    fn gl_context(&self) -> Option<GlContext> {
        Some(GlContext { handle: self.get(CL_GL_CONTEXT_KHR)?, is_egl: self.get(CL_EGL_DISPLAY_KHR).is_some() })
    }

    /// Those of the platform that it names, or of the default one.
    fn devices(&self) -> Result<Vec<Handle>> {
        let platform = Handle(self.get(CL_CONTEXT_PLATFORM).unwrap_or(0));
        list_all(|room, devices, count| driver::clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, devices, count))
    }
}

/// Whether the driver has the extension for any of them. Others end the process when they are asked to share.
fn driver_shares(devices: &[Handle]) -> bool {
    devices.iter().any(|&device| {
        let list =
            ask_all(|room, value, size| driver::clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, room, value, size));
        list.is_ok_and(|list| has_word(&list, EXTENSION))
    })
}

/// Whether its sharing is the layer's, and not the driver's.
pub fn is_copying(context: Handle) -> bool {
    COPYING.lock().contains_key(&context)
}

/// The context of GL that it shares with.
pub fn gl_context(context: Handle) -> Result<GlContext> {
    let list =
        ask_all::<isize>(|room, value, size| clGetContextInfo(context, CL_CONTEXT_PROPERTIES, room, value, size))?;
    Properties(list.as_chunks().0.into()).gl_context().ok_or(CL_INVALID_CONTEXT)
}

/// `make` calls the driver with a list of properties.
///
/// # Safety
/// `list` is null, or a list of properties.
unsafe fn create(
    list: Pointer,
    devices: impl FnOnce(&Properties) -> Vec<Handle>,
    make: impl Fn(Pointer, Out<Code>) -> Handle,
) -> Result<Handle> {
    let make = |list| {
        let (code, context) = stored(|code| make(list, code));
        // A new context may have the address of an old one.
        COPYING.lock().remove(&context);
        check(code).map(|()| context)
    };
    // SAFETY: as promised.
    let properties = unsafe { Properties::read(list) };
    if !*POSES_AS_AMD || properties.gl_context().is_none() {
        return make(list);
    }
    if driver_shares(&devices(&properties))
        && let Ok(context) = make(list)
    {
        return Ok(context);
    }
    let plain = properties.without_gl().list();
    // SAFETY: the driver reads it during the call.
    let context = make(if plain == [0] { Pointer::NULL } else { unsafe { Pointer::to(plain.as_ptr()) } })?;
    COPYING.lock().insert(context, properties);
    Ok(context)
}

pub fn function(name: &[u8]) -> Option<*const ()> {
    (name == b"clGetGLContextInfoKHR").then_some(clGetGLContextInfoKHR as *const ())
}

hooks! { install, below;
    fn clCreateContext(list: Pointer, count: u32, devices: Pointer, notify: Pointer, data: Pointer,
        code: Out<Code>) -> Handle
    {
        // SAFETY: `count` goes with `devices`, and the caller promises the properties.
        let result = unsafe {
            let make = |list, code: Out<Code>| below(list, count, devices, notify, data, code);
            create(list, |_| devices.items(count as usize), make)
        };
        created(result, code)
    }

    fn clCreateContextFromType(list: Pointer, kind: u64, notify: Pointer, data: Pointer, code: Out<Code>) -> Handle {
        let make = |list, code: Out<Code>| below(list, kind, notify, data, code);
        // SAFETY: the caller promises the properties.
        created(unsafe { create(list, |properties| properties.devices().unwrap_or_default(), make) }, code)
    }

    fn clGetContextInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        match (name == CL_CONTEXT_PROPERTIES).then(|| COPYING.lock().get(&of).cloned()).flatten() {
            // SAFETY: they are this query's.
            Some(properties) => unsafe { Answer::new(room, value, size) }.give(&properties.list()),
            None => below(of, name, room, value, size),
        }
    }

    fn clGetGLContextInfoKHR(list: Pointer, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        if !*POSES_AS_AMD {
            return below(list, name, room, value, size);
        }
        // SAFETY: the caller promises the properties, and the rest are this query's.
        let (properties, answer) = unsafe { (Properties::read(list), Answer::new(room, value, size)) };
        code(|| {
            properties.gl_context().ok_or(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR)?;
            let all = properties.devices()?;
            let ask = || ask_all::<Handle>(|room, value, size| below(list, name, room, value, size));
            let drivers = driver_shares(&all).then(ask).and_then(Result::ok).filter(|devices| !devices.is_empty());
            check(match (drivers, name) {
                (Some(devices), _) => answer.give(&devices),
                (None, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR) => answer.give(&all[..all.len().min(1)]),
                (None, CL_DEVICES_FOR_GL_CONTEXT_KHR) => answer.give(&all),
                _ => CL_INVALID_VALUE,
            })
        })
    }
}
