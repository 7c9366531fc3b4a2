# shellcheck shell=bash
fresh
text 'doubles its word' >x.comp

# cargo test [--release] -p CRATE --test NAME [--] ARGUMENT...
# The suite runs all of these tests anyway, so here it is enough that a command chooses some.
cargo() {
    [[ $2 != --release ]] || shift
    same "$2 $4" '-p --test'
    local program=TEST_$5 crate
    crate=$(echo "$ROOT"/crates/*/"${3#gpufs-}")
    [[ -f $crate/tests/$5.rs || -f $crate/tests/$5/main.rs ]]
    shift 5
    [[ ${1:-} != -- ]] || shift
    if [[ ${1:-} == --file ]]; then "${!program}" "$@"; else "${!program}" --list "$@" | grep ': test$'; fi
}
block x.comp
said '^stray/'
block GPUFS_TEST_SEEDS
said '^generated/cpu/1099'
said '^long/'
block four_producers
