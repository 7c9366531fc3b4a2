//! Other shared libraries.

use std::mem::MaybeUninit;

/// Keeps the library that holds this function loaded for good, so that its address can be remembered.
pub fn keep_loaded(function: usize) {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `info` if it succeeds.
    unsafe {
        if libc::dladdr(function as *const _, info.as_mut_ptr()) != 0 {
            libc::dlopen(info.assume_init().dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
    }
}
