"""Asks AMD's display library for its adapters, and prints each one's screen. The offsets are those of ADL's headers."""

import ctypes as c
import struct

adl, xlib, libc = c.CDLL("libatiadlxx.so"), c.CDLL("libX11.so.6"), c.CDLL(None)
xlib.XOpenDisplay.restype = c.c_void_p
ADAPTER, DISPLAY, MODE = struct.Struct("2i256s4i256s256s3i256s"), struct.Struct("5i256s256s5i"), struct.Struct("10if4i")
count, pointer, adapters = c.c_int(), c.c_void_p(), c.create_string_buffer(2 * ADAPTER.size)


def only(layout, function, *arguments):
    assert function(*arguments, c.byref(count), c.byref(pointer), 0) == 0 and count.value == 1
    fields = layout.unpack(c.string_at(pointer, layout.size))
    libc.free(pointer)
    return fields


assert adl.ADL_Adapter_NumberOfAdapters_Get(c.byref(count)) == -2
assert adl.ADL_Main_Control_Create(None, 1) == -11
if adl.ADL_Main_Control_Create(libc.malloc, 1) != 0:
    raise SystemExit(3)
assert adl.ADL_Adapter_NumberOfAdapters_Get(None) == -9
assert adl.ADL_Adapter_NumberOfAdapters_Get(c.byref(count)) == 0 and count.value == 2
assert adl.ADL_Adapter_AdapterInfo_Get(adapters, len(adapters) - 1) == -4
assert adl.ADL_Adapter_AdapterInfo_Get(adapters, len(adapters)) == 0
for index, adapter in enumerate(ADAPTER.iter_unpack(adapters.raw)):
    assert (adapter[0], adapter[1], adapter[3]) == (ADAPTER.size, index, index + 1)
    assert adl.ADL_Adapter_Active_Get(index, c.byref(count)) == 0 and count.value == 1
    display = only(DISPLAY, adl.ADL_Display_DisplayInfo_Get, index)
    assert (display[2], display[-1]) == (index, 3)
    connection = c.c_void_p(xlib.XOpenDisplay(adapter[8]))
    assert xlib.XDefaultScreen(connection) == adapter[10]
    assert xlib.XInternAtom(connection, b"_MOTIF_WM_HINTS", True)
    print(adapter[10], *only(MODE, adl.ADL_Display_Modes_Get, index, -1)[7:10])
assert adl.ADL_Adapter_Active_Get(2, c.byref(count)) == -5
assert adl.ADL_Display_Modes_Get(0, 1, c.byref(count), c.byref(pointer)) == -7
for name in "Position", "Size", "Property":
    assert adl[f"ADL_Display_{name}_Get"](0, 0, *[None] * 10) == -8
assert adl.ADL_Main_Control_Destroy() == 0
