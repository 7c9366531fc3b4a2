//! Descriptor pools: which buffer and which sampler each set and binding stands for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpufs_device::Range;
use gpufs_limits::{Account, Charge};
use gpufs_spirv::{Binding, BindingKind, MAX_ARRAY_BUFFERS};
use gpufs_texture::{Descriptor, Sampler, Subresources};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::buffer::{Buffer, Span};
use crate::error::{Error, Result, check_alignment, check_count};
use crate::limits::{MAX_BINDINGS, MAX_SETS, MAX_TOTAL_BINDINGS};

/// The largest alignment that Vulkan lets a device ask of a binding's offset, so that offsets work everywhere.
pub(crate) const BINDING_ALIGNMENT: u64 = 256;

pub struct Pool {
    id: u32,
    /// The number of bindings in all the pools of the space.
    total: Arc<AtomicU64>,
    /// `None` once deleted.
    sets: Mutex<Option<Vec<Set>>>,
    _charge: Charge,
}

#[derive(Default)]
struct Set {
    count: u32,
    /// By binding and element.
    bound: BTreeMap<(u32, u32), Bound>,
    samplers: BTreeMap<(u32, u32), (Sampler, Charge)>,
}

struct Bound {
    buffer: Arc<Buffer>,
    /// With none, the whole buffer, at whatever size it has when a run starts.
    span: Option<Span>,
    /// For an image slot.
    part: Subresources,
    _charge: Charge,
}

pub struct SetStatus {
    pub count: u32,
    /// Buffer ids, by binding and element.
    pub buffers: BTreeMap<(u32, u32), u32>,
    pub samplers: Vec<((u32, u32), Sampler)>,
}

impl Pool {
    pub(crate) fn new(id: u32, sets: u32, total: Arc<AtomicU64>, account: &Account) -> Result<Self> {
        check_count("sets in a pool", sets.into(), MAX_SETS.into())?;
        let _charge = account.overhead(size_of::<Self>() + sets as usize * size_of::<Set>())?;
        Ok(Self { id, total, sets: Mutex::new(Some((0..sets).map(|_| Set::default()).collect())), _charge })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn is_deleted(&self) -> bool {
        self.sets.lock().is_none()
    }

    pub fn status(&self) -> Result<Vec<SetStatus>> {
        let status = |set: &Set| {
            let live = set.bound.iter().filter(|(_, bound)| !bound.buffer.is_deleted());
            let buffers = live.map(|(binding, bound)| (*binding, bound.buffer.header.id)).collect();
            SetStatus {
                count: set.count,
                buffers,
                samplers: set.samplers.iter().map(|(place, sampler)| (*place, sampler.0)).collect(),
            }
        };
        Ok(self.sets()?.iter().map(status).collect())
    }

    /// Gives a set `count` bindings. Those that it had, below `count`, stay bound.
    pub fn resize_set(&self, set: u32, count: u32) -> Result<()> {
        let mut set = self.set(set)?;
        check_count("bindings in a set", count.into(), MAX_BINDINGS.into())?;
        let recount = |total: u64| {
            Some(total - u64::from(set.count) + u64::from(count)).filter(|total| *total <= MAX_TOTAL_BINDINGS)
        };
        self.total
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, recount)
            .map_err(|_| Error::TooMany { what: "bindings in all pools", limit: MAX_TOTAL_BINDINGS })?;
        set.count = count;
        set.bound.split_off(&(count, 0));
        set.samplers.split_off(&(count, 0));
        Ok(())
    }

    /// `place` is a binding and an element, which is 0 outside an array of buffers.
    pub fn bind(
        &self,
        set: u32,
        place: (u32, u32),
        buffer: Arc<Buffer>,
        span: Option<Span>,
        part: Subresources,
    ) -> Result<()> {
        let mut set = self.set_with(set, place)?;
        check_alignment(span.map_or(0, |span| span.offset), BINDING_ALIGNMENT)?;
        buffer.check_span(span)?;
        buffer.texture().map(|texture| part.of(texture)).transpose()?;
        let _charge = buffer.port.account.overhead(2 * size_of::<Bound>())?;
        set.bound.insert(place, Bound { buffer, span, part, _charge });
        Ok(())
    }

    pub fn set_sampler(&self, set: u32, place: (u32, u32), sampler: Sampler, account: &Account) -> Result<()> {
        let charge = account.overhead(2 * size_of::<(Sampler, Charge)>())?;
        self.set_with(set, place)?.samplers.insert(place, (sampler, charge));
        Ok(())
    }

    pub fn unbind(&self, set: u32, place: (u32, u32)) -> Result<()> {
        let mut set = self.set_with(set, place)?;
        set.bound.remove(&place);
        set.samplers.remove(&place);
        Ok(())
    }

    /// Gives the memory behind bindings, and their descriptors. The pool stays as it is for as long as the function lives.
    pub(crate) fn resolver(&self) -> impl Fn(&Binding, &mut Descriptor) -> Result<Option<Range>> {
        let sets = self.sets.lock();
        move |used, descriptor| {
            let sets = sets.as_ref().ok_or_else(|| Error::NoPoolChosen(used.into()))?;
            let (set, place) = (sets.get(used.set as usize), (used.binding, used.place().2));
            let bound = set.and_then(|set| set.bound.get(&place));
            if used.kind.is_opaque() {
                descriptor.sampler = set.and_then(|set| Some(set.samplers.get(&place)?.0)).unwrap_or_default();
                if used.kind == BindingKind::Sampler {
                    return Ok(None);
                }
                descriptor.image = bound.and_then(|bound| Some(bound.part.of(bound.buffer.texture()?))).transpose()?;
            }
            let range = bound.map(|bound| bound.buffer.range(bound.span));
            let range = range
                .filter(|it| !matches!(it, Err(Error::Deleted { .. })))
                .ok_or_else(|| Error::Unbound(used.into()))??;
            if used.kind.image().is_some_and(|slot| descriptor.image.is_none() && slot.implied(range.len).is_none()) {
                return Err(Error::NoTexture);
            }
            Ok(Some(range))
        }
    }

    pub(crate) fn destroy(&self) {
        let sets = self.sets.lock().take().unwrap_or_default();
        self.total.fetch_sub(sets.iter().map(|set| u64::from(set.count)).sum(), Ordering::Relaxed);
    }

    fn sets(&self) -> Result<MappedMutexGuard<'_, Vec<Set>>> {
        MutexGuard::try_map(self.sets.lock(), Option::as_mut).map_err(|_| Error::Deleted { kind: "pool", id: self.id })
    }

    fn set(&self, set: u32) -> Result<MappedMutexGuard<'_, Set>> {
        MappedMutexGuard::try_map(self.sets()?, |sets| sets.get_mut(set as usize)).map_err(|sets| Error::NoSet {
            pool: self.id,
            set,
            sets: sets.len(),
        })
    }

    fn set_with(&self, set: u32, (binding, element): (u32, u32)) -> Result<MappedMutexGuard<'_, Set>> {
        check_count("buffers in an array", u64::from(element) + 1, MAX_ARRAY_BUFFERS.into())?;
        let found = self.set(set)?;
        if binding >= found.count {
            return Err(Error::NoBinding { pool: self.id, set, binding, count: found.count });
        }
        Ok(found)
    }
}
