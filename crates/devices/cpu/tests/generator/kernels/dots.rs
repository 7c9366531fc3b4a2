//! Dot products of four packed bytes, of every signedness, with the bytes and sums at which instructions saturate.

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

/// With the opcode of each. That of its saturating form is three more.
const DOTS: [(&str, u32); 3] = [("sdot", 4450), ("udot", 4451), ("sudot", 4452)];
const NEEDS: &str = r#"extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019]"#;
const EXTREMES: [u32; 8] =
    [0x8080_8080, 0xffff_ffff, 0x7f7f_7f7f, 0x80ff_7f80, 0x7f80_ff00, 0x8080_7f7f, 0x0101_0101, 0x8181_8181];
const EXTREMES_LEN: u32 = 64;

impl Kernel {
    pub(super) fn declare_dots(&mut self) {
        for (name, id) in DOTS {
            let head = |id| format!("spirv_instruction({NEEDS}, id = {id}) uint {name}");
            self.declarations.push(format!("{}(uint a, uint b, spirv_literal int format);", head(id)));
            self.declarations.push(format!("{}_sat(uint a, uint b, uint c, spirv_literal int format);", head(id + 3)));
        }
        let words = Vec::from_iter((0..EXTREMES_LEN).map(|_| format!("{:#x}", self.pick(&EXTREMES))));
        self.buffer(&words.join(" "), "uint", "extremes");
    }

    /// The compiler picks instructions by which top bits it knows to be clear.
    fn bytes(&mut self, scope: Scope, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return match self.random.u8(..8) {
                0 => format!("{}u", self.pick(&EXTREMES)),
                1 => format!("extremes[{} % {EXTREMES_LEN}u]", self.uniform(scope)),
                2 => format!("in_4[{}]", self.pattern(scope)),
                3 => "((h + LI) * 0x9e3779b9u)".into(),
                _ => format!("extremes[({} + {}u) % {EXTREMES_LEN}u]", self.id(), self.random.u8(..)),
            };
        };
        let (a, b) = (self.bytes(scope, depth), self.bytes(scope, depth));
        let mask = self.pick(&[0x0f0f_0f0fu32, 0x7f7f_7f7f, 0x7f7f_7f7f, 0x0303_0303, 0x7f7f_7fff, 0xff7f_7f7f]);
        match self.random.u8(..6) {
            0 => format!("(({a} & {mask}u) {} ({b} & 0x70707070u))", self.pick(&["|", "^", "+"])),
            1 => format!("(({a} & {mask}u) << {})", self.pick(&[1, 3, 4, 8])),
            2 => format!("mix({a} & {mask}u, {b}, {})", self.condition(scope)),
            3 => format!("({a} >> 4 & {mask}u)"),
            _ => format!("({a} & {mask}u)"),
        }
    }

    pub(super) fn dot_name(&mut self) -> &'static str {
        self.pick(&DOTS).0
    }

    pub(super) fn dot_statement(&mut self, scope: Scope) -> Node {
        let [a, b] = [(); 2].map(|()| self.pick(&[0, 0, 1, 1, 2])).map(|depth| self.bytes(scope, depth));
        let (name, sum) = (self.dot_name(), self.edge().wrapping_add_signed(self.pick(&[0, 0, -70_000, 100, 60_000])));
        Node::line(match self.random.u8(..4) {
            0 => format!("h = h * 31u + {name}_sat({a}, {b}, {sum}u + p[0], 0);"),
            1 => format!("h = {name}_sat({a}, {b}, h, 0);"),
            _ => format!("h = h * 31u + {name}({a}, {b}, 0);"),
        })
    }
}
