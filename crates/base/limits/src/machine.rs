//! What this process can have of the things that it would die or stall for want of.

use std::fs;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

use crate::UNLIMITED;

/// Linux's default.
const USUAL_MAPPINGS: u64 = 65530;

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Machine {
    pub memory_bytes: u64,
    pub descriptors: u64,
    pub mappings: u64,
}

impl Machine {
    pub fn measure() -> Self {
        let soft = |resource| getrlimit(resource).map_or(UNLIMITED, |(soft, _)| soft.min(UNLIMITED));
        let installed = nix::sys::sysinfo::sysinfo().map_or(UNLIMITED, |info| info.ram_total());
        // Stacks and libraries take much address space and little memory.
        let addressable = soft(Resource::RLIMIT_AS).min(soft(Resource::RLIMIT_DATA)) / 2;
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Self {
            memory_bytes: groups.lines().filter_map(group_memory).fold(installed.min(addressable), u64::min),
            descriptors: soft(Resource::RLIMIT_NOFILE),
            mappings: number_in("/proc/sys/vm/max_map_count").unwrap_or(USUAL_MAPPINGS),
        }
    }
}

fn number_in(path: impl AsRef<Path>) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The tightest limit on a control group and those above it. `line` is `ID:CONTROLLERS:PATH`.
fn group_memory(line: &str) -> Option<u64> {
    let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
    let (root, file) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max"),
        "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    Path::new(path).ancestors().filter_map(|group| number_in(Path::new(root).join(group).join(file))).min()
}
