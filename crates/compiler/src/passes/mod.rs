//! Rewrites of the IR, and their order.

mod barriers;
mod dead_code;
mod hoist;
mod ids;
pub mod math;
mod promote;
mod simplify;
mod single_trip;
mod walks;

pub(crate) use ids::lane_axis;

use crate::analysis::{Gang, Shapes};
use crate::ir::{Kernel, verify};

/// Each round unrolls one level of a nest of loops.
const MAX_ROUNDS: usize = 6;

pub(crate) struct Passes<'a> {
    pub observe: &'a mut dyn FnMut(&str, &Kernel),
}

impl Passes<'_> {
    /// Readies a kernel for registers of `lanes` lanes. Returns how many of the shader's workgroups, on each axis, make
    /// one of the kernel's.
    pub(crate) fn optimise(&mut self, kernel: &mut Kernel, lanes: u32) -> [u32; 3] {
        self.tidy(kernel);
        let merged = self.checked("ids", kernel, |kernel| ids::run(kernel, lanes));
        for _ in 0..MAX_ROUNDS {
            let unrolled = self.tidy(kernel);
            let straightened = self.checked("single_trip", kernel, single_trip::run);
            let promoted = self.checked("promote", kernel, promote::run);
            if !(unrolled || straightened || promoted) {
                break;
            }
        }
        // A sine can leave its loop only while it has no branch.
        self.checked("hoist", kernel, hoist::run);
        self.checked("math", kernel, math::expand);
        self.checked("hoist", kernel, hoist::run);
        self.tidy(kernel);
        let shapes = Shapes::of(kernel, Gang::of(kernel, lanes, 2));
        if walks::run(kernel, &shapes, lanes) {
            self.tidy(kernel);
        }
        merged
    }

    pub(crate) fn lift_barriers(&mut self, kernel: &mut Kernel, gang: Gang) {
        self.checked("barriers", kernel, |kernel| barriers::run(kernel, gang));
        self.checked("dead_code", kernel, dead_code::run);
    }

    /// Returns whether a loop was unrolled.
    fn tidy(&mut self, kernel: &mut Kernel) -> bool {
        let unrolled = self.checked("simplify", kernel, simplify::run);
        self.checked("dead_code", kernel, dead_code::run);
        unrolled
    }

    /// In a debug build, blames broken IR on the pass that broke it.
    fn checked<T>(&mut self, name: &str, kernel: &mut Kernel, pass: impl FnOnce(&mut Kernel) -> T) -> T {
        let result = pass(kernel);
        (self.observe)(name, kernel);
        if cfg!(debug_assertions)
            && let Err(error) = verify(kernel)
        {
            panic!("the pass `{name}` broke the IR: {error}");
        }
        result
    }
}
