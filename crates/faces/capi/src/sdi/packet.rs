//! Direct3D 9's way in: a command in a packet, which runs when its surface is unlocked.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use gpufs_directgma::PAGE;

use super::device::{Bracket, Device};
use super::format::fourcc;
use super::surface::{Kind, Surface};
use super::{Outcome, call, invalid};
use crate::abi::Result;

const GET_CAPS_DATA: u32 = 1;
const CREATE_SURFACE_LOCAL_BEGIN: u32 = 2;
const CREATE_SURFACE_LOCAL_END: u32 = 3;
const CREATE_SURFACE_REMOTE_BEGIN: u32 = 4;
const CREATE_SURFACE_REMOTE_END: u32 = 5;
const QUERY_PHY_ADDRESS_LOCAL: u32 = 6;
const SYNC_WAIT_MARKER: u32 = 7;
const SYNC_WRITE_MARKER: u32 = 8;

/// `AMDDX9SDICOMMPACKET`.
#[repr(C)]
pub struct Packet {
    sign: u32,
    result: *mut Outcome,
    command: u32,
    input: *const u8,
    input_size: u32,
    output: *mut u8,
    output_size: u32,
}

/// `AMDDX9SDIADDRESS`, and `AmdDxSDISurfaceAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Addresses {
    pub surface: u64,
    pub marker: u64,
}

/// `AMDDX9SDISURFACEATTRIBUTES`.
#[repr(C)]
struct Attributes {
    handle: u64,
    addresses: Addresses,
}

/// `AMDDX9SDIMARKERINFO`.
#[repr(C)]
struct MarkerInfo {
    handle: u64,
    value: u32,
    offset: u32,
}

/// `AMDDX9SDICAPS`.
#[repr(C)]
struct Caps {
    version: u32,
    max_surface_size: u32,
    marker_size: u32,
    address_alignment: u32,
}

impl Packet {
    /// `T` is one of the structures above, of which any bits are a value.
    fn input<T>(&self) -> Result<T> {
        check_room::<T>("pInBuf", self.input, self.input_size)?;
        // SAFETY: the caller promises that many bytes.
        Ok(unsafe { self.input.cast::<T>().read_unaligned() })
    }

    /// The room is checked first, so that a command does nothing if it cannot answer.
    fn answer<T>(&self, command: impl FnOnce() -> Result<T>) -> Result {
        check_room::<T>("pOutBuf", self.output, self.output_size)?;
        let value = command()?;
        // SAFETY: the caller promises that many bytes.
        unsafe { self.output.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    fn addresses(&self) -> Result<Option<Addresses>> {
        (self.input_size > 0).then(|| self.input().map(|Attributes { addresses, .. }| addresses)).transpose()
    }
}

fn check_room<T>(name: &str, start: *const u8, size: u32) -> Result {
    if start.is_null() || (size as usize) < size_of::<T>() {
        return invalid(format!("{name} is null, or shorter than the {} bytes that the command needs", size_of::<T>()));
    }
    Ok(())
}

/// Fails only if the packet has nowhere to put its result.
pub fn run(device: &Device, packet: Packet) -> Result {
    // C's `'SDIF'` is the code in the other byte order.
    let is_signed = [packet.sign, packet.sign.swap_bytes()].contains(&fourcc(b"SDIF"));
    if packet.result.is_null() {
        return invalid("the packet's pResult is null");
    }
    let outcome =
        call(|| if is_signed { execute(device, &packet) } else { invalid("the packet's dwSign is not 'SDIF'") });
    // SAFETY: the caller promises an `HRESULT` there.
    unsafe { packet.result.write_unaligned(outcome) };
    Ok(())
}

fn execute(device: &Device, packet: &Packet) -> Result {
    let begin = |kind, addresses| device.lock().bracket = Some(Bracket { kind, addresses, surface: None });
    match packet.command {
        GET_CAPS_DATA => packet.answer(caps),
        CREATE_SURFACE_LOCAL_BEGIN => {
            begin(Kind::Local, None);
            Ok(())
        }
        CREATE_SURFACE_REMOTE_BEGIN => packet.addresses().map(|addresses| begin(Kind::Remote, addresses)),
        CREATE_SURFACE_LOCAL_END => packet.answer(|| register(device, &end(device, Kind::Local)?.0)),
        CREATE_SURFACE_REMOTE_END => packet.answer(|| {
            let (late, (surface, early)) = (packet.addresses()?, end(device, Kind::Remote)?);
            let Some(addresses) = late.or(early) else { return invalid("neither BEGIN nor END got the addresses") };
            surface.attach(surface.import(addresses)?)?;
            register(device, &surface)
        }),
        QUERY_PHY_ADDRESS_LOCAL => packet.answer(|| {
            let handle = packet.input()?;
            attributes(handle, &*find(device, handle)?, Kind::Local)
        }),
        SYNC_WAIT_MARKER => {
            let MarkerInfo { handle, value, .. } = packet.input()?;
            find(device, handle)?.wait_marker(value)
        }
        SYNC_WRITE_MARKER => {
            let MarkerInfo { handle, value, offset } = packet.input()?;
            find(device, handle)?.write_marker(value, offset.into())
        }
        command => invalid(format!("{command} is not an AMD_SDI_CMD")),
    }
}

fn caps() -> Result<Caps> {
    let limit = gpufs_directgma::device()?.capabilities().max_buffer_bytes;
    let max_surface_size = limit.min(i32::MAX as u64) as u32;
    Ok(Caps { version: 1, max_surface_size, marker_size: PAGE as u32, address_alignment: PAGE as u32 })
}

fn end(device: &Device, kind: Kind) -> Result<(Arc<Surface>, Option<Addresses>)> {
    let Some(bracket) = device.lock().bracket.take_if(|bracket| bracket.kind == kind) else {
        return invalid("this END follows no BEGIN of its kind");
    };
    match bracket.surface.as_ref().and_then(Weak::upgrade) {
        Some(surface) => Ok((surface, bracket.addresses)),
        None => invalid("no surface was created since BEGIN, or it has been released"),
    }
}

/// Handles are never reused, on any device.
fn register(device: &Device, surface: &Arc<Surface>) -> Result<Attributes> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let (handle, surfaces) = (NEXT.fetch_add(1, Relaxed), &mut device.lock().surfaces);
    surfaces.retain(|_, known| known.strong_count() > 0);
    surfaces.insert(handle, Arc::downgrade(surface));
    attributes(handle, surface, surface.kind)
}

fn attributes(handle: u64, surface: &Surface, kind: Kind) -> Result<Attributes> {
    let [surface, marker] = surface.on_the_bus(kind)?.addresses();
    Ok(Attributes { handle, addresses: Addresses { surface, marker } })
}

fn find(device: &Device, handle: u64) -> Result<Arc<Surface>> {
    let surface = device.lock().surfaces.get(&handle).and_then(Weak::upgrade);
    surface.map_or_else(|| invalid(format!("the device has no surface with the handle {handle}")), Ok)
}
