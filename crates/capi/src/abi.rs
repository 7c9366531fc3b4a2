//! Crossing the boundary: arguments that may be null, statuses, the last error and panics.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::time::Duration;

use gpufs_api::ErrorKind;

/// `GPUFS_OK` and the rest.
#[derive(Clone, Copy)]
pub enum Status {
    Ok = 0,
    Other = -1,
    Invalid = -2,
    NotFound = -3,
    Exists = -4,
    Denied = -5,
    Exhausted = -6,
    Unsupported = -7,
    TimedOut = -8,
    Stopped = -9,
    Gone = -10,
    Disconnected = -11,
}

pub enum Failure {
    Library(gpufs_api::Error),
    Own(Status, String),
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// A pointer that the function reads through, or a handle that threads may share.
pub type In<'a, T> = Option<&'a T>;
/// A handle that no other thread is using.
pub type Exclusive<'a, T> = Option<&'a mut T>;
/// Where to store a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;
/// Where to store a new handle.
pub type New<'a, T> = Out<'a, *mut T>;
/// A handle that is given back.
pub type Owned<T> = Option<Box<T>>;

/// A C string, or null. Only the C caller can make one, and it lasts for the call.
#[repr(transparent)]
pub struct Text(*const c_char);

/// The start of a C array, or null. Only the C caller can make one, and its length is the argument that goes with it.
#[repr(transparent)]
pub struct Array<T>(*mut T);

thread_local! {
    /// With a zero byte at its end. Its memory is reused, so that polling with a timeout allocates nothing.
    static LAST_ERROR: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl From<gpufs_api::Error> for Failure {
    fn from(error: gpufs_api::Error) -> Self {
        Self::Library(error)
    }
}

impl Failure {
    pub fn invalid(message: String) -> Self {
        Self::Own(Status::Invalid, message)
    }

    fn report(self) -> Status {
        let (status, message): (_, &dyn std::fmt::Display) = match &self {
            Self::Library(error) => (status_of(error.kind()), error),
            Self::Own(status, message) => (*status, message),
        };
        // A call from a thread's last destructors has nowhere to leave its sentence.
        let _ = LAST_ERROR.try_with(|last| {
            let mut last = last.borrow_mut();
            last.clear();
            std::io::Write::write_fmt(&mut *last, format_args!("{message}\0"))
        });
        status
    }
}

pub fn status_of(kind: ErrorKind) -> Status {
    match kind {
        ErrorKind::InvalidInput => Status::Invalid,
        ErrorKind::NotFound => Status::NotFound,
        ErrorKind::AlreadyExists => Status::Exists,
        ErrorKind::PermissionDenied => Status::Denied,
        ErrorKind::Exhausted => Status::Exhausted,
        ErrorKind::Unsupported => Status::Unsupported,
        ErrorKind::TimedOut => Status::TimedOut,
        ErrorKind::Stopped => Status::Stopped,
        ErrorKind::Gone => Status::Gone,
        ErrorKind::Disconnected => Status::Disconnected,
        _ => Status::Other,
    }
}

/// The body of every function that returns a status.
#[inline]
pub fn call(body: impl FnOnce() -> Result) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(Failure::Own(Status::Other, format!("a bug in gpufs: {}", text.unwrap_or("a panic"))))
    });
    result.map_or_else(Failure::report, |()| Status::Ok) as c_int
}

/// The body of a function that stores a result. On failure `out` is left alone.
#[inline]
pub fn get<T>(out: Out<T>, body: impl FnOnce() -> Result<T>) -> c_int {
    call(|| {
        given(out, "the place for the result")?.write(body()?);
        Ok(())
    })
}

/// The body of a function that stores a pointer. On failure that is null.
pub fn point<T>(mut out: New<T>, body: impl FnOnce() -> Result<*mut T>) -> c_int {
    if let Some(out) = &mut out {
        out.write(null_mut());
    }
    get(out, body)
}

/// The body of a function that makes a handle.
pub fn make<T>(out: New<T>, body: impl FnOnce() -> Result<T>) -> c_int {
    point(out, || Ok(Box::into_raw(Box::new(body()?))))
}

/// The body of a function that makes a string, for `gpufs_string_free`.
pub fn make_string(out: New<c_char>, body: impl FnOnce() -> Result<String>) -> c_int {
    point(out, || Ok(CString::new(body()?.replace('\0', " ")).unwrap_or_default().into_raw()))
}

pub fn free<T>(handle: Owned<T>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

#[inline]
pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Failure::invalid(format!("{name} is null")))
}

#[inline]
pub fn timeout(nanoseconds: u64) -> Option<Duration> {
    (nanoseconds != u64::MAX).then(|| Duration::from_nanos(nanoseconds))
}

impl Text {
    pub fn optional(&self, name: &str) -> Result<Option<&str>> {
        // SAFETY: the caller promises a C string.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_str());
        text.transpose().map_err(|_| Failure::invalid(format!("{name} is not UTF-8")))
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        given(self.optional(name)?, name)
    }
}

impl<T> Array<T> {
    /// # Safety
    /// `len` is the argument that goes with this one.
    pub unsafe fn items(&self, len: usize, name: &str) -> Result<&[T]> {
        // SAFETY: the C caller promises that many, and `start` checks the rest.
        Ok(unsafe { std::slice::from_raw_parts(self.start(len, name)?, len) })
    }

    /// # Safety
    /// As for `items`, and the header does not declare the array `const`.
    pub unsafe fn items_mut(&mut self, len: usize, name: &str) -> Result<&mut [T]> {
        // SAFETY: as above.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(len, name)?, len) })
    }

    /// An empty array may be null.
    fn start(&self, len: usize, name: &str) -> Result<*mut T> {
        if len == 0 {
            return Ok(std::ptr::dangling_mut());
        }
        if std::alloc::Layout::array::<T>(len).is_err() || !self.0.is_aligned() {
            return Err(Failure::invalid(format!("{name} is misaligned, or cannot be {len} long")));
        }
        given(Some(self.0).filter(|start| !start.is_null()), name)
    }
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_last_error() -> *const c_char {
    let last =
        LAST_ERROR.try_with(|last| Some(last.borrow()).filter(|last| !last.is_empty()).map(|last| last.as_ptr()));
    last.ok().flatten().map_or(c"".as_ptr(), <*const u8>::cast)
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_string_free(string: Text) {
    if !string.0.is_null() {
        // SAFETY: the caller promises that `make_string` made it.
        drop(unsafe { CString::from_raw(string.0.cast_mut()) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_sentence() {
        let mut handle = MaybeUninit::new(std::ptr::dangling_mut::<u8>());
        assert_eq!(make(Some(&mut handle), || panic!("lost {}", 2 + 2)), Status::Other as c_int);
        // SAFETY: the handle was initialised, and the sentence is a C string.
        let (handle, sentence) = unsafe { (handle.assume_init(), CStr::from_ptr(gpufs_last_error())) };
        assert_eq!((handle, sentence), (null_mut(), c"a bug in gpufs: lost 4"));
    }
}
