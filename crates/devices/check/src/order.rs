//! Which earlier accesses are ordered before what an invocation does now.
//!
//! Each workgroup has a clock that ticks at every release and barrier. An invocation's accesses become visible in
//! widening circles, and for each circle one time says how far: all that it did before then is visible there.
//!
//! A vector clock for each of a million invocations would not fit, so atomics carry less: only the last workgroup that
//! released through that place. Whoever reads it gets all that this workgroup and the earlier ones have released. That
//! can miss a race between workgroups that synchronise with others, and never invents one.

use gpufs_ir::interp::{Mask, lanes};
use gpufs_ir::ir::Reach;
use rustc_hash::FxHashMap;

use crate::finding::Invocation;

/// Releases name these separately.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Workgroup,
    Buffer,
}

/// When an access was made, and by whom.
#[derive(Clone, Copy)]
pub struct Moment {
    pub by: Invocation,
    pub time: u32,
}

/// How far one invocation's accesses to one class of memory have got.
#[derive(Clone, Copy, Default)]
struct Circles {
    /// Released, by `Reach`, and waiting for a barrier or an atomic to pass them on.
    released: [u32; 3],
    subgroup: u32,
    workgroup: u32,
    /// Visible to those in the workgroup who have read its atomics.
    signalled: u32,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    classes: [Circles; 2],
    /// Its last subgroup barrier.
    met: u32,
    /// Released for the device, and in the hands of the workgroup, so that anybody's atomic passes them on.
    ready: u32,
    /// Visible to later workgroups that have read the atomics.
    exported: u32,
}

pub struct Order {
    subgroup_shift: u32,
    /// Whether claims keep the workgroups apart, so that no other one matters.
    is_alone: bool,
    group: u32,
    now: u32,
    last_barrier: u32,
    invocations: Vec<Progress>,
    /// For each subgroup, the last workgroup whose release it has seen.
    acquired: Vec<u32>,
    /// Whether any `ready` may be ahead of its `exported`.
    has_ready: bool,
    has_exported: bool,
    /// The `exported` times of the workgroups that have ended with any.
    exports: FxHashMap<u32, Box<[u32]>>,
    /// For each place, the last workgroup that released through it.
    stamps: [FxHashMap<(u32, u64), u32>; 2],
}

fn raise(time: &mut u32, to: u32) {
    *time = to.max(*time);
}

impl Order {
    pub fn new(invocations: u32, subgroup_size: u32, is_alone: bool) -> Self {
        Self {
            subgroup_shift: subgroup_size.ilog2(),
            is_alone,
            group: 0,
            now: 0,
            last_barrier: 0,
            invocations: vec![Progress::default(); invocations as usize],
            acquired: vec![0; invocations.div_ceil(subgroup_size) as usize],
            has_ready: false,
            has_exported: false,
            exports: FxHashMap::default(),
            stamps: Default::default(),
        }
    }

    pub fn start_workgroup(&mut self, group: u32) {
        if self.is_alone {
            self.stamps[Class::Buffer as usize].clear();
        } else if self.has_exported {
            self.exports.insert(self.group, self.invocations.iter().map(|each| each.exported).collect());
        }
        self.group = group;
        (self.now, self.last_barrier, self.has_ready, self.has_exported) = (0, 0, false, false);
        self.invocations.fill(Progress::default());
        self.acquired.fill(0);
        self.stamps[Class::Workgroup as usize].clear();
    }

    /// About how much memory it has come to hold.
    pub fn bytes(&self) -> u64 {
        (self.exports.len() * (32 + 4 * self.invocations.len()) + self.stamps[Class::Buffer as usize].len() * 32) as u64
    }

    pub fn moment(&self, local: u32) -> Moment {
        Moment { by: Invocation { group: self.group, local }, time: self.now }
    }

    fn subgroup(&self, local: u32) -> usize {
        (local >> self.subgroup_shift) as usize
    }

    /// 0 within a subgroup, 1 within a workgroup, else 2.
    pub fn distance(&self, a: Invocation, b: Invocation) -> u8 {
        if a.group == b.group { u8::from(self.subgroup(a.local) != self.subgroup(b.local)) } else { 2 }
    }

    /// Whether a barrier has made this invocation of the running workgroup wait for the other since then.
    pub fn has_waited(&self, Moment { by, time }: Moment, local: u32) -> bool {
        by.group == self.group
            && (time < self.last_barrier
                || self.subgroup(by.local) == self.subgroup(local) && time < self.invocations[by.local as usize].met)
    }

    /// Whether an access comes before what this invocation of the running workgroup does now.
    #[inline]
    pub fn precedes(&self, earlier: Moment, is_read: bool, class: Class, local: u32) -> bool {
        let Moment { by, time } = earlier;
        if by.group != self.group {
            return class == Class::Workgroup
                || self.is_alone
                || self.acquired[self.subgroup(local)] >= by.group
                    && self.exports.get(&by.group).is_some_and(|exported| time < exported[by.local as usize]);
        }
        let circles = &self.invocations[by.local as usize].classes[class as usize];
        by.local == local
            || time < circles.workgroup
            || time < circles.subgroup && self.subgroup(by.local) == self.subgroup(local)
            || time < circles.signalled && self.acquired[self.subgroup(local)] == self.group
            // A read has nothing to make visible, so it only has to be over.
            || is_read && self.has_waited(earlier, local)
    }

    fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub fn release(&mut self, first: u32, active: Mask, reach: Reach, class: Class) {
        let now = self.tick();
        for lane in lanes(active) {
            self.invocations[first as usize + lane].classes[class as usize].released[..=reach as usize].fill(now);
        }
        // A release also covers what the invocation has seen of others.
        if (reach, class) == (Reach::Device, Class::Buffer) {
            for each in &mut self.invocations {
                let Circles { subgroup, workgroup, signalled, .. } = each.classes[class as usize];
                raise(&mut each.ready, subgroup.max(workgroup).max(signalled));
            }
            self.has_ready = true;
        }
    }

    pub fn subgroup_barrier(&mut self, first: u32, active: Mask) {
        let now = self.tick();
        lanes(active).for_each(|lane| self.invocations[first as usize + lane].meet(now));
        self.has_ready = true;
    }

    pub fn barrier(&mut self) {
        self.last_barrier = self.tick();
        for each in &mut self.invocations {
            each.meet(self.now);
            for circles in &mut each.classes {
                circles.workgroup = circles.released[Reach::Workgroup as usize].max(circles.signalled);
            }
        }
        let acquired = self.acquired.iter().copied().max().unwrap_or(0);
        self.acquired.fill(acquired);
        self.has_ready = true;
    }

    /// `place` is a history's number and an offset in it. Every atomic acquires.
    pub fn atomic(&mut self, local: u32, class: Class, place: (u32, u64), writes: bool) {
        if let Some(&stamp) = self.stamps[class as usize].get(&place) {
            let subgroup = self.subgroup(local);
            raise(&mut self.acquired[subgroup], stamp);
        }
        if writes && (self.signal(local) | (class == Class::Buffer && self.export(local))) {
            self.stamps[class as usize].insert(place, self.group);
        }
    }

    /// Passes an invocation's releases on within its workgroup. Says whether any goes beyond what barriers have done.
    fn signal(&mut self, local: u32) -> bool {
        let classes = &mut self.invocations[local as usize].classes;
        classes
            .iter_mut()
            .for_each(|circles| raise(&mut circles.signalled, circles.released[Reach::Workgroup as usize]));
        if classes.iter().all(|circles| circles.signalled <= circles.workgroup) {
            return false;
        }
        // What subgroup barriers showed it goes along.
        let (limits, size) = (classes.map(|circles| circles.signalled), 1 << self.subgroup_shift);
        for each in self.invocations.iter_mut().skip(local as usize / size * size).take(size) {
            for (circles, limit) in each.classes.iter_mut().zip(limits) {
                raise(&mut circles.signalled, circles.subgroup.min(limit));
            }
        }
        true
    }

    /// Passes releases on to later workgroups. Says whether there have been any.
    fn export(&mut self, local: u32) -> bool {
        if std::mem::take(&mut self.has_ready) {
            for each in &mut self.invocations {
                raise(&mut each.exported, each.ready);
                self.has_exported |= each.exported > 0;
            }
        }
        let own = &mut self.invocations[local as usize];
        let released = own.released_for_device();
        raise(&mut own.exported, released);
        self.has_exported |= released > 0;
        self.has_exported
    }
}

impl Progress {
    fn released_for_device(&self) -> u32 {
        self.classes[Class::Buffer as usize].released[Reach::Device as usize]
    }

    /// What any barrier does.
    fn meet(&mut self, now: u32) {
        self.met = now;
        self.ready = self.ready.max(self.released_for_device());
        self.classes.iter_mut().for_each(|circles| circles.subgroup = circles.released[Reach::Subgroup as usize]);
    }
}
