//! Direct3D 10 and 11's way in: `IAmdDxExt` and `IAmdDxExtSDI`.

use std::ptr::null_mut;
use std::sync::Arc;

use super::device::Device;
use super::packet::Addresses;
use super::surface::{Kind, Surface};
use super::{Object, call, device, invalid, make, surface};
use crate::abi::{Array, In, New, Result, functions, given};

const SDI_ID: u32 = 6;

/// `pResource10` and `pResource11`.
type Resources<'a> = [In<'a, Object>; 2];

/// `AmdDxSDIQueryAllocInfo`.
#[repr(C)]
struct Query<'a> {
    resources: Resources<'a>,
    addresses: *mut Addresses,
}

/// `AmdDxSDIAdapterSurfaceInfo`.
#[repr(C)]
struct Adapter<'a> {
    resources: Resources<'a>,
    size: u32,
    marker_size: u32,
    addresses: Addresses,
}

/// `AmdDxLocalSDISurfaceList` and `AmdDxRemoteSDISurfaceList`.
#[repr(C)]
struct List<T> {
    count: u32,
    items: Array<T>,
}

fn sdi(handle: In<'_, Object>) -> Result<&Arc<Device>> {
    let Object::Sdi(device) = given(handle, "the interface")? else { return invalid("the handle is no IAmdDxExtSDI") };
    Ok(device)
}

fn operand<'a>(handle: In<Object>, resources: Resources<'a>) -> Result<&'a Arc<Surface>> {
    let (device, surface) = match resources {
        [Some(_), Some(_)] => return invalid("only one of pResource10 and pResource11 may be given"),
        [ten, eleven] => (sdi(handle)?, surface(ten.or(eleven))?),
    };
    if Arc::ptr_eq(device, &surface.device) { Ok(surface) } else { invalid("the surface is another device's") }
}

fn items<T>(list: In<'_, List<T>>) -> Result<&[T]> {
    let list = given(list, "pList")?;
    // SAFETY: `numSurfaces` goes with `pInfo`.
    unsafe { list.items.items(list.count as usize, "pInfo") }
}

fn tell(surface: &Surface, query: &Query) -> Result {
    let [surface, marker] = surface.on_the_bus(Kind::Local)?.addresses();
    if !query.addresses.is_null() {
        // SAFETY: the caller promises room there.
        unsafe { query.addresses.write_unaligned(Addresses { surface, marker }) };
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_sdi_GetExtInterface(handle: In<Object>, id: u32) -> *mut Object {
    let mut interface = null_mut();
    call(|| {
        interface = match given(handle, "the extension")? {
            Object::Extension(device) if id == SDI_ID => Object::Sdi(device.clone()).into_handle(),
            Object::Extension(_) => return invalid(format!("there is no interface {id}, only AmdDxExtSDIID")),
            _ => return invalid("the handle is no IAmdDxExt"),
        };
        Ok(())
    });
    interface
}

/// `info` is an `AmdDxMarkerInfo`.
#[unsafe(no_mangle)]
extern "C" fn gpufs_sdi_WriteMarker(handle: In<Object>, resource: In<Object>, info: In<[u32; 2]>) -> i32 {
    let write = || {
        let &[value, offset] = given(info, "pMarkerInfo")?;
        operand(handle, [resource, None])?.write_marker(value, offset.into())
    };
    (call(write) == 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_sdi_WaitMarker(handle: In<Object>, resource: In<Object>, value: u32) -> i32 {
    (call(|| operand(handle, [resource, None])?.wait_marker(value)) == 0).into()
}

functions! {
    AmdDxExtCreate(handle: In<Object>; out: New<Object>) = make(Ok(Object::Extension(device(handle)?.clone())));

    AmdDxExtCreate11(handle: In<Object>; out: New<Object>) = make(Ok(Object::Extension(device(handle)?.clone())));

    gpufs_sdi_QuerySDIAllocationAddress(handle: In<Object>, query: In<Query>) = call({
        let query = given(query.filter(|query| !query.addresses.is_null()), "pInfo")?;
        tell(operand(handle, query.resources)?, query)
    });

    // A surface is resident from its creation, so this only tells its addresses.
    gpufs_sdi_MakeResidentSDISurfaces(handle: In<Object>, list: In<List<Query>>) =
        call(sdi(handle).and(items(list))?.iter().try_for_each(|query| tell(operand(handle, query.resources)?, query)));

    gpufs_sdi_CreateSDIAdapterSurfaces(handle: In<Object>, list: In<List<Adapter>>) = call({
        let imports = sdi(handle).and(items(list))?.iter().map(|adapter| {
            let surface = operand(handle, adapter.resources)?;
            let (said, size) = (adapter.size as usize, surface.shape.size());
            if said < size {
                return invalid(format!("sizeOfSurface is {said}, and the texture has {size}"));
            }
            Ok((surface, surface.import(adapter.addresses)?))
        });
        // If one import fails, no surface changes.
        imports.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|(surface, imported)| surface.attach(imported))
    });

    gpufs_sdi_SetPinnedSysMemAddress(handle: In<Object>, memory: *mut u32) = call({
        let address = given(Some(memory.expose_provenance()).filter(|&address| address != 0), "pSysMem")?;
        sdi(handle)?.lock().pinned = Some(address);
        Ok(())
    });

    // AMD's driver may keep a tiled surface beside a linear pixel buffer. Ours are one memory, and in step unless
    // locked.
    gpufs_sdi_SyncPixelBuffer(handle: In<Object>, resource: In<Object>, info: In<u32>) =
        call(match given(info, "pSyncInfo").and(operand(handle, [resource, None]))? {
            surface if matches!(surface.kind, Kind::Local | Kind::Pinned) => surface.check_unlocked(),
            _ => invalid("only a local or a pinned surface has a pixel buffer"),
        });
}
