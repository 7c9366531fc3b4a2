//! The accesses that a later one may race with.
//!
//! A cell keeps its last plain write. Accesses of the other kinds need not be ordered among themselves, so it keeps two
//! of each: the last, and the furthest from it that does not precede it.

use std::ops::Range;

use gpufs_ir::front::MAX_INVOCATIONS;
use rustc_hash::FxHashMap;

use crate::finding::{Access, Invocation};
use crate::order::{Class, Moment, Order};

const PAGE_CELLS: usize = 512;

#[derive(Clone, Copy, Default)]
pub struct Record {
    /// 0 for no access.
    group: u32,
    time: u32,
    site_and_local: u32,
}

impl Record {
    pub fn new(Moment { by, time }: Moment, site: u32) -> Self {
        Self { group: by.group, time, site_and_local: site * MAX_INVOCATIONS + by.local }
    }

    pub fn moment(self) -> Moment {
        Moment { by: Invocation { group: self.group, local: self.site_and_local % MAX_INVOCATIONS }, time: self.time }
    }

    pub fn site(self) -> u32 {
        self.site_and_local / MAX_INVOCATIONS
    }
}

impl Access {
    fn conflicts(self) -> &'static [Access] {
        match self {
            Access::Read => &[Access::Write, Access::AtomicWrite],
            Access::Write => &[Access::Write, Access::AtomicWrite, Access::Read, Access::AtomicRead],
            Access::AtomicRead => &[Access::Write],
            Access::AtomicWrite => &[Access::Write, Access::Read],
        }
    }

    /// Where a cell's records are, among its page's of this kind.
    fn records(self, cell: usize) -> Range<usize> {
        let count = if self == Access::Write { 1 } else { 2 };
        cell * count..(cell + 1) * count
    }
}

/// By `Access`. Each is empty until there is an access of its kind.
type Page = [Box<[Record]>; 4];

/// Of one workgroup variable, or of buffers that overlap. It takes memory only for the pages that are touched.
pub struct History {
    pub class: Class,
    /// A cell is as large as the smallest access.
    cell_shift: u32,
    /// Those in use come first.
    pages: Vec<Page>,
    /// For the number of each page in use, its index.
    indices: FxHashMap<u64, usize>,
    /// The entry that was last looked up.
    last: Option<(u64, usize)>,
}

/// The accesses to one cell.
pub struct Cell<'a> {
    class: Class,
    page: &'a mut Page,
    index: usize,
}

impl History {
    pub fn new(class: Class, cell_bytes: u32) -> Self {
        Self { class, cell_shift: cell_bytes.ilog2(), pages: Vec::new(), indices: FxHashMap::default(), last: None }
    }

    pub fn cell_bytes(&self) -> u32 {
        1 << self.cell_shift
    }

    /// Lets the pages serve other places. They keep their records, which must be of workgroups that no longer count.
    pub fn recycle(&mut self) {
        self.indices.clear();
        self.last = None;
    }

    pub fn cells(&self, offset: u64, bytes: u32) -> Range<u64> {
        offset >> self.cell_shift..(offset + u64::from(bytes)) >> self.cell_shift
    }

    /// Takes a new page out of `room`, a number of bytes. `None` if there is no room.
    #[inline]
    pub fn cell(&mut self, cell: u64, room: &mut u64) -> Option<Cell<'_>> {
        let number = cell / PAGE_CELLS as u64;
        let page = match self.last {
            Some((last, page)) if last == number => page,
            _ => self.look_up(number, room)?,
        };
        Some(Cell { class: self.class, page: &mut self.pages[page], index: cell as usize % PAGE_CELLS })
    }

    fn look_up(&mut self, number: u64, room: &mut u64) -> Option<usize> {
        let next = self.indices.len();
        if next == self.pages.len() && !self.indices.contains_key(&number) {
            take(room, 2 * size_of::<(Page, u64, usize)>())?;
            self.pages.push(Page::default());
        }
        let page = *self.indices.entry(number).or_insert(next);
        self.last = Some((number, page));
        Some(page)
    }
}

impl Cell<'_> {
    fn is_unordered(class: Class, record: Record, access: Access, local: u32, order: &Order) -> bool {
        let is_read = matches!(access, Access::Read | Access::AtomicRead);
        record.group != 0 && !order.precedes(record.moment(), is_read, class, local)
    }

    /// Gives `found` each earlier access that this one races with.
    #[inline]
    pub fn races(&self, access: Access, local: u32, order: &Order, mut found: impl FnMut(Access, Record)) {
        for &other in access.conflicts() {
            let Some(records) = self.page[other as usize].get(other.records(self.index)) else { continue };
            let racing = records.iter().filter(|&&it| Self::is_unordered(self.class, it, other, local, order));
            racing.for_each(|&record| found(other, record));
        }
    }

    /// Takes new records out of `room`, and forgets the access if there is none.
    #[inline]
    pub fn add(self, access: Access, new: Record, order: &Order, room: &mut u64) {
        let all = &mut self.page[access as usize];
        if all.is_empty() {
            allocate(all, access.records(PAGE_CELLS).start, room);
        }
        let (Some(records), by) = (all.get_mut(access.records(self.index)), new.moment().by) else { return };
        let is_unordered = |record| Self::is_unordered(self.class, record, access, by.local, order);
        let distance = |record: Record| order.distance(record.moment().by, by);
        if let [last, furthest] = records
            && is_unordered(*last)
            && (distance(*last) >= distance(*furthest) || !is_unordered(*furthest))
        {
            *furthest = *last;
        }
        records[0] = new;
    }
}

#[cold]
fn allocate(records: &mut Box<[Record]>, count: usize, room: &mut u64) {
    if take(room, count * size_of::<Record>()).is_some() {
        *records = vec![Record::default(); count].into();
    }
}

fn take(room: &mut u64, bytes: usize) -> Option<()> {
    *room = room.saturating_sub(bytes as u64);
    (*room > 0).then_some(())
}
