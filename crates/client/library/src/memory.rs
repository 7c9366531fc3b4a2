//! Touching memory that another process, or a shader, may write at any moment.
//!
//! A Rust reference promises that its target holds still, so none is ever made. Each access is either a relaxed atomic,
//! or machine code that the compiler cannot see into and so must take for such atomics. A race then yields a mixture of
//! old and new bytes, which is a valid value of any [`Pod`].

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;

/// An element of a mapped buffer: a `Cell` that other processes and shaders may write too.
///
/// Accesses are not ordered. To hand data over, set a [`Marker`](crate::Marker) after writing, and wait for it before
/// reading. A race is safe, but may show parts of two values if `T` is larger than its alignment or than 8 bytes.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

// SAFETY: it is only accessed as atomics, and `Pod` allows any mixture of bytes.
unsafe impl<T: Pod> Sync for Shared<T> {}

/// Runs `$body` with `$cells` as `$shared` in the widest atomics that its alignment allows.
macro_rules! with_atomics {
    ($shared:expr, |$cells:ident| $body:expr) => {
        match align_of::<T>() {
            1 => with_atomics!(AtomicU8, $shared, $cells, $body),
            2 => with_atomics!(AtomicU16, $shared, $cells, $body),
            4 => with_atomics!(AtomicU32, $shared, $cells, $body),
            _ => with_atomics!(AtomicU64, $shared, $cells, $body),
        }
    };
    ($atomic:ty, $shared:expr, $cells:ident, $body:expr) => {{
        let count = size_of::<T>() / size_of::<$atomic>();
        // SAFETY: they lie within the cell and are aligned, and all accesses through this mapping are of this size.
        let $cells: &[$atomic] = unsafe { std::slice::from_raw_parts($shared.as_ptr().cast(), count) };
        $body
    }};
}

impl<T: Pod> Shared<T> {
    /// Reads the element.
    #[inline]
    pub fn get(&self) -> T {
        let mut value = T::zeroed();
        let parts = std::slice::from_mut(&mut value);
        with_atomics!(self, |cells| {
            cells.iter().zip(bytemuck::cast_slice_mut(parts)).for_each(|(cell, part)| *part = cell.load(Relaxed))
        });
        value
    }

    /// Writes the element.
    #[inline]
    pub fn set(&self, value: T) {
        let parts = std::slice::from_ref(&value);
        with_atomics!(self, |cells| {
            cells.iter().zip(bytemuck::cast_slice(parts)).for_each(|(cell, &part)| cell.store(part, Relaxed))
        });
    }

    /// For code that knows, by markers, that nothing else touches the memory meanwhile.
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[inline]
pub(crate) fn copy_in<T: Pod>(to: &[Shared<T>], from: &[T]) {
    assert_eq!(to.len(), from.len());
    // SAFETY: both have that many bytes, and cells may be written through a shared reference.
    unsafe { opaque_copy(to.as_ptr().cast_mut().cast(), from.as_ptr().cast(), size_of_val(from)) };
}

#[inline]
pub(crate) fn copy_out<T: Pod>(from: &[Shared<T>], to: &mut [T]) {
    assert_eq!(to.len(), from.len());
    // SAFETY: both have that many bytes, and any bytes make a `Pod`.
    unsafe { opaque_copy(to.as_mut_ptr().cast(), from.as_ptr().cast(), size_of_val(from)) };
}

/// The C library's `memmove`, by a pointer that the compiler cannot follow: it assumes no races in one that it knows.
///
/// # Safety
/// Both pointers are valid for `bytes` bytes.
#[inline]
unsafe fn opaque_copy(to: *mut c_void, from: *const c_void, bytes: usize) {
    static MEMMOVE: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void = libc::memmove;
    // SAFETY: a static can always be read, and the caller vouches for the rest.
    unsafe { (&raw const MEMMOVE).read_volatile()(to, from, bytes) };
}
