//! `gpufs_device`.

use std::ffi::{c_char, c_int};

use gpufs_api::{Device, Options};

use crate::abi::{Failure, In, New, Owned, Result, Status, Text, free, given, make, make_string};

fn open(options: Options, name: &Text) -> Result<Device> {
    Ok(options.device(name.optional("name")?.unwrap_or_default()).open()?)
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_device_open(name: Text, out: New<Device>) -> c_int {
    make(out, || open(Options::from_env(), &name))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_device_connect(address: Text, name: Text, out: New<Device>) -> c_int {
    make(out, || match address.optional("address")? {
        Some(address) => open(Options::new().connect(address), &name),
        None => open(Options::new().connect(&std::env::var_os("GPUFS").unwrap_or_default().to_string_lossy()), &name),
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_device_embed(name: Text, threads: u32, out: New<Device>) -> c_int {
    make(out, || open(Options::new().threads(threads as usize), &name))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_device_info(device: In<Device>, key: Text, out: New<c_char>) -> c_int {
    make_string(out, || {
        let key = key.required("key")?;
        let missing = || Failure::Own(Status::NotFound, format!("the device's info has no key {key:?}"));
        given(device, "device")?.info(key)?.ok_or_else(missing)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_device_free(device: Owned<Device>) {
    free(device);
}
