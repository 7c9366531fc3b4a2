//! `include/gpufs_sdi.h`: the model of AMD's SDI extension to Direct3D, on our surfaces.

mod device;
mod format;
mod interface;
mod packet;
mod surface;

use std::sync::Arc;

use gpufs_library::ErrorKind;

use crate::abi::{self, In, New, Result, given, invalid};
use device::Device;
use surface::Surface;

/// `HRESULT`.
type Outcome = i32;

const E_FAIL: u32 = 0x8000_4005;
const E_OUTOFMEMORY: u32 = 0x8007_000e;
const E_INVALIDARG: u32 = 0x8007_0057;

/// What every handle points to. It lies in an `Arc`, whose count is the handle's.
enum Object {
    Device(Arc<Device>),
    /// `IAmdDxExt`.
    Extension(Arc<Device>),
    /// `IAmdDxExtSDI`.
    Sdi(Arc<Device>),
    Surface(Arc<Surface>),
}

fn outcome(status: i32) -> Outcome {
    let is = |kind| status == abi::status_of(kind);
    (match status {
        0 => 0,
        _ if is(ErrorKind::InvalidInput) || is(ErrorKind::NotFound) => E_INVALIDARG,
        _ if is(ErrorKind::Exhausted) => E_OUTOFMEMORY,
        _ => E_FAIL,
    }) as Outcome
}

/// The body of a function that returns an `HRESULT`.
fn call(body: impl FnOnce() -> Result) -> Outcome {
    outcome(abi::call(body))
}

/// The body of a function that makes a handle.
fn make(out: New<Object>, body: impl FnOnce() -> Result<Object>) -> Outcome {
    outcome(abi::point(out, || Ok(body()?.into_handle())))
}

impl Object {
    fn into_handle(self) -> *mut Self {
        Arc::into_raw(Arc::new(self)).cast_mut()
    }
}

fn device(handle: In<'_, Object>) -> Result<&Arc<Device>> {
    let Object::Device(device) = given(handle, "the device")? else { return invalid("the handle is not a device") };
    Ok(device)
}

fn surface(handle: In<'_, Object>) -> Result<&Arc<Surface>> {
    let Object::Surface(surface) = given(handle, "the surface")? else { return invalid("the handle is not a surface") };
    Ok(surface)
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_sdi_AddRef(handle: *const Object) -> u32 {
    if handle.is_null() {
        return 0;
    }
    // SAFETY: the caller promises a handle, whose reference is not dropped here. Nor is the new one.
    let own = std::mem::ManuallyDrop::new(unsafe { Arc::from_raw(handle) });
    std::mem::forget(Arc::clone(&own));
    Arc::strong_count(&own) as u32
}

#[unsafe(no_mangle)]
extern "C" fn gpufs_sdi_Release(handle: *const Object) -> u32 {
    // SAFETY: the caller gives up a reference to a handle.
    let own = (!handle.is_null()).then(|| unsafe { Arc::from_raw(handle) });
    let left = own.as_ref().map_or(0, |own| Arc::strong_count(own) - 1);
    abi::free(own.map(Box::new));
    left as u32
}
