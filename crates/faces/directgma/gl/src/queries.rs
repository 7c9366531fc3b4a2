//! The list of extensions, with one more, and errors.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::context::{self, Context};
use crate::driver::{self, Enum, NO_ERROR, Pointer};

const NAME: &CStr = c"GL_AMD_bus_addressable_memory";
const VERSION: Enum = 0x1f02;
const EXTENSIONS: Enum = 0x1f03;
const NUM_EXTENSIONS: Enum = 0x821d;

fn has_word(list: &[u8], word: &CStr) -> bool {
    list.split(|&byte| byte == b' ').any(|known| known == word.to_bytes())
}

pub fn driver_pins_memory(context: &Context) -> bool {
    const PINNED: &CStr = c"GL_AMD_pinned_memory";
    // SAFETY: GL's strings last as long as their context.
    let has = |list: Pointer| unsafe { list.bytes() }.is_some_and(|list| has_word(list, PINNED));
    // SAFETY: as above.
    let version = unsafe { driver::glGetString(VERSION).bytes() }.unwrap_or_default();
    let listed = context.checked(|| match version {
        [b'0'..=b'2', b'.', ..] => has(driver::glGetString(EXTENSIONS)),
        [b'0'..=b'9', ..] => (0..driver::integer(NUM_EXTENSIONS)).any(|i| has(driver::glGetStringi(EXTENSIONS, i))),
        // GLES.
        _ => false,
    });
    listed.unwrap_or(false)
}

#[unsafe(no_mangle)]
pub extern "C" fn glGetError() -> Enum {
    let own = context::current_if_used().map(|context| context.error.swap(NO_ERROR, Relaxed));
    own.filter(|&error| error != NO_ERROR).unwrap_or_else(driver::glGetError)
}

#[unsafe(no_mangle)]
pub extern "C" fn glGetString(name: Enum) -> Pointer {
    static LISTS: Mutex<BTreeMap<Vec<u8>, &CStr>> = Mutex::new(BTreeMap::new());
    let text = driver::glGetString(name);
    if name != EXTENSIONS || context::current().is_none() {
        return text;
    }
    // SAFETY: GL's strings last as long as their context.
    let Some(list) = unsafe { text.bytes() }.filter(|list| !has_word(list, NAME)) else { return text };
    Pointer::text(LISTS.lock().entry(list.into()).or_insert_with(|| {
        // Programs that search with `strstr` count on a space after the last name too.
        let longer = [list.trim_ascii_end(), b" ", NAME.to_bytes(), b" "].concat();
        Box::leak(CString::new(longer).unwrap_or_default().into_boxed_c_str())
    }))
}

#[unsafe(no_mangle)]
pub extern "C" fn glGetStringi(name: Enum, index: u32) -> Pointer {
    let is_next = || index > 0 && index == driver::integer(NUM_EXTENSIONS) && context::current().is_some();
    if name == EXTENSIONS && is_next() { Pointer::text(NAME) } else { driver::glGetStringi(name, index) }
}

/// A version that has no count of extensions leaves the value alone, and gives an error.
fn get_integers<T: From<i32>>(name: Enum, value: Pointer, drivers: fn(Enum, Pointer)) {
    if name != NUM_EXTENSIONS || context::current().is_none() {
        return drivers(name, value);
    }
    let count = driver::integer(NUM_EXTENSIONS) as i32;
    if count > 0 && value != Pointer::NULL {
        // SAFETY: the caller promises room for one.
        unsafe { value.raw::<T>().write_unaligned((count + 1).into()) };
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn glGetIntegerv(name: Enum, values: Pointer) {
    get_integers::<i32>(name, values, driver::glGetIntegerv);
}

#[unsafe(no_mangle)]
pub extern "C" fn glGetInteger64v(name: Enum, values: Pointer) {
    get_integers::<i64>(name, values, driver::glGetInteger64v);
}
