//! Kernels of over 2,000 statements, whose accesses outside loops the compiler writes only once, under a mask.

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

const ACCESSES: u32 = 12;
/// After each access. A round is three statements that the compiler cannot join, and quick to compile as scalars.
const ROUNDS: u32 = 58;
/// In `planes`, each invocation owns a word of each plane.
const PLANES: u32 = 4;

impl Kernel {
    pub(super) fn large(&mut self) -> Vec<Node> {
        let all = self.all_invocations();
        let (short, shift) = (self.random.u32(..all.min(20)), self.pick(&["0u", "p[0]", "p[2]", "-p[2]", "-3u"]));
        self.buffer(&format!("random*{}", PLANES * all - short), "uint", "planes");
        let round = "u = (u ^ u >> 7) * 40503u;";
        self.declarations.push(format!("#define STIR {}h += u;", format!("{round} ").repeat(ROUNDS as usize)));
        let mut body = vec![Node::line(format!("uint h = 1u, u = p[4], own = BY_GROUP + {shift};")).needed()];
        for _ in 0..ACCESSES {
            body.extend(self.statements(&[Self::side_by_side], 1, Scope::WHOLE_WORKGROUP));
            body.push(Node::line("STIR"));
        }
        body.push(Node::line("results[BY_ROW] = h;").needed());
        body
    }

    /// One word for each lane.
    fn side_by_side(&mut self, scope: Scope) -> Node {
        let own = format!("planes[own + {}u]", self.random.u32(..PLANES) * self.all_invocations());
        Node::line(match self.random.u8(..6) {
            0 => format!("{own} {} h;", self.pick(&["=", "+="])),
            1 => format!("if ({}) {own} = h;", self.condition(scope)),
            2 => format!("h = h * 31u + {own};"),
            3 => format!("h = h * 31u + in_4[{} + {}];", self.uniform(scope), self.id()),
            _ => format!("h = h * 31u + in_4[{} + {}];", self.near_landmark(self.input_bytes, "4ul"), self.id()),
        })
    }
}
