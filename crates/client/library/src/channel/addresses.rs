//! The part of the bus in which a channel's client places its buffers.

use std::collections::BTreeMap;
use std::ops::Range;

use gpufs_wire::channel::ADDRESS_STEP;

/// It goes round its range, so that an address that a program has kept too long reaches nothing for as long as can be.
pub struct Addresses {
    all: Range<u64>,
    /// For each buffer's address, the first that another may have after it.
    taken: BTreeMap<u64, u64>,
    next: u64,
}

impl Addresses {
    pub fn new(all: Range<u64>) -> Self {
        Self { next: all.start, all, taken: BTreeMap::new() }
    }

    pub fn take(&mut self, len: u64) -> Option<u64> {
        let span = len.checked_add(2 * ADDRESS_STEP)? / ADDRESS_STEP * ADDRESS_STEP;
        let first_from = |from: u64| {
            let later = self.taken.range(from..);
            let starts = [from].into_iter().chain(later.clone().map(|(_, &next)| next));
            let ends = later.map(|(&start, _)| start).chain([self.all.end]);
            starts.zip(ends).find(|&(start, end)| end.saturating_sub(start) >= span).map(|(start, _)| start)
        };
        let address = first_from(self.next).or_else(|| first_from(self.all.start))?;
        self.next = address + span;
        self.taken.insert(address, self.next);
        Some(address)
    }

    pub fn give_back(&mut self, address: u64) {
        self.taken.remove(&address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_stay_apart_and_their_addresses_come_back() {
        let all = 1 << 40..(1 << 40) + 100 * ADDRESS_STEP;
        let (mut addresses, mut random) = (Addresses::new(all.clone()), fastrand::Rng::with_seed(19));
        let (mut live, mut refusals) = (Vec::<Range<u64>>::new(), 0);
        for _ in 0..5000 {
            let len = random.u64(..8) * ADDRESS_STEP + random.u64(..2) * random.u64(..ADDRESS_STEP);
            let Some(address) = addresses.take(len) else {
                refusals += 1;
                addresses.give_back(live.swap_remove(random.usize(..live.len())).start);
                continue;
            };
            let new = address..address + len;
            assert!(address.is_multiple_of(ADDRESS_STEP) && all.start <= new.start && new.end <= all.end);
            assert!(live.iter().all(|old| old.end + ADDRESS_STEP < new.start || new.end + ADDRESS_STEP < old.start));
            live.push(new);
        }
        assert!(refusals > 1000);
        live.iter().for_each(|old| addresses.give_back(old.start));
        assert_eq!(addresses.take(98 * ADDRESS_STEP), Some(all.start));
        assert_eq!(addresses.take(u64::MAX), None);
    }
}
