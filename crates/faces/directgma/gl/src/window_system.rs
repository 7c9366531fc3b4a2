//! Following which contexts exist, and which share their buffers.

use std::ffi::c_int;

use crate::context::{self, System};
use crate::driver::{self, Pointer};

macro_rules! creators {
    ($($system:ident $name:ident($display:ident $(, $argument:ident: $type:ty)*) shares $share:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($display: Pointer $(, $argument: $type)*) -> Pointer {
            driver::functions! { $name($display: Pointer $(, $argument: $type)*) -> Pointer; }
            let handle = $name($display $(, $argument)*);
            if handle != Pointer::NULL {
                context::add(System::$system, $display, handle, $share);
            }
            handle
        }
    )*};
}

creators! {
    Egl eglCreateContext(display, config: Pointer, share: Pointer, attributes: Pointer) shares share;
    Glx glXCreateContext(display, visual: Pointer, share: Pointer, direct: c_int) shares share;
    Glx glXCreateContextAttribsARB(display, config: Pointer, share: Pointer, direct: c_int, attributes: Pointer)
        shares share;
    Glx glXCreateContextWithConfigSGIX(display, config: Pointer, kind: c_int, share: Pointer, direct: c_int)
        shares share;
    Glx glXCreateNewContext(display, config: Pointer, kind: c_int, share: Pointer, direct: c_int) shares share;
}

// A context is forgotten first, since another thread may get its address as soon as it is destroyed.

#[unsafe(no_mangle)]
pub extern "C" fn eglDestroyContext(display: Pointer, handle: Pointer) -> u32 {
    context::remove(|known, context| known == handle && context.display == display);
    driver::eglDestroyContext(display, handle)
}

#[unsafe(no_mangle)]
pub extern "C" fn eglTerminate(display: Pointer) -> u32 {
    context::remove(|_, context| context.display == display);
    driver::eglTerminate(display)
}

#[unsafe(no_mangle)]
pub extern "C" fn glXDestroyContext(display: Pointer, handle: Pointer) {
    context::remove(|known, _| known == handle);
    driver::glXDestroyContext(display, handle);
}
