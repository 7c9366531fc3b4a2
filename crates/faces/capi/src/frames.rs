//! `gpufs_frame_writer` and `gpufs_frame_reader`.

use std::ffi::{c_int, c_void};
use std::ptr::{from_ref, null_mut};
use std::time::Duration;

use gpufs_library::{Buffer, Device, Frame, FrameFormat, FrameReader, FrameWriter};

use crate::abi::*;
use crate::buffer::{Address, names};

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

fn create_writer(device: &Device, name: Option<&str>, given: &Format) -> Result<FrameWriter> {
    let pixels = String::from_utf8_lossy(given.pixel_format.split(|&byte| byte == 0).next().unwrap_or_default());
    let mut format = FrameFormat::new(&pixels, given.width, given.height, given.frame_bytes);
    (format.stride, format.rate) = (given.stride, given.rate);
    format.slots = if given.slots == 0 { format.slots } else { given.slots };
    FrameWriter::create(device, name, &format)
}

functions! {
    gpufs_frame_writer_create(device: &Device, name: Option<&str>, format: &Format; out: New<FrameWriter>) =
        make(create_writer(device, name, format));
    gpufs_frame_writer_address(writer: &FrameWriter; out: Out<Address>) = get(Ok(writer.bus_address().into()));
    gpufs_frame_writer_share(writer: &FrameWriter, users: Array<Text>, count: usize) =
        // SAFETY: `count` goes with `users`.
        call(writer.share(&unsafe { names(users, count) }?));
    gpufs_frame_writer_buffer(writer: &FrameWriter, timeout: Option<Duration>; out: New<Buffer<u8>>) =
        point(Ok(from_ref(writer.buffer(timeout)?).cast_mut()));
    gpufs_frame_writer_acquire(writer: &FrameWriter, timeout: Option<Duration>; out: Out<Slot>) =
        get(Ok(Slot::new(writer.acquire(timeout)?, writer.buffer(None)?)));
    gpufs_frame_writer_publish(writer: &FrameWriter, frame: &Slot) = call({
        let mut own = Frame::default();
        (own.offset, own.number) = (frame.offset as usize, frame.number);
        (own.time_ns, own.captured_ns) = (frame.time_ns, frame.captured_ns);
        writer.publish(&own)
    });
    gpufs_frame_writer_finish(writer: &FrameWriter, timeout: Option<Duration>) = call(writer.finish(timeout));

    gpufs_frame_reader_open(device: &Device, name: &str, timeout: Option<Duration>; out: New<FrameReader>) =
        make(FrameReader::open(device, name, timeout));
    gpufs_frame_reader_open_at(device: &Device, address: &Address; out: New<FrameReader>) =
        make(FrameReader::open_at(device, address.into()));
    gpufs_frame_reader_format(reader: &FrameReader; out: Out<Format>) = get({
        let &FrameFormat { frame_bytes, width, height, stride, rate, slots, .. } = reader.format();
        let mut pixel_format = [0; 32];
        pixel_format[..31].iter_mut().zip(reader.format().pixel_format.bytes()).for_each(|(to, byte)| *to = byte);
        Ok(Format { pixel_format, frame_bytes, width, height, stride, rate, slots })
    });
    gpufs_frame_reader_buffer(reader: &FrameReader; out: New<Buffer<u8>>) =
        point(Ok(from_ref(reader.buffer()).cast_mut()));
    gpufs_frame_reader_release(reader: &FrameReader) = call(reader.release());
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

destructor!(gpufs_frame_writer_free(FrameWriter));
destructor!(gpufs_frame_reader_free(FrameReader));
