//! A dispatch, checked and laid out for its kernel.

use std::iter;
use std::sync::Arc;

use gpufs_device::{Cancel, Dispatch, Error, Groups, Memory, Range, Reachable, Resident, Result};
use gpufs_ir::geometry;
use gpufs_ir::ir::Prints;
use gpufs_ir::launch::{Launch, Mapping, Span};

use crate::host::memory::{self, Buffer};
use crate::host::{Signature, print, refused};

const PRINT_BYTES: u64 = 8 * Prints::WORDS as u64;

/// Its spans are good for as long as both it and its dispatch are held.
pub struct Arguments {
    /// The bindings, then `printed`, then `items`.
    spans: Vec<Span>,
    mappings: Option<Arc<MappingTable>>,
    push: Vec<u64>,
    groups: [u32; 3],
    printed: Option<Buffer>,
    /// The grid in work-items, if it ends inside a workgroup.
    items: Option<Buffer>,
}

// SAFETY: it never changes, and the spans point into buffers, which threads may share.
unsafe impl Sync for Arguments {}

impl Arguments {
    /// `None` if the grid is empty.
    pub fn new(dispatch: &Dispatch, signature: &Signature) -> Result<Option<Self>> {
        let mut spans = dispatch.bindings.iter().map(span).collect::<Result<Vec<_>>>()?;
        if spans.len() != signature.bindings {
            return Err(Error::Failed(format!("the kernel takes {} buffers, not {}", signature.bindings, spans.len())));
        }
        let size = signature.workgroup_size;
        let groups = groups(&dispatch.groups, size)?;
        let items = match dispatch.groups {
            _ if groups.contains(&0) => return Ok(None),
            Groups::Items(items) if (0..3).any(|axis| items[axis] % size[axis] != 0) => Some(grid(items, signature)?),
            _ => None,
        };
        let printed = signature.prints.as_ref().map(|_| Buffer::new(PRINT_BYTES)).transpose()?;
        for buffer in printed.iter().chain(&items) {
            spans.push(buffer.span(0, buffer.len())?);
        }
        let mappings = signature.uses_bus.then(|| MappingTable::of(&dispatch.bus)).transpose()?;
        let push = match &dispatch.descriptors[..] {
            [] => push_words(&dispatch.push),
            descriptors => {
                let constants =
                    dispatch.push.iter().copied().chain(iter::repeat(0)).take(signature.geometry_start as usize);
                let table = geometry::table(descriptors, |binding| spans[binding].len > 0);
                push_words(&Vec::from_iter(constants.chain(table)))
            }
        };
        Ok(Some(Self { spans, mappings, push, groups, printed, items }))
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn mappings(&self) -> Option<&Arc<MappingTable>> {
        self.mappings.as_ref()
    }

    pub fn groups(&self) -> [u32; 3] {
        self.groups
    }

    /// If so, they are for the kernel as [`guarded`](crate::host::guarded) leaves it.
    pub fn is_partial(&self) -> bool {
        self.items.is_some()
    }

    pub fn launch(&self, cancel: &Cancel) -> Launch {
        let mappings = self.mappings.as_ref().map_or(&[][..], |table| &table.0);
        Launch {
            buffers: self.spans.as_ptr(),
            push: Span { base: self.push.as_ptr().cast_mut().cast(), len: size_of_val(&*self.push) as u64 },
            cancel: cancel.flag(),
            groups: self.groups,
            mappings: mappings.as_ptr(),
            mapping_count: mappings.len() as u64,
            pause: std::ptr::null(),
        }
    }

    /// After the run, the lines for the log of what it printed.
    pub fn printed(&self, signature: &Signature) -> Vec<String> {
        let Some((buffer, prints)) = self.printed.as_ref().zip(signature.prints.as_ref()) else { return Vec::new() };
        let mut words = vec![[0; 8]; Prints::WORDS];
        buffer.read(0, words.as_flattened_mut()).expect("the buffer is that long");
        print::lines(prints, &Vec::from_iter(words.into_iter().map(u64::from_le_bytes)))
    }
}

fn grid(items: [u32; 3], signature: &Signature) -> Result<Buffer> {
    if signature.has_barriers {
        return Err(refused("a shader with barriers cannot run a partial workgroup"));
    }
    let buffer = Buffer::new(size_of_val(&items) as u64)?;
    buffer.write(0, items.map(u32::to_le_bytes).as_flattened())?;
    Ok(buffer)
}

fn span(range: &Range) -> Result<Span> {
    if !range.offset.is_multiple_of(8) {
        return Err(Error::Failed(format!("a binding's offset, {}, is not a multiple of 8", range.offset)));
    }
    memory::span(range)
}

/// As `Mapping::table` leaves them.
pub struct MappingTable(pub Vec<Mapping>);

// SAFETY: it never changes, and the spans point into buffers, which threads may share.
unsafe impl Send for MappingTable {}
// SAFETY: as for `Send`.
unsafe impl Sync for MappingTable {}

impl MappingTable {
    fn of(bus: &Reachable) -> Result<Arc<Self>> {
        match bus.common.as_ref().map(|common| common.prepared(|all| Self::joined(&[], all))).transpose()? {
            Some(common) if bus.extra.is_empty() => Ok(common),
            common => Self::joined(common.as_ref().map_or(&[], |table| &table.0), &bus.extra).map(Arc::new),
        }
    }

    fn joined(known: &[Mapping], more: &[Resident]) -> Result<Self> {
        let mapping = |&Resident { address, ref range }| match address % 8 {
            0 => Ok(Mapping { address, span: span(range)? }),
            _ => Err(Error::Failed(format!("the bus address {address:#x} is not a multiple of 8"))),
        };
        let all = known.iter().copied().map(Ok).chain(more.iter().map(mapping));
        all.collect::<Result<_>>().map(Mapping::table).map(Self)
    }
}

fn groups(groups: &Groups, size: [u32; 3]) -> Result<[u32; 3]> {
    match groups {
        Groups::Direct(counts) => Ok(*counts),
        Groups::Items(items) => Ok(std::array::from_fn(|axis| items[axis].div_ceil(size[axis]))),
        Groups::Indirect(range) => {
            let mut counts = [[0; 4]; 3];
            if range.len < size_of_val(&counts) as u64 {
                return Err(Error::Failed(format!("three workgroup counts do not fit in {} bytes", range.len)));
            }
            range.memory.read(range.offset, counts.as_flattened_mut())?;
            Ok(counts.map(u32::from_le_bytes))
        }
    }
}

/// The push constants, aligned and filled up with zeroes to whole words, of which there is at least one.
fn push_words(bytes: &[u8]) -> Vec<u64> {
    let (words, rest) = bytes.as_chunks();
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
    words.iter().copied().chain([last]).map(u64::from_ne_bytes).collect()
}
