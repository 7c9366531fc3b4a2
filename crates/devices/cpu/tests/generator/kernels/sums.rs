//! A loop with many accumulators of sums of products, as in a tile of a matrix product. Every sum is exact in any order.

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

const FACTORS: u32 = 6;

impl Kernel {
    pub(super) fn sums_of_products(&mut self) -> Vec<Node> {
        let (len, count) = (self.random.u32(200..900), self.random.u32(8..15));
        self.declare_floats(len);
        let (scope, limit) = (Scope::WHOLE_WORKGROUP, self.pick(&["p[2]", "p[2] * 3u", "LI % 5u"]));
        let mut body = vec![Node::line("uint h = 1u;").needed()];
        body.extend((0..count).map(|index| Node::line(format!("float s{index} = {index}.0;")).needed()));
        let mut turn = Vec::new();
        for index in 0..FACTORS {
            let at = if self.chance(30) { "W.x".into() } else { self.pattern(scope) };
            turn.push(Node::line(format!("float a{index} = floats[{at} + k * 8u + {index}u];")).needed());
        }
        turn.push(Node::line(format!("float common_part = {} + {};", self.product(), self.product())).needed());
        for index in (0..count).chain(0..self.random.u32(..4)) {
            turn.push(Node::line(self.accumulate(&format!("s{index}"))));
        }
        if self.chance(25) {
            let jump = Node::line(format!("if (k > 0u && {}) break;", self.condition(scope)));
            turn.insert(self.pick(&[0, turn.len() - 2, turn.len()]), jump);
        }
        body.push(Node::block(format!("for (uint k = 0u; k < {limit}; k++)"), turn));
        body.extend((0..count).map(|index| Node::line(format!("h = h * 31u + uint(int(s{index} * 256.0));"))));
        body.push(Node::line("results[BY_ROW] = h;").needed());
        body
    }

    fn product(&mut self) -> String {
        format!("a{} * a{}", self.random.u32(..FACTORS), self.random.u32(..FACTORS))
    }

    fn accumulate(&mut self, sum: &str) -> String {
        let [a, b, c, d] = [(); 4].map(|()| self.product());
        match self.random.u8(..10) {
            0 => format!("{sum} = ({a} + {b}) + {sum};"),
            1 => format!("{sum} += ({a} + {b}) + ({c} + {d});"),
            2 => format!("{sum} -= {a} + {b};"),
            3 => format!("{sum} += {a} - {b} + {c};"),
            4 => format!("{sum} += common_part + {a};"),
            5 => format!("{sum} = fma(a0, a1, {sum}) + ({a} + a2);"),
            6 => format!("{sum} += dot(vec4(a0, a1, a2, a3), quads[k + {}u]);", self.random.u8(..9)),
            _ => format!("{sum} += {a} + {b};"),
        }
    }
}
