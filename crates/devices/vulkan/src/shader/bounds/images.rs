//! Images and samplers that an index picked from an array. They carry its bounds to the instructions that use them.

use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Type};
use spirv::Op;

use super::{Bounds, Pass};

impl Pass<'_> {
    pub(super) fn is_handle(&self, ty: Id) -> bool {
        matches!(self.program.ty(ty), Ok(Type::Image(_) | Type::Sampler | Type::SampledImage(_)))
    }

    /// For an instruction that makes an image, a sampler or a pointer to a texel.
    pub(super) fn handle(&mut self, inst: &Inst) {
        let mut inside = self.bounds(inst.word(2)).inside;
        if inst.op == Op::SampledImage {
            let sampler = self.bounds(inst.word(3)).inside;
            inside = self.code.both(inside, sampler);
            self.sampled_images.insert(inst.word(1), (inst.clone(), self.code.label));
        }
        self.pointers.insert(inst.word(1), Bounds { inside, ..Bounds::default() });
        let inst = with_own_sampled_image(self.code, inst, self.sampled_images.get(&inst.word(2)));
        self.code.push(inst);
    }

    /// For an instruction that has a result, and then its image.
    pub(super) fn use_image(&mut self, inst: &Inst) {
        let (ty, inside) = (inst.word(0), self.bounds(inst.word(2)).inside);
        let made = self.sampled_images.get(&inst.word(2));
        let Some(inside) = inside else {
            let inst = with_own_sampled_image(self.code, inst, made);
            return self.code.push(inst);
        };
        let zero = self.code.null(ty);
        let run = |code: &mut Editor| {
            let inst = with_own_sampled_image(code, inst, made);
            code.value(inst.op, ty, inst.rest(2))
        };
        self.code.either([ty, inst.word(1)], inside, run, zero);
    }
}

/// A sampled image must be made in the block that uses it, and a guard may have come between.
fn with_own_sampled_image(code: &mut Editor, inst: &Inst, made: Option<&(Inst, Id)>) -> Inst {
    let mut inst = inst.clone();
    if let Some((made, _)) = made.filter(|(_, block)| *block != code.label) {
        let mut again = made.clone();
        again.words[1] = code.new_id_like(made.word(1), 0);
        inst.words[2] = again.word(1);
        code.push(again);
    }
    inst
}
