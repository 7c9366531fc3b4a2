//! The accesses that a later one may race with.
//!
//! A cell keeps its last plain write. Accesses of the other kinds need not be ordered among themselves, so it keeps two
//! of each: the last, and the furthest from it that does not precede it.

use std::ops::Range;

use gpufs_compiler::front::MAX_INVOCATIONS;

use crate::finding::{Access, Invocation};
use crate::order::{Class, Moment, Order};

const PAGE_RECORDS: usize = 1024;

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

    /// Where a cell's records are, among those of this kind.
    fn records(self, cell: usize) -> (usize, Range<usize>) {
        let count = if self == Access::Write { 1 } else { 2 };
        let start = cell * count % PAGE_RECORDS;
        (cell * count / PAGE_RECORDS, start..start + count)
    }
}

type Page = Option<Box<[Record; PAGE_RECORDS]>>;

/// Of one workgroup variable, or of buffers that overlap.
pub struct History {
    pub class: Class,
    /// A cell is as large as the smallest access.
    cell_shift: u32,
    /// By `Access`.
    pages: [Vec<Page>; 4],
}

impl History {
    pub fn new(class: Class, cell_bytes: u32) -> Self {
        Self { class, cell_shift: cell_bytes.ilog2(), pages: Default::default() }
    }

    pub fn cells(&self, offset: u64, bytes: u32) -> Range<usize> {
        (offset >> self.cell_shift) as usize..((offset + u64::from(bytes)) >> self.cell_shift) as usize
    }

    fn is_unordered(class: Class, record: Record, access: Access, local: u32, order: &Order) -> bool {
        let is_read = matches!(access, Access::Read | Access::AtomicRead);
        record.group != 0 && !order.precedes(record.moment(), is_read, class, local)
    }

    /// Gives `found` each earlier access that this one races with.
    #[inline]
    pub fn races(&self, cell: usize, access: Access, local: u32, order: &Order, mut found: impl FnMut(Access, Record)) {
        for &other in access.conflicts() {
            let (page, records) = other.records(cell);
            let Some(Some(page)) = self.pages[other as usize].get(page) else { continue };
            let racing = page[records].iter().filter(|&&it| Self::is_unordered(self.class, it, other, local, order));
            racing.for_each(|&record| found(other, record));
        }
    }

    /// Takes new pages out of `room`, a number of bytes, and forgets the access if there is none.
    #[inline]
    pub fn add(&mut self, cell: usize, access: Access, new: Record, order: &Order, room: &mut u64) {
        let ((page, records), pages) = (access.records(cell), &mut self.pages[access as usize]);
        if pages.get(page).is_none_or(Option::is_none) {
            allocate(pages, page, room);
        }
        let Some(Some(page)) = pages.get_mut(page) else { return };
        let (records, by) = (&mut page[records], new.moment().by);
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
fn allocate(pages: &mut Vec<Page>, page: usize, room: &mut u64) {
    let len = pages.len().max(page + 1);
    *room = room.saturating_sub(((len - pages.len()) * size_of::<Page>() + PAGE_RECORDS * size_of::<Record>()) as u64);
    if *room > 0 {
        pages.resize_with(len, || None);
        pages[page] = Some(Box::new([Record::default(); PAGE_RECORDS]));
    }
}
