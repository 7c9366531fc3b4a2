//! `gpufs_frame_writer` and `gpufs_frame_reader`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use gpufs_api::{Buffer, BusAddress, Device, Frame, FrameFormat, FrameReader, FrameWriter};

use crate::abi::{Array, In, New, Out, Owned, Result, Text, call, free, get, given, make, point, timeout};
use crate::buffer::Address;

/// `GPUFS_END_OF_STREAM`
const END_OF_STREAM: c_int = 1;

/// `gpufs_frame_format`
#[repr(C)]
struct Format {
    pixel_format: [u8; 32],
    frame_bytes: u64,
    width: u32,
    height: u32,
    stride: u32,
    rate: [u32; 2],
    slots: u32,
}

/// `gpufs_frame`
#[repr(C)]
struct Slot {
    data: *mut c_void,
    offset: u64,
    number: u64,
    time_ns: i64,
    captured_ns: u64,
}

impl Slot {
    fn new(frame: Frame, slots: &Buffer<u8>) -> Self {
        let Frame { offset, number, time_ns, captured_ns, .. } = frame;
        let data = slots.mapped().map_or(null_mut(), |cells| cells[offset..].as_ptr().cast_mut().cast());
        Self { data, offset: offset as u64, number, time_ns, captured_ns }
    }
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_create(
    device: In<Device>,
    name: Text,
    format: In<Format>,
    out: New<FrameWriter>,
) -> c_int {
    make(out, || {
        let (device, given) = (given(device, "device")?, given(format, "format")?);
        let pixels = String::from_utf8_lossy(given.pixel_format.split(|&byte| byte == 0).next().unwrap_or_default());
        let mut format = FrameFormat::new(&pixels, given.width, given.height, given.frame_bytes);
        (format.stride, format.rate) = (given.stride, given.rate);
        format.slots = if given.slots == 0 { format.slots } else { given.slots };
        Ok(FrameWriter::create(device, name.optional("name")?, &format)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_address(writer: In<FrameWriter>, out: Out<Address>) -> c_int {
    get(out, || Ok(given(writer, "writer")?.bus_address().into()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_share(writer: In<FrameWriter>, users: Array<Text>, count: usize) -> c_int {
    call(|| {
        let writer = given(writer, "writer")?;
        // SAFETY: `count` goes with `users`.
        let users = unsafe { users.items(count, "users") }?.iter().map(|user| user.required("a user"));
        Ok(writer.share(&users.collect::<Result<Vec<_>>>()?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_buffer(writer: In<FrameWriter>, timeout_ns: u64, out: New<Buffer<u8>>) -> c_int {
    point(out, || Ok(std::ptr::from_ref(given(writer, "writer")?.buffer(timeout(timeout_ns))?).cast_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_acquire(writer: In<FrameWriter>, timeout_ns: u64, out: Out<Slot>) -> c_int {
    get(out, || {
        let writer = given(writer, "writer")?;
        Ok(Slot::new(writer.acquire(timeout(timeout_ns))?, writer.buffer(None)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_publish(writer: In<FrameWriter>, frame: In<Slot>) -> c_int {
    call(|| {
        let (writer, slot, mut frame) = (given(writer, "writer")?, given(frame, "frame")?, Frame::default());
        (frame.offset, frame.number) = (slot.offset as usize, slot.number);
        (frame.time_ns, frame.captured_ns) = (slot.time_ns, slot.captured_ns);
        Ok(writer.publish(&frame)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_finish(writer: In<FrameWriter>, timeout_ns: u64) -> c_int {
    call(|| Ok(given(writer, "writer")?.finish(timeout(timeout_ns))?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_free(writer: Owned<FrameWriter>) {
    free(writer);
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_open(device: In<Device>, name: Text, timeout_ns: u64, out: New<FrameReader>) -> c_int {
    make(out, || Ok(FrameReader::open(given(device, "device")?, name.required("name")?, timeout(timeout_ns))?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_open_at(device: In<Device>, address: In<Address>, out: New<FrameReader>) -> c_int {
    make(out, || {
        let (device, at) = (given(device, "device")?, given(address, "address")?);
        Ok(FrameReader::open_at(device, BusAddress::new(at.size, at.surface, at.marker))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_format(reader: In<FrameReader>, out: Out<Format>) -> c_int {
    get(out, || {
        let format = given(reader, "reader")?.format();
        let (&FrameFormat { frame_bytes, width, height, stride, rate, slots, .. }, mut pixel_format) =
            (format, [0; 32]);
        pixel_format[..31].iter_mut().zip(format.pixel_format.bytes()).for_each(|(to, byte)| *to = byte);
        Ok(Format { pixel_format, frame_bytes, width, height, stride, rate, slots })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_buffer(reader: In<FrameReader>, out: New<Buffer<u8>>) -> c_int {
    point(out, || Ok(std::ptr::from_ref(given(reader, "reader")?.buffer()).cast_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_acquire(reader: In<FrameReader>, timeout_ns: u64, out: Out<Slot>) -> c_int {
    let mut ended = false;
    let status = call(|| {
        let (reader, out) = (given(reader, "reader")?, given(out, "the place for the result")?);
        match reader.acquire(timeout(timeout_ns))? {
            Some(frame) => _ = out.write(Slot::new(frame, reader.buffer())),
            None => ended = true,
        }
        Ok(())
    });
    if ended { END_OF_STREAM } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_release(reader: In<FrameReader>) -> c_int {
    call(|| Ok(given(reader, "reader")?.release()?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_reader_free(reader: Owned<FrameReader>) {
    free(reader);
}
