//! The events of the layer's commands: those of the driver's barriers, with another type and perhaps another status.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::abi::*;
use crate::driver::{self, Owned, hooks};
use crate::{cancel, worker};

type EventCallback = extern "C" fn(Handle, Code, *mut c_void);

pub struct Record {
    kind: u32,
    /// The event of the program's own command, if this one stands in for it.
    original: Option<Owned>,
    /// Set before the driver's event completes.
    pub failure: OnceLock<Code>,
}

/// With the count of the program's references.
static RECORDS: Mutex<BTreeMap<Handle, (Arc<Record>, u32)>> = Mutex::new(BTreeMap::new());

impl Record {
    pub fn new(kind: u32, original: Option<Owned>) -> Arc<Self> {
        Arc::new(Self { kind, original, failure: OnceLock::new() })
    }

    /// Gives the program the event, if it wants it.
    pub fn publish(self: Arc<Self>, event: Owned, out: Out<Handle>) {
        if let Some(out) = out {
            RECORDS.lock().insert(event.handle, (self, 1));
            out.write(event.hand_over());
        }
    }

    fn status(&self, drivers: Code) -> Code {
        self.failure.get().copied().filter(|_| drivers <= CL_COMPLETE).unwrap_or(drivers)
    }
}

pub fn find(event: Handle) -> Option<Arc<Record>> {
    RECORDS.lock().get(&event).map(|(record, _)| record.clone())
}

/// A callback for the end of a command. The driver or the layer calls it, whichever comes first.
struct Callback {
    event: Handle,
    record: Option<Arc<Record>>,
    function: EventCallback,
    data: Pointer,
}

static CALLBACKS: Mutex<BTreeMap<usize, Callback>> = Mutex::new(BTreeMap::new());

impl Callback {
    fn call(self, status: Code) {
        // PoCL 7 tells a callback that a terminated command is complete.
        let status = if cancel::has_happened() { status.min(cancel::status(self.event)) } else { status };
        (self.function)(self.event, self.record.map_or(status, |record| record.status(status)), self.data.raw());
    }
}

/// Calls an event's callbacks if it has failed, which PoCL 3 does not.
pub fn call_back(event: Handle) {
    if cancel::status(event) >= CL_COMPLETE {
        return;
    }
    let mut callbacks = CALLBACKS.lock();
    let keys: Vec<_> = callbacks.iter().filter(|(_, callback)| callback.event == event).map(|(&key, _)| key).collect();
    let due: Vec<_> = keys.iter().filter_map(|key| callbacks.remove(key)).collect();
    drop(callbacks);
    due.into_iter().for_each(|callback| callback.call(cancel::status(event)));
}

hooks! { install, below;
    fn clRetainEvent(event: Handle) -> Code {
        RECORDS.lock().entry(event).and_modify(|(_, references)| *references += 1);
        below(event)
    }

    fn clReleaseEvent(event: Handle) -> Code {
        let mut records = RECORDS.lock();
        let is_last = records.get_mut(&event).is_some_and(|(_, references)| {
            *references -= 1;
            *references == 0
        });
        // Dropping it calls the driver, which may call back.
        let _record = is_last.then(|| records.remove(&event));
        drop(records);
        below(event)
    }

    fn clGetEventInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        let is_ours = matches!(name, CL_EVENT_COMMAND_TYPE | CL_EVENT_COMMAND_EXECUTION_STATUS);
        let Some(record) = find(of).filter(|_| is_ours) else {
            return below(of, name, room, value, size);
        };
        // SAFETY: they are this query's.
        let answer = unsafe { Answer::new(room, value, size) };
        match name {
            CL_EVENT_COMMAND_TYPE => answer.give(&[record.kind]),
            _ => code(|| check(answer.give(&[record.status(ask(driver::clGetEventInfo, of, name)?)]))),
        }
    }

    fn clGetEventProfilingInfo(of: Handle, name: u32, room: usize, value: Pointer, size: Out<usize>) -> Code {
        // All times are the original's: on NVIDIA's driver a barrier may seem to end before the command it follows.
        let record = find(of);
        let original = record.as_ref().and_then(|record| record.original.as_ref());
        below(original.map_or(of, |original| original.handle), name, room, value, size)
    }

    fn clSetEventCallback(event: Handle, status: Code, callback: Option<EventCallback>, data: Pointer) -> Code {
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn relay(_: Handle, status: Code, key: *mut c_void) {
            let callback = CALLBACKS.lock().remove(&key.addr());
            callback.into_iter().for_each(|callback| callback.call(status));
        }
        let record = find(event);
        let (Some(function), CL_COMPLETE, true) = (callback, status, record.is_some() || cancel::is_possible()) else {
            return below(event, status, callback, data);
        };
        let key = NEXT_KEY.fetch_add(1, Relaxed);
        CALLBACKS.lock().insert(key, Callback { event, record, function, data });
        // SAFETY: the driver only hands it back.
        let code = below(event, status, Some(relay), unsafe { Pointer::to(std::ptr::without_provenance::<u8>(key)) });
        if code != CL_SUCCESS {
            let _unused = CALLBACKS.lock().remove(&key);
        } else if CALLBACKS.lock().contains_key(&key) {
            call_back(event);
        }
        code
    }

    fn clWaitForEvents(count: u32, events: Pointer) -> Code {
        code(|| {
            let waited = below(count, events);
            if waited != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST {
                check(waited)?;
            }
            let is_troubled = worker::any_has_failed();
            let mut has_failed = waited != CL_SUCCESS;
            // SAFETY: `count` goes with `events`.
            for event in unsafe { events.items(count as usize) } {
                let own = find(event).map(|record| record.failure.get().is_some());
                // Another command may have followed the one that failed, and nothing tells whether it did.
                let is_suspect = is_troubled && own != Some(false);
                has_failed |= is_suspect && worker::report(ask(driver::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE)?);
                has_failed |= own == Some(true);
            }
            if has_failed { Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) } else { Ok(()) }
        })
    }
}
