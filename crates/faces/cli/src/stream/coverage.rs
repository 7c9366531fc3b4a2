//! Whether a shader writes all of its output for every frame. If so, the output need not be cleared first, which would
//! cost about as much as a simple shader does.
//!
//! [`stores_are_fixed`] shows that it writes the same bytes whatever the frame, and [`writes_everything`] tries which.

use gpufs_ir::front::{self, Options};
use gpufs_ir::ir::{self, Address, Kernel, Op, Space, Stmt, Value};
use gpufs_languages::Shader;

use super::convert::Pixel;
use crate::run::failure::Result;

/// Each pass follows values round one more turn of the loops. A shader that needs more has its output cleared.
const MAX_PASSES: usize = 16;

/// A number that changes with each frame.
pub struct Clock {
    /// Among the entry point's bindings, or `None` for the push constants.
    pub buffer: Option<usize>,
    pub offset: u64,
}

/// Whether the places that it stores to in `target` are the same for every frame, and it is safe to try: it reads
/// nothing from there, changes nothing else, prints nothing, and takes as many turns of each loop on any input.
///
/// `source` and `target` are among the entry point's bindings.
pub fn stores_are_fixed(shader: &Shader, source: Option<usize>, target: usize, clocks: &[Clock]) -> bool {
    let analyse = || {
        let program = &shader.binary.module.specialize(&shader.specialization).ok()?;
        let entry = program.interface().entries.iter().position(|other| other.name == shader.signature.entry)?;
        let options = Options { subgroup_size: ir::SUBGROUP_SIZE, prints: true, remarks: false };
        let kernel = &front::lower_with(program, entry, options).ok()?;
        let varies = vec![false; kernel.values.count()];
        let mut analysis = Analysis { kernel, source, target, clocks, varies, has_grown: false };
        for _ in 0..MAX_PASSES {
            if !analysis.allows(&kernel.body, false) {
                break;
            } else if !std::mem::take(&mut analysis.has_grown) {
                return Some(());
            }
        }
        None
    };
    gpufs_device::unwind::on_deep_stack(|| Ok(analyse())).is_ok_and(|found| found.is_some())
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    source: Option<usize>,
    target: usize,
    clocks: &'a [Clock],
    /// For each value, whether it may differ from frame to frame.
    varies: Vec<bool>,
    has_grown: bool,
}

impl Analysis<'_> {
    /// `is_conditional` says that the frame decides whether these statements run.
    fn allows(&mut self, body: &[Stmt], is_conditional: bool) -> bool {
        body.iter().all(|stmt| match stmt {
            Stmt::Let(_, Op::Atomic(_, address)) if self.kernel.is_global(address.memory) => false,
            Stmt::Let(_, Op::Load(address)) if self.buffer(address) == Some(self.target) => false,
            Stmt::Let(value, op) => {
                let varies = match op {
                    Op::Load(address) => self.holds_what_varies(address),
                    _ => !op.is_pure(),
                };
                self.mark(*value, varies || op.operand_list().iter().any(|operand| self.varies[operand.index()]));
                true
            }
            Stmt::Store(address, _) if self.kernel.is_global(address.memory) => {
                let moves = address.terms.iter().any(|term| self.varies[term.index.index()]);
                self.buffer(address) == Some(self.target) && !moves && !is_conditional
            }
            Stmt::If(branch) => {
                let varies = self.varies[branch.condition.index()];
                branch.results.iter().for_each(|&result| self.mark(result, varies));
                [&branch.then, &branch.otherwise].into_iter().all(|arm| {
                    let is_allowed = self.allows(&arm.body, is_conditional || varies);
                    self.pass(&arm.yields, &branch.results);
                    is_allowed
                })
            }
            Stmt::Loop(repeat) => {
                self.pass(&repeat.first, &repeat.params);
                let is_allowed = self.allows(&repeat.body, is_conditional);
                self.pass(&repeat.next, &repeat.params);
                repeat.exits().for_each(|(_, results)| self.pass(results, &repeat.results));
                is_allowed
            }
            Stmt::Exit { condition, .. } => !self.varies[condition.index()],
            Stmt::Store(..) | Stmt::Barrier | Stmt::Fence { .. } | Stmt::Line(_) | Stmt::Remark(_) => true,
        })
    }

    fn buffer(&self, address: &Address) -> Option<usize> {
        match self.kernel.memory(address.memory).space {
            Space::Buffer { index, .. } => Some(index as usize),
            _ => None,
        }
    }

    fn holds_what_varies(&self, address: &Address) -> bool {
        let buffer = self.buffer(address);
        let is_clock = self.clocks.iter().any(|clock| (clock.buffer, clock.offset) == (buffer, address.offset));
        match self.kernel.memory(address.memory).space {
            Space::Buffer { .. } => buffer == self.source || is_clock,
            Space::Push => is_clock,
            Space::Constant(_) => false,
            Space::Bus | Space::Workgroup { .. } | Space::Private { .. } => true,
        }
    }

    fn pass(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(from, &to)| self.mark(to, self.varies[from.index()]));
    }

    fn mark(&mut self, value: Value, varies: bool) {
        self.has_grown |= varies && !std::mem::replace(&mut self.varies[value.index()], true);
    }
}

/// `run_over` runs the shader on an output that is filled with a word, and gives the result, an array of `pixel`.
pub fn writes_everything(mut run_over: impl FnMut(u32) -> Result<Vec<u8>>, pixel: Option<Pixel>) -> Result<bool> {
    let (one, other) = (run_over(0)?, run_over(u32::MAX)?);
    Ok(match pixel.filter(|pixel| pixel.used_bytes() < pixel.bytes()) {
        Some(pixel) => (one.chunks(pixel.bytes()).zip(other.chunks(pixel.bytes())))
            .all(|(one, other)| one[..pixel.used_bytes()] == other[..pixel.used_bytes()]),
        None => one == other,
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::run::args::Compiling;
    use crate::run::shader;

    /// The speeds in docs/video.md rest on this.
    #[test]
    fn the_examples_store_to_fixed_places() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
        let no_flags = Compiling::augment_args(Command::new("")).get_matches_from([""]);
        let compiling = Compiling::from_arg_matches(&no_flags).unwrap();
        for (file, clock, is_fixed) in [
            ("examples/video/uyvy_to_rgba.comp", None, true),
            ("examples/video/negative.comp", None, true),
            ("bench/kernels/uyvy_to_rgba.comp", None, true),
            ("examples/edges.comp", None, true),
            // `time` moves only what it reads, and `out_width` would move what it writes.
            ("examples/video/waves.wgsl", Some(16), true),
            ("examples/video/waves.wgsl", Some(8), false),
        ] {
            let shader = shader::load(&root.join(file), &compiling, &[]).unwrap();
            let clocks = Vec::from_iter(clock.map(|offset| Clock { buffer: None, offset }));
            assert_eq!(stores_are_fixed(&shader, Some(0), 1, &clocks), is_fixed, "{file}");
        }
    }
}
