//! The buffers, from one byte to over 4 GiB, and plain accesses near their ends.
//!
//! `in_*` are never written. `marks` is never read, and whoever writes an element writes the same function of its index.

use std::ops::Range;

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Small,
    Huge,
}

/// A huge buffer is filled, and compared, only so many bytes to each side of a landmark.
const REACH: u64 = 1024;

/// The offsets in a buffer at which checks and offsets tend to go wrong.
fn landmarks(bytes: u64) -> Vec<u64> {
    [0, 1 << 31, 1 << 32].into_iter().filter(|&offset| offset < bytes).chain([bytes]).collect()
}

/// A header's list of `item`s around each landmark.
fn around_landmarks(bytes: u64, item: &str) -> String {
    let mut stretches: Vec<Range<u64>> = Vec::new();
    for offset in landmarks(bytes) {
        let start = offset.saturating_sub(REACH).max(stretches.last().map_or(0, |last| last.end));
        stretches.push(start..bytes.min(offset + REACH));
    }
    let list =
        |Range { start, end }| format!("@{start} u64 {item}*{} u8 {item}*{}", (end - start) / 8, (end - start) % 8);
    stretches.into_iter().map(list).collect::<Vec<_>>().join(" ")
}

impl Kernel {
    /// Returns the binding.
    pub(super) fn buffer(&mut self, contents: &str, ty: &str, name: &str) -> u32 {
        let binding = self.bindings;
        self.bindings += 1;
        self.header.push(format!("buffer {binding}: {contents}"));
        self.view(binding, ty, name);
        binding
    }

    pub(super) fn view(&mut self, binding: u32, ty: &str, name: &str) {
        self.declarations.push(format!("layout(binding = {binding}) buffer Of_{name} {{ {ty} {name}[]; }};"));
    }

    fn length(&mut self, length: Length) -> u64 {
        match (length, self.random.u8(..10)) {
            (Length::Huge, _) => {
                let past = self.pick(&[-300, -32, -4, -3, -1, 0, 0, 1, 3, 4, 32, 300, 5000, 5000, 5000]);
                self.pick(&[1u64 << 31, 1 << 32, 1 << 32]).wrapping_add_signed(past)
            }
            (_, 0) => self.random.u64(1..4),
            (_, 1) => self.random.u64(4..70),
            (_, 2..5) => self.pick(&[18, 34, 64]) * self.random.u64(1..40),
            _ => self.random.u64(70..3000),
        }
    }

    /// Also declares `results`, a word for each invocation.
    pub(super) fn declare_input(&mut self, length: Length) {
        self.input_bytes = self.length(length);
        let contents = match length {
            Length::Small => format!("u8 random*{}", self.input_bytes),
            Length::Huge => around_landmarks(self.input_bytes, "random"),
        };
        let binding = self.buffer(&contents, "uint8_t", "in_1");
        for (ty, name) in [("uint16_t", "in_2"), ("uint", "in_4"), ("uint64_t", "in_8"), ("uvec4", "in_16")] {
            self.view(binding, ty, name);
        }
        self.view(binding, "float16_t", "in_halves");
        self.buffer(&format!("random*{}", self.all_invocations()), "uint", "results");
    }

    pub(super) fn declare_marks(&mut self, length: Length) {
        self.marked_bytes = self.length(length);
        let bits = self.pick(&[8, 8, 16, 16, 32, 32, 64]);
        self.declarations.push(format!("#define Mark uint{bits}_t\n#define MARK_BYTES {}ul", bits / 8));
        let binding = self.buffer(&format!("@{}", self.marked_bytes), "Mark", "marks");
        if length == Length::Huge {
            self.header.push(format!("expect {binding}: {}", around_landmarks(self.marked_bytes, "~")));
        }
    }

    /// Multiples of 1/16 below 8, so that a sum of a thousand products is exact.
    pub(super) fn declare_floats(&mut self, len: u32) {
        let binding = self.buffer(&format!("f32 random*{len}"), "float", "floats");
        self.view(binding, "vec4", "quads");
    }

    /// The uniform index of an element of `size` bytes, at a landmark or a little before it.
    pub(super) fn near_landmark(&mut self, bytes: u64, size: &str) -> String {
        let (offset, back) = (self.pick(&landmarks(bytes)), self.pick(&[0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 64]));
        let back = if offset == 0 && self.chance(80) { 0 } else { back };
        let index = format!("(uint({offset}ul / {size}) - {back}u)");
        match self.random.u8(..4) {
            0 => index,
            1 => format!("({index} / 8u * p[1] * 8u)"),
            _ => format!("({index} + p[0])"),
        }
    }

    /// Reads at a pattern, and at constant distances from it.
    pub(super) fn read(&mut self, scope: Scope) -> Node {
        let size = self.pick(&[1, 1, 1, 1, 2, 2, 2, 2, 4, 4, 4, 8, 16]);
        let base = self.near_landmark(self.input_bytes, &format!("{size}ul"));
        let (head, ty) =
            (format!("{{ uint at = {base} + {};", self.pattern(scope)), self.pick(&["uint", "uint", "int"]));
        let part = if size == 16 { self.pick(&[".x", ".y", ".w"]) } else { "" };
        let widens = size == 2 && self.chance(60);
        let read = |distance| {
            let at = format!("{ty}(at + {distance}u)");
            let value = if widens {
                format!("bits_of(float(in_halves[{at}]))")
            } else {
                format!("uint(in_{size}[{at}]{part})")
            };
            Node::line(format!("h = h * 31u + {value};"))
        };
        Node::around(head, self.distances().map(read).collect(), "}")
    }

    pub(super) fn mark(&mut self, scope: Scope) -> Node {
        let base = self.near_landmark(self.marked_bytes, "MARK_BYTES");
        let head = format!("{{ uint at = {base} + {};", self.pattern(scope));
        let mark = |distance| Node::line(format!("marks[at + {distance}u] = Mark((at + {distance}u) * 40503u + 1u);"));
        Node::around(head, self.distances().map(mark).collect(), "}")
    }

    fn distances(&mut self) -> impl Iterator<Item = u32> + use<> {
        let (count, step) = (self.pick(&[1, 1, 2, 3, 4]), self.pick(&[1, 1, 1, 2, 4, 16, u32::MAX]));
        (0..count).map(move |k: u32| k.wrapping_mul(step))
    }

    pub(super) fn declare_tile(&mut self) {
        let (ty, len) = (self.pick(&["uint8_t", "uint16_t", "uint", "uint"]), 2 * self.invocations());
        self.declarations.push(format!("#define Tile {ty}\nshared Tile tile[{len}];"));
    }

    /// Fills workgroup memory, each invocation two elements of its own, and reads it at a pattern.
    pub(super) fn exchange(&mut self, scope: Scope) -> Node {
        if !scope.together {
            return self.read(scope);
        }
        let (own, count) = (self.permutation("LI", self.invocations()), self.invocations());
        let [first, second] = match self.random.bool() {
            true => [format!("2u * {own}"), format!("2u * {own} + 1u")],
            false => [own.clone(), format!("{own} + {count}u")],
        };
        let fill = format!("barrier(); tile[{first}] = Tile(h + LI); tile[{second}] = Tile(h - 3u * LI); barrier();");
        let head = format!("{{ {fill} uint at = {};", self.pattern(scope));
        let read = |distance| Node::line(format!("h = h * 31u + uint(tile[at + {distance}u]);"));
        Node::around(head, self.distances().map(read).collect(), "}")
    }
}
