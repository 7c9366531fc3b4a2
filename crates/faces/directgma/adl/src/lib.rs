//! `libgpufs_adl.so`: stands in for `libatiadlxx.so`, AMD's display library, as far as programs use it to place windows.
//!
//! It lists two adapters with one display each. Those are the X server's first two screens, or its one screen twice.

// Functions have the names that ADL gives them.
#![allow(non_snake_case)]

mod abi;
mod screens;

use bytemuck::Zeroable;
use parking_lot::Mutex;

use crate::abi::*;
use crate::screens::{Connection, Screen};

const ADAPTERS: i32 = 2;
/// In `ADL_Display_Modes_Get`.
const ALL_DISPLAYS: i32 = -1;

struct State {
    allocate: Allocate,
    connection: Connection,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);

impl State {
    fn screen(&self, adapter: i32, display: i32) -> Result<&Screen> {
        let screens = &self.connection.screens;
        match (adapter, display) {
            (0..ADAPTERS, 0) => Ok(&screens[adapter as usize % screens.len()]),
            (0..ADAPTERS, _) => Err(ERR_INVALID_DISPLAY_IDX),
            _ => Err(ERR_INVALID_ADL_IDX),
        }
    }

    /// Gives the program a list of one item, which it is to free.
    fn give<T>(&self, item: T, count: Out<i32>, list: Out<*mut T>) -> Result {
        let (count, list) = count.zip(list).ok_or(ERR_NULL_POINTER)?;
        let memory = (self.allocate)(size_of::<T>() as i32).cast::<T>();
        if memory.is_null() {
            return Err(ERR);
        }
        // SAFETY: the program has just made room for one.
        unsafe { memory.write_unaligned(item) };
        count.write(1);
        list.write(memory);
        Ok(())
    }
}

fn call(body: impl FnOnce(&State) -> Result) -> Code {
    STATE.lock().as_ref().ok_or(ERR_NOT_INIT).and_then(body).err().unwrap_or(OK)
}

fn display_of(adapter: i32) -> DisplayId {
    DisplayId { display: [0; 2], adapter: [adapter; 2] }
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Main_Control_Create(allocate: Option<Allocate>, _only_connected: i32) -> Code {
    let Some(allocate) = allocate else { return ERR_INVALID_CALLBACK };
    let opened = Connection::open().inspect_err(|cause| gpufs_directgma::complain("ADL_Main_Control_Create", cause));
    let Ok(connection) = opened else { return ERR };
    *STATE.lock() = Some(State { allocate, connection });
    OK
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Main_Control_Destroy() -> Code {
    *STATE.lock() = None;
    OK
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Adapter_NumberOfAdapters_Get(count: Out<i32>) -> Code {
    call(|_| store(count, ADAPTERS))
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Adapter_AdapterInfo_Get(list: *mut AdapterInfo, room: i32) -> Code {
    const SIZE: i32 = size_of::<AdapterInfo>() as i32;
    call(|state| {
        if list.is_null() {
            return Err(ERR_NULL_POINTER);
        }
        if room < ADAPTERS * SIZE {
            return Err(ERR_INVALID_PARAM_SIZE);
        }
        for index in 0..ADAPTERS {
            let screen = state.screen(index, 0)?;
            let adapter = AdapterInfo {
                size: SIZE,
                index,
                unique_id: text(&format!("gpufs-{index}")),
                // As the OpenCL layer numbers its devices.
                bus: index + 1,
                vendor: VENDOR,
                name: text("gpufs"),
                display_name: text(&screen.name),
                is_present: 1,
                screen: screen.number,
                driver_index: index,
                ..Zeroable::zeroed()
            };
            // SAFETY: the caller promises `room` bytes.
            unsafe { list.add(index as usize).write_unaligned(adapter) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Adapter_Active_Get(adapter: i32, is_active: Out<i32>) -> Code {
    call(|state| state.screen(adapter, 0).and_then(|_| store(is_active, 1)))
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Display_DisplayInfo_Get(
    adapter: i32,
    count: Out<i32>,
    list: Out<*mut DisplayInfo>,
    _detect: i32,
) -> Code {
    call(|state| {
        let (id, name) = (display_of(adapter), text(&state.screen(adapter, 0)?.name));
        let (mask, value) = (CONNECTED_AND_MAPPED, CONNECTED_AND_MAPPED);
        state.give(DisplayInfo { id, name, mask, value, ..Zeroable::zeroed() }, count, list)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ADL_Display_Modes_Get(adapter: i32, display: i32, count: Out<i32>, list: Out<*mut Mode>) -> Code {
    call(|state| {
        let &Screen { size, depth, .. } = state.screen(adapter, if display == ALL_DISPLAYS { 0 } else { display })?;
        state.give(Mode { adapter, id: display_of(adapter), size, depth, ..Zeroable::zeroed() }, count, list)
    })
}

/// These tell how a picture is fitted to a monitor, which a screen of X does not know. Programs insist that they exist.
macro_rules! not_supported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(adapter: i32, display: i32) -> Code {
            call(|state| state.screen(adapter, display).and(Err(ERR_NOT_SUPPORTED)))
        }
    )*};
}

not_supported!(ADL_Display_Position_Get ADL_Display_Size_Get ADL_Display_Property_Get);
