//! The queues of one family.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use ash::vk;
use gpufs_device::Result;
use parking_lot::Mutex;

use super::record::record;
use super::slate::Slate;
use super::{Flight, Step};
use crate::driver::{Family, Logical, exit};

const MAX_IDLE_SLATES: usize = 16;

pub struct Lane {
    pub device: Arc<Logical>,
    pub family: Family,
    queues: Vec<Mutex<vk::Queue>>,
    /// Each submit in flight: its queue, and its thread unless that has given it up.
    load: Mutex<Vec<Place>>,
    idle: Mutex<Vec<Slate>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    queue: usize,
    thread: Option<ThreadId>,
}

impl Lane {
    pub fn new(device: &Arc<Logical>, family: Family) -> Lane {
        // SAFETY: the device was made with these queues.
        let queues =
            (0..family.queues).map(|index| Mutex::new(unsafe { device.get_device_queue(family.index, index) }));
        Lane {
            device: device.clone(),
            family,
            queues: queues.collect(),
            load: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    /// The steps run after all that this thread has in flight here, and perhaps beside other threads' work.
    pub fn start(self: &Arc<Self>, steps: Vec<Step>) -> Result<Flight> {
        self.start_for(thread::current().id(), steps)
    }

    /// As if that thread had called `start`.
    pub fn start_for(self: &Arc<Self>, thread: ThreadId, steps: Vec<Step>) -> Result<Flight> {
        let _held = exit::hold()?;
        let idle = self.idle.lock().pop();
        let mut slate =
            self.device.check("prepare work", idle.map_or_else(|| Slate::new(&self.device, self.family), Ok))?;
        self.device.check("record work", record(&mut slate, self.family.index, &steps))?;
        let commands = [slate.commands];
        let info = vk::SubmitInfo::default().command_buffers(&commands);
        let place = self.enter(thread);
        // SAFETY: the queue is locked, and the flight holds all that the commands use.
        let submitted = unsafe { self.device.queue_submit(*self.queues[place.queue].lock(), &[info], slate.fence) };
        self.device.check("submit work", submitted).inspect_err(|_| self.leave(place))?;
        Ok(Flight::new(self.clone(), place, slate, steps))
    }

    pub fn serves(&self, thread: ThreadId) -> bool {
        self.load.lock().iter().any(|place| place.thread == Some(thread))
    }

    /// The thread's queue, else the least busy. One with work that was given up comes last: that may never end.
    fn enter(&self, thread: ThreadId) -> Place {
        let (mut load, thread) = (self.load.lock(), Some(thread));
        let burden = |&queue: &usize| {
            let here = || load.iter().filter(|place| place.queue == queue);
            (here().any(|place| place.thread.is_none()), here().count())
        };
        let own = load.iter().find(|place| place.thread == thread).map(|place| place.queue);
        let place = Place { queue: own.or_else(|| (0..self.queues.len()).min_by_key(burden)).unwrap_or(0), thread };
        load.push(place);
        self.tally().inspect(|count| _ = count.fetch_add(1, Relaxed));
        place
    }

    pub(super) fn leave(&self, place: Place) {
        let mut load = self.load.lock();
        if let Some(index) = load.iter().position(|known| *known == place) {
            load.swap_remove(index);
            self.tally().inspect(|count| _ = count.fetch_sub(1, Relaxed));
        }
    }

    pub(super) fn disown(&self, place: Place) -> Place {
        let disowned = Place { thread: None, ..place };
        if let Some(known) = self.load.lock().iter_mut().find(|known| **known == place) {
            *known = disowned;
        }
        disowned
    }

    fn tally(&self) -> Option<&AtomicUsize> {
        let adapter = &self.device.adapter;
        (self.family == adapter.compute).then_some(&adapter.computing)
    }

    pub(super) fn recycle(&self, slate: Slate) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_SLATES {
            idle.push(slate);
        }
    }
}
