//! The side of a ring that frames go to.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::format::{Offer, check_free, taken};
use super::{ACCEPTED, DESCRIPTION_BYTES, END, Frame, FrameFormat, by_name, holds, or_gone, populate, text};
use crate::{Buffer, BusAddress, Condition, Device, Error, ErrorKind, Marker, Result};

const GONE: &str = "the ring's writer has gone without ending its stream";

/// Takes the frames of one [`FrameWriter`](crate::FrameWriter), in order, and owns the memory that they arrive in.
///
/// One thread may acquire while another releases.
#[derive(Debug)]
pub struct FrameReader {
    format: FrameFormat,
    slots: Buffer<u8>,
    marker: Marker,
    /// The writer's marker.
    published: Marker,
    /// Held by whoever is about to raise `acquired`.
    acquiring: Mutex<()>,
    acquired: AtomicI64,
    released: Mutex<i64>,
}

impl FrameReader {
    /// Joins the ring `NAME` or `USER/NAME`, and waits for it to be made if need be.
    pub fn open(device: &Device, name: &str, timeout: Option<Duration>) -> Result<Self> {
        by_name(device, name, timeout, |address| Self::open_at(device, address))
    }

    /// Joins the ring at a [writer's address](crate::FrameWriter::bus_address). A ring has one reader, once.
    pub fn open_at(device: &Device, address: BusAddress) -> Result<Self> {
        let Offer { window, format, user } = Offer::open(device, address)?;
        let published = window.marker().map_err(or_gone(GONE))?;
        let slots = device.host_buffer(format.buffer_bytes())?;
        if let Some(user) = user.filter(|user| *user != device.root_info.user) {
            slots.share(&[&user])?;
        }
        populate(&slots);
        let marker = slots.marker()?;
        check_free(&window).map_err(or_gone(GONE))?;
        let request = format!("{}\n", slots.bus_address());
        window.write(DESCRIPTION_BYTES, request.as_bytes()).map_err(or_gone(GONE))?;
        let (acquiring, acquired, released) = Default::default();
        Ok(Self { format, slots, marker, published, acquiring, acquired, released })
    }

    /// What the writer says of its frames. Nothing has checked that the sizes agree with the pixel format.
    pub fn format(&self) -> &FrameFormat {
        &self.format
    }

    /// The buffer that holds the slots.
    pub fn buffer(&self) -> &Buffer<u8> {
        &self.slots
    }

    /// Waits for the next frame, whose slot is this side's until it is released. `None` is the end of the stream.
    ///
    /// If the writer dies, all that it had published comes first, and then [`ErrorKind::Gone`].
    pub fn acquire(&self, timeout: Option<Duration>) -> Result<Option<Frame>> {
        let _turn = self.acquiring.lock();
        let (index, slots) = (self.acquired.load(SeqCst), self.format.slots);
        if index - *self.released.lock() >= slots.into() {
            return Err(Error::invalid(format_args!("all {slots} slots are acquired; release one first")));
        }
        self.published.wait(Condition::AtLeast(index + 1), timeout).map_err(or_gone(GONE))?;
        if index == 0 && text(&self.slots, ACCEPTED, 1)?.is_empty() {
            return Err(taken());
        }
        match holds(&self.published, Condition::Equal(END + index)) {
            Ok(true) => return Ok(None),
            Err(error) if error.kind() != ErrorKind::Gone => return Err(error),
            _ => {}
        }
        let mut record = [[0; 8]; 4];
        self.slots.read(self.format.record(index), record.as_flattened_mut())?;
        let [skipped, time_ns, captured_ns, _] = record.map(u64::from_le_bytes);
        let interlacing = std::array::from_fn(|letter| record[3][letter]);
        self.acquired.store(index + 1, SeqCst);
        let number = skipped.wrapping_add(index as u64);
        Ok(Some(Frame { offset: self.format.slot(index), number, time_ns: time_ns as i64, captured_ns, interlacing }))
    }

    /// Gives the writer back the slot that was acquired first.
    pub fn release(&self) -> Result<()> {
        let mut released = self.released.lock();
        if *released >= self.acquired.load(SeqCst) {
            return Err(Error::invalid("no frame is acquired"));
        }
        self.marker.set(*released + 1)?;
        *released += 1;
        Ok(())
    }
}
