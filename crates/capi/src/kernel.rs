//! `gpufs_shader` and `gpufs_kernel`.

use std::ffi::{c_char, c_int};

use gpufs_api::{Device, Kernel, Shader, Slot, Value};

use crate::abi::{Array, Exclusive, In, New, Out, Owned, Result, Text, call, free, get, given, make, make_string};
use crate::buffer::{Buffer, slice};

#[unsafe(no_mangle)]
extern "C" fn gpufs_shader_create(device: In<Device>, spirv: Array<u8>, size: usize, out: New<Shader>) -> c_int {
    // SAFETY: `size` goes with `spirv`.
    make(out, || Ok(given(device, "device")?.shader(unsafe { spirv.items(size, "spirv") }?)?))
}

fn specialize(shader: Exclusive<Shader>, name: &Text, value: impl Value) -> c_int {
    call(|| Ok(given(shader, "shader")?.specialize(name.required("name")?, value).map(drop)?))
}

/// # Safety
/// `count` goes with `values`.
unsafe fn set<V: Value>(kernel: Exclusive<Kernel>, path: &Text, values: &Array<V>, count: usize) -> c_int {
    call(|| {
        // SAFETY: the caller vouches for it.
        let values = unsafe { values.items(count, "values") }?;
        Ok(given(kernel, "kernel")?.set(path.required("path")?, values).map(drop)?)
    })
}

macro_rules! setters {
    ($($type:ty: $specialize:ident $set:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $specialize(shader: Exclusive<Shader>, name: Text, value: $type) -> c_int {
            specialize(shader, &name, value)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $set(kernel: Exclusive<Kernel>, path: Text, values: Array<$type>, count: usize) -> c_int {
            // SAFETY: `count` goes with `values`.
            unsafe { set(kernel, &path, &values, count) }
        }
    )*};
}

setters! {
    i64: gpufs_shader_specialize_i64 gpufs_kernel_set_i64,
    u64: gpufs_shader_specialize_u64 gpufs_kernel_set_u64,
    f64: gpufs_shader_specialize_f64 gpufs_kernel_set_f64,
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_shader_log(shader: In<Shader>, out: New<c_char>) -> c_int {
    make_string(out, || Ok(given(shader, "shader")?.log()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_shader_free(shader: Owned<Shader>) {
    free(shader);
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_create(shader: Exclusive<Shader>, entry: Text, out: New<Kernel>) -> c_int {
    make(out, || Ok(given(shader, "shader")?.kernel(entry.required("entry")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_workgroup_size(kernel: In<Kernel>, out: Out<[u32; 3]>) -> c_int {
    get(out, || Ok(given(kernel, "kernel")?.workgroup_size()))
}

fn bind(kernel: Exclusive<Kernel>, slot: Slot, buffer: In<Buffer>, offset: u64, size: u64) -> Result {
    Ok(given(kernel, "kernel")?.bind(slot, slice(buffer, "buffer", offset, size)?).map(drop)?)
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_bind(
    kernel: Exclusive<Kernel>,
    name: Text,
    buffer: In<Buffer>,
    offset: u64,
    size: u64,
) -> c_int {
    call(|| bind(kernel, Slot::Name(name.required("name")?), buffer, offset, size))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_bind_at(
    kernel: Exclusive<Kernel>,
    set: u32,
    binding: u32,
    buffer: In<Buffer>,
    offset: u64,
    size: u64,
) -> c_int {
    call(|| bind(kernel, Slot::At(set, binding), buffer, offset, size))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_set_bytes(kernel: Exclusive<Kernel>, offset: usize, data: Array<u8>, size: usize) -> c_int {
    // SAFETY: `size` goes with `data`.
    call(|| Ok(given(kernel, "kernel")?.set_bytes(offset, unsafe { data.items(size, "data") }?).map(drop)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_handle(kernel: In<Kernel>, out: Out<u64>) -> c_int {
    get(out, || Ok(given(kernel, "kernel")?.handle()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_kernarg(kernel: In<Kernel>, data: Out<*const u8>, size: Out<usize>) -> c_int {
    get(data, || {
        let kernarg = given(kernel, "kernel")?.kernarg()?;
        given(size, "size")?.write(kernarg.len());
        Ok(kernarg.as_ptr())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_free(kernel: Owned<Kernel>) {
    free(kernel);
}
