//! Indices as shaders really build them, pushed towards the ends of memories and of the integers.
//!
//! Many are stray on purpose: what a stray access does is part of what a shader may count on. A portable
//! shader builds the same indices, and guards them where it uses them.

use super::shader::{Generator, Scope, UINT};

impl Generator {
    /// A number near where 32-bit arithmetic, or an index times a stride, wraps around.
    pub fn edge(&mut self) -> u32 {
        let point = self.pick(&[0u32, 0, 0, 1 << 31, 1 << 31, 1 << 30, 1 << 29, 1 << 28, 1 << 16, u32::MAX / 3]);
        point.wrapping_sub(self.random.u32(..40))
    }

    /// Where the invocation is, by some count.
    pub fn position(&mut self) -> String {
        let subgroup = if self.subgroups && !self.portable { "gl_SubgroupInvocationID" } else { "LI" };
        self.pick(&["G.x", "G.x", "G.x", "L.x", "L.x", "LI", "LI", "BY_GROUP", "BY_ROW", "G.y", "L.y", "G.z", subgroup])
            .into()
    }

    /// The same for the whole workgroup, unless it is the counter of a loop that the workgroup is not together in.
    pub fn steady(&mut self, scope: Scope) -> String {
        match self.random.u8(..8) {
            0..3 if scope.loops > 0 => format!("i{}", self.random.u32(..scope.loops)),
            0..5 => format!("p[{}]", self.random.u8(..8)),
            _ => self.pick(&["u0", "u1", "W.x", "W.x", "W.y", "W.z", "N.x"]).into(),
        }
    }

    /// Uniform, but unknown to the compiler. `cpu` defines division by zero, and Vulkan does not.
    pub fn divisor(&mut self, scope: Scope) -> String {
        let steady = self.steady(scope);
        let divisor = if self.chance(30) { format!("({steady} + {})", self.constant(UINT)) } else { steady };
        if self.portable { format!("max({divisor}, 1u)") } else { divisor }
    }

    /// A `uint` that is never a constant, for an array of about `len` elements.
    pub fn index(&mut self, scope: Scope, len: u32) -> String {
        let mut index = match self.random.u8(..10) {
            _ if scope.uniform => self.steady(scope),
            0 => self.steady(scope),
            3 if scope.loops > 0 => format!("i{}", scope.loops - 1),
            1 | 2 => format!("v{}", self.random.u8(..3)),
            _ => self.position(),
        };
        for _ in 0..self.random.u8(..4) {
            index = self.index_step(&index, scope, len.max(1));
        }
        if self.chance(25) { self.confine(&index, len.max(1)) } else { index }
    }

    /// An index of either sign.
    pub fn subscript(&mut self, scope: Scope, len: u32) -> String {
        let index = self.index(scope, len);
        let index = self.guard(index, len);
        if self.chance(25) { format!("int({index})") } else { index }
    }

    /// In a portable shader, brings an index inside its array.
    pub fn guard(&mut self, index: String, len: u32) -> String {
        if !self.portable {
            return index;
        }
        match self.random.u8(..5) {
            0 => format!("({index} % {len}u)"),
            1 => format!("({index} & {}u)", (1 << len.ilog2()) - 1),
            2 => format!("min({index}, {}u)", len - 1),
            3 => format!("({index} % ({len}u * p[1]))"),
            _ => format!("({index} < {len}u ? {index} : 0u)"),
        }
    }

    /// In a portable shader, skips a statement whose index is outside its array.
    pub fn if_inside(&self, index: &str, len: u32, statement: String) -> String {
        if self.portable { format!("if ({index} < {len}u) {statement}") } else { statement }
    }

    /// Vulkan defines `%` only for what is not negative.
    fn signed_remainder(&self, x: &str, by: u32) -> String {
        format!("uint(int({x}{}) % {by})", if self.portable { " & 0x7fffffffu" } else { "" })
    }

    /// An index that range analysis must get exactly right, to know whether it needs a check.
    pub fn borderline(&mut self, scope: Scope, len: u32) -> String {
        let around_the_ends = match self.random.u8(..3) {
            0 => self.index(scope, len),
            1 => format!("({} - 2u)", self.position()),
            _ => format!("({} + {}u)", self.position(), len.saturating_sub(2)),
        };
        self.confine(&around_the_ends, len)
    }

    fn index_step(&mut self, x: &str, scope: Scope, len: u32) -> String {
        let (small, edge, steady) = (self.random.u32(1..20), self.edge(), self.steady(scope));
        let (stride, shift) = (self.pick(&[2, 2, 3, 4, 4, 16, 33, u32::MAX]), self.random.u32(1..6));
        let other = if scope.uniform { self.steady(scope) } else { self.position() };
        let near_end = len.wrapping_sub(self.random.u32(..20));
        match self.random.u8(..32) {
            0 | 1 => format!("({x} + {small}u)"),
            2 | 3 => format!("({x} - {small}u)"),
            4 => format!("({x} + {edge}u)"),
            5 => format!("({x} + {near_end}u)"),
            6 => format!("({near_end}u - {x})"),
            7 | 8 => format!("({x} + {steady})"),
            9 => format!("({x} - {steady})"),
            10 | 11 => format!("({x} * {stride}u)"),
            12 => format!("({x} * {steady} + {other})"),
            13 => format!("({x} + {other} * {stride}u)"),
            14 => format!("({x} << {}u)", self.pick(&[1, 2, 4, 27, 30, 31])),
            15 => format!("({x} >> {shift}u)"),
            16 => format!("({x} / {small}u)"),
            17 => format!("({x} % {}u)", self.pick(&[small, 1 << shift])),
            18 => format!("({x} {} {}u)", self.pick(&["&", "^", "|"]), self.pick(&[1, (1 << shift) - 1, !0 << shift])),
            19 => format!("uint(int({x}) {} {shift})", self.pick(&[">>", "/"])),
            20 => format!("((({x} + {edge}u) {}) - {}u)", self.pick(&[">> 1u", "/ 2u", "% 64u", "* 4u"]), edge / 2),
            21 => format!(
                "uint({}({x} + {}u))",
                self.pick(&["uint8_t", "int8_t", "uint16_t", "int16_t"]),
                self.pick(&[120, 250, edge])
            ),
            22 => format!("uint((uint64_t({x} + {edge}u) + {small}ul) >> {})", self.pick(&[0, 1, 32])),
            23 => format!("uint(abs(int({x}) - {small}))"),
            24 => format!("({x} < {steady} ? {x} : {other})"),
            25 => self.signed_remainder(x, shift),
            26 | 27 => format!("({x} {} {})", self.pick(&["/", "%"]), self.divisor(scope)),
            28 => format!("({x} ^ {steady})"),
            29 => format!("({x} ^ {small}u)"),
            30 => format!("{}({x}, {steady})", self.pick(&["min", "max"])),
            _ => self.confine(x, len),
        }
    }

    /// Keeps an index inside an array, or misses by one.
    fn confine(&mut self, x: &str, len: u32) -> String {
        let last = len - 1 + u32::from(self.chance(40));
        match self.random.u8(..9) {
            0 => format!("({x} % {}u)", last + 1),
            1 => format!("({x} & {}u)", (1 << (last + 1).ilog2()) - 1),
            2 => format!("min({x}, {last}u)"),
            3 => format!("uint(min(int({x}), {last}))"),
            4 => format!("uint(max(int({x}), {}))", self.pick(&[0, 0, -1])),
            5 => format!("uint(clamp(int({x}), 0, int({last}u * p[1])))"),
            6 => format!("({x} & {last}u)"),
            7 => self.signed_remainder(x, last + 1),
            _ => format!("uint(clamp(int({x}), {}, {last}))", self.pick(&[0, 0, -1])),
        }
    }
}
