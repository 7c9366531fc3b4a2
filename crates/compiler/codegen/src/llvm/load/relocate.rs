//! The relocations of position-independent code in the small model, as the x86-64 and AArch64 ELF ABIs define them.

use object::{Architecture, elf};

use super::LoadError;

/// A stub is a jump through the word at `SLOT`, which holds the symbol's address and so is its GOT entry too.
pub const STUB_BYTES: usize = 16;
pub const SLOT: usize = 8;

pub struct Symbol {
    pub address: u64,
    /// Where a call goes: to the stub, if the symbol is outside the image.
    pub callable: u64,
    pub slot: u64,
}

pub fn stub(architecture: Architecture, address: u64) -> [u8; STUB_BYTES] {
    let jump: [u8; SLOT] = match architecture {
        // ldr x16, .+8; br x16
        Architecture::Aarch64 => [0x50, 0x00, 0x00, 0x58, 0x00, 0x02, 0x1f, 0xd6],
        // jmp *2(%rip); ud2
        _ => [0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0x0f, 0x0b],
    };
    let mut stub = [0; STUB_BYTES];
    stub[..SLOT].copy_from_slice(&jump);
    stub[SLOT..].copy_from_slice(&address.to_le_bytes());
    stub
}

/// Patches the start of `bytes`, which will lie at the address `place`.
pub fn apply(
    architecture: Architecture,
    kind: elf::RelocationType,
    bytes: &mut [u8],
    place: u64,
    symbol: &Symbol,
    addend: i64,
) -> Result<(), LoadError> {
    let absolute = |address: u64| address.wrapping_add_signed(addend);
    let relative = |address: u64| absolute(address).wrapping_sub(place) as i64;
    let pages = |address: u64| (absolute(address) >> 12).wrapping_sub(place >> 12) as i64;
    // A load or a store counts its offset in units of its own size.
    let in_page =
        |address: u64, scale: u32| Patch::Field { shift: 10, bits: 12, value: (absolute(address) & 0xfff) >> scale };
    let patch = match architecture {
        Architecture::X86_64 => match kind {
            elf::R_X86_64_64 => Patch::Wide(absolute(symbol.address)),
            elf::R_X86_64_PC64 => Patch::Wide(relative(symbol.address) as u64),
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => Patch::signed(32, relative(symbol.callable))?,
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                Patch::signed(32, relative(symbol.slot))?
            }
            _ => return Err(LoadError::Relocation(kind.0)),
        },
        Architecture::Aarch64 => match kind {
            elf::R_AARCH64_ABS64 => Patch::Wide(absolute(symbol.address)),
            elf::R_AARCH64_PREL64 => Patch::Wide(relative(symbol.address) as u64),
            elf::R_AARCH64_PREL32 => Patch::signed(32, relative(symbol.address))?,
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => Patch::signed(26, relative(symbol.callable) >> 2)?,
            elf::R_AARCH64_ADR_PREL_PG_HI21 => Patch::Adrp(fit(21, pages(symbol.address))?),
            elf::R_AARCH64_ADR_GOT_PAGE => Patch::Adrp(fit(21, pages(symbol.slot))?),
            elf::R_AARCH64_LD64_GOT_LO12_NC => in_page(symbol.slot, 3),
            elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => in_page(symbol.address, 0),
            elf::R_AARCH64_LDST16_ABS_LO12_NC => in_page(symbol.address, 1),
            elf::R_AARCH64_LDST32_ABS_LO12_NC => in_page(symbol.address, 2),
            elf::R_AARCH64_LDST64_ABS_LO12_NC => in_page(symbol.address, 3),
            elf::R_AARCH64_LDST128_ABS_LO12_NC => in_page(symbol.address, 4),
            _ => return Err(LoadError::Relocation(kind.0)),
        },
        other => return Err(LoadError::Foreign(other)),
    };
    patch.write(bytes).ok_or(LoadError::Malformed("a relocation is outside its section"))
}

enum Patch {
    /// Eight bytes.
    Wide(u64),
    /// Some bits of a 32-bit word.
    Field { shift: u32, bits: u32, value: u64 },
    /// A count of pages, which that instruction holds in two fields.
    Adrp(u64),
}

fn fit(bits: u32, value: i64) -> Result<u64, LoadError> {
    let fits = matches!(value >> (bits - 1), 0 | -1);
    fits.then_some(value as u64).ok_or(LoadError::Malformed("a relocation cannot reach its symbol"))
}

impl Patch {
    fn signed(bits: u32, value: i64) -> Result<Patch, LoadError> {
        Ok(Patch::Field { shift: 0, bits, value: fit(bits, value)? })
    }

    fn write(self, bytes: &mut [u8]) -> Option<()> {
        match self {
            Patch::Wide(value) => *bytes.first_chunk_mut()? = value.to_le_bytes(),
            Patch::Field { shift, bits, value } => {
                let word = bytes.first_chunk_mut()?;
                let mask = (u32::MAX >> (32 - bits)) << shift;
                *word = ((u32::from_le_bytes(*word) & !mask) | (((value as u32) << shift) & mask)).to_le_bytes();
            }
            Patch::Adrp(pages) => {
                Patch::Field { shift: 29, bits: 2, value: pages }.write(bytes)?;
                Patch::Field { shift: 5, bits: 19, value: pages >> 2 }.write(bytes)?;
            }
        }
        Some(())
    }
}
