//! Structs and vectors that each invocation fetches or stores by an index of its own.

use super::shader::{Generator, Int, Scope};
use super::tree::Node;

/// A prime above any count of invocations, so that multiplying by it shuffles them.
const SHUFFLER: u32 = 7919;

/// The type `Record`, whose fields all have one type.
pub struct Record {
    field: Int,
    fields: u32,
    is_vector: bool,
}

impl Record {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let field = Int { signed: random.bool(), bits: [8, 16, 32, 32, 32, 64][random.usize(..6)] };
        let is_vector = random.bool();
        // The input is never shorter than 40 bytes.
        let most = if is_vector || field.bits == 64 { 4 } else { 9 };
        Self { field, fields: random.u32(2..=most), is_vector }
    }

    fn size(&self) -> u32 {
        self.field.bits / 8 * if self.is_vector { self.fields.next_power_of_two() } else { self.fields }
    }

    fn declaration(&self) -> String {
        let Self { field, fields, .. } = self;
        if self.is_vector {
            return format!("#define Record {}{}vec{fields}", if field.signed { "i" } else { "u" }, field.bits);
        }
        format!("struct Record {{ {field} {}; }};", self.names().join(", "))
    }

    fn names(&self) -> &'static [&'static str] {
        &["x", "y", "z", "w", "a", "b", "c", "d", "e"][..self.fields as usize]
    }
}

impl Generator {
    pub fn declare_records(&mut self) {
        self.declarations.push(self.record.declaration());
        self.declarations.push("layout(binding = 0) readonly buffer InStructs { Record in_structs[]; };".into());
        let (all, shift) = (self.all_invocations(), self.random.u8(..));
        let short = if self.portable || self.chance(50) { 0 } else { self.random.u32(..all.min(9)) };
        self.array("spread", "Record", self.record.size(), all - short);
        let modulus = if self.chance(50) { "p[4]".into() } else { format!("{all}u") };
        self.declarations.push(format!("#define SPOT ((BY_ROW * {SHUFFLER}u + {shift}u) % {modulus})"));
    }

    pub fn fetch_record(&mut self, scope: Scope) -> Node {
        let len = self.input_bytes / self.record.size();
        let source = match self.chance(25) {
            true => "spread[SPOT]".into(),
            false => format!("in_structs[{}]", self.subscript(scope, len)),
        };
        let (head, from) =
            if self.chance(60) { (format!("{{ Record r = {source};"), "r") } else { ("{".into(), &*source) };
        let used = self.record.names().iter().filter(|_| self.chance(80));
        Node::around(head, used.map(|name| Node::line(format!("h = h * 31u + uint({from}.{name});"))).collect(), "}")
    }

    pub fn store_record(&mut self, scope: Scope) -> Node {
        let (ty, names) = (self.record.field, self.record.names());
        let head = format!("{{ {ty} first = {};", self.value(ty, scope));
        let values = (0..names.len()).map(|k| format!("first + {ty}({k})"));
        let stores = match self.random.u8(..4) {
            0 => vec![format!("spread[SPOT] = Record({});", values.collect::<Vec<_>>().join(", "))],
            1 => {
                let index = self.subscript(scope, self.input_bytes / self.record.size());
                vec![format!("spread[SPOT] = in_structs[{index}];")]
            }
            _ => {
                let (operator, some) = (self.pick(&["=", "=", "+="]), names.iter().zip(values));
                let some = some.filter(|_| self.chance(85));
                some.map(|(name, value)| format!("spread[SPOT].{name} {operator} {value};")).collect()
            }
        };
        Node::around(head, stores.into_iter().map(Node::line).collect(), "}")
    }
}
