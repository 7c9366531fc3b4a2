//! The table by which a shader turns a bus address into the GPU's own.

use std::sync::{Arc, Weak};

use gpufs_device::{Error, Reachable, Resident, Result};
use parking_lot::Mutex;

use super::Span;
use crate::gpu::Gpu;

/// A row has the bus's address, the GPU's, and a length of 32 bits. Rows are in order. The first is empty, at 0 on the
/// bus, and has the GPU's address of the table itself.
pub const ROW_BYTES: usize = 32;
/// A long buffer has a row for each step. They overlap, so that the last to start before an access holds all of it.
const STEP_BYTES: usize = 1 << 31;
const MAX_ROW_LEN: u64 = u32::MAX as u64 - 7;

/// It keeps all that it lists where it is.
pub struct AddressTable {
    pub rows: Span,
    /// The buffers that another device or program may use too.
    pub shared: Vec<Span>,
    entries: Vec<(u64, Span)>,
}

/// A set's table, from its first use until one of its buffers has to change.
#[derive(Default)]
struct Kept(Mutex<Option<Arc<AddressTable>>>);

/// The kept tables that list a storage.
#[derive(Default)]
pub struct Listings(Mutex<Vec<Weak<Kept>>>);

impl Listings {
    /// Afterwards only unfinished work holds the storage through a table.
    pub fn forget(&self) {
        let all = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        all.iter().for_each(|kept| drop(kept.0.lock().take()));
    }

    fn add(&self, kept: &Arc<Kept>) {
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(kept));
        all.push(Arc::downgrade(kept));
    }
}

impl AddressTable {
    pub fn of(gpu: &Gpu, bus: &Reachable) -> Result<Arc<Self>> {
        let Some(common) = &bus.common else { return Self::new(gpu, entries(gpu, &bus.extra)?) };
        let kept = common.prepared(|_| Ok(Kept::default()))?;
        let known = kept.0.lock().clone().filter(|table| Arc::ptr_eq(&table.rows.storage.buffer.device, &gpu.device));
        let table = match known {
            Some(table) => table,
            None => {
                let table = Self::new(gpu, entries(gpu, &common.all)?)?;
                table.entries.iter().for_each(|(_, span)| span.storage.listings.add(&kept));
                *kept.0.lock() = Some(table.clone());
                table
            }
        };
        if bus.extra.is_empty() {
            return Ok(table);
        }
        Self::new(gpu, [table.entries.clone(), entries(gpu, &bus.extra)?].concat())
    }

    fn new(gpu: &Gpu, mut entries: Vec<(u64, Span)>) -> Result<Arc<Self>> {
        entries.sort_by_key(|(address, span)| (*address, std::cmp::Reverse(span.len)));
        // One that lies within another would hide the rest of that.
        entries.dedup_by(|(inner, part), (outer, whole)| (*inner - *outer).saturating_add(part.len) <= whole.len);
        let mut bytes = vec![0; ROW_BYTES];
        for (index, (address, span)) in entries.iter().enumerate() {
            let own = span.storage.address() + span.offset;
            if !(own ^ address).is_multiple_of(8) {
                return Err(Error::Failed(format!("the bus address {address:#x} is not aligned as its bytes are")));
            }
            let until = entries.get(index + 1).map_or(u64::MAX, |next| next.0) - address;
            for skipped in (0..span.len.min(until)).step_by(STEP_BYTES) {
                let row = [address + skipped, own + skipped, (span.len - skipped).min(MAX_ROW_LEN), 0];
                bytes.extend(row.map(u64::to_le_bytes).as_flattened());
            }
        }
        let storage = Arc::new(gpu.heap.allocate(bytes.len() as u64)?);
        bytes[8..16].copy_from_slice(&storage.address().to_le_bytes());
        gpu.staging.write(&storage, 0, &bytes)?;
        let shared = entries.iter().map(|(_, span)| span).filter(|span| span.storage.is_shared()).cloned().collect();
        Ok(Arc::new(Self { rows: Span { storage, offset: 0, len: bytes.len() as u64 }, shared, entries }))
    }
}

fn entries(gpu: &Gpu, residents: &[Resident]) -> Result<Vec<(u64, Span)>> {
    let entry = |Resident { address, range }: &Resident| match Span::of(gpu, range) {
        Ok(span) => span.map(|span| Ok((*address, span))),
        Err(Error::Failed(cause)) => {
            Some(Err(Error::Failed(format!("the buffer at {address:#x} on the bus: {cause}"))))
        }
        Err(error) => Some(Err(error)),
    };
    residents.iter().filter_map(entry).collect()
}
