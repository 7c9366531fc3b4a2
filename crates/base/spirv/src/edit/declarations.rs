//! A module's types, constants and global variables.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use super::Inst;
use crate::Id;

/// They keep their order, and can be found by id.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    list: Vec<Inst>,
    positions: FxHashMap<Id, usize>,
}

impl Declarations {
    pub fn push(&mut self, inst: Inst) {
        self.positions.extend(inst.result().map(|id| (id, self.list.len())));
        self.list.push(inst);
    }

    pub fn of(&self, id: Id) -> Option<&Inst> {
        self.positions.get(&id).map(|&position| &self.list[position])
    }

    pub fn take(&mut self) -> Vec<Inst> {
        std::mem::take(self).list
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Inst> {
        self.list.iter_mut()
    }
}

impl Deref for Declarations {
    type Target = [Inst];

    fn deref(&self) -> &[Inst] {
        &self.list
    }
}

impl FromIterator<Inst> for Declarations {
    fn from_iter<I: IntoIterator<Item = Inst>>(insts: I) -> Self {
        let mut declarations = Self::default();
        insts.into_iter().for_each(|inst| declarations.push(inst));
        declarations
    }
}
