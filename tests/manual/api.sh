# shellcheck shell=bash
fresh
compile scale <<'END'
#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint TILE = 1;
layout(push_constant) uniform Push { float gain; };
layout(binding = 0) buffer Values { float values[]; };
void main() { if (TILE == 16) values[gl_GlobalInvocationID.x] *= gain; }
END
rust <<END
use gpufs::{Condition, Options};
use std::{thread, time::Duration};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

fn kernel() -> Outcome {
    let spirv = std::fs::read("scale.spv")?;
    $(text 'Device::open')
    assert_eq!(results, [2.5; 1024]);
    Ok(())
}

fn consumer() -> Outcome {
    let device = Options::shared().open()?;
    $(text 'set_name' 'from_secs(5)' 'from_secs(120)')
    assert!(frame.to_vec()? == vec![7; 1920 * 1080]);
    Ok(())
}

fn main() -> Outcome {
    kernel()?;
    let (device, pixels) = (Options::shared().open()?, vec![7; 1920 * 1080]);
    let consumer = thread::spawn(consumer);
    while device.lookup("frame").is_err() && !consumer.is_finished() {
        thread::sleep(Duration::from_millis(10));
    }
    $(text 'lookup')
    consumer.join().unwrap()
}
END

cat >program.c <<'END'
#include <gpufs.h>
int main(void) { gpufs_device *device; return gpufs_device_open("cpu", &device); }
END
block 'scripts/install.sh'
./a.out
