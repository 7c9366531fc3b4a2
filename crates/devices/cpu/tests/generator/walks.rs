//! Loops in which each invocation goes along a row of its own, for a length that only the run knows.

use super::shader::{Generator, Owned, Scope, UINT};
use super::tree::Node;

impl Generator {
    /// Reads `in[row * n + k]`. Rows may overlap, and unless portable may leave the buffer at any turn.
    pub fn walk(&mut self, scope: Scope) -> Node {
        let bits = self.pick(&[8, 16, 32, 32, 32, 64]);
        let len = self.input_bytes * 8 / bits;
        let most = self.pick(&[5, 19, 40, 70]).min(len / 2);
        let row = self.index(scope, len / most);
        let row = self.guard(row, len / most);
        let (test, kind) = (Scope { uniform: self.chance(85), ..scope }, self.pick(&["uint", "uint", "int"]));
        let (n, from) = (self.value(UINT, test), self.pick(&["0", "0", "0", "1", "p[2]"]));
        let mut reads = vec![format!("in_{bits}[row * n + k]")];
        let others = ["k", "n * row + (n - 1 - k)", "row + k"].map(|at| format!("in_{bits}[{at}]"));
        reads.extend(others.into_iter().filter(|_| self.chance(25)));
        let sum = self.pick(&["h = h * 31u +", "v0 +=", "v1 ^= uint(k) *"]);
        let body = reads.iter().map(|read| Node::line(format!("{sum} uint({read});"))).collect();
        let head = format!("{{ {kind} row = {kind}({row}), n = {kind}({n} % {}u);", most + 1);
        Node::around(head, vec![Node::block(format!("for ({kind} k = {kind}({from}); k < n; k++)"), body)], "}")
    }

    /// Changes the invocation's own run. A turn may read what the one before it wrote.
    pub fn own_walk(&mut self, scope: Scope) -> Node {
        let longest = self.owned.iter().max_by_key(|owned| owned.run);
        let Owned { name, ty, base, run, .. } = longest.expect("there are two").clone();
        let (n, operator) = (self.steady(scope), self.pick(&["=", "+=", "^="]));
        let n = if self.chance(50) { format!("{n} % {}u", run + 1) } else { format!("{run}u * p[1]") };
        let (from, value) = match self.random.u8(..3) {
            0 => (1, format!("{name}[{base} + k - 1u] + {ty}(v0)")),
            1 => (0, format!("{ty}(h += uint({name}[{base} + k]))")),
            _ => (0, format!("{ty}(v1 * k)")),
        };
        let store = Node::line(format!("{name}[{base} + k] {operator} {value};"));
        Node::block(format!("for (uint k = {from}u, n = {n}; k < n; k++)"), vec![store])
    }
}
