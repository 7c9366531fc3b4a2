//! Arithmetic on halves, carried through selects, branches and loops.
//!
//! Every value is a whole number, and no statement raises the greatest by more than 6. So all stay below 1,024.

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

pub const VARIABLES: &str = "f16vec4 x = f16vec4(0, 1, int(LI % 5u), int(p[2]));";
pub const HASH: &str = "for (int k = 0; k < 4; k++) h = h * 31u + uint(int(x[k]));";

impl Kernel {
    fn variable(&mut self) -> &'static str {
        self.pick(&["x.x", "x.y", "x.z", "x.w"])
    }

    /// From -2 to 2.
    fn factor(&mut self, scope: Scope) -> String {
        match self.random.u8(..5) {
            0 => format!("float16_t({})", self.random.i32(-2..3)),
            1 => format!("float16_t(int({} & 3u) - 2)", self.uniform(scope)),
            2 => format!("clamp({}, -2.0hf, 2.0hf)", self.variable()),
            3 => format!("float16_t(int(in_1[{}]) % 5 - 2)", self.pattern(scope)),
            _ => format!("float16_t(int({} % 5u) - 2)", self.pattern(scope)),
        }
    }

    pub(super) fn half_arithmetic(&mut self, scope: Scope) -> Node {
        let ([to, x, y], [a, b]) = ([(); 3].map(|()| self.variable()), [(); 2].map(|()| self.factor(scope)));
        Node::line(match self.random.u8(..9) {
            0 | 1 => format!("{to} {} {a} * {b};", self.pick(&["+=", "-="])),
            2 => format!("{to} = fma({a}, {b}, {x});"),
            3 => format!("{to} = mix({x} + {a}, {}, {});", self.pick(&[y, &b]), self.condition(scope)),
            4 => format!("{to} = {}({x} - {a});", self.pick(&["-", "abs", "floor"])),
            5 => format!("{to} = {}({x} + {a}, {y});", self.pick(&["min", "max"])),
            6 => format!("{to} += dot(f16vec2({a}, {b}), f16vec2({b}, 1));"),
            7 => format!("x = x.yzwx + f16vec4({a}, {b}, 1, 0) * {b};"),
            _ => format!("{to} = {a};"),
        })
    }

    /// Needs the half itself. One that is only moved keeps its bits, even those of a signalling NaN.
    pub(super) fn half_use(&mut self, scope: Scope) -> Node {
        let [x, y] = [(); 2].map(|()| self.variable());
        Node::line(match self.random.u8(..4) {
            0 => format!("if ({x} < {y} + 1.0hf) h += 77u;"),
            1 => format!("h = h * 31u + packFloat2x16(f16vec2({x}, {y}) + 0.5hf);"),
            2 => format!("h = h * 31u + uint(int(float({x}) * float({y})));"),
            _ => {
                let [a, b] = [(); 2].map(|()| format!("uint16BitsToFloat16(in_2[{}])", self.pattern(scope)));
                format!("h = h * 31u + uint(float16BitsToUint16({} ? {a} : {b}));", self.condition(scope))
            }
        })
    }
}
