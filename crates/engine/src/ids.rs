//! A table that hands out the lowest free id.

use std::collections::BTreeSet;

use crate::error::{Result, check_count};

pub(crate) struct Ids<T> {
    items: Vec<Option<T>>,
    free: BTreeSet<u32>,
    what: &'static str,
    limit: usize,
}

impl<T> Ids<T> {
    pub fn new(what: &'static str, limit: usize) -> Self {
        Self { items: Vec::new(), free: BTreeSet::new(), what, limit }
    }

    /// The id that the next `insert` fills.
    pub fn next(&self) -> Result<u32> {
        check_count(self.what, self.len() as u64 + 1, self.limit as u64)?;
        Ok(self.free.first().copied().unwrap_or(self.items.len() as u32))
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
    fn a_full_table_refuses_until_an_id_is_freed() {
        let mut ids = Ids::new("things", 3);
        "abc".chars().for_each(|item| ids.insert(item));
        assert_eq!(ids.next().unwrap_err().to_string(), "too many things: the limit is 3");
        ids.remove(2);
        ids.remove(0);
        ids.remove(7);
        assert_eq!(ids.next().unwrap(), 0);
        ids.insert('d');
        assert_eq!(ids.next().unwrap(), 2);
        assert_eq!(ids.iter().collect::<String>(), "db");
    }
}
