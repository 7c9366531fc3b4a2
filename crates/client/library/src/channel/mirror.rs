//! A copy of a host buffer, for the program to map. Its *twin* is a second copy, of what the server is known to hold, so
//! the bytes in which the two differ are those that the program has changed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use gpufs_shm::Mapping;
use gpufs_wire::channel::{Changes, PIECE_BYTES, Request, differences, mask_of};
use parking_lot::{Mutex, RwLock};

use super::sender::Sender;
use crate::client::stats::COMPARED_BYTES;
use crate::memory::{copy_in, copy_out};
use crate::{Error, Result, Shared};

/// How many ranges of memory that is not mapped are remembered as sent.
const MAX_SENT_RANGES: usize = 64;

/// More uses than these are merged, which at worst makes a write wait for work that it does not concern.
const MAX_USES: usize = 32;

pub struct Mirror {
    address: u64,
    len: usize,
    mapping: Mapping,
    /// Held while the mapping is compared or changed, and never while waiting for the server.
    state: Mutex<State>,
}

struct State {
    twin: Box<[u8]>,
    /// By work that may not have completed.
    uses: Vec<Use>,
    /// `None` while it is mapped. Else the program can change nothing, and these parts need no second look.
    sent: Option<Vec<Range<usize>>>,
    /// Whether the server keeps a twin too.
    is_tracked: bool,
    /// Whether shaders may know its address.
    is_addressed: bool,
}

#[derive(Clone)]
struct Use {
    bytes: Range<usize>,
    writes: bool,
    /// It ends when this many packets have completed.
    packets: u64,
}

/// A channel's, by address.
#[derive(Default)]
pub struct Mirrors(RwLock<BTreeMap<u64, Arc<Mirror>>>);

impl Mirror {
    pub(super) fn new(address: u64, len: usize) -> Result<Arc<Self>> {
        let (mapping, twin) = Mapping::new(len.max(1))
            .zip(bytemuck::try_zeroed_slice_box(len).ok())
            .ok_or_else(|| Error::new(libc::ENOMEM, "this process has no room for two copies of it"))?;
        let sent = Some(Vec::from_iter(std::iter::once(0..len)));
        let state = State { twin, uses: Vec::new(), sent, is_tracked: false, is_addressed: false };
        Ok(Arc::new(Self { address, len, mapping, state: Mutex::new(state) }))
    }

    pub fn map(&self) -> &[Shared<u8>] {
        self.state.lock().sent = None;
        self.cells()
    }

    /// The program promises to change nothing until the next `map`.
    pub fn unmap(&self) {
        self.state.lock().sent.get_or_insert_default();
    }

    pub fn expose(&self) {
        self.state.lock().is_addressed = true;
    }

    /// Sends what the program has changed of these bytes. `completed` packets are known to have ended.
    pub(super) fn upload(
        &self,
        bytes: Range<usize>,
        completed: u64,
        piece: &mut Vec<u8>,
        sender: &mut Sender,
    ) -> Result<()> {
        if !self.state.lock().begin_upload(&bytes, completed) {
            return Ok(());
        }
        COMPARED_BYTES.add(bytes.len());
        piece.resize(PIECE_BYTES, 0);
        for start in bytes.clone().step_by(PIECE_BYTES) {
            let (mut state, end) = (self.state.lock(), bytes.end.min(start + PIECE_BYTES));
            let now = &mut piece[..end - start];
            copy_out(&self.cells()[start..end], now);
            for part in differences(now, &state.twin[start..end]) {
                state.send(self.address, start + part.start, &now[part], sender);
            }
            drop(state);
            sender.flush_if_full()?;
        }
        Ok(())
    }

    /// For bytes that the device is about to write over. What the program has left there must not be sent after that.
    pub(super) fn discard(&self, bytes: Range<usize>) {
        copy_out(&self.cells()[bytes.clone()], &mut self.state.lock().twin[bytes]);
    }

    /// Has the server keep a twin, if it does not yet.
    pub(super) fn track(&self, sender: &mut Sender) -> Result<()> {
        let is_tracked = std::mem::replace(&mut self.state.lock().is_tracked, true);
        if is_tracked { Ok(()) } else { sender.push(&Request::Track { address: self.address }) }
    }

    /// Notes that work which ends with the channel's first `packets` uses these bytes.
    pub(super) fn note_use(&self, bytes: Range<usize>, writes: bool, packets: u64, completed: u64) {
        let uses = &mut self.state.lock().uses;
        uses.retain(|earlier| earlier.packets > completed && (&earlier.bytes, earlier.writes) != (&bytes, writes));
        uses.push(Use { bytes, writes, packets });
        if uses.len() > MAX_USES {
            let all_of = |writes| uses.iter().filter(|it| it.writes == writes).cloned().reduce(Use::covering);
            *uses = [false, true].into_iter().filter_map(all_of).collect();
        }
    }

    pub(super) fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.len as u64
    }

    fn cells(&self) -> &[Shared<u8>] {
        // SAFETY: the mapping has that many bytes, and lives as long. `Shared` allows races.
        unsafe { std::slice::from_raw_parts(self.mapping.start().cast(), self.len) }
    }
}

impl Use {
    fn covering(self, other: Use) -> Use {
        let bytes = self.bytes.start.min(other.bytes.start)..self.bytes.end.max(other.bytes.end);
        Use { bytes, packets: self.packets.max(other.packets), ..self }
    }
}

impl State {
    /// Says whether the program may have changed any of the bytes.
    fn begin_upload(&mut self, bytes: &Range<usize>, completed: u64) -> bool {
        self.uses.retain(|earlier| earlier.packets > completed);
        let Some(sent) = &mut self.sent else { return true };
        let is_new = !sent.iter().any(|sent| sent.start <= bytes.start && bytes.end <= sent.end);
        sent.extend((is_new && sent.len() < MAX_SENT_RANGES).then(|| bytes.clone()));
        is_new
    }

    /// The server stores them once earlier work is done with those bytes. If that work writes any, the twin is behind, so only
    /// the very bytes that differ may be stored.
    fn send(&mut self, address: u64, start: usize, data: &[u8], sender: &mut Sender) {
        let earlier = self.uses.iter().filter(|it| it.bytes.start < start + data.len() && start < it.bytes.end);
        let (after, is_written) = earlier.fold((0, false), |(after, any), it| (it.packets.max(after), any | it.writes));
        let known = &mut self.twin[start..][..data.len()];
        let mask = &if is_written { mask_of(data, known) } else { Vec::new() };
        sender.append(&Request::Write { after, changes: Changes { address: address + start as u64, data, mask } });
        known.copy_from_slice(data);
    }
}

impl Mirrors {
    pub fn insert(&self, mirror: Option<Arc<Mirror>>) {
        self.0.write().extend(mirror.map(|mirror| (mirror.address, mirror)));
    }

    pub fn remove(&self, address: u64) {
        self.0.write().remove(&address);
    }

    /// The one that holds these bytes, and where in it they lie.
    pub fn find(&self, address: u64, len: u64) -> Option<(Arc<Mirror>, Range<usize>)> {
        let all = self.0.read();
        let (start, mirror) = all.range(..=address).next_back()?;
        let end = (address - start).checked_add(len).filter(|&end| len > 0 && end <= mirror.len as u64)?;
        Some((mirror.clone(), (address - start) as usize..end as usize))
    }

    /// Those that a shader can reach by a buffer device address.
    pub fn addressed(&self) -> Vec<Arc<Mirror>> {
        self.0.read().values().filter(|mirror| mirror.state.lock().is_addressed).cloned().collect()
    }

    /// Stores what the device has written, unless the memory has been freed meanwhile.
    pub fn apply(&self, changes: Changes) {
        if let Some((mirror, bytes)) = self.find(changes.address, changes.data.len() as u64) {
            let (cells, twin) = (&mirror.cells()[bytes.clone()], &mut mirror.state.lock().twin[bytes]);
            for (offset, run) in changes.runs() {
                copy_in(&cells[offset..][..run.len()], run);
                twin[offset..][..run.len()].copy_from_slice(run);
            }
        }
    }
}
