# shellcheck shell=bash
fresh
block sharp.png 1280x720 128x72
block linear.npy
python - <<'END'
import numpy as np
from PIL import Image
before, after = (np.asarray(Image.open(name), float) for name in ("mandelbrot.png", "sharp.png"))
assert np.diff(after, axis=1).std() > 1.2 * np.diff(before, axis=1).std()
assert np.load("linear.npy").shape == (72, 128, 4)
END

text textureSampleLevel >stretch.wgsl
block 'stretch()'

fresh_mount
compile ~/sharpen <~/examples/video/sharpen.comp
block sharpen.spv
