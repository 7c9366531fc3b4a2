//! Handing out our functions to programs that look them up: by `GetProcAddress`, or by `dlsym` in a library of GL.

use std::ffi::{CStr, c_char, c_void};

use crate::driver::{self, Pointer, in_libraries, real_dlsym};
use crate::{extension, mapping, queries, targets, window_system};

macro_rules! by_name {
    ($name:expr; $($module:tt: $($function:ident)*;)*) => {
        $($(if $name == stringify!($function).as_bytes() {
            return Some($module::$function as *const () as usize);
        })*)*
    };
}

/// Our stand-in for a function that the system has too.
fn replacement(name: &[u8]) -> Option<usize> {
    if !name.starts_with(b"gl") && !name.starts_with(b"egl") {
        return None;
    }
    by_name! { name;
        self: eglGetProcAddress glXGetProcAddress glXGetProcAddressARB;
        window_system: eglCreateContext eglDestroyContext eglTerminate glXCreateContext glXCreateContextAttribsARB
            glXCreateContextWithConfigSGIX glXCreateNewContext glXDestroyContext;
        extension: glFinish;
        queries: glGetError glGetInteger64v glGetIntegerv glGetString glGetStringi;
        targets: glBindBuffer glBindBufferARB glBufferData glBufferDataARB glBufferStorage glBufferSubData
            glBufferSubDataARB glCopyBufferSubData glDeleteBuffers glDeleteBuffersARB glNamedBufferData
            glNamedBufferStorage glNamedBufferSubData;
        mapping: glFlushMappedBufferRange glFlushMappedNamedBufferRange glGetBufferParameteri64v glGetBufferParameteriv
            glGetBufferPointerv glGetBufferSubData glGetBufferSubDataARB glGetNamedBufferParameteri64v
            glGetNamedBufferParameteriv glGetNamedBufferPointerv glGetNamedBufferSubData glMapBuffer glMapBufferARB
            glMapBufferRange glMapNamedBuffer glMapNamedBufferRange glUnmapBuffer glUnmapBufferARB glUnmapNamedBuffer;
    }
    None
}

/// AMD's documentation also names them without their suffix.
fn addition(name: &[u8]) -> Option<usize> {
    let function = match name.strip_suffix(b"AMD").unwrap_or(name) {
        b"glMakeBuffersResident" => extension::glMakeBuffersResidentAMD as *const (),
        b"glBufferBusAddress" => extension::glBufferBusAddressAMD as *const (),
        b"glWaitMarker" => extension::glWaitMarkerAMD as *const (),
        b"glWriteMarker" => extension::glWriteMarkerAMD as *const (),
        _ => return None,
    };
    Some(function as usize)
}

fn address(name: Pointer, systems: fn(Pointer) -> usize) -> usize {
    // SAFETY: the caller promises a C string.
    let text = unsafe { name.bytes() }.unwrap_or_default();
    addition(text).unwrap_or_else(|| match systems(name) {
        0 => 0,
        function => replacement(text).unwrap_or(function),
    })
}

#[unsafe(no_mangle)]
extern "C" fn eglGetProcAddress(name: Pointer) -> usize {
    address(name, driver::eglGetProcAddress)
}

#[unsafe(no_mangle)]
extern "C" fn glXGetProcAddress(name: Pointer) -> usize {
    address(name, driver::glXGetProcAddressARB)
}

#[unsafe(no_mangle)]
extern "C" fn glXGetProcAddressARB(name: Pointer) -> usize {
    address(name, driver::glXGetProcAddressARB)
}

/// `RTLD_NEXT` and `RTLD_DEFAULT` depend on who calls, so the real function must be jumped to, with no frame of ours.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rax", "call {route}", "pop rsi", "pop rsi", "pop rdi", "jmp rax",
        route = sym route,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {route}", "mov x16, x0",
        "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32", "br x16",
        route = sym route,
    );
}

/// The function that is to serve a call of `dlsym`.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char) -> driver::Dlsym {
    // SAFETY: the caller promises a C string.
    let name = unsafe { Pointer::to(name).bytes() }.unwrap_or_default();
    // Whoever calls, `RTLD_DEFAULT` finds our names no later than in this library.
    if handle != libc::RTLD_NEXT && replacement(name).or(addition(name)).is_some() { dlsym_of_gl } else { real_dlsym() }
}

/// A library such as ANGLE or OSMesa has functions of the same names, which are left alone.
unsafe extern "C" fn dlsym_of_gl(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the caller promises a C string.
    let name = unsafe { CStr::from_ptr(name) };
    // SAFETY: the caller promises an open handle.
    let symbol = |name: &CStr| unsafe { real_dlsym()(handle, name.as_ptr()) };
    let is_systems = |name| in_libraries(name).any(|function| function == symbol(name));
    let own = match replacement(name.to_bytes()) {
        // A program may ask whether it has EGL or GLX, and our stand-ins must not make it think so.
        Some(own) if symbol(name) == own && driver::exported(name) == 0 => return 0,
        Some(own) => Some(own).filter(|_| is_systems(name)),
        None => addition(name.to_bytes()).filter(|_| is_systems(c"glGetError")),
    };
    // The last call decides what `dlerror` says.
    own.inspect(|_| _ = symbol(c"malloc")).unwrap_or_else(|| symbol(name))
}
