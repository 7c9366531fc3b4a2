use gpufs::{Batch, Texture};

use crate::support::*;

#[test]
fn one_batch_makes_a_mip_chain_in_place() {
    let module = spirv("shrink");
    on_every_connection(|Way { device, .. }| {
        let texture: Texture = "rgba8unorm 4 2 levels all".parse()?;
        let chain = device.upload(&[0u32, 8, 40, 40, 16, 24, 80, 80, 0, 0, 0])?;
        assert_eq!((texture.size(), texture.level(2)?.offset(), texture.level(1)?.extent()), (44, 40, [2, 1, 1]));
        let (mut shrink, mut batch) = (kernel(device, &module), Batch::new());
        for level in 1..3 {
            shrink.bind_image("source", &chain, &texture.level(level - 1)?)?;
            batch.dispatch(shrink.bind_image("result", &chain, &texture.level(level)?)?, [1; 3])?;
        }
        device.queue()?.run(&batch)?;
        assert_eq!(chain.to_vec()?[8..], [12, 60, 36]);
        Ok(())
    });
}

#[test]
fn a_buffer_brings_its_own_texture_and_a_batch_keeps_each_sampler() {
    let module = spirv("shrink");
    on_every_connection(|Way { device, .. }| {
        let (source, mut shrink, mut batch) = (device.upload(&[0u32, 80])?, kernel(device, &module), Batch::new());
        source.set_texture(&Texture::new("rgba8unorm", 2, 1)?)?;
        let results = [device.buffer::<u32>(4)?, device.buffer(4)?, device.buffer(4)?];
        for (result, words) in results.iter().zip(["", "nearest", "repeat"]) {
            result.set_texture(&Texture::new("rgba8unorm", 4, 1)?)?;
            shrink.bind("source", &source)?.bind("result", result)?.set_sampler("source", &words.parse()?)?;
            batch.dispatch(&shrink, [1; 3])?;
        }
        device.queue()?.run(&batch)?;
        assert_eq!(results.map(|it| it.to_vec().unwrap()), [[0, 20, 60, 80], [0, 0, 80, 80], [20, 20, 60, 60]]);
        Ok(())
    });
}

#[test]
fn a_misfit_is_named() -> Result {
    let device = embedded();
    let (mut shrink, buffer) = (kernel(&device, &spirv("shrink")), device.buffer::<u32>(4)?);
    refused(shrink.bind_image("source", &buffer, &"rgba8unorm 4 4".parse()?), "needs 64 bytes, not 16");
    refused(shrink.bind_image("source", &buffer, &"r32uint 2 2".parse()?), "its texels are u32");
    refused(shrink.bind_image("source", &buffer, &"r8unorm 2 2 layers 2".parse()?), "it has 2 layers");
    refused(shrink.set_sampler("result", &Default::default()), "has no sampler");
    shrink.bind("source", &buffer)?.bind("result", &buffer)?;
    let failure = device.queue()?.run(Batch::new().dispatch(&shrink, [1; 3])?).unwrap_err();
    assert!(failure.to_string().contains("'texture FORMAT WIDTH HEIGHT' makes it one"), "{failure}");
    Ok(())
}
