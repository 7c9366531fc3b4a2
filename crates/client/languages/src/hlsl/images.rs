//! Storage images. In HLSL their type has no format, and a texel of three channels can be written to one of four.

use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Capability, ImageFormat, Op};

pub fn correct(module: &mut Editor) {
    forget_formats(module);
    pad_texels(module);
}

/// For `RWTexture2D<float4>`, compilers guess the widest format. With none it suits a picture too.
fn forget_formats(module: &mut Editor) {
    let widest = [ImageFormat::Rgba32f, ImageFormat::Rgba32ui, ImageFormat::Rgba32i].map(|format| format as u32);
    let mut has_changed = false;
    for image in module.all(Op::TypeImage) {
        let mut words = module.global(image).1.to_vec();
        if widest.contains(&std::mem::replace(&mut words[7], ImageFormat::Unknown as u32))
            && module.all(Op::TypeImage).into_iter().all(|other| module.global(other).1[1..] != words[1..])
        {
            module
                .globals_mut()
                .filter(|inst| inst.result() == Some(image))
                .for_each(|inst| inst.words = words.clone());
            has_changed = true;
        }
    }
    for (op, capability) in [
        (Op::ImageRead, Capability::StorageImageReadWithoutFormat),
        (Op::ImageWrite, Capability::StorageImageWriteWithoutFormat),
    ] {
        if has_changed && !module.declares(capability) && module.functions.iter().any(|inst| inst.op == op) {
            module.capabilities.push(Inst::new(Op::Capability, &[capability as u32]));
        }
    }
}

/// Vulkan wants as many channels as the format has. Those that are added are what a read would make up: 0, 0 and 1.
fn pad_texels(module: &mut Editor) {
    let types = module.types();
    module.edit(|module, mut inst| {
        if let Some(&ty) = types.get(&inst.word(2)).filter(|_| inst.op == Op::ImageWrite) {
            let (scalar, count) = match module.global(ty) {
                (Op::TypeVector, &[_, scalar, count]) => (scalar, count as usize),
                _ => (ty, 1),
            };
            let one = match module.global(scalar) {
                (Op::TypeFloat, [_, 32]) => Some(1f32.to_bits()),
                (Op::TypeInt, [_, 32, _]) => Some(1),
                _ => None,
            };
            if let Some(one) = one.filter(|_| count < 4) {
                let rest =
                    [0, 0, 0, one].into_iter().skip(count).map(|bits| module.declare(Op::Constant, scalar, &[bits]));
                let channels = Vec::from_iter([inst.word(2)].into_iter().chain(rest));
                let texel = module.ty(Op::TypeVector, &[scalar, 4]);
                inst.words[2] = module.value(Op::CompositeConstruct, texel, &channels);
            }
        }
        module.push(inst);
    });
}
