//! The variants of a kernel with images or samplers. There is no end to their number, so the least recently used go.

use std::sync::Arc;

use gpufs_device::{Account, Charge, Result};
use parking_lot::Mutex;

const MAX_VARIANTS: usize = 64;

struct Entry<T> {
    key: Vec<u8>,
    variant: Arc<T>,
    _charge: Charge,
}

/// The most recently used comes first.
pub struct Variants<T>(Mutex<Vec<Entry<T>>>);

impl<T> Default for Variants<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Variants<T> {
    pub fn get(&self, key: &[u8]) -> Option<Arc<T>> {
        let mut entries = self.0.lock();
        let index = entries.iter().position(|entry| entry.key == key)?;
        entries[..=index].rotate_right(1);
        Some(entries[0].variant.clone())
    }

    pub fn insert(&self, key: Vec<u8>, variant: Arc<T>, account: &Account) -> Result<()> {
        let entry = Entry { _charge: account.overhead(key.len())?, key, variant };
        let mut entries = self.0.lock();
        entries.truncate(MAX_VARIANTS - 1);
        entries.insert(0, entry);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gpufs_device::Limit;

    use super::*;

    #[test]
    fn the_least_recently_used_goes_with_its_charge() {
        let (variants, account) = (Variants::default(), Account::private());
        let insert = |number: u8| variants.insert(vec![number; 4096], Arc::new(number), &account).unwrap();
        (0..MAX_VARIANTS as u8).for_each(insert);
        let full = account.meter(Limit::Memory).used();
        assert!(variants.get(&[0; 4096]).is_some());
        insert(200);
        assert_eq!([0, 1, 2, 200].map(|it| variants.get(&[it; 4096]).is_some()), [true, false, true, true]);
        assert_eq!(account.meter(Limit::Memory).used(), full);
    }
}
