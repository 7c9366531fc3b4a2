//! A generated shader's shape, memories and functions.
//!
//! Each memory has a rule that keeps races out of it:
//!
//! | memory | rule |
//! |---|---|
//! | `in_*`, `table` | never written |
//! | `own*`, `spread` | an invocation touches only its own run of elements |
//! | `marks*` | never read, and whoever writes an element writes the same function of its index |
//! | `totals*` | one commutative atomic each, whose result is not used |
//! | `tile*` | written only between two barriers, where invocations keep to their own elements, or to one of the two rules above |
//!
//! By Vulkan's rules even two writes of one value race, so a portable shader has none.

use super::Dialect;
use super::addresses::by_address;
use super::records::Record;
use super::tree::Node;

/// An integer type, which displays as its name in GLSL.
#[derive(Clone, Copy, PartialEq)]
pub struct Int {
    pub signed: bool,
    pub bits: u32,
}

pub const UINT: Int = Int { signed: false, bits: 32 };
pub const INT: Int = Int { signed: true, bits: 32 };

impl std::fmt::Display for Int {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let sign = if self.signed { "" } else { "u" };
        if self.bits == 32 { write!(f, "{sign}int") } else { write!(f, "{sign}int{}_t", self.bits) }
    }
}

/// An array of which each invocation owns the `run` elements from the index `base`.
#[derive(Clone)]
pub struct Owned {
    pub name: String,
    pub ty: Int,
    pub len: u32,
    pub base: String,
    pub run: u32,
}

/// What may be written at a place in the shader.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// The whole workgroup is here, or none of it.
    pub together: bool,
    /// Expressions must have one value for the whole workgroup.
    pub uniform: bool,
    /// How many blocks enclose it.
    pub depth: u32,
    /// How many loop counters there are: `i0`, `i1`...
    pub loops: u32,
    pub may_break: bool,
    pub may_continue: bool,
    pub may_return: bool,
    /// Jumps leave a construct that has barriers, so all must take them or none.
    pub jumps_together: bool,
    /// Which invocations run a `case` together is not defined.
    pub in_switch: bool,
    /// The tile that is being written, which others' elements must not be read from.
    pub open_tile: Option<usize>,
    /// The function may be called while a tile is open.
    pub no_tiles: bool,
}

pub struct Generator {
    pub random: fastrand::Rng,
    pub portable: bool,
    pub size: [u32; 3],
    pub groups: [u32; 3],
    pub input_bytes: u32,
    pub owned: Vec<Owned>,
    pub tiles: Vec<Owned>,
    pub marks: Vec<Int>,
    /// The atomic of each `totals` buffer, its type and its length.
    pub totals: Vec<(&'static str, Int, u32)>,
    pub record: Record,
    /// The types of the variables `w0`, `w1`...
    pub sized: Vec<Int>,
    pub private_len: u32,
    /// For each function so far, whether it needs the whole workgroup.
    pub functions: Vec<bool>,
    pub subgroups: bool,
    /// The statements that the function in hand may still get.
    pub budget: u32,
    /// How the function in hand returns.
    pub leave: &'static str,
    header: Vec<String>,
    pub declarations: Vec<String>,
    next_binding: u32,
}

pub const TABLE_LEN: u32 = 11;
const MOST_INVOCATIONS: u32 = 1100;
const MOST_TILE_BITS: u32 = 16384 * 8;

#[rustfmt::skip]
const SIZES: [[u32; 3]; 28] = [
    [1, 1, 1], [2, 1, 1], [3, 1, 1], [4, 1, 1], [8, 1, 1], [16, 1, 1], [19, 1, 1], [32, 1, 1], [33, 1, 1], [48, 1, 1],
    [64, 1, 1], [64, 1, 1], [100, 1, 1], [128, 1, 1], [256, 1, 1], [1024, 1, 1], [2, 2, 1], [4, 4, 1], [8, 8, 1],
    [10, 10, 1], [16, 16, 1], [32, 4, 1], [24, 3, 1], [1, 64, 1], [1, 1, 7], [4, 4, 4], [3, 5, 2], [8, 2, 3],
];

pub const IDS: &str = "#define G gl_GlobalInvocationID
#define L gl_LocalInvocationID
#define W gl_WorkGroupID
#define N gl_NumWorkGroups
#define S gl_WorkGroupSize
#define LI gl_LocalInvocationIndex
#define BY_GROUP (((W.z * N.y + W.y) * N.x + W.x) * (S.x * S.y * S.z) + LI)
#define BY_ROW ((G.z * N.y * S.y + G.y) * N.x * S.x + G.x)
#define BY_COLUMN ((G.x * N.y * S.y + G.y) * N.z * S.z + G.z)";

const PRELUDE: &str = "#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
layout(push_constant) uniform Push { uint p[8]; };
layout(binding = 0) readonly buffer In8 { uint8_t in_8[]; };
layout(binding = 0) readonly buffer In16 { uint16_t in_16[]; };
layout(binding = 0) readonly buffer In32 { uint in_32[]; };
layout(binding = 0) readonly buffer In64 { uint64_t in_64[]; };
layout(binding = 0) readonly buffer InVectors { uvec4 in_vectors[]; };
layout(binding = 0) readonly buffer InRecords { uint in_head[5]; uint in_records[][3]; };
layout(binding = 1) writeonly buffer Results { uint results[]; };";

pub fn generate(dialect: Dialect, seed: u64, most_statements: u32) -> Vec<Node> {
    let mut generator = Generator::new(dialect, seed);
    generator.memories();
    let count = generator.pick(&[0, 0, 1, 2]);
    let mut functions: Vec<_> = (0..count).map(|_| generator.function((most_statements / 2).min(7))).collect();
    functions.push(generator.main(most_statements));
    let [x, y, z] = generator.size;
    let layout = format!("layout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;");
    let header = generator.header.iter().map(|line| format!("// {line}"));
    let top = header
        .chain(PRELUDE.lines().chain(IDS.lines()).map(String::from))
        .chain([layout])
        .chain(generator.declarations);
    let addressed = seed % 4 == 3;
    let top = top.map(|line| if addressed { by_address(&line, generator.next_binding) } else { line });
    top.map(|line| Node::line(line).needed()).chain(functions).collect()
}

impl Generator {
    fn new(dialect: Dialect, seed: u64) -> Self {
        let portable = dialect == Dialect::Portable;
        let mut random = fastrand::Rng::with_seed(if portable { !seed } else { seed });
        let size = SIZES[random.usize(..SIZES.len())];
        let most_groups = MOST_INVOCATIONS / size.iter().product::<u32>();
        let x = random.u32(1..=most_groups.min(if most_groups > 100 { 70 } else { 5 }));
        let y = random.u32(1..=(most_groups / x).min(3));
        let groups = [x, y, random.u32(1..=(most_groups / x / y).min(2))];
        Self {
            portable,
            size,
            groups,
            record: Record::new(&mut random),
            input_bytes: random.u32(40..6000),
            private_len: random.u32(1..10),
            subgroups: random.u8(..3) == 0,
            random,
            owned: Vec::new(),
            tiles: Vec::new(),
            marks: Vec::new(),
            totals: Vec::new(),
            sized: Vec::new(),
            functions: Vec::new(),
            budget: 0,
            leave: "",
            header: vec![format!("groups: {} {} {}", groups[0], groups[1], groups[2])],
            declarations: Vec::new(),
            next_binding: 2,
        }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    pub fn int_type(&mut self) -> Int {
        Int { signed: self.random.bool(), bits: self.pick(&[8, 16, 32, 32, 32, 64]) }
    }

    pub fn invocations(&self) -> u32 {
        self.size.iter().product()
    }

    pub fn all_invocations(&self) -> u32 {
        self.invocations() * self.groups.iter().product::<u32>()
    }

    fn memories(&mut self) {
        let all = self.all_invocations();
        self.header.extend(self.portable.then(|| "portable: yes".into()));
        let (small, edge, other) = (self.random.u32(..all + 9), self.edge(), self.edge());
        self.header.push(format!("push: 0 1 {} {small} {all} {edge} {other} random", self.random.u32(2..6)));
        self.header.push(format!("buffer 0: u8 random*{}", self.input_bytes));
        self.header.push(format!("buffer 1: 0*{all}"));
        let table: Vec<_> = (0..TABLE_LEN).map(|_| self.constant(UINT)).collect();
        self.declarations.push(format!("const uint table[] = uint[]({});", table.join(", ")));
        self.sized = (0..2).map(|_| self.int_type()).collect();
        for index in 0..2 {
            let id = self.pick(&["BY_GROUP", "BY_ROW", "BY_ROW", "BY_COLUMN"]);
            let owned = self.share_out(format!("own{index}"), id, all, u32::MAX);
            self.buffer(&owned.name, owned.ty, owned.len);
            self.owned.push(owned);
        }
        self.declare_records();
        for index in 0..if self.portable { 0 } else { 2 } {
            let (ty, len) = (self.int_type(), self.random.u32(..2 * all + 40));
            self.buffer(&format!("marks{index}"), ty, len);
            self.marks.push(ty);
        }
        for index in 0..2 {
            let (atomic, len) = (self.atomic(), self.pick(&[1, 7, 64, all]));
            let ty = Int { signed: self.random.bool(), bits: self.pick(&[32, 32, 64]) };
            self.buffer(&format!("totals{index}"), ty, len);
            self.totals.push((atomic, ty, len));
        }
        for index in 0..self.pick(&[0, 0, 1, 2]) {
            let id = self.pick(&["LI", "LI", "((L.z * S.y + L.y) * S.x + L.x)", "((L.x * S.y + L.y) * S.z + L.z)"]);
            let tile = self.share_out(format!("tile{index}"), id, self.invocations(), MOST_TILE_BITS);
            self.declarations.push(format!("shared {} {}[{}];", tile.ty, tile.name, tile.len));
            self.tiles.push(tile);
        }
    }

    pub fn atomic(&mut self) -> &'static str {
        self.pick(&[
            "atomicAdd",
            "atomicAdd",
            "atomicAdd",
            "atomicXor",
            "atomicOr",
            "atomicAnd",
            "atomicMin",
            "atomicMax",
        ])
    }

    /// Gives each `id` below `count` a run. The runs may go backwards, and unless portable may hang over either end.
    fn share_out(&mut self, name: String, id: &str, count: u32, most_bits: u32) -> Owned {
        let (ty, run) = (self.int_type(), self.pick(&[1, 1, 1, 2, 3, 4, 16, 21]));
        let run = if self.portable { run.min(most_bits / ty.bits / count) } else { run };
        let shift = if self.portable || self.chance(50) { 0 } else { self.random.u32(..=(count * run).min(40) / 2) };
        let short = if self.portable || self.chance(50) { 0 } else { self.random.u32(..(count * run).min(20)) };
        let len = (count * run - short).min(most_bits / ty.bits);
        let base = match self.random.u8(..5) {
            0 => format!("({}u - {id} * {run}u)", ((count - 1) * run).wrapping_sub(shift)),
            1 => format!("({id} * {run}u - {shift}u)"),
            2 => format!("({id} * {run}u + {shift}u * p[1])"),
            3 => format!("({id} * ({run}u * p[1]))"),
            _ => format!("({id} * {run}u)"),
        };
        Owned { name, ty, len, base, run }
    }

    fn buffer(&mut self, name: &str, ty: Int, len: u32) {
        self.array(name, &ty.to_string(), ty.bits / 8, len);
    }

    /// A buffer of elements of `size` bytes. Some end in part of an element.
    pub fn array(&mut self, name: &str, ty: &str, size: u32, len: u32) {
        let binding = self.next_binding;
        self.next_binding += 1;
        let bytes = len * size + self.random.u32(..size);
        self.header.push(format!("buffer {binding}: u64 random*{} u8 random*{}", bytes / 8, bytes % 8));
        self.declarations.push(format!("layout(binding = {binding}) buffer B{binding} {{ {ty} {name}[]; }};"));
    }

    /// `u*` are the same for the whole workgroup, and `h` gathers what happened.
    fn variables(&mut self) -> Vec<Node> {
        let [v0, v1, v2] = [(); 3].map(|()| self.position());
        let (w0, w1, len) = (self.sized[0], self.sized[1], self.private_len);
        let lines = [
            format!("uint u0 = p[{}], u1 = W.x, v0 = {v0}, v1 = {v1}, v2 = {v2};", self.random.u8(..8)),
            format!("{w0} w0 = {w0}(v0); {w1} w1 = {w1}(p[7]); float f = 1.0; bool b = false;"),
            format!("uint mine[{len}] = uint[]({});", (0..len).map(|k| format!("{k}u")).collect::<Vec<_>>().join(", ")),
        ];
        lines.map(|line| Node::line(line).needed()).into()
    }

    fn function_body(&mut self, scope: Scope, budget: u32) -> Vec<Node> {
        self.budget = budget;
        let mut body = Vec::new();
        while self.budget > 0 {
            // Invocations may return one by one only once the barriers are behind them.
            let ending = self.tiles.is_empty() && self.budget < budget / 2 || self.budget < budget / 5;
            let together = scope.together && !ending;
            body.push(self.statement(Scope { together, jumps_together: together, may_return: true, ..scope }));
        }
        let outputs = ["u0", "u1", "v0", "v1", "v2", "w0", "w0 >> 7 >> 7 >> 7", "w1", "int(f)", "b", "mine[0]"];
        let outputs = outputs.into_iter().filter(|_| self.chance(70));
        body.extend(outputs.map(|output| Node::line(format!("h = h * 31u + uint({output});"))));
        body.push(Node::line(self.leave).needed());
        body
    }

    fn function(&mut self, budget: u32) -> Node {
        let (index, together) = (self.functions.len(), !self.tiles.is_empty() && self.chance(50));
        self.leave = "return h ^ v0;";
        let mut body = self.variables();
        body.push(Node::line("v1 = a;"));
        let scope = Scope { together, no_tiles: !together, in_switch: !together, depth: 1, ..Scope::default() };
        body.extend(self.function_body(scope, budget));
        self.functions.push(together);
        Node::block(format!("uint f{index}(uint a, inout uint h)"), body).needed()
    }

    fn main(&mut self, most_statements: u32) -> Node {
        self.leave = "results[BY_ROW] = h; return;";
        let mut body = vec![Node::line("uint h = 1u;").needed()];
        body.extend(self.variables());
        for Owned { name, ty, len, .. } in &self.tiles {
            let fill =
                format!("for (uint k = LI; k < {len}u; k += {}u) {name}[k] = {ty}(k + W.x);", self.invocations());
            body.push(Node::line(format!("{fill}\nbarrier();")).needed());
        }
        let most = self.pick(&[10, 16, 24, 40]);
        let budget = self.random.u32(6..most).min(most_statements);
        body.extend(self.function_body(Scope { together: true, ..Scope::default() }, budget));
        Node::block("void main()", body).needed()
    }
}
