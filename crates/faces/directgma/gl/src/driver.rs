//! The system's own functions, each found when first called.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use gpufs_directgma::Pointer;

pub type Enum = u32;

pub const NO_ERROR: Enum = 0;
pub const INVALID_ENUM: Enum = 0x0500;
pub const INVALID_VALUE: Enum = 0x0501;
pub const INVALID_OPERATION: Enum = 0x0502;
pub const OUT_OF_MEMORY: Enum = 0x0505;
pub const HANDLE_OPAQUE_FD: Enum = 0x9586;

/// The libraries through which programs reach the system's GL.
const LIBRARIES: [&CStr; 5] = [c"libGL.so.1", c"libOpenGL.so.0", c"libGLESv2.so.2", c"libEGL.so.1", c"libGLX.so.0"];

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// The C library's, which ours hides. This allocates nothing, since allocators call `dlsym` as they start.
pub fn real_dlsym() -> Dlsym {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    const VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    if KNOWN.load(Relaxed) == 0 {
        // SAFETY: both are C strings.
        KNOWN.store(unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), VERSION.as_ptr()) } as usize, Relaxed);
    }
    // SAFETY: it is `dlsym`, or null.
    unsafe { std::mem::transmute::<usize, Option<Dlsym>>(KNOWN.load(Relaxed)) }.expect("glibc has dlsym")
}

/// What the libraries of GL that are loaded have under this name.
pub fn in_libraries(name: &CStr) -> impl Iterator<Item = usize> {
    LIBRARIES.iter().filter_map(|library| {
        // SAFETY: both are C strings, and the handle is open while it is used.
        unsafe {
            let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
            let found = real_dlsym()(handle, name.as_ptr());
            libc::dlclose(handle);
            Some(found).filter(|&found| found != 0)
        }
    })
}

/// What the program would have got under this name, but for this library. If it is 0, `dlerror` says so.
pub fn exported(name: &CStr) -> usize {
    let fallback = in_libraries(name).next();
    // SAFETY: it is a C string.
    Some(unsafe { real_dlsym()(libc::RTLD_NEXT, name.as_ptr()) }).filter(|&found| found != 0).or(fallback).unwrap_or(0)
}

/// `name` ends in a null.
#[cold]
pub fn find(name: &str) -> usize {
    let name = CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
    let mut found = exported(name);
    // SAFETY: the name lasts for the calls.
    let text = unsafe { Pointer::to(name.as_ptr()) };
    if found == 0 && name.to_bytes().starts_with(b"gl") && !name.to_bytes().starts_with(b"glXGet") {
        found = Some(glXGetProcAddressARB(text)).filter(|&found| found != 0).unwrap_or_else(|| eglGetProcAddress(text));
    }
    if found != 0 {
        gpufs_directgma::keep_loaded(found);
    }
    // SAFETY: it takes nothing. A vain search must not leave the program an error to find.
    unsafe { libc::dlerror() };
    found
}

/// A function that the system lacks does nothing, and returns zero.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case)]
        #[inline]
        pub fn $name($($argument: $type),*) $(-> $result)? {
            use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
            static KNOWN: AtomicUsize = AtomicUsize::new(0);
            if KNOWN.load(Relaxed) == 0 {
                KNOWN.fetch_max($crate::driver::find(concat!(stringify!($name), "\0")), Relaxed);
            }
            type Function = extern "C" fn($($type),*) $(-> $result)?;
            // SAFETY: the function of that name has this type, and a `Pointer` is valid for the call that it goes to.
            let function = unsafe { std::mem::transmute::<usize, Option<Function>>(KNOWN.load(Relaxed)) };
            function.map(|function| function($($argument),*)).unwrap_or_default()
        }
    )*};
}
pub(crate) use functions;

functions! {
    eglDestroyContext(display: Pointer, context: Pointer) -> u32;
    eglGetCurrentContext() -> Pointer;
    eglGetProcAddress(name: Pointer) -> usize;
    eglTerminate(display: Pointer) -> u32;
    glXDestroyContext(display: Pointer, context: Pointer);
    glXGetCurrentContext() -> Pointer;
    glXGetProcAddressARB(name: Pointer) -> usize;

    glBindBuffer(target: Enum, name: u32);
    glBufferData(target: Enum, size: isize, data: Pointer, usage: Enum);
    glBufferStorage(target: Enum, size: isize, data: Pointer, flags: u32);
    glBufferSubData(target: Enum, offset: isize, size: isize, data: Pointer);
    glBufferStorageMemEXT(target: Enum, size: isize, memory: u32, offset: u64);
    glClientWaitSync(fence: Pointer, flags: u32, nanoseconds: u64) -> Enum;
    glCopyBufferSubData(from: Enum, to: Enum, from_offset: isize, offset: isize, size: isize);
    glCreateMemoryObjectsEXT(count: i32, names: &mut u32);
    glCreateSemaphoresNV(count: i32, names: &mut u32);
    glDeleteBuffers(count: i32, names: Pointer);
    glDeleteMemoryObjectsEXT(count: i32, names: &u32);
    glDeleteSemaphoresEXT(count: i32, names: &u32);
    glDeleteSync(fence: Pointer);
    glFenceSync(condition: Enum, flags: u32) -> Pointer;
    glFinish();
    glFlush();
    glFlushMappedBufferRange(target: Enum, offset: isize, size: isize);
    glGenBuffers(count: i32, names: &mut u32);
    glGetBufferParameteriv(target: Enum, name: Enum, value: Pointer);
    glGetError() -> Enum;
    glGetInteger64v(name: Enum, values: Pointer);
    glGetIntegerv(name: Enum, values: Pointer);
    glGetString(name: Enum) -> Pointer;
    glGetStringi(name: Enum, index: u32) -> Pointer;
    glGetUnsignedBytei_vEXT(name: Enum, index: u32, value: &mut [u8; 16]);
    glImportMemoryFdEXT(memory: u32, size: u64, kind: Enum, descriptor: i32);
    glImportSemaphoreFdEXT(semaphore: u32, kind: Enum, descriptor: i32);
    glMapBufferRange(target: Enum, offset: isize, size: isize, access: u32) -> Pointer;
    glMemoryBarrier(barriers: u32);
    glNamedBufferData(name: u32, size: isize, data: Pointer, usage: Enum);
    glNamedBufferStorage(name: u32, size: isize, data: Pointer, flags: u32);
    glNamedBufferSubData(name: u32, offset: isize, size: isize, data: Pointer);
    glSemaphoreParameterivNV(semaphore: u32, name: Enum, value: &Enum);
    glSemaphoreParameterui64vEXT(semaphore: u32, name: Enum, value: &u64);
    glSignalSemaphoreEXT(semaphore: u32, count: u32, buffers: &u32, textures: u32, names: Pointer, layouts: Pointer);
    glUnmapBuffer(target: Enum) -> u8;
    glWaitSemaphoreEXT(semaphore: u32, count: u32, buffers: &u32, textures: u32, names: Pointer, layouts: Pointer);
}

pub fn integer(name: Enum) -> u32 {
    let mut value = 0;
    // SAFETY: the names that this library asks for have one value each.
    glGetIntegerv(name, unsafe { Pointer::to(&raw mut value) });
    value
}
