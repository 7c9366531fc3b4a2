# shellcheck shell=bash
fresh
python - <<'END'
import numpy as np
for name, values in {"x": range(1024), "y": [1] * 1024, "want": [2, 4.5]}.items():
    np.save(name, np.array(values, np.float32))
END
block mandelbrot.wgsl 1280x720 128x72
said '^-4$'
python - <<'END'
import numpy as np
from PIL import Image
assert (np.load("out.npy") == 2.5 * np.arange(1024) + 1).all()
assert Image.open("edges.png").size == (128, 72)
END

block $'saxpy.hlsl\ntrue'
block want.npy '--timeout 10' '--timeout 120'

compile lanes <<'END'
#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(binding = 0) buffer Result { uint lanes; };
void main() { lanes = gl_SubgroupSize; }
END
LP_NATIVE_VECTOR_WIDTH=256 block lanes.comp
