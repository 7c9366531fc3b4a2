//! `gpufs_device`.

use std::ffi::c_char;

use gpufs_library::{Device, Options, failure};

use crate::abi::{New, Result, destructor, functions, make, make_string};

fn open(options: Options, name: Option<&str>) -> Result<Device> {
    options.device(name.unwrap_or_default()).open()
}

functions! {
    gpufs_device_open(name: Option<&str>; out: New<Device>) = make(open(Options::from_env(), name));
    gpufs_device_connect(address: Option<&str>, name: Option<&str>; out: New<Device>) = make(match address {
        Some(address) => open(Options::new().connect(address), name),
        None => open(Options::new().connect(&std::env::var_os("GPUFS").unwrap_or_default().to_string_lossy()), name),
    });
    gpufs_device_embed(name: Option<&str>, threads: u32; out: New<Device>) =
        make(open(Options::new().threads(threads as usize), name));
    gpufs_device_info(device: &Device, key: &str; out: New<c_char>) = make_string({
        device.info(key)?.ok_or_else(|| failure(libc::ENOENT, format!("the device's info has no key {key:?}")))
    });
}

destructor!(gpufs_device_free(Device));
