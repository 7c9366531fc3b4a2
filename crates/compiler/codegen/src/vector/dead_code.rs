//! Removes what has no effect. Loops stay even so: one that never ends must not return.

use super::{Block, End, Function, Reg, Stmt};

pub fn remove_dead_code(function: &mut Function) {
    let count = function.registers as usize;
    let mut pass = Liveness { needs: vec![Vec::new(); count], pending: Vec::new(), live: vec![false; count] };
    pass.link(&function.body, &[]);
    while let Some(reg) = pass.pending.pop() {
        if let Some(number) = reg.local() {
            pass.live[number] = true;
            pass.pending.append(&mut pass.needs[number]);
        }
    }
    pass.sweep(&mut function.body, &[]);
}

struct Liveness {
    /// For each register, those that it is computed from.
    needs: Vec<Vec<Reg>>,
    pending: Vec<Reg>,
    live: Vec<bool>,
}

fn number(defined: Reg) -> usize {
    defined.local().expect("no statement defines a constant")
}

impl Liveness {
    fn need(&mut self, results: &[Reg], sources: &[Reg]) {
        results.iter().zip(sources).for_each(|(result, source)| self.needs[number(*result)].push(*source));
    }

    /// Returns whether the list has an effect. `broken` are the results of the innermost loop.
    fn link(&mut self, body: &[Stmt], broken: &[Reg]) -> bool {
        let mut any_effect = false;
        for stmt in body {
            match stmt {
                Stmt::Let(result, op) if !op.has_effect() => {
                    op.operands(&mut |operand| self.needs[number(*result)].push(operand))
                }
                Stmt::If { condition, arms, results, .. } => {
                    if self.link_block(&arms[0], results, broken) | self.link_block(&arms[1], results, broken) {
                        self.pending.push(*condition);
                        any_effect = true;
                    }
                    self.need(results, &vec![*condition; results.len()]);
                }
                Stmt::Loop { params, first, body, results } => {
                    self.need(params, first);
                    self.link_block(body, params, results);
                    any_effect = true;
                }
                _ => {
                    stmt.operands(&mut |operand| self.pending.push(operand));
                    any_effect = true;
                }
            }
        }
        any_effect
    }

    fn link_block(&mut self, block: &Block, yielded: &[Reg], broken: &[Reg]) -> bool {
        let goes_on = matches!(block.end, End::Yield(_));
        self.need(if goes_on { yielded } else { broken }, block.end.values());
        self.link(&block.body, broken) || !goes_on
    }

    /// Keeps the entries of `list` whose counterpart in `owners` is live.
    fn thin(&self, list: &mut Vec<Reg>, owners: &[Reg]) {
        let mut owners = owners.iter();
        list.retain(|_| owners.next().is_some_and(|owner| self.live[number(*owner)]));
    }

    fn sweep_block(&self, block: &mut Block, yielded: &[Reg], broken: &[Reg]) {
        self.sweep(&mut block.body, broken);
        match &mut block.end {
            End::Yield(values) => self.thin(values, yielded),
            End::Break(values) => self.thin(values, broken),
            End::Return => {}
        }
    }

    fn sweep(&self, body: &mut Vec<Stmt>, broken: &[Reg]) {
        let is_live = |reg: &Reg| self.live[number(*reg)];
        body.retain_mut(|stmt| match stmt {
            Stmt::Let(result, op) => op.has_effect() || is_live(result),
            Stmt::If { arms, results, .. } => {
                arms.iter_mut().for_each(|arm| self.sweep_block(arm, results, broken));
                results.retain(is_live);
                !results.is_empty() || arms.iter().any(|arm| !arm.body.is_empty() || !matches!(arm.end, End::Yield(_)))
            }
            Stmt::Loop { params, first, body, results } => {
                self.sweep_block(body, params, results);
                self.thin(first, params);
                params.retain(is_live);
                results.retain(is_live);
                true
            }
            Stmt::Do(_) | Stmt::Outlined { .. } => true,
        });
    }
}
