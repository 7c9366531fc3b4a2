//! How a checker watches a workgroup run.

use super::code::Instruction;
use super::lanes::{Mask, Registers};
use super::memory::{Memories, Place};
use crate::ir::{Address, Type};

pub trait Observer {
    /// A subgroup is about to run this instruction, which is the one at `position` in the code.
    fn instruction(&mut self, position: usize, instruction: &Instruction, view: View);

    /// Whether to leave out the store or the atomic that it has just been shown.
    fn skips(&self) -> bool {
        false
    }

    /// No invocation can go further until some pass the barrier at `position`. `waiting` gives those: for each subgroup
    /// there, the local index of its lane 0 and its active lanes.
    fn barrier(&mut self, position: usize, waiting: impl Iterator<Item = (u32, Mask)>);
}

/// Watches nothing.
impl Observer for () {
    fn instruction(&mut self, _: usize, _: &Instruction, _: View) {}

    fn barrier(&mut self, _: usize, _: impl Iterator<Item = (u32, Mask)>) {}
}

/// One subgroup, between two instructions.
pub struct View<'a, 'launch> {
    /// The local index of lane 0.
    pub first: u32,
    /// The [`Place::owner`] of lane 0. Subgroups that are under way at once have different ones.
    pub first_owner: usize,
    pub active: Mask,
    pub registers: &'a Registers,
    pub memories: &'a mut Memories<'launch>,
}

impl View<'_, '_> {
    /// `None` if an index is not below its count.
    #[inline]
    pub fn place(&self, address: &Address, ty: Type, lane: usize) -> Option<Place> {
        Place::of(address, ty, self.registers, self.first_owner, lane)
    }
}
