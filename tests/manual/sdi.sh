# shellcheck shell=bash
fresh
export PKG_CONFIG_PATH=$PWD/crates/faces/capi LD_LIBRARY_PATH=$PWD/target/release
block 'd3d9 sink' 'd3d9 sink' 'd3d9 sink 2>verdict'
same "$(<verdict)" '12 frames arrived intact'
