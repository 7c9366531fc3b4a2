//! Rewrites of the IR, and their order.

mod barriers;
mod dead_code;
mod halves;
mod hoist;
mod ids;
pub mod math;
mod promote;
mod rows;
mod simplify;
mod single_trip;
mod sums;
mod walks;

pub(crate) use ids::lane_axis;

use crate::analysis::{Gang, Shapes};
use crate::ir::{Kernel, Verified};

/// Each round unrolls one level of a nest of loops.
const MAX_ROUNDS: usize = 6;

/// How the kernel's invocations stand for the shader's.
pub(crate) struct Layout {
    /// How many of the shader's workgroups, on each axis, make one of the kernel's.
    pub groups_per_step: [u32; 3],
    /// Whether each of the shader's invocations is a subgroup, which must then be one gang.
    pub by_rows: bool,
}

pub(crate) struct Passes<'a> {
    pub observe: &'a mut dyn FnMut(&str, &dyn std::fmt::Display),
}

impl Passes<'_> {
    /// Readies a kernel for registers of `lanes` lanes.
    pub(crate) fn optimise(&mut self, kernel: &mut Verified, lanes: u32) -> Layout {
        self.unroll(kernel);
        let groups_per_step = self.run("ids", kernel, |kernel| ids::run(kernel, lanes));
        self.unroll(kernel);
        self.run("halves", kernel, halves::run);
        // A sine can leave its loop only while it has no branch.
        self.run("hoist", kernel, hoist::run);
        self.run("math", kernel, math::expand);
        self.run("hoist", kernel, hoist::run);
        self.tidy(kernel);
        self.run("sums", kernel, sums::run);
        self.run("dead_code", kernel, dead_code::run);
        let shapes = Shapes::of(kernel, Gang::of(kernel, lanes, 2));
        let by_rows = self.run("rows", kernel, |kernel| rows::run(kernel, &shapes, lanes));
        if by_rows || self.run("walks", kernel, |kernel| walks::run(kernel, &shapes, lanes)) {
            self.tidy(kernel);
        }
        Layout { groups_per_step, by_rows }
    }

    pub(crate) fn lift_barriers(&mut self, kernel: &mut Verified, gang: Gang) {
        self.run("barriers", kernel, |kernel| barriers::run(kernel, gang));
        self.run("dead_code", kernel, dead_code::run);
    }

    /// Also takes private memory into registers, where that has made its indices constants.
    fn unroll(&mut self, kernel: &mut Verified) {
        for _ in 0..MAX_ROUNDS {
            let unrolled = self.tidy(kernel);
            let straightened = self.run("single_trip", kernel, single_trip::run);
            let promoted = self.run("promote", kernel, promote::run);
            if !(unrolled || straightened || promoted) {
                break;
            }
        }
    }

    /// Returns whether a loop was unrolled.
    fn tidy(&mut self, kernel: &mut Verified) -> bool {
        let unrolled = self.run("simplify", kernel, simplify::run);
        self.run("dead_code", kernel, dead_code::run);
        unrolled
    }

    fn run<T>(&mut self, name: &str, kernel: &mut Verified, pass: impl FnOnce(&mut Kernel) -> T) -> T {
        kernel.pass(name, |kernel| {
            let result = pass(kernel);
            (self.observe)(name, &*kernel);
            result
        })
    }
}
