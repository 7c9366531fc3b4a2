//! The `gpufs` command.

fn main() {}
