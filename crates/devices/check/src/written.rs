//! Which bits of a workgroup or private variable are defined.

use gpufs_ir::interp::Place;

use crate::doubt::Doubt;
use crate::finding::{Site, Source};

/// The `source` of a cell that was never written.
const UNWRITTEN: u32 = 0;

#[derive(Clone, Copy)]
struct Cell {
    undefined: u32,
    /// Counts `Written::sources` from 1.
    source: u32,
}

pub struct Written {
    /// The cells of one owner after another's.
    cells: Vec<Cell>,
    /// 0 if all invocations share the cells.
    cells_per_owner: usize,
    /// A cell is no larger than the smallest access.
    cell_shift: u32,
    fresh: Cell,
    sources: Vec<Source>,
}

impl Written {
    /// `owners` is `None` for a workgroup variable.
    pub fn new(bytes: u32, owners: Option<usize>, smallest_access: u32, zeroed: bool) -> Self {
        let cell_bytes = smallest_access.min(4);
        let count = bytes.div_ceil(cell_bytes) as usize;
        let fresh = Cell { undefined: if zeroed { 0 } else { u32::MAX >> (32 - 8 * cell_bytes) }, source: UNWRITTEN };
        Self {
            cells: vec![fresh; count * owners.unwrap_or(1)],
            cells_per_owner: owners.map_or(0, |_| count),
            cell_shift: cell_bytes.ilog2(),
            fresh,
            sources: Vec::new(),
        }
    }

    pub fn forget_shared(&mut self) {
        if self.cells_per_owner == 0 {
            self.cells.fill(self.fresh);
        }
    }

    pub fn forget_private(&mut self, owner: usize) {
        self.cells[owner * self.cells_per_owner..][..self.cells_per_owner].fill(self.fresh);
    }

    /// The cells of a place that is in bounds, each with the number of its first bit in the value.
    fn cells(&self, place: Place) -> impl Iterator<Item = (usize, u32)> + use<> {
        let (first, shift) =
            (place.owner * self.cells_per_owner + (place.offset >> self.cell_shift) as usize, self.cell_shift);
        (0..place.ty.bytes() >> shift).map(move |cell| (first + cell as usize, (8 * cell) << shift))
    }

    #[inline]
    pub fn load(&self, place: Place, site: Site) -> Option<Doubt> {
        let (mut bits, mut source) = (0, UNWRITTEN);
        for (cell, bit) in self.cells(place) {
            let cell = self.cells[cell];
            if cell.undefined != 0 {
                (bits, source) = (bits | u64::from(cell.undefined) << bit, cell.source);
            }
        }
        let source = || source.checked_sub(1).map_or(Source::Load(site), |index| self.sources[index as usize]);
        (bits != 0).then(|| Doubt { bits, source: source(), is_padding: false })
    }

    #[inline]
    pub fn store(&mut self, place: Place, doubt: Option<Doubt>) {
        let (bits, source) = doubt.map_or((0, UNWRITTEN), |doubt| (doubt.bits, self.number(doubt.source)));
        let in_cell = u32::MAX >> (32 - (8 << self.cell_shift));
        for (cell, bit) in self.cells(place) {
            self.cells[cell] = Cell { undefined: (bits >> bit) as u32 & in_cell, source };
        }
    }

    fn number(&mut self, source: Source) -> u32 {
        let index = self.sources.iter().rposition(|known| *known == source).unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        });
        index as u32 + 1
    }
}
