//! `gpufs_shader` and `gpufs_kernel`.

use std::ffi::{c_char, c_int};

use gpufs_library::{Device, Kernel, Shader, Slot, Texture};

use crate::abi::{Array, In, New, Out, call, destructor, functions, get, given, make, make_string};
use crate::buffer::{Buffer, slice};

functions! {
    gpufs_shader_create(device: &Device, spirv: Array<u8>, size: usize; out: New<Shader>) =
        // SAFETY: `size` goes with `spirv`.
        make(device.shader(unsafe { spirv.items(size, "spirv") }?));
    gpufs_shader_specialize_i64(shader: &mut Shader, name: &str, value: i64) = call(shader.specialize(name, value));
    gpufs_shader_specialize_u64(shader: &mut Shader, name: &str, value: u64) = call(shader.specialize(name, value));
    gpufs_shader_specialize_f64(shader: &mut Shader, name: &str, value: f64) = call(shader.specialize(name, value));
    gpufs_shader_log(shader: &Shader; out: New<c_char>) = make_string(shader.log());

    gpufs_kernel_create(shader: &mut Shader, entry: &str; out: New<Kernel>) = make(shader.kernel(entry));
    gpufs_kernel_workgroup_size(kernel: &Kernel; out: Out<[u32; 3]>) = get(Ok(kernel.workgroup_size()));
    gpufs_kernel_handle(kernel: &Kernel; out: Out<u64>) = get(Ok(kernel.handle()));
    gpufs_kernel_bind(kernel: &mut Kernel, name: &str, buffer: &Buffer, offset: u64, size: u64) =
        call(kernel.bind(Slot::Name(name), slice(buffer, offset, size)?));
    gpufs_kernel_bind_at(kernel: &mut Kernel, set: u32, binding: u32, buffer: &Buffer, offset: u64, size: u64) =
        call(kernel.bind(Slot::At(set, binding), slice(buffer, offset, size)?));
    gpufs_kernel_bind_image(kernel: &mut Kernel, name: &str, buffer: &Buffer, offset: u64, size: u64, texture: &str) =
        call(kernel.bind_image(Slot::Name(name), slice(buffer, offset, size)?, &texture.parse()?));
    gpufs_kernel_set_sampler(kernel: &mut Kernel, name: &str, sampler: &str) =
        call(kernel.set_sampler(Slot::Name(name), &sampler.parse()?));
    gpufs_texture_size(texture: &str; out: Out<u64>) = get(Ok(texture.parse::<Texture>()?.size() as u64));
    gpufs_buffer_set_texture(buffer: &Buffer, texture: &str) = call(buffer.set_texture(&texture.parse()?));

    gpufs_kernel_set_i64(kernel: &mut Kernel, path: &str, values: Array<i64>, count: usize) =
        // SAFETY: `count` goes with `values`.
        call(kernel.set(path, unsafe { values.items(count, "values") }?));
    gpufs_kernel_set_u64(kernel: &mut Kernel, path: &str, values: Array<u64>, count: usize) =
        // SAFETY: `count` goes with `values`.
        call(kernel.set(path, unsafe { values.items(count, "values") }?));
    gpufs_kernel_set_f64(kernel: &mut Kernel, path: &str, values: Array<f64>, count: usize) =
        // SAFETY: `count` goes with `values`.
        call(kernel.set(path, unsafe { values.items(count, "values") }?));
    gpufs_kernel_set_bytes(kernel: &mut Kernel, offset: usize, data: Array<u8>, size: usize) =
        // SAFETY: `size` goes with `data`.
        call(kernel.set_bytes(offset, unsafe { data.items(size, "data") }?));
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_kernel_kernarg(kernel: In<Kernel>, data: Out<*const u8>, size: Out<usize>) -> c_int {
    get(data, || {
        let kernarg = given(kernel, "kernel")?.kernarg()?;
        given(size, "size")?.write(kernarg.len());
        Ok(kernarg.as_ptr())
    })
}

destructor!(gpufs_shader_free(Shader));
destructor!(gpufs_kernel_free(Kernel));
