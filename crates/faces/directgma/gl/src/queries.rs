//! The list of extensions, with one more, and errors.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use gpufs_directgma::Uuid;
use parking_lot::Mutex;

use crate::context::{self, Context};
use crate::driver::{self, Enum, NO_ERROR, Pointer};

const NAME: &CStr = c"GL_AMD_bus_addressable_memory";
const RENDERER: Enum = 0x1f01;
const VERSION: Enum = 0x1f02;
const EXTENSIONS: Enum = 0x1f03;
const NUM_EXTENSIONS: Enum = 0x821d;
const NUM_DEVICE_UUIDS: Enum = 0x9596;
const DEVICE_UUID: Enum = 0x9597;

fn has_word(list: &[u8], word: &CStr) -> bool {
    list.split(|&byte| byte == b' ').any(|known| known == word.to_bytes())
}

pub fn driver_has(context: &Context, extension: &CStr) -> bool {
    // SAFETY: GL's strings last as long as their context.
    let has = |list: Pointer| unsafe { list.bytes() }.is_some_and(|list| has_word(list, extension));
    // SAFETY: as above.
    let version = unsafe { driver::glGetString(VERSION).bytes() }.unwrap_or_default();
    let listed = context.checked(|| match version {
        [b'3'..=b'9', ..] => (0..driver::integer(NUM_EXTENSIONS)).any(|i| has(driver::glGetStringi(EXTENSIONS, i))),
        // An old version, or GLES.
        _ => has(driver::glGetString(EXTENSIONS)),
    });
    listed.unwrap_or(false)
}

/// That of the context's one GPU, if it has this extension for sharing with Vulkan.
pub fn gpu_uuid(context: &Context, extension: &CStr) -> Option<Uuid> {
    let mut uuid = Uuid::default();
    let ask =
        || (driver::integer(NUM_DEVICE_UUIDS) == 1).then(|| driver::glGetUnsignedBytei_vEXT(DEVICE_UUID, 0, &mut uuid));
    driver_has(context, extension).then(|| context.checked(ask))?.ok()??;
    Some(uuid)
}

/// Whether a buffer, which lives on for as long as it is bound anywhere, may outlive its memory object. llvmpipe unmaps
/// the memory with that object.
pub fn buffers_keep_their_memory() -> bool {
    // SAFETY: GL's strings last as long as their context.
    !unsafe { driver::glGetString(RENDERER).bytes() }.is_some_and(|name| name.starts_with(b"llvmpipe"))
}

#[unsafe(no_mangle)]
pub extern "C" fn glGetError() -> Enum {
    let own = context::current_if_used().map(|context| context.errors.take());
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
