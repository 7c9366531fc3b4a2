//! A channel's buffers, and the changes that go to and from those which its client maps a copy of.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use gpufs_limits::{Charge, Limit};
use gpufs_wire::channel::{Changes, PIECE_BYTES, differences, mask_of};

use crate::error::{Error, Result};
use crate::{Buffer, Contents, DeviceError, Object, Placement, Space, Span};

/// Holds the sources of copies that came with their packets. No request has more than this.
const STAGING_BYTES: u64 = 1 << 20;

pub struct Buffers {
    space: Weak<Space>,
    /// Where they may lie.
    addresses: Range<u64>,
    by_address: BTreeMap<u64, Entry>,
    /// With how much of it has been used.
    staging: Option<(Owned, u64)>,
    piece: Vec<u8>,
}

struct Entry {
    buffer: Owned,
    len: u64,
    /// What the client takes it to hold.
    twin: Option<Box<[u8]>>,
    /// For the twin of a host buffer. It is taken with the buffer, since the program could not be told of a later refusal.
    charge: Charge,
}

/// It is deleted when this is dropped.
struct Owned(Arc<Buffer>, Weak<Space>);

impl Drop for Owned {
    fn drop(&mut self) {
        self.1.upgrade().inspect(|space| space.delete(&Object::Buffer(self.0.clone())));
    }
}

impl Buffers {
    pub fn new(space: Weak<Space>, addresses: Range<u64>) -> Self {
        Self { space, addresses, by_address: BTreeMap::new(), staging: None, piece: Vec::new() }
    }

    pub fn allocate(&mut self, address: u64, len: u64, placement: Placement) -> Result<()> {
        if address < self.addresses.start || address.saturating_add(len) > self.addresses.end {
            return Err(Error::BadPlace { address, len });
        }
        let buffer = self.create(len, placement)?;
        let mut charge = buffer.0.port.account.charge(Limit::Memory, 0)?;
        charge.set(if placement == Placement::Host { len } else { 0 })?;
        buffer.0.make_resident_at(address)?;
        self.by_address.insert(address, Entry { buffer, len, twin: None, charge });
        Ok(())
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        self.by_address.remove(&address).map(drop).ok_or(Error::NoAddress(address))
    }

    /// Nothing may be writing it.
    pub fn track(&mut self, address: u64) -> Result<()> {
        let (entry, _) = locate(&mut self.by_address, address, 0)?;
        let (buffer, len) = (&entry.buffer.0, entry.len as usize);
        entry.charge.set(entry.len)?;
        let mut twin = bytemuck::try_zeroed_slice_box(len).map_err(|()| DeviceError::OutOfMemory(entry.len))?;
        for (known, offset) in twin.chunks_mut(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
            // Pages of zeroes cost nothing until they are written.
            let now = read(buffer, offset, known.len(), &mut self.piece)?;
            if now != known {
                known.copy_from_slice(now);
            }
        }
        entry.twin = Some(twin);
        Ok(())
    }

    pub fn write(&mut self, changes: Changes) -> Result<()> {
        let (entry, start) = locate(&mut self.by_address, changes.address, changes.data.len() as u64)?;
        changes.runs().try_for_each(|(offset, run)| {
            let offset = start as usize + offset;
            entry.twin.iter_mut().for_each(|twin| twin[offset..][..run.len()].copy_from_slice(run));
            entry.buffer.0.write(offset as u64, run)
        })
    }

    pub fn fetch(&mut self, bytes: Range<u64>, only_changes: bool, mut found: impl FnMut(Changes)) -> Result<()> {
        let (Entry { buffer, twin, .. }, start) = locate(&mut self.by_address, bytes.start, bytes.end - bytes.start)?;
        for (address, offset) in bytes.clone().step_by(PIECE_BYTES).zip((start..).step_by(PIECE_BYTES)) {
            let now = read(&buffer.0, offset, PIECE_BYTES.min((bytes.end - address) as usize), &mut self.piece)?;
            match twin.as_mut().map(|twin| &mut twin[offset as usize..][..now.len()]) {
                Some(known) if only_changes => differences(now, known).into_iter().for_each(|part| {
                    let (address, data, known) = (address + part.start as u64, &now[part.clone()], &mut known[part]);
                    found(Changes { address, data, mask: &mask_of(data, known) });
                    known.copy_from_slice(data);
                }),
                known => {
                    found(Changes { address, data: now, mask: &[] });
                    known.into_iter().for_each(|known| known.copy_from_slice(now));
                }
            }
        }
        Ok(())
    }

    /// Whether staging so many bytes would write over earlier ones, which must then have been used.
    pub fn would_wrap(&self, len: usize) -> bool {
        self.staging.as_ref().is_some_and(|(_, used)| used + len as u64 > STAGING_BYTES)
    }

    /// Puts bytes where the device can copy them from.
    pub fn stage(&mut self, data: &[u8]) -> Result<gpufs_device::Range> {
        let (wraps, len) = (self.would_wrap(data.len()), data.len() as u64);
        let (buffer, used) = match self.staging.take() {
            Some((buffer, used)) => (buffer, if wraps { 0 } else { used }),
            None => (self.create(STAGING_BYTES, Placement::Host)?, 0),
        };
        let (Owned(buffer, _), _) = self.staging.insert((buffer, used + len));
        buffer.write(used, data)?;
        buffer.range(Some(Span { offset: used, len }))
    }

    fn create(&self, len: u64, placement: Placement) -> Result<Owned> {
        match self.space.upgrade().ok_or(Error::Stopped)?.new_buffer(Some(len), placement)? {
            Object::Buffer(buffer) => Ok(Owned(buffer, self.space.clone())),
            _ => unreachable!("it makes a buffer"),
        }
    }
}

/// The buffer that holds these bytes, and their offset in it.
fn locate(all: &mut BTreeMap<u64, Entry>, address: u64, len: u64) -> Result<(&mut Entry, u64)> {
    let below = all.range_mut(..=address).next_back().map(|(start, entry)| (entry, address - start));
    below.filter(|(entry, offset)| offset.saturating_add(len) <= entry.len).ok_or(Error::NoAddress(address))
}

/// Later packets may be writing the buffer, so only a copy of its bytes holds still.
fn read<'a>(buffer: &Buffer, offset: u64, len: usize, piece: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    piece.resize(piece.len().max(len), 0);
    buffer.read(offset, &mut piece[..len]).map(|_| &piece[..len])
}
