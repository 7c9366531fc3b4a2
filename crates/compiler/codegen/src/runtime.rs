//! What machine code calls on paths that it seldom takes, and that would take long to compile.

use crate::launch::{Launch, Mapping, Pause};

/// A gang's loads or stores of a few fields, lane by lane, each checked as `ir::Address` says.
///
/// Its area holds a vector for each term, with the indices as 64-bit numbers, and then a vector for each field.
#[derive(Clone, Debug)]
pub struct Lanes {
    pub is_store: bool,
    /// Of one field: 1, 2, 4 or 8.
    pub bytes: u64,
    /// At most 64.
    pub lanes: u64,
    pub terms: Vec<Term>,
    /// For each, its offset and then what it adds to each term's index.
    pub fields: Vec<Vec<u64>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub stride: u64,
    /// The greatest index that is not stray.
    pub last: u64,
    /// The bits of the index's type.
    pub mask: u64,
}

impl Lanes {
    pub fn index_offset(&self, term: usize) -> u64 {
        term as u64 * self.lanes * size_of::<u64>() as u64
    }

    pub fn field_offset(&self, field: usize) -> u64 {
        self.index_offset(self.terms.len()) + field as u64 * self.lanes * self.bytes
    }

    pub fn area_bytes(&self) -> u64 {
        self.field_offset(self.fields.len())
    }

    /// As `access_lanes` takes it.
    pub fn words(&self) -> Vec<u64> {
        assert!(self.fields.iter().all(|field| field.len() == 1 + self.terms.len()) && (1..=64).contains(&self.lanes));
        let header = [self.is_store.into(), self.bytes, self.lanes, self.terms.len() as u64, self.fields.len() as u64];
        let terms = self.terms.iter().flat_map(|term| [term.stride, term.last, term.mask]);
        header.into_iter().chain(terms).chain(self.fields.concat()).collect()
    }
}

/// Loads that are stray or not active give 0.
///
/// # Safety
/// `plan` is the `words` of a `Lanes`, `base` has `len` bytes that allow the access, and `area` has `area_bytes`.
pub unsafe extern "C" fn access_lanes(plan: *const u64, base: *mut u8, len: u64, active: u64, area: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        match plan.add(1).read() {
            1 => access_lanes_of::<u8>(plan, base, len, active, area),
            2 => access_lanes_of::<u16>(plan, base, len, active, area),
            4 => access_lanes_of::<u32>(plan, base, len, active, area),
            8 => access_lanes_of::<u64>(plan, base, len, active, area),
            _ => {}
        }
    }
}

/// # Safety
/// As for `access_lanes`, and a field is a `T`.
unsafe fn access_lanes_of<T>(plan: *const u64, base: *mut u8, len: u64, active: u64, area: *mut u8) {
    // SAFETY: the plan says how long it is and how long the area is, and each place is checked against `len`.
    unsafe {
        let [is_store, _, lanes, terms, fields] = plan.cast::<[u64; 5]>().read().map(|word| word as usize);
        let fields = std::slice::from_raw_parts(plan.add(5 + 3 * terms), fields * (1 + terms)).chunks(1 + terms);
        let (indices, terms) = (area.cast::<u64>(), std::slice::from_raw_parts(plan.add(5).cast::<[u64; 3]>(), terms));
        let mut values = indices.add(terms.len() * lanes).cast::<T>();
        // An offset must be below this.
        let places = (len + 1).saturating_sub(size_of::<T>() as u64);
        for field in fields {
            if is_store == 0 {
                values.cast::<u8>().write_bytes(0, lanes * size_of::<T>());
            }
            let (mut left, first) = (active & (u64::MAX >> (64 - lanes)), field[0]);
            while left != 0 {
                let lane = left.trailing_zeros() as usize;
                left &= left - 1;
                let step = |term: usize, [stride, last, mask]: [u64; 3]| {
                    let index = indices.add(term * lanes + lane).read_unaligned().wrapping_add(field[1 + term]) & mask;
                    (index <= last).then(|| index.wrapping_mul(stride))
                };
                let offset = match *terms {
                    [only] => step(0, only).map(|step| first.wrapping_add(step)),
                    _ => (0..terms.len()).try_fold(first, |sum, term| Some(sum.wrapping_add(step(term, terms[term])?))),
                };
                let Some(offset) = offset.filter(|offset| *offset < places) else { continue };
                let (place, value) = (base.add(offset as usize).cast::<T>(), values.add(lane));
                let (from, to) = if is_store == 0 { (place, value) } else { (value, place) };
                to.write_unaligned(from.read_unaligned());
            }
            values = values.add(lanes);
        }
    }
}

/// As `vector::Effect::FindMapping` says.
///
/// # Safety
/// The launch is as `launch::Entry` asks, for a kernel that uses the bus.
pub unsafe extern "C" fn find_mapping(launch: &Launch, address: u64, copy: *mut Mapping) {
    // SAFETY: the caller's promise.
    let table = unsafe { std::slice::from_raw_parts(launch.mappings, launch.mapping_count as usize) };
    if let Some(last) = table.partition_point(|mapping| mapping.address <= address).checked_sub(1) {
        // SAFETY: the verifier has shown that the copy lies in the scratch memory.
        unsafe { copy.write(table[last]) };
    }
}

pub extern "C" fn pause(launch: &Launch) {
    // SAFETY: whoever runs the kernel keeps it alive.
    unsafe { launch.pause.as_ref() }.inspect(|pause: &&Pause| pause());
}
