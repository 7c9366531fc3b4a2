//! Integers that are a uniform base plus a constant pattern across lanes, or that nearly are.

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

/// Variables that take patterns through branches and loops.
pub const CARRIED: [&str; 2] = ["c0", "c1"];

impl Kernel {
    pub(super) fn id(&mut self) -> &'static str {
        self.pick(&["L.x", "L.x", "LI", "LI", "LI", "G.x", "G.x", "L.y", "G.y", "L.z", "BY_GROUP", "BY_ROW"])
    }

    /// Unknown to the compiler. `p` holds 0, 1, a few, a round number, any number, an edge and a negative number.
    pub(super) fn uniform(&mut self, scope: Scope) -> String {
        let value = match self.random.u8(..8) {
            0..3 if scope.loops > 0 => format!("i{}", self.random.u32(..scope.loops)),
            3 => self.pick(&["W.x", "W.y", "N.x"]).into(),
            _ => format!("p[{}]", self.random.u8(..7)),
        };
        if self.chance(30) { format!("({value} * {}u)", self.pick(&[2, 4, 8, 16, 32, 256])) } else { value }
    }

    pub(super) fn pattern(&mut self, scope: Scope) -> String {
        let first = self.bent_id(scope);
        match self.random.u8(..7) {
            3 => self.across_the_wrap(scope),
            0 => format!("({first} * {}u + {})", self.pick(&[2, 4, 8, 9, 16, 17, 32]), self.bent_id(scope)),
            1 => format!("({first} * {} + {})", self.uniform(scope), self.bent_id(scope)),
            2 => {
                let (by, stride) = (self.pick(&[2, 3, 4, 4, 8, 16]), self.pick(&[1, 2, 8, 9, 16, 17, 32]));
                format!("({first} / {by}u * {stride}u + {first} % {by}u * {}u)", self.pick(&[1, 1, 2, 4]))
            }
            _ => first,
        }
    }

    /// Divides lanes that wrap around, or pass 0, and brings the first lane's result back to 0.
    fn across_the_wrap(&mut self, scope: Scope) -> String {
        let (division, id) = (self.divide("DIVIDEND", scope), self.id());
        let base = format!("({}u + p[0])", self.pick(&[0u32, 0, 1 << 31]).wrapping_sub(self.pick(&[2, 4, 4, 8, 16])));
        format!(
            "({} - {})",
            division.replace("DIVIDEND", &format!("({base} + {id})")),
            division.replace("DIVIDEND", &base)
        )
    }

    fn bent_id(&mut self, scope: Scope) -> String {
        let id = if scope.has_carried && self.chance(30) { self.pick(&CARRIED) } else { self.id() }.into();
        (0..self.random.u8(..4)).fold(id, |x: String, _| self.bend(&x, scope))
    }

    fn bend(&mut self, x: &str, scope: Scope) -> String {
        let (small, shift, uniform) = (self.random.u32(1..9), self.random.u32(1..6), self.uniform(scope));
        match self.random.u8(..20) {
            0 => format!("({x} {} {small}u)", self.pick(&["+", "-", "*", "^", "|"])),
            1 | 2 => format!("({x} {} {uniform})", self.pick(&["+", "+", "+", "-", "^", "|", "&"])),
            3 => format!("({} - {x})", self.pick(&[uniform, format!("{}u", (1 << shift) - 1)])),
            4 => format!("({x} << {}u)", self.pick(&[1, 1, 2, 2, 3, 28, 31])),
            5 | 6 => format!("({x} >> {shift}u)"),
            7 => format!("({x} & {}u)", self.pick(&[(1 << shift) - 1, !0 << shift, 1 << shift, 6 << shift])),
            8 => format!(
                "(({}u * {x} + {}) >> 2u)",
                self.pick(&[2, 4, 4, 8]),
                self.pick(&[uniform, format!("{small}u")])
            ),
            9 => format!("uint(int({x} + {uniform}) >> {shift})"),
            10 => format!("{}({x}, {uniform})", self.pick(&["min", "max"])),
            11 => format!("uint({}(int({x}) - {small}, int({uniform})))", self.pick(&["min", "max"])),
            12 => format!("uint({}({x} + {uniform}))", self.pick(&["uint8_t", "int8_t", "uint16_t", "int16_t"])),
            13 => {
                let (ty, by) = (self.pick(&["uint", "int"]), self.pick(&[">> 1", ">> 32", "/ 4l", "/ 3l", "* 2l"]));
                format!("uint((int64_t({ty}({x} + {uniform})) + {small}l) {by})")
            }
            14..17 => self.divide(x, scope),
            _ => self.divide(&format!("({x} + {uniform})"), scope),
        }
    }

    fn divide(&mut self, x: &str, scope: Scope) -> String {
        let constant = self.pick(&[2, 2, 4, 4, 4, 8, 16, 32, 3, 6, 18, 100, -2, -4, -3, i32::MIN]);
        let by = match self.random.u8(..10) {
            0..6 => format!("{}u", constant as u32),
            6 => format!("({} & 7u)", self.uniform(scope)),
            7 => format!("({} / 4u)", self.id()),
            _ => self.uniform(scope),
        };
        let (operator, a, b) = (self.pick(&["/", "%"]), format!("int({x})"), format!("int({by})"));
        match self.random.u8(..10) {
            0 | 1 => format!("uint({a} {operator} {b})"),
            2 => format!("uint(remainder({a}, {b}))"),
            // As compilers of WGSL guard a division.
            3 => format!("({x} {operator} mix({by}, 1u, {by} == 0u))"),
            4 => {
                let is_undefined = format!("{b} == 0 || all(equal(ivec2({a}, {b}), ivec2(0x80000000, -1)))");
                format!("uint({a} {operator} mix({b}, 1, {is_undefined}))")
            }
            _ => format!("({x} {operator} {by})"),
        }
    }

    /// Takes the numbers below `count` to themselves, in another order.
    pub(super) fn permutation(&mut self, id: &str, count: u32) -> String {
        let by = self.pick(&[2, 4, 4, 8, 16]);
        match self.random.u8(..6) {
            0 => format!("({}u - {id})", count - 1),
            1 if count.is_multiple_of(by) => format!("({id} / {by}u + {id} % {by}u * {}u)", count / by),
            2 if count.is_multiple_of(by) => format!("({id} ^ {}u)", self.random.u32(1..by)),
            3 => format!("(({id} + p[{}]) % {count}u)", self.random.u8(..5)),
            _ => id.into(),
        }
    }

    pub(super) fn carry(&mut self, scope: Scope) -> Node {
        let (to, pattern) = (self.pick(&CARRIED), self.pattern(scope));
        Node::line(match self.random.u8(..8) {
            0 | 1 => format!("{to} += {};", self.uniform(scope)),
            2 => format!("{to} += {}u;", self.pick(&[1, 4, 32, self.invocations()])),
            3 => format!("{to} = {};", self.bend(to, scope)),
            4 => format!("{to} = {} ? {pattern} : {to};", self.condition(scope)),
            5 => format!("{to} = uint(in_{}[{pattern}]) & 63u;", self.pick(&[1, 4])),
            _ => format!("{to} {} {pattern};", self.pick(&["=", "+="])),
        })
    }

    /// A subgroup operation also fixes the width of a gang.
    pub(super) fn hash_pattern(&mut self, scope: Scope) -> Node {
        let function = self.pick(&["", "", "", "subgroupAdd", "subgroupBroadcastFirst"]);
        Node::line(format!("h = h * 31u + {function}({});", self.pattern(scope)))
    }
}
