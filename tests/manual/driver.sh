# shellcheck shell=bash
fresh
block vulkaninfo
said 'deviceName += gpufs cpu'
block racy 2>errors
grep -E 'race: line [0-9]+: .* tile' errors
