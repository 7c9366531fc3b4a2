#![no_main]

gpufs_fuzz::libfuzzer_main!(gpufs_fuzz::users::TARGET);
