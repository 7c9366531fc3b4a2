//! The pointers that pass between a program and its driver.

use std::ffi::CStr;

/// One that is valid for the call that it goes to, or one of the window system's handles, or null.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Pointer(usize);

impl Pointer {
    pub const NULL: Self = Self(0);

    /// # Safety
    /// It is valid for all that the driver will do with it.
    pub unsafe fn to<T>(target: *const T) -> Self {
        Self(target.expose_provenance())
    }

    pub fn text(text: &'static CStr) -> Self {
        Self(text.as_ptr().expose_provenance())
    }

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    pub fn raw<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// # Safety
    /// It is null, or a C string that lasts for `'a`.
    pub unsafe fn bytes<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: as promised.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.raw()) }.to_bytes())
    }

    /// # Safety
    /// There are `count` of them there, unless it is null.
    pub unsafe fn items<T: Copy>(self, count: usize) -> Vec<T> {
        // SAFETY: as promised.
        let item = |index| unsafe { self.raw::<T>().add(index).read_unaligned() };
        if self.is_null() { Vec::new() } else { (0..count).map(item).collect() }
    }
}
