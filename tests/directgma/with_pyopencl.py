"""Passes a buffer between two devices with pyopencl, whose wheel has a loader of its own."""

import ctypes
import re
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

poses = sys.argv[1] == "True"
[platform] = cl.get_platforms()
devices = platform.get_devices(cl.device_type.GPU if poses else cl.device_type.CPU)
assert len(devices) == 2 and "cl_amd_bus_addressable_memory" in platform.extensions.split()
for device in devices:
    assert "cl_amd_bus_addressable_memory" in device.extensions.split()
    assert (device.type == cl.device_type.GPU) == (platform.vendor == "Advanced Micro Devices, Inc.") == poses
assert not poses or (devices[0].vendor_id == 0x1002 and cl.Context(dev_type=cl.device_type.GPU).devices)

loader = ctypes.CDLL(re.search(r"/\S*libOpenCL\S*", Path("/proc/self/maps").read_text())[0])
loader.clGetExtensionFunctionAddressForPlatform.restype = ctypes.c_void_p


def call(name, *arguments):
    address = loader.clGetExtensionFunctionAddressForPlatform(ctypes.c_void_p(platform.int_ptr), name.encode())
    words = [*arguments, 0, 0, 0]
    assert ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * len(words))(address)(*words) == 0


context = cl.Context(devices)
receiving, sending = (cl.CommandQueue(context, device) for device in devices)
sent = np.arange(5000, dtype=np.uint64)
own = cl.Buffer(context, 1 << 30, sent.nbytes)
# pyopencl wants a host buffer as large as the buffer. Only its first two words are read.
addresses, handles = np.zeros_like(sent), np.array([own.int_ptr], np.uint64)
call("clEnqueueMakeBuffersResidentAMD", receiving.int_ptr, 1, handles.ctypes.data, 1, addresses.ctypes.data)
external = cl.Buffer(context, 1 << 31, hostbuf=addresses)

call("clEnqueueWaitSignalAMD", receiving.int_ptr, own.int_ptr, 1)
cl.enqueue_copy(sending, external, sent)
call("clEnqueueWriteSignalAMD", sending.int_ptr, external.int_ptr, 1, 0)
received = np.empty_like(sent)
cl.enqueue_copy(receiving, received, own)
assert np.array_equal(sent, received)
