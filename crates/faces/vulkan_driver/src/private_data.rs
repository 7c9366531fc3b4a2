//! The numbers that a program attaches to objects.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// By the handles of the object and of the slot.
static DATA: Mutex<BTreeMap<(usize, usize), u64>> = Mutex::new(BTreeMap::new());
static IS_USED: AtomicBool = AtomicBool::new(false);

pub fn set(object: usize, slot: usize, data: u64) {
    IS_USED.store(true, Relaxed);
    DATA.lock().insert((object, slot), data);
}

pub fn get(object: usize, slot: usize) -> u64 {
    DATA.lock().get(&(object, slot)).copied().unwrap_or(0)
}

/// For a new handle, which an object that is gone may have had.
pub fn forget_object(object: usize) {
    if IS_USED.load(Relaxed) {
        let mut data = DATA.lock();
        while let Some((&key, _)) = data.range((object, 0)..(object + 1, 0)).next() {
            data.remove(&key);
        }
    }
}

pub fn forget_slot(slot: usize) {
    DATA.lock().retain(|&(_, other), _| other != slot);
}
