//! What command pools and descriptor pools share: they own what is allocated from them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::abi::{Handle, Unused, items};
use crate::error::Result;

/// By the addresses of their handles.
pub struct Pool<T>(Mutex<FxHashMap<usize, Arc<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    /// Gives the program all `count` handles, or after a failure as many null ones.
    pub fn allocate(&self, count: u32, out: *mut Option<Handle<T>>, make: impl FnMut(usize) -> Result<T>) -> Result {
        let made = (0..count as usize).map(make).map(|object| object.map(Arc::new)).collect::<Result<Vec<_>>>();
        let mut owned = self.0.lock();
        for index in 0..count as usize {
            let object = made.as_ref().ok().map(|made| &made[index]);
            object.inspect(|object| crate::private_data::forget_object(Arc::as_ptr(object).addr()));
            owned.extend(object.map(|object| (Arc::as_ptr(object).addr(), object.clone())));
            // SAFETY: the program's array has room for that many.
            unsafe { out.add(index).write(object.map(Handle::borrowed)) };
        }
        made.map(drop)
    }

    pub fn for_each(&self, visit: impl FnMut(&Arc<T>)) {
        self.0.lock().values().for_each(visit);
    }
}

pub fn free<T>(_: Unused, pool: &Pool<T>, count: u32, handles: *const Option<Handle<T>>) -> Result {
    let mut owned = pool.0.lock();
    // SAFETY: it is the program's counted array.
    unsafe { items(handles, count) }.iter().flatten().for_each(|handle| _ = owned.remove(&handle.key()));
    Ok(())
}

pub fn free_all<T>(_: Unused, pool: &Pool<T>, _flags: u32) -> Result {
    pool.0.lock().clear();
    Ok(())
}
