//! Removes what has no effect. Loops stay even so: one that never ends must not return.

use crate::ir::{Kernel, Op, Stmt, Value, walk};

pub fn run(kernel: &mut Kernel) {
    let mut is_read: Vec<_> = kernel.memories.iter().map(|memory| memory.space.fixed_bytes().is_none()).collect();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(_, Op::Load(address) | Op::Atomic(_, address)) = stmt {
            is_read[address.memory.0 as usize] = true;
        }
    });
    let count = kernel.values.count();
    let mut pass = Liveness { is_read, needs: vec![Vec::new(); count], pending: Vec::new(), live: vec![false; count] };
    pass.link(&kernel.body);
    while let Some(value) = pass.pending.pop() {
        pass.live[value.index()] = true;
        pass.pending.append(&mut pass.needs[value.index()]);
    }
    pass.sweep(&mut kernel.body, &[]);
}

struct Liveness {
    /// For each memory, whether anything can see what is stored in it.
    is_read: Vec<bool>,
    /// For each value, those that it is computed from.
    needs: Vec<Vec<Value>>,
    pending: Vec<Value>,
    live: Vec<bool>,
}

impl Liveness {
    fn has_effect(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Store(address, _) => self.is_read[address.memory.0 as usize],
            _ => stmt.synchronises(),
        }
    }

    fn need(&mut self, results: &[Value], sources: &[Value]) {
        results.iter().zip(sources).for_each(|(result, source)| self.needs[result.index()].push(*source));
    }

    /// Returns whether the list has an effect.
    fn link(&mut self, body: &[Stmt]) -> bool {
        let mut any_effect = false;
        for stmt in body {
            match stmt {
                _ if self.has_effect(stmt) => {
                    stmt.operands(&mut |value| self.pending.push(*value));
                    any_effect = true;
                }
                Stmt::Let(value, op) => self.needs[value.index()] = op.operand_list(),
                Stmt::If(branch) => {
                    for arm in [&branch.then, &branch.otherwise] {
                        if self.link(&arm.body) {
                            self.pending.push(branch.condition);
                            any_effect = true;
                        }
                        self.need(&branch.results, &arm.yields);
                    }
                    self.need(&branch.results, &vec![branch.condition; branch.results.len()]);
                }
                Stmt::Loop(repeat) => {
                    self.link(&repeat.body);
                    self.need(&repeat.params, &repeat.first);
                    self.need(&repeat.params, &repeat.next);
                    for (condition, results) in repeat.exits() {
                        self.pending.push(condition);
                        self.need(&repeat.results, results);
                    }
                    any_effect = true;
                }
                _ => {}
            }
        }
        any_effect
    }

    /// Keeps the entries of `list` whose counterpart in `owners` is live.
    fn thin(&self, list: &mut Vec<Value>, owners: &[Value]) {
        let mut owners = owners.iter();
        list.retain(|_| owners.next().is_some_and(|owner| self.live[owner.index()]));
    }

    fn sweep(&self, body: &mut Vec<Stmt>, loop_results: &[Value]) {
        body.retain_mut(|stmt| match stmt {
            _ if self.has_effect(stmt) => true,
            Stmt::Let(value, _) => self.live[value.index()],
            Stmt::If(branch) => {
                for arm in [&mut branch.then, &mut branch.otherwise] {
                    self.sweep(&mut arm.body, &[]);
                    self.thin(&mut arm.yields, &branch.results);
                }
                branch.results.retain(|result| self.live[result.index()]);
                !(branch.results.is_empty() && branch.then.body.is_empty() && branch.otherwise.body.is_empty())
            }
            Stmt::Loop(repeat) => {
                self.sweep(&mut repeat.body, &repeat.results);
                self.thin(&mut repeat.first, &repeat.params);
                self.thin(&mut repeat.next, &repeat.params);
                repeat.params.retain(|param| self.live[param.index()]);
                repeat.results.retain(|result| self.live[result.index()]);
                true
            }
            Stmt::Exit { results, .. } => {
                self.thin(results, loop_results);
                true
            }
            _ => false,
        });
    }
}
