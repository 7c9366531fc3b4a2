# shellcheck shell=bash
fresh
rust <<END
use gpufs::{FrameFormat, FrameReader, FrameWriter, Options};

fn writer() -> gpufs::Result<()> {
    let pixels = vec![7; 640 * 480];
    $(text FrameWriter)
    Ok(())
}

fn main() -> gpufs::Result<()> {
    let writer = std::thread::spawn(writer);
    let mut pixels = vec![0; 640 * 480];
    $(text FrameReader)
    assert!(pixels == vec![7; 640 * 480]);
    writer.join().unwrap()
}
END
