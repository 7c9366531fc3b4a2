//! Lays an object out as one image: a stub for each symbol, the code, and then, on pages of their own, the constants.

use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64};
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex,
    SectionKind, SymbolIndex, SymbolKind,
};
use rustc_hash::FxHashMap;

use super::relocate::{self, SLOT, STUB_BYTES, Symbol};
use super::{LoadError, libcalls};

pub struct Linker<'a> {
    file: ElfFile64<'a, LittleEndian>,
    /// Where each section that is loaded starts.
    offsets: FxHashMap<SectionIndex, usize>,
    /// How much of the start of the image is executable, in whole pages.
    pub code_bytes: usize,
    pub image_bytes: usize,
}

#[derive(PartialEq)]
enum Part {
    Code,
    Constants,
}

/// `None` for a section that running code does not need.
fn part_of(section: &ElfSection64<LittleEndian>) -> Result<Option<Part>, LoadError> {
    let name = section.name()?;
    Ok(match section.kind() {
        // Nothing unwinds through a kernel.
        _ if name == ".eh_frame" => None,
        SectionKind::Text => Some(Part::Code),
        SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => Some(Part::Constants),
        // Only relocations write to these.
        _ if name.starts_with(".data.rel.ro") => Some(Part::Constants),
        SectionKind::Data | SectionKind::UninitializedData | SectionKind::Tls | SectionKind::UninitializedTls
            if section.size() > 0 =>
        {
            return Err(LoadError::Writable(name.to_owned()));
        }
        _ => None,
    })
}

impl<'a> Linker<'a> {
    pub fn new(object: &'a [u8], page_bytes: usize) -> Result<Self, LoadError> {
        let file = ElfFile64::parse(object)?;
        let mut offsets = FxHashMap::default();
        let mut place = |part: Part, mut end: usize| {
            for section in file.sections() {
                if part_of(&section)?.as_ref() == Some(&part) {
                    if section.align() > page_bytes as u64 {
                        return Err(LoadError::Malformed("a section is aligned to more than a page"));
                    }
                    end = end.next_multiple_of(section.align().max(1) as usize);
                    offsets.insert(section.index(), end);
                    end += section.data()?.len();
                }
            }
            Ok(end.next_multiple_of(page_bytes))
        };
        let code_bytes = place(Part::Code, file.elf_symbol_table().len() * STUB_BYTES)?;
        let image_bytes = place(Part::Constants, code_bytes)?;
        Ok(Linker { file, offsets, code_bytes, image_bytes })
    }

    pub fn architecture(&self) -> Architecture {
        self.file.architecture()
    }

    /// Where in the image each exported function starts.
    pub fn functions(&self) -> Result<FxHashMap<String, usize>, LoadError> {
        let exported = self.file.symbols().filter(|symbol| symbol.is_global() && symbol.kind() == SymbolKind::Text);
        exported.map(|symbol| Ok((symbol.name()?.to_owned(), self.offset_of(&symbol)?))).collect()
    }

    /// Fills in an image that will run at the address `base`.
    pub fn link(&self, image: &mut [u8], base: u64) -> Result<(), LoadError> {
        for section in self.file.sections() {
            let Some(&start) = self.offsets.get(&section.index()) else { continue };
            let data = section.data()?;
            let range = start..start + data.len();
            image[range.clone()].copy_from_slice(data);
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    return Err(LoadError::Malformed("a relocation has no symbol"));
                };
                let symbol = self.resolve(index, image, base)?;
                let bytes = image[range.clone()].get_mut(offset as usize..).unwrap_or_default();
                let place = (base + start as u64).wrapping_add(offset);
                relocate::apply(self.architecture(), r_type, bytes, place, &symbol, relocation.addend())?;
            }
        }
        Ok(())
    }

    /// Finds a symbol, and writes its stub.
    fn resolve(&self, index: SymbolIndex, image: &mut [u8], base: u64) -> Result<Symbol, LoadError> {
        let symbol = self.file.symbol_by_index(index)?;
        let address = if symbol.is_undefined() {
            let name = symbol.name()?;
            libcalls::address(name).ok_or_else(|| LoadError::Undefined(name.to_owned()))?
        } else {
            base + self.offset_of(&symbol)? as u64
        };
        let stub = index.0 * STUB_BYTES;
        image[stub..stub + STUB_BYTES].copy_from_slice(&relocate::stub(self.architecture(), address));
        let stub = base + stub as u64;
        Ok(Symbol { address, callable: if symbol.is_undefined() { stub } else { address }, slot: stub + SLOT as u64 })
    }

    fn offset_of(&self, symbol: &ElfSymbol64<LittleEndian>) -> Result<usize, LoadError> {
        let section = symbol.section_index().and_then(|index| self.offsets.get(&index));
        let offset = section.and_then(|start| start.checked_add(symbol.address() as usize));
        offset.filter(|&offset| offset <= self.image_bytes).ok_or(LoadError::Malformed("a symbol is outside the image"))
    }
}

#[cfg(test)]
mod tests;
