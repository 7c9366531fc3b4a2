//! A buffer as an image(6) file. What is written is decoded aside, so a bad file leaves the buffer as it was.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpufs_engine::{Buffer, Cancel, Contents};
use gpufs_limits::Charge;
use parking_lot::Mutex;

use crate::image::{self, Decoder, HEADER_BYTES, Image, Shape};
use crate::tree::Tree;
use crate::{Error, File, Result};

/// The pixels of all the images that are being written to one tree: 8192 by 8192 of four bytes.
pub const MAX_IMAGE_BYTES: u64 = 256 << 20;
/// What one tree holds of writes that overtook others.
const MAX_EARLY_BYTES: u64 = 32 << 20;
/// What each of those is charged beyond its bytes.
const PIECE_OVERHEAD: u64 = 128;

/// What a tree knows of the images that are being written to it.
#[derive(Default)]
pub struct Arrivals {
    pixel_bytes: AtomicU64,
    early_bytes: AtomicU64,
}

impl From<image::Error> for Error {
    fn from(cause: image::Error) -> Self {
        let errno = if matches!(cause, image::Error::TooLarge { .. }) { libc::EFBIG } else { libc::EINVAL };
        Self::new(errno, cause.to_string())
    }
}

pub fn len(buffer: &Buffer) -> u64 {
    Shape::of(buffer).map_or(0, |shape| HEADER_BYTES as u64 + shape.bytes())
}

/// The `image` command. A buffer that is still to be filled takes any shape.
pub fn set_shape(buffer: &Buffer, shape: Shape) -> Result<()> {
    let status = buffer.status()?;
    if status.fixed || status.size > 0 {
        check_fit(shape, status.size, libc::EINVAL)?;
    }
    buffer.set_image(shape.stored());
    Ok(())
}

fn check_fit(shape: Shape, size: u64, errno: i32) -> Result<()> {
    let (Shape { width, height, chan }, bytes) = (shape, shape.bytes());
    if bytes > size {
        let message = format!("a {width}x{height} {chan} image needs {bytes} bytes, and the buffer has {size}");
        return Err(Error::new(errno, message));
    }
    Ok(())
}

/// Adds to a count, unless that would pass the limit.
fn charge(count: &AtomicU64, bytes: u64, limit: u64) -> bool {
    count.fetch_update(Relaxed, Relaxed, |held| Some(held + bytes).filter(|&sum| sum <= limit)).is_ok()
}

pub struct ImageFile {
    tree: Arc<Tree>,
    buffer: Arc<Buffer>,
    arrival: Mutex<Option<Arrival>>,
}

/// One file on its way in.
struct Arrival {
    tree: Arc<Tree>,
    decoder: Decoder,
    /// The offset that the decoder has reached.
    next: u64,
    /// Pieces from beyond that, by offset. A client may have several writes under way.
    early: BTreeMap<u64, Vec<u8>>,
    /// Its share of `Arrivals::pixel_bytes`.
    charged: u64,
    memory: Charge,
    /// Once it is in the buffer, or refused.
    outcome: Option<Result<()>>,
}

impl ImageFile {
    pub fn new(tree: Arc<Tree>, buffer: Arc<Buffer>) -> Self {
        Self { tree, buffer, arrival: Mutex::default() }
    }
}

impl File for ImageFile {
    fn read(&self, offset: u64, into: &mut [u8], _cancel: &Cancel) -> Result<usize> {
        let size = self.buffer.size()?;
        let shapeless =
            || Error::new(libc::EINVAL, "the buffer is no image yet; 'image WIDTH HEIGHT CHAN' makes it one");
        let shape = Shape::of(&self.buffer).ok_or_else(shapeless)?;
        check_fit(shape, size, libc::EINVAL)?;
        let header = shape.header();
        let count = (HEADER_BYTES as u64 + shape.bytes()).saturating_sub(offset).min(into.len() as u64) as usize;
        let header = &header[offset.min(HEADER_BYTES as u64) as usize..];
        let (text, pixels) = into[..count].split_at_mut(header.len().min(count));
        text.copy_from_slice(&header[..text.len()]);
        Ok(text.len() + self.buffer.read(offset.saturating_sub(HEADER_BYTES as u64), pixels)?)
    }

    fn write(&self, offset: u64, data: &[u8], _cancel: &Cancel) -> Result<()> {
        self.buffer.size()?;
        let mut arrival = self.arrival.lock();
        if data.is_empty() {
            // If no more comes, this was an empty file.
            arrival.get_or_insert_with(|| Arrival::new(self.tree.clone()));
            return Ok(());
        }
        arrival.take_if(|arrival| offset == 0 && (arrival.next > 0 || arrival.outcome.is_some()));
        let arrival = arrival.get_or_insert_with(|| Arrival::new(self.tree.clone()));
        let outcome = arrival.take(offset, data, &self.buffer);
        if outcome.is_err() {
            arrival.end(outcome.clone());
        }
        outcome
    }

    fn is_unfinished(&self) -> bool {
        self.arrival.lock().as_ref().is_some_and(|arrival| arrival.outcome.is_none())
    }

    fn finish(&self, _cancel: &Cancel) -> Result<()> {
        match &*self.arrival.lock() {
            // With an outcome, a write has said what was wrong.
            Some(Arrival { outcome: None, decoder, .. }) => Err(decoder.shortfall().into()),
            _ => Ok(()),
        }
    }
}

impl Arrival {
    fn new(tree: Arc<Tree>) -> Self {
        let decoder = Decoder::new(MAX_IMAGE_BYTES.min(tree.space.device().max_buffer_bytes));
        let memory = tree.space.account().no_overhead();
        Self { tree, decoder, next: 0, early: BTreeMap::new(), charged: 0, memory, outcome: None }
    }

    fn take(&mut self, offset: u64, data: &[u8], buffer: &Buffer) -> Result<()> {
        if let Some(outcome) = &self.outcome {
            return outcome.clone().and(Err(image::Error::Excess.into()));
        } else if offset < self.next || self.early.contains_key(&offset) {
            return Err(written_twice(offset));
        } else if offset > self.next {
            if !charge(&self.tree.images.early_bytes, data.len() as u64 + PIECE_OVERHEAD, MAX_EARLY_BYTES) {
                let message = format!("an image is written from its start, and byte {} has not come", self.next);
                return Err(Error::new(libc::ENOBUFS, message));
            }
            self.early.insert(offset, data.to_vec());
            return Ok(());
        }
        let mut image = self.decode(data, buffer)?;
        while let Some(entry) = self.early.first_entry().filter(|entry| image.is_some() || *entry.key() <= self.next) {
            let (offset, piece) = entry.remove_entry();
            self.tree.images.early_bytes.fetch_sub(piece.len() as u64 + PIECE_OVERHEAD, Relaxed);
            if offset < self.next {
                return Err(written_twice(offset));
            }
            image = self.decode(&piece, buffer)?;
        }
        if let Some(image) = image {
            buffer.load_image(image.shape.stored(), &image.pixels)?;
            self.end(Ok(()));
        }
        Ok(())
    }

    fn decode(&mut self, data: &[u8], buffer: &Buffer) -> Result<Option<Image>> {
        // The header goes first by itself, so that no pixel is decoded for an image that has no room.
        let mut image = None;
        let (start, rest) = data.split_at(if self.charged == 0 { data.len().min(2 * HEADER_BYTES) } else { 0 });
        for piece in [start, rest] {
            image = self.decoder.push(piece)?.or(image);
            if let (0, Some(shape)) = (self.charged, self.decoder.shape()) {
                self.admit(shape, buffer)?;
            }
        }
        self.next += data.len() as u64;
        Ok(image)
    }

    fn admit(&mut self, shape: Shape, buffer: &Buffer) -> Result<()> {
        let status = buffer.status()?;
        if status.fixed {
            check_fit(shape, status.size, libc::ENOSPC)?;
        }
        self.memory.set(shape.bytes())?;
        if !charge(&self.tree.images.pixel_bytes, shape.bytes(), MAX_IMAGE_BYTES) {
            let message = format!("the images that are being written would pass {MAX_IMAGE_BYTES} bytes together");
            return Err(Error::new(libc::EDQUOT, message));
        }
        self.charged = shape.bytes();
        Ok(())
    }

    fn end(&mut self, outcome: Result<()>) {
        let early = std::mem::take(&mut self.early).values().map(|piece| piece.len() as u64 + PIECE_OVERHEAD).sum();
        self.tree.images.early_bytes.fetch_sub(early, Relaxed);
        self.tree.images.pixel_bytes.fetch_sub(std::mem::take(&mut self.charged), Relaxed);
        self.memory.lower_to(0);
        (self.decoder, self.outcome) = (Decoder::new(0), Some(outcome));
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        self.end(Ok(()));
    }
}

fn written_twice(offset: u64) -> Error {
    Error::new(libc::EINVAL, format!("byte {offset} of the image was written twice; a write at 0 starts another"))
}
