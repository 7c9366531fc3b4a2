//! Crossing the boundary: arguments that may be null, statuses, the last error and panics.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::time::Duration;

use gpufs_library::{Error, ErrorKind, failure};

pub type Result<T = ()> = gpufs_library::Result<T>;

/// A pointer that the function reads through, or a handle that threads may share.
pub type In<'a, T> = Option<&'a T>;
/// Where to store a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;
/// Where to store a new handle.
pub type New<'a, T> = Out<'a, *mut T>;

/// A C string, or null. Only the C caller can make one, and it lasts for the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text<'a>(*const c_char, PhantomData<&'a str>);

/// The start of a C array, or null. Only the C caller can make one, and its length is the argument that goes with it.
#[repr(transparent)]
pub struct Array<T>(*mut T);

thread_local! {
    /// With a zero byte at its end. Its memory is reused, so that polling with a timeout allocates nothing.
    static LAST_ERROR: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Exports functions that return a status. A row has the header's name and arguments, and after `;` any place for a
/// result. Then come [`call`] or one of its kin, and the work, which gets each [`Argument`] once that is checked.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),* $(; $out:ident: $place:ty)?) = $how:ident($work:expr);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: <$type as $crate::abi::Argument>::Raw,)* $($out: $place)?) -> std::ffi::c_int {
            $how($($out,)? || {
                $(let $argument = <$type as $crate::abi::Argument>::check($argument, stringify!($argument))?;)*
                $work
            })
        }
    )*};
}

/// Exports the function by which a handle is given back.
macro_rules! destructor {
    ($name:ident($type:ty)) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: Option<Box<$type>>) {
            $crate::abi::free(handle);
        }
    };
}

pub(crate) use {destructor, functions};

/// What is made of one that C passes as `Raw`. `&mut` is for a handle that no other thread is using.
pub trait Argument: Sized {
    type Raw;

    fn check(raw: Self::Raw, name: &str) -> Result<Self>;
}

/// A row has any generics, the type, what C passes for it, and the way from that to the type.
macro_rules! arguments {
    ($($([$($generic:tt)*])? for $type:ty: $raw:ty = $check:expr;)*) => {$(
        impl$(<$($generic)*>)? Argument for $type {
            type Raw = $raw;

            #[inline]
            fn check(raw: $raw, name: &str) -> Result<Self> {
                $check(raw, name)
            }
        }
    )*};
}

arguments! {
    ['a, T] for &'a T: Option<&'a T> = given;
    ['a, T] for &'a mut T: Option<&'a mut T> = given;
    ['a] for &'a str: Text<'a> = Text::required;
    ['a] for Option<&'a str>: Text<'a> = Text::optional;
    for Option<Duration>: u64 = |ns, _| Ok(timeout(ns));
    ['a, T] for In<'a, T>: Self = unchecked;
    ['a, T] for Out<'a, T>: Self = unchecked;
    [T] for *mut T: Self = unchecked;
    [T] for Array<T>: Self = unchecked;
    for crate::queue::RawTicket: Self = unchecked;
    for i32: Self = unchecked;
    for u32: Self = unchecked;
    for i64: Self = unchecked;
    for u64: Self = unchecked;
    for usize: Self = unchecked;
    for f64: Self = unchecked;
}

#[inline]
fn unchecked<T>(value: T, _name: &str) -> Result<T> {
    Ok(value)
}

pub fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(failure(libc::EINVAL, message.into()))
}

pub fn unsupported(message: &'static str) -> Error {
    failure(libc::EOPNOTSUPP, message)
}

/// `GPUFS_ERROR_OTHER` and the rest.
pub fn status_of(kind: ErrorKind) -> c_int {
    match kind {
        ErrorKind::InvalidInput => -2,
        ErrorKind::NotFound => -3,
        ErrorKind::AlreadyExists => -4,
        ErrorKind::PermissionDenied => -5,
        ErrorKind::Exhausted => -6,
        ErrorKind::Unsupported => -7,
        ErrorKind::TimedOut => -8,
        ErrorKind::Stopped | ErrorKind::Finding => -9,
        ErrorKind::Gone => -10,
        ErrorKind::Disconnected => -11,
        _ => -1,
    }
}

fn report(error: Error) -> c_int {
    // A call from a thread's last destructors has nowhere to leave its sentence.
    let _ = LAST_ERROR.try_with(|last| {
        let mut last = last.borrow_mut();
        last.clear();
        std::io::Write::write_fmt(&mut *last, format_args!("{error}\0"))
    });
    status_of(error.kind())
}

/// The body of every function that returns a status.
#[inline]
pub fn call<T>(body: impl FnOnce() -> Result<T>) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(failure(libc::EIO, format!("a bug in gpufs: {}", text.unwrap_or("a panic"))))
    });
    result.map_or_else(report, |_| 0)
}

/// The body of a function that stores a result. On failure `out` is left alone.
#[inline]
pub fn get<T>(out: Out<T>, body: impl FnOnce() -> Result<T>) -> c_int {
    call(|| Ok(given(out, "the place for the result")?.write(body()?)))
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

pub fn free<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

#[inline]
pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.map_or_else(|| invalid(format!("{name} is null")), Ok)
}

#[inline]
pub fn timeout(nanoseconds: u64) -> Option<Duration> {
    (nanoseconds != u64::MAX).then(|| Duration::from_nanos(nanoseconds))
}

impl<'a> Text<'a> {
    fn optional(self, name: &str) -> Result<Option<&'a str>> {
        // SAFETY: the caller promises a C string.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_str());
        text.transpose().or_else(|_| invalid(format!("{name} is not UTF-8")))
    }

    pub fn required(self, name: &str) -> Result<&'a str> {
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
    /// As for `items`, and the header does not declare the array `const`. The result is for this call only.
    pub unsafe fn items_mut<'a>(self, len: usize, name: &str) -> Result<&'a mut [T]> {
        // SAFETY: as above.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(len, name)?, len) })
    }

    /// An empty array may be null.
    fn start(&self, len: usize, name: &str) -> Result<*mut T> {
        if len == 0 {
            return Ok(std::ptr::dangling_mut());
        }
        if std::alloc::Layout::array::<T>(len).is_err() || !self.0.is_aligned() {
            return invalid(format!("{name} is misaligned, or cannot be {len} long"));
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
        assert_eq!(make(Some(&mut handle), || panic!("lost {}", 2 + 2)), -1);
        // SAFETY: the handle was initialised, and the sentence is a C string.
        let (handle, sentence) = unsafe { (handle.assume_init(), CStr::from_ptr(gpufs_last_error())) };
        assert_eq!((handle, sentence), (null_mut(), c"a bug in gpufs: lost 4"));
    }
}
