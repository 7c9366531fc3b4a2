//! OpenCL's types and codes, and its ways of passing results.

use std::fmt::Display;
use std::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};
pub use gpufs_directgma::Pointer;
pub use opencl_sys::*;

/// `cl_int`.
pub type Code = i32;
pub type Result<T = ()> = std::result::Result<T, Code>;
/// Where to store a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// One of the driver's objects, or null.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// The three arguments by which a query answers.
pub struct Answer<'a> {
    room: usize,
    value: Pointer,
    size: Out<'a, usize>,
}

impl Handle {
    pub const NULL: Self = Self(0);
}

impl<'a> Answer<'a> {
    /// # Safety
    /// The arguments are those of one query.
    pub unsafe fn new(room: usize, value: Pointer, size: Out<'a, usize>) -> Self {
        Self { room, value, size }
    }

    pub fn give<T: Pod>(self, items: &[T]) -> Code {
        let bytes = size_of_val(items);
        if !self.value.is_null() {
            if self.room < bytes {
                return CL_INVALID_VALUE;
            }
            // SAFETY: there is room.
            unsafe { self.value.raw::<u8>().copy_from_nonoverlapping(items.as_ptr().cast(), bytes) };
        }
        store(self.size, bytes);
        CL_SUCCESS
    }
}

/// The driver's answer to a query, which gets the last three arguments.
pub fn ask_all<T: Pod>(query: impl Fn(usize, Pointer, Out<usize>) -> Code) -> Result<Vec<T>> {
    let mut bytes = MaybeUninit::new(0);
    check(query(0, Pointer::NULL, Some(&mut bytes)))?;
    // SAFETY: it was initialised.
    let mut items = vec![T::zeroed(); unsafe { bytes.assume_init() } / size_of::<T>()];
    // SAFETY: the driver writes no more than it is told.
    check(query(size_of_val(&*items), unsafe { Pointer::to(items.as_mut_ptr()) }, None))?;
    Ok(items)
}

/// All that a function such as `clGetDeviceIDs` lists, which gets the last three arguments.
pub fn list_all(list: impl Fn(u32, Pointer, Out<u32>) -> Code) -> Result<Vec<Handle>> {
    let (count, code) = stored(|count| list(0, Pointer::NULL, count));
    check(code)?;
    let mut handles = vec![Handle::NULL; count as usize];
    // SAFETY: the driver writes no more than it is told.
    check(list(count, unsafe { Pointer::to(handles.as_mut_ptr()) }, None))?;
    Ok(handles)
}

/// One value that a function such as `clGetEventInfo` tells of an object.
pub fn ask<T: Pod>(query: fn(Handle, u32, usize, Pointer, Out<usize>) -> Code, of: Handle, name: u32) -> Result<T> {
    let mut value = T::zeroed();
    // SAFETY: the driver writes no more than it is told.
    check(query(of, name, size_of::<T>(), unsafe { Pointer::to(&raw mut value) }, None))?;
    Ok(value)
}

pub fn check(code: Code) -> Result {
    if code == CL_SUCCESS { Ok(()) } else { Err(code) }
}

pub fn code(body: impl FnOnce() -> Result) -> Code {
    body().err().unwrap_or(CL_SUCCESS)
}

pub fn store<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// What a call stores, and what it returns.
pub fn stored<T: Pod, R>(call: impl FnOnce(Out<T>) -> R) -> (T, R) {
    let mut out = MaybeUninit::new(T::zeroed());
    let returned = call(Some(&mut out));
    // SAFETY: it was initialised.
    (unsafe { out.assume_init() }, returned)
}

/// The end of a function that returns an object, and stores its code.
pub fn created<T: Copy + Default>(result: Result<T>, code: Out<Code>) -> T {
    store(code, result.err().unwrap_or(CL_SUCCESS));
    result.unwrap_or_default()
}

/// Tells the user the cause, which the code cannot carry.
pub fn refusal(function: &str, code: Code, cause: impl Display) -> Code {
    gpufs_directgma::complain(function, cause);
    code
}

/// # Safety
/// The two arguments go together.
pub unsafe fn wait_list(count: u32, waits: Pointer) -> Result<Vec<Handle>> {
    // SAFETY: as promised.
    let events = unsafe { waits.items(count as usize) };
    let is_valid = (count == 0) == waits.is_null() && !events.contains(&Handle::NULL);
    if is_valid { Ok(events) } else { Err(CL_INVALID_EVENT_WAIT_LIST) }
}

/// A wait list, for a call that is made while `waits` lasts.
pub fn list_of(waits: &[Handle]) -> Pointer {
    // SAFETY: the driver reads that many during the call.
    if waits.is_empty() { Pointer::NULL } else { unsafe { Pointer::to(waits.as_ptr()) } }
}
