//! A shader's push constants. Each entry point may lay them out in its own way.

use std::collections::BTreeMap;

use gpufs_spirv::{Block, Interface};

use crate::error::{Error, Result, check_size};

pub const NAME: &str = "the push constants";

#[derive(Clone, Default)]
pub struct Push {
    /// What the `push` file shows.
    bytes: Vec<u8>,
    /// What each entry point gets instead, once a value has been set by name in a module where several have a block.
    by_entry: BTreeMap<String, Vec<u8>>,
}

impl Push {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn for_entry(&self, name: &str) -> Vec<u8> {
        self.by_entry.get(name).unwrap_or(&self.bytes).clone()
    }

    /// The bytes that it holds, with the file at that length.
    pub fn footprint(&self, len: usize) -> usize {
        len + self.by_entry.iter().map(|(name, bytes)| name.len() + bytes.len().max(len)).sum::<usize>()
    }

    /// Bytes are the same for every entry point.
    pub fn edit(&mut self, change: impl Fn(&mut Vec<u8>)) {
        self.by_entry.values_mut().chain([&mut self.bytes]).for_each(change);
    }

    /// Stores the values for each entry point that has `path`. The file shows them where the first of those does.
    pub fn with_value(mut self, interface: &Interface, path: &str, values: &[&str], max_bytes: u64) -> Result<Self> {
        let set = |block: &Block, bytes: &mut Vec<u8>| {
            check_size(NAME, block.size(), max_bytes)?;
            block.set(path, values, bytes).map_err(Error::BadPushConstant)?;
            check_size(NAME, bytes.len() as u64, max_bytes)
        };
        let blocks = || interface.entries.iter().filter_map(|entry| Some((&entry.name, entry.push.as_ref()?)));
        let has_path = |(_, block): &(_, &Block)| block.find(path).is_ok();
        if blocks().count() == 1 {
            self.by_entry.clear();
        } else {
            let mut earlier = std::mem::take(&mut self.by_entry);
            for entry @ (name, block) in blocks() {
                let mut bytes = earlier.remove(name).unwrap_or_else(|| self.bytes.clone());
                if has_path(&entry) {
                    set(block, &mut bytes)?;
                }
                self.by_entry.insert(name.clone(), bytes);
            }
        }
        let (_, first) = blocks().find(has_path).or_else(|| blocks().next()).ok_or(Error::NoPushConstants)?;
        set(first, &mut self.bytes)?;
        Ok(self)
    }
}
