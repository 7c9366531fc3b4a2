//! ADL's codes and structures, as they are on Linux.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use bytemuck::Zeroable;

pub type Code = i32;
pub type Result<T = ()> = std::result::Result<T, Code>;
/// Where to store a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;
/// The program's `malloc`.
pub type Allocate = extern "C" fn(i32) -> *mut c_void;

pub const OK: Code = 0;
pub const ERR: Code = -1;
pub const ERR_NOT_INIT: Code = -2;
pub const ERR_INVALID_PARAM_SIZE: Code = -4;
pub const ERR_INVALID_ADL_IDX: Code = -5;
pub const ERR_INVALID_DISPLAY_IDX: Code = -7;
pub const ERR_NOT_SUPPORTED: Code = -8;
pub const ERR_NULL_POINTER: Code = -9;
pub const ERR_INVALID_CALLBACK: Code = -11;

pub const CONNECTED_AND_MAPPED: i32 = 0b11;
/// ADL gives the digits of PCI's 0x1002 as a decimal number.
pub const VENDOR: i32 = 1002;

pub type Text = [u8; 256];

#[derive(Zeroable)]
#[repr(C)]
pub struct AdapterInfo {
    pub size: i32,
    pub index: i32,
    pub unique_id: Text,
    pub bus: i32,
    pub device: i32,
    pub function: i32,
    pub vendor: i32,
    pub name: Text,
    pub display_name: Text,
    pub is_present: i32,
    pub screen: i32,
    pub driver_index: i32,
    pub screen_name: Text,
}

#[derive(Zeroable)]
#[repr(C)]
pub struct DisplayId {
    /// Each pair is logical and physical.
    pub display: [i32; 2],
    pub adapter: [i32; 2],
}

#[derive(Zeroable)]
#[repr(C)]
pub struct DisplayInfo {
    pub id: DisplayId,
    pub controller: i32,
    pub name: Text,
    pub manufacturer: Text,
    pub kind: i32,
    pub output: i32,
    pub connector: i32,
    pub mask: i32,
    pub value: i32,
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Mode {
    pub adapter: i32,
    pub id: DisplayId,
    pub position: [i32; 2],
    pub size: [i32; 2],
    pub depth: i32,
    pub refresh_rate: f32,
    pub orientation: i32,
    pub flag: i32,
    pub mask: i32,
    pub value: i32,
}

/// It is cut to fit.
pub fn text(text: &str) -> Text {
    let mut field = Text::zeroed();
    field.iter_mut().take(size_of::<Text>() - 1).zip(text.bytes()).for_each(|(place, byte)| *place = byte);
    field
}

pub fn store<T>(out: Out<T>, value: T) -> Result {
    out.map(|out| _ = out.write(value)).ok_or(ERR_NULL_POINTER)
}
