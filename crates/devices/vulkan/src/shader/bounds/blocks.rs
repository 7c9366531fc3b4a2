//! Walks functions, and keeps their control flow structured when a guard has split a block.

use gpufs_device::Result;
use gpufs_spirv::Id;
use gpufs_spirv::edit::Inst;
use spirv::Op;

use super::Pass;

impl Pass<'_> {
    pub(super) fn function(&mut self, function: &[Inst]) -> Result<()> {
        let mut blocks = function[..function.len() - 1].chunk_by(|_, next| next.op != Op::Label);
        let mut head = blocks.next().map(|head| (head, self.signature(head)));
        for block in blocks {
            let leads = |inst: &&Inst| matches!(inst.op, Op::Label | Op::Phi | Op::Variable);
            let (leading, rest) = block.split_at(block.iter().take_while(leads).count());
            leading.iter().for_each(|inst| self.leading(inst));
            let body_start = self.code.functions.len();
            if let Some((head, parameters)) = head.take() {
                self.enter_function(head[0].word(1), &parameters);
            }
            self.enter_block(leading);
            let ends = |inst: &Inst| matches!(inst.op, Op::LoopMerge | Op::SelectionMerge);
            let (body, end) = rest.split_at(rest.iter().position(ends).unwrap_or(rest.len().saturating_sub(1)));
            body.iter().try_for_each(|inst| self.instruction(inst))?;
            let label = block[0].word(0);
            self.leave_block(label, end);
            self.end_block(label, body_start, end);
        }
        self.code.statement(Op::FunctionEnd, &[]);
        Ok(())
    }

    /// `end` is the terminator, after its merge instruction if it has one.
    fn end_block(&mut self, label: Id, body_start: usize, end: &[Inst]) {
        if self.code.label == label {
            return end.iter().for_each(|inst| self.code.push(inst.clone()));
        }
        let (end, stays_inside) = match end {
            [merge, terminator] if merge.op == Op::LoopMerge => {
                let exits = [merge.word(0), merge.word(1)];
                self.keep_header(label, body_start, merge.clone());
                let stays = |target| !exits.contains(&terminator.word(target));
                (&end[1..], terminator.op == Op::BranchConditional && stays(1) && stays(2))
            }
            _ => (end, false),
        };
        // Such a branch needs a merge block, though none of its paths may come to one.
        let never = stays_inside.then(|| self.code.fresh());
        never.inspect(|&never| self.code.statement(Op::SelectionMerge, &[never, 0]));
        end.iter().for_each(|inst| self.code.push(inst.clone()));
        self.last_parts.insert(label, self.code.label);
        if let Some(never) = never {
            self.code.statement(Op::Label, &[never]);
            self.code.statement(Op::Unreachable, &[]);
        }
    }

    /// The back edge goes to the first part of a loop's header, so the merge instruction must be there too.
    fn keep_header(&mut self, label: Id, body_start: usize, mut merge: Inst) {
        if merge.word(1) == label {
            merge.words[1] = self.code.fresh();
            self.code.statement(Op::Branch, &[merge.word(1)]);
            self.code.statement(Op::Label, &[merge.word(1)]);
        }
        let body = self.code.fresh();
        let header_end = [merge, Inst::new(Op::Branch, &[body]), Inst::new(Op::Label, &[body])];
        self.code.functions.splice(body_start..body_start, header_end);
    }

    pub(super) fn rename_predecessors(&mut self) {
        for phi in self.code.functions.iter_mut().filter(|inst| inst.op == Op::Phi) {
            for block in phi.words.iter_mut().skip(3).step_by(2) {
                *block = self.last_parts.get(block).copied().unwrap_or(*block);
            }
        }
    }
}
