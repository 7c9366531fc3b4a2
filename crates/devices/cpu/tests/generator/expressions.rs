//! Expressions with one right answer: no long shift, and no float that needs rounding.

use super::shader::{Generator, INT, Int, Owned, Scope, TABLE_LEN, UINT};

impl Generator {
    pub fn constant(&mut self, ty: Int) -> String {
        let top = 1u64 << (ty.bits - 1);
        let bits = match self.random.u8(..6) {
            0 => self.random.u64(..),
            1 => top.wrapping_add(self.random.i64(-2..2) as u64),
            2 => self.random.i64(-20..0) as u64,
            3 => 1 << self.random.u32(..ty.bits),
            _ => self.random.u64(..20),
        } & u64::MAX >> (64 - ty.bits);
        match ty {
            UINT => format!("{bits}u"),
            Int { bits: 64, .. } => format!("{ty}({bits}ul)"),
            _ => format!("{ty}({bits}u)"),
        }
    }

    /// Some are uniform where they need not be, so that variables are now uniform and now not.
    pub fn value(&mut self, ty: Int, scope: Scope) -> String {
        let (depth, uniform) = (self.random.u32(..3), scope.uniform || self.chance(15));
        self.int(ty, Scope { uniform, ..scope }, depth)
    }

    /// Never a constant.
    fn int(&mut self, ty: Int, scope: Scope, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return cast(ty, self.leaf(scope)) };
        let (a, top) = (self.int(ty, scope, depth), ty.bits - 1);
        let b = if self.chance(40) { self.constant(ty) } else { self.int(ty, scope, depth) };
        match self.random.u8(..21) {
            0..6 => format!("({a} {} {b})", self.pick(&["+", "+", "-", "*", "&", "|", "^"])),
            6 => format!("({a} {} ({b} & {ty}({top})))", self.pick(&["<<", ">>"])),
            7 => format!("({a} {} {})", self.pick(&["<<", ">>"]), self.random.u32(..=top)),
            8 if ty.signed => format!("({a} / ({b} == {ty}(0) || {b} == {ty}(-1) ? {ty}(-3) : {b}))"),
            8 => format!("({a} {} max({b}, {ty}(1)))", self.pick(&["/", "%"])),
            9 => format!(
                "({a} {} {ty}({}))",
                if ty.signed { "/" } else { self.pick(&["/", "%"]) },
                self.random.u8(1..40)
            ),
            10 => format!("{}({a}, {b})", self.pick(&["min", "max"])),
            11 => format!("({}({a}))", self.pick(if ty.signed { &["~", "-", "abs", "sign"] } else { &["~", "-"] })),
            12 | 13 => format!("({} ? {a} : {b})", self.boolean(scope, depth)),
            14 => format!("{ty}({}(uint({a})))", self.pick(&["bitCount", "findLSB", "findMSB", "bitfieldReverse"])),
            15 => format!("{ty}(int({}))", self.float(scope, 2)),
            18 if !ty.signed => format!("{ty}(uint({a}) {} {})", self.pick(&["/", "%"]), self.divisor(scope)),
            16 | 17 if self.may_use_subgroups(scope) && self.portable => cast(ty, (UINT, self.any_width(scope))),
            16 | 17 if self.may_use_subgroups(scope) => cast(ty, self.subgroup(scope, depth)),
            _ => {
                let from = self.int_type();
                cast(ty, (from, self.int(from, scope, depth + 1)))
            }
        }
    }

    fn leaf(&mut self, scope: Scope) -> (Int, String) {
        match self.random.u8(..12) {
            0 | 1 => (UINT, self.index(scope, 64)),
            2..6 => self.load(scope),
            6 => (UINT, self.steady(scope)),
            _ if scope.uniform => (UINT, self.steady(scope)),
            7 | 8 => {
                let which = self.random.usize(..self.sized.len());
                (self.sized[which], format!("w{which}"))
            }
            _ => (UINT, self.pick(&["v0", "v1", "v2", "h"]).into()),
        }
    }

    pub fn load(&mut self, scope: Scope) -> (Int, String) {
        let (bytes, tile) = (self.input_bytes, self.random.usize(..2));
        match self.random.u8(..14) {
            0 => (UINT, format!("table[{}]", self.subscript(scope, TABLE_LEN))),
            // Vulkan wants one index into push constants for the whole workgroup.
            1 if self.portable => (UINT, format!("p[(W.x + {}u) % 8u]", self.random.u8(..8))),
            1 => (UINT, format!("p[{}]", self.subscript(scope, 8))),
            2 => (UINT, format!("in_vectors[{}].{}", self.subscript(scope, bytes / 16), self.pick(&["x", "y", "w"]))),
            3 => (UINT, format!("in_records[{}][{}]", self.subscript(scope, (bytes - 20) / 12), self.random.u8(..3))),
            4 => (UINT, format!("in_head[{}]", self.subscript(scope, 5))),
            5 if !scope.uniform => (UINT, format!("mine[{}]", self.subscript(scope, self.private_len))),
            6 if !scope.uniform => {
                let owned = self.pick(&self.owned.clone());
                (owned.ty, self.own_element(&owned, scope))
            }
            7..11 if tile < self.tiles.len() && !scope.no_tiles && scope.open_tile != Some(tile) => {
                let Owned { name, ty, len, .. } = self.tiles[tile].clone();
                (ty, format!("{name}[{}]", self.subscript(scope, len)))
            }
            _ => {
                let bits = self.pick(&[8, 16, 32, 32, 32, 64]);
                (Int { signed: false, bits }, format!("in_{bits}[{}]", self.subscript(scope, bytes * 8 / bits)))
            }
        }
    }

    pub fn own_element(&mut self, Owned { name, base, run, .. }: &Owned, scope: Scope) -> String {
        match self.chance(25) {
            true => format!("{name}[{base} + {} % {run}u]", self.index(scope, *run)),
            false => format!("{name}[{base} + {}u]", self.random.u32(..*run)),
        }
    }

    pub fn condition(&mut self, scope: Scope) -> String {
        let depth = self.random.u32(..2);
        self.boolean(scope, depth)
    }

    fn boolean(&mut self, scope: Scope, depth: u32) -> String {
        let (order, inner) = (self.pick(&["<", "<", "<=", ">", ">="]), depth.saturating_sub(1));
        match self.random.u8(..16) {
            0 | 1 => format!("({} {order} {}u)", self.index(scope, 64), self.random.u32(..=self.invocations())),
            2 | 3 => format!("({} {order} {})", self.index(scope, 64), self.steady(scope)),
            4 => format!("(int({}) {order} {})", self.index(scope, 64), self.random.i32(-4..20)),
            5 => format!("({} + {}u {order} {}u)", self.index(scope, 64), self.edge(), self.edge()),
            6 => format!("({} {} {}u)", self.index(scope, 4), self.pick(&["==", "!="]), self.random.u8(..4)),
            7 if !scope.uniform => self.pick(&["b", "!b"]).into(),
            8 | 9 if depth > 0 => {
                format!(
                    "({} {} {})",
                    self.boolean(scope, inner),
                    self.pick(&["&&", "||", "^^"]),
                    self.boolean(scope, inner)
                )
            }
            10 if depth > 0 => format!("({} {order} {})", self.float(scope, 1), self.float(scope, 0)),
            11 if depth > 0 && self.may_use_subgroups(scope) && self.portable => {
                let (x, form) = (self.boolean(scope, inner), self.pick(&["&& subgroupAny", "|| subgroupAll"]));
                format!("({x} {form}({x}))")
            }
            11 if depth > 0 && self.may_use_subgroups(scope) => {
                let vote = self.pick(&["subgroupAny", "subgroupAll", "subgroupAllEqual", "subgroupElect() != "]);
                format!("({vote}({}))", self.boolean(scope, inner))
            }
            12 | 13 => {
                let ty = self.int_type();
                format!("({} {order} {})", self.int(ty, scope, depth), self.int(ty, scope, 0))
            }
            _ => format!("({} % {}u != 0u)", self.int(UINT, scope, depth), self.random.u8(2..5)),
        }
    }

    /// A whole number, at most 32 in size at depth 0, so that nothing is rounded up to depth 2.
    pub fn float(&mut self, scope: Scope, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            let variable = !scope.uniform && self.chance(40);
            return if variable { "f".into() } else { format!("float(({} & 63) - 32)", self.int(INT, scope, 0)) };
        };
        let (a, b) = (self.float(scope, depth), self.float(scope, depth));
        match self.random.u8(..8) {
            0..3 => format!("({a} {} {b})", self.pick(&["+", "-", "*"])),
            3 => format!("fma({a}, {b}, 3.0)"),
            4 => format!("{}({a}, {b})", self.pick(&["min", "max"])),
            5 => format!("{}({a} * 0.25)", self.pick(&["floor", "ceil", "trunc", "roundEven"])),
            6 if depth == 0 => format!("float(float16_t({a}) * float16_t({b}))"),
            _ => format!("float(abs(double({a})) - double({b}))"),
        }
    }

    fn may_use_subgroups(&self, scope: Scope) -> bool {
        self.subgroups && !scope.uniform && !scope.in_switch
    }

    /// Subgroup operations whose result does not depend on who else is in the subgroup.
    fn any_width(&mut self, scope: Scope) -> String {
        let (x, same) = (self.index(scope, 64), self.pick(&["W.x", "p[7]", "(W.y - p[2])"]));
        match self.random.u8(..6) {
            0 => format!("(subgroupInclusiveAdd({x}) - subgroupExclusiveAdd({x}))"),
            1 => format!("(subgroupInclusiveXor({x}) ^ subgroupExclusiveXor({x}))"),
            2 => format!("min({x}, subgroupMax({x}))"),
            3 => format!("({x} | subgroupAnd({x}))"),
            4 => format!("subgroupShuffle({x}, gl_SubgroupInvocationID)"),
            _ => format!("subgroup{}({same})", self.pick(&["BroadcastFirst", "Min", "Or"])),
        }
    }

    fn subgroup(&mut self, scope: Scope, depth: u32) -> (Int, String) {
        let ty = self.pick(&[UINT, INT]);
        let uniform = self.chance(15);
        let (x, op) = (
            self.int(ty, Scope { uniform, ..scope }, depth),
            self.pick(&["Add", "Mul", "Min", "Max", "And", "Or", "Xor"]),
        );
        let text = match self.random.u8(..8) {
            0..3 => format!("subgroup{}{op}({x})", self.pick(&["", "Inclusive", "Exclusive"])),
            3 => format!("subgroupClustered{op}({x}, {}u)", 1 << self.random.u8(..6)),
            4 => format!("subgroupBroadcastFirst({x})"),
            5 => format!("subgroupShuffle({x}, {} & 31u)", self.index(scope, 32)),
            6 => format!("subgroupShuffleXor({x}, {}u)", self.random.u8(..32)),
            _ => format!("{ty}(subgroupBallot({}).x)", self.boolean(scope, depth)),
        };
        (ty, text)
    }
}

pub fn cast(to: Int, (from, text): (Int, String)) -> String {
    if from == to { text } else { format!("{to}({text})") }
}
