//! Packets as typed values, and as the 64 bytes that docs/queues.md fixes.

use crate::Condition;

pub const PACKET_BYTES: usize = 64;

pub type RawPacket = [u8; PACKET_BYTES];

const VENDOR: u8 = 0;
pub(crate) const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
/// Stands for `INVALID` in a packet that is published with that type, which would look like an empty slot.
pub(crate) const PUBLISHED_INVALID: u8 = 0xff;

// Formats of vendor packets. The first is AMD's barrier-value packet; ours keep clear of AMD's numbers.
const WAIT_MARKER: u8 = 0x02;
const WRITE_MARKER: u8 = 0x80;
const COPY: u8 = 0x81;
const FILL: u8 = 0x82;
const DISPATCH_INDIRECT: u8 = 0x83;
const TIMESTAMP: u8 = 0x84;

/// Addresses are bus addresses, and signals are the bus addresses of markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    pub operation: Operation,
    /// Launch only when all earlier packets of the queue have completed.
    pub barrier: bool,
    pub acquire: Scope,
    pub release: Scope,
    /// Has 1 subtracted at completion. 0 for none.
    pub completion: u64,
}

/// How far a fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    None = 0,
    Agent = 1,
    System = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `grid` counts work-items. Axes past `dimensions` are 1.
    Dispatch {
        dimensions: u8,
        workgroup: [u16; 3],
        grid: [u32; 3],
        kernel: u64,
        kernarg: u64,
    },
    /// `counts` is the address of three `u32` counts of workgroups.
    DispatchIndirect {
        counts: u64,
        kernel: u64,
        kernarg: u64,
    },
    /// Waits until each signal that is not 0 has been seen at 0.
    BarrierAnd([u64; 5]),
    /// Waits until any signal that is not 0 has been seen at 0.
    BarrierOr([u64; 5]),
    /// Waits until `marker & mask` compares so with `value`.
    WaitMarker {
        marker: u64,
        condition: Condition,
        value: i64,
        mask: i64,
    },
    WriteMarker {
        marker: u64,
        value: i64,
    },
    Copy {
        destination: u64,
        source: u64,
        size: u64,
    },
    /// `destination` and `size` are multiples of 4.
    Fill {
        destination: u64,
        pattern: u32,
        size: u64,
    },
    /// Stores the server's monotonic clock, as a `u64` of nanoseconds, once the packets before it have completed.
    Timestamp {
        destination: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPacket {
    #[error("its type is INVALID")]
    Invalid,
    #[error("type {0} is not supported")]
    Type(u8),
    #[error("vendor format {0:#x} is not supported")]
    Format(u8),
    #[error("3 is not a fence scope")]
    Scope,
    #[error("{0} is not a condition")]
    Condition(u32),
    #[error("a dispatch has 1 to 3 dimensions, not 0")]
    NoDimensions,
    #[error("the workgroup size or the grid size along {0} is 0")]
    EmptyAxis(char),
    #[error("the dispatch has no {0} dimension, so its sizes along {0} must be 1")]
    UnusedAxis(char),
    #[error("a barrier-OR with no signal could never complete")]
    NoDependency,
    #[error("reserved bits in byte {0} are not 0")]
    Reserved(usize),
}

#[inline]
fn field<const N: usize>(raw: &RawPacket, offset: usize) -> [u8; N] {
    std::array::from_fn(|index| raw[offset + index])
}

#[inline]
fn put<const N: usize>(raw: &mut RawPacket, offset: usize, bytes: [u8; N]) {
    raw[offset..offset + N].copy_from_slice(&bytes);
}

impl Packet {
    /// With the barrier bit, system fences and no completion signal: the choices that are always right.
    pub fn new(operation: Operation) -> Packet {
        Packet { operation, barrier: true, acquire: Scope::System, release: Scope::System, completion: 0 }
    }

    pub fn with_completion(self, completion: u64) -> Packet {
        Packet { completion, ..self }
    }

    #[inline]
    pub fn encode(&self) -> RawPacket {
        let mut raw = self.operation.encode();
        raw[1] = u8::from(self.barrier) | (self.acquire as u8) << 1 | (self.release as u8) << 3;
        put(&mut raw, 56, self.completion.to_le_bytes());
        raw
    }

    /// Checks all that can be checked without looking up an address.
    #[inline]
    pub fn decode(raw: &RawPacket) -> Result<Packet, BadPacket> {
        let scope = |bits: u8| [Scope::None, Scope::Agent, Scope::System].get(usize::from(bits & 3)).copied();
        let packet = Packet {
            operation: Operation::decode(raw)?,
            barrier: raw[1] & 1 != 0,
            acquire: scope(raw[1] >> 1).ok_or(BadPacket::Scope)?,
            release: scope(raw[1] >> 3).ok_or(BadPacket::Scope)?,
            completion: u64::from_le_bytes(field(raw, 56)),
        };
        let mut canonical = packet.encode();
        if raw[0] == KERNEL_DISPATCH {
            // The private and group segment sizes, which are the compiler's business here.
            put(&mut canonical, 24, field::<8>(raw, 24));
        }
        if canonical != *raw {
            return Err(BadPacket::Reserved(raw.iter().zip(canonical).take_while(|&(&got, due)| got == due).count()));
        }
        packet.operation.check().map(|()| packet)
    }

    /// The markers that a packet would change, even a bad one: its completion signal, and the one that it writes.
    pub fn signals(raw: &RawPacket) -> impl Iterator<Item = u64> + use<> {
        let written = if (raw[0], raw[2]) == (VENDOR, WRITE_MARKER) { field(raw, 8) } else { [0; 8] };
        [field(raw, 56), written].map(u64::from_le_bytes).into_iter().filter(|&address| address != 0)
    }
}

impl Operation {
    /// A dispatch with as few dimensions as its sizes need.
    pub fn dispatch(kernel: u64, kernarg: u64, workgroup: [u16; 3], grid: [u32; 3]) -> Operation {
        let last = (0..3).rfind(|&axis| workgroup[axis] != 1 || grid[axis] != 1).unwrap_or(0);
        Operation::Dispatch { dimensions: last as u8 + 1, workgroup, grid, kernel, kernarg }
    }

    #[inline]
    fn encode(&self) -> RawPacket {
        let (kind, format, words) = match *self {
            Self::Dispatch { dimensions, kernel, kernarg, .. } => {
                (KERNEL_DISPATCH, dimensions, [0, 0, 0, kernel, kernarg])
            }
            Self::DispatchIndirect { counts, kernel, kernarg } => {
                (VENDOR, DISPATCH_INDIRECT, [counts, 0, 0, kernel, kernarg])
            }
            Self::BarrierAnd(signals) => (BARRIER_AND, 0, signals),
            Self::BarrierOr(signals) => (BARRIER_OR, 0, signals),
            Self::WaitMarker { marker, condition, value, mask } => {
                (VENDOR, WAIT_MARKER, [marker, value as u64, mask as u64, condition as u64, 0])
            }
            Self::WriteMarker { marker, value } => (VENDOR, WRITE_MARKER, [marker, value as u64, 0, 0, 0]),
            Self::Copy { destination, source, size } => (VENDOR, COPY, [destination, source, size, 0, 0]),
            Self::Fill { destination, pattern, size } => (VENDOR, FILL, [destination, pattern.into(), size, 0, 0]),
            Self::Timestamp { destination } => (VENDOR, TIMESTAMP, [destination, 0, 0, 0, 0]),
        };
        let mut raw = [0; PACKET_BYTES];
        (raw[0], raw[2]) = (kind, format);
        for (index, word) in words.into_iter().enumerate() {
            put(&mut raw, 8 + 8 * index, word.to_le_bytes());
        }
        if let Self::Dispatch { workgroup, grid, .. } = self {
            for axis in 0..3 {
                put(&mut raw, 4 + 2 * axis, workgroup[axis].to_le_bytes());
                put(&mut raw, 12 + 4 * axis, grid[axis].to_le_bytes());
            }
        }
        raw
    }

    #[inline]
    fn decode(raw: &RawPacket) -> Result<Operation, BadPacket> {
        let words: [u64; 5] = std::array::from_fn(|index| u64::from_le_bytes(field(raw, 8 + 8 * index)));
        let [first, second, third, kernel, kernarg] = words;
        Ok(match (raw[0], raw[2]) {
            (KERNEL_DISPATCH, setup) => Self::Dispatch {
                dimensions: setup & 3,
                workgroup: std::array::from_fn(|axis| u16::from_le_bytes(field(raw, 4 + 2 * axis))),
                grid: std::array::from_fn(|axis| u32::from_le_bytes(field(raw, 12 + 4 * axis))),
                kernel,
                kernarg,
            },
            (BARRIER_AND, _) => Self::BarrierAnd(words),
            (BARRIER_OR, _) => Self::BarrierOr(words),
            (VENDOR, WAIT_MARKER) => {
                let code = u32::from_le_bytes(field(raw, 32));
                let condition = Condition::from_code(code).ok_or(BadPacket::Condition(code))?;
                Self::WaitMarker { marker: first, condition, value: second as i64, mask: third as i64 }
            }
            (VENDOR, WRITE_MARKER) => Self::WriteMarker { marker: first, value: second as i64 },
            (VENDOR, COPY) => Self::Copy { destination: first, source: second, size: third },
            (VENDOR, FILL) => Self::Fill { destination: first, pattern: second as u32, size: third },
            (VENDOR, DISPATCH_INDIRECT) => Self::DispatchIndirect { counts: first, kernel, kernarg },
            (VENDOR, TIMESTAMP) => Self::Timestamp { destination: first },
            (VENDOR, format) => return Err(BadPacket::Format(format)),
            (INVALID | PUBLISHED_INVALID, _) => return Err(BadPacket::Invalid),
            (kind, _) => return Err(BadPacket::Type(kind)),
        })
    }

    #[inline]
    fn check(&self) -> Result<(), BadPacket> {
        match *self {
            Self::Dispatch { dimensions: 0, .. } => Err(BadPacket::NoDimensions),
            Self::Dispatch { dimensions, workgroup, grid, .. } => {
                ['x', 'y', 'z'].into_iter().enumerate().try_for_each(|(axis, name)| {
                    match (workgroup[axis], grid[axis]) {
                        (0, _) | (_, 0) => Err(BadPacket::EmptyAxis(name)),
                        sizes if axis >= dimensions.into() && sizes != (1, 1) => Err(BadPacket::UnusedAxis(name)),
                        _ => Ok(()),
                    }
                })
            }
            Self::BarrierOr([0, 0, 0, 0, 0]) => Err(BadPacket::NoDependency),
            _ => Ok(()),
        }
    }
}
