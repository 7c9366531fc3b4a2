//! Loads and stores, each in the cheapest way that the shape of its address allows.
//!
//! | address | in a segment that passed its check | otherwise |
//! |---|---|---|
//! | uniform | a scalar access | the same, through a harmless pointer if it is stray |
//! | a pattern | whole vectors, and constant shuffles | a call, a masked vector, or as below |
//! | anything else, several side by side | a short vector for each lane, behind one vector check | the same |
//! | anything else | a gather or a scatter, with a check in each lane | the same |

mod atomic;
mod bounds;
mod bus;
mod caches;
mod chunks;
mod families;
mod lanes;
mod loads;
mod private;
mod records;
mod segments;
mod shuffles;
mod stores;
mod windows;

use self::families::Placed;
use self::windows::Access;
use super::Generator;
use super::frame::{Extent, Region};
use super::values::scalar_ty;
use crate::analysis::{Pattern, Shape};
use crate::ir::{Address, Binary, MemoryId, Op, Space, Stmt, Type, Value, walk};
use crate::vector::{Intrinsic, Predicate, Reg, Ty};

/// Lanes that are more bytes apart than this do not share a check.
const MAX_DISTANCE: i64 = 1 << 26;

/// How a segment makes its accesses.
#[derive(Clone, Copy)]
enum Way<'p> {
    Cleared(&'p Placed),
    /// The check has failed, which it should seldom do.
    Seldom,
    Checked,
}

fn is_aligned(address: &Address, ty: Ty) -> bool {
    address.offset.is_multiple_of(ty.size()) && address.terms.iter().all(|term| term.stride.is_multiple_of(ty.bytes()))
}

impl Generator<'_> {
    fn region(&self, memory: MemoryId) -> Region {
        self.frame.memory(memory).expect("the frame has every memory that the kernel uses")
    }

    fn shape_of(&self, address: &Address) -> Shape {
        address.terms.iter().map(|term| self.shapes.get(term.index)).fold(Shape::Workgroup, Shape::max)
    }

    /// The pattern of its places, in bytes, if it has one or probably has.
    fn layout(&self, address: &Address) -> Option<Pattern> {
        let (width, patterns) =
            (self.gang.width() as usize, || address.terms.iter().map(|term| self.shapes.pattern(term.index)));
        let offset = |lane| {
            let mut steps =
                patterns().zip(&address.terms).map(|(of, term)| of.distance(lane).checked_mul(term.stride.into()));
            steps.try_fold(0, |sum, step| Some(sum + step.filter(|step| step.unsigned_abs() < MAX_DISTANCE as u64)?))
        };
        let offsets = (0..width)
            .map(offset)
            .collect::<Option<Vec<i64>>>()
            .filter(|_| self.shape_of(address) != Shape::Varying)?;
        Some(Pattern::new(Type::I64, width, |lane| {
            (Vec::from_iter(patterns().map(|of| of.class(lane))), offsets[lane])
        }))
    }

    /// The bytes from one lane's place to the next one's in a row, if that is a constant or probably one.
    pub(super) fn lane_stride(&self, address: &Address) -> Option<i64> {
        let layout = self.layout(address)?;
        let stride = if self.gang.row > 1 { layout.between(0, 1)? } else { 0 };
        layout.steps_by(stride, self.gang.row as usize).then_some(stride)
    }

    fn is_one_place(&self, address: &Address) -> bool {
        self.shape_of(address).is_uniform()
    }

    /// Whether it goes by scalars: to the gang's only place, or for a load, to one for each class of its result.
    fn is_scalar(&self, access: &Access) -> bool {
        self.is_one_place(access.address) || !access.is_store && self.shapes.get(access.value).is_exact()
    }

    /// Makes all the accesses of a window.
    fn access(&mut self, window: &[Access], way: Way) {
        let Some(first) = window.first() else { return };
        let memory = first.address.memory;
        let placed = if let Way::Cleared(placed) = way { Some(placed) } else { None };
        // No processor scatters less than 32 bits, and LLVM takes long over each lane.
        let calls = matches!(way, Way::Seldom) && !self.is_masked_row(window)
            || first.is_store && first.ty.bits() < 32 && self.goes_by_pattern(window);
        match placed {
            _ if self.kernel.is_private(memory) => self.access_private(first),
            Some(placed) if window.len() > 1 || !self.is_scalar(first) => match first.is_store {
                true => self.store_placed(window, placed),
                false => self.load_placed(window, placed),
            },
            _ if self.is_scalar(first) && first.is_store => self.store_one(first, placed),
            _ if self.is_scalar(first) && (window.len() == 1 || !calls || self.kernel.is_bus(memory)) => {
                window.iter().for_each(|access| self.load_scalars(access, placed))
            }
            _ if self.kernel.is_bus(memory) => window.iter().for_each(|access| self.access_bus(access)),
            _ if calls => self.access_by_call(window),
            _ => self.access_records(window),
        }
    }

    /// Whether it is a whole vector that may reach past a short buffer in the lanes that are left out.
    fn is_masked_row(&self, window: &[Access]) -> bool {
        let [Access { address, ty, .. }] = *window else { return false };
        let is_masked = !self.mask.iter().all(|mask| mask.is_constant());
        is_masked && ty.bits() == 32 && self.gang.lanes >= 8 && self.lane_stride(address) == Some(4)
    }

    /// Binds what a load gives, from scalars or vectors of what lay in memory.
    fn bind_loaded(&mut self, access: &Access, loaded: &[Reg]) {
        let ty = if access.ty == self.ty(access.value) { Type::F32 } else { access.ty };
        let values = Vec::from_iter(loaded.iter().map(|part| self.widen(ty, *part)));
        self.bind(access.value, &values);
    }

    /// The value and the place of a load that gives the same all through a launch.
    fn push_constant<'s>(&self, stmt: &'s Stmt) -> Option<(Value, &'s Address)> {
        let Stmt::Let(value, Op::Load(from)) = stmt else { return None };
        (from.terms.is_empty() && self.kernel.memory(from.memory).space == Space::Push).then_some((*value, from))
    }

    pub(super) fn load_push_constants(&mut self) {
        walk(&self.kernel.body, &mut |stmt| {
            if let Some((value, address)) = self.push_constant(stmt) {
                self.load_scalars(&Access { address, value, ty: self.ty(value), is_store: false, position: 0 }, None);
            }
        });
    }

    /// The place of one lane of an exact address, or `instead` if it is stray.
    fn scalar_pointer(&mut self, address: &Address, ty: Ty, lane: usize, instead: Reg) -> Reg {
        let (is_inside, pointer) = self.lane_pointer(address, ty, lane);
        self.w.select(is_inside, pointer, instead)
    }

    /// Whether that place is not stray, and if so, where it is.
    fn lane_pointer(&mut self, address: &Address, ty: Ty, lane: usize) -> (Reg, Reg) {
        let (is_inside, offset) = self.lane_offset(address, ty, lane);
        if !self.kernel.is_bus(address.memory) {
            return (is_inside, self.w.offset(self.region(address.memory).base, offset));
        }
        let (is_mapped, pointer) = self.locate_on_bus(address, ty, offset);
        (self.w.and(is_inside, is_mapped), pointer)
    }

    /// The same for an offset that has been checked, but has since been through memory.
    fn locate(&mut self, address: &Address, ty: Ty, offset: Reg) -> (Reg, Reg) {
        if self.kernel.is_bus(address.memory) {
            return self.locate_on_bus(address, ty, offset);
        }
        let (region, limit) = (self.region(address.memory), self.places_in(address.memory, ty.bytes().into(), 1));
        let (is_inside, offset) = match region.extent {
            // Aligned offsets come through the mask unchanged.
            Extent::Bytes(len) if len.is_power_of_two() && !limit.is_zero() && is_aligned(address, ty) => {
                (Ty::I1.constant(1), self.w.with(Binary::And, offset, len - ty.size()))
            }
            Extent::Bytes(len) => {
                (Ty::I1.constant((!limit.is_zero()).into()), self.w.confine(offset, len.saturating_sub(ty.size())))
            }
            Extent::Span(_) => (self.w.compare(Predicate::Ult, offset, limit), offset),
        };
        (is_inside, self.w.offset(region.base, offset))
    }

    fn load_scalars(&mut self, access: &Access, placed: Option<&Placed>) {
        let ty = scalar_ty(access.ty);
        let loaded = self.shapes.pattern(access.value).leaders().iter().map(|&lane| {
            let pointer = match placed {
                Some(placed) => placed.pointer(&mut self.w, 0, lane),
                None => self.scalar_pointer(access.address, ty, lane, self.frame.zeroes),
            };
            self.w.load(ty, pointer)
        });
        let loaded = Vec::from_iter(loaded);
        self.bind_loaded(access, &loaded);
    }

    /// Of lanes that store to one place, the last wins.
    fn store_one(&mut self, &Access { address, value, .. }: &Access, placed: Option<&Placed>) {
        let stored = if self.shapes.get(value).is_uniform() {
            self.scalar(value)
        } else {
            let (parts, active) = (self.vector(value), self.lane_bits(&self.mask.clone()));
            let last = active.ty.constant(u64::from(self.gang.width()) - 1);
            let after = self.w.call(Intrinsic::Ctlz, &[active]);
            let lane = self.w.sub(last, after);
            let (lane, all) = (self.w.and(lane, last), self.w.concat(&parts));
            self.w.extract(all, lane)
        };
        let pointer = match placed {
            Some(placed) => placed.pointer(&mut self.w, 0, 0),
            None => self.scalar_pointer(address, stored.ty, 0, self.frame.sink),
        };
        self.w.store(stored, pointer);
    }
}
