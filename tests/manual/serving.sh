# shellcheck shell=bash
fresh
block 'gpufs serve'
said ' buffer$'

fresh
block 'gpufs mount'
wait $!

fresh
gpufs serve --listen gpu.sock &
await gpufs ls --connect gpu.sock
text py9p | python - >"$(place py9p).out"
