//! Fields of 8 and 16 bits in records of odd sizes, such as blocks of quantised weights.
//!
//! `in_blocks` is a view of the input. In `blocks`, a few invocations share each record, and own their parts of it.

use super::Kernel;
use super::control::Scope;
use crate::generator::tree::Node;

impl Kernel {
    pub(super) fn declare_fields(&mut self) {
        let (head, field, len) = (self.pick(&[1, 2, 2, 2]), self.pick(&[1, 1, 2]), self.pick(&[4, 8, 16, 16, 32]));
        let (bytes, sharers) = (head.max(field) + field * len, self.pick(&[1, 2, 4, 4, 8, 16, 32]).min(len));
        let sign = self.pick(&["u", ""]);
        let (id, all) = (self.pick(&["BY_GROUP", "BY_ROW"]), self.all_invocations());
        let (owner, shift) = (self.permutation(id, all), self.pick(&["0u", "p[0]", "p[1]", "-p[1]"]));
        let part = self.pick(&["(OWNER % SHARERS * (LEN / SHARERS) + (k))", "(OWNER % SHARERS + (k) * SHARERS)"]);
        self.declarations.extend([
            format!("#define Head uint{}_t\n#define Field {sign}int{}_t", 8 * head, 8 * field),
            format!("#define LEN {len}u\n#define BLOCK_BYTES {bytes}ul\n#define SHARERS {sharers}u"),
            format!("#define OWNER {owner}\n#define OWN blocks[OWNER / SHARERS + {shift}]\n#define PART(k) {part}"),
            "struct Block { Head head; Field fields[LEN]; };".into(),
        ]);
        self.view(0, "Block", "in_blocks");
        self.declarations.push("struct Scaled { float16_t scale; Field fields[LEN]; };".into());
        self.view(0, "Scaled", "in_scaled");
        let whole = all.div_ceil(sharers) * bytes;
        let total = match self.random.u8(..10) {
            0 => self.random.u32(1..4),
            1..5 => whole - self.random.u32(1..bytes),
            _ => whole,
        };
        self.buffer(&format!("u64 random*{} u8 random*{}", total / 8, total % 8), "Block", "blocks");
    }

    pub(super) fn read_fields(&mut self, scope: Scope) -> Node {
        let (base, by) = (self.near_landmark(self.input_bytes, "BLOCK_BYTES"), self.pick(&[1, 2, 4, 4, 8, 16, 32]));
        let (id, stride) =
            (if self.chance(60) { self.id().into() } else { self.pattern(scope) }, self.pick(&[1, 2, 4]));
        let (block, field) = match self.random.u8(..5) {
            0 => (self.pattern(scope), self.pattern(scope)),
            1 => (format!("{id} / LEN"), format!("{id} % LEN")),
            _ => (format!("{id} / {by}u"), format!("{id} % {by}u * {stride}u")),
        };
        let (count, step) = (self.random.u32(1..5), self.pick(&[1, 1, 1, 2, 8]));
        let fields =
            (0..count).map(|k| format!("fields[at + {}u]", k * step)).chain(self.chance(60).then(|| "head".into()));
        let reads = fields.map(|field| Node::line(format!("h = h * 31u + uint(in_blocks[block].{field});")));
        let scale = self.chance(30).then(|| Node::line("h = h * 31u + bits_of(float(in_scaled[block].scale));"));
        Node::around(format!("{{ uint block = {base} + {block}, at = {field};"), reads.chain(scale).collect(), "}")
    }

    pub(super) fn store_fields(&mut self, _: Scope) -> Node {
        let (operator, first) = (self.pick(&["=", "=", "+="]), self.pick(&[0, 0, 0, 1]));
        let store =
            |k| format!("if ({k}u < LEN / SHARERS) OWN.fields[PART({k}u)] {operator} Field(h + LI * 7u + {k}u);");
        let mut stores = Vec::from_iter((first..first + self.pick(&[1, 2, 3, 4, 8])).map(store));
        stores.extend(self.chance(50).then(|| format!("if (OWNER % SHARERS == 0u) OWN.head {operator} Head(h - LI);")));
        stores.extend(self.chance(30).then(|| "h = h * 31u + uint(OWN.fields[PART(0u)]);".into()));
        Node::block("", stores.into_iter().map(Node::line).collect())
    }
}
