//! Reads the SPIR-V that naga wrote, which is well formed.

use spirv::Op;

pub const HEADER_WORDS: usize = 5;
/// The word of the header that holds the first free id.
pub const BOUND: usize = 3;

/// Each instruction's opcode and operands.
pub fn instructions(module: &[u32]) -> impl Iterator<Item = (Op, &[u32])> {
    let mut rest = &module[HEADER_WORDS..];
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        let instruction = rest.split_off(..first as usize >> 16)?;
        Some((Op::from_u32(first & 0xffff)?, &instruction[1..]))
    })
}

pub fn push(module: &mut Vec<u32>, op: Op, operands: &[u32]) {
    module.push((operands.len() as u32 + 1) << 16 | op as u32);
    module.extend(operands);
}
