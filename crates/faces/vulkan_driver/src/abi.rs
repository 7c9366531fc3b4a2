//! Vulkan's conventions: handles, counted arrays, chains of structures, and commands as C functions.

use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ash::vk;

use crate::error::Result;
use crate::private_data;

const _: () = assert!(size_of::<usize>() == size_of::<u64>(), "every handle is a pointer");

/// The program's reference to an object. In a command's arguments, an `Option` of it may be `VK_NULL_HANDLE`.
#[repr(transparent)]
pub struct Handle<T>(NonNull<T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Handle<T> {
    /// The object lives until `destroy`.
    pub fn new(object: impl Into<Arc<T>>) -> Self {
        let handle = Self::borrowed(&ManuallyDrop::new(object.into()));
        private_data::forget_object(handle.key());
        handle
    }

    /// For an object that another owns, and that is never given to `destroy`.
    pub fn borrowed(object: &Arc<T>) -> Self {
        Self(NonNull::new(Arc::as_ptr(object).cast_mut()).expect("an `Arc` is not null"))
    }

    /// # Safety
    /// It is null, or a live handle of this type.
    pub unsafe fn optional(raw: impl vk::Handle) -> Option<Self> {
        NonNull::new(raw.as_raw() as *mut T).map(Self)
    }

    /// # Safety
    /// As for `optional`.
    pub unsafe fn of(raw: impl vk::Handle) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::optional(raw) }.expect("a handle that is required is null")
    }

    /// A reference that outlasts the handle.
    pub fn share(self) -> Arc<T> {
        // SAFETY: the pointer is that of a live `Arc`.
        unsafe {
            Arc::increment_strong_count(self.0.as_ptr());
            Arc::from_raw(self.0.as_ptr())
        }
    }

    pub fn key(self) -> usize {
        self.0.addr().get()
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: a program may not destroy an object during a command that names it.
        unsafe { self.0.as_ref() }
    }
}

/// Any `vkDestroy` that has a parent.
pub fn destroy<T>(_: Unused, object: Option<Handle<T>>, _: Unused) {
    destroy_root(object, null_mut());
}

pub fn destroy_root<T>(object: Option<Handle<T>>, _: Unused) {
    // SAFETY: `Handle::new` made it, and the program destroys it once.
    drop(object.map(|object| unsafe { Arc::from_raw(object.0.as_ptr()) }));
}

/// The first field of a dispatchable object, which must be `repr(C)`. The loader overwrites it.
#[repr(transparent)]
pub struct LoaderData(AtomicUsize);

impl Default for LoaderData {
    fn default() -> Self {
        Self(AtomicUsize::new(0x01CD_C0DE))
    }
}

/// A handle or a pointer that a command has no use for. Allocation callbacks are among these, as Vulkan allows.
pub type Unused = *mut c_void;

/// Where a command puts a result. What is there before may be uninitialized.
pub type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

pub fn create<T>(out: Out<Handle<T>>, object: impl Into<Arc<T>>) -> Result {
    out.write(Handle::new(object));
    Ok(())
}

/// # Safety
/// Unless `first` is null or `count` is 0, there are that many, and they outlive `'a`.
pub unsafe fn items<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() || count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// # Safety
/// It is null, or ends in a zero byte.
pub unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if start.is_null() { String::new() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy().into() }
}

/// As much as fits in a fixed array, with its zero byte.
pub fn fixed_text<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).filter(|_| at + 1 < N).map_or(0, |&byte| byte as c_char))
}

/// The array of a command that is called twice: first for the count, and then for the elements.
#[repr(transparent)]
pub struct Listing<T>(*mut T);

impl<T> Listing<T> {
    pub fn fill(self, count: &mut u32, all: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> vk::Result {
        // SAFETY: the place is one of the program's array.
        self.fill_with(count, all, |place, item| unsafe { place.write(item) })
    }

    /// For elements that come with a chain.
    pub fn fill_with<I>(
        self,
        count: &mut u32,
        all: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        mut put: impl FnMut(*mut T, I),
    ) -> vk::Result {
        let all = all.into_iter();
        let total = all.len() as u32;
        *count = if self.0.is_null() { total } else { total.min(*count) };
        if !self.0.is_null() {
            all.take(*count as usize).enumerate().for_each(|(index, item)| put(self.0.wrapping_add(index), item));
        }
        if *count < total { vk::Result::INCOMPLETE } else { vk::Result::SUCCESS }
    }
}

/// A structure of the program's, and those that its `pNext` leads to.
pub fn chain<T: vk::TaggedStructure>(first: &T) -> impl Iterator<Item = *mut vk::BaseOutStructure<'static>> {
    let link = |at: *mut vk::BaseOutStructure<'static>| (!at.is_null()).then_some(at);
    // SAFETY: every structure of a chain starts as this one does.
    std::iter::successors(link(std::ptr::from_ref(first).cast_mut().cast()), move |&at| link(unsafe { (*at).p_next }))
}

/// The structure that extends `first` and has that type.
pub fn extension<T: vk::TaggedStructure>(first: &impl vk::TaggedStructure) -> Option<&T> {
    // SAFETY: a structure is of the type that it says, and lives as long as the first.
    chain(first).skip(1).find_map(|at| unsafe { ((*at).s_type == T::STRUCTURE_TYPE).then(|| &*at.cast()) })
}

/// As `extension`, in a chain that the command fills in.
pub fn output<T: vk::TaggedStructure>(first: &mut impl vk::TaggedStructure) -> Option<&mut T> {
    // SAFETY: as in `extension`, and such a chain may be written.
    chain(first).skip(1).find_map(|at| unsafe { ((*at).s_type == T::STRUCTURE_TYPE).then(|| &mut *at.cast()) })
}

/// What a command's function returns.
pub trait Outcome {
    type Raw;
    /// What the program gets after a panic, whose message is on standard error by then.
    const PANICKED: Self::Raw;

    fn into_raw(self) -> Self::Raw;
}

macro_rules! outcomes {
    ($($type:ty => $raw:ty, $panicked:expr, $convert:expr;)*) => {
        $(impl Outcome for $type {
            type Raw = $raw;
            const PANICKED: $raw = $panicked;

            fn into_raw(self) -> $raw {
                $convert(self)
            }
        })*
    };
}

outcomes! {
    () => (), (), |nothing| nothing;
    u64 => u64, 0, |number| number;
    vk::PFN_vkVoidFunction => vk::PFN_vkVoidFunction, None, |function| function;
    vk::Result => vk::Result, vk::Result::ERROR_UNKNOWN, |code| code;
    Result => vk::Result, vk::Result::ERROR_UNKNOWN, |result: Result| result.err().unwrap_or(vk::Result::SUCCESS);
}

/// A function whose parameters are laid out as those of a Vulkan command.
pub trait Command<Parameters> {
    /// A C function that calls it, and that no panic leaves.
    fn address(self) -> unsafe extern "system" fn();
}

macro_rules! commands {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<Function, R: Outcome, $first, $($rest),*> Command<($first, $($rest),*)> for Function
        where
            Function: Fn($first, $($rest),*) -> R + Copy,
        {
            fn address(self) -> unsafe extern "system" fn() {
                #[allow(non_snake_case)]
                extern "system" fn call<Function, R: Outcome, $first, $($rest),*>($first: $first, $($rest: $rest),*) -> R::Raw
                where
                    Function: Fn($first, $($rest),*) -> R + Copy,
                {
                    const { assert!(size_of::<Function>() == 0) };
                    // SAFETY: it has no bytes, is `Copy`, and `address` was given one.
                    let function: Function = unsafe { std::mem::zeroed() };
                    catch_unwind(AssertUnwindSafe(|| function($first, $($rest),*).into_raw())).unwrap_or(R::PANICKED)
                }
                let typed: extern "system" fn($first, $($rest),*) -> R::Raw = call::<Function, R, $first, $($rest),*>;
                // SAFETY: the program casts it back before it calls it.
                unsafe { std::mem::transmute(typed) }
            }
        }
        commands!($($rest)*);
    };
}

commands!(A B C D E F G H);
