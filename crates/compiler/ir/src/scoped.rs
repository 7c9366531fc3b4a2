//! A map whose entries are forgotten when the scope that made them ends.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Scoped<K, V> {
    entries: FxHashMap<K, V>,
    /// Each insertion, with what it hid.
    log: Vec<(K, Option<V>)>,
    starts: Vec<usize>,
}

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), log: Vec::new(), starts: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash, V> Scoped<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let hidden = self.entries.insert(key.clone(), value);
        self.log.push((key, hidden));
    }

    pub fn enter(&mut self) {
        self.starts.push(self.log.len());
    }

    pub fn leave(&mut self) {
        let start = self.starts.pop().expect("a scope is open");
        for (key, hidden) in self.log.drain(start..).rev() {
            match hidden {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }
}
