//! What this machine lacks of all that gpufs can use. The manual says how to get it.

use std::{env, fs};

use gpufs_languages::find_program;
use gpufs_server::devices::Devices;
use gpufs_wire::{BackendType, Capabilities};
use nix::unistd::{AccessFlags, access, geteuid};

use crate::say;

const READ_AND_WRITE: AccessFlags = AccessFlags::R_OK.union(AccessFlags::W_OK);

/// Prints a line for each thing. `devices` are all that this machine has.
pub fn report(devices: &[Capabilities]) {
    let has = |backend| devices.iter().any(|device| device.backend_type == backend);
    let mut lacks = Vec::new();
    if has(BackendType::Interpreter) && env::var_os("GPUFS_LLVM").is_none_or(|choice| choice.is_empty()) {
        lacks.push("libLLVM 15 or later, to compile for the CPU".into());
    }
    if !devices.iter().any(Capabilities::is_gpu) {
        let failure = (!has(BackendType::Vulkan)).then(|| Devices::new(None).open("vulkan").err()).flatten();
        let cause = failure.map_or("Vulkan has only a driver that imitates one".into(), |error| error.to_string());
        lacks.push(format!("a GPU, which `cpu` does not need ({cause})"));
        let nodes = fs::read_dir("/dev/dri").into_iter().flatten().flatten();
        let nodes = nodes.filter(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"));
        let closed = nodes.map(|node| node.path()).filter(|node| access(node, READ_AND_WRITE).is_err());
        lacks.extend(closed.map(|node| format!("the right to open {}: join its group", node.display())));
    }
    if find_program(&["glslang", "glslangValidator"]).is_none() {
        let languages = if find_program(&["dxc", "slangc"]).is_some() { "GLSL" } else { "GLSL and HLSL" };
        lacks.push(format!("glslang, for {languages} (WGSL and SPIR-V need nothing)"));
    }
    if access("/dev/fuse", READ_AND_WRITE).is_err() {
        lacks.push("/dev/fuse, for mounts: modprobe fuse, or give a container --device /dev/fuse".into());
    } else if !geteuid().is_root() && find_program(&["fusermount3", "fusermount"]).is_none() {
        lacks.push("fusermount3, for mounts".into());
    }
    lacks.iter().for_each(|lack| say(format_args!("missing: {lack}")));
    if !lacks.is_empty() {
        say(format_args!("the manual says what to install: see \"What is missing\" in docs/install.md"));
    }
}
