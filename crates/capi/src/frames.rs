//! `gpufs_frame_writer` and `gpufs_frame_reader`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use gpufs_api::{Buffer, BusAddress, Device, Frame, FrameFormat, FrameReader, FrameWriter};

use crate::abi::{Array, Failure, In, New, Out, Owned, Result, Text, call, free, get, given, make, point, timeout};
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

/// With a frame that it gave out, since only the library can make one.
struct Writer(FrameWriter, std::sync::OnceLock<(Frame, *mut u8)>);

impl Slot {
    fn new(frame: Frame, slots: *mut u8) -> Self {
        let Frame { offset, number, time_ns, captured_ns, .. } = frame;
        let data = if slots.is_null() { null_mut() } else { slots.wrapping_add(offset).cast() };
        Self { data, offset: offset as u64, number, time_ns, captured_ns }
    }
}

fn memory(slots: &Buffer<u8>) -> *mut u8 {
    slots.mapped().map_or(null_mut(), |cells| cells.as_ptr().cast_mut().cast())
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_create(device: In<Device>, name: Text, format: In<Format>, out: New<Writer>) -> c_int {
    make(out, || {
        let (device, given) = (given(device, "device")?, given(format, "format")?);
        let pixels = String::from_utf8_lossy(given.pixel_format.split(|&byte| byte == 0).next().unwrap_or_default());
        let mut format = FrameFormat::new(&pixels, given.width, given.height, given.frame_bytes);
        (format.stride, format.rate) = (given.stride, given.rate);
        format.slots = if given.slots == 0 { format.slots } else { given.slots };
        Ok(Writer(FrameWriter::create(device, name.optional("name")?, &format)?, Default::default()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_address(writer: In<Writer>, out: Out<Address>) -> c_int {
    get(out, || Ok(given(writer, "writer")?.0.bus_address().into()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_share(writer: In<Writer>, users: Array<Text>, count: usize) -> c_int {
    call(|| {
        let writer = given(writer, "writer")?;
        // SAFETY: `count` goes with `users`.
        let users = unsafe { users.items(count, "users") }?.iter().map(|user| user.required("a user"));
        Ok(writer.0.share(&users.collect::<Result<Vec<_>>>()?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_buffer(writer: In<Writer>, timeout_ns: u64, out: New<Buffer<u8>>) -> c_int {
    point(out, || Ok(std::ptr::from_ref(given(writer, "writer")?.0.buffer(timeout(timeout_ns))?).cast_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_acquire(writer: In<Writer>, timeout_ns: u64, out: Out<Slot>) -> c_int {
    get(out, || {
        let Writer(writer, first) = given(writer, "writer")?;
        let frame = writer.acquire(timeout(timeout_ns))?;
        let &(_, slots) = match first.get() {
            Some(first) => first,
            None => writer.buffer(None).map(|slots| first.get_or_init(|| (frame, memory(slots))))?,
        };
        Ok(Slot::new(frame, slots))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_publish(writer: In<Writer>, frame: In<Slot>) -> c_int {
    call(|| {
        let (Writer(writer, first), slot) = (given(writer, "writer")?, given(frame, "frame")?);
        let &(mut frame, _) = first.get().ok_or_else(|| Failure::invalid("no frame is acquired".into()))?;
        (frame.offset, frame.number) = (slot.offset as usize, slot.number);
        (frame.time_ns, frame.captured_ns) = (slot.time_ns, slot.captured_ns);
        Ok(writer.publish(&frame)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_finish(writer: In<Writer>, timeout_ns: u64) -> c_int {
    call(|| Ok(given(writer, "writer")?.0.finish(timeout(timeout_ns))?))
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_frame_writer_free(writer: Owned<Writer>) {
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
        let (&FrameFormat { frame_bytes, width, height, stride, rate, slots, .. }, mut pixel_format) = (format, [0; 32]);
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
            Some(frame) => _ = out.write(Slot::new(frame, memory(reader.buffer()))),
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
