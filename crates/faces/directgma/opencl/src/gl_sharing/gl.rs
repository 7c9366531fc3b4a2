//! The program's GL. Its functions are found as the program finds them, so they pass through `libgpufs_gl.so` too.

use std::sync::OnceLock;

use libloading::Library;

use crate::abi::*;

pub type Enum = u32;
/// A target, and the name of its binding.
pub type Target = (Enum, Enum);

const VERSION: Enum = 0x1f02;

/// One of EGL or GLX.
#[derive(Clone, Copy)]
pub struct GlContext {
    pub handle: usize,
    pub is_egl: bool,
}

macro_rules! functions {
    ($($name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Gl {
            current_context: extern "C" fn() -> usize,
            $(pub $name: extern "C" fn($($type),*) $(-> $result)?,)*
        }

        /// The names are those of a window system's library, and of two of its functions.
        fn load([library, current_context, find]: [&str; 3]) -> Option<Gl> {
            // SAFETY: the library is never closed, and its functions have the types that they are given here.
            unsafe {
                let library = Box::leak(Box::new(Library::new(library).ok()?));
                let find = *library.get::<extern "C" fn(*const u8) -> usize>(find).ok()?;
                Some(Gl {
                    current_context: *library.get(current_context).ok()?,
                    $($name: std::mem::transmute::<usize, Option<extern "C" fn($($type),*) $(-> $result)?>>(
                        find(concat!(stringify!($name), "\0").as_ptr()),
                    )?,)*
                })
            }
        }
    };
}

functions! {
    glBindBuffer(Enum, u32);
    glBindTexture(Enum, u32);
    glBufferData(Enum, usize, Pointer, Enum);
    glCopyBufferSubData(Enum, Enum, usize, usize, usize);
    glDeleteBuffers(i32, &u32);
    glFinish();
    glGenBuffers(i32, &mut u32);
    glGetBufferParameteri64v(Enum, Enum, &mut i64);
    glGetBufferSubData(Enum, usize, usize, Pointer);
    glGetIntegerv(Enum, &mut u32);
    glGetString(Enum) -> Pointer;
    glGetTexImage(Enum, i32, Enum, Enum, Pointer);
    glGetTexLevelParameteriv(Enum, i32, Enum, &mut u32);
    glIsBuffer(u32) -> u8;
    glIsTexture(u32) -> u8;
    glPixelStorei(Enum, u32);
    glTexSubImage1D(Enum, i32, i32, u32, Enum, Enum, Pointer);
    glTexSubImage2D(Enum, i32, i32, i32, u32, u32, Enum, Enum, Pointer);
    glTexSubImage3D(Enum, i32, i32, i32, i32, u32, u32, u32, Enum, Enum, Pointer);
}

impl GlContext {
    /// GL, if this thread can make the copies. `function` is the one that needs them.
    pub fn functions(self, function: &str) -> Result<&'static Gl> {
        static LOADED: [OnceLock<Option<Gl>>; 2] = [const { OnceLock::new() }; 2];
        const SYSTEMS: [[&str; 3]; 2] = [
            ["libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"],
            ["libEGL.so.1", "eglGetCurrentContext", "eglGetProcAddress"],
        ];
        let system = usize::from(self.is_egl);
        let gl = LOADED[system].get_or_init(|| load(SYSTEMS[system])).as_ref();
        let refuse = |need| refusal(function, CL_INVALID_OPERATION, format_args!("sharing by copies needs {need}"));
        let gl = gl.filter(|gl| (gl.current_context)() == self.handle);
        let gl = gl.ok_or_else(|| refuse("the GL context to be current on this thread"))?;
        // SAFETY: GL's strings last as long as their context.
        match unsafe { (gl.glGetString)(VERSION).bytes() }.unwrap_or_default() {
            [b'3', b'.', b'2'..=b'9', ..] | [b'4'..=b'9', ..] => Ok(gl),
            _ => Err(refuse("OpenGL 3.2, and not GLES")),
        }
    }
}

impl Gl {
    pub fn integer(&self, name: Enum) -> u32 {
        let mut value = 0;
        (self.glGetIntegerv)(name, &mut value);
        value
    }

    /// Has `set` bind an object or set a parameter for some calls, and then puts back what the program had there.
    pub fn with<T>(
        &self,
        set: extern "C" fn(Enum, u32),
        (target, query): Target,
        value: u32,
        calls: impl FnOnce() -> T,
    ) -> T {
        let before = self.integer(query);
        set(target, value);
        let returned = calls();
        set(target, before);
        returned
    }
}
