use gpufs::Batch;

use crate::support::*;

#[test]
fn a_batch_takes_the_arguments_that_a_kernel_has_at_the_time() {
    let module = spirv("affine");
    on_every_connection(|Way { device, .. }| {
        let (source, target) = (device.upload(&[1, 2, 3, 4])?, device.buffer::<i32>(196)?);
        let mut shader = device.shader(&module)?;
        let (mut plain, mut batch) = (shader.kernel("main")?, Batch::new());
        let mut biased = shader.specialize("BIAS", -5000)?.kernel("main")?;
        let mut by_id = shader.specialize("7", 9u8)?.kernel("main")?;
        drop(shader);
        assert_eq!(plain.workgroup_size(), [4, 1, 1]);

        plain.bind("source", &source)?.bind("result", &target)?.set("gain", 2.5)?.set("shift", [1, 2])?;
        batch.dispatch(&plain, [1, 1, 1])?;
        plain.bind("Target", target.slice(64..)?)?.set("shift.y", -1)?;
        batch.dispatch_items(&plain, [3, 1, 1])?;
        biased.bind(0, &source)?.bind((1, 2), target.slice(128..)?)?.set_bytes(0, &1f32.to_le_bytes())?;
        biased.set_bytes(8, &[0; 8])?;
        by_id.bind("v", &source)?.bind((1, 2), target.slice(192..)?)?.set("gain", 3)?.set("push.shift.x", false)?;
        device.queue()?.run(batch.dispatch(&biased, [1, 1, 1])?.dispatch(&by_id, [1, 1, 1])?)?;

        let results: Vec<_> = target.to_vec()?.chunks(64).map(|part| part[..4].to_vec()).collect();
        assert_eq!(results, [[203, 206, 208, 211], [-97, -94, -92, 0], [-4999, -4998, -4997, -4996], [12, 15, 18, 21]]);
        Ok(())
    });
}

#[test]
fn mistakes_are_named_and_change_nothing() -> Result {
    let device = embedded();
    refused(device.shader(b"void main() {}"), "SPIR-V");
    let (mut shader, buffer) = (device.shader(&spirv("affine"))?, device.buffer::<i32>(4)?);
    refused(shader.kernel("mian"), "\"mian\" (it has: main)");
    refused(shader.specialize("bias", 1), "(it has: BIAS)");
    refused(shader.specialize("BIAS", 0.5), "BIAS: \"0.5\" is not a value of type i32");
    refused(shader.specialize("BIAS", [1, 2]), "1 value");

    let (mut kernel, mut batch) = (shader.kernel("main")?, Batch::new());
    kernel.bind("source", &buffer)?;
    refused(batch.dispatch(&kernel, [1, 1, 1]), "set 1 binding 2 (Target) is not bound");
    refused(batch.dispatch(&kernel, [0, 0, 0]), "is not bound");
    kernel.bind("Target", &buffer)?;
    refused(batch.dispatch(&kernel, [1, 1, 1]), "main reads push constants that are not set: gain, shift");
    refused(kernel.set("shift", [5, 6])?.kernarg(), "not set: gain");
    kernel.set("gain", 0)?;
    let before = kernel.kernarg()?.to_vec();
    refused(kernel.bind("sauce", &buffer), "set 0 binding 0 (source)");
    refused(kernel.bind("", &buffer), "no slot");
    refused(kernel.bind(2, &buffer), "no slot (0, 2)");
    refused(kernel.bind(0, buffer.slice(1..)?), "256");
    refused(kernel.set("gian", 1), "gain, shift");
    refused(kernel.set("shift", 1), "2 values");
    refused(kernel.set("shift", [1, 1u64 << 31]), "out of range for i32");
    refused(kernel.set("gain", f64::MIN), "out of range for f32");
    refused(kernel.set("gain", -f64::MIN_POSITIVE).and_then(|kernel| kernel.set("gain", true)), "true");
    kernel.set("gain", 0)?;
    refused(kernel.set_bytes(13, &[0; 4]), "16 bytes");
    refused(kernel.set_bytes(usize::MAX, &[0]), "16 bytes");
    assert_eq!(kernel.kernarg()?, before);

    refused(batch.dispatch(&kernel, [1 << 30, 1, 1]), "2^32");
    refused(batch.dispatch_indirect(&kernel, buffer.slice(2..)?), "12 bytes");
    refused(batch.copy(&buffer, buffer.slice(1..)?), "16 bytes to 12");
    refused(batch.copy(buffer.slice(..3)?, buffer.slice(1..)?), "overlap");
    refused(batch.fill(&device.buffer::<u8>(3)?, 0), "multiples of 4");
    refused(batch.wait_any(&[]), "1 to 5");
    assert_eq!(format!("{batch:?}"), format!("{:?}", Batch::new()));
    refused(embedded().queue()?.submit(batch.fill(&buffer, 0)?), "another connection");
    refused(device.queue_with_capacity(3), "power of two");
    Ok(())
}
