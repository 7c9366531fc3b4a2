//! A resident buffer as the bus holds it, from `resident` until `evict`.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use gpufs_device::{Cancel, Memory};
use gpufs_shm::Marker;
use gpufs_texture::Texture;
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use crate::User;
use crate::bus::Addresses;
use crate::error::{Error, Result};
use crate::marker::LazyMarker;
use crate::port::{Port, Route};
use crate::storage::Storage;

pub(crate) const MARKER_BYTES: u64 = size_of::<i64>() as u64;

pub(crate) struct Surface {
    pub addresses: Addresses,
    pub len: u64,
    pub owner: Arc<Port>,
    pub marker: Arc<LazyMarker>,
    /// That of its buffer.
    pub texture: Mutex<Option<Texture>>,
    /// What became of the buffer, such as `evicted`.
    ending: OnceLock<&'static str>,
    /// `None` after the ending. It is held across reads and writes, so that none lands later.
    live: RwLock<Option<Live>>,
}

struct Live {
    storage: Storage,
    /// Who may reach it, the owner included. A grant is cancelled when it is withdrawn.
    grants: HashMap<User, Cancel>,
    /// The memory as other spaces' devices see it. An import is slow, so each is made once.
    views: Vec<(Weak<Port>, View)>,
}

pub(crate) type View = (Arc<dyn Memory>, Route);

impl Live {
    fn view(&self, port: &Arc<Port>) -> Option<View> {
        self.views.iter().find(|(viewer, _)| viewer.as_ptr() == Arc::as_ptr(port)).map(|(_, view)| view.clone())
    }
}

impl Surface {
    pub fn new(addresses: Addresses, owner: Arc<Port>, storage: Storage, marker: Arc<LazyMarker>) -> Self {
        let (len, grants) = (storage.memory.len(), HashMap::from([(owner.user.clone(), Cancel::new())]));
        let live = RwLock::new(Some(Live { storage, grants, views: Vec::new() }));
        Self { addresses, len, owner, marker, texture: Mutex::default(), ending: OnceLock::new(), live }
    }

    /// Makes it, if this is its first use.
    pub fn marker(&self) -> Result<&Arc<Marker>> {
        self.marker.make(&self.owner).map_err(|error| if self.has_ended() { self.gone() } else { error })
    }

    /// The length of what starts at one of its two addresses.
    pub fn extent_at(&self, start: u64) -> u64 {
        if start == self.addresses.surface { self.len } else { MARKER_BYTES }
    }

    pub fn admits(&self, user: &User) -> bool {
        self.live().is_ok_and(|live| live.grants.contains_key(user))
    }

    pub fn grant(&self, user: &User) -> Option<Cancel> {
        self.live().ok()?.grants.get(user).cloned()
    }

    /// Those who may reach it besides its owner, in order.
    pub fn guests(&self) -> Vec<User> {
        let mut users: Vec<_> = self.live().map(|live| live.grants.keys().cloned().collect()).unwrap_or_default();
        users.retain(|user| *user != self.owner.user);
        users.sort();
        users
    }

    pub fn set_guests(&self, guests: &[User]) {
        if let Some(live) = &mut *self.live.write() {
            let withdrawn = |user: &User, _: &mut Cancel| *user != self.owner.user && !guests.contains(user);
            live.grants.extract_if(withdrawn).for_each(|(_, grant)| grant.cancel());
            guests.iter().for_each(|guest| _ = live.grants.entry(guest.clone()).or_default());
        }
    }

    /// For a user who is no more. Whoever gets their name next inherits nothing.
    pub fn forget(&self, user: &User) {
        if self.admits(user)
            && let Some(live) = &mut *self.live.write()
        {
            live.grants.remove(user).inspect(Cancel::cancel);
            live.views.retain(|(viewer, _)| viewer.upgrade().is_some_and(|port| port.user != *user));
        }
    }

    /// The buffer cannot leave the bus while this is held.
    pub fn storage(&self) -> Result<MappedRwLockReadGuard<'_, Storage>> {
        Ok(MappedRwLockReadGuard::map(self.live()?, |live| &live.storage))
    }

    /// The memory, for commands that run on `port`.
    pub fn view(&self, port: &Arc<Port>) -> Result<View> {
        let live = self.live()?;
        if Arc::ptr_eq(port, &self.owner) {
            return Ok(live.storage.view());
        }
        if let Some(view) = live.view(port) {
            return Ok(view);
        }
        let storage = live.storage.clone();
        drop(live);
        let view = port.reach(&storage)?;
        let mut live = self.live.write();
        let live = live.as_mut().ok_or_else(|| self.gone())?;
        Ok(live.view(port).unwrap_or_else(|| {
            live.views.push((Arc::downgrade(port), view.clone()));
            view
        }))
    }

    /// Takes it off the bus, lets go of its memory and ends every wait for its marker.
    pub fn end(&self, ending: &'static str) {
        self.ending.get_or_init(|| ending);
        self.owner.bus.remove(self.addresses);
        let live = self.live.write().take();
        self.marker.close(self.gone().to_string());
        // Whoever has mapped the marker can undo its closing, but not this.
        live.iter().flat_map(|live| live.grants.values()).for_each(Cancel::cancel);
    }

    pub fn has_ended(&self) -> bool {
        self.ending.get().is_some()
    }

    /// Why a grant was cancelled.
    pub fn gone(&self) -> Error {
        let ending = self.ending.get().copied().unwrap_or("closed to this user");
        Error::Gone { surface: self.addresses.surface, ending }
    }

    fn live(&self) -> Result<MappedRwLockReadGuard<'_, Live>> {
        RwLockReadGuard::try_map(self.live.read(), Option::as_ref).map_err(|_| self.gone())
    }
}
