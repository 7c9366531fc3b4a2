//! Kernels that are one loop, in which each invocation adds up a row of its own. Every sum is exact in any order.

use super::Kernel;
use crate::generator::tree::Node;

const LONGEST: u32 = 140;

impl Kernel {
    pub(super) fn row_sum(&mut self) -> Vec<Node> {
        let (ty, id) = (self.pick(&["uint", "uint", "int"]), self.pick(&["BY_ROW", "BY_ROW", "BY_GROUP"]));
        // The counter is `origin` ahead of the place in the row.
        let origin = if self.chance(60) { 0 } else { self.edge().wrapping_sub(self.pick(&[0, 1, 33, 70, LONGEST])) };
        let (from, to, at, len) = if self.chance(50) { self.even_rows() } else { self.ragged_rows() };
        let len = (len.saturating_sub(self.pick(&[0, 0, 0, 1, 5, 40]))).max(1);
        self.declare_floats(len);
        self.buffer(&format!("random*{len}"), "uint", "words");
        self.declare_dots();

        let mut body = vec![Node::line(format!("uint row = {id}, h = 1u;")).needed()];
        body.extend(self.chance(40).then(|| Node::line("if (row >= p[7]) return;")));
        let (mut turn, mut hashes) =
            (vec![Node::line(format!("uint at = {at} + uint(k) - {origin}u;")).needed()], vec![]);
        for index in 0..self.random.u8(1..4) {
            let (sum_ty, term, scale) = self.row_term(&format!("(uint(k) - {origin}u)"));
            let (first, operator) = (self.pick(&["0", "0", "3", "row", "p[2]"]), self.pick(&["+=", "+=", "+=", "-="]));
            body.push(Node::line(format!("{sum_ty} s{index} = {sum_ty}({first});")).needed());
            turn.push(Node::line(format!("s{index} {operator} {term};")));
            hashes.push(Node::line(format!("h = h * 31u + uint(int(s{index} {scale}));")));
        }
        body.push(Node::line(format!("{ty} k = {ty}({from} + {origin}u), end = {ty}({to} + {origin}u);")).needed());
        let repeat = Node::block("for (; k < end; k++)", turn);
        body.push(if self.chance(20) { Node::block("if (row % 3u != 1u)", vec![repeat]) } else { repeat });
        body.extend(hashes);
        body.extend(self.chance(30).then(|| Node::line("h = h * 31u + uint(k);")));
        body.push(Node::line(format!("results[row] {} h;", self.pick(&["=", "=", "+="]))).needed());
        body
    }

    /// Where the counter starts and ends, what makes it an index, and how many elements the rows take.
    fn even_rows(&mut self) -> (String, String, String, u32) {
        let width = self.pick(&[0, 1, 7, 31, 32, 33, 64, 65, 128, LONGEST]);
        let width_text =
            if width >= 128 && self.chance(50) { format!("{width}u") } else { format!("({width}u + p[0])") };
        let from = self.pick(&["0u", "0u", "0u", "1u", "p[2]", "row % 4u"]);
        (from.into(), width_text.clone(), format!("row * {width_text}"), width * self.all_invocations())
    }

    /// As `even_rows`. Some rows are empty, and some end before they start.
    fn ragged_rows(&mut self) -> (String, String, String, u32) {
        let mut starts = vec![0u32];
        for row in 0..self.all_invocations() as usize {
            starts.push(starts[row].saturating_add_signed(self.pick(&[0, 0, 1, 3, 4, 8, 15, 16, 17, 40, -2])));
        }
        self.buffer(&Vec::from_iter(starts.iter().map(u32::to_string)).join(" "), "uint", "starts");
        let len = starts.into_iter().max().unwrap_or(0);
        match self.chance(70) {
            true => ("starts[row]".into(), "starts[row + 1u]".into(), "0u".into(), len),
            false => ("0u".into(), "min(starts[row + 1u] - starts[row], 50u)".into(), "starts[row]".into(), len),
        }
    }

    /// A sum's type, its term, and what brings all its bits into an integer.
    fn row_term(&mut self, column: &str) -> (&'static str, String, &'static str) {
        match self.random.u8(..11) {
            0 => ("uint", "words[at]".into(), ""),
            1 => ("uint", format!("words[at] * {column}"), ""),
            2 => ("uint", format!("uint(in_{}[at])", self.pick(&[1, 2])), ""),
            3 => ("uint", format!("{}(words[at], extremes[{column}], 0)", self.dot_name()), ""),
            4 => ("uint64_t", "uint64_t(words[at]) * 77ul".into(), ">> 8"),
            5 => ("float", "floats[at]".into(), "* 256.0"),
            6 => ("float", "floats[at] * floats[words[at] & 63u]".into(), "* 256.0"),
            7 => ("float", format!("dot(quads[at], quads[{column}])"), "* 256.0"),
            8 => ("double", "double(max(floats[at], 0.0))".into(), "* 256.0"),
            _ => ("float", format!("floats[at] * floats[{column}]"), "* 256.0"),
        }
    }
}
