//! The queues of one family.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use ash::prelude::VkResult;
use ash::vk;
use gpufs_device::Result;
use parking_lot::Mutex;

use super::objects::SubmitObjects;
use super::record::record;
use super::replay::{Recorded, Signature};
use super::{Step, Submit};
use crate::driver::{Family, Logical, exit};

/// Enough for all the different submits of a frame or a token.
const KEPT_OBJECTS: usize = 128;
/// With room for those that were in flight too, so that a steady stream of new work makes and destroys none.
const MAX_IDLE_OBJECTS: usize = KEPT_OBJECTS + 16;

pub struct Queues {
    pub device: Arc<Logical>,
    pub family: Family,
    queues: Vec<Mutex<vk::Queue>>,
    /// Each submit in flight: its queue, and its thread unless that has given it up.
    load: Mutex<Vec<Assignment>>,
    /// Those that were used longest ago come first.
    idle: Mutex<Vec<SubmitObjects>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Assignment {
    queue: usize,
    thread: Option<ThreadId>,
}

impl Queues {
    pub fn new(device: &Arc<Logical>, family: Family) -> Queues {
        // SAFETY: the device was made with these queues.
        let queues =
            (0..family.queues).map(|index| Mutex::new(unsafe { device.get_device_queue(family.index, index) }));
        let (load, idle) = Default::default();
        Queues { device: device.clone(), family, queues: queues.collect(), load, idle }
    }

    /// The steps run after all that this thread has in flight here, and perhaps beside other threads' work.
    pub fn start(self: &Arc<Self>, steps: Vec<Step>) -> Result<Submit> {
        self.start_for(thread::current().id(), steps)
    }

    /// As if that thread had called `start`.
    pub fn start_for(self: &Arc<Self>, thread: ThreadId, steps: Vec<Step>) -> Result<Submit> {
        let _held = exit::hold()?;
        let objects = self.device.check("record work", self.objects_for(&steps))?;
        let commands = [objects.commands];
        let info = vk::SubmitInfo::default().command_buffers(&commands);
        let assignment = self.assign(thread);
        // SAFETY: the queue is locked, and the submit holds all that the commands use.
        let submitted =
            unsafe { self.device.queue_submit(*self.queues[assignment.queue].lock(), &[info], objects.fence) };
        self.device.check("submit work", submitted).inspect_err(|_| self.unassign(assignment))?;
        Ok(Submit::new(self.clone(), assignment, objects, steps))
    }

    /// With the steps in their command buffer.
    fn objects_for(&self, steps: &[Step]) -> VkResult<SubmitObjects> {
        let signature = Signature::of(steps);
        let mut idle = self.idle.lock();
        let known = idle.iter().rposition(|it| it.recorded.as_ref().map(|it| &it.signature) == signature.as_ref());
        let is_recorded = known.is_some() && signature.is_some();
        let spare = known.or((idle.len() >= KEPT_OBJECTS).then_some(0)).map(|index| idle.remove(index));
        drop(idle);
        let mut objects = spare.map_or_else(|| SubmitObjects::new(&self.device, self.family), Ok)?;
        objects.rewind()?;
        if !is_recorded {
            objects.recorded = signature.map(|signature| Recorded::new(signature, steps));
            record(&mut objects, self.family.index, steps)?;
        }
        Ok(objects)
    }

    pub fn has_abandoned_work(&self) -> bool {
        self.load.lock().iter().any(|assignment| assignment.thread.is_none())
    }

    pub fn serves(&self, thread: ThreadId) -> bool {
        self.load.lock().iter().any(|assignment| assignment.thread == Some(thread))
    }

    /// The thread's queue, else the least busy. One with work that was given up comes last: that may never end.
    fn assign(&self, thread: ThreadId) -> Assignment {
        let (mut load, thread) = (self.load.lock(), Some(thread));
        let cost = |&queue: &usize| {
            let here = || load.iter().filter(|assignment| assignment.queue == queue);
            (here().any(|assignment| assignment.thread.is_none()), here().count())
        };
        let own = load.iter().find(|assignment| assignment.thread == thread).map(|assignment| assignment.queue);
        let assignment =
            Assignment { queue: own.or_else(|| (0..self.queues.len()).min_by_key(cost)).unwrap_or(0), thread };
        load.push(assignment);
        self.compute_submits().inspect(|count| _ = count.fetch_add(1, Relaxed));
        assignment
    }

    pub(super) fn unassign(&self, assignment: Assignment) {
        let mut load = self.load.lock();
        if let Some(index) = load.iter().position(|known| *known == assignment) {
            load.swap_remove(index);
            self.compute_submits().inspect(|count| _ = count.fetch_sub(1, Relaxed));
        }
    }

    pub(super) fn disown(&self, assignment: Assignment) -> Assignment {
        let disowned = Assignment { thread: None, ..assignment };
        if let Some(known) = self.load.lock().iter_mut().find(|known| **known == assignment) {
            *known = disowned;
        }
        disowned
    }

    fn compute_submits(&self) -> Option<&AtomicUsize> {
        let adapter = &self.device.adapter;
        (self.family == adapter.compute).then_some(&adapter.computing)
    }

    pub(super) fn recycle(&self, objects: SubmitObjects) {
        let mut idle = self.idle.lock();
        idle.push(objects);
        let _destroyed_after_unlocking = (idle.len() > MAX_IDLE_OBJECTS).then(|| idle.remove(0));
        drop(idle);
    }
}
