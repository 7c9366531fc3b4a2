//! Statements. Any one may be deleted, and the shader is still free of races and still ends.

use super::expressions::cast;
use super::shader::{Generator, Owned, Scope, TABLE_LEN, UINT};
use super::tree::Node;

const DEEPEST: u32 = 4;
const MOST_LOOPS: u32 = 2;

impl Generator {
    pub fn statement(&mut self, scope: Scope) -> Node {
        self.budget = self.budget.saturating_sub(1);
        let nests = scope.depth < DEEPEST && self.budget > 0;
        let tiles = scope.together && !self.tiles.is_empty();
        match self.random.u8(..38) {
            0..4 if nests => self.branch(scope),
            4..8 if nests && scope.loops < MOST_LOOPS => self.repeat(scope),
            8 if nests => self.switch(scope),
            9..12 if scope.depth > 0 || self.chance(30) => self.jump(scope),
            12..16 if tiles && scope.open_tile.is_none() => self.tile_phase(scope),
            16 if tiles => Node::line("barrier();"),
            12..19 if scope.open_tile.is_some() => self.tile_store(scope),
            19 | 20 if !self.functions.is_empty() => self.call(scope),
            21..26 => self.store(scope),
            26 => self.neighbours(scope),
            27 | 28 => self.probe(scope),
            29 => self.walk(scope),
            30 => self.own_walk(scope),
            31 => self.fetch_record(scope),
            32 => self.store_record(scope),
            _ => self.assignment(scope),
        }
    }

    fn statements(&mut self, scope: Scope) -> Vec<Node> {
        let scope = Scope { depth: scope.depth + 1, ..scope };
        let count = self.random.u32(1..5).min(self.budget + 1);
        (0..count).map(|_| self.statement(scope)).collect()
    }

    /// The scope for a construct's condition, and the one for its body.
    fn enter(&mut self, scope: Scope) -> (Scope, Scope) {
        let uniform = self.chance(if scope.together && !self.tiles.is_empty() { 60 } else { 35 });
        (Scope { uniform, ..scope }, Scope { together: scope.together && uniform, ..scope })
    }

    fn branch(&mut self, scope: Scope) -> Node {
        let (test, inside) = self.enter(scope);
        let head = format!("if ({})", self.condition(test));
        if self.chance(50) {
            return Node::block(head, self.statements(inside));
        }
        let then = Node::block(head, self.statements(inside)).needed();
        Node::block("", vec![then, Node::block("else", self.statements(inside))])
    }

    fn repeat(&mut self, scope: Scope) -> Node {
        let (test, inside) = self.enter(scope);
        // A loop with uniform bounds may still lose its invocations one by one.
        let together = inside.together && self.chance(70);
        let inside = Scope {
            together,
            jumps_together: together,
            loops: scope.loops + 1,
            may_break: true,
            may_continue: true,
            may_return: scope.may_return && (together || !scope.jumps_together),
            ..inside
        };
        let (i, turns, from) = (format!("i{}", scope.loops), self.random.u32(1..6), self.index(test, 64));
        let limit = match self.random.u8(..3) {
            0 => format!("{turns}u"),
            1 => "p[2]".into(),
            _ => format!("{} % 5u", self.value(UINT, test)),
        };
        let (step, edge) = (self.pick(&[1, 1, 2, 32, self.invocations()]), self.edge());
        let head = match self.random.u8(..10) {
            0 => format!("for (uint {i} = {from}, end = {i} + {limit} * {step}u; {i} != end; {i} += {step}u)"),
            1 => format!("for (uint {i} = {from} % {}u; {i} < {}u; {i} += {step}u)", 2 * step, turns * step),
            2 => format!("for (uint {i} = {edge}u; {i} != {}u; {i}++)", edge.wrapping_add(turns)),
            3 => format!("for (uint {i} = {limit}; int({i}) >= 0; {i}--)"),
            4 => format!("for (uint {i} = {}u; {i} > 0u; {i} >>= 1)", 1 << (turns - 1)),
            5 => {
                let tail = format!("}} while (++{i} < {limit}); }}");
                return Node::around(format!("{{ uint {i} = 0u; do {{"), self.statements(inside), tail);
            }
            6 | 7 => {
                // Counts up to the end of a small array, or just past it.
                let last = self.pick(&[self.private_len, TABLE_LEN, turns]) as i32 - self.random.i32(0..2);
                let (first, order) = (last - self.random.i32(1..6), self.pick(&["<", "<="]));
                format!("for (uint {i} = uint({first}); int({i}) {order} {last}; {i}++)")
            }
            _ => format!("for (uint {i} = 0u; {i} < {limit}; {i}++)"),
        };
        Node::block(head, self.statements(inside))
    }

    fn switch(&mut self, scope: Scope) -> Node {
        let (test, inside) = self.enter(scope);
        let inside = Scope { in_switch: true, may_break: true, ..inside };
        let mut labels = ["case 0u:", "case 1u:", "case 2u: case 5u:", "case 3u:", "default:"];
        self.random.shuffle(&mut labels);
        let head = format!("switch ({} % 6u)", self.value(UINT, test));
        let cases = labels[..self.random.usize(1..5)].iter().map(|label| {
            let tail = if self.chance(60) { "} break;" } else { "}" };
            Node::around(format!("{label} {{"), self.statements(inside), tail)
        });
        Node::block(head, cases.collect())
    }

    fn jump(&mut self, scope: Scope) -> Node {
        let jumps = [(scope.may_break, "break;"), (scope.may_continue, "continue;"), (scope.may_return, self.leave)];
        let jumps: Vec<_> = jumps.into_iter().filter_map(|(allowed, jump)| allowed.then_some(jump)).collect();
        if jumps.is_empty() || scope.jumps_together && !scope.together {
            return self.assignment(scope);
        }
        let uniform = scope.jumps_together || self.chance(25);
        let (test, jump) = (Scope { uniform, ..scope }, self.pick(&jumps));
        // Few return, or little would be left to run the rest.
        let rarely =
            if jump == self.leave { format!(" && {} % 4u == 1u", self.index(test, 64)) } else { String::new() };
        let head = format!("if ({}{rarely})", self.condition(test));
        let mut body: Vec<_> = self.chance(40).then(|| self.assignment(scope)).into_iter().collect();
        body.push(Node::line(jump));
        Node::block(head, body)
    }

    fn call(&mut self, scope: Scope) -> Node {
        let index = self.random.usize(..self.functions.len());
        let allowed = scope.together && scope.open_tile.is_none() && !scope.in_switch;
        if self.functions[index] && !allowed {
            return self.assignment(scope);
        }
        Node::line(format!("v{} = f{index}({}, h);", self.random.u8(..3), self.value(UINT, scope)))
    }

    fn assignment(&mut self, scope: Scope) -> Node {
        let (operator, v, w) = (self.pick(&["=", "+=", "+=", "^=", "-="]), self.random.u8(..3), self.random.usize(..2));
        Node::line(match self.random.u8(..16) {
            0 | 1 if scope.together => {
                format!("u{w} {operator} {};", self.value(UINT, Scope { uniform: true, ..scope }))
            }
            2 | 3 => format!("v{v} {operator} {};", self.value(UINT, scope)),
            4 => format!("v{v} = {};", self.index(scope, 64)),
            5 => format!("v{v} += {};", self.steady(scope)),
            6 | 7 => format!("w{w} {operator} {};", self.value(self.sized[w], scope)),
            8 => format!("f = clamp({}, -32.0, 32.0);", self.float(scope, 1)),
            9 => format!("b = {};", self.condition(scope)),
            10 => format!("mine[{}] {operator} {};", self.subscript(scope, self.private_len), self.value(UINT, scope)),
            11 => "{ uint held = v0; v0 = v1; v1 = v2; v2 = held; }".into(),
            12 | 13 => format!("h = h * 31u + {};", cast(UINT, self.load(scope))),
            _ => format!("h = h * 31u + {};", self.value(UINT, scope)),
        })
    }

    /// Reads that lie side by side, which the compiler may join.
    fn neighbours(&mut self, scope: Scope) -> Node {
        let (bits, count) = (self.pick(&[8, 16, 32, 32, 32, 64]), self.random.u32(2..5));
        let (index, stride) =
            (self.index(scope, self.input_bytes * 8 / bits / count), self.pick(&[1, count, count, 16]));
        let first = self.random.i32(-2..2);
        let reads = (first..first + count as i32).map(|k| {
            let at = format!("at + {}u", k as u32);
            self.if_inside(&at, self.input_bytes * 8 / bits, format!("h = h * 31u + uint(in_{bits}[{at}]);"))
        });
        Node::around(format!("{{ uint at = {index} * {stride}u;"), reads.map(Node::line).collect(), "}")
    }

    /// Writes and reads back. A missing check shows then, even where the memory beyond an array holds zeroes.
    fn probe(&mut self, scope: Scope) -> Node {
        let (name, ty, len, wait) = match self.tiles.first().cloned() {
            Some(Owned { name, ty, len, .. }) if scope.together && scope.open_tile.is_none() && !self.portable => {
                (name, ty, len, " barrier();")
            }
            _ => ("mine".into(), UINT, self.private_len, ""),
        };
        let at = self.borderline(scope, len);
        let (at, write) = (self.guard(at, len), format!("{name}[at] = {ty}(at | 1u);"));
        Node::line(format!("{{ uint at = {at};{wait} {write}{wait} h = h * 31u + uint({name}[at]); }}"))
    }

    fn store(&mut self, scope: Scope) -> Node {
        let which = self.random.usize(..2);
        match self.random.u8(..4) {
            0 if !self.portable => {
                let (index, ty) = (self.index(scope, 64), self.marks[which]);
                let mark = |k| Node::line(format!("marks{which}[at + {k}u] = {ty}((at + {k}u) * 40503u);"));
                Node::around(format!("{{ uint at = {index};"), (0..self.pick(&[1, 1, 2, 4])).map(mark).collect(), "}")
            }
            1 => {
                let (atomic, ty, len) = self.totals[which];
                Node::line(format!(
                    "{atomic}(totals{which}[{}], {});",
                    self.subscript(scope, len.min(64)),
                    self.value(ty, scope)
                ))
            }
            _ => self.own_store(&self.owned[which].clone(), scope),
        }
    }

    fn own_store(&mut self, owned: &Owned, scope: Scope) -> Node {
        let Owned { name, ty, base, run, .. } = owned;
        if *run > 1 && self.chance(50) {
            let head = format!("{{ {ty} first = {};", self.value(*ty, scope));
            let stores = (0..*run.min(&5)).map(|k| Node::line(format!("{name}[{base} + {k}u] = first + {ty}({k});")));
            return Node::around(head, stores.collect(), "}");
        }
        let (element, operator) = (self.own_element(owned, scope), self.pick(&["=", "=", "+=", "^="]));
        Node::line(format!("{element} {operator} {};", self.value(*ty, scope)))
    }

    fn tile_store(&mut self, scope: Scope) -> Node {
        let tile = self.tiles[scope.open_tile.expect("a tile is open")].clone();
        self.own_store(&tile, scope)
    }

    /// Writes to a tile between two barriers, then reads it.
    fn tile_phase(&mut self, scope: Scope) -> Node {
        let which = self.random.usize(..self.tiles.len());
        let Owned { name, ty, len, .. } = self.tiles[which].clone();
        let inside =
            Scope { open_tile: Some(which), may_break: false, may_continue: false, may_return: false, ..scope };
        let body = match self.random.u8(..6) {
            0 => {
                let half = self.invocations().next_power_of_two().min(16);
                let add = self.if_inside("LI + span", len, format!("{name}[LI] += {name}[LI + span];"));
                let fold = Node::line(format!("if (LI < span) {add}\nbarrier();"));
                vec![Node::block(format!("for (uint span = {half}u; span > 0u; span >>= 1)"), vec![fold])]
            }
            1 if ty.bits >= 32 => {
                let (test, index, value) =
                    (self.condition(inside), self.subscript(inside, len), self.value(ty, inside));
                vec![Node::line(format!("if ({test}) {}({name}[{index}], {value});", self.atomic()))]
            }
            2 | 3 => vec![self.tile_store(inside)],
            _ => [vec![self.tile_store(inside)], self.statements(inside)].concat(),
        };
        let read = Node::line(format!("h = h * 31u + uint({name}[{}]);", self.subscript(scope, len)));
        Node::block("", vec![Node::around("barrier();", body, "barrier();"), read])
    }
}
