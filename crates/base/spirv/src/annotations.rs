//! Names and decorations.

use rustc_hash::FxHashMap;
use spirv::{Decoration, FPFastMathMode, Op};

use crate::binary::{Id, Instruction, string_words};
use crate::edit::Inst;
use crate::error::Result;

/// Longer names are cut, since reflection repeats them.
const MAX_NAME_CHARS: usize = 256;

/// An id, or a member of a struct type.
pub type Target = (Id, Option<u32>);

/// A target has each decoration once. None that a compute shader can mean anything by has more than one number.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    pub names: FxHashMap<Target, String>,
    decorations: FxHashMap<Target, Vec<(Decoration, Option<u32>)>>,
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

    /// Whether anything is decorated `NoContraction`, or with an `FPFastMathMode` that does not allow this.
    pub fn forbid(&self, rewrite: FPFastMathMode) -> bool {
        let allows = (rewrite | FPFastMathMode::FAST).bits();
        self.decorations.values().flatten().any(|&(decoration, operand)| match decoration {
            Decoration::FPFastMathMode => operand.unwrap_or(0) & allows == 0,
            other => other == Decoration::NoContraction,
        })
    }

    pub fn find(&self, target: Target, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&target)?.iter().find(|found| found.0 == decoration).map(|found| found.1.unwrap_or(0))
    }

    pub fn set(&mut self, target: Target, decoration: Decoration, operand: Option<u32>) {
        self.remove(target, decoration);
        self.add(target, decoration, operand);
    }

    pub fn remove(&mut self, target: Target, decoration: Decoration) {
        self.decorations.entry(target).and_modify(|all| all.retain(|found| found.0 != decoration));
    }

    /// Gives `to` the name and the decorations of `from`.
    pub fn copy(&mut self, from: Target, to: Target) {
        self.names.extend(self.names.get(&from).cloned().map(|name| (to, name)));
        self.decorations.extend(self.decorations.get(&from).cloned().map(|all| (to, all)));
    }

    /// Keeps the decorations that pass the test.
    pub fn retain(&mut self, keep: impl Fn(Id, Decoration) -> bool) {
        self.decorations.iter_mut().for_each(|(&(id, _), all)| all.retain(|found| keep(id, found.0)));
    }

    /// Names go into files that are read by the line.
    pub(crate) fn tidy_names(&mut self) {
        for name in self.names.values_mut() {
            *name = name.chars().take(MAX_NAME_CHARS).map(|c| if c.is_control() { '?' } else { c }).collect();
        }
    }

    /// The names and then the decorations, with groups written out.
    pub(crate) fn instructions(&self) -> Vec<Inst> {
        let inst = |ops: [Op; 2], (id, member): Target, rest: Vec<u32>| Inst {
            op: ops[usize::from(member.is_some())],
            words: [id].into_iter().chain(member).chain(rest).collect(),
        };
        let mut insts = Vec::new();
        for (&target, name) in &self.names {
            insts.push(inst([Op::Name, Op::MemberName], target, string_words(name.as_bytes()).collect()));
        }
        for (&target, all) in &self.decorations {
            let words = all.iter().map(|&(decoration, operand)| [decoration as u32].into_iter().chain(operand));
            insts.extend(words.map(|words| inst([Op::Decorate, Op::MemberDecorate], target, words.collect())));
        }
        insts.sort_by_key(|inst| (inst.op as u32, inst.word(0), inst.word(1)));
        insts
    }

    /// Says whether `inst` was a name or a decoration.
    pub(crate) fn record(&mut self, inst: &Instruction) -> Result<bool> {
        match inst.op {
            Op::Name => _ = self.names.insert((inst.word(0)?, None), inst.string(1)),
            Op::MemberName => _ = self.names.insert((inst.word(0)?, Some(inst.word(1)?)), inst.string(2)),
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

    fn decorate(&mut self, target: Target, inst: &Instruction, at: usize) -> Result<()> {
        match inst.decode(at, Decoration::from_u32)? {
            Decoration::LinkageAttributes | Decoration::UserSemantic | Decoration::UserTypeGOOGLE => {}
            decoration => self.add(target, decoration, inst.word(at + 1).ok()),
        }
        Ok(())
    }

    fn apply_group(&mut self, group: Id, targets: impl Iterator<Item = Target>) {
        let mut decorations = self.decorations.get(&(group, None)).cloned().unwrap_or_default();
        // Vendors' decorations are many, and only one bears on a result. Leaving them out bounds what a group can copy.
        decorations.retain(|&(it, _)| it as u32 <= Decoration::AlignmentId as u32 || it == Decoration::NonUniform);
        for target in targets {
            decorations.iter().for_each(|&(decoration, operand)| self.add(target, decoration, operand));
        }
    }

    /// Older compilers repeat decorations. The first counts.
    fn add(&mut self, target: Target, decoration: Decoration, operand: Option<u32>) {
        if self.find(target, decoration).is_none() {
            self.decorations.entry(target).or_default().push((decoration, operand));
        }
    }
}
