//! `CL_DEVICE_TOPOLOGY_AMD`, by which AMD's programs tell their devices apart, and match them with displays.

use crate::abi::*;
use crate::driver::{entry, hooks};
use crate::platform::POSES_AS_AMD;

const PCIE: u32 = 1;
/// Where a `cl_device_topology_amd` has the bus's number.
const BUS: usize = 21;

/// A platform's devices are on the buses 1, 2 and so on, as the adapters of `libgpufs_adl.so` are.
fn topology(device: Handle) -> Result<[u8; 24]> {
    let list = entry!(clGetDeviceIDs(Handle, u64, u32, Pointer, Out<u32>) -> Code, in install::BELOW);
    let query = |of, name, room, value, size: Out<usize>| clGetDeviceInfo(of, name, room, value, size);
    let platform = ask(query, device, CL_DEVICE_PLATFORM)?;
    let devices = list_all(|room, devices, count| list(platform, CL_DEVICE_TYPE_ALL, room, devices, count))?;
    let mut topology = [0; 24];
    topology[..4].copy_from_slice(&PCIE.to_ne_bytes());
    topology[BUS] = devices.iter().position(|&known| known == device).ok_or(CL_INVALID_VALUE)? as u8 + 1;
    Ok(topology)
}

hooks! { install, below;
    fn clGetDeviceInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        if name != CL_DEVICE_TOPOLOGY_AMD || !*POSES_AS_AMD || below(of, name, 0, Pointer::NULL, None) == CL_SUCCESS {
            return below(of, name, room, value, size);
        }
        // SAFETY: they are this query's.
        code(|| check(unsafe { Answer::new(room, value, size) }.give(&topology(of)?)))
    }
}
