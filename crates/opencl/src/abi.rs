//! OpenCL's types and codes, and its ways of passing results.

use std::ffi::c_void;
use std::fmt::Display;
use std::mem::MaybeUninit;

/// `cl_int`.
pub type Code = i32;
pub type Result<T = ()> = std::result::Result<T, Code>;
/// Where to store a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub const SUCCESS: Code = 0;
pub const MEM_OBJECT_ALLOCATION_FAILURE: Code = -4;
pub const OUT_OF_RESOURCES: Code = -5;
pub const OUT_OF_HOST_MEMORY: Code = -6;
pub const EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: Code = -14;
pub const INVALID_VALUE: Code = -30;
pub const INVALID_CONTEXT: Code = -34;
pub const INVALID_COMMAND_QUEUE: Code = -36;
pub const INVALID_HOST_PTR: Code = -37;
pub const INVALID_MEM_OBJECT: Code = -38;
pub const INVALID_EVENT_WAIT_LIST: Code = -57;
pub const INVALID_OPERATION: Code = -59;
pub const INVALID_BUFFER_SIZE: Code = -61;
pub const INVALID_PROPERTY: Code = -64;

pub const MEM_READ_WRITE: u64 = 1;
pub const MEM_WRITE_ONLY: u64 = 1 << 1;
pub const MEM_READ_ONLY: u64 = 1 << 2;
pub const MEM_USE_HOST_PTR: u64 = 1 << 3;
pub const MEM_ALLOC_HOST_PTR: u64 = 1 << 4;
pub const MEM_COPY_HOST_PTR: u64 = 1 << 5;

/// An execution status.
pub const COMPLETE: Code = 0;
pub const TRUE: u32 = 1;

/// One of the driver's objects, or null.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(usize);

/// A pointer that is valid for the call that it goes to, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pointer(*mut c_void);

/// The three arguments by which a query answers.
pub struct Answer<'a> {
    room: usize,
    value: Pointer,
    size: Out<'a, usize>,
}

/// Any bits are a value, and it has no padding.
///
/// # Safety
/// That is true.
pub unsafe trait Plain: Copy + Default {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: it is an integer.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, i32, u32, u64, usize, Handle);

impl Handle {
    pub const NULL: Self = Self(0);
}

impl Pointer {
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// # Safety
    /// It is valid for all that the driver will do with it.
    pub unsafe fn to<T>(target: *const T) -> Self {
        Self(target.cast_mut().cast())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn raw<T>(self) -> *mut T {
        self.0.cast()
    }

    /// # Safety
    /// The caller promises `count` of them there, unless it is null.
    pub unsafe fn items<T: Plain>(self, count: usize) -> Vec<T> {
        // SAFETY: as promised.
        let item = |index| unsafe { self.raw::<T>().add(index).read_unaligned() };
        if self.is_null() { Vec::new() } else { (0..count).map(item).collect() }
    }
}

impl<'a> Answer<'a> {
    /// # Safety
    /// The arguments are those of one query.
    pub unsafe fn new(room: usize, value: Pointer, size: Out<'a, usize>) -> Self {
        Self { room, value, size }
    }

    pub fn give<T: Plain>(self, items: &[T]) -> Code {
        let bytes = size_of_val(items);
        if !self.value.is_null() {
            if self.room < bytes {
                return INVALID_VALUE;
            }
            // SAFETY: there is room.
            unsafe { self.value.raw::<u8>().copy_from_nonoverlapping(items.as_ptr().cast(), bytes) };
        }
        store(self.size, bytes);
        SUCCESS
    }
}

/// The driver's answer to a query, which gets the last three arguments.
pub fn ask_all<T: Plain>(query: impl Fn(usize, Pointer, Out<usize>) -> Code) -> Result<Vec<T>> {
    let mut bytes = MaybeUninit::new(0);
    check(query(0, Pointer::NULL, Some(&mut bytes)))?;
    // SAFETY: it was initialised.
    let mut items = vec![T::default(); unsafe { bytes.assume_init() } / size_of::<T>()];
    // SAFETY: the driver writes no more than it is told.
    check(query(size_of_val(&*items), unsafe { Pointer::to(items.as_mut_ptr()) }, None))?;
    Ok(items)
}

/// One value that a function such as `clGetEventInfo` tells of an object.
pub fn ask<T: Plain>(query: fn(Handle, u32, usize, Pointer, Out<usize>) -> Code, of: Handle, name: u32) -> Result<T> {
    let mut value = T::default();
    // SAFETY: the driver writes no more than it is told.
    check(query(of, name, size_of::<T>(), unsafe { Pointer::to(&raw mut value) }, None))?;
    Ok(value)
}

pub fn check(code: Code) -> Result {
    if code == SUCCESS { Ok(()) } else { Err(code) }
}

pub fn code(body: impl FnOnce() -> Result) -> Code {
    body().err().unwrap_or(SUCCESS)
}

pub fn store<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// What a call stores, and what it returns.
pub fn stored<T: Plain, R>(call: impl FnOnce(Out<T>) -> R) -> (T, R) {
    let mut out = MaybeUninit::new(T::default());
    let returned = call(Some(&mut out));
    // SAFETY: it was initialised.
    (unsafe { out.assume_init() }, returned)
}

/// The end of a function that returns an object, and stores its code.
pub fn created(result: Result<Handle>, code: Out<Code>) -> Handle {
    store(code, result.err().unwrap_or(SUCCESS));
    result.unwrap_or_default()
}

/// Tells the user the cause, which the code cannot carry.
pub fn refusal(function: &str, code: Code, cause: impl Display) -> Code {
    gpufs_directgma::complain(function, cause);
    code
}
