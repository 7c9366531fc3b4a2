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
use crate::loans::{Change, Ending, Lender};
use crate::marker::LazyMarker;
use crate::port::{Port, Route};
use crate::storage::Storage;

pub(crate) const MARKER_BYTES: u64 = size_of::<i64>() as u64;

pub(crate) struct Surface {
    pub addresses: Addresses,
    pub len: u64,
    /// For a borrowed one, the port that took it.
    pub owner: Arc<Port>,
    pub lender: Option<Lender>,
    pub marker: Arc<LazyMarker>,
    /// That of its buffer.
    pub texture: Mutex<Option<Texture>>,
    ending: OnceLock<Ending>,
    /// `None` after the ending. It is held across reads and writes, so that none lands later.
    live: RwLock<Option<Live>>,
}

struct Live {
    storage: Storage,
    /// Who may reach it, the owner included. A grant is cancelled when it is withdrawn.
    grants: HashMap<User, Cancel>,
    /// The guests whose engines it was lent to.
    borrowers: Vec<User>,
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
        let live = RwLock::new(Some(Live { storage, grants, borrowers: Vec::new(), views: Vec::new() }));
        Self { addresses, len, owner, lender: None, marker, texture: Mutex::default(), ending: OnceLock::new(), live }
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
            for guest in live.borrowers.extract_if(.., |borrower| !guests.contains(borrower)) {
                self.owner.bus.note(guest, self, Change::Withdrawn);
            }
        }
    }

    /// `None` if they are no guest.
    pub fn add_borrower(&self, guest: &User) -> Option<Storage> {
        let mut live = self.live.write();
        let live = live.as_mut().filter(|live| live.grants.contains_key(guest))?;
        if !live.borrowers.contains(guest) {
            live.borrowers.push(guest.clone());
        }
        Some(live.storage.clone())
    }

    pub fn set_texture(&self, texture: Option<Texture>) {
        if std::mem::replace(&mut *self.texture.lock(), texture) != texture
            && let Ok(live) = self.live()
        {
            let change = Change::Texture(texture.map(|texture| texture.to_string()));
            live.borrowers.iter().for_each(|guest| self.owner.bus.note(guest.clone(), self, change.clone()));
        }
    }

    /// Lets go of its views, and gives `replace` its storage, which nobody can get meanwhile.
    pub fn with_storage<T>(&self, replace: impl FnOnce(Option<&mut Storage>) -> T) -> T {
        let mut live = self.live.write();
        live.iter_mut().for_each(|live| live.views.clear());
        replace(live.as_mut().map(|live| &mut live.storage))
    }

    /// Whether no command holds its memory or its marker.
    pub fn is_idle(&self) -> bool {
        let is_free = |live: &Live| {
            let own = &live.storage.memory.inner;
            let mut views = live.views.iter().map(|(_, (memory, _))| memory);
            Arc::strong_count(own)
                == 1 + live
                    .views
                    .iter()
                    .filter(|(_, (_, route))| *route == Route::Staged && live.storage.region.is_none())
                    .count()
                && views.all(|view| Arc::strong_count(view) == 1)
        };
        self.marker.made.get().is_none_or(|marker| Arc::strong_count(marker) == 1)
            && self.live.try_read().is_some_and(|live| live.as_ref().is_none_or(is_free))
    }

    /// For a user who is no more. Whoever gets their name next inherits nothing.
    pub fn forget(&self, user: &User) {
        if self.admits(user)
            && let Some(live) = &mut *self.live.write()
        {
            live.grants.remove(user).inspect(Cancel::cancel);
            live.borrowers.retain(|borrower| borrower != user);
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
            let (memory, route) = live.storage.view();
            return Ok((memory, self.lender.as_ref().map_or(route, |lender| lender.route)));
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
    pub fn end(&self, ending: Ending) {
        self.ending.get_or_init(|| ending);
        self.owner.bus.remove(self);
        let live = self.live.write().take();
        self.marker.close(self.gone().to_string());
        // Whoever has mapped the marker can undo its closing, but not this.
        live.iter().flat_map(|live| live.grants.values()).for_each(Cancel::cancel);
        for guest in live.into_iter().flat_map(|live| live.borrowers) {
            self.owner.bus.note(guest, self, Change::Ended(ending));
        }
    }

    /// For a borrowed one that others may still reach, so its marker stays open.
    pub fn withdraw(&self) {
        self.owner.bus.remove(self);
        let live = self.live.write().take();
        live.iter().flat_map(|live| live.grants.values()).for_each(Cancel::cancel);
    }

    pub fn has_ended(&self) -> bool {
        self.ending.get().is_some()
    }

    /// Why a grant was cancelled.
    pub fn gone(&self) -> Error {
        let ending = self.ending.get().map_or("closed to this user", |ending| ending.participle());
        Error::Gone { surface: self.addresses.surface, ending }
    }

    fn live(&self) -> Result<MappedRwLockReadGuard<'_, Live>> {
        RwLockReadGuard::try_map(self.live.read(), Option::as_ref).map_err(|_| self.gone())
    }
}
