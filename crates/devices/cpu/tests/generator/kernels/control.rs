//! The masks and loops around statements.

use super::Kernel;
use crate::generator::tree::Node;

const DEEPEST: u32 = 2;

pub type Statement = fn(&mut Kernel, Scope) -> Node;

#[derive(Clone, Copy)]
pub struct Scope {
    /// The whole workgroup is here, or none of it.
    pub together: bool,
    /// How many loop counters there are: `i0`, `i1`...
    pub loops: u32,
    /// Whether the variables `patterns::CARRIED` exist.
    pub has_carried: bool,
    pub depth: u32,
}

impl Scope {
    pub const WHOLE_WORKGROUP: Self = Self { together: true, loops: 0, has_carried: false, depth: 0 };
}

impl Kernel {
    /// `count` statements of these kinds, none of which runs more than 16 times.
    pub(super) fn statements(&mut self, kinds: &[Statement], mut count: u32, scope: Scope) -> Vec<Node> {
        let mut nodes = Vec::new();
        while count > 0 {
            let nests = scope.depth < DEEPEST && self.chance(40);
            let taken = if nests { self.random.u32(1..=count.min(3)) } else { 1 };
            nodes.push(if nests { self.construct(kinds, taken, scope) } else { self.pick(kinds)(self, scope) });
            count -= taken;
        }
        nodes
    }

    fn construct(&mut self, kinds: &[Statement], count: u32, scope: Scope) -> Node {
        let (i, step) = (format!("i{}", scope.loops), self.pick(&[1, 1, 2, 4, 32]));
        let (head, is_loop, is_uniform) = match self.random.u8(..8) {
            0..3 => (format!("if ({})", self.condition(scope)), false, false),
            3 => (format!("if ({} < p[4])", self.uniform(scope)), false, true),
            4 => (format!("for (uint {i} = {} & 3u; {i} < 4u; {i}++)", self.pattern(scope)), true, false),
            5 => (format!("for (uint {i} = LI; {i} < p[2] * S.x; {i} += S.x)"), true, false),
            _ => (format!("for (uint {i} = 0u; {i} < p[2] * {step}u; {i} += {step}u)"), true, true),
        };
        let (together, loops) = (scope.together && is_uniform, scope.loops + u32::from(is_loop));
        let mut body = self.statements(kinds, count, Scope { together, loops, depth: scope.depth + 1, ..scope });
        if is_loop && !together && self.chance(30) {
            let jump = format!("if ({}) {};", self.condition(scope), self.pick(&["break", "continue"]));
            body.insert(self.random.usize(..=body.len()), Node::line(jump));
        }
        Node::block(head, body)
    }

    pub(super) fn condition(&mut self, scope: Scope) -> String {
        let (order, limit) = (self.pick(&["<", "<", "<=", ">", ">="]), self.pick(&[1, 2, 3, 4, 8, 15, 16, 17, 32]));
        match self.random.u8(..8) {
            0 => "BY_ROW < p[7]".into(),
            1 => format!("(h + LI) % {}u != 0u", limit + 1),
            2 => format!("{} {} {}u", self.pattern(scope), self.pick(&["==", "!="]), limit - 1),
            3 => format!("int({}) {order} int({})", self.pattern(scope), self.uniform(scope)),
            4 => format!("{} {order} {}", self.pattern(scope), self.uniform(scope)),
            5 => format!("{} {order} {limit}u", self.id()),
            _ => format!("{} {order} {limit}u", self.pattern(scope)),
        }
    }
}
