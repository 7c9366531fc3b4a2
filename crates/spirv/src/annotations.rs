//! Names and decorations.

use rustc_hash::FxHashMap;
use spirv::{Decoration, FPFastMathMode, Op};

use crate::binary::{Id, Instruction};
use crate::error::Result;

/// Longer names are cut, since reflection repeats them.
const MAX_NAME_CHARS: usize = 256;

/// An id, or a member of a struct type.
type Target = (Id, Option<u32>);

#[derive(Clone, Debug, Default)]
pub struct Annotations {
    names: FxHashMap<Target, String>,
    /// Each with its first operand, or 0.
    decorations: FxHashMap<Target, Vec<(Decoration, u32)>>,
    no_contraction: bool,
}

impl Annotations {
    /// Empty where the module gives none.
    pub fn name(&self, id: Id) -> &str {
        self.names.get(&(id, None)).map_or("", String::as_str)
    }

    pub fn member_name(&self, id: Id, member: u32) -> &str {
        self.names.get(&(id, Some(member))).map_or("", String::as_str)
    }

    /// The decoration's first operand, or 0 if it has none.
    pub fn get(&self, id: Id, decoration: Decoration) -> Option<u32> {
        self.find((id, None), decoration)
    }

    pub fn member(&self, id: Id, member: u32, decoration: Decoration) -> Option<u32> {
        self.find((id, Some(member)), decoration)
    }

    pub fn has(&self, id: Id, decoration: Decoration) -> bool {
        self.get(id, decoration).is_some()
    }

    /// Whether anything is decorated `NoContraction`, or with an `FPFastMathMode` that does not allow it.
    pub fn forbids_contraction(&self) -> bool {
        self.no_contraction
    }

    fn find(&self, target: Target, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&target)?.iter().find(|found| found.0 == decoration).map(|found| found.1)
    }

    pub(crate) fn named_ids(&self) -> impl Iterator<Item = Id> {
        self.names.keys().map(|target| target.0)
    }

    /// Says whether `inst` was a name or a decoration.
    pub(crate) fn record(&mut self, inst: &Instruction) -> Result<bool> {
        match inst.op {
            Op::Name => self.set_name((inst.word(0)?, None), &inst.string(1)),
            Op::MemberName => self.set_name((inst.word(0)?, Some(inst.word(1)?)), &inst.string(2)),
            Op::Decorate => self.decorate((inst.word(0)?, None), inst, 1)?,
            Op::MemberDecorate => self.decorate((inst.word(0)?, Some(inst.word(1)?)), inst, 2)?,
            Op::GroupDecorate => self.apply_group(inst.word(0)?, inst.rest(1).iter().map(|&id| (id, None))),
            Op::GroupMemberDecorate => {
                let targets = inst.rest(1).as_chunks().0.iter().map(|&[id, member]| (id, Some(member)));
                self.apply_group(inst.word(0)?, targets);
            }
            Op::DecorateId | Op::DecorateString | Op::MemberDecorateString => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_name(&mut self, target: Target, name: &str) {
        // Names go into files that are read by the line.
        let name = name.chars().take(MAX_NAME_CHARS).map(|c| if c.is_control() { '?' } else { c });
        self.names.insert(target, name.collect());
    }

    fn decorate(&mut self, target: Target, inst: &Instruction, at: usize) -> Result<()> {
        self.add(target, inst.decode(at, Decoration::from_u32)?, inst.word(at + 1).unwrap_or(0));
        Ok(())
    }

    fn apply_group(&mut self, group: Id, targets: impl Iterator<Item = Target>) {
        let decorations = self.decorations.get(&(group, None)).cloned().unwrap_or_default();
        for target in targets {
            decorations.iter().for_each(|&(decoration, operand)| self.add(target, decoration, operand));
        }
    }

    fn add(&mut self, target: Target, decoration: Decoration, operand: u32) {
        self.no_contraction |= decoration == Decoration::NoContraction;
        let allows = (FPFastMathMode::ALLOW_CONTRACT | FPFastMathMode::FAST).bits();
        self.no_contraction |= decoration == Decoration::FPFastMathMode && operand & allows == 0;
        // Vendors' decorations are many and mean nothing here. Leaving them out bounds what a group can copy.
        if decoration as u32 <= Decoration::AlignmentId as u32 && self.find(target, decoration).is_none() {
            self.decorations.entry(target).or_default().push((decoration, operand));
        }
    }
}
