//! The device, and the two ways of creating a surface.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::format::{Shape, fourcc};
use super::packet::{Addresses, Packet};
use super::surface::{Kind, Surface};
use super::{Object, device, invalid, make};
use crate::abi::{In, New, Result, functions, given};

/// The contents of `AmdDxSDIAlloc` and its kin, which as a texture's initial data say what kind it is to be.
/// `gpufs_sdi11.h` has the first three for Linux, and AMD's own for Windows.
const MARKS: [(&[u8; 32], Kind); 6] = [
    (b"\x93gpufs SDI texture that is local", Kind::Local),
    (b"\x93gpufs SDI texture, a remote one", Kind::Remote),
    (b"\x93gpufs SDI texture, a pinned one", Kind::Pinned),
    (b"T\x81\x19\x17 siha siMA nDS Dla Iacolnoit", Kind::Local),
    (b"This is an AMD RI allocationnoit", Kind::Remote),
    (b"\x11\x89\x81qA\x07\x91\x83S DMp IDennila dacolnoit", Kind::Pinned),
];

pub type Device = Mutex<State>;

#[derive(Default)]
pub struct State {
    /// Between a `BEGIN` command and its `END`.
    pub bracket: Option<Bracket>,
    /// By `surfaceHandle`.
    pub surfaces: HashMap<u64, Weak<Surface>>,
    /// The memory of the next pinned texture.
    pub pinned: Option<usize>,
}

pub struct Bracket {
    pub kind: Kind,
    pub addresses: Option<Addresses>,
    /// The first that was created in it.
    pub surface: Option<Weak<Surface>>,
}

/// The start of `D3D11_TEXTURE2D_DESC`.
#[repr(C)]
struct Description {
    width: u32,
    height: u32,
    mip_levels: u32,
    array_size: u32,
    format: u32,
    samples: u32,
}

/// The start of `D3D11_SUBRESOURCE_DATA`.
#[repr(C)]
struct InitialData {
    memory: *const u8,
    pitch: u32,
}

/// Reads no further than the first byte that differs, since true initial data may be shorter than a mark.
fn marked_kind(memory: *const u8) -> Option<Kind> {
    // SAFETY: the caller promises a mark, or pixels.
    let is_mark = |mark: &[u8; 32]| (0..mark.len()).all(|index| unsafe { memory.add(index).read() } == mark[index]);
    MARKS.iter().find(|(mark, _)| is_mark(mark)).map(|&(_, kind)| kind)
}

fn filled(surface: Arc<Surface>, pixels: *const u8, pitch: usize) -> Result<Arc<Surface>> {
    let row = surface.shape.pitch();
    if pitch < row {
        return invalid(format!("SysMemPitch is {pitch}, and a row has {row} bytes"));
    }
    let start = surface.lock(0)?;
    // SAFETY: the caller promises that many rows of that pitch, and the new surface has as many.
    (0..surface.shape.height).for_each(|y| unsafe { start.add(y * row).copy_from(pixels.add(y * pitch), row) });
    surface.unlock().map(|()| surface)
}

functions! {
    // A missing server shows here, and not at some later call.
    gpufs_sdi_CreateDevice(; out: New<Object>) =
        make(gpufs_directgma::device().map(|_| Object::Device(Arc::default())));

    gpufs_sdi_CreateSurface(handle: In<Object>, width: u32, height: u32, format: u32; out: New<Object>) = make({
        let device = device(handle)?;
        if format == fourcc(b"SDIF") {
            let shape = Shape { width: 1, height: 1, pixel: size_of::<Packet>() };
            return match (width, height) {
                (1, 1) => Surface::new(device, shape, Kind::Communication, None).map(Object::Surface),
                _ => invalid("a communication surface is 1 by 1"),
            };
        }
        let mut state = device.lock();
        let bracket = state.bracket.as_mut().filter(|bracket| bracket.surface.is_none());
        let kind = bracket.as_ref().map_or(Kind::Plain, |bracket| bracket.kind);
        let surface = Surface::new(device, Shape::d3d9(width, height, format)?, kind, None)?;
        if let Some(bracket) = bracket {
            bracket.surface = Some(Arc::downgrade(&surface));
        }
        Ok(Object::Surface(surface))
    });

    gpufs_sdi_CreateTexture2D(handle: In<Object>, description: In<Description>, initial: In<InitialData>;
        out: New<Object>) = make({
        let device = device(handle)?;
        let &Description { width, height, mip_levels, array_size, format, samples } = given(description, "pDesc")?;
        if [mip_levels, array_size, samples] != [1; 3] {
            return invalid("MipLevels, ArraySize and SampleDesc.Count must be 1");
        }
        let shape = Shape::dxgi(width, height, format)?;
        let Some(&InitialData { memory, pitch }) = initial else {
            return Ok(Object::Surface(Surface::new(device, shape, Kind::Plain, None)?));
        };
        let surface = match marked_kind(given(Some(memory).filter(|memory| !memory.is_null()), "pSysMem")?) {
            Some(kind) => {
                let pinned = device.lock().pinned.take_if(|_| kind == Kind::Pinned);
                Surface::new(device, shape, kind, pinned)?
            }
            None => filled(Surface::new(device, shape, Kind::Plain, None)?, memory, pitch as usize)?,
        };
        Ok(Object::Surface(surface))
    });
}
