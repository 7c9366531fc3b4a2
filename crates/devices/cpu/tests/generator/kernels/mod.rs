//! Small shaders of the kinds that the compiler has special ways for, which the other dialects seldom hit.
//!
//! They count on all that `cpu` defines. The seed's remainder picks the kind, so a short range of seeds has every one.

mod buffers;
mod control;
mod dots;
mod fields;
mod halves;
mod large;
mod patterns;
mod rows;
mod sums;

use self::buffers::Length;
use self::control::{Scope, Statement};
use super::addresses::by_address;
use super::shader::IDS;
use super::tree::Node;

#[derive(Clone, Copy)]
enum Kind {
    Patterns,
    Fields,
    /// Both of those, in buffers of about 2 or 4 GiB.
    Huge,
    Halves,
    Dots,
    Rows,
    Sums,
    Large,
}

/// Their number shares no factor with that of the backends, so that each kind meets each backend.
const KINDS: [Kind; 16] = {
    use Kind::*;
    [
        Fields, Rows, Dots, Huge, Patterns, Halves, Fields, Rows, Patterns, Sums, Huge, Fields, Patterns, Rows,
        Patterns, Large,
    ]
};

#[rustfmt::skip]
const SIZES: [[u32; 3]; 19] = [
    [1, 1, 1], [8, 1, 1], [16, 1, 1], [24, 1, 1], [32, 1, 1], [32, 1, 1], [64, 1, 1], [64, 1, 1], [128, 1, 1], [256, 1, 1],
    [4, 4, 4], [4, 4, 4], [8, 8, 1], [8, 8, 1], [16, 4, 1], [32, 2, 1], [2, 16, 1], [8, 2, 2], [6, 3, 1],
];
const MOST_INVOCATIONS: u32 = 256;

const PRELUDE: &str = "#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_EXT_spirv_intrinsics : require
spirv_instruction(id = 138) int remainder(int a, int b);
uint bits_of(float x) { return isnan(x) ? 1u : floatBitsToUint(x); }
layout(push_constant) uniform Push { uint p[8]; };";

struct Kernel {
    random: fastrand::Rng,
    size: [u32; 3],
    groups: [u32; 3],
    /// Of the buffer that `in_*` are views of.
    input_bytes: u64,
    /// Of the buffer `marks`.
    marked_bytes: u64,
    header: Vec<String>,
    declarations: Vec<String>,
    bindings: u32,
}

pub fn generate(seed: u64, most_statements: u32) -> Vec<Node> {
    let (mut kernel, kind) = (Kernel::new(seed), KINDS[seed as usize % KINDS.len()]);
    let count = kernel.random.u32(3..11).min(most_statements);
    let main = Node::block("void main()", kernel.body(kind, count)).needed();
    let (addressed, [x, y, z]) = (kernel.chance(15), kernel.size);
    let layout = format!("layout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;");
    let header = kernel.header.iter().map(|line| format!("// {line}"));
    let top = header.chain(PRELUDE.lines().chain(IDS.lines()).map(String::from)).chain([layout]);
    let top = top.chain(kernel.declarations);
    let top = top.map(|line| if addressed { by_address(&line, kernel.bindings) } else { line });
    top.map(|line| Node::line(line).needed()).chain([main]).collect()
}

impl Kernel {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed.rotate_left(32));
        let size = SIZES[random.usize(..SIZES.len())];
        let most_groups = MOST_INVOCATIONS / size.iter().product::<u32>();
        let x = random.u32(1..=most_groups.min(if most_groups > 100 { 40 } else { 4 }));
        let groups = [x, random.u32(1..=(most_groups / x).min(2)), 1];
        let (header, declarations) = (vec![format!("groups: {x} {} 1", groups[1])], Vec::new());
        let mut this =
            Self { random, size, groups, input_bytes: 0, marked_bytes: 0, header, declarations, bindings: 0 };
        let (few, round, any) = (this.random.u32(2..5), this.pick(&[4, 8, 16, 32, 64, 96]), this.random.u32(5..200));
        let (edge, negative, all) = (this.edge(), this.random.i32(-40..0) as u32, this.all_invocations());
        let most = all - this.random.u32(..all.min(9));
        this.header.push(format!("push: 0 1 {few} {round} {any} {edge} {negative} {most}"));
        this
    }

    fn body(&mut self, kind: Kind, count: u32) -> Vec<Node> {
        let length = if matches!(kind, Kind::Huge) { Length::Huge } else { Length::Small };
        self.declare_input(length);
        let (variables, statements): (_, &[Statement]) = match kind {
            Kind::Rows => return self.row_sum(),
            Kind::Sums => return self.sums_of_products(),
            Kind::Large => return self.large(),
            Kind::Patterns => ("", &[Self::hash_pattern, Self::carry, Self::read, Self::mark, Self::exchange]),
            Kind::Fields => ("", &[Self::read_fields, Self::read_fields, Self::store_fields, Self::carry, Self::read]),
            Kind::Huge => ("", &[Self::read, Self::read_fields, Self::mark]),
            Kind::Halves => (halves::VARIABLES, &[Self::half_arithmetic, Self::half_arithmetic, Self::half_use]),
            Kind::Dots => ("", &[Self::dot_statement]),
        };
        self.declare_marks(length);
        self.declare_fields();
        self.declare_tile();
        self.declare_dots();
        let mut body = vec![Node::line(format!("uint h = 1u; {variables}")).needed()];
        for name in patterns::CARRIED {
            body.push(Node::line(format!("uint {name} = {};", self.pattern(Scope::WHOLE_WORKGROUP))).needed());
        }
        body.extend(self.statements(statements, count, Scope { has_carried: true, ..Scope::WHOLE_WORKGROUP }));
        body.extend(matches!(kind, Kind::Halves).then(|| Node::line(halves::HASH)));
        body.push(Node::line("results[BY_ROW] = h;").needed());
        body
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    /// A number near where signed or unsigned arithmetic wraps around.
    fn edge(&mut self) -> u32 {
        self.pick(&[0u32, 1 << 31]).wrapping_sub(self.pick(&[0, 1, 2, 3, 4, 7, 8, 16, 19, 32, 64]))
    }

    fn invocations(&self) -> u32 {
        self.size.iter().product()
    }

    fn all_invocations(&self) -> u32 {
        self.invocations() * self.groups.iter().product::<u32>()
    }
}
