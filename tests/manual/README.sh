# shellcheck shell=bash
fresh
# CI runs this very test by that script.
grep -qxF 'scripts/test.sh --long' "$ROOT/.ci/run"
block 'cargo run' 1280x720 352x198 scripts/test.sh 'test -x scripts/test.sh'
python - <<END
import numpy as np
from PIL import Image
drawn, shown = (np.asarray(Image.open(path), int) for path in ["mandelbrot.png", "$ROOT/docs/mandelbrot.png"])
# At the set's edge, a pixel depends on how the processor rounds.
assert drawn.shape == shown.shape and abs(drawn - shown).mean() < 3
END

block 'gpufs exec' 2>errors
grep 'race: ' errors

block 'gpufs run'

block 'gpufs mount'

# The installs are tried by the commands of that page.
grep -qxF "$(text 'pip install')" "$ROOT/docs/install.md"
