//! The side of a ring that frames come from.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use parking_lot::Mutex;

use super::{ACCEPTED, ADDRESS_BYTES, DESCRIPTION_BYTES, END, Frame, FrameFormat, PAGE};
use super::{holds, or_gone, outlasting, poll, populate, text};
use crate::{Buffer, BusAddress, Condition, Device, Error, Marker, Result};

const GONE: &str = "the ring's reader has gone";

/// Sends frames to one [`FrameReader`](crate::FrameReader), of any process, by writing them into its memory.
///
/// One thread may acquire while another publishes. Dropping it before [`finish`](Self::finish) is as dying: the reader
/// gets the frames that were published, and then an error.
#[derive(Debug)]
pub struct FrameWriter {
    device: Device,
    format: FrameFormat,
    offer: Buffer<u8>,
    marker: Marker,
    reader: OnceLock<Reader>,
    /// Held by whoever is about to raise `acquired`.
    acquiring: Mutex<()>,
    acquired: AtomicI64,
    /// What the marker was last set to.
    published: Mutex<i64>,
    /// Frames that were dropped before the last one that was published.
    skipped: AtomicI64,
}

#[derive(Debug)]
struct Reader {
    slots: Buffer<u8>,
    released: Marker,
}

impl FrameWriter {
    /// Makes a ring, and does not wait for its reader. One with no name is found by its [address](Self::bus_address).
    pub fn create(device: &Device, name: Option<&str>, format: &FrameFormat) -> Result<Self> {
        let description = format.describe(&device.root_info.user)?;
        let offer = device.host_buffer(PAGE as usize)?;
        offer.write(0, description.as_bytes())?;
        let marker = offer.marker()?;
        name.map_or(Ok(()), |name| outlasting(None, || offer.set_name(name)))?;
        let (reader, acquiring, acquired, published, skipped) = Default::default();
        let (device, format) = (device.clone(), format.clone());
        Ok(Self { device, format, offer, marker, reader, acquiring, acquired, published, skipped })
    }

    /// What [`FrameReader::open_at`](crate::FrameReader::open_at) needs.
    pub fn bus_address(&self) -> BusAddress {
        self.offer.bus_address()
    }

    /// Lets one of these users be the reader, in place of any named before.
    pub fn share(&self, users: &[&str]) -> Result<()> {
        self.offer.share(users)
    }

    /// Waits until there is a reader, and gives the buffer that holds the slots. It fails if the reader has gone again.
    pub fn buffer(&self, timeout: Option<Duration>) -> Result<&Buffer<u8>> {
        let reader = self.reader(timeout)?;
        holds(&reader.released, Condition::Equal(i64::MIN)).map_err(or_gone(GONE))?;
        Ok(&reader.slots)
    }

    /// Waits for a reader and a free slot. To drop a frame rather than wait, give a timeout of zero.
    ///
    /// The frame has the next number, the time that the rate gives it, and now as when it was captured.
    pub fn acquire(&self, timeout: Option<Duration>) -> Result<Frame> {
        let (_turn, start) = (self.acquiring.lock(), std::time::Instant::now());
        let (index, slots) = (self.acquired.load(SeqCst), i64::from(self.format.slots));
        match *self.published.lock() {
            END.. => return Err(Error::invalid("the stream has been finished")),
            published if index - published >= slots => {
                return Err(Error::invalid(format_args!("all {slots} slots are acquired; publish one first")));
            }
            _ => {}
        }
        self.buffer(timeout)?;
        let (reader, left) = (self.reader(None)?, timeout.map(|timeout| timeout.saturating_sub(start.elapsed())));
        if index >= slots {
            reader.released.wait(Condition::AtLeast(index + 1 - slots), left).map_err(or_gone(GONE))?;
        }
        self.acquired.store(index + 1, SeqCst);
        let (number, [frames, seconds]) = (index.wrapping_add(self.skipped.load(SeqCst)) as u64, self.format.rate);
        let time_ns = (u128::from(number) * u128::from(seconds) * 1_000_000_000).checked_div(frames.into());
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from);
        let (time_ns, captured_ns) = (time_ns.unwrap_or(0) as i64, now.as_nanos() as u64);
        Ok(Frame { offset: self.format.slot(index), number, time_ns, captured_ns, interlacing: [0; 3] })
    }

    /// Hands the reader the frame that was acquired first, with these numbers.
    pub fn publish(&self, frame: &Frame) -> Result<()> {
        let mut published = self.published.lock();
        let index = *published;
        if index >= self.acquired.load(SeqCst) || frame.offset != self.format.slot(index) {
            return Err(Error::invalid("frames are published once each, in the order in which they were acquired"));
        }
        let skipped = frame.number.wrapping_sub(index as u64);
        let mut record = [skipped, frame.time_ns as u64, frame.captured_ns, 0].map(u64::to_le_bytes);
        record[3][..3].copy_from_slice(&frame.interlacing);
        self.reader(None)?.slots.write(self.format.record(index), record.as_flattened()).map_err(or_gone(GONE))?;
        self.marker.set(index + 1)?;
        self.skipped.store(skipped as i64, SeqCst);
        *published += 1;
        Ok(())
    }

    /// Ends the stream. It waits for a reader if there has been none, but not for it to read: the writer may go at once.
    pub fn finish(&self, timeout: Option<Duration>) -> Result<()> {
        self.reader(timeout)?;
        let mut published = self.published.lock();
        *published |= END;
        self.marker.set(*published)
    }

    fn reader(&self, timeout: Option<Duration>) -> Result<&Reader> {
        poll(timeout, "the ring has no reader yet", || {
            // Two threads must not accept two readers.
            let _turn = self.reader.get().is_none().then(|| self.published.lock());
            if self.reader.get().is_none()
                && let Some(reader) = self.accept()?
            {
                return Ok(Some(self.reader.get_or_init(|| reader)));
            }
            Ok(self.reader.get())
        })
    }

    fn accept(&self) -> Result<Option<Reader>> {
        self.marker.object().session.check_alive()?;
        let request = || text(&self.offer, DESCRIPTION_BYTES, ADDRESS_BYTES);
        let seen = request()?;
        let Some((line, _)) = seen.split_once('\n') else { return Ok(None) };
        match line.parse().and_then(|address| self.open(address)) {
            Ok(reader) => Ok(Some(reader)),
            // Two readers wrote at once.
            Err(_) if request()? != seen => Ok(None),
            Err(error) => Err(or_gone(GONE)(error)),
        }
    }

    fn open(&self, address: BusAddress) -> Result<Reader> {
        let (size, needed) = (address.size, self.format.buffer_bytes() as u64);
        if size < needed {
            return Err(Error::invalid(format_args!(
                "the reader's buffer has {size} bytes, and the ring needs {needed}"
            )));
        }
        let slots = self.device.window(BusAddress { size: needed, ..address })?;
        let released = slots.marker()?;
        populate(&slots);
        slots.write(ACCEPTED, &[1])?;
        Ok(Reader { slots, released })
    }
}
