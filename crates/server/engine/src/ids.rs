//! A table that hands out the lowest free id.

use std::collections::BTreeSet;

pub(crate) struct Ids<T> {
    items: Vec<Option<T>>,
    free: BTreeSet<u32>,
}

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: BTreeSet::new() }
    }
}

impl<T> Ids<T> {
    /// The id that the next `insert` fills.
    pub fn next(&self) -> u32 {
        self.free.first().copied().unwrap_or(self.items.len() as u32)
    }

    pub fn insert(&mut self, item: T) {
        match self.free.pop_first() {
            Some(id) => self.items[id as usize] = Some(item),
            None => self.items.push(Some(item)),
        }
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.items.get(id as usize)?.as_ref()
    }

    pub fn remove(&mut self, id: u32) {
        if self.items.get_mut(id as usize).and_then(Option::take).is_some() {
            self.free.insert(id);
        }
    }

    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_id_is_next() {
        let mut ids = Ids::default();
        "abc".chars().for_each(|item| ids.insert(item));
        assert_eq!(ids.next(), 3);
        ids.remove(2);
        ids.remove(0);
        ids.remove(7);
        assert_eq!(ids.next(), 0);
        ids.insert('d');
        assert_eq!(ids.next(), 2);
        assert_eq!(ids.iter().collect::<String>(), "db");
    }
}
