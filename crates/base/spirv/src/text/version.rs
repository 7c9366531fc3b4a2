//! Which version of SPIR-V a text is for.

use std::str::FromStr;

use rustc_hash::FxHashSet;
use spirv::{Op, StorageClass};

use crate::binary;

/// SPIR-V 1.0 to 1.6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    minor: u8,
}

impl Version {
    pub(super) const LATEST: Self = Self { minor: 6 };

    pub(super) fn word(self) -> u32 {
        u32::from_be_bytes([0, 1, self.minor, 0])
    }
}

/// `1.3`, `spv1.3`, or a version of Vulkan, which stands for the latest that it takes.
impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minor = match (text, text.strip_prefix("spv").unwrap_or(text).as_bytes()) {
            (_, [b'1', b'.', minor @ b'0'..=b'6']) => minor - b'0',
            ("vulkan1.0", _) => 0,
            ("vulkan1.1", _) => 3,
            ("vulkan1.1spv1.4", _) => 4,
            ("vulkan1.2", _) => 5,
            ("vulkan1.3" | "vulkan1.4", _) => 6,
            _ => return Err("expected spv1.0 to spv1.6, or vulkan1.0 to vulkan1.4"),
        };
        Ok(Self { minor })
    }
}

/// From 1.4 on, an entry point lists every global variable that it uses; before, only inputs and outputs.
/// A driver relies on that list, so a module that is written the old way must say 1.3.
pub(super) fn lower_to_fit(module: &mut [u8]) {
    let Ok(instructions) = binary::instructions(module) else { return };
    let of = |op| instructions.iter().filter(move |inst| inst.op == op);
    let others = [StorageClass::Input, StorageClass::Output, StorageClass::Function].map(|class| class as u32);
    let globals: FxHashSet<u32> = of(Op::Variable)
        .filter_map(|inst| {
            inst.words.first_chunk().filter(|[_, _, class]| !others.contains(class)).map(|words| words[1])
        })
        .collect();
    let mut listed = of(Op::EntryPoint).flat_map(|inst| inst.rest(3 + inst.string(2).len() / 4));
    if !globals.is_empty() && !listed.any(|id| globals.contains(id)) {
        module[4..8].copy_from_slice(&Version { minor: 3 }.word().to_le_bytes());
    }
}
