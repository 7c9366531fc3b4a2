//! What platforms and devices say of themselves: the extension, its functions, and AMD's name if asked for.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use crate::abi::*;
use crate::driver::hooks;
use crate::{gl_sharing, signal};

const EXTENSION: &[u8] = b"cl_amd_bus_addressable_memory";
const VERSION: u32 = make_version(1, 2, 0);
const VENDOR: &[u8] = b"Advanced Micro Devices, Inc.\0";
const VENDOR_ID: u32 = 0x1002;

pub static POSES_AS_AMD: LazyLock<bool> = LazyLock::new(|| gpufs_directgma::switch("GPUFS_OPENCL_AMD"));

/// The extensions that the layer adds, with their versions.
fn added() -> impl Iterator<Item = (&'static [u8], u32)> {
    let sharing = POSES_AS_AMD.then_some((gl_sharing::EXTENSION, make_version(1, 0, 0)));
    sharing.into_iter().chain([(EXTENSION, VERSION)])
}

pub fn has_word(text: &[u8], word: &[u8]) -> bool {
    text.split(|byte| *byte == 0 || byte.is_ascii_whitespace()).any(|known| known == word)
}

fn with_name(mut text: Vec<u8>) -> Vec<u8> {
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
    for (name, _) in added() {
        if !has_word(&text, name) {
            text.extend(text.last().filter(|last| **last != b' ').map(|_| b' '));
            text.extend(name);
        }
    }
    text.push(0);
    text
}

/// An entry is a `cl_name_version`.
fn with_entry(mut entries: Vec<u8>) -> Vec<u8> {
    for (name, version) in added() {
        let mut entry = [&version.to_ne_bytes(), name].concat();
        let named = 4..entry.len() + 1;
        entry.resize(4 + CL_NAME_VERSION_MAX_NAME_SIZE, 0);
        if !entries.chunks_exact(entry.len()).any(|known| known[named.clone()] == entry[named.clone()]) {
            entries.extend(entry);
        }
    }
    entries
}

/// The driver is asked first, so that it refuses what it would have.
fn amend(original: Result<Vec<u8>>, change: fn(Vec<u8>) -> Vec<u8>, answer: Answer) -> Code {
    original.map_or_else(|code| code, |original| answer.give(&change(original)))
}

fn widened(kind: u64) -> u64 {
    if *POSES_AS_AMD && kind & CL_DEVICE_TYPE_GPU != 0 { CL_DEVICE_TYPE_ALL } else { kind }
}

fn own_function(name: *const c_char) -> Option<usize> {
    // SAFETY: the caller promises a C string.
    let function = match (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_bytes() {
        b"clEnqueueWaitSignalAMD" => signal::wait as *const (),
        b"clEnqueueWriteSignalAMD" => signal::write as *const (),
        b"clEnqueueMakeBuffersResidentAMD" => signal::make_resident as *const (),
        b"clEnqueueCommandBufferKHR" => {
            crate::copy::HAS_UNSEEN_COMMANDS.store(true, std::sync::atomic::Ordering::Relaxed);
            return None;
        }
        name => gl_sharing::function(name).filter(|_| *POSES_AS_AMD)?,
    };
    Some(function as usize)
}

hooks! { install, below;
    fn clGetPlatformInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        let change = match name {
            CL_PLATFORM_EXTENSIONS => with_name,
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => with_entry,
            CL_PLATFORM_VENDOR if *POSES_AS_AMD => |_| VENDOR.into(),
            _ => return below(of, name, room, value, size),
        };
        let original = ask_all(|room, value, size| below(of, name, room, value, size));
        // SAFETY: they are this query's.
        amend(original, change, unsafe { Answer::new(room, value, size) })
    }

    fn clGetDeviceInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        let change = match name {
            CL_DEVICE_EXTENSIONS => with_name,
            CL_DEVICE_EXTENSIONS_WITH_VERSION => with_entry,
            CL_DEVICE_VENDOR if *POSES_AS_AMD => |_| VENDOR.into(),
            CL_DEVICE_VENDOR_ID if *POSES_AS_AMD => |_| VENDOR_ID.to_ne_bytes().into(),
            CL_DEVICE_TYPE if *POSES_AS_AMD => |_| CL_DEVICE_TYPE_GPU.to_ne_bytes().into(),
            _ => return below(of, name, room, value, size),
        };
        let original = ask_all(|room, value, size| below(of, name, room, value, size));
        // SAFETY: they are this query's.
        amend(original, change, unsafe { Answer::new(room, value, size) })
    }

    fn clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: Pointer, count: Pointer) -> Code {
        below(platform, widened(kind), room, devices, count)
    }

    fn clCreateContextFromType(properties: Pointer, kind: u64, notify: Pointer, data: Pointer,
        code: Out<Code>) -> Handle
    {
        below(properties, widened(kind), notify, data, code)
    }

    fn clGetExtensionFunctionAddress(name: *const c_char) -> usize {
        own_function(name).unwrap_or_else(|| below(name))
    }

    fn clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> usize {
        own_function(name).unwrap_or_else(|| below(platform, name))
    }
}
