//! What platforms and devices say of themselves: the extension, its functions, and AMD's name if asked for.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use crate::abi::{Answer, Code, Handle, Out, Pointer, Result, ask_all};
use crate::{driver, signal};

const EXTENSION: &[u8] = b"cl_amd_bus_addressable_memory";
/// 1.2.0, as `CL_MAKE_VERSION` packs it.
const VERSION: u32 = 1 << 22 | 2 << 12;
const VENDOR: &[u8] = b"Advanced Micro Devices, Inc.\0";
const VENDOR_ID: u32 = 0x1002;

const PLATFORM_VENDOR: u32 = 0x0903;
const PLATFORM_EXTENSIONS: u32 = 0x0904;
const PLATFORM_EXTENSIONS_WITH_VERSION: u32 = 0x0907;
const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_VENDOR_ID: u32 = 0x1001;
const DEVICE_VENDOR: u32 = 0x102c;
const DEVICE_EXTENSIONS: u32 = 0x1030;
const DEVICE_EXTENSIONS_WITH_VERSION: u32 = 0x1060;

const TYPE_GPU: u64 = 1 << 2;
const TYPE_ALL: u64 = 0xffff_ffff;

static POSES_AS_AMD: LazyLock<bool> = LazyLock::new(|| gpufs_directgma::switch("GPUFS_OPENCL_AMD"));

fn with_name(mut text: Vec<u8>) -> Vec<u8> {
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
    if !text.split(u8::is_ascii_whitespace).any(|word| word == EXTENSION) {
        text.extend(text.last().filter(|last| **last != b' ').map(|_| b' '));
        text.extend(EXTENSION);
    }
    text.push(0);
    text
}

/// An entry is a `cl_name_version`.
fn with_entry(mut entries: Vec<u8>) -> Vec<u8> {
    let mut entry = [&VERSION.to_ne_bytes(), EXTENSION].concat();
    let named = 4..entry.len() + 1;
    entry.resize(4 + 64, 0);
    if !entries.chunks_exact(entry.len()).any(|known| known[named.clone()] == entry[named.clone()]) {
        entries.extend(entry);
    }
    entries
}

/// The driver is asked first, so that it refuses what it would have.
fn amend(original: Result<Vec<u8>>, change: fn(Vec<u8>) -> Vec<u8>, answer: Answer) -> Code {
    original.map_or_else(|code| code, |original| answer.give(&change(original)))
}

pub extern "C" fn get_platform_info(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
    let change = match name {
        PLATFORM_EXTENSIONS => with_name,
        PLATFORM_EXTENSIONS_WITH_VERSION => with_entry,
        PLATFORM_VENDOR if *POSES_AS_AMD => |_| VENDOR.into(),
        _ => return driver::get_platform_info(of, name, room, value, size),
    };
    let original = ask_all(|room, value, size| driver::get_platform_info(of, name, room, value, size));
    // SAFETY: they are this query's.
    amend(original, change, unsafe { Answer::new(room, value, size) })
}

pub extern "C" fn get_device_info(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
    let change = match name {
        DEVICE_EXTENSIONS => with_name,
        DEVICE_EXTENSIONS_WITH_VERSION => with_entry,
        DEVICE_VENDOR if *POSES_AS_AMD => |_| VENDOR.into(),
        DEVICE_VENDOR_ID if *POSES_AS_AMD => |_| VENDOR_ID.to_ne_bytes().into(),
        DEVICE_TYPE if *POSES_AS_AMD => |_| TYPE_GPU.to_ne_bytes().into(),
        _ => return driver::get_device_info(of, name, room, value, size),
    };
    let original = ask_all(|room, value, size| driver::get_device_info(of, name, room, value, size));
    // SAFETY: they are this query's.
    amend(original, change, unsafe { Answer::new(room, value, size) })
}

fn widened(kind: u64) -> u64 {
    if *POSES_AS_AMD && kind & TYPE_GPU != 0 { TYPE_ALL } else { kind }
}

pub extern "C" fn get_device_ids(platform: Handle, kind: u64, room: u32, devices: Pointer, count: Pointer) -> Code {
    driver::get_device_ids(platform, widened(kind), room, devices, count)
}

pub extern "C" fn create_context_from_type(
    properties: Pointer,
    kind: u64,
    notify: Pointer,
    data: Pointer,
    code: Out<Code>,
) -> Handle {
    driver::create_context_from_type(properties, widened(kind), notify, data, code)
}

fn own_function(name: *const c_char) -> Option<usize> {
    // SAFETY: the caller promises a C string.
    let function = match (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_bytes() {
        b"clEnqueueWaitSignalAMD" => signal::wait as *const (),
        b"clEnqueueWriteSignalAMD" => signal::write as *const (),
        b"clEnqueueMakeBuffersResidentAMD" => signal::make_resident as *const (),
        _ => return None,
    };
    Some(function as usize)
}

pub extern "C" fn get_extension_function_address(name: *const c_char) -> usize {
    own_function(name).unwrap_or_else(|| driver::get_extension_function_address(name))
}

pub extern "C" fn get_extension_function_address_for_platform(platform: Handle, name: *const c_char) -> usize {
    own_function(name).unwrap_or_else(|| driver::get_extension_function_address_for_platform(platform, name))
}
